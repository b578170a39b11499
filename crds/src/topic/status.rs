//! What the operator reports about a topic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Duration;
use crate::condition::Condition;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedTopicStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: the topic is as declared. Owned: it exists and belongs to this resource.
    /// RetentionEffective: segments roll soon enough for the retention to hold.
    /// Durable: the loss of one broker loses no acknowledged record.
    /// RecordsLost: the topic was lost and replaced, and nobody has acknowledged that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The topic's name in Kafka.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_name: Option<String>,
    /// Kafka's id of the topic that this resource owns, or last owned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// The incarnation that the topic with this id was made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<u64>,
    /// The number of partitions in Kafka.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,
    /// The number of replicas of the partition that has the fewest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication_factor: Option<u32>,
    /// The retention in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<EffectivePair>,
    /// The segment limits in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<EffectivePair>,
    /// Bytes in the segments of all replicas. It is updated when it is off by a tenth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_on_disk: Option<u64>,
    /// What retention and roll will come to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// Declared keys that have another value in Kafka.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EffectivePair {
    /// The limit by time.
    pub time: Effective,
    /// The limit by size, for each partition.
    pub size: Effective,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effective {
    /// A duration, a size, or forever.
    pub value: String,
    /// The setting that decides it, such as "topic retention.ms" or "broker log.retention.hours".
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// The most that the segments of all replicas will hold at the highest write rate of the last day.
    /// Absent if nothing bounds the topic, or if it takes a rate and none has been measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    /// The longest that a record can outlive retention.time, given roll.time and the broker's check interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outlives_retention_by: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// The key, by Kafka's name.
    pub key: String,
    /// The declared value. Absent for a key that is to be reset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// The value in Kafka.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actual: Option<String>,
}
