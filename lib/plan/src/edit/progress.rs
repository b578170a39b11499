//! How far the orders of the plan in force have come, and which follow.

use std::collections::BTreeSet;
use std::fmt;

use super::OffsetSnapshot;
use super::derivation::{Derivation, Target};
use crate::{Plan, Recompute, SubTopology, answer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Draining,
    Recomputing,
    Replaying,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub phase: Phase,
    /// The topics and stores that it is about.
    pub names: BTreeSet<String>,
    /// Those that have yet to do their part.
    pub tasks_left: usize,
    /// The offsets that have yet to be read. A recomputation has none.
    pub records_left: u64,
    /// The rows that a recomputation has visited.
    pub rows_done: u64,
}

impl fmt::Display for Progress {
    /// It says nothing that changes with each record.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.names.iter().map(String::as_str)).join(", ");
        match self.phase {
            Phase::Draining => write!(f, "the last plan stays in force until it has emptied {names}"),
            Phase::Recomputing => write!(f, "the rows of tables are being read again, for {names}"),
            Phase::Replaying => write!(f, "inputs are being read again, for {names}"),
        }
    }
}

/// The plan in force, with what its tasks have done taken off its orders. A drain is [`super::draining`]'s to advance.
pub fn advance(running: &Plan, snapshot: &OffsetSnapshot) -> Plan {
    let mut plan = running.clone();
    let is_recomputed = tasks_left(running, snapshot, |scans| scans.fills.len() + scans.swaps.len()) == 0;
    let is_filled = tasks_left(running, snapshot, |scans| scans.fills.len()) == 0;
    let is_replayed = running.subtopologies.iter().all(|part| unreplayed(part, snapshot) == 0);
    if is_replayed {
        plan.replayed.clear();
    }
    for (part, before) in plan.subtopologies.iter_mut().zip(&running.subtopologies) {
        let orders = &mut part.orders;
        orders.recompute.take_if(|_| is_recomputed);
        orders.replay.take_if(|_| is_replayed);
        orders.merge_until.take_if(|_| unmerged(before, snapshot) == 0);
        if let Some(scans) = orders.recompute.as_mut().filter(|scans| is_filled && !scans.swaps.is_empty()) {
            let ends =
                scans.swaps.iter().map(|swap| (swap.repartition.clone(), snapshot.ends(&swap.repartition)));
            scans.filled.get_or_insert(ends.collect());
        }
    }
    plan
}

/// Partitions then pass from one task to others, so that one must stop first.
pub fn ends_merge(running: &Plan, next: &Plan) -> bool {
    let is_merged = |part: &SubTopology| part.orders.merge_until.is_some();
    let mut merged = running.subtopologies.iter().filter(|part| is_merged(part));
    merged.any(|part| !next.subtopology(&part.id).is_some_and(is_merged))
}

/// None if the plan has no orders.
pub fn progress(running: &Plan, snapshot: &OffsetSnapshot) -> Option<Progress> {
    let parts = || running.subtopologies.iter();
    let begin = |phase, names| Progress { phase, names, tasks_left: 0, records_left: 0, rows_done: 0 };
    let drain = &running.drain;
    if !drain.is_empty() {
        let held = parts().filter(|part| part.orders.hold.is_some());
        return Some(Progress {
            tasks_left: held.map(|part| snapshot.tasks_not_held(part)).sum(),
            records_left: drain.repartitions.iter().map(|topic| snapshot.lag(topic)).sum(),
            ..begin(Phase::Draining, &drain.repartitions | &drain.buffers)
        });
    }
    if parts().any(|part| part.orders.recompute.is_some()) {
        let rows = parts().flat_map(|part| snapshot.answers(part, answer::ROWS)).flatten();
        return Some(Progress {
            tasks_left: tasks_left(running, snapshot, |scans| scans.fills.len() + scans.swaps.len()),
            rows_done: rows.filter_map(|rows| u64::try_from(rows).ok()).fold(0, u64::saturating_add),
            ..begin(Phase::Recomputing, recomputed(running))
        });
    }
    let merged = parts().filter(|part| part.orders.merge_until.is_some()).flat_map(|part| &part.sources);
    let names = merged.map(|source| &source.topic).chain(&running.replayed).cloned().collect();
    running.has_orders().then(|| Progress {
        records_left: parts().map(|part| unreplayed(part, snapshot).max(unmerged(part, snapshot))).sum(),
        ..begin(Phase::Replaying, names)
    })
}

fn recomputed(plan: &Plan) -> BTreeSet<String> {
    let names = |derivation: &Derivation<'_>| match derivation.target {
        Target::Sink(write) => vec![write.topic.name.clone()],
        Target::Groups { .. } | Target::Table(_) => {
            derivation.stores().into_iter().map(str::to_owned).collect()
        }
    };
    Derivation::all(plan)
        .iter()
        .filter(|derivation| derivation.unfinished().is_some())
        .flat_map(names)
        .collect()
}

fn tasks_left(plan: &Plan, snapshot: &OffsetSnapshot, needed: impl Fn(&Recompute) -> usize) -> usize {
    let of_part = |part: &SubTopology| {
        part.orders
            .recompute
            .as_ref()
            .map_or(0, |scans| snapshot.tasks_short_of(part, scans.number, needed(scans)))
    };
    plan.subtopologies.iter().map(of_part).sum()
}

fn unreplayed(part: &SubTopology, snapshot: &OffsetSnapshot) -> u64 {
    let topics = part.orders.replay.iter().flat_map(|replay| &replay.until);
    topics.map(|(topic, until)| snapshot.unread(topic, until)).sum()
}

fn unmerged(part: &SubTopology, snapshot: &OffsetSnapshot) -> u64 {
    let merged = part.sources.first().zip(part.orders.merge_until.as_ref());
    merged.map_or(0, |(source, until)| snapshot.unread(&source.topic, until))
}
