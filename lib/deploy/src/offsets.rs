//! The offsets that no task commits: where inputs start, and where a reset puts them.

use weir_crds::app::{PartitionOffset, Reset, ResetState};
use weir_kafka::{CommittedOffset, OffsetSpec, TopicPartition, control::offsets_at};
use weir_plan::{
    Plan, StartAt,
    edit::reset::{self, given, moves, position},
};

use super::{
    NotReady,
    bind::{self, Pins},
    session::{Offsets, Session},
};

pub fn partitions(pins: &Pins, topic: &str) -> Vec<TopicPartition> {
    bind::partitions_of(topic, pins.get(topic).map_or(0, |pin| pin.partitions)).collect()
}

/// Offsets for the partitions that the deployment in force does not read, and that have none.
///
/// They are committed with the deployment, and so before any grant. From then on a missing offset
/// means a lost one, and the task halts rather than start again.
pub fn starting(session: &Session, plan: &Plan, pins: &Pins) -> Result<Offsets, NotReady> {
    let mut offsets = Offsets::new();
    for source in bind::sources(plan) {
        let running = session.state.deployment.as_deref();
        let running =
            running.filter(|running| bind::sources(&running.plan).any(|old| old.topic == source.topic));
        let started = running.and_then(|running| running.pins.get(&source.topic)).map(|pin| pin.partitions);
        let mut new = partitions(pins, &source.topic);
        new.retain(|partition| started.is_none_or(|started| partition.partition >= started));
        let committed = session.admin.committed_offsets(&session.names().group(), &new)?;
        new.retain(|partition| !committed.contains_key(partition));
        if !new.is_empty() {
            // All that a partition holds which was added later was written while the app ran.
            // A repartition that comes back was drained when it went.
            let start = match started {
                Some(_) => &StartAt::Earliest,
                None if session.state.deployment.is_some() && bind::is_internal(plan, &source.topic) => {
                    &StartAt::Latest
                }
                None => &source.start,
            };
            offsets.extend(offsets_at(&session.admin, &new, start)?);
        }
    }
    Ok(offsets)
}

pub fn covers(reset: &Reset, input: &TopicPartition) -> bool {
    let is_it = |given: &PartitionOffset| given.topic == input.topic && given.partition == input.partition;
    moves(reset, &input.topic) && (position(reset).is_some() || given(reset).iter().any(is_it))
}

/// Whether it only steps over records of the plan's inputs, or moves nothing, so that it can run under this plan as well as
/// under the next.
pub fn only_goes_on(session: &Session, plan: &Plan, reset: &Reset) -> Result<bool, NotReady> {
    let is_read = |given: &PartitionOffset| bind::sources(plan).any(|source| source.topic == given.topic);
    if reset.state == ResetState::Recompute || position(reset).is_some() || !given(reset).iter().all(is_read)
    {
        return Ok(false);
    }
    let committed = session.admin.group_offsets(&session.names().group())?;
    let old = |given: &PartitionOffset| committed.get(&TopicPartition::new(&given.topic, given.partition));
    Ok(given(reset).iter().all(|given| old(given).is_none_or(|old| old.offset <= given.offset)))
}

/// Refuses a given offset that no task could start from, before anything is stopped for it.
pub fn check(session: &Session, plan: &Plan, pins: &Pins, reset: &Reset) -> Result<(), NotReady> {
    reset::check_partitions(plan, reset, |topic| pins.get(topic).map_or(0, |pin| pin.partitions))?;
    let wanted: Vec<_> = given(reset).iter().map(|it| TopicPartition::new(&it.topic, it.partition)).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let starts = session.admin.list_offsets(&wanted, OffsetSpec::Start)?;
    let ends = session.admin.list_offsets(&wanted, OffsetSpec::HighWatermark)?;
    Ok(reset::check_offsets(reset, |topic, partition| {
        let partition = TopicPartition::new(topic, partition);
        Some(*starts.get(&partition)?..=*ends.get(&partition)?)
    })?)
}

/// The offsets that a reset moves. No task may be running.
pub fn after_reset(session: &Session, plan: &Plan, pins: &Pins, reset: &Reset) -> Result<Offsets, NotReady> {
    let (admin, clears) = (&session.admin, reset.state == ResetState::Clear);
    let mut offsets = Offsets::new();
    for source in bind::sources(plan) {
        let Some(start) = reset::destination(plan, reset, source) else { continue };
        offsets.extend(offsets_at(admin, &partitions(pins, &source.topic), &start)?);
    }
    for given in given(reset) {
        let offset = CommittedOffset { offset: given.offset, metadata: String::new() };
        offsets.insert(TopicPartition::new(&given.topic, given.partition), offset);
    }
    if !clears {
        // The metadata holds stream time. Going forward keeps it, or closed windows would open again.
        let moved: Vec<_> = offsets.keys().cloned().collect();
        for (partition, old) in admin.committed_offsets(&session.names().group(), &moved)? {
            if let Some(new) = offsets.get_mut(&partition).filter(|new| new.offset >= old.offset) {
                new.metadata = old.metadata;
            }
        }
    }
    Ok(offsets)
}
