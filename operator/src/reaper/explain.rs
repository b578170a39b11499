//! Says why an orphan is still there, or why the reaper stands still, and what a person can do. Pure.
//!
//! No message counts down, so a status is written only when something has happened.

use weir_crds::{
    Reason,
    reaper::{Orphan, OrphanKind, ReaperSpec},
};

use super::limits;

use super::verdict::{self, Hold, JudgedOrphan, MAX_RETURNS, Verdict};
use super::watch::Failure;
use crate::ledger::Trip;

const USERS_SHOWN: usize = 8;
const TO_DELETE: &str = "to delete it, add its id to spec.reaper.delete";

/// Why there was no round.
pub enum Halt {
    Starting,
    CrdBeingDeleted,
    CrdOutdated(String),
    InvalidPattern(regex::Error),
    KeepList(anyhow::Error),
    Failed(String),
}

impl Halt {
    pub fn explain(&self) -> Option<(Reason, String)> {
        Some(match self {
            Self::Starting => return None,
            Self::CrdBeingDeleted => {
                (Reason::CrdBeingDeleted, "the ManagedTopic CRD is being deleted, so no topic is".to_owned())
            }
            Self::CrdOutdated(lacks) => (
                Reason::CrdOutdated,
                format!("the CRD {lacks}; nothing is deleted until you apply this version's CRDs"),
            ),
            Self::InvalidPattern(error) => {
                (Reason::InvalidSpec, format!("spec.reaper.unmanaged.match: {error}"))
            }
            Self::KeepList(error) => (
                Reason::KeepListUnreadable,
                format!("nothing is deleted without spec.reaper.unmanaged.keepList: {error:#}"),
            ),
            Self::Failed(cause) => (Reason::ScanFailed, cause.clone()),
        })
    }
}

pub fn breaker(trip: Trip, token: &str) -> (Reason, String) {
    let (reason, cause) = match trip {
        Trip::TooManyDeletions => {
            (Reason::BreakerOpen, "the reaper is held because it would remove too much that nobody released")
        }
        Trip::LedgerRestored => (
            Reason::LedgerRestored,
            "the ledger is not as this operator left it, so Kafka may have been restored from a backup",
        ),
    };
    (
        reason,
        format!(
            "{cause}; check the orphans, apply the resources that are missing, and then set spec.reaper.confirm to {token}"
        ),
    )
}

/// `None` for a topic that is not known to be an orphan.
pub fn orphan(judged: &JudgedOrphan, spec: &ReaperSpec, trip: Option<Trip>) -> Option<Orphan> {
    let JudgedOrphan { candidate, watch, verdict } = judged;
    let tripped = *verdict != Verdict::Ordered && trip.is_some_and(|trip| limits::holds(trip, candidate));
    let (reason, mut message) = match verdict {
        Verdict::Unlisted(_) => return None,
        Verdict::Held(hold) => held(hold),
        Verdict::Retrying => failed(watch.failure.as_ref().map(|(failure, _)| failure)),
        _ if watch.in_use => (
            Reason::InUse,
            format!(
                "a client uses it; stop the client or point it elsewhere, and the topic goes; {TO_DELETE}"
            ),
        ),
        _ if tripped => (Reason::Breaker, "it waits for spec.reaper.confirm".to_owned()),
        Verdict::Waiting(_) => {
            let period =
                weir_crds::Duration::from_millis(verdict::periods(candidate, spec).0.as_millis() as u64);
            let remedy = match candidate.kind {
                OrphanKind::Cleared => "set its resource's deletionPolicy to Retain",
                _ => "apply a resource for it",
            };
            (
                Reason::Grace,
                format!("it goes once it has been watched for {period} and is unused; to keep it, {remedy}"),
            )
        }
        Verdict::Due | Verdict::Ordered if spec.paused => {
            (Reason::Paused, "it goes when spec.reaper.paused is lifted".to_owned())
        }
        Verdict::Due | Verdict::Ordered => {
            (Reason::Queued, "it waits its turn under spec.reaper.deletesPerMinute".to_owned())
        }
    };

    let users = watch.sample.as_ref().map_or(&[][..], |sample| &sample.users);
    let resurrected = candidate.kind == OrphanKind::Resurrected;
    if !users.is_empty() && (resurrected || reason == Reason::InUse) {
        let shown: Vec<_> =
            users.iter().take(USERS_SHOWN).map(|user| crate::events::clip(user, 200)).collect();
        let more = if users.len() > USERS_SHOWN { ", and more" } else { "" };
        message += &format!(". Kafka shows {}{more}", shown.join(", "));
    }
    if reason == Reason::HasRecords && users.is_empty() {
        message += ". Kafka names no writer: it remembers only idempotent producers, and shows them only to a login \
                    with Read on the topic";
    }
    if resurrected {
        message += ". If a stale client brought this name back, restart producers that still know it, and set \
                    allow.auto.create.topics=false on consumers";
    }
    Some(Orphan {
        topic: candidate.topic.clone(),
        topic_id: candidate.id.to_string(),
        kind: candidate.kind,
        resource: candidate.owner().map(ToString::to_string),
        reason,
        message,
    })
}

fn held(hold: &Hold) -> (Reason, String) {
    match hold {
        Hold::Kept => (Reason::Kept, "spec.reaper.keep or the keep-list names it".to_owned()),
        Hold::UnreadableRecord => (
            Reason::UnreadableRecord,
            "a ledger record that may be about it cannot be read; upgrade this operator".to_owned(),
        ),
        Hold::NamedByPlan(app) => {
            (Reason::NamedByPlan, format!("StreamApp {app} uses it; change the app, or {TO_DELETE}"))
        }
        Hold::OtherCluster => (
            Reason::OtherCluster,
            format!("its resource was in another Kubernetes cluster; apply it here, or {TO_DELETE}"),
        ),
        Hold::Retained => (Reason::Retained, format!("its resource was deleted under Retain; {TO_DELETE}")),
        Hold::NotAutoCreated => (
            Reason::NotAutoCreated,
            format!("its partitions or config show that someone made it on purpose; {TO_DELETE}"),
        ),
        Hold::HasRecords => (
            Reason::HasRecords,
            format!(
                "someone has written to it, so it may be theirs; to own it, apply a resource with spec.adopt; {TO_DELETE}"
            ),
        ),
        Hold::KeepsReturning => (
            Reason::KeepsReturning,
            format!("it came back after {MAX_RETURNS} more deletions; stop the client, and then {TO_DELETE}"),
        ),
        Hold::Compacted => {
            (Reason::Compacted, format!("it is idle, but a compacted topic holds state; {TO_DELETE}"))
        }
        Hold::ReportOnly => {
            (Reason::ReportOnly, format!("it is idle, and spec.reaper.unmanaged.mode is Report; {TO_DELETE}"))
        }
    }
}

fn failed(failure: Option<&Failure>) -> (Reason, String) {
    match failure {
        None => (Reason::Deleting, "its deletion has been requested, and has no answer yet".to_owned()),
        Some(Failure::Sampling(cause)) => {
            (Reason::UseUnknown, format!("Kafka does not tell whether it is in use: {cause}"))
        }
        Some(Failure::Deletion(cause)) => {
            (Reason::DeletionFailed, format!("it is tried again later: {cause}"))
        }
        Some(Failure::DeletionDisabled) => (
            Reason::DeletionDisabled,
            "the cluster forbids deletion, so it stays until the brokers have delete.topic.enable=true"
                .to_owned(),
        ),
    }
}
