//! Writing records, plainly or in transactions.

use std::{
    borrow::Borrow,
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use rdkafka::{
    ClientConfig, ClientContext,
    error::KafkaError,
    message::Header,
    producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer},
    types::RDKafkaErrorCode,
};

use super::{Kafka, Record};
use crate::wait::PATIENCE;

const PAUSE: Duration = Duration::from_millis(2);

pub struct Writer(ThreadedProducer<FirstFailure>);

#[derive(Default)]
struct FirstFailure(OnceLock<KafkaError>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}

impl Kafka {
    /// Returns once the broker has every record.
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item: Borrow<Record>>) -> Result<()> {
        self.writer()?.write(topic, records)
    }

    pub fn writer(&self) -> Result<Writer> {
        Writer::new(&mut self.client_config())
    }

    /// With one of librdkafka's partitioners.
    pub fn writer_with(&self, partitioner: &str) -> Result<Writer> {
        Writer::partitioning(&mut self.client_config(), partitioner)
    }

    /// Fences any other holder of `id`. Dropping the writer leaves its transaction open.
    pub fn transactional_writer(&self, id: &str, timeout: Duration) -> Result<Writer> {
        Writer::transactional(&mut self.client_config(), id, timeout)
    }
}

impl Writer {
    pub fn transactional(config: &mut ClientConfig, id: &str, timeout: Duration) -> Result<Self> {
        config.set("transactional.id", id).set("transaction.timeout.ms", timeout.as_millis().to_string());
        let writer = Self::new(config)?;
        writer.0.init_transactions(PATIENCE)?;
        Ok(writer)
    }

    pub fn new(config: &mut ClientConfig) -> Result<Self> {
        Self::partitioning(config, "murmur2_random")
    }

    fn partitioning(config: &mut ClientConfig, partitioner: &str) -> Result<Self> {
        config.set("enable.idempotence", "true").set("partitioner", partitioner);
        Ok(Self(config.create_with_context(FirstFailure::default())?))
    }

    /// Sends and flushes.
    pub fn write(&self, topic: &str, records: impl IntoIterator<Item: Borrow<Record>>) -> Result<()> {
        records.into_iter().try_for_each(|record| self.send(topic, record.borrow()))?;
        self.flush()
    }

    /// Queues a record, and waits only if the queue is full.
    pub fn send(&self, topic: &str, record: &Record) -> Result<()> {
        let mut message = BaseRecord::<[u8], [u8]>::to(topic);
        message.key = record.key.as_deref();
        message.payload = record.value.as_deref();
        message.partition = record.partition;
        message.timestamp = record.timestamp;
        for (key, value) in &record.headers {
            let headers = message.headers.take().unwrap_or_default();
            message.headers = Some(headers.insert(Header { key, value: value.as_ref() }));
        }
        loop {
            match self.0.send(message) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), back)) => message = back,
                result => return Ok(result.map_err(|(error, _)| error)?),
            }
            thread::sleep(PAUSE);
        }
    }

    pub fn flush(&self) -> Result<()> {
        // The crate's own flush takes 100 ms even when the broker answers at once.
        let start = Instant::now();
        while self.0.in_flight_count() > 0 {
            ensure!(start.elapsed() < PATIENCE, "Kafka took no records for {PATIENCE:?}");
            thread::sleep(PAUSE);
        }
        match self.0.context().0.get() {
            Some(error) => bail!("a record was not delivered: {error}"),
            None => Ok(()),
        }
    }

    pub fn begin(&self) -> Result<()> {
        Ok(self.0.begin_transaction()?)
    }

    pub fn commit(&self) -> Result<()> {
        self.flush()?;
        Ok(self.0.commit_transaction(PATIENCE)?)
    }

    pub fn abort(&self) -> Result<()> {
        self.flush()?;
        Ok(self.0.abort_transaction(PATIENCE)?)
    }
}
