//! What placement decides on: the pods as the operator believes them to be, and the tasks.

use std::collections::{BTreeMap, BTreeSet};

use weir_plan::{Ordinal, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Up,
    /// It works, and is about to stop.
    Leaving,
    /// It does not work, but not for long enough to act on. It keeps its tasks and gets no more.
    Unsure,
    /// It has failed, and may yet return with its volume.
    Down,
    /// It has been down for `reassignAfter`.
    Lost,
}

/// A pod's copy of a task's state, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    CaughtUp,
    /// It is being restored, and has far to go.
    Behind,
    /// There are files, and nobody knows yet how old they are.
    Files,
    Absent,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub health: Health,
    /// It is within `replicas`.
    pub wanted: bool,
    /// Its tasks must not wait for it to come back, so they need a copy elsewhere first.
    pub evacuate: bool,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub copies: BTreeMap<TaskId, Freshness>,
}

impl Member {
    /// It has a share of the tasks. A pod that restarts keeps its share, so that the others do not
    /// rebalance among themselves meanwhile.
    pub fn resides(&self) -> bool {
        self.wanted && self.health != Health::Lost
    }

    pub fn takes_tasks(&self) -> bool {
        self.wanted && self.health == Health::Up
    }

    pub fn copy(&self, task: &TaskId) -> Freshness {
        self.copies.get(task).copied().unwrap_or(Freshness::Absent)
    }
}

pub type Members = BTreeMap<Ordinal, Member>;

#[derive(Clone, Debug)]
pub struct Task {
    pub id: TaskId,
    pub stateful: bool,
    /// The holder of the last grant.
    pub owner: Option<Ordinal>,
    pub revoked: bool,
    /// The pod that now has the owner's volume.
    pub heir: Option<Ordinal>,
    pub standbys: BTreeSet<Ordinal>,
}

impl Task {
    pub fn home(&self) -> Option<Ordinal> {
        self.heir.or(self.owner)
    }

    /// Orders pods by how soon they could run it. A copy that was only just asked for counts, so
    /// that the choice holds until the pod reports it.
    pub fn distance(&self, ordinal: Ordinal, member: &Member) -> (Freshness, bool) {
        let copy = if self.stateful { member.copy(&self.id) } else { Freshness::CaughtUp };
        (copy, !self.standbys.contains(&ordinal))
    }
}
