//! What a user can say about an app's pods and volumes.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Size;

/// A piece of a Kubernetes pod spec. Its schema would make the CRD too large for `kubectl apply`,
/// so the API server checks it only as part of the StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schemaless(pub Map<String, Value>);

impl JsonSchema for Schemaless {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Schemaless".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.ephemeral || !has(self.storageClassName)",
    "message": "ephemeral storage has no storageClassName"
}]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Storage {
    /// Size of each pod's volume. Defaults to 1Gi. It can grow if the storage class allows
    /// expansion, and never shrinks. With ephemeral, it is the limit of the emptyDir.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,

    /// Defaults to the cluster's default class. A change applies to new volumes only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,

    /// Keeps the state in an emptyDir, so that each new pod restores it from the changelogs.
    /// It cannot be changed.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "storage.ephemeral cannot be changed"
    }]))]
    pub ephemeral: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SidecarSettings {
    /// Pins the engine's image. Without it the app follows the operator's release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodSettings {
    /// Labels for the pods. The StreamApp's own labels are not passed on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// Annotations for the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,

    /// Requests and limits of the engine's container. The engine sizes its caches and buffers by
    /// the memory limit, which defaults to the memory request, or else to 512Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Schemaless>,

    /// Environment variables of the engine's container, as in a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<Schemaless>,

    /// Your own containers, as in a pod. With any, the engine runs as a native sidecar beside them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<Schemaless>,

    /// Volumes for your own containers, as in a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Schemaless>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Schemaless>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Schemaless>,

    /// As in a pod. Without any, the scheduler prefers different nodes and zones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topology_spread_constraints: Vec<Schemaless>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,

    /// As in a pod. They are added to those that the operator gives every app.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<Schemaless>,

    /// Fields of the pod's security context, on top of Weir's, which meet the restricted Pod
    /// Security Standard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Schemaless>,
}
