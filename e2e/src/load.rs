//! Input for tests.

use std::{
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use crate::{Kafka, Record};

const TICK: Duration = Duration::from_millis(20);

pub fn key(number: usize) -> String {
    format!("key-{number:07}")
}

/// `count` records that go round `keys` keys. Each value is the record's number.
pub fn records(count: usize, keys: usize) -> impl Iterator<Item = Record> {
    (0..count).map(move |number| Record::new(key(number % keys), number.to_string()))
}

/// Writes [`records`] at a steady rate until it is finished or dropped.
pub struct Load {
    running: Sender<()>,
    thread: JoinHandle<Result<usize>>,
}

impl Load {
    pub fn start(kafka: &Kafka, topic: &str, keys: usize, per_second: usize) -> Result<Self> {
        let (writer, topic) = (kafka.writer()?, topic.to_owned());
        let (running, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let (start, mut records, mut sent) = (Instant::now(), records(usize::MAX, keys), 0);
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let due = (start.elapsed().as_secs_f64() * per_second as f64) as usize;
                records.by_ref().take(due - sent).try_for_each(|record| writer.send(&topic, &record))?;
                sent = due;
            }
            writer.flush()?;
            Ok(sent)
        });
        Ok(Self { running, thread })
    }

    /// Returns the number of records, once the broker has them all.
    pub fn finish(self) -> Result<usize> {
        drop(self.running);
        self.thread.join().map_err(|_| anyhow!("the load's thread panicked"))?
    }
}
