//! Asks Kafka who uses some topics.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use weir_kafka::admin::{ConfigSource, Each, GroupDescription};
use weir_kafka::{Admin, OffsetSpec, Result, TopicPartition};
use weir_plan::TopicId;

use super::orphans::Candidate;
use super::watch::Sample;
use crate::connection::Connection;
use crate::topic::partitions_of;

/// What the groups do with one topic.
#[derive(Default)]
struct Readers {
    committed: BTreeMap<(String, u32), i64>,
    live: BTreeSet<String>,
}

pub fn take(
    connection: &Connection,
    candidates: &[&Candidate],
) -> Result<BTreeMap<TopicId, Result<Sample, String>>> {
    let admin = &connection.admin;
    let names: Vec<_> = candidates.iter().map(|candidate| candidate.topic.as_str()).collect();
    let described = admin.describe_topics(&names)?.into_iter();
    let topics: BTreeMap<_, _> = described.filter_map(|(name, topic)| Some((name, topic.ok()??))).collect();
    let partitions: Vec<_> =
        topics.iter().flat_map(|(name, topic)| partitions_of(name, topic.partition_count())).collect();

    let default_partitions = admin
        .broker_defaults(&connection.cluster)?
        .remove("num.partitions")
        .and_then(|entry| entry.value?.parse().ok());
    let configs = admin.describe_topic_configs_with(&names, |configs| {
        let policy = configs.get("cleanup.policy").and_then(|entry| entry.value.as_deref());
        let overridden = configs.values().any(|entry| entry.source == ConfigSource::Topic);
        (overridden, policy.is_none_or(|policy| policy.contains("compact")))
    })?;
    let mut readers = readers(admin, &topics.keys().map(String::as_str).collect())?;
    let ends = admin.list_offsets_each(&partitions, OffsetSpec::HighWatermark)?;
    // They only explain. A producer's effect shows in the end offsets.
    let producers = admin.describe_producers(&partitions).unwrap_or_default();

    let mut samples = BTreeMap::new();
    for (name, topic) in &topics {
        let own: Vec<_> = partitions_of(name, topic.partition_count()).collect();
        let Readers { committed, live } = readers.remove(name).unwrap_or_default();
        let sample = answer(&configs, name).and_then(|(overridden, compacted)| {
            let ends = own.iter().map(|partition| answer(&ends, partition)).collect::<Result<Vec<_>, _>>()?;
            let mut offsets = DefaultHasher::new();
            (&ends, &committed).hash(&mut offsets);

            let states = own.iter().filter_map(|partition| producers.get(partition)?.as_ref().ok()).flatten();
            let writers: BTreeSet<_> =
                states.map(|state| format!("producer id {}", state.producer_id)).collect();
            let groups: BTreeSet<_> =
                committed.keys().map(|(group, _)| format!("offsets of group {group:?}")).collect();
            Ok(Sample {
                offsets: offsets.finish(),
                has_live_reader: !live.is_empty(),
                users: live.into_iter().chain(writers).chain(groups).collect(),
                looks_auto_created: !overridden && default_partitions == Some(topic.partition_count()),
                compacted,
            })
        });
        samples.insert(topic.id, sample);
    }
    Ok(samples)
}

fn answer<K: Ord, V: Copy>(answers: &Each<K, V>, key: &K) -> Result<V, String> {
    answers.get(key).ok_or("Kafka gave no answer")?.clone().map_err(|error| error.to_string())
}

/// A group that cannot be read might be the reader, so that is an error. One that has just gone is not.
fn readers(admin: &Admin, topics: &BTreeSet<&str>) -> Result<BTreeMap<String, Readers>> {
    let groups: BTreeMap<_, GroupDescription> = existing(admin.describe_groups(&admin.list_groups()?)?)?;
    let active: Vec<_> =
        groups.iter().filter(|(_, group)| !group.members.is_empty()).map(|(name, _)| name).collect();
    let mut subscriptions = existing(admin.group_subscriptions(&active)?)?;

    let mut readers = BTreeMap::<String, Readers>::new();
    for (name, group) in &groups {
        let offsets = match admin.group_offsets(name) {
            Err(error) if error.is_not_found() => continue,
            offsets => offsets?,
        };
        let mut read = subscriptions.remove(name).unwrap_or_default();
        read.extend(
            group
                .members
                .iter()
                .flat_map(|member| &member.assignment)
                .map(|partition| partition.topic.clone()),
        );
        for (TopicPartition { topic, partition }, committed) in offsets {
            if topics.contains(topic.as_str()) {
                // A rebalance hides the assignments.
                read.extend(group.rebalancing.then(|| topic.clone()));
                readers
                    .entry(topic)
                    .or_default()
                    .committed
                    .insert((name.clone(), partition), committed.offset);
            }
        }
        for topic in read.into_iter().filter(|topic| topics.contains(topic.as_str())) {
            let members = group.members.iter();
            let members = members.map(|member| {
                format!("client {:?} on host {} in group {name:?}", member.client_id, member.host)
            });
            readers.entry(topic).or_default().live.extend(members);
        }
    }
    Ok(readers)
}

fn existing<V>(mut answers: Each<String, V>) -> Result<BTreeMap<String, V>> {
    answers.retain(|_, answer| !answer.as_ref().is_err_and(|error| error.is_not_found()));
    weir_kafka::admin::all(answers)
}
