//! What each node does, as the control topic carries it. All else about a step is in its module of `step`.

use serde::{Deserialize, Serialize};
use weir_crds::pipeline::{JoinKind, TimeUnit};

use super::TopicRef;
use super::store::Encoding;
use super::view::View;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Op {
    Read(Read),
    /// Where records come under a pipeline's own policy.
    Enter,
    Filter(Filter),
    Map(Map),
    FlatMap(FlatMap),
    Repartition(Repartition),
    Regroup(Regroup),
    Table(Table),
    Aggregate(Aggregate),
    Dedupe(Dedupe),
    Lookup(Lookup),
    TableJoin(TableJoin),
    /// One side of a join of two streams.
    StreamJoin(StreamJoin),
    Function(FunctionCall),
    Write(Write),
    /// Hands each record to the queries of its pipeline.
    Attach(Attachment),
}

impl Op {
    /// The repartition topic that it writes.
    pub fn channel(&self) -> Option<&Channel> {
        match self {
            Self::Repartition(Repartition { channel, .. }) | Self::Regroup(Regroup { channel, .. }) => {
                Some(channel)
            }
            Self::Read(_)
            | Self::Enter
            | Self::Filter(_)
            | Self::Map(_)
            | Self::FlatMap(_)
            | Self::Table(_)
            | Self::Aggregate(_)
            | Self::Dedupe(_)
            | Self::Lookup(_)
            | Self::TableJoin(_)
            | Self::StreamJoin(_)
            | Self::Function(_)
            | Self::Write(_)
            | Self::Attach(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Read {
    pub topic: String,
    pub key: Encoding,
    pub value: Encoding,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp_unit: Option<TimeUnit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_ahead: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_after: Option<i64>,
    /// Each value holds a table's old row, its new row, or both.
    pub changes: bool,
    /// Its keys are not checked for their partitions and spelling.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusts_keys: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Filter {
    pub condition: String,
    pub table: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Map {
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Option<String>,
    pub table: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FlatMap {
    pub items: String,
    pub key: Option<String>,
    pub value: String,
}

/// Sends each record to the partition of its key, or of `by`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Repartition {
    pub channel: Channel,
    pub by: Option<String>,
    pub keep_null_keys: bool,
}

/// Sends a table's old and new rows to the partitions of their groups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Regroup {
    pub channel: Channel,
    pub key: String,
    pub value: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Table {
    pub store: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Aggregate {
    pub store: String,
    pub fold: Fold,
    pub emit: Emission,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Dedupe {
    pub store: String,
    pub by: Option<String>,
    pub per_key: bool,
    /// `by` is stored in one spelling.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_value: bool,
}

/// Joins a stream with a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Lookup {
    pub store: String,
    pub global: bool,
    pub optional: bool,
    pub lookup: Option<String>,
    pub value: String,
}

/// One side of a join of two tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TableJoin {
    pub side: Side,
    pub kind: JoinKind,
    pub other: View,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StreamJoin {
    pub side: Side,
    pub kind: JoinKind,
    pub own: String,
    pub other: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmatched: Option<String>,
    pub value: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub close_after_idle: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FunctionCall {
    pub function: String,
    pub handler: String,
    pub timeout_ms: u64,
    /// How the function gets keys.
    pub key: Encoding,
    pub value: Encoding,
    /// With none, an output keeps its record's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_key: Option<Encoding>,
    pub output_value: Encoding,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stores: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timers: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Write {
    pub topic: TopicRef,
    /// With none, the format follows each record's data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Encoding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Encoding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowSuffix>,
}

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

/// A repartition topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Channel {
    pub topic: String,
    pub key: Encoding,
    pub value: Encoding,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,
    /// A key's partition follows from its value, and not from its bytes as in Kafka Streams.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_value: bool,
}

/// What follows a windowed key's own bytes in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum WindowSuffix {
    Start,
    /// Of a session.
    EndAndStart,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Fold {
    Count,
    /// Without `initial`, the first value is the first result.
    Expressions {
        initial: Option<String>,
        add: String,
        subtract: Option<String>,
        merge: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Emission {
    Every,
    Latest,
    Final { store: String, close_after_idle: Option<i64> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }

    /// Whether this side's records give a result when they have no match.
    pub fn is_preserved(self, kind: JoinKind) -> bool {
        kind == JoinKind::Outer || (kind == JoinKind::Left && self == Self::Left)
    }
}
