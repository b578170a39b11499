//! A transaction that only writes a changelog.

use weir_engine::Logged;
use weir_kafka::{KafkaError, Outgoing};

use super::producers::Producers;
use crate::{changelog_writer::ChangelogBatch, topology::Topology};

pub fn commit_batch(
    batch: ChangelogBatch,
    topology: &Topology,
    producers: &mut Producers,
) -> Result<Option<i64>, KafkaError> {
    let topic = producers.own.destination(&batch.changelog.topic)?;
    producers.own.begin()?;
    for Logged { key, value, timestamp } in &batch.records {
        let record = Outgoing {
            partition: Some(batch.changelog.partition),
            timestamp: Some(*timestamp),
            key: Some(key),
            value: value.as_deref(),
            headers: if value.is_some() { batch.headers } else { &[] },
            tag: Some(0),
        };
        producers.own.send(topic, &record)?;
    }
    let end = producers.own.flush()?.end(0);
    producers.end_txn.commit(topology, &mut producers.own, &(batch.offsets)(end), || ()).map(|()| end)
}
