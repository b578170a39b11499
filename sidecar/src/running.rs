//! A task that is restored and runs. A worker feeds it, and the committer empties it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use weir_engine::{Program, ProgressMark, Task};
use weir_kafka::TopicPartition;
use weir_plan::{TaskId, range::ChangelogRange};
use weir_supervisor::{Attempt, Processing, StoreBinding};

use crate::{status::TaskView, store::StateStore};

/// A suspect that has had nothing to do for this long has nothing that fails either.
const IDLE_SUSPECT_MS: i64 = 500;

pub struct RunningTask {
    pub id: TaskId,
    pub attempt: Attempt,
    pub program: Arc<Program>,
    pub processing: Processing,
    /// The offset at which each input starts.
    pub starts: Vec<Option<i64>>,
    pub stores: Vec<(StoreBinding, Arc<StateStore>)>,
    /// By store: what the last commit needs of the changelog, if the task writes that.
    pub ranges: Mutex<Vec<Option<ChangelogRange>>>,
    pub view: TaskView,
    /// Locked for one run of records, or to seal or confirm a batch. Never across a call to Kafka.
    pub engine: Mutex<Task>,
    /// By input: the latest news of its progress, until the worker hands it to the engine.
    pub marks: Mutex<Vec<(usize, ProgressMark)>>,
    /// It was in a transaction that failed, and has not committed a record since.
    pub suspect: AtomicBool,
    pub committing: AtomicBool,
}

impl RunningTask {
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &TopicPartition)> {
        self.processing.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, input.as_ref()?)))
    }

    /// The offsets below which its changelogs hold only what has expired.
    pub fn changelog_heads(&self) -> Vec<(TopicPartition, i64)> {
        let expiring = self.changelogs().into_iter().filter(|(store, ..)| store.kind.retention().is_some());
        let heads = expiring.filter_map(|(_, changelog, range)| Some((changelog.clone(), range.head?)));
        heads.filter(|(_, head)| *head > 0).collect()
    }

    /// The changelogs that it writes, and what its last commit needs of each.
    pub fn changelogs(&self) -> Vec<(&StoreBinding, &TopicPartition, ChangelogRange)> {
        let ranges = self.ranges.lock();
        let stores = self.stores.iter().zip(ranges.iter());
        stores.filter_map(|((store, _), range)| Some((store, store.changelog.first()?, (*range)?))).collect()
    }

    pub fn is_suspect(&self) -> bool {
        self.suspect.load(Ordering::Relaxed)
    }

    pub fn clear_suspicion_if_idle(&self, now_ms: i64) {
        let is_long_idle = self.view.lock().idle_since.is_some_and(|since| now_ms - since > IDLE_SUSPECT_MS);
        if is_long_idle && !self.engine.lock().has_uncommitted() && !self.committing.load(Ordering::SeqCst) {
            self.clear_suspicion();
        }
    }

    pub fn clear_suspicion(&self) {
        if self.suspect.swap(false, Ordering::Relaxed) {
            self.view.lock().problem = None;
        }
    }
}
