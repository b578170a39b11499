//! The steps of a pipeline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Emit, Expression, Format, KAFKA_NAME, Window, Within};
use crate::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// Keeps the records for which this expression is true. In a table, the other rows are deleted.
    Filter(Expression),
    /// Sets the key, the value or the headers.
    Map(Map),
    /// Makes one record for each item of a list.
    FlatMap(FlatMap),
    /// Sets the key that the next aggregate or join goes by.
    GroupBy(GroupBy),
    /// Counts the records of each key.
    Count(Count),
    /// Combines the values of each key, starting from the first.
    Reduce(Reduce),
    /// Folds the values of each key into an initial one.
    Aggregate(Aggregate),
    /// Drops a record that repeats an earlier one.
    Dedupe(Dedupe),
    /// Keeps the latest value of each key. A null value deletes the key.
    Table(Table),
    /// Joins with a table, or with another stream within a window.
    Join(Join),
    /// Turns a table into the stream of its updates.
    ToStream(ToStream),
    /// Hands each record to your own code, with the state of its key.
    Function(Call),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Map {
    /// An expression for the new key. Defaults to the old one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Expression>,

    /// An expression for the new value. Defaults to the old one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Expression>,

    /// An expression for a map that replaces the headers. Defaults to the old ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers: Option<Expression>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FlatMap {
    /// An expression for a list. Null makes no record.
    pub items: Expression,

    /// An expression for each record's key, which sees item. Defaults to the old key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Expression>,

    /// An expression for each record's value, which sees item. Defaults to the item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Expression>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GroupBy {
    /// An expression for the new key.
    pub key: Expression,

    /// An expression for the new value. A small one makes the repartition cheaper. Defaults to the old one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Expression>,

    /// The topic that brings the records of each new key together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repartition: Option<Repartition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Repartition {
    /// Names the topic: APPLICATION_ID-NAME-repartition. Defaults to the next step's store.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,

    /// Defaults to the count of the topics that it is joined with, or else of those that feed it.
    #[schemars(range(min = 1, max = 100_000))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,

    /// How keys are encoded, here and in the stores that follow. Defaults to what the expression gives,
    /// or to string where that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_format: Option<Format>,

    /// How values are encoded. Defaults to the format that they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,

    /// The Avro schema to write keys with, as JSON text. Defaults to the latest of the topic's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_schema: Option<String>,

    /// The Avro schema to write values with, as JSON text. Defaults to the latest of the topic's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_schema: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Count {
    /// Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub store: String,

    /// Aggregates each window of time apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,

    /// Which results go on: Every update (the default), the Latest of each key in a commit, or the
    /// Final one of each window, when it closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emit: Option<Emit>,

    /// Deletes a key that has had no update for this long, in stream time. Defaults to never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reduce {
    /// Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub store: String,

    /// An expression for the new result, from acc and value. It also merges sessions.
    pub add: Expression,

    /// For a regrouped table: an expression that takes a row's old value out of acc.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subtract: Option<Expression>,

    /// Aggregates each window of time apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,

    /// Which results go on: Every update (the default), the Latest of each key in a commit, or the
    /// Final one of each window, when it closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emit: Option<Emit>,

    /// Deletes a key that has had no update for this long, in stream time. Defaults to never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Aggregate {
    /// Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub store: String,

    /// An expression for the result before the first record.
    pub initial: Expression,

    /// An expression for the new result, from acc and value. Null deletes the key.
    pub add: Expression,

    /// For a regrouped table: an expression that takes a row's old value out of acc.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subtract: Option<Expression>,

    /// For sessions: an expression that combines two results, left (the earlier) and right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<Expression>,

    /// How results are stored. Defaults to what the expressions give, or to json where that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,

    /// The Avro schema to write values with, as JSON text. Defaults to the latest of the topic's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_schema: Option<String>,

    /// Aggregates each window of time apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,

    /// Which results go on: Every update (the default), the Latest of each key in a commit, or the
    /// Final one of each window, when it closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emit: Option<Emit>,

    /// Deletes a key that has had no update for this long, in stream time. Defaults to never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Dedupe {
    /// Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub store: String,

    /// An expression for what makes two records the same. Defaults to the key. A record for which it is
    /// null is never dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Expression>,

    /// Compares a record only with those of its own key. That needs no repartition, and keeps their order.
    #[serde(default)]
    pub per_key: bool,

    /// A record is dropped when its time is at most this far from that of one that was let through.
    pub within: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Table {
    /// Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub store: String,

    /// Keeps all partitions of the topic in every pod, so that a join can look up any key.
    #[serde(default)]
    pub global: bool,

    /// Restores the store from the topic that it reads, and writes no changelog. That topic must be compacted.
    #[serde(default)]
    pub source_as_changelog: bool,

    /// How values are stored. Defaults to the format that they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,

    /// The Avro schema to write values with, as JSON text. Defaults to the latest of the topic's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_schema: Option<String>,

    /// Deletes a key that has had no update for this long, in stream time. Defaults to never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Join {
    /// The store of the table to join with.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,

    /// The pipeline to join with, within a window.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,

    /// Inner (the default) gives matches only. Left also gives this pipeline's records that have no
    /// match, and Outer those of both sides.
    #[serde(default, rename = "type")]
    pub kind: JoinKind,

    /// An expression for the result, from left (this pipeline) and right. A missing side is null.
    pub value: Expression,

    /// For a global table: an expression for the key to look up. Defaults to the record's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lookup: Option<Expression>,

    /// For a stream: how far apart in time two records may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Within>,

    /// For a stream: the start of the names of the stores that hold both sides.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,

    /// For a stream: the stores' whole names, to take over a Kafka Streams join that named none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_names: Option<JoinStoreNames>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JoinStoreNames {
    /// Holds this pipeline's records.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub left: String,

    /// Holds the other pipeline's records.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub right: String,

    /// Holds the records of a Left or Outer join that wait for a match.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmatched: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum JoinKind {
    #[default]
    Inner,
    Left,
    Outer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToStream {}
