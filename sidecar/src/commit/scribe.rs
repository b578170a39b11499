//! Transactions that only write a changelog, for a task that is not running.

use std::sync::{Arc, Weak};

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use weir_engine::{Header, Logged};
use weir_kafka::{KafkaError, Outgoing, TopicPartition};
use weir_plan::TaskId;

use super::{Command, Offsets, Outlets};
use crate::process::Process;

pub struct Page {
    pub task: TaskId,
    pub changelog: TopicPartition,
    pub records: Vec<Logged>,
    /// Of every record but a delete.
    pub headers: &'static [Header<'static>],
    /// What commits with the records, given their end.
    pub offsets: Box<dyn FnOnce(Option<i64>) -> Offsets + Send>,
}

impl Page {
    pub(super) fn commit(self, process: &Process, outlets: &mut Outlets) -> Result<Option<i64>, KafkaError> {
        let topic = outlets.own.destination(&self.changelog.topic)?;
        outlets.own.begin()?;
        for Logged { key, value, timestamp } in &self.records {
            let record = Outgoing {
                partition: Some(self.changelog.partition),
                timestamp: Some(*timestamp),
                key: Some(key),
                value: value.as_deref(),
                headers: if value.is_some() { self.headers } else { &[] },
                tag: Some(0),
            };
            outlets.own.send(topic, &record)?;
        }
        let end = outlets.own.flush()?.end(0);
        outlets.closer.commit(process, &mut outlets.own, &(self.offsets)(end), || ()).map(|()| end)
    }
}

/// Commits pages for as long as its permit lives.
#[derive(Clone)]
pub struct Scribe(Arc<Mutex<Weak<Sender<Command>>>>);

/// Dropping it waits for a page that is under way, so that none commits after its task was let go.
pub struct Permit(Scribe);

impl Scribe {
    pub(super) fn new(commands: Weak<Sender<Command>>) -> (Self, Permit) {
        let scribe = Self(Arc::new(Mutex::new(commands)));
        (scribe.clone(), Permit(scribe))
    }

    pub fn is_dismissed(&self) -> bool {
        self.0.lock().strong_count() == 0
    }

    /// Gives the end of the page's records, or `None` if it may not have committed.
    pub fn write(&self, page: Page) -> Option<Option<i64>> {
        let (commands, (answer, answered)) = (self.0.lock(), crossbeam_channel::bounded(1));
        commands.upgrade()?.send(Command::Write(Box::new(page), answer)).ok()?;
        answered.recv().ok()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *self.0.0.lock() = Weak::new();
    }
}
