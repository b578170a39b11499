//! The ledger: a compacted topic in each Kafka cluster that says who owns which topic id, and what was deleted.
//! It outlives finalizers and the Kubernetes cluster.

mod record;
#[cfg(test)]
mod samples;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use weir_crds::reaper::LedgerMark;
use weir_crds::topic::ManagedTopicSpec;
use weir_deploy::durability::{MIN_IN_SYNC_KEY, Policy, REPLICAS};
use weir_kafka::admin::Configs;
use weir_kafka::{
    Admin, ErrorKind, KafkaError, LogReader, NewTopic, OffsetSpec, Outgoing, Producer, ProducerOptions,
    Result,
};
use weir_plan::TopicId;

pub use self::record::{
    Breaker, Claim, ClaimState, Deletion, DeletionState, Entry, Intent, Owner, Record, Trip,
};
pub use self::state::LedgerState;
use crate::connection_registry::Connection;

pub const LEDGER_TOPIC: &str = "_weir-topics";

const TIMEOUT: Duration = Duration::from_secs(10);
const QUEUE_BYTES: usize = 4 << 20;
/// For at least so long, a topic that comes back under a deleted name is recognised.
const DELETION_MEMORY_MS: i64 = 30 * 24 * 3_600_000;
const FORGET_EVERY_RECORDS: u64 = 5_000;

/// One connection's ledger, which its topic controller and its reaper share. Every call may block.
pub struct Ledger {
    installation: String,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    open: Option<Open>,
    mark: Option<LedgerMark>,
}

struct Open {
    epoch: u64,
    topic_id: TopicId,
    reader: LogReader,
    producer: Producer,
    state: LedgerState,
    records_read: u64,
}

impl Ledger {
    pub fn new(installation: &str) -> Self {
        Self { installation: installation.to_owned(), inner: Mutex::default() }
    }

    /// The ledger as it was last read.
    pub fn read<T>(&self, read: impl FnOnce(&LedgerState) -> T) -> Result<T> {
        let unread = || {
            KafkaError::new(ErrorKind::Transient, format!("the ledger {LEDGER_TOPIC} has to be read again"))
        };
        self.inner.lock().open.as_ref().map(|open| read(&open.state)).ok_or_else(unread)
    }

    pub fn mark(&self) -> Option<LedgerMark> {
        self.inner.lock().mark.clone()
    }

    /// Writes the records that `decide` gives, if any, and then reads to the end. Nothing else in this process
    /// writes between the decision and its records.
    pub fn record(
        &self,
        connection: &Connection,
        decide: impl FnOnce(&LedgerState) -> Vec<Record>,
    ) -> Result<()> {
        let topic_id = find_or_create(connection)?;
        let mut inner = self.inner.lock();
        // An error leaves it closed, so that a half-done write or read is never built on.
        let current =
            inner.open.take().filter(|open| open.epoch == connection.epoch && open.topic_id == topic_id);
        let mut open = match current {
            Some(open) => open,
            None => self.open(connection, topic_id, inner.mark.as_ref())?,
        };
        let records = decide(&open.state);
        open.append(&connection.admin, records)?;
        inner.mark = open.state.last_own_offset().map(|offset| LedgerMark {
            installation: self.installation.clone(),
            topic_id: topic_id.to_string(),
            offset,
        });
        inner.open = Some(open);
        Ok(())
    }

    fn open(&self, connection: &Connection, topic_id: TopicId, mark: Option<&LedgerMark>) -> Result<Open> {
        check_compacted(&connection.admin)?;
        let mut open = Open {
            epoch: connection.epoch,
            topic_id,
            reader: LogReader::new(&connection.settings, LEDGER_TOPIC)?,
            producer: Producer::new(
                &connection.settings,
                "weir-ledger",
                ProducerOptions { timeout: TIMEOUT, queue_bytes: QUEUE_BYTES, ..Default::default() },
            )?,
            state: LedgerState::new(&self.installation),
            records_read: 0,
        };
        open.producer.destination(LEDGER_TOPIC)?;
        open.read_to_end(&connection.admin)?;

        // A restored ledger still calls topics released or abandoned that someone has brought back on purpose.
        let reported =
            connection.object.status.as_ref().and_then(|status| status.reaper.as_ref()?.ledger.as_ref());
        let mark = mark.or(reported).filter(|mark| mark.installation == self.installation);
        if mark.is_some_and(|mark| {
            mark.topic_id != topic_id.to_string() || open.state.last_own_offset() < Some(mark.offset)
        }) {
            let (name, trip) = (connection.name.clone(), Some(Trip::LedgerRestored));
            let breaker = Breaker { connection: name, open: trip, confirmed: BTreeSet::new() };
            open.append(&connection.admin, vec![Record::Breaker(breaker)])?;
        }
        Ok(open)
    }
}

impl Open {
    fn append(&mut self, admin: &Admin, records: Vec<Record>) -> Result<()> {
        let (destination, at) = (self.producer.destination(LEDGER_TOPIC)?, Timestamp::now().as_millisecond());
        for record in records {
            let entry = Entry { installation: self.state.installation().to_owned(), at, record };
            let value = serde_json::to_vec(&entry)
                .map_err(|error| KafkaError::new(ErrorKind::Invalid, error.to_string()))?;
            let key = entry.key();
            let record = Outgoing {
                partition: Some(0),
                key: Some(key.as_bytes()),
                value: Some(&value),
                ..Default::default()
            };
            self.producer.send(destination, &record)?;
        }
        self.producer
            .flush()
            .map_err(|error| error.needing(format_args!("Write on topic {LEDGER_TOPIC}")))?;
        self.read_to_end(admin)
    }

    /// A long ledger may take as long as it needs, provided that the reading gets on.
    fn read_to_end(&mut self, admin: &Admin) -> Result<()> {
        let end = self.reader.offset(admin, OffsetSpec::HighWatermark)?;
        if end < self.reader.position() {
            return Err(KafkaError::new(ErrorKind::Transient, format!("{LEDGER_TOPIC} has become shorter")));
        }
        let horizon = Timestamp::now().as_millisecond() - DELETION_MEMORY_MS;
        while self.reader.position() < end {
            let from = self.reader.position();
            let reading = self.reader.read_to(end, TIMEOUT, |message| {
                self.state.read(
                    message.offset(),
                    message.key().unwrap_or_default(),
                    message.value().unwrap_or_default(),
                );
                self.records_read += 1;
                if self.records_read.is_multiple_of(FORGET_EVERY_RECORDS) {
                    self.state.forget_deletions_before(horizon);
                }
            });
            reading.map_err(|error| error.needing(format_args!("Read on topic {LEDGER_TOPIC}")))?;
            if self.reader.position() == from {
                let message = format!("reading {LEDGER_TOPIC} stopped at offset {from} of {end}");
                return Err(KafkaError::new(ErrorKind::Transient, message));
            }
        }
        Ok(())
    }
}

fn find_or_create(connection: &Connection) -> Result<TopicId> {
    let (admin, started) = (&connection.admin, Instant::now());
    let mut created = false;
    loop {
        match admin.describe_topic(LEDGER_TOPIC)? {
            Some(topic) if topic.partitions.len() == 1 => return Ok(topic.id),
            Some(_) => {
                let message =
                    format!("{LEDGER_TOPIC} must have one partition; delete it, and Weir makes it anew");
                return Err(KafkaError::new(ErrorKind::Invalid, message));
            }
            None if !created => {
                create(connection)?;
                created = true;
            }
            None if started.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(20)),
            None => {
                return Err(KafkaError::new(
                    ErrorKind::Transient,
                    format!("{LEDGER_TOPIC} is not listed yet"),
                ));
            }
        }
    }
}

fn create(connection: &Connection) -> Result<()> {
    let config = [
        ("cleanup.policy", "compact"),
        ("unclean.leader.election.enable", "false"),
        // The open segment is never compacted, and every start reads it.
        ("segment.bytes", "16777216"),
    ];
    let mut config = BTreeMap::from(config.map(|(key, value)| (key.to_owned(), value.to_owned())));
    // The brokers' own minimum is left out of it, since a thin ledger might not meet that.
    let policy = Policy::of(&ManagedTopicSpec::default(), REPLICAS);
    policy.complete(&mut config, &connection.brokers, &Configs::new());
    config.entry(MIN_IN_SYNC_KEY.to_owned()).or_insert_with(|| "1".to_owned());
    let topic = NewTopic {
        name: LEDGER_TOPIC.to_owned(),
        partitions: Some(1),
        replication_factor: Some(policy.replicas(&connection.brokers)),
        config,
    };
    match weir_kafka::admin::all(connection.admin.create_topics(&[topic])?) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Under retention, claims would expire while their owners live.
fn check_compacted(admin: &Admin) -> Result<()> {
    let configs = weir_kafka::admin::all(admin.describe_topic_configs(&[LEDGER_TOPIC])?)?;
    let policy =
        configs.get(LEDGER_TOPIC).and_then(|configs| configs.get("cleanup.policy")?.value.as_deref());
    if policy == Some("compact") {
        return Ok(());
    }
    Err(KafkaError::new(
        ErrorKind::Invalid,
        format!("set cleanup.policy=compact on {LEDGER_TOPIC}, or it loses its records"),
    ))
}
