//! Limits what a producer has in flight to one batch for each partition.
//!
//! An idempotent librdkafka producer keeps one batch of a partition in flight. While a second is
//! ready, its broker thread spins, which can cost more CPU than all else that a task does. So the
//! caller waits for what it has queued to be acknowledged before it queues more.

use super::Outgoing;

pub const BATCH_RECORDS: usize = 10_000;

/// At least the bytes that the protocol adds to a batch, a record and a header.
const BATCH_FRAME: usize = 512;
const RECORD_FRAME: usize = 36;
const HEADER_FRAME: usize = 10;

/// About what librdkafka allocates beside each queued record.
const RECORD_MEMORY: usize = 200;

#[derive(Clone, Copy, Default)]
struct Batch {
    records: usize,
    bytes: usize,
}

pub struct InFlightLimit {
    /// By topic, and by partition plus one. Records that librdkafka places count as one partition.
    batches: Vec<Vec<Batch>>,
    memory: usize,
    max_batch_bytes: usize,
    max_memory: usize,
}

impl InFlightLimit {
    pub fn new(batch_bytes: usize, max_memory: usize) -> Self {
        Self {
            batches: Vec::new(),
            memory: 0,
            max_batch_bytes: batch_bytes.saturating_sub(BATCH_FRAME),
            max_memory,
        }
    }

    /// Counts the record in, unless it has to wait for a flush. The first after one is always admitted.
    pub fn admit(&mut self, topic: usize, record: &Outgoing<'_>) -> bool {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers: usize =
            record.headers.iter().map(|(name, value)| HEADER_FRAME + name.len() + length(*value)).sum();
        let bytes = RECORD_FRAME + length(record.key) + length(record.value) + headers;
        let batch = grown_to(
            grown_to(&mut self.batches, topic),
            record.partition.map_or(0, |partition| partition as usize + 1),
        );
        let is_full = batch.records + 1 >= BATCH_RECORDS || batch.bytes + bytes > self.max_batch_bytes;
        if batch.records > 0 && is_full || self.memory > self.max_memory {
            return false;
        }
        *batch = Batch { records: batch.records + 1, bytes: batch.bytes + bytes };
        self.memory += RECORD_MEMORY + bytes;
        true
    }

    pub fn clear(&mut self) {
        self.batches.iter_mut().for_each(Vec::clear);
        self.memory = 0;
    }
}

fn grown_to<T: Clone + Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize(index + 1, T::default());
    }
    &mut items[index]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(partition: u32, value: &[u8]) -> Outgoing<'_> {
        Outgoing { partition: Some(partition), value: Some(value), ..Default::default() }
    }

    #[test]
    fn one_batch_of_each_partition_is_admitted() {
        let mut limit = InFlightLimit::new(BATCH_FRAME + 1000, usize::MAX);
        let admitted = [(0, 0), (0, 1), (1, 0), (0, 0)]
            .map(|(topic, partition)| limit.admit(topic, &record(partition, &[0; 600])));
        assert_eq!(admitted, [true, true, true, false]);
        limit.clear();
        assert!(limit.admit(0, &record(0, &[0; 5000])));
    }

    #[test]
    fn batches_of_many_partitions_stay_within_the_memory() {
        let mut limit = InFlightLimit::new(1 << 20, 10_000);
        assert_eq!((0..100).filter(|partition| limit.admit(0, &record(*partition, &[0; 1000]))).count(), 9);
    }
}
