//! Reads from Kafka what a batch of resources needs. It changes nothing.

use std::collections::{BTreeMap, HashSet};

use weir_deploy::durability::{Replication, Safeguards};
use weir_deploy::partitions_of;
use weir_kafka::admin::{ConfigSource, Configs};
use weir_kafka::{Admin, OffsetSpec, Result};
use weir_plan::TopicId;

use super::config::Config;
use super::retention::LogSettings;
use super::shape::Usage;
use crate::topic_context::TopicContext;

#[derive(Clone, Debug)]
pub struct Seen {
    pub id: TopicId,
    /// Each partition's number of replicas.
    pub replicas: Vec<u32>,
    pub replication: Replication,
    pub overrides: Config,
    pub effective: Config,
    pub log: Option<LogSettings>,
}

impl Seen {
    pub fn partitions(&self) -> u32 {
        self.replicas.len() as u32
    }
}

/// `None` only where Kafka says that there is no such topic. One that may not be seen is an error.
pub fn topics(
    admin: &Admin,
    names: &[&str],
    broker: &Configs,
) -> Result<BTreeMap<String, Result<Option<Seen>>>> {
    let described = admin.describe_topics(names)?;
    let present: Vec<_> =
        described.iter().filter(|(_, topic)| matches!(topic, Ok(Some(_)))).map(|(name, _)| name).collect();
    let mut configs = admin.describe_topic_configs_with(&present, |configs| {
        let (log, safeguards) = (LogSettings::read(&configs, broker), Safeguards::read(&configs));
        let (mut overrides, mut effective) = (Config::new(), Config::new());
        for (key, entry) in configs {
            let Some(value) = entry.value else { continue };
            if entry.source == ConfigSource::Topic {
                overrides.insert(key.clone(), value.clone());
            }
            effective.insert(key, value);
        }
        (overrides, effective, log, safeguards)
    })?;
    let seen = described.into_iter().map(|(name, topic)| {
        let seen = topic.and_then(|topic| {
            let (Some(topic), Some(configs)) = (topic, configs.remove(&name)) else { return Ok(None) };
            let (overrides, effective, log, safeguards) = configs?;
            let replicas = topic.partitions.iter().map(|partition| partition.replicas.len() as u32).collect();
            let replication = Replication { partitions: topic.partitions, safeguards };
            Ok(Some(Seen { id: topic.id, replicas, replication, overrides, effective, log }))
        });
        (name, seen)
    });
    Ok(seen.collect())
}

pub fn was_never_written(admin: &Admin, topic: &str, seen: &Seen) -> Result<bool> {
    let partitions: Vec<_> = partitions_of(topic, seen.partitions()).collect();
    Ok(admin.list_offsets(&partitions, OffsetSpec::HighWatermark)?.values().all(|end| *end == 0))
}

pub fn is_empty(admin: &Admin, topic: &str, seen: &Seen) -> Result<bool> {
    let partitions: Vec<_> = partitions_of(topic, seen.partitions()).collect();
    let starts = admin.list_offsets(&partitions, OffsetSpec::Start)?;
    Ok(starts == admin.list_offsets(&partitions, OffsetSpec::HighWatermark)?)
}

/// The topics that the ledger gives to this installation and connection, as far as they exist.
pub fn usage(shared: &TopicContext, admin: &Admin) -> Result<Usage> {
    let (ids, names): (HashSet<_>, Vec<_>) = shared.ledger.read(|ledger| {
        let claims = ledger
            .own_claims()
            .map(|claim| &claim.record)
            .filter(|claim| claim.connection == shared.connection);
        claims.map(|claim| (claim.topic_id, claim.topic.clone())).unzip()
    })?;
    let mut usage = Usage::default();
    for topic in admin
        .describe_topics(&names)?
        .into_values()
        .flatten()
        .flatten()
        .filter(|topic| ids.contains(&topic.id))
    {
        usage.topics += 1;
        usage.partitions = usage.partitions.saturating_add(topic.partition_count());
    }
    Ok(usage)
}
