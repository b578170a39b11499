//! The answers of one function step, in the order in which its events will come.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::IncomingEvent;
use super::protocol::OutputOverride;
use crate::Cause;
use crate::wire::{Reader, put_headers};

const FIRST_BATCH_EVENTS: usize = 16;
const MAX_BATCH_EVENTS: usize = 4096;

/// An arrival that was asked about.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    /// The input and the offset of the record that caused it.
    record: Option<(usize, i64)>,
    key: Option<Bytes>,
    pub(super) value: Option<Bytes>,
    timestamp: i64,
    headers: Vec<u8>,
    pub(super) timer: Option<(u8, i64)>,
}

impl Event {
    pub(super) fn new(arrival: &IncomingEvent<'_>, key: Option<Bytes>, record: Option<(usize, i64)>) -> Self {
        let IncomingEvent { value, timestamp, timer, .. } = *arrival;
        let mut headers = Vec::new();
        put_headers(&mut headers, arrival.headers);
        Self { record, key, value: value.map(Bytes::copy_from_slice), timestamp, headers, timer }
    }

    pub fn is(&self, arrival: &IncomingEvent<'_>) -> bool {
        let mut headers = Reader(&self.headers);
        (self.key.as_deref(), self.value.as_deref(), self.timestamp, self.timer)
            == (arrival.key, arrival.value, arrival.timestamp, arrival.timer)
            && std::iter::from_fn(|| headers.header()).eq(arrival.headers.iter().copied())
    }
}

/// What one event does. Stores are known by their position in the step.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub event: Event,
    /// The state that the function saw, for each store.
    pub before: SmallVec<[Option<Bytes>; 1]>,
    pub failure: Option<Cause>,
    pub writes: SmallVec<[(usize, Option<Bytes>); 1]>,
    /// The lane, the time, and whether the timer is set or cancelled.
    pub timers: Vec<(u8, i64, bool)>,
    pub outputs: SmallVec<[Emitted; 1]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Emitted {
    pub value: Option<Bytes>,
    pub changes: Option<Box<OutputOverride>>,
}

pub(crate) struct AnswerQueue {
    /// Shared, so that the steps which follow can run while one is read.
    answers: Arc<Vec<Answer>>,
    /// The answers below this belong to work that is done.
    settled: usize,
    cursor: usize,
    /// The function has answered a call of this task.
    pub is_greeted: bool,
    /// The most events for the next call, if all the answers so far get used.
    limit: usize,
}

impl AnswerQueue {
    pub fn new() -> Self {
        Self { answers: Arc::default(), settled: 0, cursor: 0, is_greeted: false, limit: FIRST_BATCH_EVENTS }
    }

    /// All answers, and the position of the next.
    pub fn peek(&self) -> (Arc<Vec<Answer>>, usize) {
        (self.answers.clone(), self.cursor)
    }

    pub fn advance(&mut self) {
        self.cursor += 1;
    }

    /// Passes over the answers that a record has not come to, because it failed before.
    pub fn leave_record(&mut self, record: (usize, i64)) {
        while self.answers.get(self.cursor).is_some_and(|answer| answer.event.record == Some(record)) {
            self.advance();
        }
    }

    pub fn settle(&mut self) {
        self.settled = self.cursor;
        if self.settled > 0 && self.is_used_up() {
            (self.answers, self.settled, self.cursor) = (Arc::default(), 0, 0);
        }
    }

    pub fn rewind(&mut self) {
        self.cursor = self.settled;
    }

    pub fn is_used_up(&self) -> bool {
        self.settled == self.answers.len()
    }

    /// Drops the answers from the cursor on, and gives the most events to ask about in their place. That
    /// is about twice as many as were of use, which bounds the work that is done in vain.
    pub fn cut(&mut self) -> usize {
        if self.cursor < self.answers.len() {
            self.limit = self.limit.min(2 * self.cursor).max(1);
            Arc::make_mut(&mut self.answers).truncate(self.cursor);
        }
        self.limit
    }

    /// `asked` is how many events the call had.
    pub fn extend(&mut self, answers: Vec<Answer>, asked: usize, was_slow: bool) {
        let handled = answers.len();
        let limit = match (was_slow, handled < asked) {
            _ if asked == 0 => self.limit,
            (true, _) => handled / 2,
            (false, true) => 2 * handled,
            (false, false) => self.limit.max(2 * handled),
        };
        (self.limit, self.is_greeted) = (limit.clamp(1, MAX_BATCH_EVENTS), true);
        if self.is_used_up() {
            self.answers = Arc::new(answers);
        } else {
            let kept = Arc::make_mut(&mut self.answers);
            kept.drain(..self.settled);
            kept.extend(answers);
        }
        (self.settled, self.cursor) = (0, 0);
    }

    /// The batch may have been too much for the function, or hold a record that kills it. Starting again
    /// from one event gets the task as far as it can go.
    pub fn note_failed_call(&mut self) {
        self.limit = 1;
    }
}
