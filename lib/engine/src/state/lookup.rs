//! Which of a store's entries a reader outside the engine has asked for, and where they lie.

use std::ops::RangeInclusive;

use weir_plan::{StoreKind, WindowKind, Windows};

use super::codec::StoreCodec;
use super::keys;
use super::keys::ROWS;
use crate::record::MAX_TIMESTAMP;
use crate::store::KeyBuf;
use crate::wire::Reader;

/// With more windows than this, a walk is cheaper than asking for each.
const MAX_EXACT: i64 = 256;

/// `from <= key < to`, by bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyRange {
    pub from: Vec<u8>,
    pub to: Option<Vec<u8>>,
}

impl KeyRange {
    pub fn prefix(prefix: Vec<u8>) -> Self {
        let last = prefix.iter().rposition(|byte| *byte < u8::MAX);
        Self { to: last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat()), from: prefix }
    }

    fn contains(&self, key: &[u8]) -> bool {
        *self.from <= *key && self.to.as_deref().is_none_or(|to| key < to)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keys {
    One(Vec<u8>),
    Within(Vec<KeyRange>),
}

impl Keys {
    pub fn contains(&self, key: &[u8]) -> bool {
        match self {
            Self::One(one) => one == key,
            Self::Within(ranges) => ranges.iter().any(|range| range.contains(key)),
        }
    }

    /// The least of them that is not below `key`.
    fn first_from<'a>(&'a self, key: &'a [u8]) -> Option<&'a [u8]> {
        match self {
            Self::One(one) => (key <= one.as_slice()).then_some(one),
            Self::Within(ranges) => {
                let first =
                    |range: &'a KeyRange| Some(key.max(&range.from)).filter(|key| range.contains(key));
                ranges.iter().filter_map(first).min()
            }
        }
    }
}

/// A window's start and end.
type Span = (i64, i64);

/// A stored entry, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found<'a> {
    pub key: &'a [u8],
    pub window: Option<Span>,
    pub timestamp: i64,
    pub value: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// The key comes after this prefix.
    Plain(&'static [u8]),
    Hopping {
        size: i64,
        advance: i64,
    },
    Sliding {
        size: i64,
    },
    Session,
}

#[derive(Clone, Debug)]
pub struct Lookup {
    codec: StoreCodec,
    layout: Layout,
    keys: Keys,
    since: i64,
    until: i64,
}

impl Lookup {
    /// It takes the windows that overlap `times`. A store that only serves its step's inner workings has none.
    pub fn new(kind: StoreKind, keys: Keys, times: RangeInclusive<i64>) -> Option<Self> {
        let layout = match kind {
            StoreKind::KeyValue { ttl: None } => Layout::Plain(&[]),
            StoreKind::KeyValue { .. } => Layout::Plain(&[ROWS]),
            StoreKind::Windowed(Windows { kind, .. }) => match kind {
                WindowKind::Hopping { size, advance } => Layout::Hopping { size, advance },
                WindowKind::Sliding { size } => Layout::Sliding { size },
                WindowKind::Session { .. } => Layout::Session,
            },
            _ => return None,
        };
        let (since, until) = (*times.start().max(&0), *times.end().min(&MAX_TIMESTAMP));
        Some(Self { codec: StoreCodec::new(kind), layout, keys, since, until })
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Whether the store's write sets are sorted.
    pub fn ordered(&self) -> bool {
        self.codec.ordered()
    }

    /// Every stored key that it could select, ascending, if they are few and known beforehand.
    pub fn exact(&self) -> Option<Vec<KeyBuf>> {
        let Keys::One(key) = &self.keys else { return None };
        match self.layout {
            Layout::Plain(prefix) => Some(vec![keys::concat(&[prefix, key])]),
            Layout::Hopping { size, advance } => {
                let first = self.first_start(size - 1).saturating_add(advance - 1) / advance;
                let last = self.until.div_euclid(advance);
                let stored = |index| keys::by_start(index * advance, key);
                (last.saturating_sub(first) < MAX_EXACT).then(|| (first..=last).map(stored).collect())
            }
            Layout::Sliding { .. } | Layout::Session => None,
        }
    }

    pub fn selects(&self, stored: &[u8]) -> bool {
        let is_open_ended = i64::from(matches!(self.layout, Layout::Hopping { .. }));
        let overlaps = |(start, end): (i64, i64)| start <= self.until && end - is_open_ended >= self.since;
        self.split(stored).is_some_and(|(key, window)| window.is_none_or(overlaps) && self.keys.contains(key))
    }

    /// For a key that it does not select: a greater one, with nothing selected in between. `None` if
    /// nothing is selected beyond it at all.
    pub fn skip_from(&self, stored: &[u8]) -> Option<KeyBuf> {
        let leap = match self.layout {
            Layout::Plain([]) if stored.starts_with(keys::STAGED) => {
                KeyBuf::from_slice(self.keys.first_from(&KeyRange::prefix(keys::STAGED.to_vec()).to?)?)
            }
            Layout::Plain(prefix) => {
                let key = stored.strip_prefix(prefix).or((stored < prefix).then_some(&[]))?;
                keys::concat(&[prefix, self.keys.first_from(key)?])
            }
            Layout::Hopping { size, .. } => {
                let (mut reader, least) = (Reader(stored), self.keys.first_from(&[])?);
                let (start, first) = (reader.long().unwrap_or(-1), self.first_start(size - 1));
                let (start, key) = match self.keys.first_from(reader.0) {
                    _ if start < first => (first, least),
                    Some(key) => (start, key),
                    None => (start.checked_add(1)?, least),
                };
                (start <= self.until).then(|| keys::by_start(start, key))?
            }
            Layout::Sliding { size } => self.leap_in_segments(stored, self.first_start(size), self.until)?,
            // Sessions lie by their end, and any later one may have started in time.
            Layout::Session => self.leap_in_segments(stored, self.since, i64::MAX)?,
        };
        Some(if *leap > *stored { leap } else { keys::concat(&[stored, &[0]]) })
    }

    pub fn found<'a>(&self, stored: &'a [u8], row: &'a [u8]) -> Option<Found<'a>> {
        let ((key, window), mut row) = (self.split(stored)?, Reader(row));
        Some(Found { key, window, timestamp: row.long()?, value: row.0 })
    }

    fn first_start(&self, reach: i64) -> i64 {
        (self.since - reach).max(0)
    }

    /// Keys lie by their length first, so only a single key can be leapt to.
    fn leap_in_segments(&self, stored: &[u8], first: i64, last: i64) -> Option<KeyBuf> {
        let segment = Reader(stored).long().unwrap_or(0).max(self.codec.segment_of(first));
        if segment > last {
            return None;
        }
        let Keys::One(key) = &self.keys else { return Some(keys::concat(&[&segment.to_be_bytes()])) };
        let own = keys::segmented(segment, key, first, &[]);
        let is_past = *stored > *keys::segmented(segment, key, last, &[u8::MAX]);
        Some(if is_past {
            keys::segmented(segment.checked_add(self.codec.segment)?, key, first, &[])
        } else {
            own
        })
    }

    fn split<'a>(&self, stored: &'a [u8]) -> Option<(&'a [u8], Option<Span>)> {
        let row_key = match self.layout {
            Layout::Plain([ROWS]) if keys::is_earlier(stored) => return None,
            Layout::Plain([]) if stored.starts_with(keys::STAGED) => return None,
            Layout::Plain(prefix) => stored.strip_prefix(prefix)?,
            Layout::Hopping { .. } | Layout::Sliding { .. } | Layout::Session => stored,
        };
        let (key, window) = self.codec.split_row_key(row_key)?;
        Some((key, window.map(|window| (window.start, window.end))))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use rstest::rstest;

    use super::*;
    use crate::{Record, WriteSet};

    const STEP: i64 = 20_000;

    fn windowed(kind: WindowKind) -> StoreKind {
        StoreKind::Windowed(Windows { kind, grace: 0, earlier: None })
    }

    /// A changelog record's key, its window, and the last instant that the window holds.
    fn logged(kind: StoreKind, key: &[u8], start: i64, length: i64) -> (Vec<u8>, Option<(i64, i64)>, i64) {
        let StoreKind::Windowed(windows) = kind else { return (key.to_vec(), None, 0) };
        let timed = [key, &start.to_be_bytes(), &[0; 4]].concat();
        match windows.kind {
            WindowKind::Hopping { size, .. } => (timed, Some((start, start + size)), start + size - 1),
            WindowKind::Sliding { size } => (timed, Some((start, start + size)), start + size),
            WindowKind::Session { .. } => {
                let end = start + length;
                ([key, &end.to_be_bytes(), &start.to_be_bytes()].concat(), Some((start, end)), end)
            }
        }
    }

    #[rstest]
    #[case(StoreKind::KeyValue { ttl: None })]
    #[case(StoreKind::KeyValue { ttl: Some(5) })]
    #[case(windowed(WindowKind::Hopping { size: 3 * STEP, advance: STEP }))]
    #[case(windowed(WindowKind::Sliding { size: 2 * STEP }))]
    #[case(windowed(WindowKind::Session { gap: STEP }))]
    fn a_walk_finds_just_what_was_asked_for(#[case] kind: StoreKind) {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut keys = random.fork();
            let mut key =
                || (0..keys.usize(0..3)).map(|_| [0, 2, 255][keys.usize(0..3)]).collect::<Vec<u8>>();
            let asked = match seed % 3 {
                0 => Keys::One(key()),
                1 => Keys::Within(vec![KeyRange::prefix(key())]),
                _ => Keys::Within(vec![
                    KeyRange { from: key(), to: Some(key()) },
                    KeyRange { from: key(), to: None },
                ]),
            };
            let since = random.i64(-1..10) * STEP + random.i64(-1..=1);
            let until = if seed % 5 == 0 { i64::MAX } else { since + random.i64(0..6) * STEP };
            let (mut writes, mut want) = (WriteSet::new(true), BTreeSet::new());
            for _ in 0..40 {
                let key = key();
                let (bytes, window, last) =
                    logged(kind, &key, random.i64(0..12) * STEP, random.i64(0..5) * STEP);
                let record =
                    Record { key: Some(&bytes), value: Some(b"v"), timestamp: 7, ..Default::default() };
                StoreCodec::new(kind).restore(&record, &mut writes).unwrap();
                if asked.contains(&key) && window.is_none_or(|(start, _)| start <= until && last >= since) {
                    want.insert((key, window));
                }
            }
            let stored: BTreeMap<_, _> =
                writes.iter().map(|(key, row)| (key.to_vec(), row.unwrap())).collect();
            let lookup = Lookup::new(kind, asked, since..=until).unwrap();
            let describe = |(key, row): (&Vec<u8>, &&crate::Blob)| {
                let found = lookup.found(key, row).unwrap();
                assert_eq!((found.timestamp, found.value), (7, b"v".as_slice()));
                (found.key.to_vec(), found.window)
            };

            let (mut walked, mut from) = (BTreeSet::new(), Some(Vec::new()));
            while let Some((key, row)) = from.and_then(|from| stored.range(from..).next()) {
                from = if lookup.selects(key) {
                    walked.insert(describe((key, row)));
                    Some([key.as_slice(), &[0]].concat())
                } else {
                    lookup.skip_from(key).map(|next| next.to_vec())
                };
            }
            assert_eq!(walked, want, "seed {seed}");
            if let Some(exact) = lookup.exact() {
                let found = exact.iter().filter_map(|key| stored.get_key_value(key.as_slice()));
                assert_eq!(found.map(describe).collect::<BTreeSet<_>>(), want, "seed {seed}");
            }
        }
    }

    #[rstest]
    #[case(&[], None)]
    #[case(&[255, 255], None)]
    #[case(&[1, 255], Some(vec![2]))]
    #[case(&[1, 7], Some(vec![1, 8]))]
    fn a_prefix_ends_before_the_first_key_without_it(#[case] prefix: &[u8], #[case] to: Option<Vec<u8>>) {
        assert_eq!(KeyRange::prefix(prefix.to_vec()).to, to);
    }
}
