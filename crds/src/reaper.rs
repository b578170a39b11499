//! The reaper's part of a `KafkaConnection`: its settings, and what it reports.

#[cfg(feature = "kube")]
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(feature = "kube")]
use crate::condition::Condition;
use crate::{Duration, Reason};

/// The condition that is false while the reaper may not delete what it otherwise would.
pub const REAPING: &str = "Reaping";

/// How topics that have lost their resource are found and deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ReaperSpec {
    /// If true, orphans are listed and nothing is deleted.
    pub paused: bool,
    /// Time between full scans of the cluster. A release is acted on when it falls due.
    pub interval: Duration,
    /// How long a released topic has to be unused before it is deleted. Until then, applying its resource
    /// again takes it back.
    pub grace: Duration,
    /// The same for a topic under Delete whose resource vanished without a release. Never less than grace.
    pub abandoned_grace: Duration,
    /// The most deletions in any one minute.
    #[schemars(range(min = 1))]
    pub deletes_per_minute: u32,
    /// Which topics that Weir never owned count as orphans. By default none does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmanaged: Option<UnmanagedSpec>,
    /// Names of topics that are never deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    /// Ids of listed orphans to delete now, although they are retained, in use or otherwise held.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(r"^[A-Za-z0-9_-]{22}$")))]
    pub delete: Vec<String>,
    /// The token from status.reaper.confirm. It closes an open breaker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<String>,
}

impl Default for ReaperSpec {
    fn default() -> Self {
        Self {
            paused: false,
            interval: Duration::from_secs(30 * 60),
            grace: Duration::from_secs(10 * 60),
            abandoned_grace: Duration::from_secs(24 * 3_600),
            deletes_per_minute: 30,
            unmanaged: None,
            keep: Vec::new(),
            delete: Vec::new(),
            confirm: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UnmanagedSpec {
    /// Report (the default) lists idle topics. Delete also deletes them.
    #[serde(default)]
    pub mode: UnmanagedMode,
    /// Regular expressions. One of them has to match the whole name.
    #[serde(rename = "match")]
    #[schemars(length(min = 1, max = 100))]
    pub patterns: Vec<String>,
    /// How long the operator has to see a topic unused. A restart of the operator starts the count again.
    #[serde(default = "default_idle_for")]
    pub idle_for: Duration,
    /// A ConfigMap in the operator's namespace whose values list topics to keep, one name on each line.
    /// While it cannot be read, the reaper deletes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub keep_list: Option<String>,
}

fn default_idle_for() -> Duration {
    Duration::from_secs(7 * 24 * 3_600)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UnmanagedMode {
    #[default]
    Report,
    Delete,
}

#[cfg(feature = "kube")]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReaperStatus {
    /// Reaping: nothing holds the reaper back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Set while the breaker is open. Copy it to spec.reaper.confirm to let the listed deletions go ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<String>,
    /// The number of orphans of each kind.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, u32>,
    /// The number of orphans that will be deleted unless someone steps in.
    pub pending: u32,
    /// The first 50 orphans, those in use first. The operator's read-only endpoint has them all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<Orphan>,
    /// How far this installation has written the ledger. It shows when Kafka is restored from a backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<LedgerMark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerMark {
    /// The installation that wrote.
    pub installation: String,
    /// Kafka's id of the ledger topic.
    pub topic_id: String,
    /// The offset of the installation's last record.
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    /// The topic's name.
    pub topic: String,
    /// Kafka's id of the topic, as spec.reaper.delete takes it.
    pub topic_id: String,
    /// How the topic came to have no resource.
    pub kind: OrphanKind,
    /// The namespace and name of its last resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// Why the topic is still there, in one word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The same in full, with who uses the topic and what to do.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OrphanKind {
    Cleared,
    Released,
    Abandoned,
    Resurrected,
    Retained,
    Unmanaged,
}

impl OrphanKind {
    pub const ALL: [Self; 6] =
        [Self::Cleared, Self::Released, Self::Abandoned, Self::Resurrected, Self::Retained, Self::Unmanaged];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cleared => "Cleared",
            Self::Released => "Released",
            Self::Abandoned => "Abandoned",
            Self::Resurrected => "Resurrected",
            Self::Retained => "Retained",
            Self::Unmanaged => "Unmanaged",
        }
    }
}
