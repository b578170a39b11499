//! `closeAfterIdle`: a stream time that has stood still follows the wall clock.

use crate::graph::clocks::Clock;
use crate::run::InputTimes;
use crate::state::{Register, State, Timer, UNSET};

#[derive(Clone, Copy, Debug)]
pub(super) struct IdleClose {
    /// The latest time that the last record left, and the wall-clock time at which that was first seen.
    since: (i64, i64),
    /// The latest time now, if no record has moved it since.
    expected: i64,
}

impl IdleClose {
    pub const NEVER: Self = Self { since: (UNSET, 0), expected: i64::MIN };

    /// Moves the timer's clock on by the time that it has stood still, if that releases anything.
    pub fn advance(
        &mut self,
        timer: &Timer,
        fed: &Clock,
        state: &mut State,
        times: InputTimes<'_>,
        is_drained: bool,
    ) -> bool {
        let Some(limit) = timer.close_after_idle else { return false };
        let clock = state.get(timer.clock, Register::Clock);
        // The clock itself may be held by partitions that are quiet, and not idle yet.
        let latest = clock.max(state.get(timer.clock, Register::Seen).min(times.reach(fed, state)));
        if latest != self.expected {
            *self = Self { since: (latest, times.now), expected: latest };
        }
        let idle = times.now.saturating_sub(self.since.1);
        let time = self.since.0.saturating_add(idle).min(times.now);
        let is_idle = is_drained && times.is_caught_up(fed) && latest != UNSET && idle >= limit;
        if !is_idle || time <= clock || !state.may_be_due(timer, time) {
            return false;
        }
        self.expected = state.raise(timer.clock, Register::Clock, time).max(latest);
        state.raise(timer.clock, timer.register, time);
        state.settle();
        true
    }
}
