//! The defaults that keep late records: how long a window waits, and where a record goes that it has missed.

use weir_crds::Duration;
use weir_crds::pipeline::CreateTopic;

use super::error::{Path, Result};
use super::graph::Graph;
use super::steps::millis;
use crate::{Op, Remedy, StoreKind, TopicRef};

const DEFAULT_GRACE_MS: i64 = 86_400_000;

impl Graph<'_> {
    /// `path` is that of the window. `buffer` is the store in which its results wait for the close, if they do.
    pub fn grace(&self, path: &Path, given: Option<Duration>, buffer: Option<&str>) -> Result<i64> {
        let path = path.field("grace");
        let runs_without = |name: &str| {
            let mut stores = self.previous.into_iter().flat_map(|plan| plan.stores());
            self.may_be_running || stores.any(|store| store.name == name && store.kind.grace() == Some(0))
        };
        match (given, buffer) {
            (Some(given), _) => millis(&path, given),
            (None, None) => Ok(DEFAULT_GRACE_MS),
            (None, Some(buffer)) if runs_without(buffer) => Ok(0),
            (None, Some(_)) => Err(path.invalid(
                "results wait here until their window closes, so say how far out of order a record may be, as in \
                 `grace: 1m`; each result comes that much later, and a record that is further behind goes to onLate",
            )),
        }
    }

    pub fn late_topic(&self) -> String {
        format!("{}-late", self.application_id)
    }

    /// Makes the late topic if a step can find a record late. A policy that no such step is under needs none.
    pub fn settle_late_topic(&mut self) -> Result<()> {
        let topic = self.late_topic();
        let can_find_late = |op: &Op| match op {
            Op::Aggregate { store, .. } => matches!(self.stores[store].kind, StoreKind::Windowed(_)),
            op => matches!(op, Op::StreamJoin(_)),
        };
        let mut first_user = None;
        for name in &self.late_by_default {
            let user = self.vertices.iter().find(|at| at.node.policy == *name && can_find_late(&at.node.op));
            if let Some(policy) = self.policies.get_mut(name).filter(|_| user.is_none()) {
                policy.on_late = Remedy::Skip;
            }
            first_user = first_user.or(user);
        }
        let Some(user) = first_user else { return Ok(()) };
        let create = CreateTopic {
            replication_factor: self.spec.internal_topics.replication_factor,
            ..CreateTopic::default()
        };
        let path = Path::new(user.path.pipeline, "onLate");
        let topic = TopicRef::local(topic);
        let is_declared = self.topics.written.contains(&topic);
        self.topics.external(&path, topic, (!is_declared).then_some(&create))
    }
}
