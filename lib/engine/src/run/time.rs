//! Stream time: the latest time that a step has seen, but never more than its inputs have all come to.
//!
//! Invariant: a clock passes neither the wall clock, nor the progress of an input that is not idle, nor an entry that
//! an earlier step keeps back. So a record within `grace` of its own partition's time is never late.

use weir_plan::StoreKind;

use super::{Effects, Run};
use crate::fault::{Fault, Result};
use crate::graph::clocks::{Clock, Feed, Source};
use crate::graph::{Channel, Graph};
use crate::input::Input;
use crate::message::Message;
use crate::state::{Register, State, UNSET};

/// How far a task's inputs have come.
#[derive(Clone, Copy)]
pub(crate) struct InputTimes<'a> {
    pub inputs: &'a [Option<Input>],
    /// The input whose record is being processed.
    pub current: Option<usize>,
    pub is_eager: bool,
    pub now: i64,
}

impl InputTimes<'_> {
    /// No punctual record that reaches the step from now on is earlier.
    #[inline]
    pub fn bound(&self, clock: &Clock, state: &State) -> i64 {
        if self.never_holds(clock) {
            return self.reach(clock, state);
        }
        let (mut slowest, mut furthest_idle, mut first_kept) = (None, UNSET, i64::MAX);
        for (feed, input) in self.feeds(clock) {
            // A record that waits its turn shows the time of its partition too.
            let head = || input.head().filter(|head| head.is_timely && feed.orders_input);
            let time = match feed.time {
                None => input.progress.reached.time,
                Some(time) if self.current == Some(feed.input) => state.time(time),
                Some(time) => state.time(time).max(head().map_or(UNSET, |head| head.turn)),
            };
            if input.progress.is_idle() {
                let mark = &input.progress.reached;
                let time =
                    time.max(if clock.follows_inputs { mark.time } else { UNSET }).saturating_sub(feed.delay);
                furthest_idle = furthest_idle.max(time);
                if mark.is_keeping && mark.time != UNSET {
                    first_kept = first_kept.min(time);
                }
            } else {
                let time = time.saturating_sub(feed.delay);
                slowest = Some(slowest.map_or(time, |slowest| time.min(slowest)));
            }
        }
        let kept = clock.buffers.iter().filter_map(|buffer| {
            Some(state.first_waiting(buffer.store, buffer.lane)?.saturating_sub(buffer.delay))
        });
        kept.fold(slowest.unwrap_or(furthest_idle.min(first_kept)), i64::min).max(UNSET)
    }

    #[inline]
    fn never_holds(&self, clock: &Clock) -> bool {
        self.is_eager || clock.is_immediate
    }

    /// How far the fastest input has come. Only a record with no time of its own, or a wrong one, lies beyond it.
    pub fn reach(&self, clock: &Clock, state: &State) -> i64 {
        if self.never_holds(clock) && clock.is_behind_function {
            return self.now;
        }
        let time = |(feed, input): (&Feed, &Input)| match feed.time {
            Some(time) => state.time(time),
            None => input.progress.reached.time.max(input.progress.newest().front),
        };
        self.feeds(clock).map(time).fold(UNSET, i64::max)
    }

    /// No task before the step has anything to read, and the step has all that they wrote.
    pub fn is_caught_up(&self, clock: &Clock) -> bool {
        self.is_eager || self.repartitions(clock).all(|(_, input)| input.progress.is_caught_up())
    }

    /// A step that gets all records of a repartition keeps up with those of its other partitions too. Else its
    /// last windows would stay open or not, by the number of partitions.
    fn front(&self, clock: &Clock) -> i64 {
        let whole = self.repartitions(clock).filter(|(feed, _)| feed.is_unfiltered);
        whole.map(|(_, input)| input.progress.reached.front).fold(UNSET, i64::max).min(self.now)
    }

    #[inline]
    fn feeds<'c>(&self, clock: &'c Clock) -> impl Iterator<Item = (&'c Feed, &Input)> {
        clock.feeds.iter().filter_map(|feed| Some((feed, self.inputs[feed.input].as_ref()?)))
    }

    fn repartitions<'c>(&self, clock: &'c Clock) -> impl Iterator<Item = (&'c Feed, &Input)> {
        self.feeds(clock).filter(|(feed, _)| feed.time.is_none())
    }
}

impl Effects {
    /// Moves every clock as far as it may go without a record, and tells whether one has moved.
    pub fn advance_clocks(&mut self, graph: &Graph, times: InputTimes<'_>) -> bool {
        for Source { time, ahead: [earliest, last], .. } in &graph.clocks.sources {
            let state = &mut self.state;
            while let due @ 0.. = state.time(*earliest)
                && due <= times.now
            {
                state.raise_time(*time, due);
                state
                    .set_time(*earliest, Some(state.time(*last)).filter(|last| *last > due).unwrap_or(UNSET));
            }
        }
        let mut has_moved = false;
        for (store, clock) in graph.clocks.stores() {
            let bound = self.bound(clock, times);
            let followed = if clock.follows_inputs && !times.is_eager { bound.min(times.now) } else { UNSET };
            let time = self.state.raise(store, Register::Seen, times.front(clock).max(followed)).min(bound);
            if time > self.state.get(store, Register::Clock) {
                self.state.raise(store, Register::Clock, time);
                if matches!(graph.stores[store].codec.kind, StoreKind::Unmatched(_)) {
                    self.state.raise(store, Register::Counter, time);
                }
                has_moved = true;
            }
        }
        has_moved
    }

    #[inline]
    fn bound(&self, clock: &Clock, times: InputTimes<'_>) -> i64 {
        let is_held = clock.is_behind_latest && !self.held.is_empty() && !times.never_holds(clock);
        if is_held { UNSET } else { times.bound(clock, &self.state) }
    }
}

impl Run<'_> {
    /// A record with a time of its own has been read. One that is ahead of the wall clock counts once that has
    /// caught up, unless an ordinary record has shown meanwhile that it was a stray.
    #[inline]
    pub fn note_read(&mut self, source: &Source, time: i64) {
        let (state, [earliest, last]) = (&mut self.effects.state, source.ahead);
        let waiting = state.time(earliest);
        if time <= self.times.now {
            state.raise_time(source.time, time);
            state.set_time(earliest, UNSET);
        } else {
            state.set_time(earliest, if waiting == UNSET { time } else { waiting.min(time) });
            state.set_time(last, time);
        }
    }

    #[inline]
    pub fn note_sent(&mut self, channel: &Channel, message: &Message<'_>) {
        let Some(writer) = channel.writer else { return };
        let (writer, times, time) = (&self.graph.clocks.writers[writer], self.times, message.timestamp);
        if time > self.effects.state.time(writer.front) {
            // The marks of a repartition come after its records, so they cannot vouch for one.
            let can_tell = times.is_eager || times.repartitions(&writer.clock).next().is_none();
            let reach = if can_tell { times.reach(&writer.clock, &self.effects.state) } else { times.now };
            self.effects.state.raise_time(writer.front, time.min(reach));
        }
    }

    /// A record has reached the step of a store. Returns the step's stream time.
    #[inline]
    pub fn advance_clock(&mut self, store: usize, time: i64) -> i64 {
        let seen = self.effects.state.raise(store, Register::Seen, time.min(self.times.now));
        let clock = self.effects.state.get(store, Register::Clock);
        let Some(fed) = self.graph.clocks.of_stores[store].as_ref().filter(|_| seen > clock) else {
            return clock;
        };
        if self.is_releasing && !self.times.never_holds(fed) {
            // The rest of what is being released is in no buffer any more, and has not arrived yet.
            self.effects.backlog = true;
            return clock;
        }
        let bound = self.effects.bound(fed, self.times);
        self.effects.state.raise(store, Register::Clock, seen.min(bound))
    }

    /// Whether the store's step has had every record before `deadline`, given that one at `time` has come. If that
    /// will soon be known and `may_wait`, the record is taken back until it is.
    pub fn has_passed(&mut self, store: usize, deadline: i64, time: i64, may_wait: bool) -> Result<bool> {
        let (Some(clock), times) = (&self.graph.clocks.of_stores[store], self.times) else {
            return Ok(false);
        };
        if time.min(times.now) < deadline {
            return Ok(false);
        }
        let mut is_known = true;
        for (feed, input) in times.repartitions(clock).filter(|_| !times.is_eager) {
            let Some(current) = times.current.filter(|_| !input.may_hold_below(time)) else {
                return Ok(false);
            };
            if input.has_fetched_all(time, current, self.origin.offset) {
                continue;
            }
            let can_wait = current == feed.input && self.graph.inputs[current].timing.awaits_itself;
            if !may_wait || !can_wait || input.is_crowded() {
                return Ok(false);
            }
            is_known = false;
        }
        if !is_known {
            self.effects.wants_to_wait = true;
            return Err(Box::new(Fault::Unavailable(String::new())));
        }
        Ok(times.reach(clock, &self.effects.state) >= deadline)
    }
}
