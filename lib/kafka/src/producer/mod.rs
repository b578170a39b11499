//! Writes records, plainly or in transactions.

mod feedback;
mod in_flight;
#[cfg(test)]
mod integration;
mod transaction;

use std::{ffi::c_void, mem, ops::Range, ptr, time::Duration};

use feedback::Feedback;
use in_flight::{BATCH_RECORDS, InFlightLimit};
use rdkafka::{ClientConfig, bindings as sys, types::RDKafkaType};
use sys::{
    rd_kafka_vtype_t as Kind, rd_kafka_vu_s__bindgen_ty_1 as Argument,
    rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 as Memory,
};
pub use transaction::TransactionalProducer;

use crate::{
    ClientSettings, Header, KafkaError, Result,
    ffi::{self, Owned},
    handle::Handle,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerOptions {
    /// For the delivery of a record, and for any call but a commit.
    pub timeout: Duration,
    /// For a whole transaction, and so for its commit. It counts as `timeout` if it is less.
    pub transaction_timeout: Duration,
    /// librdkafka cannot split a batch that a topic refuses, so this must fit every topic written.
    pub max_batch_bytes: usize,
    /// `send` waits for the broker when it has queued this much.
    pub queue_bytes: usize,
}

impl Default for ProducerOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            transaction_timeout: Duration::from_secs(30),
            max_batch_bytes: 1_000_000,
            queue_bytes: 16 << 20,
        }
    }
}

/// A topic, as one producer knows it.
#[derive(Clone, Copy, Debug)]
pub struct Destination(usize);

#[derive(Clone, Copy, Debug, Default)]
pub struct Outgoing<'a> {
    /// Without one, a key is hashed as Java does, and records with no key are spread.
    pub partition: Option<u32>,
    /// In epoch ms; without one, the wall clock's time. librdkafka cannot write 0, which becomes 1.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
    /// A small number, by which `Delivered` tells where these records ended.
    pub tag: Option<usize>,
}

#[derive(Debug)]
pub struct Delivered(Vec<Option<Range<i64>>>);

impl Delivered {
    /// The offset of the first record with this tag.
    pub fn start(&self, tag: usize) -> Option<i64> {
        Some(self.0.get(tag)?.as_ref()?.start)
    }

    /// The offset after the last record with this tag.
    pub fn end(&self, tag: usize) -> Option<i64> {
        Some(self.0.get(tag)?.as_ref()?.end)
    }
}

/// Order holds within a partition, unless it is made `without_idempotence`. After an error, drop it and make another.
pub struct Producer {
    handle: Handle,
    topics: Vec<Topic>,
    in_flight: InFlightLimit,
    timeout: Duration,
    /// After the handle, whose callbacks use it.
    feedback: Box<Feedback>,
}

#[derive(PartialEq)]
struct Topic(*mut sys::rd_kafka_topic_t);

// SAFETY: the pointer is the handle's, which may move between threads.
unsafe impl Send for Topic {}

impl Producer {
    pub fn new(settings: &ClientSettings, client_id: &str, options: ProducerOptions) -> Result<Self> {
        Self::from_config(&config(settings, client_id, options), options)
    }

    /// For records that may repeat, and whose order does not matter. An idempotent producer can wait half
    /// a second for its id before its first write.
    pub fn without_idempotence(
        settings: &ClientSettings,
        client_id: &str,
        options: ProducerOptions,
    ) -> Result<Self> {
        Self::from_config(config(settings, client_id, options).set("enable.idempotence", "false"), options)
    }

    fn from_config(config: &ClientConfig, options: ProducerOptions) -> Result<Self> {
        let in_flight = InFlightLimit::new(batch_bytes(config, options), options.queue_bytes);
        let (feedback, config) = (Box::<Feedback>::default(), config.create_native_config()?);
        // SAFETY: the box is dropped after the handle.
        unsafe { feedback.attach(&config) }?;
        let handle = Handle::new(RDKafkaType::RD_KAFKA_PRODUCER, config)?;
        Ok(Self { handle, topics: Vec::new(), in_flight, timeout: options.timeout, feedback })
    }

    /// The first call for a topic starts its look-up, so make it early.
    pub fn destination(&mut self, topic: &str) -> Result<Destination> {
        let topic = Topic(self.handle.topic(topic)?);
        Ok(Destination(self.topics.iter().position(|known| *known == topic).unwrap_or_else(|| {
            self.topics.push(topic);
            self.topics.len() - 1
        })))
    }

    /// Copies the record into the queue, where it stays until a flush or until its batch is full.
    pub fn send(&mut self, to: Destination, record: &Outgoing<'_>) -> Result<()> {
        let topic = self.topics.get(to.0).ok_or_else(|| ffi::rejected("the destination"))?.0;
        if !self.in_flight.admit(to.0, record) {
            self.send_queued()?;
            self.in_flight.admit(to.0, record);
        }
        self.enqueue(topic, record).map_err(|error| {
            // SAFETY: the topic is live.
            let topic = unsafe { ffi::text(sys::rd_kafka_topic_name(topic)) };
            self.root_cause(error.writing_to(&topic))
        })
    }

    fn enqueue(&self, topic: *mut sys::rd_kafka_topic_t, record: &Outgoing<'_>) -> Result<()> {
        let argument = |vtype, u| sys::rd_kafka_vu_t { vtype, u };
        let memory = |bytes| Argument {
            mem: Memory { ptr: pointer(bytes).cast_mut(), size: bytes.map_or(0, <[u8]>::len) },
        };
        let headers = native_headers(record.headers)?;
        let arguments = [
            argument(Kind::RD_KAFKA_VTYPE_RKT, Argument { rkt: topic }),
            argument(
                Kind::RD_KAFKA_VTYPE_PARTITION,
                Argument { i32_: record.partition.map_or(-1, u32::cast_signed) },
            ),
            argument(Kind::RD_KAFKA_VTYPE_MSGFLAGS, Argument { i: sys::RD_KAFKA_MSG_F_COPY }),
            argument(
                Kind::RD_KAFKA_VTYPE_TIMESTAMP,
                Argument { i64_: record.timestamp.map_or(0, |time| time.max(1)) },
            ),
            argument(Kind::RD_KAFKA_VTYPE_KEY, memory(record.key)),
            argument(Kind::RD_KAFKA_VTYPE_VALUE, memory(record.value)),
            argument(
                Kind::RD_KAFKA_VTYPE_OPAQUE,
                Argument { ptr: ptr::without_provenance_mut(record.tag.map_or(0, |tag| tag + 1)) },
            ),
            argument(
                Kind::RD_KAFKA_VTYPE_HEADERS,
                Argument { headers: headers.as_ref().map_or(ptr::null_mut(), Owned::ptr) },
            ),
        ];
        // SAFETY: each argument has the type that its kind names, and the key and value are copied.
        let error =
            unsafe { sys::rd_kafka_produceva(self.handle.ptr(), arguments.as_ptr(), arguments.len()) };
        if error.is_null() {
            // On success, and only then, the message has taken the headers over.
            mem::forget(headers);
            return Ok(());
        }
        // SAFETY: the error is ours.
        unsafe { ffi::check_owned(error) }
    }

    /// Waits until every record is acknowledged, and fails if any was not.
    pub fn flush(&mut self) -> Result<Delivered> {
        self.send_queued()?;
        Ok(Delivered(mem::take(&mut self.feedback.deliveries.lock().spans)))
    }

    fn send_queued(&mut self) -> Result<()> {
        // The margin lets a record time out first, which names its topic.
        let patience = ffi::millis(self.timeout + Duration::from_secs(2));
        // SAFETY: the handle is live.
        let flushed = unsafe { sys::rd_kafka_flush(self.handle.ptr(), patience) };
        self.in_flight.clear();
        ffi::check(flushed, "")
            .map_err(|error| self.root_cause(error.context("waiting for acknowledgements")))?;
        self.feedback.deliveries.lock().first_error.clone().map_or(Ok(()), Err)
    }

    /// Once a record has failed, later calls only say that the producer is in a bad state.
    fn root_cause(&self, error: KafkaError) -> KafkaError {
        let mut text = ffi::ErrorText::new();
        // SAFETY: the handle is live, and the buffer has the stated size.
        let fatal = unsafe {
            sys::rd_kafka_poll(self.handle.ptr(), 0);
            sys::rd_kafka_fatal_error(self.handle.ptr(), text.ptr(), ffi::ErrorText::SIZE)
        };
        let fatal = ffi::check(fatal, &text.error().to_string()).err();
        fatal.or_else(|| self.feedback.deliveries.lock().first_error.clone()).unwrap_or(error)
    }
}

impl Drop for Producer {
    /// The handle is destroyed here and now: left to itself it would go on retrying, and an
    /// initialisation that got through late would fence its successor.
    fn drop(&mut self) {
        const QUEUED_AND_IN_FLIGHT: i32 = 0x1 | 0x2;
        // SAFETY: the handle is live.
        unsafe {
            sys::rd_kafka_purge(self.handle.ptr(), QUEUED_AND_IN_FLIGHT);
            sys::rd_kafka_poll(self.handle.ptr(), 0);
        }
    }
}

fn config(settings: &ClientSettings, client_id: &str, options: ProducerOptions) -> ClientConfig {
    let mut config = settings.client_config(client_id);
    let batch_bytes = batch_bytes(&config, options);
    config
        .set("batch.size", batch_bytes.to_string())
        .set("batch.num.messages", BATCH_RECORDS.to_string())
        // Records leave at a flush, and `InFlightLimit` bounds the queue.
        .set("linger.ms", (options.timeout / 2).as_millis().min(900_000).to_string())
        .set("queue.buffering.max.kbytes", i32::MAX.to_string())
        .set("queue.buffering.max.messages", "0")
        // Callers check each record against its topic's own limit.
        .set("message.max.bytes", "100000000")
        .set("message.timeout.ms", options.timeout.as_millis().to_string())
        .set("enable.idempotence", "true")
        .set("partitioner", "murmur2_random")
        .set("topic.metadata.propagation.max.ms", (options.timeout / 4).as_millis().to_string())
        .set("topic.metadata.refresh.fast.interval.ms", "20")
        .set("enable.sparse.connections", "false");
    config
}

fn batch_bytes(config: &ClientConfig, options: ProducerOptions) -> usize {
    let wanted = config.get("batch.size").and_then(|size| size.parse().ok()).unwrap_or(usize::MAX);
    options.max_batch_bytes.min(wanted).max(1)
}

/// An empty slice has a pointer that is not null, which is how librdkafka tells it from no bytes.
fn pointer(bytes: Option<&[u8]>) -> *const c_void {
    bytes.map_or(ptr::null(), |bytes| bytes.as_ptr().cast())
}

fn native_headers(headers: &[Header<'_>]) -> Result<Option<Owned<sys::rd_kafka_headers_t>>> {
    if headers.is_empty() {
        return Ok(None);
    }
    // SAFETY: the new list is ours, and each name and value is copied with its length.
    unsafe {
        let list = Owned::new(sys::rd_kafka_headers_new(headers.len()), sys::rd_kafka_headers_destroy);
        let list = list.ok_or_else(|| ffi::rejected("the header list"))?;
        for (name, value) in headers {
            let (name_size, size) = (name.len().cast_signed(), value.map_or(0, <[u8]>::len).cast_signed());
            ffi::check(
                sys::rd_kafka_header_add(list.ptr(), name.as_ptr().cast(), name_size, pointer(*value), size),
                "",
            )?;
        }
        Ok(Some(list))
    }
}
