//! A task's side of its calls: rehearsing for them, taking replies, and firing timers.

use bytes::Bytes;

use super::{BUFFER_LIMIT, Task};
use crate::function::{AnswerQueue, CallBatch, EVENT_TIME, Function, WALL_CLOCK};
use crate::state::Register;
use crate::{Call, Cause, Record, TaskError};

/// Bounds the work of a rehearsal in which few records reach the function.
const MAX_REHEARSED: usize = 16_384;

/// After a call that took longer than this, or than a quarter of its timeout, the next is smaller.
const SLOW_CALL_MS: u64 = 1_000;

/// The time by which wall-clock timers fire. It stands still from a rehearsal to the real run, so that
/// both have the same timers.
#[derive(Default)]
pub(super) struct TimerClock {
    time: i64,
    /// No record has been processed since it moved.
    pub is_fresh: bool,
}

impl Task {
    /// The call to make now, if any. There is no other until `take_reply` or `abandon_call`.
    pub fn next_call(&mut self, now_ms: i64) -> Option<Call> {
        if self.asked.is_some() || self.broken.is_some() {
            return None;
        }
        self.now = now_ms;
        let graph = self.graph.clone();
        let is_stranger = |step: &&Function| !self.effects.calls.answers[step.index].is_greeted;
        // An empty batch shows a function that is missing, or lacks the handler, before any record does.
        let mut batch = match graph.functions().map(|(_, step)| step).find(is_stranger) {
            Some(step) => CallBatch::new(&graph.stores, step, &self.effects.state, 0),
            None if self.effects.calls.is_waiting => self.rehearse()?,
            None => return None,
        };
        let (node, step) = graph.functions().nth(batch.function)?;
        let record = self.next_input().filter(|_| batch.len() > 0).and_then(|input| {
            let offset = self.inputs[input].as_ref()?.offset;
            Some(format!(", at offset {offset} of {} partition {}", graph.topic(input), self.partition))
        });
        let call = Call {
            function: step.name.clone(),
            timeout_ms: step.timeout_ms,
            place: format!("{}{}", node.place, record.unwrap_or_default()),
            request: batch.send(self.name.clone(), now_ms),
        };
        self.asked = Some((batch, now_ms));
        Some(call)
    }

    /// Takes an encoded `Reply`, which the next `tick` acts on, and tells how many events it has handled.
    /// One that is refused counts as an abandoned call.
    pub fn take_reply(&mut self, reply: Bytes, now_ms: i64) -> Result<usize, TaskError> {
        let Some((batch, asked_at)) = self.asked.take() else { return Ok(0) };
        let Some((_, step)) = self.graph.functions().nth(batch.function) else { return Ok(0) };
        let (queue, asked) = (&mut self.effects.calls.answers[step.index], batch.len());
        let answers = batch.answers(&self.graph.stores, step, reply).map_err(|cause| {
            queue.note_failed_call();
            self.effects.calls.pinned.clear();
            TaskError::Function(Cause::new("its reply is refused: {}", [cause]))
        })?;
        let handled = answers.len();
        queue.extend(answers, asked, now_ms.abs_diff(asked_at) > SLOW_CALL_MS.min(step.timeout_ms / 4));
        self.effects.calls.is_waiting = false;
        Ok(handled)
    }

    /// The call has failed. The next one begins with the same event.
    pub fn abandon_call(&mut self) {
        if let Some((batch, _)) = self.asked.take() {
            self.effects.calls.answers[batch.function].note_failed_call();
            self.effects.calls.pinned.clear();
        }
    }

    /// Does the next work, as far as one call can cover it, and takes all of it back.
    fn rehearse(&mut self) -> Option<CallBatch> {
        let savepoint = self.effects.savepoint();
        let own = (self.last_record, self.is_dirty, self.timer_clock.is_fresh);
        let effects = (self.effects.backlog, self.effects.last_handled.take());
        let scan = (self.effects.cursor.clone(), self.scanning.clone());
        let inputs: Vec<_> = self.inputs.iter().flatten().map(|input| (input.offset, input.time)).collect();
        let (limit, mut taken) = (self.effects.bytes() + BUFFER_LIMIT, Vec::new());

        self.effects.calls.is_rehearsing = true;
        self.effects.calls.pinned.begin_rehearsal();
        for _ in 0..MAX_REHEARSED {
            // The real run will meet an error too, unless an answer spares it.
            let has_worked = self.work_once(|input, record| taken.push((input, record))).unwrap_or(false);
            let is_full = self.effects.calls.batch.as_ref().is_some_and(|batch| batch.is_full);
            if !has_worked || is_full || self.effects.bytes() + self.effects.calls.pinned.bytes() >= limit {
                break;
            }
        }
        self.effects.calls.is_rehearsing = false;

        self.effects.roll_back(&savepoint);
        self.effects.calls.answers.iter_mut().for_each(AnswerQueue::rewind);
        (self.effects.backlog, self.effects.last_handled) = effects;
        (self.effects.cursor, self.scanning) = scan;
        (self.last_record, self.is_dirty, self.timer_clock.is_fresh) = own;
        for (input, record) in taken.into_iter().rev() {
            if let Some(input) = &mut self.inputs[input] {
                input.unpop(record);
            }
        }
        for (input, before) in self.inputs.iter_mut().flatten().zip(inputs) {
            (input.offset, input.time, input.is_stalled) = (before.0, before.1, false);
        }
        // There are none if a global table or the clock has changed what the record does.
        let batch = self.effects.calls.batch.take().filter(|batch| batch.len() > 0);
        self.effects.calls.is_waiting = batch.is_some();
        batch
    }

    /// Only then does time move without a record. Else a timer could come in the way of answers that are paid for.
    pub(super) fn is_between_calls(&self) -> bool {
        let calls = &self.effects.calls;
        self.asked.is_none() && (calls.is_waiting || calls.answers.iter().all(AnswerQueue::is_used_up))
    }

    /// While records wait, it moves only once one of them has had its turn, so timers cannot starve them.
    pub(super) fn move_timer_clock(&mut self) {
        if !self.timer_clock.is_fresh || self.next_input().is_none() {
            self.timer_clock = TimerClock { time: self.now, is_fresh: true };
        }
    }

    /// Tells whether there may have been one to fire.
    pub(super) fn fire_timer(&mut self) -> Result<bool, TaskError> {
        let state = &self.effects.state;
        let due = self.graph.functions().find_map(|(_, step)| {
            let store = step.timers?;
            let clocks =
                [(EVENT_TIME, state.get(store, Register::Clock)), (WALL_CLOCK, self.timer_clock.time)];
            let is_due = |(lane, now): &(u8, i64)| state.lane_may_be_due(store, (*lane).into(), *now);
            Some((step.index, clocks.into_iter().find(is_due)?))
        });
        let Some((function, (lane, now))) = due else { return Ok(false) };
        self.unit(self.last_record, &Record::default(), |run, _| {
            let function = run.graph.functions().nth(function);
            function.map_or(Ok(()), |(node, step)| run.fire_timer(node, step, lane, now))
        })?;
        self.is_dirty |= self.effects.bytes() > 0;
        Ok(true)
    }
}
