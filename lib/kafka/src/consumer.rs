//! Reads committed records in batches, from the partitions and offsets that it is told. It joins no group.

use std::{
    collections::BTreeMap,
    mem::{self, ManuallyDrop},
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use rdkafka::{bindings as sys, types::RDKafkaType};

use crate::{
    ClientSettings, Result, TopicPartition,
    ffi::{self, Owned},
    handle::{self, Handle},
    message::{Message, PartitionKey},
};

/// Makes a partition start at its first record.
pub const FROM_START: i64 = -2;

/// librdkafka allocates about this much beside each record.
const RECORD_OVERHEAD: usize = 450;

#[derive(Clone, Copy, Debug)]
pub struct ConsumerOptions {
    /// What may be fetched ahead of the caller.
    pub prefetch_bytes: usize,
    /// How long the broker holds a fetch that has no records. A partition that starts meanwhile waits for it.
    pub fetch_wait: Duration,
}

struct Queue(Owned<sys::rd_kafka_queue_t>);

// SAFETY: librdkafka's queues may be used and destroyed from any thread.
unsafe impl Send for Queue {}
// SAFETY: librdkafka locks inside every call on a queue.
unsafe impl Sync for Queue {}

/// Makes a `poll` on another thread return early. It may outlive its consumer.
#[derive(Clone)]
pub struct Waker(Arc<RwLock<Option<Queue>>>);

impl Waker {
    pub fn wake(&self) {
        if let Some(queue) = &*self.0.read() {
            // SAFETY: the queue is live while we hold the lock.
            unsafe { sys::rd_kafka_queue_yield(queue.0.ptr()) }
        }
    }
}

pub struct BatchConsumer {
    handle: ManuallyDrop<Handle>,
    queue: Waker,
    started: BTreeMap<TopicPartition, PartitionKey>,
}

/// The records of one `poll`. Those of one partition come in order, mostly side by side.
pub struct Batch<'a> {
    messages: Vec<Message>,
    /// Messages must be freed before their consumer.
    _consumer: &'a BatchConsumer,
}

impl Batch<'_> {
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn runs(&self) -> impl Iterator<Item = (PartitionKey, &[Message])> {
        let runs = self.messages.chunk_by(|a, b| a.partition() == b.partition());
        runs.filter_map(|run| Some((run.first()?.partition(), run)))
    }
}

impl BatchConsumer {
    pub fn new(settings: &ClientSettings, client_id: &str, options: ConsumerOptions) -> Result<Self> {
        // A whole response is unpacked at once, and small records take many times their size.
        let fetch_bytes = (options.prefetch_bytes / 16).clamp(64 << 10, 8 << 20).to_string();
        let mut config = settings.client_config(client_id);
        config
            .set("fetch.wait.max.ms", options.fetch_wait.as_millis().to_string())
            .set("fetch.max.bytes", &fetch_bytes)
            .set("message.max.bytes", &fetch_bytes)
            .set("max.partition.fetch.bytes", &fetch_bytes)
            .set(
                "queued.max.messages.kbytes",
                (options.prefetch_bytes / 3 / 1024).clamp(64, 64 << 10).to_string(),
            )
            .set(
                "queued.min.messages",
                (options.prefetch_bytes / 3 / RECORD_OVERHEAD).clamp(1000, 50_000).to_string(),
            )
            .set("fetch.queue.backoff.ms", "3")
            .set("fetch.error.backoff.ms", "50")
            .set("topic.metadata.refresh.fast.interval.ms", "20")
            .set("enable.sparse.connections", "false")
            .set("isolation.level", "read_committed")
            .set("auto.offset.reset", "error")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.commit.enable", "false")
            .set("enable.partition.eof", "true")
            .set("check.crcs", "true");
        settings.apply_tuning(&mut config);
        let handle = Handle::new(RDKafkaType::RD_KAFKA_CONSUMER, config.create_native_config()?)?;
        // SAFETY: the handle is live, and the new queue is ours.
        let queue = unsafe { Owned::new(sys::rd_kafka_queue_new(handle.ptr()), sys::rd_kafka_queue_destroy) };
        let queue =
            Waker(Arc::new(RwLock::new(Some(Queue(queue.ok_or_else(|| ffi::rejected("the queue"))?)))));
        Ok(Self { handle: ManuallyDrop::new(handle), queue, started: BTreeMap::new() })
    }

    pub fn waker(&self) -> Waker {
        self.queue.clone()
    }

    /// Goes on with the client of `other`, as when a limit has changed, and with its own wakers. No partition is started.
    pub fn replace_client(&mut self, mut other: Self) {
        mem::swap(&mut *self.queue.0.write(), &mut *other.queue.0.write());
        mem::swap(&mut self.handle, &mut other.handle);
        mem::swap(&mut self.started, &mut other.started);
        // A wake may have gone to the old client.
        self.queue.wake();
    }

    /// Starts a partition, or moves it. Nothing that was fetched before is delivered after this.
    pub fn start(&mut self, partition: &TopicPartition, offset: i64) -> Result<PartitionKey> {
        self.stop(partition);
        let topic = self.handle.topic(&partition.topic)?;
        if let Some(queue) = &*self.queue.0.read() {
            // SAFETY: the topic and the queue are live, and belong to one handle.
            handle::check_last(unsafe {
                sys::rd_kafka_consume_start_queue(topic, partition.index(), offset, queue.0.ptr())
            })?;
        }
        let key = PartitionKey { topic: topic.addr(), partition: partition.index() };
        self.started.insert(partition.clone(), key);
        Ok(key)
    }

    pub fn stop(&mut self, partition: &TopicPartition) {
        if self.started.remove(partition).is_some()
            && let Ok(topic) = self.handle.topic(&partition.topic)
        {
            // SAFETY: the topic is live, and this partition was started.
            unsafe { sys::rd_kafka_consume_stop(topic, partition.index()) };
        }
    }

    /// Waits up to `timeout` for a first message, and adds those that are there already.
    pub fn poll(&self, timeout: Duration, most: usize) -> Batch<'_> {
        let mut messages = Vec::<Message>::with_capacity(most.max(1));
        if let Some(queue) = &*self.queue.0.read() {
            // librdkafka's call would wait for a full batch.
            let mut fill = |timeout, most: usize| {
                let room = messages.spare_capacity_mut();
                // SAFETY: a `Message` is one pointer, and the call writes only as many as there is room for.
                unsafe {
                    let count = sys::rd_kafka_consume_batch_queue(
                        queue.0.ptr(),
                        timeout,
                        room.as_mut_ptr().cast(),
                        most.min(room.len()),
                    );
                    messages.set_len(messages.len() + usize::try_from(count).unwrap_or(0));
                    count > 0
                }
            };
            if fill(ffi::millis(timeout), 1) {
                fill(0, most);
            }
        }
        Batch { messages, _consumer: self }
    }

    /// The offset after all that `poll` has passed, transaction markers included. It can stay below
    /// the end of a compacted log, which only `Notice::End` tells.
    pub fn position(&self, partition: &TopicPartition) -> Option<i64> {
        let list = ffi::partition_list([(partition, -1)]).ok()?;
        // SAFETY: the handle and the list are live.
        let entries = unsafe {
            sys::rd_kafka_position(self.handle.ptr(), list.ptr());
            ffi::partition_entries(list.ptr())
        };
        entries.first().map(|entry| entry.offset).filter(|offset| *offset >= 0)
    }

    /// As the last fetch told it.
    pub fn high_watermark(&self, partition: &TopicPartition) -> Option<i64> {
        let (topic, mut low, mut high) = (ffi::c_string(&partition.topic).ok()?, -1, -1);
        // SAFETY: the handle is live, and the call only writes the two numbers.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(
                self.handle.ptr(),
                topic.as_ptr(),
                partition.index(),
                &raw mut low,
                &raw mut high,
            )
        };
        (high >= 0).then_some(high)
    }
}

impl Drop for BatchConsumer {
    fn drop(&mut self) {
        let partitions: Vec<_> = self.started.keys().cloned().collect();
        partitions.iter().for_each(|partition| self.stop(partition));
        self.queue.0.write().take();
        // SAFETY: the field is not used again.
        handle::drop_in_background(unsafe { ManuallyDrop::take(&mut self.handle) });
    }
}
