//! The two kinds of stored value that wrap a user's bytes, in Kafka Streams' layouts.

use weir_plan::Side;

use crate::Header;
use crate::record::MAX_TIMESTAMP;
use crate::wire::{Reader, put_headers, put_length, put_sized};

/// A window's result that waits for the window to close, as in the buffer of `suppress`.
pub(crate) struct BufferedResult<'a> {
    pub timestamp: i64,
    pub headers: Vec<Header<'a>>,
    pub value: Option<&'a [u8]>,
}

/// The record that a message came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub topic: &'a str,
    pub partition: u32,
    pub offset: i64,
}

impl<'a> BufferedResult<'a> {
    /// Only Kafka Streams reads `origin`, `old` and `end`.
    pub fn to_bytes(&self, origin: Origin<'_>, old: Option<&[u8]>, end: i64) -> Vec<u8> {
        let mut out = Vec::with_capacity(64 + origin.topic.len() + 2 * self.value.map_or(0, <[u8]>::len));
        out.extend(self.timestamp.to_be_bytes());
        out.extend(origin.offset.to_be_bytes());
        put_sized(&mut out, Some(origin.topic.as_bytes()));
        out.extend(origin.partition.to_be_bytes());
        put_length(&mut out, self.headers.len());
        put_headers(&mut out, &self.headers);
        // A window is emitted once, so nothing was emitted prior to it.
        put_sized(&mut out, None);
        put_sized(&mut out, old);
        put_sized(&mut out, self.value);
        out.extend(end.to_be_bytes());
        out
    }

    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let timestamp = reader.long()?.clamp(0, MAX_TIMESTAMP);
        let _origin = (reader.long()?, reader.sized()?, reader.int()?);
        let headers = (0..reader.int()?).map(|_| reader.header()).collect::<Option<_>>()?;
        let _prior_and_old = (reader.sized()?, reader.sized()?);
        Some(Self { timestamp, headers, value: reader.sized()? })
    }
}

/// The byte that stands for a side of a join.
pub(crate) fn lane(side: Side) -> u8 {
    u8::from(side == Side::Left)
}

/// The values of one side, key and timestamp that have found no match.
pub(crate) fn unmatched_list(side: Side, values: &[&[u8]]) -> Vec<u8> {
    let mut out = vec![1];
    put_length(&mut out, values.len());
    for value in values {
        put_length(&mut out, value.len() + 1);
        out.push(lane(side));
        out.extend_from_slice(value);
    }
    out
}

pub(crate) fn unmatched_values(list: &[u8]) -> Option<Vec<&[u8]>> {
    let mut reader = Reader(list.strip_prefix(&[1])?);
    (0..reader.int()?).map(|_| reader.sized()??.get(1..)).collect()
}
