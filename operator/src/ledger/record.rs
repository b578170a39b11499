//! The ledger's records, as JSON.
//!
//! A key names a topic id, a kind and an installation, so compaction never lets one writer's word replace
//! another's. No value is ever null: compaction drops a null in time, and a slow reader would miss it.

use std::collections::BTreeSet;
use std::fmt;

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use weir_crds::{DeletionPolicy, reaper::OrphanKind, topic::ManagedTopic};
use weir_plan::TopicId;

/// A record that an older reader would misread must carry a higher `version`. One without any is of the first.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Record {
    Intent(Intent),
    Claim(Claim),
    Deletion(Deletion),
    Breaker(Breaker),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub installation: String,
    /// The writer's clock, in epoch ms. It paces deletions and never decides who owns a topic.
    pub at: i64,
    #[serde(flatten)]
    pub record: Record,
}

impl Entry {
    pub fn decode(value: &[u8]) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }
        let version = serde_json::from_slice::<Header>(value)?.version.unwrap_or(1);
        anyhow::ensure!(
            version <= FORMAT_VERSION,
            "it has format version {version}, and this release reads up to {FORMAT_VERSION}"
        );
        Ok(serde_json::from_slice(value)?)
    }

    pub fn key(&self) -> String {
        let (subject, kind) = match &self.record {
            Record::Intent(intent) => (intent.topic.clone(), "intent"),
            Record::Claim(claim) => (claim.topic_id.to_string(), "claim"),
            Record::Deletion(deletion) => (deletion.topic_id.to_string(), "deletion"),
            Record::Breaker(breaker) => (breaker.connection.clone(), "breaker"),
        };
        format!("{subject}/{kind}/{}", self.installation)
    }
}

/// A `ManagedTopic`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Owner {
    pub fn of(resource: &ManagedTopic) -> Self {
        Self {
            namespace: resource.namespace().unwrap_or_default(),
            name: resource.name_any(),
            uid: resource.uid().unwrap_or_default(),
        }
    }

    /// Whether the two are one manifest, perhaps applied twice.
    pub fn has_name_of(&self, other: &Self) -> bool {
        self.namespace == other.namespace && self.name == other.name
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Written before a topic is created, when it has no id yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub topic: String,
    pub owner: Owner,
    /// False once Kafka has refused the creation.
    pub open: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub topic_id: TopicId,
    pub topic: String,
    pub state: ClaimState,
    pub owner: Owner,
    pub connection: String,
    /// The UID of `kube-system` where the owner lives.
    pub cluster_uid: String,
    pub policy: DeletionPolicy,
    /// The topic had records when it was found under an intent, so it may be someone else's.
    #[serde(default)]
    pub unproven: bool,
    #[serde(default)]
    pub incarnation: u64,
    /// Of a `Cleared` claim: the topic goes only once it is unused, as a released one does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub when_unused: bool,
    /// The config keys that Weir has set, and resets once they are no longer declared.
    #[serde(default)]
    pub keys: BTreeSet<String>,
    /// The offset at which this claim was first made. The first record leaves it out, and readers fill it in.
    #[serde(default)]
    pub since: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClaimState {
    Claimed,
    /// The owner was deleted under `Delete`.
    Released,
    /// The owner was deleted under `Retain`.
    Retained,
    /// The owner raised its incarnation.
    Cleared,
    /// Another installation claimed the topic first.
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    pub topic_id: TopicId,
    pub topic: String,
    pub state: DeletionState,
    pub connection: String,
    pub orphan: OrphanKind,
    /// How many times in a row this name had come back.
    #[serde(default)]
    pub returns: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeletionState {
    Deleting,
    Deleted,
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breaker {
    pub connection: String,
    /// Why it is open, if it is.
    pub open: Option<Trip>,
    /// The topic ids whose deletion a person has confirmed. They no longer count.
    #[serde(default)]
    pub confirmed: BTreeSet<TopicId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trip {
    TooManyDeletions,
    LedgerRestored,
}
