//! A member that holds an app's consumer group and reads nothing.
//!
//! Pods commit offsets without joining the group, so to Kafka it would look abandoned, and its
//! offsets would expire. Kafka keeps those of the topics that a live member subscribes to.
//! The member uses the classic protocol, because such a group refuses Java Kafka Streams, which
//! could join a group of the newer protocol and commit over the pods.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use crate::error::{ErrorKind, KafkaError, Result};
use crate::settings::ClientSettings;

/// How long a dropped member may stay in its group.
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberState {
    Joining,
    Member,
    /// Live members of another kind hold the group. The member joins once they have left.
    Refused(String),
    /// It goes on trying.
    Failing(KafkaError),
}

/// Dropping it leaves the group, without waiting for that.
pub struct IdleGroupMember {
    state: Arc<Mutex<MemberState>>,
    topics: BTreeSet<String>,
    alive: Arc<()>,
    /// Disconnects once the member has left.
    left: Mutex<mpsc::Receiver<()>>,
}

impl IdleGroupMember {
    /// Tells it from the group's other members, also across releases.
    pub const CLIENT_ID: &str = "weir-group-keeper";

    /// Joins in the background.
    pub fn start(settings: &ClientSettings, group: &str, topics: &[impl AsRef<str>]) -> Result<Self> {
        let topics: BTreeSet<_> = topics.iter().map(|topic| topic.as_ref().to_owned()).collect();
        let state = Arc::new(Mutex::new(MemberState::Joining));
        let consumer: BaseConsumer<_> = settings
            .client_config(Self::CLIENT_ID)
            .set("group.id", group)
            .set("group.protocol", "classic")
            // Java consumers do not offer this assignor by default, so a stray one is refused too.
            .set("partition.assignment.strategy", "roundrobin")
            .set("enable.auto.commit", "false")
            // After a crash, the next leader's member waits this long for the old one.
            .set("session.timeout.ms", "10000")
            .set("heartbeat.interval.ms", "2000")
            // It notices an input that is created late only this often.
            .set("topic.metadata.refresh.interval.ms", "5000")
            .create_with_context(Membership { group: group.to_owned(), state: state.clone() })?;
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;

        let alive = Arc::new(());
        let owner = Arc::downgrade(&alive);
        let (leaving, left) = mpsc::channel();
        let stay = move || {
            while owner.strong_count() > 0 {
                if let Some(Err(error)) = consumer.poll(POLL) {
                    consumer.context().report(error.into());
                }
            }
            drop(consumer);
            drop(leaving);
        };
        let spawned = thread::Builder::new().name("idle-member".to_owned()).spawn(stay);
        spawned.map_err(|error| KafkaError::new(ErrorKind::Other, format!("starting a thread: {error}")))?;
        Ok(Self { state, topics, alive, left: left.into() })
    }

    /// For a process that is about to exit. A member that is left behind refuses Kafka Streams until its
    /// session times out.
    pub fn leave(self, patience: Duration) {
        drop(self.alive);
        let _ = self.left.into_inner().recv_timeout(patience);
    }

    pub fn state(&self) -> MemberState {
        self.state.lock().clone()
    }

    pub fn topics(&self) -> &BTreeSet<String> {
        &self.topics
    }
}

struct Membership {
    group: String,
    state: Arc<Mutex<MemberState>>,
}

impl Membership {
    fn report(&self, error: KafkaError) {
        let mut state = self.state.lock();
        // A group of the streams protocol is, to a classic member, one that cannot be found.
        if matches!(error.code(), Some(Code::InconsistentGroupProtocol | Code::GroupIdNotFound)) {
            *state = MemberState::Refused(format!(
                "the group {} has live members of another kind, such as a Kafka Streams application; stop them",
                self.group
            ));
        } else if matches!(*state, MemberState::Joining | MemberState::Failing(_)) {
            let acl = format!("Read on group {} and Describe on its topics", self.group);
            *state = MemberState::Failing(error.needing(acl).context(format_args!("joining {}", self.group)));
        }
    }
}

impl ClientContext for Membership {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        tracing::debug!(target: "librdkafka", group = self.group, facility, "{line}");
    }

    /// `poll` returns the same error.
    fn error(&self, _: rdkafka::error::KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", group = self.group, "{reason}");
    }
}

impl ConsumerContext for Membership {
    /// Takes up none of the partitions that it is given, so it never fetches and has nothing to commit.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, _: &mut TopicPartitionList) {
        let (state, outcome) = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => {
                (MemberState::Member, consumer.assign(&TopicPartitionList::new()))
            }
            _ => (MemberState::Joining, consumer.unassign()),
        };
        *self.state.lock() = outcome.map_or_else(|error| MemberState::Failing(error.into()), |()| state);
    }
}
