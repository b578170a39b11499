//! The records of the control topic, and their bytes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::edit::History;
use crate::ids::PinnedTopic;
use crate::{Ordinal, Plan, ProcessId, QueryId, QueryPlan, SubTopologyId, TaskId, TopicId};

/// Raised whenever an older reader would misread a record.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(
        "a control record has format version {0}, and this release reads up to {FORMAT_VERSION}; upgrade it"
    )]
    NewerFormat(u32),
    #[error(
        "a control record cannot be read ({0}); it may come from a newer release or from another program"
    )]
    Malformed(#[from] serde_json::Error),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ControlRecord {
    Owner(Owner),
    Deployment(Box<Deployment>),
    Pod {
        ordinal: Ordinal,
        pod: PodRecord,
    },
    Assignment {
        task: TaskId,
        assignment: Assignment,
    },
    Release {
        task: TaskId,
        grant: GrantNumber,
    },
    Reset(ResetRecord),
    /// The offsets of a deleted app's group, and how far its changelogs reached, until it comes back.
    SavedOffsets(Vec<SavedOffset>),
    Query(Box<QueryRecord>),
    /// It is written as a tombstone, so that compaction leaves nothing of a query.
    QueryRemoved(QueryId),
    /// Ends each transaction that changes the queries, with a higher number than the last.
    QueryRevision(u64),
    /// It stands beside the envelope's record; see `ControlRecord::encode`.
    #[serde(skip)]
    Certificate(PodCertificate),
}

/// What an ordinal's process shows its peers in TLS. The pod writes it itself, so its login to Kafka vouches for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodCertificate {
    pub ordinal: Ordinal,
    pub pem: String,
}

/// Who writes this control topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Owner {
    /// A `weir-sidecar run -f`.
    Standalone,
    Operator {
        installation: String,
        namespace: String,
        name: String,
    },
}

/// A plan, bound to the topics that it runs on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// Rises with every change to this record.
    pub revision: u64,
    pub plan: Plan,
    /// What a pod must know to run the plan. All pods knew these when it was deployed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<String>,
    pub commit_interval_ms: u64,
    pub tasks: Vec<TaskCount>,
    /// Inputs and internal topics. An input partition below its pinned count has had its starting
    /// offset committed. An internal topic keeps its id until a reset, and is never made again.
    pub pins: BTreeMap<String, PinnedTopic>,
    /// The sequence of the last `Clear` reset. A sidecar that has seen a lower one cleans up.
    pub state_epoch: u64,
    /// The sequence of the last reset that asked for new process ids.
    pub identity_epoch: u64,
    /// By store, for the tables that are restored from their own topic: where each partition began when the
    /// table was first read. A topic that begins later has lost rows.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub table_starts: BTreeMap<String, Vec<i64>>,
    /// Topics that earlier plans read and this one does not, each with the stores that it fed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub past_inputs: BTreeMap<String, BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub history: History,
}

impl Deployment {
    pub fn past_inputs_of<'a>(
        &self,
        stores: impl Iterator<Item = &'a String> + Clone,
    ) -> impl Iterator<Item = &String> {
        let past =
            self.past_inputs.iter().filter(move |(_, fed)| stores.clone().any(|store| fed.contains(store)));
        past.map(|(topic, _)| topic)
    }

    pub fn task_ids(&self) -> impl Iterator<Item = TaskId> + '_ {
        self.tasks
            .iter()
            .flat_map(|tasks| (0..tasks.count).map(|partition| tasks.subtopology.task(partition)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskCount {
    pub subtopology: SubTopologyId,
    pub count: u32,
}

/// Which pod holds an ordinal. The record stays for every ordinal that the app ever had.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodRecord {
    pub uid: Option<String>,
    /// Earlier holders, oldest first. They never initialise the transactional id again.
    pub retired: Vec<String>,
    /// The state directory that this ordinal last showed. Its tasks follow it to another ordinal.
    #[serde(default)]
    pub process_id: Option<ProcessId>,
    /// Another pod shows this process id too: if it is yours, make a new one.
    pub duplicate_process_id: Option<ProcessId>,
}

/// Rises with each grant of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GrantNumber(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grant {
    pub number: GrantNumber,
    pub owner: Ordinal,
    /// The owner has to release the task. It may still commit until it has, or is fenced.
    pub revoked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Assignment {
    pub grant: Grant,
    /// Pods that keep a copy of the task's stores: standbys and warm-ups. The owner may be among
    /// them, and then keeps its copy current once the grant is revoked.
    pub standbys: BTreeSet<Ordinal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResetRecord {
    pub sequence: u64,
    /// Set in the transaction that moves the offsets.
    pub done: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedOffset {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
    pub metadata: String,
}

/// A query that may write, since its topic exists and is its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueryRecord {
    pub id: QueryId,
    /// The query revision that brought this record. With another one, the query starts anew.
    pub revision: u64,
    pub plan: QueryPlan,
    /// No other topic of its name is ever written.
    pub topic_id: TopicId,
}

#[derive(Serialize, Deserialize)]
struct Envelope<R> {
    version: u32,
    record: R,
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate: Option<PodCertificate>,
}

impl ControlRecord {
    /// Compaction keeps the last record of each key.
    pub fn key(&self) -> String {
        match self {
            Self::Owner(_) => "owner".to_owned(),
            Self::Deployment(_) => "deployment".to_owned(),
            Self::Pod { ordinal, .. } => format!("pod/{ordinal}"),
            Self::Assignment { task, .. } => format!("assignment/{task}"),
            Self::Release { task, .. } => format!("release/{task}"),
            Self::Reset(_) => "reset".to_owned(),
            Self::SavedOffsets(_) => "saved-offsets".to_owned(),
            Self::Query(query) => format!("query/{}", query.id),
            Self::QueryRemoved(id) => format!("query/{id}"),
            Self::QueryRevision(_) => "query-revision".to_owned(),
            Self::Certificate(certificate) => format!("certificate/{}", certificate.ordinal),
        }
    }

    pub fn is_tombstone(&self) -> bool {
        matches!(self, Self::QueryRemoved(_))
    }

    /// The record that a null value under this key stands for, if any.
    pub fn from_tombstone(key: &[u8]) -> Option<Self> {
        str::from_utf8(key).ok()?.strip_prefix("query/")?.parse().ok().map(Self::QueryRemoved)
    }

    pub fn encode(&self) -> Result<Vec<u8>, ControlError> {
        // Version 1 stops a reader at a kind of record that it does not know, and a rollout has such readers
        // running. So a certificate comes with the release of a task that no app has.
        let nothing = Self::Release { task: TaskId::new(0, u32::MAX), grant: GrantNumber(0) };
        let (record, certificate) = match self {
            Self::Certificate(certificate) => (&nothing, Some(certificate.clone())),
            record => (record, None),
        };
        Ok(serde_json::to_vec(&Envelope { version: FORMAT_VERSION, record, certificate })?)
    }

    pub fn decode(value: &[u8]) -> Result<Self, ControlError> {
        let envelope: Envelope<&serde_json::value::RawValue> = serde_json::from_slice(value)?;
        if envelope.version > FORMAT_VERSION {
            return Err(ControlError::NewerFormat(envelope.version));
        }
        match envelope.certificate {
            Some(certificate) => Ok(Self::Certificate(certificate)),
            None => Ok(serde_json::from_str(envelope.record.get())?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_has_fixed_bytes() {
        let record = ControlRecord::Release { task: TaskId::new(0, 3), grant: GrantNumber(7) };
        let bytes =
            br#"{"version":1,"record":{"release":{"task":{"subtopology":0,"partition":3},"grant":7}}}"#;
        assert_eq!(record.key(), "release/0_3");
        assert_eq!(record.encode().unwrap(), bytes);
        assert_eq!(ControlRecord::decode(bytes).unwrap(), record);
    }

    #[test]
    fn a_certificate_is_a_release_of_no_task_to_a_reader_that_knows_none() {
        let record = ControlRecord::Certificate(PodCertificate { ordinal: Ordinal(2), pem: "PEM".into() });
        let bytes = concat!(
            r#"{"version":1,"record":{"release":{"task":{"subtopology":0,"partition":4294967295},"grant":0}},"#,
            r#""certificate":{"ordinal":2,"pem":"PEM"}}"#
        );
        assert_eq!(record.key(), "certificate/2");
        assert_eq!(record.encode().unwrap(), bytes.as_bytes());
        assert_eq!(ControlRecord::decode(bytes.as_bytes()).unwrap(), record);
    }

    #[test]
    fn a_record_from_a_newer_release_is_never_read() {
        let newer = br#"{"version":2,"record":{"owner":"standalone"}}"#;
        assert!(matches!(ControlRecord::decode(newer), Err(ControlError::NewerFormat(2))));
    }
}
