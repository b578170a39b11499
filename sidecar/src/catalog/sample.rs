//! Some keys of each partition that this pod has read, which show how the others are placed and spelled.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::Arc,
};

use parking_lot::Mutex;
use weir_engine::{Blob, KeyRange, Keys, Lookup, Store, StoreError};
use weir_plan::StoreKind;

use super::answer::PAGE_BYTES;
use crate::store::{PageBounds, StateStore};

const ENTRIES: usize = 256;
const KEY_BYTES: usize = 32 << 10;
/// Deleted entries and large values make a page short.
const EXCERPTS: usize = 8;
/// More would tell nothing new, since a task halts when its producers change their ways.
const ENOUGH_KEYS: usize = 128;

/// Distinct keys.
type Sample = Arc<[Vec<u8>]>;

/// Each with the offset at which it was taken.
#[derive(Default)]
pub struct Samples(Mutex<BTreeMap<u32, (Option<i64>, Sample)>>);

impl Samples {
    pub fn of(&self, store: &StateStore, kind: StoreKind, partition: u32) -> Result<Sample, StoreError> {
        let offset = store.mark(partition).map(|mark| mark.offset);
        let known = self.0.lock().get(&partition).cloned();
        if let Some((_, keys)) = known.filter(|(taken, keys)| *taken == offset || keys.len() >= ENOUGH_KEYS) {
            return Ok(keys);
        }
        let keys = take(store, kind)?;
        self.0.lock().insert(partition, (offset, keys.clone()));
        Ok(keys)
    }
}

fn take(store: &StateStore, kind: StoreKind) -> Result<Sample, StoreError> {
    let Some(all) = Lookup::new(kind, Keys::Within(vec![KeyRange::default()]), 0..=i64::MAX) else {
        return Ok(Sample::default());
    };
    let (mut keys, mut entries, mut bytes) = (BTreeSet::new(), 0, 0);
    let mut visit = |stored: &[u8], row: &[u8]| {
        if let Some(found) = all.found(stored, row).filter(|found| keys.insert(found.key.to_vec())) {
            bytes += found.key.len();
        }
        entries += 1;
        if entries < ENTRIES && bytes < KEY_BYTES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    if all.ordered() {
        // Only a page leaps over the entries that hold no row, such as those of a ttl.
        let mut next = Some(Blob::new());
        for _ in 0..EXCERPTS {
            let Some(from) = next else { break };
            let page = store.page(&all, PageBounds { from: &from, entries: ENTRIES, bytes: PAGE_BYTES })?;
            let flow = page.entries.iter().try_for_each(|(stored, row)| visit(stored, row));
            next = page.next.filter(|_| flow.is_continue());
        }
    } else {
        store.sample(&mut visit)?;
    }
    Ok(keys.into_iter().collect())
}
