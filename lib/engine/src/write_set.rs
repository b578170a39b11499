//! The latest write to each key, laid over an older state.

use std::{
    collections::BTreeMap,
    hint::black_box,
    ops::{Bound, ControlFlow},
};

use hashbrown::hash_map::EntryRef;
use smallvec::SmallVec;

use crate::{Blob, StoreError, Visit};

/// In order of their keys, hashed entries lie all over memory. So many are touched at once, and the cache
/// misses overlap.
const READ_AHEAD: usize = 32;

/// `None` is a delete.
type Write = Option<Blob>;

/// A short key and its window's start fit without an allocation.
const INLINE_KEY: usize = 24;
type Key = SmallVec<[u8; INLINE_KEY]>;

#[derive(Clone, Debug)]
enum Entries {
    Hashed(hashbrown::HashMap<Key, Write>),
    Ordered(BTreeMap<Key, Write>),
}

#[derive(Clone, Debug)]
pub struct WriteSet {
    entries: Entries,
    heap_bytes: usize,
}

impl WriteSet {
    /// An `ordered` set scans cheaply; the other kind is faster for single keys.
    pub fn new(ordered: bool) -> Self {
        let entries =
            if ordered { Entries::Ordered(BTreeMap::new()) } else { Entries::Hashed(Default::default()) };
        Self { entries, heap_bytes: 0 }
    }

    /// The outer `None` means that the key was not written.
    pub fn get(&self, key: &[u8]) -> Option<Option<&Blob>> {
        match &self.entries {
            Entries::Hashed(entries) => entries.get(key),
            Entries::Ordered(entries) => entries.get(key),
        }
        .map(Option::as_ref)
    }

    /// Returns the write that this one replaces.
    pub fn insert(&mut self, key: &[u8], write: Write) -> Option<Write> {
        self.heap_bytes += heap_bytes(write.as_ref());
        let replaced = match &mut self.entries {
            Entries::Hashed(entries) => match entries.entry_ref(key) {
                EntryRef::Occupied(mut held) => Some(held.insert(write)),
                EntryRef::Vacant(room) => {
                    room.insert_with_key(Key::from_slice(key), write);
                    None
                }
            },
            Entries::Ordered(entries) => entries.insert(Key::from_slice(key), write),
        };
        match &replaced {
            Some(replaced) => self.heap_bytes -= heap_bytes(replaced.as_ref()),
            None => self.heap_bytes += key_heap_bytes(key),
        }
        replaced
    }

    /// Takes back the write to `key`, so that the older state shows again.
    pub fn forget(&mut self, key: &[u8]) {
        let removed = match &mut self.entries {
            Entries::Hashed(entries) => entries.remove_entry(key),
            Entries::Ordered(entries) => entries.remove_entry(key),
        };
        if let Some((key, write)) = removed {
            self.heap_bytes -= key_heap_bytes(&key) + heap_bytes(write.as_ref());
        }
    }

    /// Empties the set and starts another of the same kind.
    pub fn take(&mut self) -> Self {
        let ordered = matches!(self.entries, Entries::Ordered(_));
        std::mem::replace(self, Self::new(ordered))
    }

    /// Like `take`, but leaves room for as many keys again.
    pub(crate) fn renew(&mut self) -> Self {
        let taken = self.take();
        if let Entries::Hashed(entries) = &mut self.entries {
            entries.reserve(taken.len());
        }
        taken
    }

    pub fn len(&self) -> usize {
        match &self.entries {
            Entries::Hashed(entries) => entries.len(),
            Entries::Ordered(entries) => entries.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that it holds, about. Both kinds of map are a third empty on average.
    pub fn bytes(&self) -> usize {
        self.heap_bytes + self.len() * size_of::<(Key, Write)>() * 3 / 2
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&Blob>)> {
        let (hashed, ordered) = match &self.entries {
            Entries::Hashed(entries) => (Some(entries.iter()), None),
            Entries::Ordered(entries) => (None, Some(entries.iter())),
        };
        let entries = hashed.into_iter().flatten().chain(ordered.into_iter().flatten());
        entries.map(|(key, write)| (key.as_slice(), write.as_ref()))
    }

    /// The writes to `from <= key < to`, in ascending order.
    pub fn range<'a>(
        &'a self,
        from: &[u8],
        to: Option<&[u8]>,
    ) -> Box<dyn Iterator<Item = (&'a [u8], Option<&'a Blob>)> + 'a> {
        match &self.entries {
            _ if to.is_some_and(|to| to <= from) => Box::new(std::iter::empty()),
            Entries::Ordered(entries) => {
                let bounds = (Bound::Included(from), to.map_or(Bound::Unbounded, Bound::Excluded));
                Box::new(
                    entries.range::<[u8], _>(bounds).map(|(key, write)| (key.as_slice(), write.as_ref())),
                )
            }
            Entries::Hashed(_) => {
                let inside = self.iter().filter(|(key, _)| *key >= from && to.is_none_or(|to| *key < to));
                let mut sorted: Vec<_> = inside.map(|(key, write)| (0, key, write)).collect();
                sort(&mut sorted);
                Box::new((0..sorted.len()).map(move |position| {
                    if position % READ_AHEAD == 0 {
                        let ahead = sorted[position..].iter().take(READ_AHEAD);
                        black_box(ahead.fold(0, |sum, (_, key, write)| {
                            sum ^ usize::from(*key.first().unwrap_or(&0)) ^ write.map_or(0, Blob::len)
                        }));
                    }
                    let (_, key, write) = sorted[position];
                    (key, write)
                }))
            }
        }
    }

    /// Scans this set laid over `older`, which must scan the same range.
    pub fn scan_over(
        &self,
        from: &[u8],
        to: Option<&[u8]>,
        visit: &mut Visit<'_>,
        older: impl FnOnce(&mut Visit<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut newer = self.range(from, to).peekable();
        let mut flow = ControlFlow::Continue(());
        let mut merge = |key: &[u8], value: &[u8]| {
            while let Some((written, write)) = newer.next_if(|(written, _)| *written <= key) {
                if let Some(value) = write {
                    visit(written, value)?;
                }
                if written == key {
                    return ControlFlow::Continue(());
                }
            }
            visit(key, value)
        };
        older(&mut |key, value| {
            flow = merge(key, value);
            flow
        })?;
        if flow.is_continue() {
            let _ = newer
                .filter_map(|(key, write)| Some((key, write?)))
                .try_for_each(|(key, value)| visit(key, value));
        }
        Ok(())
    }
}

fn heap_bytes(blob: Option<&Blob>) -> usize {
    blob.filter(|blob| blob.spilled()).map_or(0, Blob::capacity)
}

fn key_heap_bytes(key: &[u8]) -> usize {
    if key.len() > INLINE_KEY { key.len() } else { 0 }
}

/// Compares numbers made of the bytes after those that all keys share, so that few pointers are followed.
fn sort<T>(entries: &mut [(u128, &[u8], T)]) {
    let Some(&(_, first, _)) = entries.first() else { return };
    let shared = entries.iter().fold(first.len(), |shared, (_, key, _)| {
        first[..shared].iter().zip(*key).take_while(|(a, b)| a == b).count()
    });
    entries.iter_mut().for_each(|(prefix, key, _)| *prefix = sort_prefix(&key[shared..]));
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.cmp(b.1)));
}

fn sort_prefix(key: &[u8]) -> u128 {
    let mut prefix = [0; 16];
    let length = key.len().min(prefix.len());
    prefix[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_shows_what_applying_the_writes_would() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut key = || (0..random.usize(0..4)).map(|_| random.u8(0..3)).collect::<Vec<u8>>();
            let older: BTreeMap<_, _> = (0..10).map(|_| (key(), b"old".to_vec())).collect();
            let (mut set, mut expected) = (WriteSet::new(seed % 2 == 0), older.clone());
            for index in 0..10 {
                let (key, value) = (key(), (index % 3 != 0).then(|| vec![index; 20]));
                set.insert(&key, value.as_deref().map(Blob::from_slice));
                match value {
                    Some(value) => expected.insert(key, value),
                    None => expected.remove(&key),
                };
            }
            let (from, to, limit) = (key(), key(), 1 + seed as usize % 7);
            let inside = |(key, _): &(Vec<u8>, Vec<u8>)| from <= *key && *key < to;
            let mut seen = Vec::new();
            let mut visit = |key: &[u8], value: &[u8]| {
                seen.push((key.to_vec(), value.to_vec()));
                if seen.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            set.scan_over(&from, Some(&to), &mut visit, |visit| {
                let _ = older.into_iter().filter(inside).try_for_each(|(key, value)| visit(&key, &value));
                Ok(())
            })
            .unwrap();
            assert_eq!(
                seen,
                expected.into_iter().filter(inside).take(limit).collect::<Vec<_>>(),
                "seed {seed}"
            );
        }
    }
}
