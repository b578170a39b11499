//! Takes an app from one plan to the next, so that no record is dropped and no total is left wrong.
//!
//! What is in flight is first drained under the old plan. Then the new plan comes into force, with orders to compute
//! again whatever derives from a table in a new way. Tasks answer their orders in their offsets' metadata, so each step
//! follows from the plan in force and from what Kafka shows, whoever takes it.

mod derivation;
mod drain;
mod history;
mod in_flight;
mod progress;
mod recompute;
mod replay;
pub mod reset;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use derivation::{TableSink, derived_stores};
pub use drain::{draining, is_drained, keep_holds, take_error_actions};
pub use history::History;
pub use progress::{Phase, Progress, advance, ends_merge, progress};
pub use replay::{Cleared, forget_clocks, merge_partitions};
pub use snapshot::{OffsetSnapshot, PartitionOffsets};

use weir_crds::Reason;

use crate::{Drain, Plan, PlanError, PlanGraph, Recompute, SubTopologyId, TopicOffsets};

/// What a reset asks for beside the edit.
#[derive(Clone, Debug, Default)]
pub struct ResetRequest {
    /// The stores to compute again.
    pub stores: BTreeSet<String>,
    /// The topics whose offsets it moves.
    pub moved: BTreeSet<String>,
}

/// All that it takes to get from one plan to another.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub drain: Drain,
    /// The stores that are computed again from a table's rows, each with the stores that those come from.
    pub recomputed: BTreeMap<String, BTreeSet<String>>,
    /// The same for sinks, by topic.
    pub rewritten: BTreeMap<String, BTreeSet<String>>,
    /// The sinks and stores among those that may hold rows which no longer follow, and so are withdrawn.
    pub withdrawing: BTreeSet<String>,
    /// Sinks that keep the rows of a table which no longer feeds them, each with that table.
    pub stranded: BTreeMap<String, String>,
    /// Buffers that go with their output, and whose results are never sent.
    pub discarded: BTreeSet<String>,
    /// The repartitions of recomputed stores. What they hold is skipped.
    pub superseded: BTreeSet<String>,
    /// The stores that are emptied, and filled by a replay.
    pub cleared: Cleared,
    /// No task of the old plan may commit once the new one is in force.
    pub needs_stop: bool,
    scans: BTreeMap<SubTopologyId, Recompute>,
    /// A replay that began under an earlier plan, or the one of `cleared`.
    replayed: Cleared,
}

impl Edit {
    /// `old` may have orders, and what they have left undone is ordered again. `new` has none.
    pub fn between(
        old: &Plan,
        new: &Plan,
        history: &History,
        request: &ResetRequest,
    ) -> Result<Self, PlanError> {
        let (graph, derived) = (PlanGraph::new(new), derived_stores(new));
        let mut edit =
            Self { cleared: Cleared::of(new, &graph, &request.stores, &derived)?, ..Self::default() };
        edit.replayed = edit.cleared.or_unfinished(old, new, &graph, &derived)?;
        history.check_returns(old, new, &graph, |store| {
            derived.contains(store) || edit.cleared.stores.contains(store)
        })?;
        recompute::plan(&mut edit, old, new, history, request)?;
        in_flight::plan(&mut edit, old, new)?;
        edit.needs_stop |= !edit.drain.is_empty();
        Ok(edit)
    }

    /// Whether the tasks of either plan will get orders.
    pub fn has_orders(&self) -> bool {
        !self.drain.is_empty() || !self.scans.is_empty() || !self.replayed.stores.is_empty()
    }

    /// Gives `new` its orders. No earlier plan may have had this `number`. `read` is how far the inputs of the
    /// cleared stores had been read.
    pub fn order(&self, old: &Plan, new: &mut Plan, number: u64, read: &TopicOffsets) {
        for part in &mut new.subtopologies {
            part.orders.recompute =
                self.scans.get(&part.id).map(|scans| Recompute { number, ..scans.clone() });
        }
        self.replayed.order(old, new, read);
    }
}

fn refusal(node: &crate::Node, cause: impl std::fmt::Display) -> PlanError {
    PlanError::Refused {
        reason: Reason::UnsafeEdit,
        cause: format!("pipeline {}, {}: {cause}", node.pipeline, node.place),
    }
}
