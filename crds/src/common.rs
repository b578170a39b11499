//! Small types and patterns that several resources share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// No hyphen or underscore, so that the names derived from two topologies never meet.
pub const TOPOLOGY_NAME: &str = "^[a-zA-Z0-9]+$";
/// It names a container, and is part of a volume's name.
pub const FUNCTION_NAME: &str = "^[a-z]([-a-z0-9]*[a-z0-9])?$";

/// What deleting a resource does to its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKeyRef {
    /// Name of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub secret: String,
    /// Key within the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PartitionOffset {
    pub topic: String,
    pub partition: u32,
    #[schemars(range(min = 0))]
    pub offset: i64,
}
