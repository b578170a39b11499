//! Between a store's entries and Kafka Streams' changelog records.

use weir_plan::{StoreKind, WindowKind, Windows};

use super::keys;
use super::keys::{ROWS, Row};
use super::values::{BufferedResult, unmatched_values};
use crate::message::Window;
use crate::record::MAX_TIMESTAMP;
use crate::store::KeyBuf;
use crate::wire::Reader;
use crate::{Blob, Header, Record, WriteSet};

/// Shorter segments would only make more range deletes.
const MIN_SEGMENT_MS: i64 = 60_000;

/// Marks the layout of the results that wait for their window.
const WAITING_VERSION: Header<'static> = (b"v", Some(&[3]));

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the changelog's record at offset {offset} is not one of this kind of store; \
     give the step the window that the changelog was written with, or another store name"
)]
pub struct RestoreError {
    pub offset: i64,
}

/// A changelog record, but for its headers.
pub struct Logged {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
    pub timestamp: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct StoreCodec {
    pub(crate) kind: StoreKind,
    pub(super) segment: i64,
}

impl StoreCodec {
    pub(crate) fn new(kind: StoreKind) -> Self {
        let first = kind.earlier_grace().map_or(kind, |earlier| kind.with_grace(earlier.first));
        Self { kind, segment: first.retention().map_or(0, |retention| retention / 2).max(MIN_SEGMENT_MS) }
    }

    /// Set if its keys begin with a segment of time. Files with another length cannot be read.
    pub fn segment_length(&self) -> Option<i64> {
        (self.kind.retention().is_some() && self.ordered()).then_some(self.segment)
    }

    /// Whether the engine scans the store.
    pub fn ordered(&self) -> bool {
        !matches!(
            self.kind,
            StoreKind::KeyValue { ttl: None }
                | StoreKind::Windowed(Windows { kind: WindowKind::Hopping { .. }, .. })
        )
    }

    /// All keys below this are dead once stream time has reached `time`.
    pub fn expired_below(&self, time: i64) -> Option<Blob> {
        // A join keeps records that have stopped matching, to tell a record that it has missed one.
        let closed = if let StoreKind::JoinSide(window) = self.kind { window.span() } else { 0 };
        let segment =
            self.segment_of(time.min(MAX_TIMESTAMP).saturating_sub(self.kind.retention()? + closed));
        (segment > 0).then(|| Blob::from_slice(&segment.to_be_bytes()))
    }

    pub(crate) fn ttl(&self) -> Option<i64> {
        if let StoreKind::KeyValue { ttl } = self.kind { ttl } else { None }
    }

    pub(crate) fn holds_sessions(&self) -> bool {
        matches!(self.kind, StoreKind::Windowed(Windows { kind: WindowKind::Session { .. }, .. }))
    }

    pub(super) fn segment_of(&self, time: i64) -> i64 {
        time.max(0) / self.segment * self.segment
    }

    pub(crate) fn segmented(&self, key: &[u8], time: i64, tail: &[u8]) -> KeyBuf {
        keys::segmented(self.segment_of(time), key, time, tail)
    }

    /// What a row of a table is found by: its key, with the window if it has one.
    pub(crate) fn row_key(&self, key: &[u8], window: Option<Window>) -> KeyBuf {
        let (StoreKind::Windowed(windows), Some(Window { start, end })) = (self.kind, window) else {
            return KeyBuf::from_slice(key);
        };
        match windows.kind {
            WindowKind::Hopping { .. } => keys::by_start(start, key),
            WindowKind::Sliding { .. } => self.segmented(key, start, &[]),
            WindowKind::Session { .. } => self.segmented(key, end, &start.to_be_bytes()),
        }
    }

    pub(crate) fn split_row_key<'a>(&self, row_key: &'a [u8]) -> Option<(&'a [u8], Option<Window>)> {
        let StoreKind::Windowed(windows) = self.kind else { return Some((row_key, None)) };
        let (key, start, end) = match windows.kind {
            WindowKind::Hopping { size, .. } => {
                let mut reader = Reader(row_key);
                let start = reader.long()?;
                (reader.0, start, start.checked_add(size)?)
            }
            WindowKind::Sliding { size } => {
                let (key, mut rest) = keys::split_segmented(row_key)?;
                let start = rest.long()?;
                (key, start, start.checked_add(size)?)
            }
            WindowKind::Session { .. } => {
                let (key, mut rest) = keys::split_segmented(row_key)?;
                let end = rest.long()?;
                (key, rest.long()?, end)
            }
        };
        Some((key, Some(Window { start, end })))
    }

    /// The key of the record that an entry is about, unless it only serves its step's inner workings.
    pub fn record_key<'a>(&self, stored: &'a [u8]) -> Option<&'a [u8]> {
        match self.kind {
            StoreKind::KeyValue { ttl: None } => Some(stored).filter(|_| !stored.starts_with(keys::STAGED)),
            StoreKind::KeyValue { .. } => stored.strip_prefix(&[ROWS]).filter(|_| !keys::is_earlier(stored)),
            StoreKind::Windowed(_) => Some(self.split_row_key(stored)?.0),
            StoreKind::JoinSide(_) => Some(keys::split_segmented(stored)?.0),
            StoreKind::Timers => Some(keys::split_queued(stored)?.2),
            StoreKind::Final(_) | StoreKind::Unmatched(_) => None,
        }
    }

    /// Turns one changelog record into writes. Like Kafka Streams, it passes over a null key.
    pub fn restore(&self, record: &Record<'_>, into: &mut WriteSet) -> Result<(), RestoreError> {
        let Some(key) = record.key else { return Ok(()) };
        let timestamp = record.timestamp.clamp(0, MAX_TIMESTAMP);
        let row = record.value.map(|value| Row::new(timestamp, value).into_blob());
        if self.kind == (StoreKind::KeyValue { ttl: None }) {
            into.insert(key, row);
            return Ok(());
        }
        let stored = self.store_key(key).filter(|_| self.fits(record));
        let stored = stored.ok_or(RestoreError { offset: record.offset })?;
        if self.ttl().is_some() && row.is_some() {
            // The row's earlier queue entry stays behind, and is passed over when it falls due.
            into.insert(&keys::queued(0, timestamp, key), Some(Row::new(timestamp, &[]).into_blob()));
        }
        into.insert(&stored, row);
        Ok(())
    }

    /// The record that restores this entry, unless it is one that is not logged.
    pub fn logged(&self, stored: &[u8], row: &[u8]) -> Option<Logged> {
        let mut row = Reader(row);
        let timestamp = row.long()?;
        Some(Logged { key: self.changelog_key(stored)?.to_vec(), value: Some(row.0.to_vec()), timestamp })
    }

    /// The key of the entry that a changelog's key stands for.
    pub fn entry_key(&self, logged: &[u8]) -> Option<Vec<u8>> {
        match self.kind {
            StoreKind::KeyValue { ttl: None } => Some(logged.to_vec()),
            _ => self.store_key(logged).map(|key| key.to_vec()),
        }
    }

    /// Whether `restore` looks at a record's headers.
    pub fn reads_headers(&self) -> bool {
        matches!(self.kind, StoreKind::Final(_))
    }

    fn fits(&self, record: &Record<'_>) -> bool {
        match (self.kind, record.value) {
            (StoreKind::Final(_), Some(value)) => {
                record.headers.contains(&WAITING_VERSION) && BufferedResult::parse(value).is_some()
            }
            (StoreKind::Unmatched(_), Some(value)) => unmatched_values(value).is_some(),
            _ => true,
        }
    }

    fn store_key(&self, logged: &[u8]) -> Option<KeyBuf> {
        match self.kind {
            StoreKind::KeyValue { .. } => Some(keys::concat(&[&[ROWS], logged])),
            StoreKind::Windowed(windows @ Windows { kind: WindowKind::Session { .. }, .. }) => {
                let (key, window) = split_windowed(windows, logged)?;
                Some(self.segmented(key, window.end, &window.start.to_be_bytes()))
            }
            StoreKind::Windowed(windows) => {
                let (key, Window { start, .. }) = split_windowed(windows, logged.strip_suffix(&[0; 4])?)?;
                match windows.kind {
                    WindowKind::Hopping { advance, .. } => {
                        (start.checked_rem(advance)? == 0).then(|| keys::by_start(start, key))
                    }
                    _ => Some(self.segmented(key, start, &[])),
                }
            }
            StoreKind::JoinSide(_) => {
                let (timed, sequence) = logged.split_last_chunk::<4>()?;
                let mut key = Reader(timed);
                let timestamp = valid(key.last_long()?)?;
                Some(self.segmented(key.0, timestamp, sequence))
            }
            StoreKind::Final(windows) => {
                Some(keys::queued(0, split_windowed(windows, logged)?.1.end, logged))
            }
            StoreKind::Unmatched(_) => {
                let mut key = Reader(logged);
                let (timestamp, side) = (valid(key.long()?)?, key.byte().filter(|side| *side <= 1)?);
                Some(keys::queued(side, timestamp, key.0))
            }
            StoreKind::Timers => {
                let (lane, time, _) = keys::split_queued(logged)?;
                (lane <= 1 && valid(time).is_some()).then(|| logged.into())
            }
        }
    }

    /// None for an entry that is not logged.
    #[inline]
    pub(super) fn changelog_key(&self, stored: &[u8]) -> Option<KeyBuf> {
        Some(match self.kind {
            StoreKind::KeyValue { ttl: None } | StoreKind::Timers => KeyBuf::from_slice(stored),
            StoreKind::KeyValue { .. } => KeyBuf::from_slice(stored.strip_prefix(&[ROWS])?),
            StoreKind::Windowed(Windows { kind: WindowKind::Hopping { .. }, .. }) => {
                let (start, key) = stored.split_at_checked(8)?;
                keys::concat(&[key, start, &[0; 4]])
            }
            StoreKind::Windowed(Windows { kind: WindowKind::Sliding { .. }, .. }) => {
                keys::concat(&[stored.get(12..)?, &[0; 4]])
            }
            StoreKind::Windowed(_) | StoreKind::JoinSide(_) => KeyBuf::from_slice(stored.get(12..)?),
            StoreKind::Final(_) => KeyBuf::from_slice(keys::split_queued(stored)?.2),
            StoreKind::Unmatched(_) => {
                let (side, timestamp, key) = keys::split_queued(stored)?;
                keys::concat(&[&timestamp.to_be_bytes(), &[side], key])
            }
        })
    }

    /// Of every record but a delete.
    pub fn changelog_headers(&self) -> &'static [Header<'static>] {
        if matches!(self.kind, StoreKind::Final(_)) { &[WAITING_VERSION] } else { &[] }
    }
}

/// Splits a key as a sink writes it.
pub(crate) fn split_windowed(windows: Windows, key: &[u8]) -> Option<(&[u8], Window)> {
    let mut key = Reader(key);
    let start = valid(key.last_long()?)?;
    let end = match windows.kind {
        WindowKind::Hopping { size, .. } | WindowKind::Sliding { size } => start.checked_add(size)?,
        WindowKind::Session { .. } => valid(key.last_long()?).filter(|end| *end >= start)?,
    };
    Some((key.0, Window { start, end }))
}

fn valid(time: i64) -> Option<i64> {
    (0..=MAX_TIMESTAMP).contains(&time).then_some(time)
}
