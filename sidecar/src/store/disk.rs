//! A store's files. Every write is one sorted file, ingested whole.
//!
//! Invariant: the checkpoint never runs ahead of the data, because it is a key in the same file.
//! RocksDB syncs the file before it records it, so this holds across a power cut too. There is no
//! write-ahead log and no memtable: the changelog is the log.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicI32, Ordering},
};

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompactionStyle, DBCompressionType, ErrorKind,
    IngestExternalFileOptions, LogLevel, Options, ReadOptions, SstFileWriter, UniversalCompactOptions,
    properties,
};
use weir_engine::{Blob, StoreError, Visit, WriteSet};

use super::{Checkpoint, page::Step};
use crate::crash::{self, Point};

/// The first byte of every key of the engine's.
const DATA: u8 = 0;
/// Sorts after all data.
const CHECKPOINT_KEY: &[u8] = &[DATA + 1];
const INCOMING_FILE: &str = "incoming.tmp";

/// Sorted runs at which a compaction starts. A restore lets more pile up, to finish sooner.
const RUNS: i32 = 8;
const RUNS_WHILE_RESTORING: i32 = 48;
/// This many more may come while a compaction runs. RocksDB's own limits hold back only writes to a memtable.
const SPARE_RUNS: i32 = 24;

pub struct Disk {
    db: DB,
    options: Options,
    incoming: PathBuf,
    max_runs: AtomicI32,
    /// Spares most callers of `is_congested` the database's lock.
    may_be_congested: AtomicBool,
}

impl Disk {
    pub fn open(path: &Path, blocks: &Cache) -> Result<Self, StoreError> {
        fs::create_dir_all(path).map_err(|error| from_io(path, &error))?;
        // A crash can leave this name linked to a live file, which must not be written again.
        let incoming = path.join(INCOMING_FILE);
        let _ = fs::remove_file(&incoming);
        let options = options(blocks).map_err(classify)?;
        let db = DB::open(&options, path).map_err(classify)?;
        Ok(Self {
            db,
            options,
            incoming,
            max_runs: (RUNS + SPARE_RUNS).into(),
            may_be_congested: true.into(),
        })
    }

    pub fn remove(path: &Path) -> Result<(), StoreError> {
        match fs::remove_dir_all(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(from_io(path, &error)),
            _ => Ok(()),
        }
    }

    pub fn checkpoint(&self) -> Result<Option<Checkpoint>, StoreError> {
        let stored = self.db.get_pinned(CHECKPOINT_KEY).map_err(classify)?;
        stored.map(|bytes| Checkpoint::decode(&bytes)).transpose()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Blob>, StoreError> {
        Ok(self.db.get_pinned(data_key(key)).map_err(classify)?.map(|value| Blob::from_slice(&value)))
    }

    pub fn scan(&self, from: &[u8], to: Option<&[u8]>, visit: &mut Visit<'_>) -> Result<(), StoreError> {
        let mut options = ReadOptions::default();
        options
            .set_iterate_upper_bound(to.map_or_else(|| CHECKPOINT_KEY.to_vec(), |to| data_key(to).to_vec()));
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek(data_key(from));
        while let Some(([DATA, key @ ..], value)) = cursor.item() {
            if visit(key, value).is_break() {
                break;
            }
            cursor.next();
        }
        cursor.status().map_err(classify)
    }

    pub fn last_key(&self) -> Result<Option<Blob>, StoreError> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(CHECKPOINT_KEY);
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek_to_last();
        let last = cursor.key().and_then(|key| key.strip_prefix(&[DATA])).map(Blob::from_slice);
        cursor.status().map(|()| last).map_err(classify)
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot(self.db.snapshot())
    }

    /// Adds `writes`, drops all keys below `expired_below`, and moves the checkpoint, at once.
    pub fn ingest(
        &self,
        writes: &WriteSet,
        expired_below: Option<&[u8]>,
        checkpoint: &Checkpoint,
    ) -> Result<(), StoreError> {
        let checkpoint = checkpoint.encode()?;
        let ingest = || {
            let mut file = SstFileWriter::create(&self.options);
            file.open(&self.incoming)?;
            if let Some(bound) = expired_below.filter(|bound| !bound.is_empty()) {
                file.delete_range(data_key(&[]), data_key(bound))?;
            }
            for (key, write) in writes.range(expired_below.unwrap_or_default(), None) {
                match write {
                    Some(value) => file.put(data_key(key), value)?,
                    // An older file may hold the key, so the delete has to be written out.
                    None => file.delete(data_key(key))?,
                }
            }
            file.put(CHECKPOINT_KEY, checkpoint)?;
            file.finish()?;
            crash::point(Point::FlushWritten);
            let mut options = IngestExternalFileOptions::default();
            options.set_move_files(true);
            self.db.ingest_external_file_opts(&options, vec![&self.incoming])
        };
        ingest().map_err(classify).inspect_err(|_| drop(fs::remove_file(&self.incoming)))?;
        self.may_be_congested.store(true, Ordering::SeqCst);
        if self.has_failed_to_compact() && self.has_too_many_runs() {
            return Err(self.compaction_failure());
        }
        Ok(())
    }

    /// No file should be added until a compaction has ended. After one that has failed there is nothing to wait
    /// for, and the next `ingest` says so.
    pub fn is_congested(&self) -> bool {
        if !self.may_be_congested.load(Ordering::SeqCst) {
            return false;
        }
        let is_congested = self.has_too_many_runs() && !self.has_failed_to_compact();
        self.may_be_congested.store(is_congested, Ordering::SeqCst);
        is_congested
    }

    fn has_too_many_runs(&self) -> bool {
        self.number(&properties::num_files_at_level(0))
            >= self.max_runs.load(Ordering::SeqCst).unsigned_abs().into()
    }

    fn has_failed_to_compact(&self) -> bool {
        self.number(properties::BACKGROUND_ERRORS) > 0
    }

    /// RocksDB tells the cause only to its log. A merge can need room for a copy of all files.
    fn compaction_failure(&self) -> StoreError {
        let path = self.db.path();
        let text = format!("{}: its files cannot be compacted; the LOG there has the cause", path.display());
        match rustix::fs::statvfs(path) {
            Ok(volume) if volume.f_bavail.saturating_mul(volume.f_frsize) < self.bytes() => {
                StoreError::DiskFull(text)
            }
            _ => StoreError::Other(text),
        }
    }

    fn number(&self, property: &properties::PropName) -> u64 {
        self.db.property_int_value(property).ok().flatten().unwrap_or(0)
    }

    pub fn set_restoring(&self, restoring: bool) -> Result<(), StoreError> {
        let runs = if restoring { RUNS_WHILE_RESTORING } else { RUNS };
        self.max_runs.store(runs + SPARE_RUNS, Ordering::SeqCst);
        self.may_be_congested.store(true, Ordering::SeqCst);
        self.db.set_options(&[("level0_file_num_compaction_trigger", &runs.to_string())]).map_err(classify)
    }

    pub fn bytes(&self) -> u64 {
        self.number(properties::TOTAL_SST_FILES_SIZE)
    }
}

/// The files as they were, whatever is ingested later.
pub struct Snapshot<'a>(rocksdb::Snapshot<'a>);

impl Snapshot<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(data_key(key)).map_err(classify)
    }

    pub fn walk(&self, from: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Step) -> Result<(), StoreError> {
        // A scan would push the engine's blocks out of the cache.
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        let mut cursor = self.0.raw_iterator_opt(options);
        cursor.seek(data_key(from));
        while let Some(([DATA, key @ ..], value)) = cursor.item() {
            match visit(key, value) {
                Step::Next => cursor.next(),
                Step::Seek(target) => {
                    // The next entry is often far enough, and costs much less than a seek.
                    let target = data_key(&target);
                    cursor.next();
                    if cursor.key().is_some_and(|key| *key < *target) {
                        cursor.seek(target);
                    }
                }
                Step::Stop => break,
            }
        }
        cursor.status().map_err(classify)
    }
}

fn data_key(key: &[u8]) -> smallvec::SmallVec<[u8; 64]> {
    let mut prefixed = smallvec::SmallVec::from_slice(&[DATA]);
    prefixed.extend_from_slice(key);
    prefixed
}

fn options(blocks: &Cache) -> Result<Options, rocksdb::Error> {
    // Indexes and filters are cut into blocks and cached like data, so memory does not grow with state.
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(blocks);
    table.set_bloom_filter(10.0, false);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_top_level_index_and_filter(true);

    let mut compaction = UniversalCompactOptions::default();
    compaction.set_max_size_amplification_percent(100);
    compaction.set_size_ratio(20);

    // A file's blocks leave the cache with it. Otherwise even a tiny store would fill the cache with dead ones.
    let mut options = Options::default().get_options_from_string("uncache_aggressiveness=300")?;
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_compaction_style(DBCompactionStyle::Universal);
    options.set_universal_compaction_options(&compaction);
    options.set_level_zero_file_num_compaction_trigger(RUNS);
    options.set_level_zero_slowdown_writes_trigger(4 * RUNS_WHILE_RESTORING);
    options.set_level_zero_stop_writes_trigger(8 * RUNS_WHILE_RESTORING);
    options.set_bytes_per_sync(4 << 20);
    // The defaults reserve megabytes of memory and disk for each store, for a memtable that stays empty.
    options.set_write_buffer_size(64 << 10);
    options.set_manifest_preallocation_size(16 << 10);
    options.set_max_manifest_file_size(4 << 20);
    options.set_max_file_opening_threads(1);
    options.set_skip_stats_update_on_db_open(true);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(1 << 20);
    options.set_keep_log_file_num(2);
    Ok(options)
}

fn classify(error: rocksdb::Error) -> StoreError {
    classify_text(error.kind(), error.into_string())
}

/// RocksDB gives the system's error only as the words of `strerror`.
fn classify_text(kind: ErrorKind, text: String) -> StoreError {
    if text.contains("No space left") || text.contains("quota exceeded") {
        StoreError::DiskFull(text)
    } else if matches!(kind, ErrorKind::Corruption | ErrorKind::NotFound | ErrorKind::NotSupported)
        || text.contains("No such file")
    {
        StoreError::Corrupt(text)
    } else {
        StoreError::Other(text)
    }
}

fn from_io(path: &Path, error: &io::Error) -> StoreError {
    let text = format!("{}: {error}", path.display());
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => StoreError::DiskFull(text),
        _ => StoreError::Other(text),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    fn add_file(disk: &Disk) -> Result<(), StoreError> {
        let mut writes = WriteSet::new(true);
        writes.insert(b"key", Some(Blob::from_slice(b"value")));
        disk.ingest(&writes, None, &Checkpoint::new(weir_plan::TopicId(uuid::Uuid::nil())))
    }

    #[test]
    fn the_systems_words_for_a_full_disk_are_known() {
        use rustix::io::Errno;
        for (errno, is_full) in [(Errno::NOSPC, true), (Errno::DQUOT, true), (Errno::IO, false)] {
            let text = format!("IO error: While appending to file: 7.sst: {}", io::Error::from(errno));
            let error = classify_text(ErrorKind::IOError, text);
            assert_eq!(matches!(error, StoreError::DiskFull(_)), is_full, "{error}");
        }
    }

    #[test]
    fn rocksdbs_words_for_a_missing_file_are_known() {
        let (dir, options) = (tempfile::tempdir().unwrap(), Options::default());
        let error = SstFileWriter::create(&options).open(dir.path().join("gone/7.sst")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::IOError);
        assert!(matches!(classify(error), StoreError::Corrupt(_)));
    }

    /// With its compactions held back.
    fn congested(path: &Path) -> Disk {
        let disk = Disk::open(path, &Cache::new_lru_cache(0)).unwrap();
        disk.db.set_options(&[("disable_auto_compactions", "true")]).unwrap();
        // The first files sink below level 0.
        let added = (0..100).take_while(|_| !disk.is_congested()).map(|_| add_file(&disk).unwrap()).count();
        assert!((32..40).contains(&added), "{added} files");
        disk
    }

    fn compact(disk: &Disk) {
        disk.db.set_options(&[("disable_auto_compactions", "false")]).unwrap();
        let began = Instant::now();
        while disk.is_congested() {
            assert!(began.elapsed() < Duration::from_secs(50), "it stays congested");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[test]
    fn files_that_pile_up_congest_a_store_until_they_are_compacted() {
        let dir = tempfile::tempdir().unwrap();
        let disk = congested(dir.path());
        for restoring in [true, false] {
            disk.set_restoring(restoring).unwrap();
            assert_eq!(disk.is_congested(), !restoring);
        }
        compact(&disk);
        add_file(&disk).unwrap();
    }

    #[test]
    fn a_compaction_that_fails_ends_the_wait_and_fails_the_next_write() {
        let dir = tempfile::tempdir().unwrap();
        let disk = congested(dir.path());
        let files = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path());
        for file in files.filter(|path| path.extension().is_some_and(|extension| extension == "sst")) {
            fs::File::options().write(true).open(file).unwrap().set_len(0).unwrap();
        }
        compact(&disk);
        assert!(add_file(&disk).is_err());
    }

    /// The cache's size after each round, which writes the same keys, compacts them and reads them.
    fn cached_bytes(changes: &[(&str, &str)]) -> Vec<usize> {
        let (dir, blocks) = (tempfile::tempdir().unwrap(), Cache::new_lru_cache(64 << 20));
        let disk = Disk::open(dir.path(), &blocks).unwrap();
        changes.iter().for_each(|change| disk.db.set_options(&[*change]).unwrap());
        let keys = || (0..2_000_u32).map(u32::to_be_bytes);
        let round = |value: u8| {
            let mut writes = WriteSet::new(true);
            keys().for_each(|key| drop(writes.insert(&key, Some(Blob::from_slice(&[value; 100])))));
            disk.ingest(&writes, None, &Checkpoint::new(weir_plan::TopicId(uuid::Uuid::nil()))).unwrap();
            disk.db.compact_range(None::<&[u8]>, None::<&[u8]>);
            keys().for_each(|key| assert_eq!(disk.get(&key).unwrap().unwrap()[0], value));
            blocks.get_usage()
        };
        (0..20).map(round).collect()
    }

    #[test]
    fn the_blocks_of_replaced_files_leave_the_cache() {
        let (sizes, if_kept) = (cached_bytes(&[]), cached_bytes(&[("uncache_aggressiveness", "0")]));
        assert!(sizes[19] < 4 * sizes[0], "{sizes:?}");
        assert!(if_kept[19] > 10 * if_kept[0], "{if_kept:?}");
    }
}
