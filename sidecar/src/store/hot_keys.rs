//! The values of recently used keys. RocksDB's point reads would otherwise be most of a count's cost.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use quick_cache::{Weighter, unsync::Cache};
use weir_engine::Blob;

/// Divides a number of bytes evenly among the caches that exist.
pub struct HotKeyPool {
    bytes: usize,
    caches: AtomicUsize,
}

impl HotKeyPool {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { bytes, caches: AtomicUsize::new(0) })
    }

    fn share(&self) -> u64 {
        (self.bytes / self.caches.load(Ordering::Relaxed).max(1)) as u64
    }
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Blob, Option<Blob>> for Bytes {
    fn weight(&self, key: &Blob, value: &Option<Blob>) -> u64 {
        const BOOKKEEPING: usize = 32;
        let heap = |blob: &Blob| if blob.spilled() { blob.capacity() } else { 0 };
        (BOOKKEEPING + size_of::<(Blob, Option<Blob>)>() + heap(key) + value.as_ref().map_or(0, heap)) as u64
    }
}

/// It sees every write to its store, so an entry is never stale. `None` records an absent key.
pub struct HotKeys {
    cache: Cache<Blob, Option<Blob>, Bytes, foldhash::quality::RandomState>,
    pool: Arc<HotKeyPool>,
}

impl HotKeys {
    pub fn new(pool: Arc<HotKeyPool>) -> Self {
        pool.caches.fetch_add(1, Ordering::Relaxed);
        Self { cache: Cache::with(pool.share(), Bytes, Default::default(), Default::default()), pool }
    }

    pub fn get(&self, key: &[u8]) -> Option<&Option<Blob>> {
        self.cache.get(key)
    }

    pub fn insert(&mut self, key: &[u8], value: Option<Blob>) {
        self.cache.insert(Blob::from_slice(key), value);
    }

    /// Follows the share as other caches come and go.
    pub fn rebalance(&mut self) {
        let share = self.pool.share();
        if self.cache.weight() > share {
            // Evicting would keep the table at its old size.
            self.cache = Cache::with(share, Bytes, Default::default(), Default::default());
        } else if self.cache.capacity() != share {
            self.cache.set_capacity(share);
        }
    }
}

impl Drop for HotKeys {
    fn drop(&mut self) {
        self.pool.caches.fetch_sub(1, Ordering::Relaxed);
    }
}
