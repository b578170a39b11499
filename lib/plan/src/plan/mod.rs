//! An app's pipelines, compiled: what the control topic carries and the engine runs.

pub(crate) mod features;
mod node;
pub mod op;
mod orders;
mod query;
mod store;
mod view;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_crds::pipeline::CreateTopic;

use crate::SubTopologyId;

pub use features::{ORDERS_FEATURE, REWRITE_FEATURE, known_features, secret_feature};
pub use node::*;
pub use op::{
    Attachment, Channel, Emission, Fold, FunctionCall, Op, Read, Side, StreamJoin, WindowSuffix, Write,
};
pub use orders::*;
pub use query::QueryPlan;
pub use store::*;
pub use view::{View, ViewStep};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    pub application_id: String,
    pub subtopologies: Vec<SubTopology>,
    /// Stores that every pod fills from all partitions of a topic.
    pub globals: Vec<StorePlan>,
    /// Every topic that the app reads or writes, but for the control topic.
    pub topics: Vec<PlannedTopic>,
    /// Sets of topics whose records meet by key, and which so need the same number of partitions.
    pub copartitioned: BTreeSet<BTreeSet<String>>,
    /// The number for the next new sub-topology. None is used twice, so no task's name is either.
    pub next_subtopology: u32,
    /// Stores of earlier plans. Their changelogs may still hold data in this shape.
    pub retired_stores: Vec<StorePlan>,
    /// The named topologies that the app's pods run beside this plan, each from its own control topic.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub topologies: BTreeSet<String>,
    /// Inputs whose records are repartitioned by key at once, since those of one key may lie in several partitions.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub gathered: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Drain::is_empty")]
    pub drain: Drain,
    /// The stores that a replay is filling.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub replayed: BTreeSet<String>,
    /// The features that its expressions need.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub expression_features: BTreeSet<String>,
}

impl Plan {
    pub fn subtopology(&self, id: &SubTopologyId) -> Option<&SubTopology> {
        self.subtopologies.iter().find(|subtopology| subtopology.id == *id)
    }

    /// The stores of all tasks, then the global ones.
    pub fn stores(&self) -> impl Iterator<Item = &StorePlan> {
        self.subtopologies.iter().flat_map(|subtopology| &subtopology.stores).chain(&self.globals)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.subtopologies.iter().flat_map(|subtopology| &subtopology.sources)
    }

    /// Whether it is a changelog or a repartition topic.
    pub fn is_internal(&self, topic: &str) -> bool {
        let internal = |role| matches!(role, &TopicRole::Changelog | &TopicRole::Repartition);
        self.topics.iter().any(|planned| planned.topic.name == topic && internal(&planned.role))
    }

    pub fn function_calls(&self) -> impl Iterator<Item = &FunctionCall> {
        let nodes = self.subtopologies.iter().flat_map(|subtopology| &subtopology.nodes);
        nodes.filter_map(|node| if let Op::Function(call) = &node.op { Some(call) } else { None })
    }

    /// The repartition topics, as their writers declare them.
    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        let nodes = self.subtopologies.iter().flat_map(|subtopology| &subtopology.nodes);
        nodes.filter_map(|node| node.op.channel())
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
    /// The steps. Each comes after all that feed it.
    pub nodes: Vec<Node>,
    /// By the name of the pipeline that set them.
    pub policies: BTreeMap<String, Policy>,
    #[serde(default, skip_serializing_if = "Orders::is_empty")]
    pub orders: Orders,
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
    /// The settings of a `Created` topic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create: Option<CreateTopic>,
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
