//! A pipeline: where its records come from, the steps they pass, and where they go.

mod call;
mod expression;
mod step;
mod window;

use std::collections::BTreeMap;

use crate::Time;
pub use call::*;
pub use expression::Expression;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use step::*;
pub use window::*;

use crate::common::TOPOLOGY_NAME;
use crate::topic::{Retention, Roll};
use crate::{Duration, Scalar};

/// What Kafka allows in a topic's name, and so in every name that becomes part of one.
const KAFKA_NAME: &str = "^[a-zA-Z0-9._-]+$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.topology) ? self.topology : '') == (has(oldSelf.topology) ? oldSelf.topology : '')",
    "message": "in another topology a pipeline has no offsets and no state, and writes all its results again; \
                if that is meant, give it a new name too"
}]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pipeline {
    /// Unique within the app. Other pipelines read this one by it.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub name: String,

    /// Puts the pipeline in a named topology, which has its own tasks, offsets, transactions and failures.
    /// Pipelines of different topologies may read the same topics, and share nothing else. Immutable.
    #[schemars(length(min = 1, max = 32), regex(pattern = TOPOLOGY_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,

    /// A topic, or other pipelines.
    pub from: Source,

    /// What happens to each record, in order. Each entry holds one step.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,

    /// The topic that the results go to. Of a table, its updates are written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Sink>,

    /// What happens to a record that cannot be decoded, evaluated or written. Defaults to that of the
    /// first pipeline that this one reads, or else to Stop. DeadLetter needs a topic.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "has(self.topic) || self.action != 'DeadLetter'", "message": "DeadLetter needs a topic"},
        {"rule": "!has(self.topic) || self.action == 'DeadLetter'", "message": "only DeadLetter takes a topic"}
    ]))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_error: Option<Handling>,

    /// What happens to a record that comes after its windows have closed, or too late for a join. Defaults
    /// to that of the first pipeline that this one reads, or else to DeadLetter. Without a topic that is
    /// APP-late, which the app makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_late: Option<Handling>,

    /// Lets StreamQuery objects read the pipeline's results. Its tasks then keep a small store of the
    /// queries' starting offsets and counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub attachable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.topic) != has(self.pipelines)",
    "message": "give exactly one of topic and pipelines"
}]))]
pub struct Source {
    /// The topic to read. Pipelines that name the same topic share one read of it.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,

    /// The pipelines whose results to read. Several are merged.
    #[schemars(length(min = 1, max = 256))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pipelines: Vec<String>,

    /// How the topic's keys are encoded. Defaults to string.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_format: Option<Format>,

    /// How the topic's values are encoded. Defaults to string.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,

    /// The Avro schema to read keys as, whatever they were written with, as JSON text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_schema: Option<String>,

    /// The Avro schema to read values as, whatever they were written with, as JSON text. Expressions are
    /// checked against it when the plan is made. Without it, each value has the fields of its own schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_schema: Option<String>,

    /// For producers that do not agree on a key's partition or spelling. Repartition brings equal keys
    /// together through an internal topic. Trust takes keys by their bytes, where they are, and checks
    /// nothing. Without it, a task halts when it finds that equal keys would not meet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<KeyHandling>,

    /// An expression for the record's time, as a number since the epoch or RFC 3339 text. Defaults to
    /// Kafka's timestamp. A tombstone keeps that, and then moves no stream time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Expression>,

    /// The unit of a number that timestamp gives. Without it a number is in ms, and one that is plainly
    /// in another unit goes to onError.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp_unit: Option<TimeUnit>,

    /// A record whose time is further ahead of the wall clock than this goes to onError. Defaults to no
    /// limit. No record moves stream time past the wall clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_ahead: Option<Duration>,

    /// A partition that has had nothing to read for this long no longer holds back the stream time of the
    /// steps that it feeds. Of pipelines that read one topic, the longest counts. Defaults to 10s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_after: Option<Duration>,

    /// Where to begin when the app has never read the topic. Defaults to the earliest record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum KeyHandling {
    Repartition,
    Trust,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SubjectStrategy {
    #[default]
    TopicName,
    RecordName,
    TopicRecordName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.position) != has(self.time)",
    "message": "give exactly one of position and time"
}]))]
pub struct Start {
    /// The start or the end of the topic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<StartPosition>,

    /// The first record at or after this time, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StartPosition {
    Earliest,
    Latest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

impl std::fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Format {
    #[default]
    String,
    Long,
    Int,
    Double,
    Bytes,
    Json,
    Avro,
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sink {
    /// The topic to write.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub topic: String,

    /// The KafkaConnection of another cluster that holds the topic. Writes there are at least once.
    #[schemars(length(min = 1, max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,

    /// How keys are written. Defaults to the format that they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_format: Option<Format>,

    /// How values are written. Defaults to the format that they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,

    /// The Avro schema to write keys with, as JSON text. Defaults to the latest of the topic's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_schema: Option<String>,

    /// The Avro schema to write values with, as JSON text. Defaults to the latest of the topic's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_schema: Option<String>,

    /// The subject of the keys' schema, as for valueSubjectStrategy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_subject_strategy: Option<SubjectStrategy>,

    /// The subject of the values' schema: TOPIC-value with TopicName, the default; the record's full name with
    /// RecordName; and TOPIC-NAME with TopicRecordName. The last two take the name from valueSchema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_subject_strategy: Option<SubjectStrategy>,

    /// Makes the topic, which the app then owns. Without it, the topic must exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create: Option<CreateTopic>,

    /// Says that the app is meant to read this topic again and feed this pipeline from it. Without it, such a circle
    /// is refused. A filter has to end it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub feeds_back: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateTopic {
    /// Defaults to the connection's.
    #[schemars(range(min = 1, max = 100_000))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,

    /// Defaults to the connection's.
    #[schemars(range(min = 1, max = 32767))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication_factor: Option<u32>,

    /// How long, and how much, the topic keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,

    /// When the broker starts a new segment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<Roll>,

    /// Kafka topic configs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub config: BTreeMap<String, Scalar>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.topic) || self.action == 'DeadLetter'",
    "message": "only DeadLetter takes a topic"
}]))]
pub struct Handling {
    /// Stop halts the task at the record. Skip drops the record and counts it. DeadLetter writes it to
    /// topic, with its source and the cause in headers.
    pub action: Action,

    /// The topic for dead letters.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,

    /// Makes the topic, which the app then owns. Without it, the topic must exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create: Option<CreateTopic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Stop,
    Skip,
    DeadLetter,
}
