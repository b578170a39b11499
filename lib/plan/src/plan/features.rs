//! What a sidecar must know to run a plan. A pod reports these words, and a deployment lists those that it uses.

use std::collections::BTreeSet;

use super::{Op, Plan};

/// Clocks that follow their inputs' progress, and tasks that commit theirs.
const PROGRESS: &str = "progress";
const IDLE_AFTER: &str = "idleAfter";
const TIMESTAMP_UNIT: &str = "timestampUnit";
const GRACE_EDIT: &str = "graceEdit";
const GATHER: &str = "gather";
/// Drains, recomputations and replays.
pub const ORDERS_FEATURE: &str = "orders";
/// No plan uses it. A `Rewrite` reset does.
pub const REWRITE_FEATURE: &str = "rewrite";

/// All that this release knows.
pub fn known_features() -> BTreeSet<String> {
    [PROGRESS, IDLE_AFTER, TIMESTAMP_UNIT, GRACE_EDIT, GATHER, ORDERS_FEATURE, REWRITE_FEATURE]
        .map(str::to_owned)
        .into()
}

impl Plan {
    pub fn features(&self) -> BTreeSet<String> {
        let nodes = || self.subtopologies.iter().flat_map(|subtopology| &subtopology.nodes);
        let reads =
            || nodes().filter_map(|node| if let Op::Read(read) = &node.op { Some(read) } else { None });
        let has_clock = self.stores().any(|store| store.kind.has_clock());
        let used = [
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
        used.into_iter().filter(|(_, is_used)| *is_used).map(|(feature, _)| feature.to_owned()).collect()
    }
}
