//! The progress of a group, such as the partitions of a topic: that of its slowest member that is not idle.

use std::collections::{BTreeMap, BTreeSet};

use super::partition::Partition;
use crate::state::UNSET;

pub(super) struct GroupProgress {
    idle_after: i64,
    pub is_idle: bool,
    /// When the group last stopped being idle.
    woke_at: Option<i64>,
}

impl GroupProgress {
    pub fn new(idle_after: i64) -> Self {
        Self { idle_after, is_idle: false, woke_at: None }
    }

    /// Takes each member's progress, and whether it is idle. None if all are.
    pub fn among(&mut self, members: impl Iterator<Item = (i64, bool)> + Clone, now: i64) -> Option<i64> {
        // After a pause everywhere, the first records to come say nothing of the other partitions.
        if self.is_idle && !members.clone().all(|(_, is_idle)| is_idle) {
            self.woke_at = Some(now);
        }
        let is_waking = self.woke_at.is_some_and(|at| now - at < self.idle_after);
        let least = members.filter(|(_, is_idle)| is_waking || !is_idle).map(|(progress, _)| progress).min();
        self.is_idle = least.is_none();
        least
    }
}

/// How far an input has come as a whole. A task that keeps results back follows this while its own partition is idle,
/// so that it releases them before they are late.
pub(super) struct TopicTime {
    /// Of the numbers that tell a partition's time, one for each rule for its timestamps.
    pub names: BTreeSet<String>,
    pub time: i64,
    slowest: GroupProgress,
}

impl TopicTime {
    pub fn new(idle_after: i64) -> Self {
        Self { names: BTreeSet::new(), time: UNSET, slowest: GroupProgress::new(idle_after) }
    }

    pub fn observe(&mut self, partitions: &[Partition], now: i64) {
        let (names, idle_after) = (&self.names, self.slowest.idle_after);
        let members = partitions.iter().map(|partition| {
            let times = names.iter().map(|name| partition.numbers.get(name).copied().unwrap_or(UNSET));
            (times.min().unwrap_or(UNSET), partition.is_idle(idle_after, now))
        });
        let furthest = members.clone().map(|(time, _)| time).fold(UNSET, i64::max);
        self.time = self.slowest.among(members, now).unwrap_or(furthest);
    }
}

/// Of the inputs of tasks that keep results back.
pub(super) type TopicTimes = BTreeMap<String, TopicTime>;
