//! What brokers know beyond metadata: disk use, producers and reassignments.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{
    DescribeLogDirsRequest, DescribeProducersRequest, ListPartitionReassignmentsRequest,
    ListTransactionsRequest, ProducerId, TopicName,
};
use kafka_protocol::protocol::Request;

use super::topics::on_topic;
use super::{Admin, Broker, Each, in_chunks};
use crate::TopicPartition;
use crate::error::Result;
use crate::ffi;
use crate::retry::Deadline;
use crate::wire::{Address, check, text};

/// An idempotent or transactional producer that a partition remembers. Plain ones leave no trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducerState {
    pub producer_id: i64,
    pub epoch: i32,
    /// Of its last record, in epoch ms.
    pub last_timestamp: i64,
    /// Where its open transaction starts.
    pub open_transaction: Option<i64>,
}

impl Admin {
    /// The bytes of each replica, by broker. Replicas on a dead broker or disk are left out.
    pub fn log_sizes(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, BTreeMap<i32, u64>>> {
        let mut sizes = BTreeMap::<_, BTreeMap<_, _>>::new();
        if partitions.is_empty() {
            return Ok(sizes);
        }
        let topics = by_topic(partitions).map(|(topic, indexes)| {
            DescribableLogDirTopic::default().with_topic(topic).with_partitions(indexes)
        });
        let request = DescribeLogDirsRequest::default().with_topics(Some(topics.collect()));
        for broker in self.describe_cluster()?.brokers {
            let response = self.ask_broker(&broker, 3, &request)?;
            check(response.error_code, None).map_err(|error| error.needing("Describe on the cluster"))?;
            for topic in response.results.iter().flat_map(|directory| &directory.topics) {
                for replica in topic.partitions.iter().filter(|replica| !replica.is_future_key) {
                    let partition =
                        TopicPartition::new(topic.name.as_str(), replica.partition_index.cast_unsigned());
                    let bytes = u64::try_from(replica.partition_size).unwrap_or(0);
                    sizes.entry(partition).or_default().insert(broker.id, bytes);
                }
            }
        }
        Ok(sizes)
    }

    pub fn describe_producers(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<Each<TopicPartition, Vec<ProducerState>>> {
        in_chunks(partitions.iter().map(|partition| (partition.clone(), ())), |chunk| {
            let (leaders, mut answers) = self.leaders(chunk.iter().map(|(partition, ())| partition))?;
            for broker in self.describe_cluster()?.brokers {
                let led = leaders
                    .iter()
                    .filter(|(_, leader)| **leader == broker.id)
                    .map(|(partition, _)| partition);
                let topics: Vec<_> = by_topic(led)
                    .map(|(topic, indexes)| {
                        TopicRequest::default().with_name(topic).with_partition_indexes(indexes)
                    })
                    .collect();
                if topics.is_empty() {
                    continue;
                }
                for topic in self
                    .ask_broker(&broker, 0, &DescribeProducersRequest::default().with_topics(topics))?
                    .topics
                {
                    for answer in topic.partitions {
                        let producers = answer.active_producers.iter().map(|producer| ProducerState {
                            producer_id: producer.producer_id.0,
                            epoch: producer.producer_epoch,
                            last_timestamp: producer.last_timestamp,
                            open_transaction: Some(producer.current_txn_start_offset)
                                .filter(|offset| *offset >= 0),
                        });
                        let outcome = check(answer.error_code, answer.error_message.as_ref());
                        answers.insert(
                            TopicPartition::new(topic.name.as_str(), answer.partition_index.cast_unsigned()),
                            outcome
                                .map(|()| producers.collect())
                                .map_err(|error| on_topic(error, "Read", &topic.name)),
                        );
                    }
                }
            }
            Ok(answers)
        })
    }

    /// The transactional id of each of these producers that has one which this login may describe.
    pub fn transactional_ids(&self, producers: &BTreeSet<i64>) -> Result<BTreeMap<i64, String>> {
        let mut ids = BTreeMap::new();
        // To Kafka, an empty filter means all.
        if producers.is_empty() {
            return Ok(ids);
        }
        let request = ListTransactionsRequest::default()
            .with_producer_id_filters(producers.iter().copied().map(ProducerId).collect());
        for broker in self.describe_cluster()?.brokers {
            let response = self.ask_broker(&broker, 0, &request)?;
            check(response.error_code, None)?;
            let states = response.transaction_states.iter();
            ids.extend(states.map(|state| (state.producer_id.0, state.transactional_id.to_string())));
        }
        Ok(ids)
    }

    /// The topics that have a partition on its way to other brokers.
    pub fn reassigning_topics(&self) -> Result<BTreeSet<String>> {
        let request = ListPartitionReassignmentsRequest::default()
            .with_topics(None)
            .with_timeout_ms(ffi::millis(self.timeout));
        let deadline = Deadline::after(self.timeout);
        deadline.retry(|| {
            let response = self.wire.call_any(0, &request, &deadline)?;
            check(response.error_code, None).map_err(|error| error.needing("Describe on the cluster"))?;
            Ok(response.topics.iter().map(|topic| topic.name.to_string()).collect())
        })
    }

    pub(super) fn ask_broker<R: Request>(
        &self,
        broker: &Broker,
        version: i16,
        request: &R,
    ) -> Result<R::Response> {
        let address = Address { host: broker.host.clone(), port: broker.port };
        let deadline = Deadline::after(self.timeout);
        deadline.retry(|| self.wire.call(&address, version, request, &deadline))
    }
}

pub(super) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> impl Iterator<Item = (TopicName, Vec<i32>)> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        topics.entry(&partition.topic).or_default().push(partition.index());
    }
    topics.into_iter().map(|(topic, indexes)| (TopicName(text(topic)), indexes))
}
