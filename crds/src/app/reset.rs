//! An order to move an app's offsets, and perhaps to empty its state.

use crate::{Time, common::PartitionOffset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!self.identity || self.state == 'Clear'", "message": "a new identity needs state: Clear"},
    {
        "rule": "!self.identity || !has(self.topology)",
        "message": "a new identity is for the whole app; remove topology"
    },
    {
        "rule": "has(self.stores) == (self.state == 'Recompute')",
        "message": "state: Recompute needs stores, and no other state takes them"
    },
    {
        "rule": "self.state != 'Recompute' || !has(self.to) || !has(self.to.offsets)",
        "message": "a store is computed from a position or a time; remove to.offsets"
    }
]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reset {
    /// The reset runs when this is higher than the last one that ran. One that is present when the
    /// app is first made counts as done.
    #[schemars(range(min = 1))]
    pub sequence: u64,

    /// Keep (the default) leaves the stores as they are, and so does not go back in an input that feeds one.
    /// CountTwice does, and the stores take those records a second time. Clear empties the stores. Recompute
    /// computes those in stores again, and keeps the rest. Rewrite keeps them, and writes each damaged changelog
    /// anew from the volume that holds its state.
    #[serde(default)]
    pub state: ResetState,

    /// The stores for state: Recompute. One that derives from a table is computed from that table's rows. Any
    /// other is emptied, and its inputs are read again for it alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 249)))]
    pub stores: Vec<String>,

    /// Where the inputs go on. An input that this does not cover stays where it is, but under Clear it
    /// returns to its pipeline's from.start. Under Recompute, it is where the emptied stores begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<ResetTarget>,

    /// Resets only this named topology. Without it, the whole app is reset, and stores are those outside any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub topology: Option<String>,

    /// Gives each pod a new process id. It needs state: Clear.
    #[serde(default)]
    pub identity: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ResetState {
    #[default]
    Keep,
    CountTwice,
    Clear,
    Recompute,
    Rewrite,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.position), has(self.time), has(self.offsets)].exists_one(set, set)",
    "message": "give exactly one of position, time and offsets"
}]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResetTarget {
    /// The start or the end of every input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<ResetPosition>,

    /// The first record of every input at or after this time, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,

    /// The next offset to read, for single partitions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 10000))]
    pub offsets: Vec<PartitionOffset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ResetPosition {
    Earliest,
    Latest,
}
