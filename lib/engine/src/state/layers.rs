//! One store as its task sees it: the open writes, over those being committed, over the committed ones.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::codec::StoreCodec;
use super::keys;
use super::keys::Row;
use crate::fault::{Fault, Result};
use crate::record::MAX_TIMESTAMP;
use crate::wire::Reader;
use crate::{Blob, Store, StoreError, Visit, WriteSet};

pub(crate) struct LayeredStore {
    pub(super) open: WriteSet,
    /// The oldest first.
    pub(super) committing: VecDeque<Arc<WriteSet>>,
    committed: Arc<dyn Store>,
    codec: StoreCodec,
}

/// An entry of one key in a store of segments.
pub(crate) struct TimedRow {
    pub time: i64,
    /// A session's start.
    pub start: Option<i64>,
    pub row: Row,
}

impl LayeredStore {
    pub(super) fn new(committed: Arc<dyn Store>, codec: StoreCodec) -> Self {
        Self { open: WriteSet::new(codec.ordered()), committing: VecDeque::new(), committed, codec }
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Option<Row>> {
        let written =
            self.open.get(key).or_else(|| self.committing.iter().rev().find_map(|set| set.get(key)));
        let blob = match written {
            Some(write) => write.map(|blob| Blob::from_slice(blob)),
            None => self.committed.get(key)?,
        };
        blob.map(Row::parse).transpose()
    }

    /// The row of a key-value store.
    #[inline]
    pub fn row(&self, key: &[u8]) -> Result<Option<Row>> {
        match self.codec.ttl() {
            None => self.get(key),
            Some(_) => self.get(&keys::concat(&[&[keys::ROWS], key])),
        }
    }

    pub fn scan(&self, from: &[u8], to: Option<&[u8]>, visit: &mut Visit<'_>) -> Result<()> {
        Ok(self
            .open
            .scan_over(from, to, visit, |visit| self.scan_under(self.committing.len(), from, to, visit))?)
    }

    fn scan_under(
        &self,
        depth: usize,
        from: &[u8],
        to: Option<&[u8]>,
        visit: &mut Visit<'_>,
    ) -> std::result::Result<(), StoreError> {
        let Some(top) = depth.checked_sub(1) else { return self.committed.scan(from, to, visit) };
        self.committing[top].scan_over(from, to, visit, |visit| self.scan_under(top, from, to, visit))
    }

    /// The keys of the records behind some of the committed entries.
    pub fn some_record_keys(&self, most: usize) -> Result<Vec<Vec<u8>>> {
        let (mut found, mut left) = (Vec::new(), most);
        let visit: &mut Visit<'_> = &mut |stored, _| {
            found.extend(self.codec.record_key(stored).map(<[u8]>::to_vec));
            left -= 1;
            if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        match self.codec.ttl() {
            Some(_) => self.committed.scan(&[keys::ROWS], None, visit)?,
            None => self.committed.sample(visit)?,
        }
        Ok(found)
    }

    /// A key's entries with `first <= time <= last`, in ascending order.
    pub fn between(&self, key: &[u8], first: i64, last: i64) -> Result<Vec<TimedRow>> {
        let first = first.max(0);
        let mut found = Vec::new();
        let mut segment = self.codec.segment_of(first);
        while first <= last && segment <= last {
            let (from, to) =
                (keys::segmented(segment, key, first, &[]), keys::segmented(segment, key, last + 1, &[]));
            self.scan(&from, Some(&to), &mut |stored, value| {
                found.push(timed(stored, value));
                ControlFlow::Continue(())
            })?;
            segment += self.codec.segment;
        }
        found.into_iter().collect()
    }

    /// Of a store whose entries lie in segments: the end of the last one.
    pub(super) fn extent(&self) -> Result<Option<i64>> {
        let Some(length) = self.codec.segment_length() else { return Ok(None) };
        Ok(self.last_prefix(MAX_TIMESTAMP)?.map(|segment| segment + length - 1))
    }

    /// The stream time that the entries show, but for those ahead of the wall clock. The latest record is among
    /// those of the last window or segment.
    pub(super) fn latest_time(&self, now: i64) -> Result<Option<i64>> {
        let Some(last) = self.last_prefix(now)? else { return Ok(None) };
        let mut latest = None;
        self.scan(&last.to_be_bytes(), Some(&(last + 1).to_be_bytes()), &mut |stored, value| {
            // A session's timestamp is that of the record that last joined it, which may be before its end.
            let end = self.codec.holds_sessions().then(|| timed(stored, value).ok()).flatten();
            let times = Reader(value).long().into_iter().chain(end.map(|entry| entry.time));
            latest = latest.max(times.filter(|time| *time <= now).max());
            ControlFlow::Continue(())
        })?;
        Ok(latest)
    }

    /// The latest time, up to `limit`, with which a key begins.
    fn last_prefix(&self, limit: i64) -> Result<Option<i64>> {
        let limit = limit.clamp(0, MAX_TIMESTAMP) + 1;
        let has_from = |time: i64| {
            let mut any = false;
            self.scan(&time.to_be_bytes(), Some(&limit.to_be_bytes()), &mut |_, _| {
                any = true;
                ControlFlow::Break(())
            })?;
            Ok::<_, Box<Fault>>(any)
        };
        if !has_from(0)? {
            return Ok(None);
        }
        let (mut last, mut beyond) = (0, limit);
        while beyond - last > 1 {
            let middle = last.midpoint(beyond);
            *if has_from(middle)? { &mut last } else { &mut beyond } = middle;
        }
        Ok(Some(last))
    }
}

fn timed(stored: &[u8], value: &[u8]) -> Result<TimedRow> {
    let times = keys::split_segmented(stored).and_then(|(_, mut rest)| Some((rest.long()?, rest.long())));
    let (time, start) = times.ok_or_else(|| Fault::corrupt("a stored key"))?;
    Ok(TimedRow { time, start, row: Row::parse(Blob::from_slice(value))? })
}
