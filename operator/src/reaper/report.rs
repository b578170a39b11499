//! Shows what the reaper found: in the connection's status, as events, as metrics and on the inspect endpoint.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::{Api, api::PatchParams};
use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGaugeVec, opts};
use serde_json::json;
use weir_crds::Reason;
use weir_crds::condition;
use weir_crds::connection::KafkaConnection;
use weir_crds::reaper::{Orphan, OrphanKind, REAPING, ReaperStatus};

use super::explain::{self, Halt};
use super::round::Outcome;
use crate::api_server::{MANAGER, patch_of};
use crate::context::Context;
use crate::topic_context::TopicContext;

const ORPHANS_IN_STATUS: usize = 50;

/// What the reapers of all connections share.
#[derive(Clone)]
pub struct Reports {
    lists: Arc<Mutex<BTreeMap<String, Vec<Orphan>>>>,
    orphans: IntGaugeVec,
    pending: IntGaugeVec,
    halted: IntGaugeVec,
    longest_hold: IntGaugeVec,
    deletions: IntCounterVec,
}

impl Reports {
    pub fn new(context: &Context) -> prometheus::Result<Self> {
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            context.metrics.register(IntGaugeVec::new(opts!(name, help), labels)?)
        };
        let deletions = opts!("weir_reaper_deletions_total", "Topics that the reaper has deleted");
        let reports = Self {
            lists: Arc::default(),
            orphans: gauge("weir_reaper_orphans", "Topics that have no resource", &["connection", "kind"])?,
            pending: gauge(
                "weir_reaper_pending_deletions",
                "Orphans that go unless someone steps in",
                &["connection"],
            )?,
            halted: gauge("weir_reaper_halted", "1 while the Reaping condition is false", &["connection"])?,
            longest_hold: gauge(
                "weir_reaper_longest_hold_seconds",
                "The longest that use has put off a deletion",
                &["connection"],
            )?,
            deletions: context.metrics.register(IntCounterVec::new(deletions, &["connection", "kind"])?)?,
        };
        let lists = reports.lists.clone();
        context.inspect.register("orphans", move || json!(*lists.lock()));
        Ok(reports)
    }
}

/// Since when an orphan has had its present reason.
struct Announced {
    reason: Reason,
    since: Instant,
    alerted: bool,
}

pub struct Reporter<'a> {
    shared: &'a TopicContext,
    reports: &'a Reports,
    told: HashMap<String, Announced>,
    /// The status that was last written, with the UID of its connection. The cache may be behind it.
    written: Option<(Option<String>, ReaperStatus)>,
}

impl<'a> Reporter<'a> {
    pub fn new(shared: &'a TopicContext, reports: &'a Reports) -> Self {
        Self { shared, reports, told: HashMap::new(), written: None }
    }

    /// Returns false if the status could not be written.
    pub fn report(&mut self, result: &Result<Outcome, Halt>) -> bool {
        let Some(object) = self.shared.context.connections.object(&self.shared.connection) else {
            self.forget();
            return true;
        };
        let written =
            self.written.clone().filter(|(uid, _)| *uid == object.metadata.uid).map(|(_, status)| status);
        let old = written.or_else(|| object.status.as_ref()?.reaper.clone()).unwrap_or_default();
        let (mut status, halt) = match result {
            Ok(outcome) => {
                let breaker = outcome.breaker.as_ref().map(|(trip, token)| explain::breaker(*trip, token));
                let paused = object
                    .spec
                    .reaper
                    .paused
                    .then(|| (Reason::Paused, "spec.reaper.paused is set".to_owned()));
                (self.summarise(&object, outcome), breaker.or(paused))
            }
            Err(Halt::Starting) => return true,
            Err(halt) => (old.clone(), halt.explain()),
        };

        self.reports.halted.with_label_values(&[&self.shared.connection]).set(halt.is_some().into());
        let known = condition::find(&old.conditions, REAPING).map(condition::reason);
        if let Some((reason, message)) = halt.as_ref().filter(|(reason, _)| known.as_ref() != Some(reason)) {
            self.shared.context.events.warning(&*object, reason.clone(), message);
        }
        let running = halt.is_none();
        let (reason, message) = halt.unwrap_or((Reason::Running, String::new()));
        status.conditions = old.conditions.clone();
        let reaping =
            condition::new(REAPING, running, reason, message, object.metadata.generation, Timestamp::now());
        condition::set(&mut status.conditions, reaping);
        status.ledger = self.shared.ledger.mark().or(old.ledger.clone());
        status == old || self.write(&object, status)
    }

    fn write(&mut self, object: &KafkaConnection, status: ReaperStatus) -> bool {
        let (api, name) =
            (Api::<KafkaConnection>::all(self.shared.context.client.clone()), &self.shared.connection);
        let written = self.shared.ask(async {
            let patch = patch_of(object, [json!({"op": "add", "path": "/status/reaper", "value": status})])?;
            let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..Default::default() };
            Ok(api.patch_status(name, &params, &patch).await?)
        });
        match &written {
            Ok(_) => self.written = Some((object.metadata.uid.clone(), status)),
            Err(error) => {
                tracing::info!(connection = name, %error, "the reaper's status was not written, and is tried again")
            }
        }
        written.is_ok()
    }

    fn summarise(&mut self, object: &KafkaConnection, outcome: &Outcome) -> ReaperStatus {
        let (connection, reports) = (self.shared.connection.as_str(), self.reports);
        for deleted in &outcome.deleted {
            let (topic, id, kind) = (&deleted.topic, deleted.id, deleted.kind.as_str());
            reports.deletions.with_label_values(&[connection, kind]).inc();
            self.shared.context.events.normal(
                object,
                Reason::TopicDeleted,
                format!("{kind} topic {topic} with id {id} was deleted"),
            );
        }
        let trip = outcome.breaker.as_ref().map(|(trip, _)| *trip);
        let mut orphans: Vec<_> = outcome
            .orphans
            .iter()
            .filter_map(|judged| explain::orphan(judged, &object.spec.reaper, trip))
            .collect();
        orphans.sort_by_key(|orphan| (orphan.reason != Reason::InUse, orphan.kind));
        let longest_hold = self.announce(object, &orphans);

        let pending = outcome.orphans.iter().filter(|orphan| orphan.verdict.is_pending()).count() as u32;
        let mut counts = BTreeMap::new();
        for kind in OrphanKind::ALL {
            let count = orphans.iter().filter(|orphan| orphan.kind == kind).count() as u32;
            reports.orphans.with_label_values(&[connection, kind.as_str()]).set(count.into());
            reports.deletions.with_label_values(&[connection, kind.as_str()]).inc_by(0);
            counts.extend((count > 0).then(|| (kind.as_str().to_owned(), count)));
        }
        reports.pending.with_label_values(&[connection]).set(pending.into());
        reports.longest_hold.with_label_values(&[connection]).set(longest_hold.as_secs() as i64);
        let first = orphans.iter().take(ORPHANS_IN_STATUS).cloned().collect();
        reports.lists.lock().insert(connection.to_owned(), orphans);
        let confirm = outcome.breaker.as_ref().map(|(_, token)| token.clone());
        ReaperStatus { confirm, counts, pending, orphans: first, ..Default::default() }
    }

    /// Makes an event of each surprise, and returns the longest hold. A stale client could hold a topic for
    /// ever, so a hold that lasts is a surprise too.
    fn announce(&mut self, object: &KafkaConnection, orphans: &[Orphan]) -> Duration {
        let (events, mut earlier) = (&self.shared.context.events, std::mem::take(&mut self.told));
        let mut longest_hold = Duration::ZERO;
        for orphan in orphans {
            let Orphan { topic, topic_id, kind, reason, message, .. } = orphan;
            let note = || format!("{} topic {topic} with id {topic_id}: {message}", kind.as_str());
            let before = earlier.remove(topic_id);
            if let Some(found) = warning_when_found(*kind).filter(|_| before.is_none()) {
                events.warning(object, found, note());
            }
            let mut told = before.filter(|told| told.reason == *reason).unwrap_or_else(|| {
                if is_surprise(reason) {
                    events.warning(object, reason.clone(), note());
                }
                Announced { reason: reason.clone(), since: Instant::now(), alerted: false }
            });
            if [Reason::InUse, Reason::NamedByPlan].contains(reason) {
                longest_hold = longest_hold.max(told.since.elapsed());
                if told.since.elapsed() >= self.shared.settings().hold_alert
                    && !std::mem::replace(&mut told.alerted, true)
                {
                    events.warning(object, Reason::HeldTooLong, note());
                }
            }
            self.told.insert(topic_id.clone(), told);
        }
        longest_hold
    }

    pub fn forget(&self) {
        let (connection, reports) = (self.shared.connection.as_str(), self.reports);
        reports.lists.lock().remove(connection);
        for gauge in [&reports.pending, &reports.halted, &reports.longest_hold] {
            let _ = gauge.remove_label_values(&[connection]);
        }
        for kind in OrphanKind::ALL {
            let _ = reports.orphans.remove_label_values(&[connection, kind.as_str()]);
            let _ = reports.deletions.remove_label_values(&[connection, kind.as_str()]);
        }
    }
}

/// `None` for an orphan that somebody has asked for.
fn warning_when_found(kind: OrphanKind) -> Option<Reason> {
    match kind {
        OrphanKind::Abandoned => Some(Reason::TopicAbandoned),
        OrphanKind::Resurrected => Some(Reason::TopicResurrected),
        OrphanKind::Unmanaged => Some(Reason::TopicUnmanaged),
        OrphanKind::Cleared | OrphanKind::Released | OrphanKind::Retained => None,
    }
}

fn is_surprise(reason: &Reason) -> bool {
    use weir_crds::reason::Class::*;
    match reason.class() {
        DeletionDelayed => *reason != Reason::UseUnknown,
        TopicReturned => true,
        Normal | Deploying | TopicChanging | RequestFailed | Awaited | Obstructed | MayPass | NeedsPerson
        | EditRefused => false,
    }
}
