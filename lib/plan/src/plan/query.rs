//! Where queries attach to a plan, and a query compiled against such a place.

use serde::{Deserialize, Serialize};

use super::op::{Attachment, Op};
use super::{Plan, SubTopology, TopicRef};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QueryPlan {
    pub pipeline: String,
    /// Stateless steps, and last the `Write` of `topic`.
    pub steps: Vec<Op>,
    pub topic: TopicRef,
}

impl Plan {
    /// Where the queries of a pipeline run, if it is attachable.
    pub fn attachment(&self, pipeline: &str) -> Option<(&SubTopology, &Attachment)> {
        self.subtopologies.iter().find_map(|subtopology| {
            subtopology.nodes.iter().find_map(|node| {
                let Op::Attach(attachment) = &node.op else { return None };
                (node.pipeline == pipeline).then_some((subtopology, attachment))
            })
        })
    }
}
