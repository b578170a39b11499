//! Reading topics with `read_committed`.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    message::{BorrowedMessage, Headers},
};

use super::{Kafka, Record};
use crate::{eventually, wait::PATIENCE};

/// Follows every partition of a topic.
pub struct Reader {
    consumer: BaseConsumer,
    topic: String,
    partitions: usize,
}

impl Kafka {
    /// What is committed now, up to the first open transaction. Each partition keeps its order.
    pub fn read(&self, topic: &str) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        self.reader(topic)?.read_to_end(|record| {
            records.push(record);
            Ok(())
        })?;
        Ok(records)
    }

    /// Like [`Kafka::read`], but first waits for the transactions that are open now to end.
    pub fn read_settled(&self, topic: &str) -> Result<Vec<Record>> {
        self.await_settled(topic)?;
        self.read(topic)
    }

    pub fn await_settled(&self, topic: &str) -> Result<()> {
        let ends = eventually(&format!("the end of {topic}"), || self.end_offsets(topic))?;
        eventually(&format!("the transactions on {topic} to end"), || {
            let stable = self.stable_offsets(topic)?;
            let settled = stable.iter().zip(&ends).all(|(stable, end)| stable >= end);
            ensure!(settled, "it is stable up to {stable:?} of {ends:?}");
            Ok(())
        })
    }

    /// Waits until the topic exists and holds at least `count` records, and returns all of them.
    pub fn await_records(&self, topic: &str, count: usize) -> Result<Vec<Record>> {
        eventually(&format!("{count} records in {topic}"), || {
            let records = self.read(topic)?;
            ensure!(records.len() >= count, "it has {}", records.len());
            Ok(records)
        })
    }

    /// Starts at the beginning.
    pub fn reader(&self, topic: &str) -> Result<Reader> {
        self.reader_at(topic, &vec![Offset::Beginning; self.topic(topic)?.partitions])
    }

    /// Starts at the present end.
    pub fn tail(&self, topic: &str) -> Result<Reader> {
        let ends: Vec<_> = self.end_offsets(topic)?.into_iter().map(Offset::Offset).collect();
        self.reader_at(topic, &ends)
    }

    fn reader_at(&self, topic: &str, offsets: &[Offset]) -> Result<Reader> {
        let consumer: BaseConsumer = self
            .client_config()
            .set("group.id", "weir-e2e-reader")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .set("isolation.level", "read_committed")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "50")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.error.backoff.ms", "50")
            .create()?;
        // Without the leaders at hand, a look-up of the first offset is retried only after 500 ms.
        consumer.fetch_metadata(Some(topic), PATIENCE)?;
        let mut assignment = TopicPartitionList::new();
        for (partition, offset) in (0..).zip(offsets) {
            assignment.add_partition_offset(topic, partition, *offset)?;
        }
        consumer.assign(&assignment)?;
        Ok(Reader { consumer, topic: topic.to_owned(), partitions: offsets.len() })
    }
}

impl Reader {
    /// The next record, or `None` if there is none in time.
    pub fn next(&self, limit: Duration) -> Option<Record> {
        let start = Instant::now();
        loop {
            // The client retries whatever it reports here, and the end of a partition is no failure.
            if let Ok(message) = self.consumer.poll(limit.saturating_sub(start.elapsed()))? {
                return Some(record(&message));
            }
        }
    }

    /// Visits each record until every partition has been at its end once.
    pub fn read_to_end(self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let mut ended = BTreeSet::new();
        let mut last_record = Instant::now();
        let mut last_error = None;
        while ended.len() < self.partitions {
            match self.consumer.poll(Duration::from_secs(1)) {
                Some(Ok(message)) => {
                    last_record = Instant::now();
                    visit(record(&message))?;
                    continue;
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(ended.insert(partition)),
                Some(Err(error)) => last_error = Some(error),
                None => {}
            }
            ensure!(last_record.elapsed() < PATIENCE, "reading {} stalled: {last_error:?}", self.topic);
        }
        Ok(())
    }
}

fn record(message: &BorrowedMessage<'_>) -> Record {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    Record {
        key: message.key().map(<[u8]>::to_vec),
        value: message.payload().map(<[u8]>::to_vec),
        partition: Some(message.partition()),
        timestamp: message.timestamp().to_millis(),
        headers: headers.map(|header| (header.key.to_owned(), header.value.map(<[u8]>::to_vec))).collect(),
        offset: message.offset(),
    }
}
