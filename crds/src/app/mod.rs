//! `StreamApp`: pipelines, and the pods, volumes and topics that run them.

mod function;
mod pod;
mod queryable;
mod reset;
pub mod shutdown;
mod status;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

pub use function::{Function, PullPolicy};
pub use pod::{PodSettings, Schemaless, SidecarSettings, Storage};
pub use queryable::{Queryable, QueryableTls};
pub use reset::{Reset, ResetPosition, ResetState, ResetTarget};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
#[cfg(feature = "kube")]
pub use status::StreamAppStatus;
pub use status::{AppProblem, EditPhase, EditStatus, Holder, RestoreStatus, TaskCounts, UsedTopic};

pub use crate::common::PartitionOffset;
use crate::{DeletionPolicy, Duration, Scalar, connection::Auth, pipeline::Pipeline, query::QuerySettings};

/// A stream processing application: its pipelines run exactly once, in pods that Weir manages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kube", derive(kube::CustomResource), kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "StreamApp",
    namespaced,
    shortname = "sapp",
    category = "weir",
    status = "StreamAppStatus",
    derive = "PartialEq",
    doc = "A stream processing application: its pipelines run exactly once, in pods that Weir manages.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Pods","type":"integer","jsonPath":".status.readyReplicas"}"#,
    printcolumn = r#"{"name":"Tasks","type":"integer","jsonPath":".status.tasks.total"}"#,
    printcolumn = r#"{"name":"Running","type":"integer","jsonPath":".status.tasks.running"}"#,
    printcolumn = r#"{"name":"Lag","type":"integer","jsonPath":".status.lag"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    validation = Rule::new("size(self.metadata.name) <= 52")
        .message("the name may have at most 52 characters, because Kubernetes derives pod labels from it"),
    validation = Rule::new("self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
        .message("the name must start with a letter and hold no dot, because a Service takes it")
))]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.applicationId) == has(oldSelf.applicationId)",
    "message": "applicationId cannot be added or removed later"
}]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StreamAppSpec {
    /// Names the consumer group and prefixes the internal topics. Defaults to metadata.name, and
    /// cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200), regex(pattern = r"^[a-zA-Z0-9][a-zA-Z0-9._-]*$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "applicationId cannot be changed"
    }]))]
    pub application_id: Option<String>,

    /// The KafkaConnection of the cluster that holds the inputs and the state. It cannot be changed.
    #[serde(default = "default_connection")]
    #[schemars(length(min = 1, max = 253))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "connection cannot be changed"
    }]))]
    pub connection: String,

    /// The pods' login for each connection that needs one, from Secrets in the app's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub credentials: Vec<Credentials>,

    /// Keys for the hmac functions of expressions, from Secrets in the app's namespace. Changing the list restarts
    /// the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub secrets: Vec<NamedSecret>,

    /// Number of pods. A pod that leaves hands its tasks over first.
    #[serde(default = "default_replicas")]
    #[schemars(range(max = 1000))]
    pub replicas: u32,

    /// How many other pods keep a current copy of each task's state, so that they can take over at once.
    #[serde(default)]
    #[schemars(range(max = 8))]
    pub standbys: u32,

    /// Stops processing and removes the pods. Topics, offsets and volumes stay.
    #[serde(default)]
    pub suspend: bool,

    /// Named topologies that process nothing for now. The pods and the other topologies go on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub suspended_topologies: Vec<String>,

    /// Where the pods keep their copy of the state.
    #[serde(default)]
    pub storage: Storage,

    /// How often outputs, state and offsets are committed together. Defaults to 100ms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_interval: Option<Duration>,

    /// How long a task with no current copy elsewhere waits for its pod to return with its volume,
    /// before another pod restores it from the changelog. Defaults to 60s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reassign_after: Option<Duration>,

    /// Settings of the changelog, repartition and control topics.
    #[serde(default)]
    pub internal_topics: InternalTopics,

    /// What deleting this resource does to the topics, offsets and volumes that the app made: Retain
    /// (the default) keeps them, so that applying it again goes on where it stopped. Delete removes them.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// Moves the input offsets, and can empty the state. It runs once for each higher sequence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset: Option<Reset>,

    /// How many StreamQuery objects may read the attachable pipelines, and where their topics go.
    #[serde(default, skip_serializing_if = "QuerySettings::is_default")]
    pub queries: QuerySettings,

    /// Serves the stores over HTTP, at the Service NAME-stores. Adding, changing or removing it
    /// replaces the pods one at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queryable: Option<Queryable>,

    /// The engine's container.
    #[serde(default)]
    pub sidecar: SidecarSettings,

    /// Resources, scheduling and further containers. A change replaces the pods one at a time.
    #[serde(default)]
    pub pod: PodSettings,

    /// Containers of your own code, which function steps call. A change replaces the pods one at a time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub functions: Vec<Function>,

    /// What the app computes. A change reaches the running pods, and restarts none.
    #[schemars(length(min = 1, max = 256))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pipelines: Vec<Pipeline>,

    /// Set by `StreamApp::part`, and no field of the resource.
    #[serde(skip)]
    pub selected_topology: Option<String>,
}

fn default_connection() -> String {
    "default".to_owned()
}

fn default_replicas() -> u32 {
    1
}

impl StreamAppSpec {
    pub fn commit_interval_ms(&self) -> u64 {
        self.commit_interval.as_ref().map_or(100, |interval| interval.as_millis())
    }

    pub fn reassign_after_ms(&self) -> u64 {
        self.reassign_after.as_ref().map_or(60_000, |wait| wait.as_millis())
    }

    pub fn secret_names(&self) -> BTreeSet<String> {
        self.secrets.iter().map(|secret| secret.name.clone()).collect()
    }
}

#[cfg(feature = "kube")]
impl StreamApp {
    pub fn application_id(&self) -> String {
        self.spec.application_id.clone().unwrap_or_else(|| kube::ResourceExt::name_any(self))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The KafkaConnection that this login is for.
    #[serde(default = "default_connection")]
    pub connection: String,
    #[serde(flatten)]
    pub auth: Auth,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NamedSecret {
    /// What expressions call it, as in hmac.sha256("NAME", value.email).
    #[schemars(length(min = 1, max = 63), regex(pattern = "^[a-z0-9][-a-z0-9]*$"))]
    pub name: String,
    /// Name of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub secret: String,
    /// Key within the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InternalTopics {
    /// Takes over the topics and offsets of a stopped Kafka Streams application, or of a
    /// `weir-sidecar run -f`, that has this application id.
    #[serde(default)]
    pub adopt: bool,

    /// Defaults to the connection's. A given number applies when a topic is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 32767))]
    pub replication_factor: Option<u32>,

    /// Kafka topic configs. Those that a kind of internal topic needs win over them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub config: BTreeMap<String, Scalar>,
}
