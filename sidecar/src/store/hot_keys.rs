//! The values of recently used keys. RocksDB's point reads would otherwise be most of a count's cost.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use super::packed_cache::{PackedCache, Uncached};

/// Divides a number of bytes evenly among the caches that exist.
pub struct HotKeyPool {
    bytes: usize,
    caches: AtomicUsize,
}

impl HotKeyPool {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { bytes, caches: AtomicUsize::new(0) })
    }

    fn share(&self) -> usize {
        self.bytes / self.caches.load(Ordering::Relaxed).max(1)
    }
}

/// It sees every write to its store, so an entry is never stale. `None` records an absent key.
pub struct HotKeys {
    cache: PackedCache,
    pool: Arc<HotKeyPool>,
}

impl HotKeys {
    pub fn new(pool: Arc<HotKeyPool>, stored: Uncached) -> Self {
        pool.caches.fetch_add(1, Ordering::Relaxed);
        let mut hot = Self { cache: PackedCache::new(stored), pool };
        hot.rebalance();
        hot
    }

    pub fn get(&mut self, key: &[u8]) -> Option<Option<&[u8]>> {
        self.cache.get(key)
    }

    pub fn insert(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.cache.insert(key, value);
    }

    pub fn insert_all<'a>(&mut self, entries: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) {
        self.cache.insert_all(entries);
    }

    pub fn drop_dead(&mut self, expired_below: &[u8]) {
        self.cache.drop_dead(expired_below);
    }

    /// Follows the share as other caches come and go.
    pub fn rebalance(&mut self) {
        self.cache.set_capacity(self.pool.share());
    }
}

impl Drop for HotKeys {
    fn drop(&mut self) {
        self.pool.caches.fetch_sub(1, Ordering::Relaxed);
    }
}
