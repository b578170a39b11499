//! `KafkaConnection`: how to reach one Kafka cluster, and what Weir may do there.

mod auth;
mod tenants;

use std::collections::BTreeMap;

pub use auth::{Auth, MutualTls, OAuth, PasswordAuth};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use tenants::{Access, Handover, NamespaceRule};

use crate::reaper::ReaperSpec;
use crate::{Scalar, SecretKeyRef};
#[cfg(feature = "kube")]
use crate::{condition::Condition, reaper::ReaperStatus};

/// The connection of a resource that names none.
pub const DEFAULT: &str = "default";

/// The condition that is true if the brokers create a topic whenever a client asks about one.
pub const AUTO_CREATES_TOPICS: &str = "AutoCreatesTopics";

/// A Kafka cluster that topics and apps can name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(
    feature = "kube",
    derive(kube::CustomResource),
    kube(
        group = "weir.dev",
        version = "v1alpha1",
        kind = "KafkaConnection",
        doc = "A Kafka cluster that topics and apps can name.",
        category = "weir",
        status = "KafkaConnectionStatus",
        derive = "PartialEq",
        printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
        printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
        printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".status.clusterId"}"#,
        printcolumn = r#"{"name":"Brokers","type":"integer","jsonPath":".status.brokers"}"#,
        printcolumn = r#"{"name":"Auto-creates","type":"string","jsonPath":".status.conditions[?(@.type==\"AutoCreatesTopics\")].status"}"#,
        printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
    )
)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.auth) || !has(self.auth.mtls) || has(self.tls)",
    "message": "auth.mtls needs tls; write `tls: {}` to trust the system's roots"
}]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KafkaConnectionSpec {
    /// Brokers to ask for the rest, each as host:port. The operator and every app's pods must reach them.
    #[schemars(length(min = 1, max = 64), inner(pattern(r"^[^\s,/@]+:[0-9]{1,5}$")))]
    pub bootstrap_servers: Vec<String>,
    /// The id that the cluster must have. Defaults to the first one seen. While the cluster has another,
    /// the operator writes nothing to it; set this field to accept a replaced cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub cluster_id: Option<String>,
    /// Turns TLS on, for the operator and for apps. The brokers' host names are verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The operator's own login, from Secrets in its namespace. Apps never get it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "[has(self.plain), has(self.scramSha256), has(self.scramSha512), has(self.oauth)].filter(x, x).size() <= 1",
        "message": "set at most one of plain, scramSha256, scramSha512 and oauth"
    }]))]
    pub auth: Option<Auth>,
    /// Lets the operator and apps send a password, a client secret or a token without TLS: by plain or oauth
    /// without tls, or to a registry or a token endpoint at an http:// URL. Otherwise such a login is refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_cleartext_passwords: bool,
    /// The registry of the apps that read or write Avro.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_registry: Option<SchemaRegistry>,
    /// librdkafka settings for all clients, such as compression.type. Only keys that cannot weaken a
    /// guarantee are allowed; the Ready condition lists them when it refuses one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub client_config: BTreeMap<String, Scalar>,
    /// Which namespaces may own, read and write which topics, and use which application ids. Without it,
    /// any namespace may use any name that is not reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<NamespaceRule>>,
    /// Lets a namespace adopt what is not its own: a topic or an app that another namespace has given up, or
    /// the application id of a Kafka Streams application. Remove an entry once it has served.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handovers: Vec<Handover>,
    /// Budgets. A topic that would exceed one is not created or grown.
    #[serde(default)]
    pub limits: Limits,
    /// For new topics that do not say. A change leaves existing topics alone.
    #[serde(default)]
    pub topic_defaults: TopicDefaults,
    /// How topics that have lost their resource are found and deleted.
    #[serde(default)]
    pub reaper: ReaperSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// PEM certificates to trust, from a Secret in the operator's namespace. They are public, and are
    /// passed on to apps. Defaults to the system's roots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretKeyRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SchemaRegistry {
    /// The base URL of a Confluent-compatible API. A login belongs in an app's credentials, not here.
    #[schemars(pattern(r"^https?://[^@\s]+$"))]
    pub url: String,
    /// PEM certificates to trust, from a Secret in the operator's namespace. They are passed on to apps.
    /// Defaults to the system's roots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretKeyRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// The most topics. Defaults to no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topics: Option<u32>,
    /// The most partitions, not counting replicas. Defaults to no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TopicDefaults {
    /// Number of partitions.
    #[schemars(range(min = 1, max = 100_000))]
    pub partitions: u32,
    /// Copies of each partition, capped by the number of brokers, live or not.
    #[schemars(range(min = 1, max = 32_767))]
    pub replication_factor: u32,
}

impl Default for TopicDefaults {
    fn default() -> Self {
        Self { partitions: 8, replication_factor: 3 }
    }
}

#[cfg(feature = "kube")]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KafkaConnectionStatus {
    /// Ready: the operator can log in, and the cluster is the expected one. AutoCreatesTopics: a client's
    /// question about a deleted topic brings it back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The id of the cluster that this connection is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// The number of live brokers, when the cluster last answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brokers: Option<u32>,
    /// Orphaned topics and pending deletions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reaper: Option<ReaperStatus>,
}
