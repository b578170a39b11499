//! Who should run each task right now, and who should keep a copy of it.

use std::collections::{BTreeMap, BTreeSet};

use weir_plan::{Ordinal, TaskId};

use super::{
    balance,
    view::{Freshness, Health, Members, Task},
};

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub standbys: usize,
    /// How many copies one pod restores at a time in order to take their tasks.
    pub warm_ups: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub owner: Ordinal,
    /// Why that is not the last owner.
    pub moved: Option<Cause>,
    pub standbys: BTreeSet<Ordinal>,
    /// The task is where it belongs, and its standbys have caught up.
    pub settled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Balance,
    PodLeaving,
    PodFailed,
    StateElsewhere,
}

impl Cause {
    pub const ALL: [Self; 4] = [Self::Balance, Self::PodLeaving, Self::PodFailed, Self::StateElsewhere];

    pub fn label(self) -> &'static str {
        match self {
            Self::Balance => "balance",
            Self::PodLeaving => "pod_leaving",
            Self::PodFailed => "pod_failed",
            Self::StateElsewhere => "state_elsewhere",
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Balance => "to balance the pods",
            Self::PodLeaving => "because the pod is leaving",
            Self::PodFailed => "because the pod has failed",
            Self::StateElsewhere => "because the state is there",
        }
    }
}

/// `tasks` must be in the order of their ids. The answer is empty if no pod resides.
pub fn place(tasks: &[Task], members: &Members, policy: Policy) -> BTreeMap<TaskId, Place> {
    let targets = balance::targets(tasks, members);
    let mut copies = Copies::new(tasks, members, &targets, policy);
    let mut load = BTreeMap::<Ordinal, usize>::new();
    for owner in tasks.iter().filter_map(|task| task.owner) {
        *load.entry(owner).or_default() += 1;
    }
    let mut places = BTreeMap::new();
    for task in tasks {
        let Some(&target) = targets.get(&task.id) else { continue };
        let (owner, moved) = owner_now(task, target, members, &load);
        if moved.is_some() {
            *load.entry(owner).or_default() += 1;
        }
        let (standbys, caught_up) = copies.choose(task, owner, target);
        places
            .insert(task.id.clone(), Place { owner, moved, standbys, settled: owner == target && caught_up });
    }
    places
}

fn owner_now(
    task: &Task,
    target: Ordinal,
    members: &Members,
    load: &BTreeMap<Ordinal, usize>,
) -> (Ordinal, Option<Cause>) {
    let Some(owner) = task.owner else { return (target, None) };
    let go = |to: Ordinal, cause| (to, (to != owner).then_some(cause));
    if let Some(heir) = task.heir.filter(|heir| members.get(heir).is_some_and(|heir| heir.takes_tasks())) {
        return go(heir, Cause::StateElsewhere);
    }
    let nearest = members
        .iter()
        .filter(|(ordinal, member)| **ordinal != owner && member.takes_tasks())
        .map(|(ordinal, member)| (task.distance(*ordinal, member).0, *ordinal))
        .min_by_key(|(copy, ordinal)| (*copy, *ordinal != target, load.get(ordinal)));
    let ready = nearest.filter(|(copy, _)| *copy == Freshness::CaughtUp).map(|(_, ordinal)| ordinal);

    let current = members.get(&owner).filter(|member| member.wanted || member.health != Health::Down);
    let health = current.map_or(Health::Lost, |member| member.health);
    let behind = current.is_some_and(|member| member.copy(&task.id) == Freshness::Behind);
    match (health, ready) {
        (Health::Down | Health::Lost, Some(ready)) => go(ready, Cause::PodFailed),
        // Nobody has the state, so it is restored where it will stay, if that pod is there.
        (Health::Lost, None) if members[&target].health != Health::Down => go(target, Cause::PodFailed),
        (Health::Lost, None) => go(nearest.map_or(target, |(_, ordinal)| ordinal), Cause::PodFailed),
        (Health::Leaving, Some(ready)) => go(ready, Cause::PodLeaving),
        (Health::Up, Some(ready)) if behind => go(ready, Cause::StateElsewhere),
        (Health::Up | Health::Unsure, Some(ready)) if ready == target => {
            let stays = current.is_some_and(|member| member.wanted);
            go(target, if stays { Cause::Balance } else { Cause::PodLeaving })
        }
        _ => (owner, None),
    }
}

/// Deals out standbys and warm-ups, task by task.
struct Copies<'a> {
    members: &'a Members,
    policy: Policy,
    fair_share: usize,
    standbys: BTreeMap<Ordinal, usize>,
    warming: BTreeMap<Ordinal, usize>,
}

impl<'a> Copies<'a> {
    fn new(
        tasks: &[Task],
        members: &'a Members,
        targets: &BTreeMap<TaskId, Ordinal>,
        policy: Policy,
    ) -> Self {
        let residents = members.values().filter(|member| member.resides()).count().max(1);
        let stateful = tasks.iter().filter(|task| task.stateful);
        let mut warming = BTreeMap::new();
        for task in stateful.clone() {
            if let Some(target) = targets.get(&task.id).filter(|target| task.standbys.contains(target))
                && task.owner != Some(*target)
                && members[target].copy(&task.id) != Freshness::CaughtUp
            {
                *warming.entry(*target).or_default() += 1;
            }
        }
        let fair_share = (stateful.count() * policy.standbys.min(residents - 1)).div_ceil(residents);
        Self { members, policy, fair_share, standbys: BTreeMap::new(), warming }
    }

    /// Also tells whether all of them have caught up.
    fn choose(&mut self, task: &Task, owner: Ordinal, target: Ordinal) -> (BTreeSet<Ordinal>, bool) {
        if !task.stateful {
            return (BTreeSet::new(), true);
        }
        let members = self.members;
        let caught_up = |ordinal: &Ordinal| {
            members
                .get(ordinal)
                .is_some_and(|member| member.resides() && member.copy(&task.id) == Freshness::CaughtUp)
        };
        let evacuates = owner == target && members[&target].evacuate;
        let mut chosen = BTreeSet::new();
        for _ in 0..self.policy.standbys.max(evacuates.into()) {
            let Some(standby) = self.next_standby(task, target, &chosen) else { break };
            *self.standbys.entry(standby).or_default() += 1;
            chosen.insert(standby);
        }
        // The target stays on the list until it has the grant, so that it follows the changelog
        // while the old owner lets go.
        let arrived = task.owner.is_none_or(|last| last == target && !task.revoked);
        if !arrived
            && (task.standbys.contains(&target) || owner != target && self.admits_warm_up(task, target))
        {
            chosen.insert(target);
        }
        if task.standbys.contains(&owner) && task.owner != Some(owner) {
            chosen.insert(owner);
        }
        let all_caught_up = chosen.iter().all(caught_up);
        if !all_caught_up {
            // A good copy is given up only once its replacement is as good.
            chosen.extend(task.standbys.iter().copied().filter(|old| *old != owner).filter(caught_up));
        }
        (chosen, all_caught_up)
    }

    fn next_standby(&self, task: &Task, target: Ordinal, chosen: &BTreeSet<Ordinal>) -> Option<Ordinal> {
        let holders = || chosen.iter().chain([&target]).map(|ordinal| &self.members[ordinal]);
        let free = |ordinal: &Ordinal| *ordinal != target && !chosen.contains(ordinal);
        let candidates = self.members.iter().filter(|(ordinal, member)| member.resides() && free(ordinal));
        let best = candidates.min_by_key(|(ordinal, member)| {
            let same_node =
                holders().filter(|other| other.node.is_some() && other.node == member.node).count();
            let same_zone =
                holders().filter(|other| other.zone.is_some() && other.zone == member.zone).count();
            let load = self.standbys.get(*ordinal).copied().unwrap_or(0);
            let (copy, new) = task.distance(**ordinal, member);
            (same_node, same_zone, load >= self.fair_share, new, copy, load)
        });
        best.map(|(ordinal, _)| *ordinal)
    }

    /// Files make for a short warm-up, so only those from nothing have to queue.
    fn admits_warm_up(&mut self, task: &Task, target: Ordinal) -> bool {
        let warming = self.warming.entry(target).or_default();
        let admitted =
            *warming < self.policy.warm_ups || self.members[&target].copy(&task.id) != Freshness::Absent;
        *warming += usize::from(admitted);
        admitted
    }
}

#[cfg(test)]
mod tests;
