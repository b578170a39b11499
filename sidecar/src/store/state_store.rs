//! One partition of one store: committed writes in memory, over the files that hold the older ones.
//!
//! Invariant: it holds only committed writes. So its files are right after any kill, and the
//! changelog after their checkpoint has the rest.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use weir_engine::{Blob, Lookup, Store, StoreCodec, StoreError, Visit, WriteSet};
use weir_plan::TopicId;

use super::{
    ChangelogPosition, Checkpoint, PageBounds, StorePage,
    disk::Disk,
    hot_keys::{HotKeyPool, HotKeys},
    packed_cache::Uncached,
    page::LayerPage,
};
use crate::crash::{self, Point};

pub struct StateStore {
    disk: Disk,
    pool: Arc<HotKeyPool>,
    layers: Mutex<Layers>,
    /// Held through a flush, so that files are ingested in the order of their writes.
    flush_turn: Mutex<()>,
}

/// A read looks in these from first to last, and then on disk.
struct Layers {
    /// Made by the first read, so that a standby has none.
    hot: Option<HotKeys>,
    unflushed: WriteSet,
    flushing: Option<Arc<WriteSet>>,

    checkpoint: Checkpoint,
    /// The engine reads no key below this, so they can wait for the next flush to go.
    expired_below: Option<Blob>,
    /// One that the task's owner has committed.
    stream_time: Option<i64>,
    /// The bound that the files have already.
    flushed_expired_below: Option<Blob>,
    unflushed_since: Option<Instant>,
    unflushed_records: u64,
    restoring: bool,
    /// After a failed write the files lack some writes, and a later checkpoint would hide that.
    failure: Option<StoreError>,
}

/// What a store holds in memory only.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub bytes: usize,
    pub flushing_bytes: usize,
    /// The changelog records that a kill would have to replay. A restore counts none.
    pub records: u64,
    pub age: Option<Duration>,
    /// The files take no more until they are compacted.
    pub is_congested: bool,
}

impl StateStore {
    /// A new store follows `topic_id`. An old one keeps the id that it has.
    pub(super) fn open(
        path: &Path,
        topic_id: TopicId,
        ordered: bool,
        blocks: &rocksdb::Cache,
        pool: Arc<HotKeyPool>,
    ) -> Result<Self, StoreError> {
        let disk = Disk::open(path, blocks)?;
        let layers = Layers {
            hot: None,
            unflushed: WriteSet::new(ordered),
            flushing: None,
            checkpoint: disk.checkpoint()?.unwrap_or_else(|| Checkpoint::new(topic_id)),
            expired_below: None,
            stream_time: None,
            flushed_expired_below: None,
            unflushed_since: None,
            unflushed_records: 0,
            restoring: false,
            failure: None,
        };
        Ok(Self { disk, pool, layers: Mutex::new(layers), flush_turn: Mutex::new(()) })
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.layers.lock().checkpoint.clone()
    }

    pub fn mark(&self, partition: u32) -> Option<ChangelogPosition> {
        self.layers.lock().checkpoint.partitions.get(&partition).copied()
    }

    pub fn failure(&self) -> Option<StoreError> {
        self.layers.lock().failure.clone()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.disk.bytes()
    }

    /// Unlike the engine's reads, it holds no lock while it waits for the disk, and leaves the hot keys alone.
    pub fn page(&self, lookup: &Lookup, bounds: PageBounds<'_>) -> Result<StorePage, StoreError> {
        let layers = self.layers.lock();
        let locked = Instant::now();
        layers.check()?;
        let expired_below = layers.expired_below.clone().unwrap_or_default();
        let bounds = PageBounds { from: bounds.from.max(&expired_below), ..bounds };
        let cut = || LayerPage::new(lookup, bounds);
        let unflushed = cut().of_memory(&layers.unflushed);
        // The files may have the writes that are being flushed already, and have none after those.
        let (flushing, files) = (layers.flushing.clone(), self.disk.snapshot());
        let (marks, locked_for) = (layers.checkpoint.partitions.clone(), locked.elapsed());
        drop(layers);

        let flushing = flushing.map_or_else(cut, |writes| cut().of_memory(&writes));
        let mut flushed = cut();
        match lookup.exact() {
            None => files.walk(bounds.from, |key, value| flushed.visit(key, Some(value)))?,
            Some(keys) => {
                let is_open = |key: &&[u8]| {
                    *key >= bounds.from && lookup.selects(key) && !unflushed.has(key) && !flushing.has(key)
                };
                for key in keys.iter().map(|key| key.as_slice()).filter(is_open) {
                    if files.get(key)?.is_some_and(|value| flushed.take(key, Some(&value)).is_break()) {
                        break;
                    }
                }
            }
        }
        let (entries, next) = cut().merge([flushed, flushing, unflushed]);
        Ok(StorePage { entries, next, marks, locked_for })
    }

    /// Takes in committed writes, which bring `partition` of the changelog up to `mark`.
    pub fn apply(
        &self,
        writes: &WriteSet,
        expired_below: Option<&Blob>,
        partition: u32,
        mark: ChangelogPosition,
    ) -> Result<(), StoreError> {
        let layers = &mut *self.layers.lock();
        layers.check()?;
        layers.write(writes);
        layers.expired_below = expired_below.cloned().or(layers.expired_below.take());
        layers.advance(partition, mark);
        Ok(())
    }

    /// As `apply`, for a restore: `fill` writes straight into memory and returns the mark it reached.
    pub fn load(
        &self,
        partition: u32,
        fill: impl FnOnce(&mut WriteSet) -> ChangelogPosition,
    ) -> Result<(), StoreError> {
        let layers = &mut *self.layers.lock();
        layers.check()?;
        let mark = if layers.hot.is_none() {
            fill(&mut layers.unflushed)
        } else {
            let mut writes = WriteSet::new(false);
            let mark = fill(&mut writes);
            layers.write(&writes);
            mark
        };
        layers.advance(partition, mark);
        Ok(())
    }

    /// For a store that is loaded, and so has no engine to say what has expired.
    pub fn set_stream_time(&self, time: Option<i64>) {
        self.layers.lock().stream_time = time;
    }

    /// Before a load of records up to this timestamp. It is no stream time, since records can lie far ahead of
    /// that. But it caps one from before a reset, which can take stream time back.
    pub fn expire_for_load(&self, codec: &StoreCodec, timestamp: i64) {
        let layers = &mut *self.layers.lock();
        layers.expired_below = layers.stream_time.and_then(|time| codec.expired_below(time.min(timestamp)));
    }

    /// Files that have one keep it.
    pub fn note_layout(&self, segment_length: Option<i64>, keys_by_value: bool) {
        let checkpoint = &mut self.layers.lock().checkpoint;
        checkpoint.segment_length = checkpoint.segment_length.or(segment_length);
        if checkpoint.partitions.is_empty() {
            checkpoint.set_keys_by_value(keys_by_value);
        }
    }

    /// A long restore writes larger files and compacts less.
    pub fn set_restoring(&self, restoring: bool) -> Result<(), StoreError> {
        if std::mem::replace(&mut self.layers.lock().restoring, restoring) == restoring {
            return Ok(());
        }
        self.disk.set_restoring(restoring).inspect_err(|error| self.fail(error))
    }

    /// A standby reads nothing, so its share goes to the active tasks.
    pub fn drop_cache(&self) {
        self.layers.lock().hot = None;
    }

    pub fn tidy_cache(&self) {
        if let Layers { hot: Some(hot), expired_below, .. } = &mut *self.layers.lock() {
            hot.drop_dead(expired_below.as_deref().unwrap_or_default());
            hot.rebalance();
        }
    }

    pub fn backlog(&self) -> Backlog {
        let is_congested = self.disk.is_congested();
        let layers = self.layers.lock();
        if layers.failure.is_some() {
            return Backlog::default();
        }
        Backlog {
            bytes: layers.unflushed.bytes(),
            flushing_bytes: layers.flushing.as_ref().map_or(0, |writes| writes.bytes().max(1)),
            records: if layers.restoring { 0 } else { layers.unflushed_records },
            age: layers.unflushed_since.map(|since| since.elapsed()),
            is_congested,
        }
    }

    /// Reads and writes go on meanwhile.
    pub fn flush(&self) -> Result<(), StoreError> {
        self.flush_then(|| ())
    }

    /// Calls `taken` once the writes have left the backlog, before any I/O.
    pub(super) fn flush_then(&self, taken: impl FnOnce()) -> Result<(), StoreError> {
        let _turn = self.flush_turn.lock();
        let (writes, expired_below, checkpoint) = {
            let layers = &mut *self.layers.lock();
            layers.check()?;
            if layers.unflushed_since.take().is_none() {
                return Ok(());
            }
            layers.unflushed_records = 0;
            let writes = layers.flushing.insert(Arc::new(layers.unflushed.take())).clone();
            let moved = layers.expired_below != layers.flushed_expired_below;
            layers.flushed_expired_below.clone_from(&layers.expired_below);
            (writes, layers.expired_below.clone().filter(|_| moved), layers.checkpoint.clone())
        };
        taken();
        crash::point(Point::FlushStarted);
        self.disk
            .ingest(&writes, expired_below.as_deref(), &checkpoint)
            .inspect_err(|error| self.fail(error))?;
        crash::point(Point::FlushIngested);
        self.layers.lock().flushing = None;
        Ok(())
    }

    /// Takes no more writes, and waits for a flush that is under way.
    pub(super) fn abandon(&self) {
        self.fail(&StoreError::Other("it is closed".to_owned()));
        drop(self.flush_turn.lock());
    }

    fn stored_keys(&self, unflushed: &WriteSet, flushing: Option<&WriteSet>) -> Result<Uncached, StoreError> {
        let mut stored = self.disk.last_key()?.map_or(Uncached::None, |key| Uncached::UpTo(key.to_vec()));
        flushing.into_iter().chain([unflushed]).flat_map(WriteSet::iter).for_each(|(key, _)| stored.add(key));
        Ok(stored)
    }

    fn fail(&self, error: &StoreError) {
        self.layers.lock().failure.get_or_insert_with(|| error.clone());
    }
}

impl Layers {
    fn check(&self) -> Result<(), StoreError> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn write(&mut self, writes: &WriteSet) {
        if let Some(hot) = &mut self.hot {
            hot.insert_all(writes.iter().map(|(key, write)| (key, write.map(Blob::as_slice))));
        }
        for (key, write) in writes.iter() {
            self.unflushed.insert(key, write.map(|blob| Blob::from_slice(blob)));
            // After a reset, stream time can go back and keys below the bound can live again.
            self.expired_below.take_if(|bound| key < bound.as_slice());
        }
    }

    fn advance(&mut self, partition: u32, mark: ChangelogPosition) {
        let before = self.checkpoint.partitions.insert(partition, mark);
        self.unflushed_records += before.map_or(0, |before| mark.offset.abs_diff(before.offset));
        self.unflushed_since.get_or_insert_with(Instant::now);
    }
}

impl Store for StateStore {
    fn get(&self, key: &[u8]) -> Result<Option<Blob>, StoreError> {
        let Layers { hot, unflushed, flushing, failure, .. } = &mut *self.layers.lock();
        let hot = match hot {
            Some(hot) => hot,
            None => {
                let stored = self.stored_keys(unflushed, flushing.as_deref());
                let stored = stored.inspect_err(|error| *failure = Some(error.clone()))?;
                hot.insert(HotKeys::new(self.pool.clone(), stored))
            }
        };
        if let Some(value) = hot.get(key) {
            return Ok(value.map(Blob::from_slice));
        }
        let value = match unflushed.get(key).or_else(|| flushing.as_ref()?.get(key)) {
            Some(write) => write.map(|blob| Blob::from_slice(blob)),
            None => self.disk.get(key).inspect_err(|error| *failure = Some(error.clone()))?,
        };
        hot.insert(key, value.as_deref());
        Ok(value)
    }

    fn scan(&self, from: &[u8], to: Option<&[u8]>, visit: &mut Visit<'_>) -> Result<(), StoreError> {
        let Layers { unflushed, flushing, failure, .. } = &mut *self.layers.lock();
        let scanned = unflushed.scan_over(from, to, visit, |visit| match flushing {
            Some(flushing) => flushing.scan_over(from, to, visit, |visit| self.disk.scan(from, to, visit)),
            None => self.disk.scan(from, to, visit),
        });
        scanned.inspect_err(|error| *failure = Some(error.clone()))
    }

    /// A scan would sort all that is in memory first.
    fn sample(&self, visit: &mut Visit<'_>) -> Result<(), StoreError> {
        let Layers { unflushed, flushing, failure, .. } = &mut *self.layers.lock();
        let written = unflushed.iter().chain(flushing.iter().flat_map(|flushing| flushing.iter()));
        if written
            .filter_map(|(key, row)| Some((key, row?)))
            .try_for_each(|(key, row)| visit(key, row))
            .is_break()
        {
            return Ok(());
        }
        self.disk.scan(&[], None, visit).inspect_err(|error| *failure = Some(error.clone()))
    }
}
