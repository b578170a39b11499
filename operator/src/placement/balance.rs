//! Where each task belongs in the long run.
//!
//! Every pod gets the same number of tasks, give or take one: in all, and of each sub-topology,
//! since those differ in cost. The answer depends on nothing but its inputs, and stays the same
//! while the tasks make their way there.

use std::collections::BTreeMap;

use weir_plan::{Ordinal, TaskId};

use super::view::{Members, Task};

/// `tasks` must be in the order of their ids. The answer is empty if no pod resides.
pub fn targets(tasks: &[Task], members: &Members) -> BTreeMap<TaskId, Ordinal> {
    let residents = members.iter().filter(|(_, member)| member.resides());
    let mut extras: BTreeMap<Ordinal, usize> = residents.map(|(ordinal, _)| (*ordinal, 0)).collect();
    let mut targets = BTreeMap::new();
    if !extras.is_empty() {
        for group in tasks.chunk_by(|a, b| a.id.subtopology_id() == b.id.subtopology_id()) {
            let room = room(group, &mut extras);
            fill(group, members, room, &mut targets);
        }
    }
    targets
}

/// How many more tasks of this sub-topology each pod should have; negative if it has too many.
/// `extras` counts how often a pod has taken one of a remainder.
fn room(group: &[Task], extras: &mut BTreeMap<Ordinal, usize>) -> BTreeMap<Ordinal, isize> {
    let (share, remainder) = (group.len() / extras.len(), group.len() % extras.len());
    let mut room: BTreeMap<_, _> = extras.keys().map(|ordinal| (*ordinal, share.cast_signed())).collect();
    for home in group.iter().filter_map(Task::home) {
        room.entry(home).and_modify(|room| *room -= 1);
    }
    let mut takers: Vec<_> = extras.iter_mut().collect();
    takers.sort_by_key(|(ordinal, taken)| (**taken, room[*ordinal] >= 0));
    for (ordinal, taken) in takers.into_iter().take(remainder) {
        *taken += 1;
        room.entry(*ordinal).and_modify(|room| *room += 1);
    }
    room
}

/// Moves only tasks that have no home or whose home has too many, the cheapest moves first.
fn fill(
    group: &[Task],
    members: &Members,
    mut room: BTreeMap<Ordinal, isize>,
    targets: &mut BTreeMap<TaskId, Ordinal>,
) {
    let movable = |task: &Task, room: &BTreeMap<Ordinal, isize>| {
        task.home().and_then(|home| room.get(&home)).is_none_or(|room| *room < 0)
    };
    let mut moves = Vec::new();
    for task in group.iter().filter(|task| movable(task, &room)) {
        let open = room.iter().filter(|(_, room)| **room > 0).map(|(ordinal, _)| *ordinal);
        moves.extend(open.map(|to| (task, to)));
    }
    // Among equals, partitions are dealt round the pods.
    let pods = u32::try_from(room.len()).unwrap_or(u32::MAX);
    moves.sort_by_cached_key(|(task, to)| {
        (!task.revoked, task.distance(*to, &members[to]), task.id.partition % pods != to.0)
    });
    for (task, to) in moves {
        if !targets.contains_key(&task.id) && room[&to] > 0 && movable(task, &room) {
            targets.insert(task.id.clone(), to);
            room.entry(to).and_modify(|room| *room -= 1);
            if let Some(home) = task.home() {
                room.entry(home).and_modify(|room| *room += 1);
            }
        }
    }
    for task in group {
        if let Some(home) = task.home() {
            targets.entry(task.id.clone()).or_insert(home);
        }
    }
}
