//! Keeps workers and the committer in step: there is something to commit, or too much of it.

use std::{
    sync::atomic::{AtomicBool, AtomicIsize, Ordering},
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};
use weir_engine::Task;

/// What a task may add even to a full batch, so that the first in line cannot starve the others.
const LEAST_ROOM: usize = 32 << 10;

pub struct Pace {
    limit: usize,
    /// In the open batches of all tasks.
    buffered: AtomicIsize,
    uncommitted: AtomicBool,
    wake: Sender<()>,
    room: (Mutex<()>, Condvar),
}

impl Pace {
    /// The receiver gets a message whenever a commit may have become due.
    pub fn new(limit: usize) -> (Self, Receiver<()>) {
        let (wake, woken) = crossbeam_channel::bounded(1);
        (Self { limit, buffered: 0.into(), uncommitted: false.into(), wake, room: Default::default() }, woken)
    }

    /// Every change to a task's open batch goes through here.
    pub fn track<T>(&self, engine: &mut Task, change: impl FnOnce(&mut Task) -> T) -> T {
        let before = engine.buffered_bytes().cast_signed();
        // When a slow input catches up, the windows of all tasks close at once.
        let buffered = self.buffered.load(Ordering::Relaxed).max(0).cast_unsigned();
        engine.set_room(self.limit.saturating_sub(buffered) + LEAST_ROOM);
        let outcome = change(engine);
        self.buffered.fetch_add(engine.buffered_bytes().cast_signed() - before, Ordering::Relaxed);
        if engine.has_uncommitted() && (!self.uncommitted.swap(true, Ordering::SeqCst) || self.is_full()) {
            let _ = self.wake.try_send(());
        }
        outcome
    }

    /// For a task that goes away with its open batch.
    pub(super) fn forget(&self, engine: &Task) {
        self.buffered.fetch_sub(engine.buffered_bytes().cast_signed(), Ordering::Relaxed);
    }

    /// Waits only briefly, so that a worker still takes commands while the committer is stuck.
    pub fn wait_for_room(&self) -> bool {
        let (turn, room) = &self.room;
        let mut turn = turn.lock();
        if self.is_full() {
            room.wait_for(&mut turn, Duration::from_millis(20));
        }
        !self.is_full()
    }

    pub(super) fn is_full(&self) -> bool {
        self.buffered.load(Ordering::Relaxed) > self.limit.cast_signed()
    }

    pub(super) fn has_uncommitted(&self) -> bool {
        self.uncommitted.load(Ordering::SeqCst)
    }

    /// Called before the tasks are sealed, so that a write that misses the seal sets it again.
    pub(super) fn begin_round(&self) {
        self.uncommitted.store(false, Ordering::SeqCst);
    }

    pub(super) fn announce_room(&self) {
        let (turn, room) = &self.room;
        let _turn = turn.lock();
        room.notify_all();
    }
}
