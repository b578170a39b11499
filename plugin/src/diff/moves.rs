//! Where a reset would move a topology's offsets, or why the operator would refuse that. No I/O.

use std::collections::BTreeMap;

use weir_crds::app::{Reset, ResetState};
use weir_plan::{
    Plan, PlanError, PlanGraph, Source, TopicOffsets,
    edit::{self, reset},
};

use super::{
    offsets::{offset_at, span},
    part::{Move, Moves, Part},
};

pub fn predict(part: &Part<'_>, counts: &BTreeMap<String, u32>) -> Result<Moves, PlanError> {
    let (mut moves, mut merged, wiring) = (Moves::new(), TopicOffsets::new(), PlanGraph::new(&part.plan));
    if let Some(reset) = &part.reset {
        check_given(part, reset, counts)?;
        for source in part.plan.sources().filter(|source| is_moved(part, reset, source)) {
            let (topic, moved) = (&source.topic, distance(part, reset, source)?);
            moves.insert(topic.clone(), moved);
            let Some(store) = wiring.stores_behind(topic).first().copied() else { continue };
            let first_back = moved.and_then(|moved| moved.first_back);
            first_back.map_or(Ok(()), |partition| reset::check_going_back(reset, topic, partition, store))?;
            if reset::reads_again(reset, source, first_back.is_some())
                && part.history.grown_inputs.contains_key(topic)
            {
                merged.insert(topic.clone(), Vec::new());
            }
        }
    }
    if part.edit.is_some() || part.reset.is_some() {
        let none = Plan::default();
        edit::merge_partitions(
            part.kept().map_or(&none, |kept| &kept.plan),
            &mut part.plan.clone(),
            &merged,
        )?;
    }
    Ok(moves)
}

fn check_given(part: &Part<'_>, reset: &Reset, counts: &BTreeMap<String, u32>) -> Result<(), PlanError> {
    let count = |topic: &str| {
        part.layout.internal_partitions.get(topic).or(counts.get(topic)).map_or(0, |count| *count)
    };
    // A reset that steps over records can run during a drain, and so under the old plan.
    let drains = part.edit.as_ref().is_some_and(|edit| !edit.drain.is_empty());
    let fits_old = part.kept().filter(|_| drains).is_some_and(|kept| {
        reset::check_partitions(&kept.plan, reset, |topic| {
            kept.pins.get(topic).map_or(0, |pin| pin.partitions)
        })
        .is_ok()
    });
    if !fits_old {
        reset::check_partitions(&part.plan, reset, count)?;
    }
    reset::check_offsets(reset, |topic, partition| {
        part.kafka_offsets.partitions(topic)?.get(partition as usize).map(|at| at.start..=at.end)
    })
}

/// Repartitions that are skipped as a whole are left out, and so are topics that were made again: their old offsets
/// are those of other records.
fn is_moved(part: &Part<'_>, reset: &Reset, source: &Source) -> bool {
    let topic = &source.topic;
    if reset.state == ResetState::Recompute {
        return part.edit.as_ref().is_some_and(|edit| edit.cleared.inputs.contains(topic));
    }
    let is_given = reset::given(reset).iter().any(|given| given.topic == *topic);
    let is_covered = !part.plan.is_internal(topic) && reset::destination(&part.plan, reset, source).is_some();
    part.running.is_some() && !part.replaced.contains(topic) && (is_given || is_covered)
}

fn distance(part: &Part<'_>, reset: &Reset, source: &Source) -> Result<Option<Move>, PlanError> {
    let Some(partitions) = part.kafka_offsets.partitions(&source.topic) else { return Ok(None) };
    let replays = reset.state == ResetState::Recompute;
    let destination = if replays {
        Some(reset::start(reset, source))
    } else {
        reset::destination(&part.plan, reset, source)
    };
    let running = part.running.filter(|running| running.plan.sources().any(|old| old.topic == source.topic));
    let started = running.and_then(|running| running.pins.get(&source.topic)).map_or(0, |pin| pin.partitions);
    let mut moved = Move::default();
    for (partition, at) in (0..).zip(partitions) {
        if replays && at.committed.is_none() && partition < started {
            return Err(reset::offsets_lost(&source.topic));
        }
        let Some(old) = at.committed.filter(|old| *old <= at.end) else { continue };
        let given =
            reset::given(reset).iter().rfind(|it| it.topic == source.topic && it.partition == partition);
        let new = match (given, &destination) {
            (Some(given), _) => Some(given.offset),
            (None, Some(destination)) => offset_at(at, destination),
            (None, None) => continue,
        };
        let Some(new) = new else { return Ok(None) };
        moved.back += span(new, old);
        moved.ahead += if replays { 0 } else { span(old.max(at.start), new) };
        moved.first_back = moved.first_back.or((new < old).then_some(partition));
    }
    Ok(Some(moved))
}
