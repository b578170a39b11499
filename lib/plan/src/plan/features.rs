//! What a sidecar must know to run a plan. A pod reports these words, and a deployment lists those that it uses.

use std::collections::BTreeSet;

/// Clocks that follow their inputs' progress, and tasks that commit theirs.
pub(crate) const PROGRESS: &str = "progress";
pub(crate) const IDLE_AFTER: &str = "idleAfter";
pub(crate) const TIMESTAMP_UNIT: &str = "timestampUnit";
pub(crate) const GRACE_EDIT: &str = "graceEdit";
pub(crate) const GATHER: &str = "gather";
/// Drains, recomputations and replays.
pub const ORDERS_FEATURE: &str = "orders";
/// Decimals, zones and the other newer functions; reader schemas and subject strategies; keys that go by value.
pub(crate) const VALUES_FEATURE: &str = "values";
/// No plan uses it. A `Rewrite` reset does.
pub const REWRITE_FEATURE: &str = "rewrite";

/// All that this release knows.
pub fn known_features() -> BTreeSet<String> {
    [
        PROGRESS,
        IDLE_AFTER,
        TIMESTAMP_UNIT,
        GRACE_EDIT,
        GATHER,
        ORDERS_FEATURE,
        VALUES_FEATURE,
        REWRITE_FEATURE,
    ]
    .map(str::to_owned)
    .into()
}

/// A pod has it once it has been given that one of `spec.secrets`.
pub fn secret_feature(name: &str) -> String {
    format!("secret:{name}")
}
