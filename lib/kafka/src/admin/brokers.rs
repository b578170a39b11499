//! All of a cluster's brokers, those that are away included, and moving replicas to them.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, DescribeClusterRequest, TopicName,
};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::{Admin, Broker, Cluster, ffi};
use crate::error::{KafkaError, Result};
use crate::retry::Deadline;
use crate::wire::{Address, check, text};

/// Kafka's own topics are spread over the cluster, and whoever removes a broker moves them off it first.
const SPREAD_TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Brokers {
    /// Each with its rack.
    pub live: BTreeMap<i32, Option<String>>,
    /// They are down, but have not been removed from the cluster.
    pub away: BTreeSet<i32>,
}

impl Brokers {
    pub fn count(&self) -> u32 {
        u32::try_from(self.live.len() + self.away.len()).unwrap_or(u32::MAX)
    }
}

impl Admin {
    /// Adds the brokers that are away to the live ones of `cluster`.
    pub fn describe_brokers(&self, cluster: &Cluster) -> Result<Brokers> {
        let mut away = match Deadline::after(self.timeout).retry(|| self.registered_with_any(cluster)) {
            Err(error) if error.code() == Some(Code::UnsupportedVersion) => self.brokers_with_replicas()?,
            registered => registered?,
        };
        let live: BTreeMap<_, _> =
            cluster.brokers.iter().map(|broker| (broker.id, broker.rack.clone())).collect();
        away.retain(|id| !live.contains_key(id));
        Ok(Brokers { live, away })
    }

    /// A listed broker may be down by now, so any other that answers will do.
    fn registered_with_any(&self, cluster: &Cluster) -> Result<BTreeSet<i32>> {
        let mut answer = Err(KafkaError::from_code(Code::BrokerNotAvailable, "the cluster lists no broker"));
        for broker in &cluster.brokers {
            answer = self.registered_brokers(broker);
            if !answer.as_ref().is_err_and(KafkaError::is_transient) {
                break;
            }
        }
        answer
    }

    /// Kafka lists fenced brokers since 4.0.
    fn registered_brokers(&self, asked: &Broker) -> Result<BTreeSet<i32>> {
        let address = Address { host: asked.host.clone(), port: asked.port };
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
        let response = self.wire.call(&address, 2, &request, &Deadline::after(self.timeout))?;
        check(response.error_code, response.error_message.as_ref())?;
        Ok(response.brokers.iter().map(|broker| broker.broker_id.0).collect())
    }

    fn brokers_with_replicas(&self) -> Result<BTreeSet<i32>> {
        let visible = self.describe_topics(&SPREAD_TOPICS)?.into_values().flatten().flatten();
        Ok(visible.flat_map(|topic| topic.partitions).flat_map(|partition| partition.replicas).collect())
    }

    /// Starts to move each given partition to its list of brokers.
    pub fn reassign(&self, topic: &str, replicas: &BTreeMap<i32, Vec<i32>>) -> Result<()> {
        self.check_cluster()?;
        let partitions = replicas.iter().map(|(index, brokers)| {
            ReassignablePartition::default()
                .with_partition_index(*index)
                .with_replicas(Some(brokers.iter().copied().map(BrokerId).collect()))
        });
        let topic = ReassignableTopic::default()
            .with_name(TopicName(text(topic)))
            .with_partitions(partitions.collect());
        let request = AlterPartitionReassignmentsRequest::default()
            .with_timeout_ms(ffi::millis(self.timeout))
            .with_topics(vec![topic]);
        let deadline = Deadline::after(self.timeout);
        let outcome = deadline.retry(|| {
            let response = self.wire.call_any(0, &request, &deadline)?;
            check(response.error_code, response.error_message.as_ref())?;
            let mut answers = response.responses.iter().flat_map(|topic| &topic.partitions);
            answers.try_for_each(|answer| check(answer.error_code, answer.error_message.as_ref()))
        });
        outcome.map_err(|error| error.needing("Alter on the cluster"))
    }
}
