//! Where queries attach to a plan, and a query compiled against such a place.

use serde::{Deserialize, Serialize};

use super::{Encoding, Op, Plan, SubTopology, TopicRef, WindowSuffix};

/// The end of an attachable pipeline, with what is known of the records there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Attachment {
    /// It holds each query's starting offsets and counts.
    pub store: String,
    pub key: Option<Encoding>,
    pub value: Option<Encoding>,
    pub windowed: bool,
    pub suffix: Option<WindowSuffix>,
}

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
            subtopology.nodes.iter().find_map(|node| match &node.op {
                Op::Attach(attachment) if node.pipeline == pipeline => Some((subtopology, attachment)),
                _ => None,
            })
        })
    }
}
