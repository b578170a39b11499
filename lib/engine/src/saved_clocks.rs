//! A task's clocks, which are committed with its offsets so that a restart changes no result.

use std::collections::BTreeMap;

use weir_plan::StoreKind;
use weir_plan::report::Losses;

use crate::fault::Result;
use crate::graph::Graph;
use crate::metadata::Metadata;
use crate::progress::names;
use crate::record::MAX_TIMESTAMP;
use crate::state::{Register, State, StoreSpec, UNSET};

/// The task's time when its clocks were saved. Kafka Streams carries numbers along that it does not know, so
/// after it has run, this lags, and shows that they are stale.
const SAVED_AT: &str = "weir:";
const LATE: &str = "weir:late";
const NULL_KEYS: &str = "weir:null-keys";

/// A store's name holds no colon, so these never meet the numbers that Kafka Streams keeps under such names.
fn name(register: Register, store: &StoreSpec) -> String {
    let letter = match register {
        Register::Clock => 't',
        Register::Counter => 'n',
        Register::Seen => 's',
        Register::Closed => 'c',
        Register::LongestSession => 'l',
        Register::Extent => 'e',
    };
    format!("{letter}:{}", store.name)
}

fn largest(inputs: &[Metadata], name: &str) -> Option<i64> {
    inputs.iter().filter_map(|input| input.numbers.get(name).copied()).max()
}

/// What all inputs of a task are committed with, but for their own times.
pub(crate) struct SavedClocks {
    needed: BTreeMap<String, i64>,
    /// The most useful first. Without one, a restart closes windows later or earlier, and gives no wrong result.
    optional: Vec<(String, i64)>,
}

impl SavedClocks {
    pub fn new(
        graph: &Graph,
        state: &State,
        task_time: i64,
        progress: BTreeMap<String, i64>,
        losses: Losses,
    ) -> Self {
        let (mut needed, mut optional) = (progress, Vec::new());
        let counts =
            [(LATE, losses.late), (NULL_KEYS, losses.null_keys)].into_iter().filter(|(_, count)| *count > 0);
        optional.extend(counts.map(|(name, count)| (name.to_owned(), count.cast_signed())));
        for (store, spec) in graph.stores.iter().enumerate() {
            let [clock, seen] = [Register::Clock, Register::Seen].map(|register| state.get(store, register));
            let number = |register| (name(register, spec), state.get(store, register));
            let if_set = |register| Some(number(register)).filter(|(_, number)| *number != UNSET);
            // Even a clock that has not started is saved, or the entries ahead of it would be taken for its time.
            needed.extend((clock.max(seen) != UNSET).then(|| number(Register::Clock)));
            needed.extend(if_set(Register::Counter));
            let lies_ahead = |(_, extent): &(String, i64)| *extent > task_time.max(clock);
            optional.extend(is_unordered_by_time(spec).then(|| number(Register::Extent)).filter(lies_ahead));
            if let Some(grace) = spec.codec.kind.grace().filter(|_| clock != UNSET) {
                let closed = state.closed(store, grace);
                let may_differ =
                    spec.codec.kind.earlier_grace().is_some() || closed > UNSET.max(clock - grace);
                optional.extend(may_differ.then(|| (name(Register::Closed, spec), closed)));
            }
            optional.extend(if_set(Register::LongestSession));
            optional.extend((seen > clock).then(|| number(Register::Seen)));
        }
        optional.extend(
            graph.clocks.writers.iter().map(|writer| (writer.names.front.clone(), state.time(writer.front))),
        );
        if !needed.is_empty() {
            needed.insert(SAVED_AT.to_owned(), task_time);
        }
        Self { needed, optional }
    }

    pub fn metadata(&self, graph: &Graph, state: &State, input: usize, time: i64) -> String {
        let sources = graph.clocks.sources.iter().filter(|source| source.input == input);
        let own = sources.flat_map(|source| {
            [
                (names::source_time(&source.rule), source.time),
                (names::ahead_time(&source.rule), source.ahead[0]),
            ]
        });
        let own = own.map(|(name, slot)| (name, state.time(slot))).filter(|(_, time)| *time != UNSET);
        Metadata::text_within_limit(
            time,
            self.needed.clone(),
            own.chain(self.optional.iter().cloned()),
            graph.range_room,
        )
    }
}

fn is_from_kafka_streams(inputs: &[Metadata]) -> bool {
    largest(inputs, SAVED_AT).is_some_and(|saved_at| inputs.iter().any(|input| input.time > saved_at))
}

/// A search for the last key of such a store would be slow, so its extent goes by the task's time.
fn is_unordered_by_time(spec: &StoreSpec) -> bool {
    spec.codec.kind.retention().is_some() && !spec.codec.ordered()
}

pub(crate) fn losses(inputs: &[Metadata]) -> Losses {
    let count = |name| largest(inputs, name).unwrap_or(0).max(0).cast_unsigned();
    Losses { late: count(LATE), null_keys: count(NULL_KEYS) }
}

/// A time at or before the store's stream time, by which its entries can be expired with no task running.
pub(crate) fn expiry_time(spec: &StoreSpec, inputs: &[Metadata]) -> Option<i64> {
    let clock = largest(inputs, &name(Register::Clock, spec))?;
    // The task may run with a longer grace than this plan has.
    let by_its_grace = largest(inputs, &name(Register::Closed, spec)).zip(spec.codec.kind.grace());
    Some(by_its_grace.map_or(clock, |(closed, grace)| clock.min(closed + grace)))
}

pub(crate) fn load(graph: &Graph, state: &mut State, inputs: &[Metadata], now: i64) -> Result {
    let task_time = inputs.iter().map(|input| input.time).max().unwrap_or(UNSET);
    let is_stale = is_from_kafka_streams(inputs) || largest(inputs, SAVED_AT).is_none();
    for (store, spec) in graph.stores.iter().enumerate() {
        let saved = |register| largest(inputs, &name(register, spec));
        for register in
            [Register::Clock, Register::Counter, Register::Seen, Register::Closed, Register::LongestSession]
        {
            state.raise(store, register, saved(register).unwrap_or(UNSET));
        }
        // After Kafka Streams or a reset, or for a store that has come back, only its entries tell the time.
        if spec.codec.kind.retention().is_some() && (is_stale || saved(Register::Clock).is_none()) {
            state.recover_clock(store, now)?;
        }
        state.recover_extent(store)?;
        if is_unordered_by_time(spec) {
            let known = task_time.max(state.get(store, Register::Clock));
            state.raise(store, Register::Extent, saved(Register::Extent).unwrap_or(UNSET).max(known));
        }
        if spec.codec.holds_sessions() && saved(Register::LongestSession).is_none() {
            let clock = state.get(store, Register::Clock);
            let may_lie_ahead = clock < task_time.min(state.get(store, Register::Extent));
            state.raise(
                store,
                Register::LongestSession,
                if may_lie_ahead { MAX_TIMESTAMP / 2 } else { UNSET },
            );
        }
    }
    graph.nodes.iter().filter_map(|node| node.step.timed()).for_each(|step| step.resume(state));
    for (store, spec) in graph.stores.iter().enumerate() {
        let is_first_since_edit = largest(inputs, &name(Register::Closed, spec)).is_none();
        if let Some(earlier) = spec.codec.kind.earlier_grace().filter(|_| is_first_since_edit) {
            state.raise(store, Register::Closed, state.get(store, Register::Clock) - earlier.least);
        }
        if matches!(spec.codec.kind, StoreKind::Final(_) | StoreKind::Unmatched(_) | StoreKind::Timers) {
            state.find_first_waiting(store)?;
        }
    }
    for source in &graph.clocks.sources {
        let saved = |name: String| inputs[source.input].numbers.get(&name).copied().unwrap_or(UNSET);
        state.raise_time(source.time, saved(names::source_time(&source.rule)));
        state.raise_time(source.ahead[0], saved(names::ahead_time(&source.rule)));
    }
    for writer in &graph.clocks.writers {
        state.raise_time(writer.front, largest(inputs, &writer.names.front).unwrap_or(UNSET));
    }
    state.settle();
    Ok(())
}
