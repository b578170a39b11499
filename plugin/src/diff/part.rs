//! What an edit would do to one topology. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::app::Reset;
use weir_plan::{
    Layout, Plan,
    control::Deployment,
    edit::{Edit, History},
};

use super::offsets::KafkaOffsets;

/// One topology, before and after.
pub struct Part<'a> {
    pub running: Option<&'a Deployment>,
    pub plan: Plan,
    pub layout: Layout,
    /// The one that is due.
    pub reset: Option<Reset>,
    pub clears: bool,
    pub history: History,
    pub edit: Option<Edit>,
    pub moves: Moves,
    pub kafka_offsets: &'a KafkaOffsets,
    /// The topics that were deleted and made again since they were pinned.
    pub replaced: BTreeSet<String>,
    /// The changelogs that have yet to be made.
    pub unmade: BTreeSet<String>,
}

impl<'a> Part<'a> {
    /// The deployment in force, unless the reset clears it away.
    pub fn kept(&self) -> Option<&'a Deployment> {
        self.running.filter(|_| !self.clears)
    }

    /// Whether the store is emptied, and filled by a replay.
    pub fn is_replayed(&self, store: &str) -> bool {
        self.edit.as_ref().is_some_and(|edit| edit.cleared.stores.contains(store))
    }

    /// Whether a reset deletes this internal topic, and makes it anew.
    pub fn renews(&self, topic: &str) -> bool {
        self.clears
            || self.plan.stores().any(|store| store.changelog == topic && self.is_replayed(&store.name))
    }
}

/// In offsets, summed over a topic's partitions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Move {
    pub back: u64,
    pub ahead: u64,
    pub first_back: Option<u32>,
}

/// By topic. One whose offsets are not known moves by `None`.
pub type Moves = BTreeMap<String, Option<Move>>;
