//! How entries are laid out in a store. Keys that expire together share a prefix of time.
//!
//! | store | key |
//! |---|---|
//! | key-value | key |
//! | a result that is being computed again | `STAGED`, the number of the recomputation, key |
//! | with a time to live | `ROWS`, key; and for each row the queue entry: lane 0, timestamp, key |
//! | tumbling, hopping | start, key |
//! | sliding | segment, length, key, start |
//! | session | segment, length, key, end, start |
//! | join side | segment, length, key, timestamp, sequence |
//! | final results | lane 0, end, the key as a sink writes it |
//! | unmatched records | the side as the lane, timestamp, key |
//! | timers | the clock as the lane, time, key |
//!
//! Times are never negative, so their bytes sort as they do.

use crate::Blob;
use crate::fault::{Fault, Result};
use crate::store::KeyBuf;
use crate::wire::Reader;

/// Comes after the lanes of a queue.
pub(crate) const ROWS: u8 = 2;

#[inline]
pub(crate) fn concat(parts: &[&[u8]]) -> KeyBuf {
    let mut key = KeyBuf::new();
    parts.iter().for_each(|part| key.extend_from_slice(part));
    key
}

#[inline]
pub(crate) fn by_start(start: i64, key: &[u8]) -> KeyBuf {
    concat(&[&start.to_be_bytes(), key])
}

pub(crate) fn queued(lane: u8, time: i64, rest: &[u8]) -> KeyBuf {
    concat(&[&[lane], &time.to_be_bytes(), rest])
}

const EARLIER: &[u8] = b"\xffweir-earlier";

/// The key of a dedupe's row for an identity's earlier record. No two that were let through lie in one period.
pub(crate) fn earlier(identity: &[u8], period: i64) -> KeyBuf {
    concat(&[identity, EARLIER, &period.to_be_bytes()])
}

pub(super) fn is_earlier(key: &[u8]) -> bool {
    key.split_last_chunk::<8>().is_some_and(|(rest, _)| rest.ends_with(EARLIER))
}

pub(crate) const STAGED: &[u8] = b"\xffweir-staged";

pub(crate) fn staged(number: u64) -> KeyBuf {
    concat(&[STAGED, &number.to_be_bytes()])
}

/// The lane, the time and the rest.
pub(crate) fn split_queued(key: &[u8]) -> Option<(u8, i64, &[u8])> {
    let mut reader = Reader(key);
    Some((reader.byte()?, reader.long()?, reader.0))
}

pub(super) fn segmented(segment: i64, key: &[u8], time: i64, tail: &[u8]) -> KeyBuf {
    concat(&[&segment.to_be_bytes(), &(key.len() as u32).to_be_bytes(), key, &time.to_be_bytes(), tail])
}

/// The key, and what follows it.
pub(super) fn split_segmented(stored: &[u8]) -> Option<(&[u8], Reader<'_>)> {
    let mut reader = Reader(stored.get(8..)?);
    Some((reader.sized()??, reader))
}

/// A stored value: a timestamp, and then the value of its changelog record.
#[derive(Clone, Debug)]
pub(crate) struct Row(Blob);

impl Row {
    #[inline]
    pub fn new(timestamp: i64, value: &[u8]) -> Self {
        // A count or a sum is put together in registers.
        if let Ok(long) = value.try_into() {
            let both = u128::from(timestamp.cast_unsigned()) << 64 | u128::from(u64::from_be_bytes(long));
            return Self(Blob::from_buf(both.to_be_bytes()));
        }
        let mut blob = Blob::with_capacity(8 + value.len());
        blob.extend_from_slice(&timestamp.to_be_bytes());
        blob.extend_from_slice(value);
        Self(blob)
    }

    #[inline]
    pub fn parse(blob: Blob) -> Result<Self> {
        if blob.len() < 8 { Err(Fault::corrupt("a stored value")) } else { Ok(Self(blob)) }
    }

    #[inline]
    pub fn timestamp(&self) -> i64 {
        Reader(&self.0).long().unwrap_or_default()
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.0[8..]
    }

    #[inline]
    pub fn into_blob(self) -> Blob {
        self.0
    }
}
