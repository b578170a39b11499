//! How a topic is made, judged and repaired, so that the loss of one broker loses no acknowledged record.
//!
//! That takes three replicas, of which two acknowledge each write, and no unclean election. A broker that is away
//! counts: KRaft gives it replicas, which fill when it is back. So an outage neither delays a topic nor thins it.

mod repair;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

use weir_crds::topic::ManagedTopicSpec;

pub use self::repair::{Repair, Repairer, Review};
pub use self::verdict::{SHORTFALLS, Shortfall, rank};
use weir_kafka::admin::{Brokers, ConfigSource, Configs, PartitionInfo, all};
use weir_kafka::{Admin, Result};

pub const REPLICAS: u32 = 3;
pub const MIN_IN_SYNC_KEY: &str = "min.insync.replicas";
const MIN_IN_SYNC: u32 = 2;
const UNCLEAN_ELECTION_KEY: &str = "unclean.leader.election.enable";

/// What is asked of a topic, and how much of it is left to Weir.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    replicas: u32,
    declares_replicas: bool,
    declares_min_in_sync: bool,
    declares_election: bool,
    /// Somebody else may have chosen its settings, so it is only reported on.
    pub adopted: bool,
}

impl Policy {
    pub fn of(spec: &ManagedTopicSpec, default_replicas: u32) -> Self {
        Self {
            replicas: spec.replication_factor.unwrap_or(default_replicas),
            declares_replicas: spec.replication_factor.is_some(),
            declares_min_in_sync: spec.config.contains_key(MIN_IN_SYNC_KEY),
            declares_election: spec.config.contains_key(UNCLEAN_ELECTION_KEY),
            adopted: spec.adopt,
        }
    }

    /// Only a default is capped by the size of the cluster.
    pub fn replicas(&self, brokers: &Brokers) -> u32 {
        if self.declares_replicas { self.replicas } else { self.replicas.min(brokers.count()).max(1) }
    }

    /// Adds `min.insync.replicas` to the config of a new topic, unless the brokers' own value will do or the
    /// topic could then take no write.
    pub fn complete(
        &self,
        config: &mut BTreeMap<String, String>,
        brokers: &Brokers,
        broker_config: &Configs,
    ) {
        let can_meet = self.replicas(brokers) >= REPLICAS && brokers.live.len() >= MIN_IN_SYNC as usize;
        if can_meet && Safeguards::read(broker_config).min_in_sync < Some(MIN_IN_SYNC) {
            config.entry(MIN_IN_SYNC_KEY.to_owned()).or_insert_with(|| MIN_IN_SYNC.to_string());
        }
    }
}

/// The settings in force that keep acknowledged records.
#[derive(Clone, Copy, Debug)]
pub struct Safeguards {
    /// `None` if the broker has no such setting.
    min_in_sync: Option<u32>,
    /// It is set on the topic itself, and so is somebody's choice.
    pub min_in_sync_is_chosen: bool,
    unclean_election: bool,
}

impl Safeguards {
    pub fn read(configs: &Configs) -> Self {
        let value = |key| configs.get(key).and_then(|entry| entry.value.as_deref());
        Self {
            min_in_sync: value(MIN_IN_SYNC_KEY).and_then(|value| value.parse().ok()),
            min_in_sync_is_chosen: configs
                .get(MIN_IN_SYNC_KEY)
                .is_some_and(|it| it.source == ConfigSource::Topic),
            unclean_election: value(UNCLEAN_ELECTION_KEY) == Some("true"),
        }
    }

    fn one_replica_acknowledges(&self) -> bool {
        self.min_in_sync.is_some_and(|count| count < MIN_IN_SYNC)
    }
}

/// A topic's copies, as Kafka shows them.
#[derive(Clone, Debug)]
pub struct Replication {
    pub partitions: Vec<PartitionInfo>,
    pub safeguards: Safeguards,
}

impl Replication {
    /// `None` if there is no such topic.
    pub fn describe(admin: &Admin, topic: &str) -> Result<Option<Self>> {
        let Some(described) = admin.describe_topic(topic)? else { return Ok(None) };
        let mut found =
            all(admin.describe_topic_configs_with(&[topic], |configs| Safeguards::read(&configs))?)?;
        Ok(found.remove(topic).map(|safeguards| Self { partitions: described.partitions, safeguards }))
    }

    fn fewest_replicas(&self) -> u32 {
        let fewest = self.partitions.iter().map(|partition| partition.replicas.len()).min();
        fewest.map_or(0, |count| u32::try_from(count).unwrap_or(u32::MAX))
    }

    /// The brokers that have a replica which is not in sync.
    fn behind(&self) -> impl Iterator<Item = i32> {
        self.partitions.iter().flat_map(|partition| {
            partition.replicas.iter().copied().filter(|broker| !partition.in_sync.contains(broker))
        })
    }
}
