//! A topic that tasks write, and the records that it takes.

use crate::fault::{Fault, Result};
use crate::{Cause, Header};

#[derive(Debug)]
pub(crate) struct Destination {
    pub index: usize,
    pub topic: String,
    pub max_bytes: usize,
    pub max_ahead: i64,
    pub max_behind: i64,
    pub needs_key: bool,
}

impl Destination {
    /// Gives the size that the record takes.
    #[inline]
    pub fn check_size(&self, payload: usize, headers: &[Header<'_>]) -> Result<usize> {
        let (size, topic, limit) = (Self::framed_size(payload, headers), &self.topic, self.max_bytes);
        if size > limit {
            return Err(Fault::bad(Cause::public(format_args!(
                "a record of {size} bytes is too large for {topic}, which takes {limit}; raise its max.message.bytes"
            ))));
        }
        Ok(size)
    }

    /// The timestamp that is closest to this one among those that the topic takes.
    pub fn nearest_time(&self, timestamp: i64, now: i64) -> i64 {
        timestamp.max(now.saturating_sub(self.max_behind)).min(now.saturating_add(self.max_ahead))
    }

    /// At least what a record takes in a batch of its own.
    pub fn framed_size(payload: usize, headers: &[Header<'_>]) -> usize {
        const BATCH_AND_RECORD: usize = 100;
        const HEADER: usize = 10;
        let header = |(name, value): &Header<'_>| HEADER + name.len() + value.map_or(0, <[u8]>::len);
        BATCH_AND_RECORD + payload + headers.iter().map(header).sum::<usize>()
    }
}
