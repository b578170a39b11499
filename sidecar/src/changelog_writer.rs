//! Transactions that only write a changelog, for a task that is not running.

use std::sync::{Arc, Weak};

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use weir_engine::{Header, Logged};
use weir_plan::{TaskId, TopicPartition};
use weir_supervisor::Offsets;

/// The committer answers with the end of the records.
pub type WriteRequest = (ChangelogBatch, Sender<Option<i64>>);

pub struct ChangelogBatch {
    pub task: TaskId,
    pub changelog: TopicPartition,
    pub records: Vec<Logged>,
    /// Of every record but a delete.
    pub headers: &'static [Header<'static>],
    /// What commits with the records, given their end.
    pub offsets: Box<dyn FnOnce(Option<i64>) -> Offsets + Send>,
}

/// Commits batches for as long as its permit lives.
#[derive(Clone)]
pub struct ChangelogWriter(Arc<Mutex<Weak<Sender<WriteRequest>>>>);

/// Dropping it waits for a batch that is under way, so that none commits after its task was let go.
pub struct WritePermit(ChangelogWriter);

impl ChangelogWriter {
    pub fn new(requests: Weak<Sender<WriteRequest>>) -> (Self, WritePermit) {
        let writer = Self(Arc::new(Mutex::new(requests)));
        (writer.clone(), WritePermit(writer))
    }

    pub fn is_dismissed(&self) -> bool {
        self.0.lock().strong_count() == 0
    }

    /// Gives the end of the batch's records, or `None` if it may not have committed.
    pub fn write(&self, batch: ChangelogBatch) -> Option<Option<i64>> {
        let (requests, (answer, answered)) = (self.0.lock(), crossbeam_channel::bounded(1));
        requests.upgrade()?.send((batch, answer)).ok()?;
        answered.recv().ok()
    }
}

impl Drop for WritePermit {
    fn drop(&mut self) {
        *self.0.0.lock() = Weak::new();
    }
}
