//! Reads and writes an app's control topic.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use weir_plan::{
    AppNames, StartAt,
    control::{ControlRecord, ControlState},
};

use crate::{
    Admin, ClientSettings, CommittedOffset, ErrorKind, KafkaError, LogReader, Message, OffsetSpec, Outgoing,
    ProducerOptions, Result, TopicPartition, TransactionalProducer, Waker,
};

/// How long an open transaction may block a reader before its writer is taken for dead.
pub const WRITER_PATIENCE: Duration = Duration::from_secs(2);

const HANGING: &str = ", at a transaction that fencing its writer does not end; \
    find it with `kafka-transactions.sh find-hanging`, and end it with `abort`";

pub struct ControlReader {
    log: LogReader,
    writer_id: String,
    folded: Folded,
}

#[derive(Default)]
struct Folded {
    state: ControlState,
    /// By key, until a readable record takes its place.
    unreadable: BTreeMap<Vec<u8>, String>,
}

impl Folded {
    fn apply(&mut self, message: &Message) {
        let Some(key) = message.key() else { return };
        let record = message.value().map(ControlRecord::decode);
        let Some(record) = record.or_else(|| ControlRecord::from_tombstone(key).map(Ok)) else { return };
        match record {
            Ok(record) => {
                self.unreadable.remove(key);
                self.state.apply(record);
            }
            Err(error) => {
                drop(self.unreadable.insert(key.to_vec(), format!("at offset {}, {error}", message.offset())))
            }
        }
    }
}

impl ControlReader {
    pub fn new(settings: &ClientSettings, app: AppNames<'_>) -> Result<Self> {
        let log = LogReader::new(settings, &app.control_topic())?;
        Ok(Self { log, writer_id: app.control_writer(), folded: Folded::default() })
    }

    /// An error of kind `Invalid` while the latest record of any key cannot be read: acting on the
    /// rest could mean running a task that was taken away.
    pub fn state(&self) -> Result<&ControlState> {
        match self.folded.unreadable.values().next() {
            Some(cause) => Err(KafkaError::new(ErrorKind::Invalid, cause)),
            None => Ok(&self.folded.state),
        }
    }

    pub fn waker(&self) -> Waker {
        self.log.waker()
    }

    /// Returns as soon as there are records, and says whether there were any.
    pub fn poll(&mut self, timeout: Duration) -> Result<bool> {
        self.log.poll(timeout, |message| self.folded.apply(message))
    }

    /// Reads up to the high watermark. A writer that died in a transaction would stall every pod's
    /// start until that times out, so a blocked reader fences it. A live one just initialises again.
    pub fn catch_up(&mut self, admin: &Admin, timeout: Duration) -> Result<&ControlState> {
        let (started, end) = (Instant::now(), self.log.offset(admin, OffsetSpec::HighWatermark)?);
        while !self.log.read_to(end, WRITER_PATIENCE, |message| self.folded.apply(message))? {
            let is_blocked = self.log.offset(admin, OffsetSpec::LastStable)? < end;
            if is_blocked {
                tracing::warn!(
                    transactional_id = self.writer_id,
                    "an open transaction blocks the control topic; ending it"
                );
                admin.fence(&self.writer_id)?;
            }
            if started.elapsed() > timeout.max(2 * WRITER_PATIENCE) {
                let (position, remedy) = (self.log.position(), if is_blocked { HANGING } else { "" });
                let message =
                    format!("reading the control topic stopped at offset {position} of {end}{remedy}");
                return Err(KafkaError::new(ErrorKind::Transient, message));
            }
        }
        self.state()
    }
}

/// Only the newest writer of an app can commit. After any error, drop it, make another, and read the
/// topic to its end before deciding anything.
pub struct ControlWriter {
    producer: TransactionalProducer,
    topic: String,
    group: String,
}

impl ControlWriter {
    /// Fences the writer before it.
    pub fn initialise(settings: &ClientSettings, admin: &Admin, app: AppNames<'_>) -> Result<Self> {
        let producer = TransactionalProducer::initialise(
            settings,
            admin,
            &app.control_writer(),
            ProducerOptions::default(),
        )?;
        Ok(Self { producer, topic: app.control_topic(), group: app.group() })
    }

    /// Writes the records, and commits the offsets to the app's group, in one transaction.
    pub fn commit(
        &mut self,
        records: &[ControlRecord],
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        let topic = self.producer.destination(&self.topic)?;
        self.producer.begin()?;
        for record in records {
            with_bytes(record, |record| self.producer.send(topic, record))?;
        }
        self.producer.send_offsets(&self.group, offsets)?;
        self.producer.flush()?;
        self.producer.commit()
    }
}

/// Lends `send` the record in the form that a producer takes.
pub fn with_bytes(record: &ControlRecord, send: impl FnOnce(&Outgoing<'_>) -> Result<()>) -> Result<()> {
    let value = record.encode().map_err(|error| KafkaError::new(ErrorKind::Invalid, error.to_string()))?;
    send(&Outgoing {
        partition: Some(0),
        key: Some(record.key().as_bytes()),
        value: (!record.is_tombstone()).then_some(&value),
        ..Default::default()
    })
}

/// The offsets at which `partitions` begin, with no stream time, ready for `ControlWriter::commit`.
pub fn offsets_at(
    admin: &Admin,
    partitions: &[TopicPartition],
    start: &StartAt,
) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
    let spec = match start {
        StartAt::Earliest => OffsetSpec::Start,
        // Not the high watermark: that could lie in the middle of somebody's open transaction.
        StartAt::Latest => OffsetSpec::LastStable,
        StartAt::Time(time) => OffsetSpec::Time(*time),
    };
    let offsets = admin.list_offsets(partitions, spec)?.into_iter();
    Ok(offsets
        .map(|(partition, offset)| (partition, CommittedOffset { offset, metadata: String::new() }))
        .collect())
}
