//! What the operator says about an app. Its size does not grow with the number of tasks.

use crate::Reason;
#[cfg(feature = "kube")]
use crate::condition::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(feature = "kube")]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StreamAppStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// Ready is true when every task runs the current spec, on pods of the current revision.
    /// Durable is true when it is true of every topic that the app made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// Pods that exist.
    pub replicas: u32,

    /// Pods that are ready.
    pub ready_replicas: u32,

    /// Pods of the current revision.
    pub updated_replicas: u32,

    /// The label selector of the pods, for autoscalers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,

    /// Tasks by state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskCounts>,

    /// Input offsets that are not yet committed, over all tasks. It is refreshed only now and then;
    /// the metrics have the current figure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag: Option<u64>,

    /// Present while an active task restores its state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreStatus>,

    /// Present while an edit or a reset drains records, or computes results again. Its figures are
    /// refreshed as lag is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit: Option<EditStatus>,

    /// Records that came after their windows had closed, or too late for a join, and so went to onLate.
    /// It counts since the last reset, and is refreshed as lag is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_records: Option<u64>,

    /// Records that a step which goes by key has dropped for a null key. It counts as lateRecords does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_key_records: Option<u64>,

    /// Tasks that have input to read and make no progress, so that windows behind them stay open and
    /// joins behind them wait: the first ten.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_by: Vec<Holder>,

    /// What stops pods or tasks: the first ten.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<AppProblem>,

    /// The topics that the running plan reads or writes, but for its internal ones. Weir deletes none
    /// of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<UsedTopic>,

    /// The sequence of the last reset that is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset_sequence: Option<u64>,

    /// The most pods that the app ever had. If its control topic is lost, that many are fenced.
    pub peak_replicas: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TaskCounts {
    pub total: u32,
    pub running: u32,
    pub restoring: u32,
    /// Stopped by something that may pass.
    pub parked: u32,
    /// Stopped until a person acts.
    pub halted: u32,
    /// Moving, or waiting for a pod.
    pub pending: u32,
    /// Standby copies that have caught up. They are not part of the total.
    pub standby: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RestoreStatus {
    /// Changelog offsets that have been read.
    pub restored: u64,
    /// Changelog offsets that are left.
    pub remaining: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EditStatus {
    /// Draining: the old plan still runs, and finishes the records in flight. Recomputing: tables are
    /// read again for what derives from them. Replaying: inputs are read again.
    pub phase: EditPhase,
    /// Tasks that have not done their part.
    pub tasks_left: u32,
    /// Offsets that are left to drain or to replay.
    pub records_left: u64,
    /// Rows of tables that have been read again.
    pub rows_done: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum EditPhase {
    #[default]
    Draining,
    Recomputing,
    Replaying,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Holder {
    pub task: String,
    /// The input on which it is behind.
    pub topic: String,
    pub partition: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AppProblem {
    pub pod: String,
    /// Absent when the whole pod is stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The cause and the way out.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UsedTopic {
    pub connection: String,
    pub name: String,
    /// A task with state reads it, so its partition count must not change.
    pub stateful: bool,
}
