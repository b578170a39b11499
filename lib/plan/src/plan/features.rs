//! What a sidecar must know to run a plan. A pod reports these words, and a deployment lists those that it uses.

use std::collections::BTreeSet;

use super::{Op, Plan, StorePlan};

/// Clocks that follow their inputs' progress, and tasks that commit theirs.
const PROGRESS: &str = "progress";
const IDLE_AFTER: &str = "idleAfter";
const TIMESTAMP_UNIT: &str = "timestampUnit";
const GRACE_EDIT: &str = "graceEdit";
const GATHER: &str = "gather";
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

impl Plan {
    pub fn features(&self) -> BTreeSet<String> {
        let nodes = || self.subtopologies.iter().flat_map(|subtopology| &subtopology.nodes);
        let reads =
            || nodes().filter_map(|node| if let Op::Read(read) = &node.op { Some(read) } else { None });
        let has_clock = self.stores().any(|store| store.kind.has_clock());
        let needs_values = |op: &Op| match op {
            Op::Read(read) => read.trusts_keys || read.key.reader.is_some() || read.value.reader.is_some(),
            Op::Write(write) => write.key.iter().chain(&write.value).any(|own| own.strategy.is_some()),
            Op::Dedupe { by_value, .. } => *by_value,
            other => other.channel().is_some_and(|channel| channel.by_value),
        };
        let has_values =
            |store: &StorePlan| store.by_value || store.key.reader.is_some() || store.value.reader.is_some();
        let used = [
            (
                VALUES_FEATURE,
                nodes().any(|node| needs_values(&node.op))
                    || self.stores().chain(&self.retired_stores).any(has_values),
            ),
            (PROGRESS, has_clock || self.timing().tasks.values().any(|task| task.is_watching())),
            (GATHER, !self.gathered.is_empty()),
            (ORDERS_FEATURE, self.has_orders()),
            (IDLE_AFTER, reads().any(|read| read.idle_after.is_some())),
            (TIMESTAMP_UNIT, reads().any(|read| read.timestamp_unit.is_some())),
            (
                GRACE_EDIT,
                self.stores().chain(&self.retired_stores).any(|store| store.kind.earlier_grace().is_some()),
            ),
        ];
        let used = used.into_iter().filter(|(_, is_used)| *is_used).map(|(feature, _)| feature.to_owned());
        used.chain(self.expression_features.iter().cloned()).collect()
    }
}
