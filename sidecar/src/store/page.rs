//! A bounded part of a store, for a reader outside the engine.
//!
//! Each layer is read up to a limit, and says how far it got. The page ends where the first of
//! them stopped, so that no entry shows that a newer layer has replaced or deleted.

use std::{
    collections::{BTreeMap, BinaryHeap},
    ops::ControlFlow,
    time::Duration,
};

use weir_engine::{Blob, Lookup, WriteSet};

use super::ChangelogPosition;

/// How many entries a walk may pass over in one layer.
const MAX_PASSED: usize = 4096;

#[derive(Clone, Copy)]
pub struct PageBounds<'a> {
    /// A stored key.
    pub from: &'a [u8],
    pub entries: usize,
    /// The entry that goes over this is the last.
    pub bytes: usize,
}

pub struct StorePage {
    /// Stored keys and values, ascending.
    pub entries: Vec<(Blob, Blob)>,
    /// Where to go on, unless nothing more is selected.
    pub next: Option<Blob>,
    /// The entries are exactly those of this point in the changelog.
    pub marks: BTreeMap<u32, ChangelogPosition>,
    /// How long the engine was kept from the store.
    pub locked_for: Duration,
}

/// What one layer has of the selection, from the start of the bounds to `end`.
pub(super) struct LayerPage<'a> {
    lookup: &'a Lookup,
    bounds: PageBounds<'a>,
    /// `None` is a delete.
    writes: Vec<(Blob, Option<Blob>)>,
    end: Option<Blob>,
    bytes: usize,
    passed: usize,
}

/// Where a walk goes after an entry.
pub(super) enum Step {
    Next,
    Seek(Blob),
    Stop,
}

impl<'a> LayerPage<'a> {
    pub fn new(lookup: &'a Lookup, bounds: PageBounds<'a>) -> Self {
        Self { lookup, bounds, writes: Vec::new(), end: None, bytes: 0, passed: 0 }
    }

    /// Keys must come in ascending order.
    pub fn take(&mut self, key: &[u8], write: Option<&[u8]>) -> ControlFlow<()> {
        if self.writes.len() >= self.bounds.entries || self.bytes >= self.bounds.bytes {
            self.end = Some(Blob::from_slice(key));
            return ControlFlow::Break(());
        }
        self.bytes += key.len() + write.map_or(0, <[u8]>::len);
        self.writes.push((Blob::from_slice(key), write.map(Blob::from_slice)));
        ControlFlow::Continue(())
    }

    pub fn visit(&mut self, key: &[u8], write: Option<&[u8]>) -> Step {
        if self.lookup.selects(key) {
            return if self.take(key, write).is_break() { Step::Stop } else { Step::Next };
        }
        self.passed += 1;
        match self.lookup.skip_from(key).map(|next| Blob::from_slice(&next)) {
            Some(next) if self.passed < MAX_PASSED => Step::Seek(next),
            end => {
                self.end = end;
                Step::Stop
            }
        }
    }

    pub fn of_memory(mut self, writes: &WriteSet) -> Self {
        let PageBounds { from, entries, .. } = self.bounds;
        if let Some(exact) = self.lookup.exact() {
            let (lookup, keys) = (self.lookup, exact.iter().map(|key| key.as_slice()));
            self.take_written(keys.filter(|key| *key >= from && lookup.selects(key)), writes);
        } else if self.lookup.ordered() {
            let mut range = writes.range(from, None);
            while let Some((key, write)) = range.next() {
                match self.visit(key, write.map(Blob::as_slice)) {
                    Step::Next => {}
                    Step::Seek(next) => range = writes.range(&next, None),
                    Step::Stop => break,
                }
            }
        } else {
            // Sorting all of them would take many times as long.
            let mut least = BinaryHeap::new();
            for (key, _) in writes.iter() {
                let is_beyond = least.len() > entries && least.peek().is_some_and(|greatest| key > *greatest);
                if !is_beyond && key >= from && self.lookup.selects(key) {
                    least.push(key);
                    if least.len() > entries + 1 {
                        least.pop();
                    }
                }
            }
            self.take_written(least.into_sorted_vec().into_iter(), writes);
        }
        self
    }

    fn take_written<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>, writes: &WriteSet) {
        let mut written = keys.filter_map(|key| Some((key, writes.get(key)?)));
        let _ = written.try_for_each(|(key, write)| self.take(key, write.map(Blob::as_slice)));
    }

    pub fn has(&self, key: &[u8]) -> bool {
        self.writes.binary_search_by(|(written, _)| written.as_slice().cmp(key)).is_ok()
    }

    /// `layers` go from the oldest to the newest. Returns the entries, and where to go on.
    pub fn merge(mut self, layers: impl IntoIterator<Item = Self>) -> (Vec<(Blob, Blob)>, Option<Blob>) {
        let (mut writes, mut end) = (BTreeMap::new(), None);
        for layer in layers {
            writes.extend(layer.writes);
            end = end.into_iter().chain(layer.end).min();
        }
        let mut live = writes
            .iter()
            .take_while(|(key, _)| end.as_ref().is_none_or(|end| *key < end))
            .filter(|(_, write)| write.is_some());
        let _ = live.try_for_each(|(key, write)| self.take(key, write.as_deref()));
        (self.writes.into_iter().filter_map(|(key, write)| Some((key, write?))).collect(), self.end.or(end))
    }
}
