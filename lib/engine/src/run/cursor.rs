//! Where a task stands in the scans of a recomputation.
//!
//! Invariant: a key below the cursor has been visited, and its updates take their usual way. One at or above it will be
//! visited if it is in a store by then. So whoever withholds its update, or stages one, notes the key.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use crate::fault::Result;
use crate::graph::orders::{Scan, Work};
use crate::state::{State, keys};
use crate::{Blob, KeyRange};

/// Keys are read this many at once, since each read sorts the store's latest writes.
const PAGE_KEYS: usize = if cfg!(test) { 3 } else { 16_384 };
const PAGE_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Cursor {
    /// The scan under way. Those before it are done.
    pub scan: usize,
    /// Of all scans so far.
    pub rows: i64,
    next: Blob,
    page: BTreeSet<Blob>,
    reach: PageEnd,
}

/// The page has all keys from the cursor up to here.
#[derive(Clone, Debug, Default)]
enum PageEnd {
    #[default]
    Nothing,
    Below(Blob),
    End,
}

impl Cursor {
    pub fn at(scan: usize, rows: i64) -> Self {
        Self { scan, rows, ..Self::default() }
    }

    pub fn has_begun(&self) -> bool {
        !self.next.is_empty()
    }

    #[inline]
    pub fn is_ahead(&self, scan: usize, key: &[u8]) -> bool {
        scan > self.scan || (scan == self.scan && *key >= *self.next)
    }

    pub fn note(&mut self, scan: usize, key: &[u8]) {
        let is_in_reach = match &self.reach {
            PageEnd::Nothing => false,
            PageEnd::Below(bound) => *key < **bound,
            PageEnd::End => true,
        };
        if scan == self.scan && is_in_reach {
            self.page.insert(Blob::from_slice(key));
        }
        // Else the keys that are written during a stall would pile up.
        if self.page.len() > 2 * PAGE_KEYS {
            self.reach = self.page.pop_last().map_or(PageEnd::Nothing, PageEnd::Below);
        }
    }

    /// The next key to visit, if there is one.
    pub fn peek(&mut self, scan: &Scan, state: &State, staged: &[u8]) -> Result<Option<Blob>> {
        if self.page.is_empty() && !matches!(self.reach, PageEnd::End) {
            self.read_page(scan, state, staged)?;
        }
        Ok(self.page.first().cloned())
    }

    /// Moves on to this key of the page.
    pub fn stop_at(&mut self, key: &[u8]) {
        self.next = Blob::from_slice(key);
    }

    /// Moves past the first key of the page.
    pub fn pass(&mut self) {
        if let Some(mut key) = self.page.pop_first() {
            key.push(0);
            self.next = key;
        }
    }

    pub fn finish_scan(&mut self) {
        *self = Self::at(self.scan + 1, self.rows);
    }

    fn read_page(&mut self, scan: &Scan, state: &State, staged: &[u8]) -> Result {
        let mut bound: Option<Blob> = None;
        // Only a swap has to do with staged results: it takes up its own, and clears away any others.
        let hidden = if matches!(scan.work, Work::Swap { .. }) { staged } else { keys::STAGED };
        let hidden = KeyRange::prefix(hidden.to_vec());
        for (store, prefix) in &scan.ranges {
            let (from, mut count, mut bytes) = (keys::concat(&[prefix, &self.next]), 0, 0);
            let mut visit = |stored: &[u8], _: &[u8]| {
                let Some(key) = stored.strip_prefix(prefix.as_slice()) else { return ControlFlow::Break(()) };
                if count == PAGE_KEYS
                    || bytes > PAGE_BYTES
                    || bound.as_deref().is_some_and(|bound| key >= bound)
                {
                    let own = Blob::from_slice(key);
                    bound = Some(bound.take().map_or(own.clone(), |bound| bound.min(own)));
                    return ControlFlow::Break(());
                }
                (count, bytes) = (count + 1, bytes + key.len());
                self.page.insert(Blob::from_slice(key));
                ControlFlow::Continue(())
            };
            let store = state.store(*store);
            let Some(beyond) = hidden.to.as_deref().filter(|_| prefix.is_empty()) else {
                store.scan(&from, None, &mut visit)?;
                continue;
            };
            if *from < *hidden.from {
                store.scan(&from, Some(&hidden.from), &mut visit)?;
            }
            store.scan(beyond.max(&from), None, &mut visit)?;
        }
        if let Some(bound) = &bound {
            self.page.split_off(bound);
        }
        self.reach = bound.map_or(PageEnd::End, PageEnd::Below);
        Ok(())
    }
}
