//! What a reset means for a plan, as far as that needs no Kafka. Whoever deploys it and whoever foresees it both ask here.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use weir_crds::{
    Reason,
    app::{PartitionOffset, Reset, ResetPosition, ResetState},
};

use super::{Edit, History, ResetRequest};
use crate::{Drain, Op, Plan, PlanError, PlanGraph, Source, StartAt};

/// Where the reset puts every input, if it says so.
pub fn position(reset: &Reset) -> Option<StartAt> {
    let to = reset.to.as_ref()?;
    let by_position = to.position.map(|position| match position {
        ResetPosition::Earliest => StartAt::Earliest,
        ResetPosition::Latest => StartAt::Latest,
    });
    by_position.or(to.time.as_ref().map(|time| StartAt::Time(time.0.as_millisecond())))
}

/// Where an input begins under `Clear` and `Recompute`. Offsets that are given for it may be as early as any.
pub fn start(reset: &Reset, source: &Source) -> StartAt {
    let is_given = given(reset).iter().any(|given| given.topic == source.topic);
    position(reset).unwrap_or_else(|| if is_given { StartAt::Earliest } else { source.start.clone() })
}

pub fn given(reset: &Reset) -> &[PartitionOffset] {
    reset.to.as_ref().map_or(&[], |to| &to.offsets)
}

pub fn moves(reset: &Reset, topic: &str) -> bool {
    moves_all(reset) || given(reset).iter().any(|given| given.topic == topic)
}

/// Then it also skips what waits in repartitions.
pub fn moves_all(reset: &Reset) -> bool {
    position(reset).is_some() && reset.state != ResetState::Recompute
}

/// Where a reset that is no `Recompute` puts the partitions of a source for which it gives no offset.
pub fn destination(plan: &Plan, reset: &Reset, source: &Source) -> Option<StartAt> {
    let clears = reset.state == ResetState::Clear;
    let start = position(reset).or(clears.then(|| source.start.clone()))?;
    // A table has these changes already, so its totals must get them too.
    let mut nodes = plan.subtopologies.iter().flat_map(|part| &part.nodes);
    if !clears
        && nodes.any(|node| matches!(&node.op, Op::Read(read) if read.changes && read.topic == source.topic))
    {
        return None;
    }
    // What waits in a repartition topic came from the old positions, so it is skipped. A reset
    // that only steps over single records loses none of it.
    Some(if plan.is_internal(&source.topic) { StartAt::Latest } else { start })
}

/// The inputs that a `Clear` has to bring together by key: some state would else get a key's records in two tasks.
pub fn to_gather(plan: &Plan, history: &History, reset: &Reset) -> BTreeSet<String> {
    let graph = PlanGraph::new(plan);
    let parts = plan.subtopologies.iter().filter(|part| !part.stores.is_empty() || part.sources.len() > 1);
    let is_table = |topic: &str| plan.stores().any(|store| store.changelog == topic);
    let sources = parts.flat_map(|part| &part.sources).filter(|source| {
        history.grown_inputs.contains_key(&source.topic)
            && !graph.stores_behind(&source.topic).is_empty()
            && (start(reset, source) != StartAt::Latest || is_table(&source.topic))
    });
    sources.map(|source| source.topic.clone()).collect()
}

/// Whether the stores behind a source take its older records again. `is_back` says that an offset falls.
pub fn reads_again(reset: &Reset, source: &Source, is_back: bool) -> bool {
    if reset.state == ResetState::Clear { start(reset, source) != StartAt::Latest } else { is_back }
}

/// For a partition whose offset falls, and whose records reach `store`.
pub fn check_going_back(reset: &Reset, topic: &str, partition: u32, store: &str) -> Result<(), PlanError> {
    match reset.state {
        ResetState::Keep | ResetState::Rewrite => Err(invalid(format!(
            "spec.reset.to goes back in {topic}-{partition}, so the store {store:?} would take records a second \
             time; use state: Clear or Recompute to count them once, or state: CountTwice if that is meant"
        ))),
        ResetState::CountTwice | ResetState::Clear | ResetState::Recompute => Ok(()),
    }
}

/// Refuses an offset for a partition that no task reads.
pub fn check_partitions(plan: &Plan, reset: &Reset, count: impl Fn(&str) -> u32) -> Result<(), PlanError> {
    check_each(reset, |PartitionOffset { topic, partition, .. }| {
        let is_read = plan.sources().any(|source| source.topic == *topic) && *partition < count(topic);
        (!is_read).then(|| format!("no task would read partition {partition} of {topic}"))
    })
}

/// Refuses an offset that its partition does not have, where `range` knows that.
pub fn check_offsets(
    reset: &Reset,
    range: impl Fn(&str, u32) -> Option<RangeInclusive<i64>>,
) -> Result<(), PlanError> {
    check_each(reset, |PartitionOffset { topic, partition, offset }| {
        let (start, end) = range(topic, *partition).filter(|range| !range.contains(offset))?.into_inner();
        Some(format!("{topic}-{partition} has offsets from {start} to {end}, not {offset}"))
    })
}

fn check_each(reset: &Reset, fault: impl Fn(&PartitionOffset) -> Option<String>) -> Result<(), PlanError> {
    let first = given(reset).iter().enumerate().find_map(|(index, given)| Some((index, fault(given)?)));
    first.map_or(Ok(()), |(index, cause)| Err(invalid(format!("spec.reset.to.offsets[{index}]: {cause}"))))
}

/// A replay has to know how far its input had been read.
pub fn offsets_lost(topic: &str) -> PlanError {
    invalid(format!(
        "the group has lost its offsets for {topic}; say where it goes on with a reset of state: Keep first"
    ))
}

fn invalid(cause: String) -> PlanError {
    PlanError::Refused { reason: Reason::InvalidReset, cause }
}

impl Edit {
    /// `kept` is the plan in force, unless the reset clears it away. There is no edit to that plan itself, nor to a first one.
    pub fn to(
        kept: Option<&Plan>,
        plan: &Plan,
        history: &History,
        reset: Option<&Reset>,
    ) -> Result<Option<Self>, PlanError> {
        let old = match (kept, reset) {
            (Some(kept), None) if kept.without_orders() == *plan => return Ok(None),
            (Some(kept), _) => kept,
            // A table that is restored from its topic has rows from the start, unless that is read from its beginning.
            (None, Some(reset)) if reset.to.is_some() => plan,
            (None, _) => return Ok(None),
        };
        let is_moved = |reset: &Reset, topic: &str| match plan.is_internal(topic) {
            true => kept.is_some() && given(reset).iter().any(|given| given.topic == topic),
            false => moves(reset, topic),
        };
        let topics = plan.sources().map(|source| &source.topic);
        let request = reset.map(|reset| ResetRequest {
            stores: reset.stores.iter().cloned().collect(),
            moved: topics.filter(|topic| is_moved(reset, topic)).cloned().collect(),
        });
        let mut edit = Self::between(old, plan, history, &request.unwrap_or_default())?;
        if reset.is_some_and(moves_all) && edit.drain.buffers.is_empty() {
            edit.drain = Drain::default();
        }
        Ok(Some(edit))
    }
}
