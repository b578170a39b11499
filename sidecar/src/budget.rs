//! One memory budget, split among everything in the process that grows with load or state.

use std::sync::atomic::{AtomicUsize, Ordering};

const MIB: usize = 1 << 20;

/// For a process with no memory limit.
const DEFAULT_LIMIT: usize = 512 * MIB;

/// Code, thread stacks, and the clients' own structures.
const FIXED: usize = 32 * MIB;

/// The shares are for the whole process, whatever the number of tasks and stores. Over a third of the
/// limit is left over for the allocator's slack and for compactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Recently used keys.
    pub hot_keys: usize,
    /// RocksDB's blocks, indexes and filters.
    pub blocks: usize,
    /// Committed writes that are not in a file yet, those being flushed included.
    pub unflushed: usize,
    /// The open batch. The committing one, and its copy in the producer, are as large again.
    pub open_batch: usize,
    /// Records that are fetched and not yet processed or restored.
    pub prefetch: usize,
    /// Answers to store queries, until they are sent.
    pub answers: usize,
    /// Not a share: above this resident size, the allocator's free pages go back to the kernel.
    pub trim_above: usize,
}

impl Budget {
    pub fn new(limit: Option<u64>) -> Self {
        let limit = limit.or_else(cgroup_limit).and_then(|limit| usize::try_from(limit).ok());
        let limit = limit.unwrap_or(DEFAULT_LIMIT);
        let percent = limit.saturating_sub(FIXED).max(16 * MIB) / 100;
        Self {
            hot_keys: 28 * percent,
            blocks: 6 * percent,
            unflushed: 14 * percent,
            open_batch: 2 * percent,
            prefetch: 8 * percent,
            answers: (3 * percent).max(2 * MIB),
            trim_above: limit / 4,
        }
    }
}

/// What each topology, the app's own among them, has of the memory for batches and fetches. They have equal parts.
pub struct TopologyShare {
    whole: Budget,
    topologies: AtomicUsize,
}

impl TopologyShare {
    pub fn new(whole: Budget) -> Self {
        Self { whole, topologies: 1.into() }
    }

    pub fn divide_among(&self, topologies: usize) {
        self.topologies.store(topologies.max(1), Ordering::Relaxed);
    }

    pub fn open_batch(&self) -> usize {
        self.whole.open_batch / self.topologies.load(Ordering::Relaxed)
    }

    pub fn prefetch(&self) -> usize {
        self.whole.prefetch / self.topologies.load(Ordering::Relaxed)
    }
}

fn cgroup_limit() -> Option<u64> {
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok())
        // Version 1 writes "no limit" as a huge number.
        .filter(|limit| *limit < 1 << 50)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_leave_room_below_the_limit() {
        for limit in [64 * MIB, 256 * MIB, 16384 * MIB] {
            let Budget { hot_keys, blocks, unflushed, open_batch, prefetch, answers, .. } =
                Budget::new(Some(limit as u64));
            let shared = hot_keys + blocks + unflushed + 3 * open_batch + prefetch + answers;
            assert!((limit / 4..=(limit - FIXED) * 3 / 4).contains(&shared), "{shared} of {limit}");
        }
    }
}
