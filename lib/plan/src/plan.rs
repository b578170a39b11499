//! An app's pipelines, compiled: what the control topic carries and the engine runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::SubTopologyId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    pub application_id: String,
    pub subtopologies: Vec<SubTopology>,
    /// Stores that every pod fills from all partitions of a topic.
    pub globals: Vec<StorePlan>,
    /// Every topic that the app reads or writes, but for the control topic.
    pub topics: Vec<PlannedTopic>,
}

impl Plan {
    pub fn subtopology(&self, id: &SubTopologyId) -> Option<&SubTopology> {
        self.subtopologies.iter().find(|subtopology| subtopology.id == *id)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubTopology {
    pub id: SubTopologyId,
    /// One for each topic. Task `p` reads partition `p` of each that has one.
    pub sources: Vec<Source>,
    pub stores: Vec<StorePlan>,
    /// The names of the global stores that its steps read.
    pub globals: Vec<String>,
    /// Every topic that its tasks write: sinks, repartitions, dead letters and changelogs.
    pub outputs: Vec<TopicRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Source {
    pub topic: String,
    pub start: StartAt,
}

/// Where an input begins when it has never been read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StartAt {
    Earliest,
    Latest,
    /// The first record at or after this time, in epoch ms.
    Time(i64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StorePlan {
    pub name: String,
    /// The topic that it is restored from.
    pub changelog: String,
    /// The changelog is an input: nothing is written to it, and a task's store follows it only
    /// up to the committed offset.
    pub changelog_is_source: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TopicRef {
    pub name: String,
    /// Set only for a sink on another cluster than the app's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
}

impl TopicRef {
    pub fn local(name: impl Into<String>) -> Self {
        Self { name: name.into(), connection: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PlannedTopic {
    pub topic: TopicRef,
    pub role: TopicRole,
    /// The configs that Kafka Streams gives an internal topic of this kind.
    pub config: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TopicRole {
    /// An input or a sink that somebody else makes.
    External,
    /// A sink or a dead-letter topic that the app makes.
    Created,
    Changelog,
    Repartition,
}

/// The partition counts that follow from a plan and its inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub tasks: BTreeMap<SubTopologyId, u32>,
    /// For each changelog and repartition topic.
    pub internal_partitions: BTreeMap<String, u32>,
}
