//! Committed state: the open stores, the memory that they share, and the threads that flush them.

mod checkpoint;
mod disk;
#[cfg(feature = "crash-points")]
pub mod dump;
mod flush_policy;
mod hot_keys;
mod packed_cache;
mod page;
mod state_store;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

pub use checkpoint::{ChangelogPosition, Checkpoint};
pub use flush_policy::FlushPolicy;
use hot_keys::HotKeyPool;
pub use page::{PageBounds, StorePage};
use parking_lot::{Condvar, Mutex};
pub use state_store::StateStore;
use weir_engine::StoreError;
use weir_plan::TopicId;

use crate::budget::Budget;

/// How long a store's last user may take to let go of it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Stores {
    blocks: rocksdb::Cache,
    hot_keys: Arc<HotKeyPool>,
    policy: FlushPolicy,
    open: Mutex<BTreeMap<PathBuf, Arc<StateStore>>>,
    /// Signalled after writes and after flushes.
    changed: (Mutex<()>, Condvar),
}

impl Stores {
    pub fn new(budget: &Budget, policy: FlushPolicy) -> Arc<Self> {
        Arc::new(Self {
            blocks: rocksdb::Cache::new_lru_cache(budget.blocks),
            hot_keys: HotKeyPool::new(budget.hot_keys),
            policy,
            open: Mutex::default(),
            changed: Default::default(),
        })
    }

    /// They run for the life of the process.
    pub fn start_flushers(self: &Arc<Self>, threads: usize) -> io::Result<()> {
        for _ in 0..threads {
            let stores = self.clone();
            thread::Builder::new().name("flush".to_owned()).spawn(move || stores.flush_forever())?;
        }
        Ok(())
    }

    /// Gives the store that is open already, if there is one. One thread at a time may open, close
    /// or wipe a path.
    pub fn open(&self, path: &Path, topic_id: TopicId, ordered: bool) -> Result<Arc<StateStore>, StoreError> {
        if let Some(store) = self.open.lock().get(path).filter(|store| store.failure().is_none()) {
            return Ok(store.clone());
        }
        self.close(path);
        let store = Arc::new(StateStore::open(path, topic_id, ordered, &self.blocks, self.hot_keys.clone())?);
        self.open.lock().insert(path.to_owned(), store.clone());
        Ok(store)
    }

    /// Flushes first, which only shortens the next restore. Callers drop their handles before this.
    pub fn close(&self, path: &Path) {
        let Some(store) = self.open.lock().remove(path) else { return };
        if store.failure().is_none()
            && let Err(error) = store.flush()
        {
            tracing::warn!(path = %path.display(), %error, "a store was closed without its last writes");
        }
        Self::release(store);
    }

    /// Closes every store in `dir` or below it.
    pub fn close_within(&self, dir: &Path) {
        self.close_where(|path| path.starts_with(dir));
    }

    pub fn close_where(&self, chosen: impl Fn(&Path) -> bool) {
        let paths: Vec<_> = self.open.lock().keys().filter(|path| chosen(path)).cloned().collect();
        paths.iter().for_each(|path| self.close(path));
    }

    pub fn wipe(&self, path: &Path) -> Result<(), StoreError> {
        let store = self.open.lock().remove(path);
        store.into_iter().for_each(Self::release);
        disk::Disk::remove(path)
    }

    /// RocksDB keeps its directory locked until the last handle goes, and a flusher may hold one.
    fn release(mut store: Arc<StateStore>) {
        store.abandon();
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        while let Err(shared) = Arc::try_unwrap(store) {
            if Instant::now() > deadline {
                return tracing::error!("a store is still in use after it was closed");
            }
            store = shared;
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Called after a commit, with no lock held. It waits while the disk is behind.
    pub fn settle_commit(&self) {
        self.settle(self.policy);
    }

    /// A restore waits sooner than a commit does, and so never takes the room that running tasks need.
    pub fn settle_restore(&self) {
        self.settle(FlushPolicy {
            max_bytes: self.policy.max_bytes / 8 * 7,
            max_records: u64::MAX,
            ..self.policy
        });
    }

    fn settle(&self, limits: FlushPolicy) {
        let (turn, changed) = &self.changed;
        let mut turn = turn.lock();
        loop {
            let (_, backlogs) = self.backlogs();
            if self.policy.choose(&backlogs).is_some() {
                changed.notify_all();
            }
            if !limits.overflows(&backlogs) {
                return;
            }
            changed.wait_for(&mut turn, Duration::from_millis(50));
        }
    }

    pub fn tidy_caches(&self) {
        self.snapshot().iter().for_each(|store| store.tidy_cache());
    }

    pub fn disk_bytes(&self) -> u64 {
        self.snapshot().iter().map(|store| store.disk_bytes()).sum()
    }

    pub fn unflushed_records(&self) -> u64 {
        self.backlogs().1.iter().map(|backlog| backlog.records).sum()
    }

    fn snapshot(&self) -> Vec<Arc<StateStore>> {
        self.open.lock().values().cloned().collect()
    }

    fn backlogs(&self) -> (Vec<Weak<StateStore>>, Vec<state_store::Backlog>) {
        self.snapshot().iter().map(|store| (Arc::downgrade(store), store.backlog())).unzip()
    }

    fn flush_forever(&self) {
        let (turn, changed) = &self.changed;
        loop {
            let mut guard = turn.lock();
            let (stores, backlogs) = self.backlogs();
            let Some(store) = self.policy.choose(&backlogs).and_then(|index| stores.get(index)?.upgrade())
            else {
                changed.wait_for(&mut guard, (self.policy.max_age / 4).max(Duration::from_millis(10)));
                continue;
            };
            // The turn is kept until the writes are taken, so that no other flusher picks this store.
            // A failure stays with the store, where the supervisor finds it.
            let _ = store.flush_then(|| drop(guard));
            changed.notify_all();
        }
    }
}
