//! A container of the user's that `function` steps call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Schemaless;
use crate::{Duration, common::FUNCTION_NAME};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Function {
    /// Steps call the function by this name, which its container has too.
    #[schemars(length(min = 1, max = 40), regex(pattern = FUNCTION_NAME))]
    pub name: String,

    /// An image that serves Weir's function protocol at the address in WEIR_FUNCTION_ADDRESS.
    #[schemars(length(min = 1))]
    pub image: String,

    /// How long one call may take before the task gives it up and tries again. Defaults to 30s.
    /// A change restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,

    /// As in a container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_pull_policy: Option<PullPolicy>,

    /// As in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,

    /// As in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,

    /// As in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<Schemaless>,

    /// As in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env_from: Vec<Schemaless>,

    /// As in a container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Schemaless>,

    /// As in a container. The volumes are those of pod.volumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<Schemaless>,

    /// As in a container. Without one, a function that hangs is not restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<Schemaless>,

    /// Fields of the container's security context, on top of Weir's, which meet the restricted Pod
    /// Security Standard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Schemaless>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}
