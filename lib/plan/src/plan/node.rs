//! The steps of a sub-topology, with every name and default resolved. Expressions are held as text.

use serde::{Deserialize, Serialize};
use weir_crds::pipeline::{JoinKind, TimeUnit};

use super::{Attachment, Encoding, TopicRef};

/// The variables of an expression, by slot: those of the record, then `added` by the step, then the window.
pub fn variables(added: &[&'static str], windowed: bool) -> Vec<&'static str> {
    let window: &[&str] = if windowed { &["window"] } else { &[] };
    [&["key", "value", "headers", "timestamp"], added, window].concat()
}

pub const KEY_SLOT: usize = 0;
pub const VALUE_SLOT: usize = 1;
pub const HEADERS_SLOT: usize = 2;
pub const ADDED_SLOT: usize = 4;

pub const ITEM: &[&str] = &["item"];
pub const ACC: &[&str] = &["acc"];
pub const SIDES: &[&str] = &["left", "right"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Node {
    pub pipeline: String,
    /// Where the pipeline asks for it: `from`, `steps[1]` or `to`.
    pub place: String,
    /// A failure undoes the record's effects back to where it came under this policy.
    pub policy: String,
    pub op: Op,
    /// The nodes that get its results, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    pub on_error: Remedy,
    pub on_late: Remedy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Remedy {
    Stop,
    Skip,
    DeadLetter(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Op {
    Read(Read),
    /// Where records come under a pipeline's own policy.
    Enter,
    Filter {
        condition: String,
        table: bool,
    },
    Map {
        key: Option<String>,
        value: Option<String>,
        headers: Option<String>,
        table: bool,
    },
    FlatMap {
        items: String,
        key: Option<String>,
        value: String,
    },
    /// Sends each record to the partition of its key, or of `by`.
    Repartition {
        channel: Channel,
        by: Option<String>,
        keep_null_keys: bool,
    },
    /// Sends a table's old and new rows to the partitions of their groups.
    Regroup {
        channel: Channel,
        key: String,
        value: Option<String>,
    },
    Table {
        store: String,
    },
    Aggregate {
        store: String,
        fold: Fold,
        emit: Emission,
    },
    Dedupe {
        store: String,
        by: Option<String>,
        per_key: bool,
        /// `by` is stored in one spelling.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_value: bool,
    },
    /// Joins a stream with a table.
    Lookup {
        store: String,
        global: bool,
        optional: bool,
        lookup: Option<String>,
        value: String,
    },
    /// One side of a join of two tables.
    TableJoin {
        side: Side,
        kind: JoinKind,
        other: View,
        value: String,
    },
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
            Self::Repartition { channel, .. } | Self::Regroup { channel, .. } => Some(channel),
            _ => None,
        }
    }

    /// The stores in which it keeps what follows from its records.
    pub fn stores(&self) -> Vec<&String> {
        match self {
            Self::Aggregate { store, emit: Emission::Final { store: waiting, .. }, .. } => {
                vec![store, waiting]
            }
            Self::Table { store } | Self::Aggregate { store, .. } | Self::Dedupe { store, .. } => vec![store],
            Self::Function(call) => call.stores.iter().chain(&call.timers).collect(),
            Self::StreamJoin(join) => [&join.own, &join.other].into_iter().chain(&join.unmatched).collect(),
            Self::Read(_)
            | Self::Enter
            | Self::Filter { .. }
            | Self::Map { .. }
            | Self::FlatMap { .. }
            | Self::Repartition { .. }
            | Self::Regroup { .. }
            | Self::Lookup { .. }
            | Self::TableJoin { .. }
            | Self::Write(_)
            | Self::Attach(_) => Vec::new(),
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

/// How to find a row of a table that has no store of its own: read it from `store`, and take the steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct View {
    pub store: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<ViewStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum ViewStep {
    Filter(String),
    Map(String),
    /// Only on the way to a sink.
    Headers(String),
    Join {
        store: String,
        kind: JoinKind,
        value: String,
    },
}

impl View {
    /// Every store that a row is made from.
    pub fn stores(&self) -> impl Iterator<Item = &String> {
        let joined = self.steps.iter().filter_map(|step| match step {
            ViewStep::Join { store, .. } => Some(store),
            ViewStep::Filter(_) | ViewStep::Map(_) | ViewStep::Headers(_) => None,
        });
        std::iter::once(&self.store).chain(joined)
    }
}
