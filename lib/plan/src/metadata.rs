//! The metadata of a committed offset, in Kafka Streams' layout: a partition's time, and named numbers.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{Buf, BufMut};

/// The time of a partition that has had no record.
pub const UNSET: i64 = -1;
/// Leaves room to add a few windows' lengths without overflow.
pub const MAX_TIMESTAMP: i64 = 1 << 62;

const VERSION: u8 = 2;

/// A broker takes 4096 bytes of Base64.
const MAX_BYTES: usize = 3072;
const HEAD_BYTES: usize = 13;

#[derive(Debug, PartialEq, Eq)]
pub struct Metadata {
    pub time: i64,
    pub numbers: BTreeMap<String, i64>,
}

impl Metadata {
    /// The bytes that a number of this name takes.
    pub fn size(name: impl AsRef<str>) -> usize {
        12 + name.as_ref().len()
    }

    /// As in Kafka Streams, what cannot be read means that nothing is known.
    pub fn parse(text: &str) -> Self {
        let parsed = STANDARD.decode(text).ok().and_then(|bytes| Self::from_bytes(&bytes));
        parsed.unwrap_or(Self { time: UNSET, numbers: BTreeMap::new() })
    }

    fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        bytes.try_get_u8().ok().filter(|version| (1..=VERSION).contains(version))?;
        let time = bytes.try_get_i64().ok()?.clamp(UNSET, MAX_TIMESTAMP);
        let entries = (0..bytes.try_get_i32().unwrap_or(0)).map(|_| {
            let length = usize::try_from(bytes.try_get_i32().ok()?).ok()?;
            let name = String::from_utf8_lossy(bytes.split_off(..length)?).into_owned();
            Some((name, bytes.try_get_i64().ok()?.clamp(UNSET, MAX_TIMESTAMP)))
        });
        Some(Self { time, numbers: entries.collect::<Option<_>>()? })
    }

    /// With as many of the `optional` numbers as leave `reserved` bytes free.
    pub fn text_within_limit(
        time: i64,
        mut numbers: BTreeMap<String, i64>,
        optional: impl Iterator<Item = (String, i64)>,
        reserved: usize,
    ) -> String {
        let mut used = HEAD_BYTES + reserved + numbers.keys().map(Self::size).sum::<usize>();
        numbers.extend(optional.take_while(|(name, _)| {
            used += Self::size(name);
            used <= MAX_BYTES
        }));
        Self::text(time, &numbers)
    }

    pub fn into_text(self) -> String {
        Self::text(self.time, &self.numbers)
    }

    fn text(time: i64, numbers: &BTreeMap<String, i64>) -> String {
        let mut bytes = vec![VERSION];
        bytes.put_i64(time);
        if !numbers.is_empty() {
            bytes.put_uint(numbers.len() as u64, 4);
        }
        for (name, number) in numbers {
            bytes.put_uint(name.len() as u64, 4);
            bytes.put_slice(name.as_bytes());
            bytes.put_i64(*number);
        }
        STANDARD.encode(bytes)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("AgAAAAAAAAPo", &[])]
    #[case("AgAAAAAAAAPoAAAAAQAAAAFzAAAAAAAAA4Q=", &[("s", 900)])]
    fn metadata_reads_and_writes_as_in_java(#[case] text: &str, #[case] numbers: &[(&str, i64)]) {
        let numbers = numbers.iter().map(|(name, number)| (name.to_string(), *number)).collect();
        assert_eq!(Metadata::text(1000, &numbers), text);
        assert_eq!(Metadata::parse(text), Metadata { time: 1000, numbers });
    }

    #[rstest]
    fn unreadable_metadata_means_no_time(
        #[values("", "not base64", "Ag==", "CQAAAAAAAAPo", "AgAAAAAAAAPof////w==")] text: &str,
    ) {
        assert_eq!(Metadata::parse(text).time, UNSET);
    }
}
