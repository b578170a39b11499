//! How a task learns that nothing earlier will come on an input.
//!
//! A repartition's records do not show that: each writer runs at its own speed. So each writer commits its
//! progress with its offsets. A [`ProgressTracker`] is told those offsets, and after them the partitions' ends. All that
//! the writers produced before their progress lies below those ends, and a [`ProgressMark`] says so. The topic itself
//! holds nothing that Kafka Streams would not have written.

pub(crate) mod names;
mod partition;
mod repartition;
mod slowest;
mod tracker;

use std::sync::Arc;

use crate::state::UNSET;

pub use partition::ObservedOffsets;
pub use tracker::ProgressTracker;

/// What was true of one partition of an input at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgressMark {
    /// By the tracker's own clock.
    pub(crate) observed_at: i64,
    pub(crate) end: i64,
    /// Of a repartition: no punctual record from `end` on is earlier. Of an input: how far its topic has come.
    pub(crate) time: i64,
    /// Of a repartition: the latest time that has gone to any of its partitions.
    pub(crate) front: i64,
    /// No task before it had anything to read.
    pub(crate) is_drained: bool,
    /// Nor had any for `idleAfter`.
    pub(crate) is_idle: bool,
    /// Results that are no earlier than `time` may be waiting in those tasks, idle or not.
    pub(crate) is_keeping: bool,
    /// For each input of the task, an offset: all that this repartition's sources held when the records below it
    /// were written has come through, and lies below `end`.
    pub(crate) covers: Arc<[i64]>,
}

impl Default for ProgressMark {
    fn default() -> Self {
        let covers = Arc::default();
        Self {
            observed_at: 0,
            end: 0,
            time: UNSET,
            front: UNSET,
            is_drained: false,
            is_idle: false,
            is_keeping: false,
            covers,
        }
    }
}
