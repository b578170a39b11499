//! What the tracker knows of one partition.

use std::collections::BTreeMap;

use crate::Position;
use crate::metadata::Metadata;

/// One look at one partition. The end must have been read after every offset.
#[derive(Clone, Copy, Debug, Default)]
pub struct ObservedOffsets<'a> {
    pub committed: Option<&'a Position>,
    /// The high watermark.
    pub end: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Partition {
    pub committed: Option<Position>,
    pub numbers: BTreeMap<String, i64>,
    pub end: Option<i64>,
    /// When its offset or metadata last changed.
    pub moved_at: i64,
    /// Since when it has had nothing to read.
    quiet_since: Option<i64>,
}

impl Partition {
    pub fn has_committed(&self, offset: Option<i64>) -> bool {
        self.committed.as_ref().zip(offset).is_some_and(|(committed, offset)| committed.offset >= offset)
    }

    pub fn is_drained(&self) -> bool {
        self.quiet_since.is_some()
    }

    pub fn is_idle(&self, after: i64, now: i64) -> bool {
        self.quiet_since.is_some_and(|since| now - since >= after)
    }

    /// Tells whether anything has changed.
    pub fn update(&mut self, ObservedOffsets { committed, end }: ObservedOffsets<'_>, now: i64) -> bool {
        let has_moved = self.committed.as_ref() != committed;
        if has_moved {
            self.numbers = Metadata::parse(committed.map_or("", |position| &position.metadata)).numbers;
            (self.committed, self.moved_at) = (committed.cloned(), now);
        }
        let has_grown = std::mem::replace(&mut self.end, end) != end;
        let since = self.quiet_since.filter(|_| !has_grown).unwrap_or(now);
        self.quiet_since = self.has_committed(end).then_some(since);
        has_moved || has_grown
    }
}

pub(super) type Topics = BTreeMap<String, Vec<Partition>>;
