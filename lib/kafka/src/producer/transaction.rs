//! Transactions under one transactional id.
//!
//! There is no abort. After any error the producer is dropped, and its successor's initialisation
//! ends whatever was open. A commit that reported an error may have succeeded, and an abort after
//! the id has expired would pick up a live epoch.
//!
//! A commit that was asked for is seen through a broker's failover. A coordinator that is killed and
//! comes back before it is replaced sends the markers of a commit that only its own log holds. If
//! its successor then aborts, the transaction is committed in some partitions and aborted in the rest.

use std::{
    collections::BTreeMap,
    mem::{self, ManuallyDrop},
    sync::{atomic::Ordering, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use rdkafka::{Offset, TopicPartitionList, bindings as sys};

use super::{Delivered, Destination, Outgoing, Producer, ProducerOptions};
use crate::{
    Admin, ClientSettings, CommittedOffset, ErrorKind, KafkaError, Result, TopicPartition,
    ffi::{self, Owned},
};

pub struct TransactionalProducer {
    producer: ManuallyDrop<Producer>,
    /// They still use the producer's handle.
    stuck_calls: Vec<JoinHandle<()>>,
    transactional_id: String,
    transaction_timeout: Duration,
    /// The EndTxn and TxnOffsetCommit requests that we asked for.
    closing_requests: u64,
}

impl TransactionalProducer {
    /// Fences every earlier holder of the id, and ends the transaction that it left open.
    pub fn initialise(
        settings: &ClientSettings,
        admin: &Admin,
        transactional_id: &str,
        options: ProducerOptions,
    ) -> Result<Self> {
        let transaction_timeout = options.transaction_timeout.max(options.timeout);
        let mut config = super::config(settings, transactional_id, options);
        config
            .set("transactional.id", transactional_id)
            // After going back to the bootstrap servers, librdkafka waits for ever for the discarded
            // connection to the group's coordinator. A producer's successor bootstraps anyway.
            .set("metadata.recovery.strategy", "none")
            // Or one request to a silent coordinator would use up the whole transaction.
            .set("socket.timeout.ms", options.timeout.as_millis().clamp(900, 300_000).to_string())
            .set("transaction.timeout.ms", transaction_timeout.as_millis().to_string());
        let producer = Producer::from_config(&config, options)?;
        // librdkafka would wait half a second before it asked again about an open transaction.
        admin.fence(transactional_id)?;
        let this = Self {
            producer: ManuallyDrop::new(producer),
            stuck_calls: Vec::new(),
            transactional_id: transactional_id.to_owned(),
            transaction_timeout,
            closing_requests: 0,
        };
        // SAFETY: the handle is live.
        this.call("initialising", options.timeout, |client, timeout| unsafe {
            sys::rd_kafka_init_transactions(client, timeout)
        })?;
        Ok(this)
    }

    pub fn destination(&mut self, topic: &str) -> Result<Destination> {
        self.producer.destination(topic)
    }

    /// Whether a request that closes a transaction was sent twice. The epoch stays the same from one
    /// transaction to the next, so the delayed copy could commit half of the next one. Only a new
    /// initialisation makes it harmless.
    pub fn must_initialise_again(&self) -> bool {
        self.producer.feedback.closing_requests.load(Ordering::SeqCst) > self.closing_requests
    }

    pub fn begin(&mut self) -> Result<()> {
        if self.must_initialise_again() {
            let message = "a commit request was sent twice, so the producer has to be initialised again";
            return Err(KafkaError::new(ErrorKind::Transient, message));
        }
        self.closing_requests = self.producer.feedback.closing_requests.load(Ordering::SeqCst);
        // SAFETY: the handle is live.
        self.call("beginning a transaction of", self.producer.timeout, |client, _| unsafe {
            sys::rd_kafka_begin_transaction(client)
        })
    }

    pub fn send(&mut self, to: Destination, record: &Outgoing<'_>) -> Result<()> {
        self.producer.send(to, record)
    }

    /// They go with no generation, so the group may have members. Only the transactional id fences.
    pub fn send_offsets(
        &mut self,
        group: &str,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        self.closing_requests += 1;
        // librdkafka ignores the timeout while it waits for the group's coordinator. So the call gets
        // a thread of its own, which is left behind if it does not return.
        let (client, timeout) = (Client(self.producer.handle.ptr()), self.producer.timeout);
        let (group, offsets, (answer, answered)) = (group.to_owned(), offsets.clone(), mpsc::channel());
        let call = move || drop(answer.send(client.send_offsets(&group, &offsets, timeout)));
        let thread = thread::Builder::new().name("offsets".to_owned()).spawn(call);
        let thread = thread.map_err(|cause| {
            KafkaError::new(ErrorKind::Transient, format!("cannot start a thread: {cause}"))
        })?;
        let outcome = answered.recv_timeout(timeout + Duration::from_secs(1)).unwrap_or_else(|_| {
            self.stuck_calls.push(thread);
            Err(KafkaError::new(ErrorKind::Transient, "the group's coordinator does not answer"))
        });
        outcome.map_err(|error| self.explain("committing offsets as", error))
    }

    /// Waits for the records that were sent, so that `commit` has only the commit left to do.
    pub fn flush(&mut self) -> Result<Delivered> {
        self.producer.flush()
    }

    /// A transaction with no record and no offset never reaches the broker, and so proves nothing.
    pub fn commit(&mut self) -> Result<()> {
        self.closing_requests += 1;
        // SAFETY: the handle is live.
        self.call("committing as", self.transaction_timeout, |client, timeout| unsafe {
            sys::rd_kafka_commit_transaction(client, timeout)
        })
    }

    fn call(
        &self,
        doing: &str,
        timeout: Duration,
        call: impl FnOnce(*mut sys::rd_kafka_t, i32) -> *mut sys::rd_kafka_error_t,
    ) -> Result<()> {
        let error = call(self.producer.handle.ptr(), ffi::millis(timeout));
        // SAFETY: every transactional call returns null, or an error that is ours.
        unsafe { ffi::check_owned(error) }.map_err(|error| self.explain(doing, error))
    }

    fn explain(&self, doing: &str, error: KafkaError) -> KafkaError {
        self.producer
            .root_cause(error)
            .context(format_args!("{doing} transactional id {}", self.transactional_id))
    }
}

impl Drop for TransactionalProducer {
    /// A producer with a stuck call lives until that returns. It can do no harm meanwhile: it is past
    /// its initialisation, and its successor's fences whatever it still sends.
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let producer = unsafe { ManuallyDrop::take(&mut self.producer) };
        let stuck_calls = mem::take(&mut self.stuck_calls);
        if !stuck_calls.is_empty() {
            // If no thread can be started, the producer is leaked.
            let producer = ManuallyDrop::new(producer);
            let _ = thread::Builder::new().name("kafka-drop".to_owned()).spawn(move || {
                stuck_calls.into_iter().for_each(|call| drop(call.join()));
                drop(ManuallyDrop::into_inner(producer));
            });
        }
    }
}

/// A producer's handle, lent to a thread that ends before the producer does.
struct Client(*mut sys::rd_kafka_t);

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Client {}

impl Client {
    fn send_offsets(
        self,
        group: &str,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
        timeout: Duration,
    ) -> Result<()> {
        let mut list = TopicPartitionList::with_capacity(offsets.len());
        for (partition, committed) in offsets {
            ffi::c_string(&partition.topic)?;
            let mut entry = list.add_partition(&partition.topic, partition.index());
            entry.set_offset(Offset::Offset(committed.offset))?;
            entry.set_metadata(&committed.metadata);
        }
        let group = ffi::c_string(group)?;
        // SAFETY: the name is copied, and the new object is ours.
        let group = unsafe {
            Owned::new(
                sys::rd_kafka_consumer_group_metadata_new(group.as_ptr()),
                sys::rd_kafka_consumer_group_metadata_destroy,
            )
        };
        let group = group.ok_or_else(|| ffi::rejected("the group"))?;
        // SAFETY: the handle, the list and the group are live, and the last two are copied. The call
        // returns null, or an error that is ours.
        unsafe {
            let timeout = ffi::millis(timeout);
            ffi::check_owned(sys::rd_kafka_send_offsets_to_transaction(
                self.0,
                list.ptr(),
                group.ptr(),
                timeout,
            ))
        }
    }
}
