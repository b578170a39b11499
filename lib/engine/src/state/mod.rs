//! A task's stores and clocks, with a journal so that a failed record can be taken back.

mod codec;
pub(crate) mod keys;
mod layers;
mod lookup;
mod queue;
mod spec;
pub(crate) mod values;

use std::sync::Arc;

use weir_plan::range::Lifetimes;

use crate::fault::Result;
use crate::outputs::Envelope;
use crate::wire::Reader;
use crate::{Blob, Outputs, Partition, Shape, Store, WriteSet};

pub(crate) use codec::split_windowed;
pub use codec::{Logged, RestoreError, StoreCodec};
pub(crate) use keys::Row;
pub(crate) use layers::{LayeredStore, TimedRow};
pub use lookup::{Found, KeyRange, Keys, Lookup};
pub(crate) use queue::{Due, Timer};
pub(crate) use spec::StoreSpec;
pub(crate) use weir_plan::metadata::UNSET;

/// A number of one store. What its entries do not tell is committed with the offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Register {
    /// The stream time of the store's step.
    Clock,
    /// The last sequence number of a join side, or the time up to which unmatched records have left.
    Counter,
    /// The latest time that has reached the step. The clock follows it, as far as the inputs' progress lets it.
    Seen,
    /// The time up to which windows had closed under an earlier grace.
    Closed,
    /// Of the sessions that have ended ahead of the clock.
    LongestSession,
    /// No session ends later, no record of a join lies later, and no key begins with a later time.
    Extent,
}

/// A time that belongs to no store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(usize);

#[derive(Debug, Default)]
pub(crate) struct Slots(usize);

impl Slots {
    pub fn add(&mut self) -> Slot {
        self.0 += 1;
        Slot(self.0 - 1)
    }
}

/// What a batch does to one store.
#[derive(Clone, Debug)]
pub struct StoreChanges {
    pub writes: Arc<WriteSet>,
    /// After the writes, all keys below this are dead.
    pub expired_below: Option<Blob>,
    /// Of a store whose keys begin with a time, by which they expire.
    pub lifetimes: Option<Lifetimes>,
}

struct Entry {
    layers: LayeredStore,
    registers: [i64; 6],
    /// For each lane of a queue, a key that no entry lies below. It spares a scan.
    floors: [Blob; 2],
    /// The entry at a floor has been deleted, so the first one may lie far above.
    has_stale_floor: bool,
    expired_below: Option<Blob>,
}

enum Undo {
    /// The key is in `State::undo_keys`, from `key_start` to the end.
    Write {
        store: usize,
        key_start: usize,
        before: Option<Option<Blob>>,
    },
    Register {
        store: usize,
        register: Register,
        before: i64,
    },
    Floor {
        store: usize,
        lane: usize,
        before: Blob,
    },
    Time {
        slot: Slot,
        before: i64,
    },
}

pub(crate) struct State {
    stores: Vec<Entry>,
    times: Vec<i64>,
    journal: Vec<Undo>,
    undo_keys: Vec<u8>,
}

impl State {
    pub fn new(specs: &[StoreSpec], stores: Vec<Arc<dyn Store>>, slots: &Slots) -> Self {
        let entry = |(spec, store): (&StoreSpec, _)| Entry {
            layers: LayeredStore::new(store, spec.codec),
            registers: [UNSET; 6],
            floors: [0, 1].map(|lane| Blob::from_slice(&[lane])),
            has_stale_floor: false,
            expired_below: None,
        };
        Self {
            stores: specs.iter().zip(stores).map(entry).collect(),
            times: vec![UNSET; slots.0],
            journal: Vec::new(),
            undo_keys: Vec::new(),
        }
    }

    #[inline]
    pub fn store(&self, store: usize) -> &LayeredStore {
        &self.stores[store].layers
    }

    #[inline]
    pub fn write(&mut self, store: usize, key: &[u8], row: Option<Row>) {
        let entry = &mut self.stores[store];
        entry.has_stale_floor |= row.is_none() && entry.floors.iter().any(|floor| floor.as_slice() == key);
        let before = entry.layers.open.insert(key, row.map(Row::into_blob));
        self.journal.push(Undo::Write { store, key_start: self.undo_keys.len(), before });
        self.undo_keys.extend_from_slice(key);
    }

    #[inline]
    pub fn get(&self, store: usize, register: Register) -> i64 {
        self.stores[store].registers[register as usize]
    }

    /// Sets a register unless it is higher already, and returns what it holds then.
    #[inline]
    pub fn raise(&mut self, store: usize, register: Register, value: i64) -> i64 {
        let held = &mut self.stores[store].registers[register as usize];
        if value > *held {
            self.journal.push(Undo::Register { store, register, before: std::mem::replace(held, value) });
        }
        *held
    }

    /// The time up to which a store's windows have closed.
    #[inline]
    pub fn closed(&self, store: usize, grace: i64) -> i64 {
        (self.get(store, Register::Clock) - grace).max(self.get(store, Register::Closed))
    }

    #[inline]
    pub fn time(&self, slot: Slot) -> i64 {
        self.times[slot.0]
    }

    #[inline]
    pub fn set_time(&mut self, slot: Slot, time: i64) {
        if time != self.time(slot) {
            self.journal.push(Undo::Time { slot, before: std::mem::replace(&mut self.times[slot.0], time) });
        }
    }

    #[inline]
    pub fn raise_time(&mut self, slot: Slot, time: i64) {
        self.set_time(slot, time.max(self.time(slot)));
    }

    /// Raises a windowed store's clock to what its entries show.
    pub fn recover_clock(&mut self, store: usize, now: i64) -> Result {
        let latest = self.store(store).latest_time(now)?;
        self.raise(store, Register::Clock, latest.unwrap_or(UNSET));
        Ok(())
    }

    pub fn recover_extent(&mut self, store: usize) -> Result {
        let extent = self.store(store).extent()?;
        self.raise(store, Register::Extent, extent.unwrap_or(UNSET));
        Ok(())
    }

    #[inline]
    pub fn savepoint(&self) -> usize {
        self.journal.len()
    }

    pub fn roll_back(&mut self, savepoint: usize) {
        for undo in self.journal.drain(savepoint..).rev() {
            match undo {
                Undo::Write { store, key_start, before } => {
                    let (open, key) = (&mut self.stores[store].layers.open, &self.undo_keys[key_start..]);
                    match before {
                        Some(write) => drop(open.insert(key, write)),
                        None => open.forget(key),
                    }
                    self.undo_keys.truncate(key_start);
                }
                Undo::Register { store, register, before } => {
                    self.stores[store].registers[register as usize] = before
                }
                Undo::Floor { store, lane, before } => self.stores[store].floors[lane] = before,
                Undo::Time { slot, before } => self.times[slot.0] = before,
            }
        }
    }

    /// Gives up the means to roll back.
    #[inline]
    pub fn settle(&mut self) {
        self.journal.clear();
        self.undo_keys.clear();
    }

    pub fn open_bytes(&self) -> usize {
        self.stores.iter().map(|entry| entry.layers.open.bytes()).sum()
    }

    /// Starts to commit the open writes, and adds the changelog record of each.
    pub fn seal(
        &mut self,
        specs: &[StoreSpec],
        partition: u32,
        task_time: i64,
        outputs: &mut Outputs,
    ) -> Vec<StoreChanges> {
        let seal = |(entry, spec): (&mut Entry, &StoreSpec)| {
            let writes = Arc::new(entry.layers.open.renew());
            entry.layers.committing.push_back(writes.clone());
            let clock = entry.registers[Register::Clock as usize];
            log(spec, &writes, partition, if clock == UNSET { task_time.max(0) } else { clock }, outputs);
            let expired_below = spec.codec.expired_below(clock);
            let lifetimes = spec.codec.kind.retention().map(|_| {
                let (time, extent) =
                    (|key: &[u8]| Reader(key).long(), &mut entry.registers[Register::Extent as usize]);
                *extent = writes.iter().filter_map(|(key, _)| time(key)).fold(*extent, i64::max);
                Lifetimes {
                    expired_below: expired_below.as_deref().and_then(time).unwrap_or(0),
                    extent: *extent,
                }
            });
            let moved = std::mem::replace(&mut entry.expired_below, expired_below.clone()) != expired_below;
            StoreChanges { writes, expired_below: expired_below.filter(|_| moved), lifetimes }
        };
        self.stores.iter_mut().zip(specs).map(seal).collect()
    }

    /// Gives `confirm` a layer to drop, and keeps the open writes open.
    pub fn seal_nothing(&mut self) {
        for entry in &mut self.stores {
            entry.layers.committing.push_back(Arc::new(WriteSet::new(false)));
        }
    }

    pub fn confirm(&mut self) {
        for entry in &mut self.stores {
            entry.layers.committing.pop_front();
        }
    }
}

/// A delete has no timestamp of its own, and is logged at `now`.
fn log(spec: &StoreSpec, writes: &WriteSet, partition: u32, now: i64, outputs: &mut Outputs) {
    let Some(changelog) = &spec.changelog else { return };
    for (stored, write) in writes.iter() {
        let Some(key) = spec.codec.changelog_key(stored) else { continue };
        let mut row = write.map(|blob| Reader(blob));
        let envelope = Envelope {
            destination: changelog.index,
            partition: Partition::Exact(partition),
            timestamp: row.as_mut().and_then(Reader::long).unwrap_or(now),
            shape: Shape::OPAQUE,
        };
        let headers = if row.is_some() { spec.codec.changelog_headers() } else { &[] };
        outputs.push(envelope, Some(&key), row.map(|row| row.0), headers);
    }
}
