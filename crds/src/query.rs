//! `StreamQuery`: one stateless query over a pipeline of an app, with a topic of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::DeletionPolicy;
#[cfg(feature = "kube")]
use crate::common::PartitionOffset;
#[cfg(feature = "kube")]
use crate::condition::Condition;
use crate::pipeline::{CreateTopic, Expression, FlatMap, Format, Map};

/// The condition that says that readers may subscribe to the query's topic.
pub const TOPIC_READY: &str = "TopicReady";
/// The condition that is false once the query has missed or skipped a record, until it is edited.
pub const COMPLETE: &str = "Complete";
/// Holds a query until no pod writes its topic any longer.
pub const FINALIZER: &str = "weir.dev/stop-writers";

/// Sends the matching records of an app's pipeline to a topic that comes and goes with this resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(
    feature = "kube",
    derive(kube::CustomResource),
    kube(
        group = "weir.dev",
        version = "v1alpha1",
        kind = "StreamQuery",
        plural = "streamqueries",
        namespaced,
        shortname = "sq",
        category = "weir",
        status = "StreamQueryStatus",
        derive = "PartialEq",
        doc = "Sends the matching records of an app's pipeline to a topic that comes and goes with this resource.",
        printcolumn = r#"{"name":"App","type":"string","jsonPath":".spec.from.app"}"#,
        printcolumn = r#"{"name":"Topic","type":"string","jsonPath":".spec.to.topic"}"#,
        printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
        printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
        printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.matched"}"#,
        printcolumn = r#"{"name":"Failed","type":"integer","jsonPath":".status.failed"}"#,
        printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StreamQuerySpec {
    /// The pipeline whose results the query sees. It cannot change.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "from cannot change; make another StreamQuery"
    }]))]
    pub from: QuerySource,

    /// What happens to each record, in order. After an edit the query starts anew from where its
    /// pipeline is, with new starting offsets and counts.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<QueryStep>,

    /// The topic that the query makes and writes.
    pub to: QuerySink,

    /// What deleting this resource does to the topic: Delete (the default) removes it once the writers
    /// have stopped and the connection's grace period has passed, Retain leaves it in place.
    #[serde(default = "delete")]
    pub deletion_policy: DeletionPolicy,
}

fn delete() -> DeletionPolicy {
    DeletionPolicy::Delete
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QuerySource {
    /// A StreamApp in this namespace.
    #[schemars(length(min = 1, max = 52))]
    pub app: String,
    /// One of its pipelines that is attachable.
    #[schemars(length(min = 1, max = 249))]
    pub pipeline: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum QueryStep {
    /// Keeps the records for which this expression is true. As the first step it is indexed.
    Filter(Expression),
    /// Sets the key, the value or the headers.
    Map(Map),
    /// Makes one record for each item of a list.
    FlatMap(FlatMap),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.topic == oldSelf.topic && has(self.connection) == has(oldSelf.connection) \
     && (!has(self.connection) || self.connection == oldSelf.connection)",
    "message": "topic and connection cannot change; make another StreamQuery"
}]))]
pub struct QuerySink {
    /// The topic's name. No topic of this name may exist, unless this query made it.
    #[schemars(length(min = 1, max = 249), pattern(r"^[a-zA-Z0-9._-]+$"))]
    pub topic: String,

    /// The KafkaConnection of the cluster that holds the topic, among those that the app's spec.queries
    /// allows. Defaults to the app's choice. Writes to another cluster than the app's are at least once.
    #[schemars(length(min = 1, max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,

    /// How keys are written. Defaults to the format that they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_format: Option<Format>,

    /// How values are written. Defaults to the format that they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,

    /// The topic's settings. The topic is made with or without this.
    #[serde(default)]
    pub create: CreateTopic,
}

#[cfg(feature = "kube")]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StreamQueryStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// TopicReady: readers may subscribe. Ready: every task of the pipeline runs this spec. Complete: no
    /// record has been missed or skipped since this spec started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The KafkaConnection of the cluster that holds the topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,

    /// For each input partition, the offset from which on every match is in the topic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub starting_offsets: Vec<PartitionOffset>,

    /// Records committed to the topic. It is refreshed only now and then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<u64>,

    /// Records that the query skipped because a step failed on them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<u64>,

    /// Why one of those failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// What an app allows its queries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuerySettings {
    /// How many queries the app runs; the others wait, oldest first. Defaults to 1000. Lowering it
    /// stops none that has its topic.
    #[schemars(range(max = 10_000))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,

    /// The KafkaConnection of the topics of new queries that name none. Defaults to the app's.
    /// Naming a connection that the pods do not have yet replaces them.
    #[schemars(length(min = 1, max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,

    /// Further KafkaConnections that a query may name.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_connections: Vec<String>,
}

impl QuerySettings {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(1000) as usize
    }

    /// Those that it names. The app's own is always allowed.
    pub fn connections(&self) -> impl Iterator<Item = &String> {
        self.connection.iter().chain(&self.other_connections)
    }
}
