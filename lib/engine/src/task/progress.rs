//! A task's side of progress: takes marks, moves its clocks by them, and says how far it has come itself.

use std::collections::BTreeMap;

use super::Task;
use crate::graph::clocks::Writer;
use crate::input::Input;
use crate::run::InputTimes;
use crate::state::UNSET;
use crate::{ProgressMark, TaskError};

impl Task {
    /// The next `tick` acts on it.
    pub fn observe(&mut self, input: usize, mark: ProgressMark) {
        if !mark.is_idle {
            self.end_idleness(input);
        }
        if let Some(own) = self.inputs.get_mut(input).and_then(Option::as_mut) {
            own.progress.add(mark);
            own.is_stalled = false;
        }
    }

    /// For a simulation in which each record runs to the end before the next: nothing is ever on its way.
    pub(crate) fn never_wait(&mut self) {
        self.is_eager = true;
    }

    /// In such a simulation, a repartition has come as far as its writer's front.
    pub(crate) fn set_front(&mut self, input: usize, front: i64) {
        if let Some(own) = &mut self.inputs[input] {
            own.progress.reached.time = front;
        }
    }

    pub(crate) fn front(&self, topic: &str) -> Option<i64> {
        let writer = self.graph.clocks.writers.iter().find(|writer| writer.topic == topic)?;
        Some(self.effects.state.time(writer.front))
    }

    #[inline]
    pub(super) fn end_idleness(&mut self, input: usize) {
        if !self.inputs.get(input).and_then(Option::as_ref).is_some_and(|own| own.progress.is_idle()) {
            return;
        }
        let specs = self.graph.inputs.iter().zip(&self.inputs);
        let mut watched = specs.filter(|(spec, _)| spec.timing.is_watched).flat_map(|(_, input)| input);
        if watched.all(|input| input.progress.is_idle()) {
            self.inputs.iter_mut().flatten().for_each(|input| input.progress.wake());
        } else if let Some(own) = &mut self.inputs[input] {
            own.progress.end_idleness();
        }
    }

    /// A record that has found its match, or a timer that was cancelled, must hold no clock back.
    pub(super) fn find_first_waiting(&mut self) -> Result<(), TaskError> {
        for store in self.graph.clocks.buffers() {
            if self.effects.state.has_stale_floor(store) {
                let found = self.effects.state.find_first_waiting(store);
                found.map_err(|fault| self.error(*fault, self.last_record))?;
            }
        }
        Ok(())
    }

    /// Takes in all that has happened to time without a record.
    pub(super) fn follow_inputs(&mut self) {
        for (spec, input) in self.graph.inputs.iter().zip(&mut self.inputs) {
            if let Some(input) = input.as_mut().filter(|_| spec.timing.is_watched) {
                input.progress.catch_up(input.offset, input.offered_below, spec.timing.idle_after);
            }
        }
        self.advance_clocks();
    }

    pub(super) fn advance_clocks(&mut self) {
        let times =
            InputTimes { inputs: &self.inputs, current: None, is_eager: self.is_eager, now: self.now };
        if self.effects.advance_clocks(&self.graph, times) {
            (self.is_dirty, self.effects.backlog) = (true, true);
        }
        if !self.effects.calls.is_rehearsing {
            self.effects.state.settle();
        }
    }

    pub(super) fn times(&self) -> InputTimes<'_> {
        InputTimes { inputs: &self.inputs, current: None, is_eager: self.is_eager, now: self.now }
    }

    /// The numbers that the readers of its repartitions, and whoever gave it orders, cannot do without.
    pub(super) fn progress(&self) -> BTreeMap<String, i64> {
        let mut numbers = BTreeMap::new();
        for writer in &self.graph.clocks.writers {
            numbers.insert(
                writer.names.progress.clone(),
                self.times().bound(&writer.clock, &self.effects.state),
            );
            numbers.extend(writer.names.idle_at.clone().zip(self.idle_at(writer)));
        }
        numbers.retain(|_, number| *number != UNSET);
        numbers.extend(self.answers());
        numbers
    }

    fn idle_at(&self, writer: &Writer) -> Option<i64> {
        let inputs = || writer.clock.feeds.iter().filter_map(|feed| self.inputs[feed.input].as_ref());
        let is_waiting = self.effects.calls.is_waiting || self.asked.is_some() || self.pending.is_some();
        let is_done = !self.effects.backlog && !is_waiting;
        let time = |input: &Input| input.progress.reached.time;
        (is_done && inputs().all(|input| input.progress.is_idle()))
            .then(|| inputs().map(time).fold(0, i64::max))
    }
}
