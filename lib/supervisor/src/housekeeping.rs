//! What a session does by the clock.

use std::{
    mem,
    time::{Duration, Instant},
};

use weir_plan::control::ControlState;

use crate::{
    context::Context,
    effect::{SessionEffect, SnapshotRequest},
    slots::Slots,
};

const TIDY_INTERVAL: Duration = Duration::from_secs(5);

/// Each attempt at an edit restarts the tasks, so one that was blocked is repeated only this often.
const BLOCKED_EDIT_RETRY: Duration = Duration::from_secs(30);

pub struct Housekeeping {
    snapshot: Job,
    certificate: Option<Job>,
    purged: Instant,
    tidied: Option<Instant>,
}

/// Background work of which one is under way at a time.
struct Job {
    began: Instant,
    is_done: bool,
}

impl Job {
    fn is_due(&self, cx: &Context, interval: Duration) -> bool {
        self.is_done && cx.since(self.began) >= interval
    }
}

impl Housekeeping {
    pub fn new(now: Instant) -> Self {
        Self { snapshot: Job { began: now, is_done: true }, certificate: None, purged: now, tidied: None }
    }

    pub fn run(&mut self, cx: &mut Context, slots: &mut Slots) {
        slots.refresh_standbys(cx);
        cx.emit(SessionEffect::FollowTopologies);
        self.take_snapshot(cx, slots);
        let interval = TIDY_INTERVAL.min(cx.config.timers.cleanup_delay);
        if mem::take(&mut slots.have_files_changed) || self.tidied.is_none_or(|at| cx.since(at) >= interval) {
            self.tidied = Some(cx.now);
            cx.emit(SessionEffect::Tidy);
        }
    }

    /// It writes again if that failed, or if a pod that held the ordinal before wrote later. No task waits for it.
    pub fn announce_certificate(&mut self, cx: &mut Context, control: &ControlState) {
        let Some(pem) = &cx.config.certificate else { return };
        if control.certificates.get(&cx.config.ordinal) != Some(pem)
            && self
                .certificate
                .as_ref()
                .is_none_or(|last| last.is_due(cx, cx.config.timers.metadata_interval))
        {
            self.certificate = Some(Job { began: cx.now, is_done: false });
            cx.emit(SessionEffect::WriteCertificate(pem.clone()));
        }
    }

    pub fn certificate_sent(&mut self) {
        self.certificate.iter_mut().for_each(|job| job.is_done = true);
    }

    pub fn snapshot_taken(&mut self) {
        self.snapshot.is_done = true;
    }

    fn take_snapshot(&mut self, cx: &mut Context, slots: &Slots) {
        let (timers, deployment) = (cx.config.timers, &slots.plan.deployment);
        let may_steer = cx.edit_blocked_at.is_none_or(|at| cx.since(at) >= BLOCKED_EDIT_RETRY);
        let steers_edit = cx.config.is_standalone && may_steer && deployment.plan.has_orders();
        // A broker may not know a new topic yet, so a task that misses one looks again soon.
        let interval = if slots.has_unbound() || steers_edit {
            timers.metadata_interval.min(4 * timers.retry_backoff)
        } else {
            timers.metadata_interval
        };
        if !self.snapshot.is_due(cx, interval) {
            return;
        }
        self.snapshot = Job { began: cx.now, is_done: false };
        let purges = cx.since(self.purged) >= timers.purge_interval;
        if purges {
            self.purged = cx.now;
        }
        cx.emit(SessionEffect::TakeSnapshot(SnapshotRequest {
            deployment: deployment.clone(),
            topics: cx.config.topics_of(deployment),
            partitions: slots.watched_partitions(),
            purges,
            needs_offsets: slots.has_expiring_standby(),
            steers_edit,
        }));
    }
}
