//! Records to produce, packed in one buffer.

use weir_crds::pipeline::Format;
use weir_plan::WindowSuffix;

use crate::Header;
use crate::wire::{Reader, put_headers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partition {
    Exact(u32),
    /// The partition is this modulo the topic's count.
    Hashed(u32),
    Any,
}

impl Partition {
    /// Where Kafka's Java producer sends a key.
    pub fn of(key: Option<&[u8]>) -> Self {
        key.map_or(Self::Any, |key| Self::Hashed(murmur2(key) & 0x7fff_ffff))
    }
}

pub(crate) fn murmur2(bytes: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (blocks, tail) = bytes.as_chunks();
    let mut hash = 0x9747_b28c ^ bytes.len() as u32;
    for block in blocks {
        let block = u32::from_le_bytes(*block).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (block ^ block >> 24).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        let block = tail.iter().rev().fold(0, |block, byte| block << 8 | u32::from(*byte));
        hash = (hash ^ block).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}

/// How to read a record's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub key: Format,
    pub value: Format,
    pub window: Option<WindowSuffix>,
}

impl Shape {
    pub(crate) const OPAQUE: Self = Self { key: Format::Bytes, value: Format::Bytes, window: None };
}

#[derive(Clone, Copy, Debug)]
pub struct Output<'a> {
    /// An index into `Program::destinations`.
    pub destination: usize,
    pub partition: Partition,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub shape: Shape,
    headers: &'a [u8],
}

impl<'a> Output<'a> {
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut reader = Reader(self.headers);
        std::iter::from_fn(move || reader.header())
    }
}

/// All of an output but its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    pub destination: usize,
    pub partition: Partition,
    pub timestamp: i64,
    pub shape: Shape,
}

#[derive(Debug)]
struct Entry {
    envelope: Envelope,
    key: Option<u32>,
    value: Option<u32>,
    /// Where its bytes end: the key, the value, and then the headers.
    end: usize,
}

#[derive(Debug, Default)]
pub struct Outputs {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

impl Outputs {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that its records take.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Output<'_>> {
        (0..self.len()).map(|position| self.at(position))
    }

    #[inline]
    pub(crate) fn at(&self, position: usize) -> Output<'_> {
        let entry = &self.entries[position];
        let start = position.checked_sub(1).map_or(0, |before| self.entries[before].end);
        let mut rest = &self.bytes[start..entry.end];
        let mut take = |length: Option<u32>| rest.split_off(..length? as usize);
        let (key, value) = (take(entry.key), take(entry.value));
        let Envelope { destination, partition, timestamp, shape } = entry.envelope;
        Output { destination, partition, timestamp, key, value, shape, headers: rest }
    }

    /// The caller has checked the sizes.
    #[inline]
    pub(crate) fn push(
        &mut self,
        envelope: Envelope,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) {
        self.push_with(
            envelope,
            key,
            value.map(|value| |out: &mut Vec<u8>| out.extend_from_slice(value)),
            headers,
        );
    }

    /// `value` appends its bytes in place.
    #[inline]
    pub(crate) fn push_with(
        &mut self,
        envelope: Envelope,
        key: Option<&[u8]>,
        value: Option<impl FnOnce(&mut Vec<u8>)>,
        headers: &[Header<'_>],
    ) {
        self.bytes.extend_from_slice(key.unwrap_or_default());
        let start = self.bytes.len();
        let value = value.map(|append| {
            append(&mut self.bytes);
            (self.bytes.len() - start) as u32
        });
        put_headers(&mut self.bytes, headers);
        self.entries.push(Entry {
            envelope,
            key: key.map(|key| key.len() as u32),
            value,
            end: self.bytes.len(),
        });
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
        self.bytes.truncate(self.entries.last().map_or(0, |entry| entry.end));
    }

    /// Takes the records, and leaves room for as many again.
    pub(crate) fn renew(&mut self) -> Self {
        // With no room to spare, every other batch would be copied as it outgrew the last.
        let room = |used: usize| used + used / 4;
        let next = Self {
            entries: Vec::with_capacity(room(self.len())),
            bytes: Vec::with_capacity(room(self.bytes.len())),
        };
        std::mem::replace(self, next)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("21", -973_932_308)]
    #[case("foobar", -790_332_482)]
    #[case("abc", 479_470_107)]
    #[case("a-little-bit-long-string", -985_981_536)]
    #[case("", 275_646_681)]
    fn a_key_hashes_as_in_java(#[case] key: &str, #[case] hash: i32) {
        assert_eq!(murmur2(key.as_bytes()).cast_signed(), hash);
    }
}
