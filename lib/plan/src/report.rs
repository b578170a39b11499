//! What a sidecar says about itself at `/v1/tasks`. The operator places tasks by it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
pub use weir_crds::Reason;
use weir_crds::app::Holder;

use crate::{Ordinal, ProcessId, QueryId, TaskId, commit::ProducerEpoch, control::GrantNumber};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SidecarReport {
    pub application_id: String,
    pub process_id: ProcessId,
    pub ordinal: Ordinal,
    pub pod_uid: String,
    /// The features of plans that it can run.
    #[serde(default)]
    pub features: BTreeSet<String>,
    /// What `/readyz` says: the pod can commit, and each of its active tasks runs.
    pub ready: bool,
    /// It got SIGTERM, and waits briefly for its tasks to be revoked.
    pub draining: bool,
    /// The revision of the deployment in force.
    pub revision: Option<u64>,
    /// Why the pod as a whole cannot work.
    pub problem: Option<Problem>,
    pub tasks: Vec<TaskReport>,
    /// Tasks that have files on the volume, whether or not they run here.
    pub stored_tasks: Vec<TaskId>,
    /// Its commit under this epoch has had no answer for long, and it will begin no other transaction there.
    /// Whoever fences the pod finishes that commit first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished_commit: Option<ProducerEpoch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskReport {
    pub id: TaskId,
    /// The id in its string form.
    pub name: String,
    pub state: TaskState,
    /// The grant under which it is active; absent for a standby.
    pub grant: Option<GrantNumber>,
    pub topic_partitions: Vec<InputReport>,
    /// When it last ran out of records to process, in epoch ms; absent while it has some.
    pub idle_since: Option<i64>,
    /// Present while it restores, and for a standby.
    pub restore: Option<RestoreReport>,
    /// Why it is halted or parked.
    pub problem: Option<Problem>,
    /// Why its stores were last thrown away and restored.
    pub rebuilt: Option<Problem>,
    /// Absent until it has read its offsets, and for a standby.
    #[serde(default)]
    pub losses: Option<Losses>,
    /// The tasks before a repartition that keep its stream time from moving.
    #[serde(default)]
    pub held_by: Vec<Holder>,
}

/// Records that are in no result. The counts are committed with the offsets, and a reset starts them again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Losses {
    pub late: u64,
    pub null_keys: u64,
}

impl std::ops::Add for Losses {
    type Output = Self;

    /// The API server takes only signed 64-bit integers.
    fn add(self, other: Self) -> Self {
        let sum = |one: u64, other| one.saturating_add(other).min(i64::MAX.cast_unsigned());
        Self { late: sum(self.late, other.late), null_keys: sum(self.null_keys, other.null_keys) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaskState {
    Restoring,
    Running,
    Standby,
    /// Stopped by something that may pass. It tries again by itself.
    Parked,
    /// Stopped until a person acts. Its files are kept.
    Halted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InputReport {
    pub topic: String,
    pub partition: u32,
    pub committed_offset: Option<i64>,
    /// The end of the partition as last seen.
    pub end_offset: Option<i64>,
}

/// Offsets, summed over the task's changelogs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreReport {
    pub restored: u64,
    pub remaining: u64,
    pub estimated_ms_left: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub reason: Reason,
    /// The cause and the way out.
    pub message: String,
}

/// What a sidecar says about its queries, at `/v1/queries`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueriesReport {
    pub pod_uid: String,
    /// It will never again write for a query that this query revision lacks.
    pub settled_revision: Option<u64>,
    pub tasks: Vec<TaskQueries>,
}

/// It holds only what the task has committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskQueries {
    pub id: TaskId,
    pub grant: GrantNumber,
    pub queries: std::collections::BTreeMap<QueryId, QueryProgress>,
}

/// How one query fares in one task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueryProgress {
    /// Of the query's control record.
    pub revision: u64,
    /// By input topic, the offset from which on every match is written, unless it is parked.
    pub starts: Vec<(String, i64)>,
    pub matched: u64,
    pub failed: u64,
    /// Why the first record failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parked: Option<Problem>,
}
