//! One partition of one input: how far it has been processed, and the records that wait their turn.

mod progress;

use std::collections::VecDeque;

use crate::wire::{Reader, put_headers, put_sized};
use crate::{Header, Record};
use progress::InputProgress;

/// A task may leave this much in an input's queue and count on more being fetched.
pub const QUEUE_ALLOWANCE: usize = 128 << 10;

pub(crate) struct Input {
    /// The offset to commit: all below it has been processed.
    pub offset: i64,
    /// The largest timestamp processed.
    pub time: i64,
    /// All below this has been processed, is in the queue, or is no record.
    pub fetched: i64,
    /// Nothing more can be fetched for now, so the other inputs need not wait for this one.
    pub at_end: bool,
    /// No record from here on has come.
    pub offered_below: i64,
    pub progress: InputProgress,
    /// Its next record has chosen to wait, and nothing has changed since.
    pub is_stalled: bool,
    pub deferred: Deferred,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    /// The offset of the last queued record that was timely, and of the last that was earlier than the one before it.
    last_timely: i64,
    last_descent: i64,
}

pub(crate) struct Queued {
    /// The time by which it takes its turn.
    pub turn: i64,
    /// That is its own time, and not ahead of the wall clock.
    pub is_timely: bool,
    pub offset: i64,
    timestamp: i64,
    bytes: Vec<u8>,
}

/// What has come behind the queue, from a record on whose turn cannot be told without a schema. It does not count
/// as fetched yet.
#[derive(Default)]
pub(crate) struct Deferred {
    records: VecDeque<Queued>,
    bytes: usize,
    /// The input's end, if that came after the last of them.
    pub end: Option<i64>,
}

impl Deferred {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn push(&mut self, record: &Record<'_>) {
        if self.records.back().is_none_or(|last| last.offset < record.offset) {
            let queued = Queued::new(record, (record.timestamp, false));
            (self.bytes, self.end) = (self.bytes + queued.size(), None);
            self.records.push_back(queued);
        }
    }

    pub fn first(&self) -> Option<&Queued> {
        self.records.front()
    }
}

impl Queued {
    #[inline]
    fn new(record: &Record<'_>, (turn, is_timely): (i64, bool)) -> Self {
        let length = |bytes: Option<&[u8]>| 4 + bytes.map_or(0, <[u8]>::len);
        let mut bytes = Vec::with_capacity(length(record.key) + length(record.value));
        put_sized(&mut bytes, record.key);
        put_sized(&mut bytes, record.value);
        put_headers(&mut bytes, record.headers);
        Self { turn, is_timely, offset: record.offset, timestamp: record.timestamp, bytes }
    }

    pub fn with_record<T>(&self, take: impl FnOnce(&Record<'_>) -> T) -> T {
        let mut reader = Reader(&self.bytes);
        let (key, value) = (reader.sized().flatten(), reader.sized().flatten());
        let headers: Vec<Header<'_>> = std::iter::from_fn(|| reader.header()).collect();
        take(&Record { offset: self.offset, timestamp: self.timestamp, key, value, headers: &headers })
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }
}

impl Input {
    pub fn new(offset: i64, time: i64) -> Self {
        Self {
            offset,
            time,
            fetched: offset,
            at_end: false,
            offered_below: offset,
            progress: InputProgress::default(),
            is_stalled: false,
            deferred: Deferred::default(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            last_timely: i64::MIN,
            last_descent: i64::MIN,
        }
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes + self.deferred.bytes
    }

    pub fn head(&self) -> Option<&Queued> {
        self.queue.front()
    }

    pub fn is_drained(&self) -> bool {
        self.at_end && self.queue.is_empty()
    }

    /// That of the next record. One that is not timely goes no later than the next that is, which may be on its way.
    pub fn turn(&self) -> Option<i64> {
        let is_final = |head: &&Queued| head.offset <= self.last_timely || self.at_end || self.is_crowded();
        self.head().filter(is_final).map(|head| head.turn)
    }

    pub fn is_crowded(&self) -> bool {
        self.queued_bytes > QUEUE_ALLOWANCE
    }

    /// Whether a record in the queue may be earlier than `time`.
    pub fn may_hold_below(&self, time: i64) -> bool {
        self.head().is_some_and(|head| head.turn < time || head.offset < self.last_descent)
    }

    /// Of a repartition: whether all has been fetched that is no later than the record at `offset` of the task's
    /// `input`, or else all that its sources held when that record was written.
    pub fn has_fetched_all(&self, time: i64, input: usize, offset: i64) -> bool {
        let mark = self.progress.last_below(self.fetched);
        mark.time > time || mark.covers.get(input).is_some_and(|covered| offset < *covered)
    }

    pub fn push(&mut self, record: &Record<'_>, turn: (i64, bool)) {
        self.enqueue(Queued::new(record, turn));
    }

    /// Moves the first deferred record to the queue.
    pub fn push_deferred(&mut self, (turn, is_timely): (i64, bool)) {
        let Some(queued) = self.deferred.records.pop_front() else { return };
        self.deferred.bytes -= queued.size();
        self.enqueue(Queued { turn, is_timely, ..queued });
    }

    #[inline]
    fn enqueue(&mut self, queued: Queued) {
        let Queued { turn, is_timely, offset, .. } = queued;
        if is_timely {
            let untimely = self.queue.iter_mut().rev().take_while(|queued| !queued.is_timely);
            untimely.for_each(|queued| queued.turn = queued.turn.min(turn));
            self.last_timely = offset;
        }
        if self.queue.back().is_some_and(|last| turn < last.turn) {
            self.last_descent = offset;
        }
        self.queued_bytes += queued.size();
        self.queue.push_back(queued);
        self.fetched = offset.saturating_add(1);
    }

    /// Nothing more is to be fetched below `offset`. Tells whether the offset to commit has moved.
    pub fn reach_end(&mut self, offset: i64) -> bool {
        if !self.deferred.is_empty() {
            self.deferred.end = Some(offset);
            return false;
        }
        self.at_end |= offset >= self.fetched;
        (self.fetched, self.is_stalled) = (self.fetched.max(offset), false);
        self.catch_up()
    }

    pub fn pop(&mut self) -> Option<Queued> {
        self.queue.pop_front().inspect(|queued| self.queued_bytes -= queued.size())
    }

    /// Puts back a record that failed.
    pub fn unpop(&mut self, queued: Queued) {
        self.queued_bytes += queued.size();
        self.queue.push_front(queued);
    }

    /// Moves the offset up to the first record that waits. Tells whether it moved.
    #[inline]
    pub fn catch_up(&mut self) -> bool {
        let next = self.head().map_or(self.fetched, |head| head.offset);
        std::mem::replace(&mut self.offset, next) != next
    }
}
