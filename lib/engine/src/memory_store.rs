//! A store that lives in memory, for runs without a disk.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Blob, Store, StoreError, Visit, WriteSet};

#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<BTreeMap<Blob, Blob>>);

impl MemoryStore {
    pub fn apply(&self, writes: &WriteSet, expired_below: Option<&Blob>) {
        let mut entries = self.entries();
        for (key, write) in writes.iter() {
            match write {
                Some(value) => entries.insert(Blob::from_slice(key), value.clone()),
                None => entries.remove(key),
            };
        }
        if let Some(bound) = expired_below {
            *entries = entries.split_off(bound);
        }
    }

    pub(crate) fn entries(&self) -> MutexGuard<'_, BTreeMap<Blob, Blob>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<Option<Blob>, StoreError> {
        Ok(self.entries().get(key).cloned())
    }

    fn scan(&self, from: &[u8], to: Option<&[u8]>, visit: &mut Visit<'_>) -> Result<(), StoreError> {
        let entries = self.entries();
        let onward = entries.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        let mut inside = onward.take_while(|(key, _)| to.is_none_or(|to| key.as_slice() < to));
        let _ = inside.try_for_each(|(key, value)| visit(key, value));
        Ok(())
    }
}
