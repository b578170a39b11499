//! The metadata of a committed offset, in Kafka Streams' layout: a partition's time, and named numbers.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::record::MAX_TIMESTAMP;
use crate::state::UNSET;
use crate::wire::{Reader, put_length, put_sized};

const VERSION: u8 = 2;

/// A broker takes 4096 bytes of Base64.
const MAX_BYTES: usize = 3072;
const HEAD_BYTES: usize = 13;

fn size(name: impl AsRef<str>) -> usize {
    12 + name.as_ref().len()
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Metadata {
    pub time: i64,
    pub numbers: BTreeMap<String, i64>,
}

impl Metadata {
    /// As in Kafka Streams, what cannot be read means that nothing is known.
    pub fn parse(text: &str) -> Self {
        let parsed = STANDARD.decode(text).ok().and_then(|bytes| Self::from_bytes(&bytes));
        parsed.unwrap_or(Self { time: UNSET, numbers: BTreeMap::new() })
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        reader.byte().filter(|version| (1..=VERSION).contains(version))?;
        let time = reader.long()?.clamp(UNSET, MAX_TIMESTAMP);
        let entries = (0..reader.int().unwrap_or(0)).map(|_| {
            Some((
                String::from_utf8_lossy(reader.sized()??).into_owned(),
                reader.long()?.clamp(UNSET, MAX_TIMESTAMP),
            ))
        });
        Some(Self { time, numbers: entries.collect::<Option<_>>()? })
    }

    /// With as many of the `optional` numbers as there is room for.
    pub fn text_within_limit(
        time: i64,
        mut numbers: BTreeMap<String, i64>,
        optional: impl Iterator<Item = (String, i64)>,
    ) -> String {
        let mut used = HEAD_BYTES + numbers.keys().map(size).sum::<usize>();
        numbers.extend(optional.take_while(|(name, _)| {
            used += size(name);
            used <= MAX_BYTES
        }));
        Self::text(time, &numbers)
    }

    /// Adds all of these, or none.
    pub fn add_if_room(&mut self, more: Vec<(String, i64)>) {
        let names = self.numbers.keys().chain(more.iter().map(|(name, _)| name));
        if HEAD_BYTES + names.map(size).sum::<usize>() <= MAX_BYTES {
            self.numbers.extend(more);
        }
    }

    pub fn into_text(self) -> String {
        Self::text(self.time, &self.numbers)
    }

    fn text(time: i64, numbers: &BTreeMap<String, i64>) -> String {
        let mut bytes = vec![VERSION];
        bytes.extend(time.to_be_bytes());
        if !numbers.is_empty() {
            put_length(&mut bytes, numbers.len());
        }
        for (name, number) in numbers {
            put_sized(&mut bytes, Some(name.as_bytes()));
            bytes.extend(number.to_be_bytes());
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
