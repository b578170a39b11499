//! `ManagedTopic`: one Kafka topic, its settings, and what becomes of it when the resource goes.

mod drops;
mod kafka_config;
mod limit;
#[cfg(feature = "kube")]
mod status;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::drops::{KEEPING_KEYS, drops};
pub use self::kafka_config::declared_config;
pub use self::limit::Limit;
#[cfg(feature = "kube")]
pub use self::status::{Drift, Effective, EffectivePair, Forecast, ManagedTopicStatus};
use crate::{DeletionPolicy, Duration, Scalar, Size};

/// The condition that says that the topic exists and belongs to this resource, whatever its settings.
pub const OWNED: &str = "Owned";
/// The condition that is false while segments roll too late for the retention to hold.
pub const RETENTION_EFFECTIVE: &str = "RetentionEffective";
/// The condition that stands from the replacement of a lost topic until a person acknowledges the loss.
pub const RECORDS_LOST: &str = "RecordsLost";
/// Set to the id of the topic that took a lost one's place, ends the condition `RecordsLost`.
pub const ACKNOWLEDGE_LOSS_ANNOTATION: &str = "weir.dev/acknowledge-loss";
/// Set to a topic's id, lets it be adopted with settings by which the broker drops some of its records.
pub const DROP_RECORDS_ANNOTATION: &str = "weir.dev/drop-records";
/// Holds a resource under `Delete` until the ledger has its release.
pub const FINALIZER: &str = "weir.dev/release";
/// Set to `true`, lets a deleted resource go although Kafka cannot be told.
pub const SKIP_RELEASE_ANNOTATION: &str = "weir.dev/skip-release";

/// A Kafka topic that Weir creates, keeps as declared and, if asked to, deletes.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(
    feature = "kube",
    derive(kube::CustomResource),
    kube(
        group = "weir.dev",
        version = "v1alpha1",
        kind = "ManagedTopic",
        namespaced,
        status = "ManagedTopicStatus",
        shortname = "mt",
        category = "weir",
        derive = "PartialEq",
        doc = "A Kafka topic that Weir creates, keeps as declared and, if asked to, deletes.",
        printcolumn = r#"{"name":"Topic","type":"string","jsonPath":".status.topicName"}"#,
        printcolumn = r#"{"name":"Partitions","type":"integer","jsonPath":".status.partitions"}"#,
        printcolumn = r#"{"name":"Policy","type":"string","jsonPath":".spec.deletionPolicy"}"#,
        printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
        printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
        printcolumn = r#"{"name":"Connection","type":"string","jsonPath":".spec.connection","priority":1}"#,
        printcolumn = r#"{"name":"Id","type":"string","jsonPath":".status.topicId","priority":1}"#,
        printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
    )
)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.topicName) == has(oldSelf.topicName) && (!has(self.topicName) || self.topicName == oldSelf.topicName)",
    "message": "topicName cannot change; make another ManagedTopic for another topic"
}]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ManagedTopicSpec {
    /// The KafkaConnection of the cluster that holds the topic. It cannot change.
    #[serde(default = "default_connection")]
    #[schemars(length(min = 1, max = 253))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "connection cannot change"
    }]))]
    pub connection: String,
    /// The topic's name in Kafka. It defaults to metadata.name, and cannot change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 249), pattern(r"^[a-zA-Z0-9._-]+$"))]
    pub topic_name: Option<String>,
    /// Number of partitions; by default the connection's. Raising it changes which partition a key goes
    /// to. It cannot be lowered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub partitions: Option<u32>,
    /// Copies of each partition; by default the connection's, capped by the number of brokers, live or
    /// not. A given number applies at creation, and Weir only reports a later difference. Without one, Weir adds
    /// replicas to a topic of its own that has fewer than three, up to that default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 32_767))]
    pub replication_factor: Option<u32>,
    /// How much Kafka keeps. Whichever limit is reached first applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// When Kafka starts a new segment. Retention removes only whole segments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<Roll>,
    /// Other topic settings, by Kafka's names. Weir repairs the keys given here, resets a key that is
    /// taken out, and leaves the others alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 100))]
    pub config: BTreeMap<String, Scalar>,
    /// Whether to take over a topic of this name that Weir did not make for this resource. One that another
    /// namespace has owned also needs an entry in the connection's handovers.
    #[serde(default)]
    pub adopt: bool,
    /// What deleting this resource does to the topic: Retain (the default) leaves it in place, Delete
    /// removes it with all its records once the connection's grace period has passed.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// If true, a topic that is lost is reported, and not made again until incarnation is raised. For
    /// topics such as changelogs, where an empty one would pass for the real one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub create_once: bool,
    /// Raising this number deletes the topic with all its records once it is unused, and makes it anew. That
    /// needs deletionPolicy Delete. A StreamApp's internal topics go at once and under either policy, which is how
    /// a Clear reset empties them. It defaults to 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    /// How long records are kept, such as 7d, or forever. By default the broker's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Limit<Duration>>,
    /// How much each partition keeps, such as 10Gi, or forever. By default the broker's, or forever if time is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Limit<Size>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Roll {
    /// The longest time that one segment spans, such as 1h. By default the broker's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Duration>,
    /// The largest size of one segment, such as 256Mi. By default the broker's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
}

fn default_connection() -> String {
    "default".to_owned()
}

impl Default for ManagedTopicSpec {
    fn default() -> Self {
        Self {
            connection: default_connection(),
            topic_name: None,
            partitions: None,
            replication_factor: None,
            retention: None,
            roll: None,
            config: BTreeMap::new(),
            adopt: false,
            deletion_policy: DeletionPolicy::Retain,
            create_once: false,
            incarnation: None,
        }
    }
}

#[cfg(feature = "kube")]
impl ManagedTopic {
    /// The topic's name in Kafka.
    pub fn topic_name(&self) -> &str {
        self.spec.topic_name.as_deref().or(self.metadata.name.as_deref()).unwrap_or_default()
    }

    /// Whether the topic is exactly as this generation of the spec declares it.
    pub fn is_ready(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| crate::condition::is_ready(&status.conditions, self.metadata.generation))
    }

    /// The topic's id and partition count, if this resource owns a topic of the declared incarnation. Unlike
    /// `Ready`, this holds while Kafka is out of reach or refuses a setting.
    pub fn owned(&self) -> Option<(&str, u32)> {
        let status = self.status.as_ref()?;
        let current = self.metadata.deletion_timestamp.is_none()
            && crate::condition::is_true(&status.conditions, OWNED)
            && status.incarnation >= self.spec.incarnation.filter(|incarnation| *incarnation > 0);
        current.then_some((status.topic_id.as_deref()?, status.partitions?))
    }
}
