//! One partition of one input: how far it has been processed, and the records that wait their turn.

use std::collections::VecDeque;

use crate::wire::{Reader, put_headers, put_sized};
use crate::{Header, Record};

pub(super) struct Input {
    /// The offset to commit: all below it has been processed.
    pub offset: i64,
    /// The largest timestamp processed.
    pub time: i64,
    /// All below this has been processed, is in the queue, or is no record.
    pub fetched: i64,
    /// Nothing more can be fetched for now, so the other inputs need not wait for this one.
    pub at_end: bool,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
}

pub(super) struct Queued {
    /// The time by which it takes its turn.
    pub turn: i64,
    offset: i64,
    timestamp: i64,
    bytes: Vec<u8>,
}

impl Queued {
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
        Self { offset, time, fetched: offset, at_end: false, queue: VecDeque::new(), queued_bytes: 0 }
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn head(&self) -> Option<&Queued> {
        self.queue.front()
    }

    pub fn is_drained(&self) -> bool {
        self.at_end && self.queue.is_empty()
    }

    pub fn push(&mut self, record: &Record<'_>, turn: i64) {
        let length = |bytes: Option<&[u8]>| 4 + bytes.map_or(0, <[u8]>::len);
        let mut bytes = Vec::with_capacity(length(record.key) + length(record.value));
        put_sized(&mut bytes, record.key);
        put_sized(&mut bytes, record.value);
        put_headers(&mut bytes, record.headers);
        let queued = Queued { turn, offset: record.offset, timestamp: record.timestamp, bytes };
        self.queued_bytes += queued.size();
        self.queue.push_back(queued);
        self.fetched = record.offset.saturating_add(1);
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
