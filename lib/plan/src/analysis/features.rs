//! The features that a plan uses.

use std::collections::BTreeSet;

use crate::plan::features::{GATHER, GRACE_EDIT, PROGRESS, VALUES_FEATURE};
use crate::{ORDERS_FEATURE, Plan, StorePlan};

impl Plan {
    pub fn features(&self) -> BTreeSet<String> {
        let nodes = self.subtopologies.iter().flat_map(|subtopology| &subtopology.nodes);
        let has_clock = self.stores().any(|store| store.kind.has_clock());
        let has_values =
            |store: &StorePlan| store.by_value || store.key.reader.is_some() || store.value.reader.is_some();
        let used = [
            (VALUES_FEATURE, self.stores().chain(&self.retired_stores).any(has_values)),
            (PROGRESS, has_clock || self.timing().tasks.values().any(|task| task.is_watching())),
            (GATHER, !self.gathered.is_empty()),
            (ORDERS_FEATURE, self.has_orders()),
            (
                GRACE_EDIT,
                self.stores().chain(&self.retired_stores).any(|store| store.kind.earlier_grace().is_some()),
            ),
        ];
        let used = used.into_iter().chain(nodes.flat_map(|node| node.op.facts().features));
        let used = used.filter(|(_, is_used)| *is_used).map(|(feature, _)| feature.to_owned());
        used.chain(self.expression_features.iter().cloned()).collect()
    }
}
