//! A task's clocks, which are committed with its offsets so that a restart changes no result.

use std::collections::BTreeMap;

use super::metadata::Metadata;
use crate::fault::Result;
use crate::program::graph::{Graph, Step, StreamJoin};
use crate::state::{Register, State, Timer, UNSET};

/// The task's time when its clocks were saved. Kafka Streams carries numbers along that it does not know, so
/// after it has run, this lags, and shows that they are stale.
const SAVED_AT: &str = "weir:";

/// A store's name holds no colon, so these never meet the numbers that Kafka Streams keeps under such names.
fn registers(graph: &Graph) -> impl Iterator<Item = (usize, Register, String)> {
    graph.stores.iter().enumerate().flat_map(|(store, spec)| {
        [(Register::Clock, 't'), (Register::Counter, 'n')]
            .map(|(register, letter)| (store, register, format!("{letter}:{}", spec.name)))
    })
}

pub(super) fn save(graph: &Graph, state: &State, task_time: i64) -> BTreeMap<String, i64> {
    let numbers = registers(graph).map(|(store, register, name)| (name, state.get(store, register)));
    let mut numbers: BTreeMap<_, _> = numbers.filter(|(_, number)| *number != UNSET).collect();
    if !numbers.is_empty() {
        numbers.insert(SAVED_AT.to_owned(), task_time);
    }
    numbers
}

pub(super) fn load(graph: &Graph, state: &mut State, inputs: &[Metadata]) -> Result {
    let largest = |name: &str| inputs.iter().filter_map(|input| input.numbers.get(name).copied()).max();
    for (store, register, name) in registers(graph) {
        state.raise(store, register, largest(&name).unwrap_or(UNSET));
    }
    let task_time = inputs.iter().map(|input| input.time).max();
    let is_stale = largest(SAVED_AT).is_none_or(|saved_at| Some(saved_at) < task_time);

    // After Kafka Streams or a reset, or for a store that has come back, only its entries tell the time.
    for (store, spec) in graph.stores.iter().enumerate() {
        if spec.codec.kind.retention().is_some() && (is_stale || state.get(store, Register::Clock) == UNSET) {
            state.recover_clock(store)?;
        }
    }
    for node in &graph.nodes {
        if let Step::StreamJoin(join @ StreamJoin { unmatched: Some(unmatched), .. }) = &node.step {
            state.raise(*unmatched, Register::Clock, state.get(join.of(join.side).store, Register::Clock));
        }
    }
    state.settle();
    Ok(())
}

/// Watches for a step's stream time to stand still.
#[derive(Clone, Copy, Debug)]
pub(super) struct Idling {
    /// The stream time that the last record left, and the wall-clock time at which that was first seen.
    since: (i64, i64),
    /// The stream time now, if no record has moved it since.
    expected: i64,
}

impl Idling {
    pub const NEVER: Self = Self { since: (UNSET, 0), expected: i64::MIN };

    /// Moves the timer's clock on by the time that it has stood still, if that releases anything.
    pub fn advance(&mut self, timer: &Timer, state: &mut State, is_drained: bool, now: i64) -> bool {
        let clock = state.get(timer.clock, Register::Clock);
        if clock != self.expected {
            *self = Self { since: (clock, now), expected: clock };
        }
        let idle = now.saturating_sub(self.since.1);
        let time = self.since.0.saturating_add(idle);
        let is_idle =
            is_drained && clock != UNSET && timer.close_after_idle.is_some_and(|limit| idle >= limit);
        if !is_idle || time <= clock || !state.may_be_due(timer, time) {
            return false;
        }
        self.expected = state.raise(timer.clock, Register::Clock, time);
        state.raise(timer.clock, timer.register, time);
        state.settle();
        true
    }
}
