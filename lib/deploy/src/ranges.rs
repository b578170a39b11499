//! What a reset does to the changelog ranges in the offsets' metadata.

use std::collections::BTreeSet;

use weir_crds::{Reason, app::ResetState};
use weir_kafka::{TopicPartition, admin::all};
use weir_plan::{
    Plan,
    control::Deployment,
    range::{ChangelogRange, Ranges, Repair, Tail},
};

use super::{
    NotReady,
    bind::Pins,
    session::{Offsets, Session},
};

/// Those that were deleted, or whose name another topic has taken.
pub fn lost_changelogs(session: &Session, plan: &Plan, pinned: &Pins) -> Result<BTreeSet<String>, NotReady> {
    let logged = plan.stores().filter(|store| !store.changelog_is_source).map(|store| &store.changelog);
    let names: Vec<_> = logged.filter(|topic| pinned.contains_key(*topic)).collect();
    let mut found = all(session.admin.describe_topics(&names)?)?;
    found.retain(|name, topic| topic.as_ref().map(|topic| topic.id) != pinned.get(name).map(|pin| pin.id));
    Ok(found.into_keys().collect())
}

/// Adds to the `offsets` that a reset commits, so that every task keeps the ranges of the stores that are not `cleared`.
/// No task may be running.
pub fn carry(
    session: &Session,
    next: &Deployment,
    (state, cleared): (ResetState, &BTreeSet<String>),
    offsets: &mut Offsets,
) -> Result<(), NotReady> {
    let Some(before) = session.state.deployment.as_ref().filter(|_| state != ResetState::Clear) else {
        return Ok(());
    };
    let committed = session.admin.group_offsets(&session.names().group())?;
    let committed =
        session.admin.committed_offsets(&session.names().group(), &Vec::from_iter(committed.into_keys()))?;
    for task in next.task_ids() {
        let Some(part) = next.plan.subtopology(&task.subtopology_id()) else { continue };
        let inputs: Vec<_> =
            part.sources.iter().map(|it| TopicPartition::new(&it.topic, task.partition)).collect();
        let is_moved = inputs.iter().any(|input| offsets.contains_key(input));
        if part.stores.is_empty() || state != ResetState::Rewrite && !is_moved {
            continue;
        }
        let past = next.past_inputs_of(part.stores.iter().map(|store| &store.name));
        let past = past.map(|topic| TopicPartition::new(topic, task.partition));
        let old = past.chain(inputs.iter().cloned()).filter_map(|input| committed.get(&input));
        let (old, mut ranges) =
            (Ranges::committed(old.map(|at| (at.offset, &*at.metadata))), Ranges::default());
        for store in
            part.stores.iter().filter(|store| !store.changelog_is_source && !cleared.contains(&store.name))
        {
            let [Some(was), Some(is)] = [&before.pins, &next.pins].map(|pins| pins.get(&store.changelog))
            else {
                continue;
            };
            if was.id != is.id
                && !inputs.iter().any(|it| committed.contains_key(it) || offsets.contains_key(it))
            {
                let message =
                    format!("task {task} has lost its offsets as well as {}; use Clear", store.changelog);
                return Err(NotReady::new(Reason::InvalidReset, message));
            }
            // The new topic must not pass for the state, even where no commit can vouch for a volume.
            let unknown = (was.id != is.id).then(|| ChangelogRange::new(None, 0, Tail::Open));
            let Some(mut range) = old.get(was.id).or(unknown) else { continue };
            match (range.repair, state) {
                (Repair::Begun(_), _) => {}
                _ if was.id != is.id => range.repair = Repair::Begun(was.id.into()),
                (_, ResetState::Rewrite) => range.repair = Repair::Allowed,
                // Whoever moves the offsets says that they fit the changelog as it is.
                _ => range.tail = Tail::Open,
            }
            ranges.set(is.id, range);
        }
        for input in inputs {
            let Some(mut at) = offsets.get(&input).or(committed.get(&input)).cloned() else { continue };
            at.metadata = ranges.written_into(at.offset, &at.metadata);
            offsets.insert(input, at);
        }
    }
    Ok(())
}
