//! The topic to which late records go by default.

use weir_crds::pipeline::CreateTopic;

use crate::builder::graph::Graph;
use crate::builder::path::{Path, Result};
use crate::{FailureAction, Op, TopicRef};

impl Graph<'_> {
    /// Makes the late topic if a step can find a record late. A policy that no such step is under needs none.
    pub fn settle_late_topic(&mut self) -> Result<()> {
        let topic = self.late_topic();
        let can_find_late =
            |op: &Op| op.stores().iter().any(|store| self.stores[*store].kind.grace().is_some());
        let mut first_user = None;
        for name in &self.late_by_default {
            let user = self.vertices.iter().find(|at| at.node.policy == *name && can_find_late(&at.node.op));
            if let Some(policy) = self.policies.get_mut(name).filter(|_| user.is_none()) {
                policy.on_late = FailureAction::Skip;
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
