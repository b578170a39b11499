//! Topics that last as long as one measurement.

use std::thread;

use anyhow::{Context, Result};
use weir_e2e::{Kafka, unique};

/// Runs `job` on each item, a few at a time. It hides the round trips of hundreds of topics.
pub fn in_parallel<T: Send>(topics: &[String], job: impl Fn(&str) -> Result<T> + Sync) -> Result<Vec<T>> {
    let mut results = Vec::new();
    for chunk in topics.chunks(25) {
        thread::scope(|scope| {
            let threads: Vec<_> = chunk.iter().map(|topic| scope.spawn(|| job(topic))).collect();
            threads.into_iter().try_for_each(|thread| {
                results.push(thread.join().ok().context("a thread panicked")??);
                anyhow::Ok(())
            })
        })?;
    }
    Ok(results)
}

/// A fresh prefix, whose topics are deleted on drop.
pub struct Topics {
    kafka: Kafka,
    pub prefix: String,
}

impl Topics {
    pub fn new(kafka: &Kafka) -> Self {
        Self { kafka: kafka.clone(), prefix: unique("bench") }
    }
}

impl Drop for Topics {
    fn drop(&mut self) {
        let names = self.kafka.topics(&self.prefix);
        if let Err(error) = names.and_then(|names| in_parallel(&names, |name| self.kafka.delete_topic(name)))
        {
            eprintln!("the topics {}-* are left behind: {error:#}", self.prefix);
        }
    }
}

pub struct Input {
    pub stream: String,
    pub table: String,
    _topics: Topics,
}

impl Input {
    /// Makes the topics `<name>-in` and `<name>-table`.
    pub fn create(kafka: &Kafka, partitions: usize) -> Result<Self> {
        let topics = Topics::new(kafka);
        let (stream, table) = (format!("{}-in", topics.prefix), format!("{}-table", topics.prefix));
        kafka.create_topic(&stream, partitions, &[])?;
        kafka.create_topic(&table, partitions, &[])?;
        Ok(Self { stream, table, _topics: topics })
    }
}
