//! Keeps workers and the committer in step: there is something to commit, or too much of it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicIsize, Ordering},
    },
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};
use weir_engine::Task;

use crate::budget::TopologyShare;

/// What a task may add even to a full batch, so that the first in line cannot starve the others.
const LEAST_ROOM: usize = 32 << 10;

pub struct Backpressure {
    share: Arc<TopologyShare>,
    /// In the open batches of all tasks.
    buffered: AtomicIsize,
    uncommitted: AtomicBool,
    wake: Sender<()>,
    room: (Mutex<()>, Condvar),
}

impl Backpressure {
    /// The receiver gets a message whenever a commit may have become due.
    pub fn new(share: Arc<TopologyShare>) -> (Self, Receiver<()>) {
        let (wake, woken) = crossbeam_channel::bounded(1);
        (Self { share, buffered: 0.into(), uncommitted: false.into(), wake, room: Default::default() }, woken)
    }

    /// For a new task, before any other thread has it. Its first seal frees what it has buffered so far.
    pub fn admit(&self, engine: &Task) {
        self.buffered.fetch_add(engine.buffered_bytes().cast_signed(), Ordering::Relaxed);
    }

    /// Every later change to a task's open batch goes through here.
    pub fn track<T>(&self, engine: &mut Task, change: impl FnOnce(&mut Task) -> T) -> T {
        let before = engine.buffered_bytes().cast_signed();
        // When a slow input catches up, the windows of all tasks close at once.
        let buffered = self.buffered.load(Ordering::Relaxed).max(0).cast_unsigned();
        engine.set_room(self.share.open_batch().saturating_sub(buffered) + LEAST_ROOM);
        let outcome = change(engine);
        self.buffered.fetch_add(engine.buffered_bytes().cast_signed() - before, Ordering::Relaxed);
        if engine.has_uncommitted() && (!self.uncommitted.swap(true, Ordering::SeqCst) || self.is_full()) {
            let _ = self.wake.try_send(());
        }
        outcome
    }

    /// For a task that goes away with its open batch.
    pub fn forget(&self, engine: &Task) {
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

    pub fn is_full(&self) -> bool {
        self.buffered.load(Ordering::Relaxed) > self.share.open_batch().cast_signed()
    }

    pub fn has_uncommitted(&self) -> bool {
        self.uncommitted.load(Ordering::SeqCst)
    }

    /// Called before the tasks are sealed, so that a write that misses the seal sets it again.
    pub fn begin_round(&self) {
        self.uncommitted.store(false, Ordering::SeqCst);
    }

    pub fn announce_room(&self) {
        let (turn, room) = &self.room;
        let _turn = turn.lock();
        room.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use weir_engine::{Environment, MemoryStore, Position, Program, QueryOrder, QuerySet};
    use weir_plan::{QueryId, TaskId};

    use super::*;
    use crate::budget::Budget;

    /// It has buffered the rows of its queries.
    fn new_task() -> Task {
        let pipelines = json!([{"name": "events", "from": {"topic": "in"}, "attachable": true}]);
        let plan = weir_plan::compile(
            &serde_json::from_value(json!({"pipelines": pipelines})).unwrap(),
            "app",
            None,
        );
        let program = Program::new(&plan.unwrap(), Environment::default()).unwrap().into();
        let (store, inputs) = (Arc::new(MemoryStore::default()), vec![Some(Position::default())]);
        let mut task =
            Task::new(program, TaskId::new(0, 0), vec![store], Vec::new(), inputs, &|_| 1, 0).unwrap();
        let order = |id| {
            let query = Err(weir_supervisor::problem(weir_plan::report::Reason::KafkaUnavailable, ""));
            ("events", QueryOrder { id: QueryId(uuid::Uuid::from_u128(id)), revision: 1, query })
        };
        task.set_queries(&QuerySet::new((0..100).map(order)));
        task
    }

    fn with_limit(open_batch: usize) -> (Backpressure, Arc<TopologyShare>) {
        let share = Arc::new(TopologyShare::new(Budget { open_batch, ..Budget::new(Some(0)) }));
        (Backpressure::new(share.clone()).0, share)
    }

    #[test]
    fn tasks_that_come_and_go_with_queries_leave_the_limit_as_it_was() {
        let (backpressure, _) = with_limit(1 << 20);
        for _ in 0..3 {
            let mut task = new_task();
            assert!(task.buffered_bytes() > 0);
            backpressure.admit(&task);
            backpressure.track(&mut task, Task::seal);
            backpressure.forget(&task);
        }
        assert_eq!(backpressure.buffered.into_inner(), 0);
    }

    #[test]
    fn the_limit_follows_the_number_of_topologies() {
        let task = new_task();
        let (backpressure, share) = with_limit(task.buffered_bytes());
        backpressure.admit(&task);
        for topologies in [1, 2, 1] {
            share.divide_among(topologies);
            assert_eq!(backpressure.is_full(), topologies == 2);
        }
    }
}
