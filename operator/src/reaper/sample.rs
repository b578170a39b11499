//! Asks Kafka who uses some topics.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use weir_crds::reaper::OrphanKind;
use weir_deploy::partitions_of;
use weir_kafka::admin::{ConfigSource, Each, GroupDescription};
use weir_kafka::{Admin, OffsetSpec, Result, TopicPartition};
use weir_plan::TopicId;

use super::orphans::Candidate;
use super::watch::Sample;
use crate::connection_registry::Connection;

/// What the groups do with one topic.
#[derive(Default)]
struct Readers {
    committed: BTreeMap<(String, u32), i64>,
    live: BTreeSet<String>,
    failure: Option<String>,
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
    // The end offsets show a producer's effect without them.
    let producers = admin.describe_producers(&partitions).unwrap_or_default();
    let resurrected = candidates.iter().filter(|candidate| candidate.kind == OrphanKind::Resurrected);
    let resurrected: BTreeSet<_> = resurrected.map(|candidate| &candidate.topic).collect();
    let unknown = producers.iter().filter(|(partition, _)| resurrected.contains(&partition.topic));
    let unknown = unknown.filter_map(|(_, states)| states.as_ref().ok()).flatten();
    let transactional_ids =
        admin.transactional_ids(&unknown.map(|state| state.producer_id).collect()).unwrap_or_default();
    let writer = |id: i64| match transactional_ids.get(&id) {
        Some(name) => format!("producer id {id} with transactional id {name:?}"),
        None => format!("producer id {id}"),
    };

    let mut samples = BTreeMap::new();
    for (name, topic) in &topics {
        let own: Vec<_> = partitions_of(name, topic.partition_count()).collect();
        let Readers { committed, live, failure } = readers.remove(name).unwrap_or_default();
        let sample = answer(&configs, name).and_then(|(overridden, compacted)| {
            failure.map_or(Ok(()), Err)?;
            let ends = own.iter().map(|partition| answer(&ends, partition)).collect::<Result<Vec<_>, _>>()?;
            let mut offsets = DefaultHasher::new();
            (&ends, &committed).hash(&mut offsets);

            let states = own.iter().filter_map(|partition| producers.get(partition)?.as_ref().ok()).flatten();
            let writers: BTreeSet<_> = states.map(|state| writer(state.producer_id)).collect();
            let groups: BTreeSet<_> =
                committed.keys().map(|(group, _)| format!("offsets of {group}")).collect();
            Ok(Sample {
                offsets: offsets.finish(),
                has_live_reader: !live.is_empty(),
                // A partition knows its producer before the record is replicated and the high watermark moves.
                written: ends.iter().any(|end| *end > 0) || !writers.is_empty(),
                users: writers.into_iter().chain(live).chain(groups).collect(),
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
    let mut readers = BTreeMap::new();
    for (name, group) in existing(admin.describe_groups(&admin.list_groups()?)?)? {
        let offsets = match admin.group_offsets(&name) {
            Err(error) if error.is_not_found() => continue,
            offsets => offsets?.into_iter().map(|(partition, committed)| (partition, Ok(committed.offset))),
        };
        add_group(&mut readers, topics, &format!("group {name:?}"), &group, offsets);
    }
    for (name, group) in admin.share_groups()? {
        let label = format!("share group {name:?}");
        add_group(&mut readers, topics, &label, &group.description, group.start_offsets);
    }
    Ok(readers)
}

fn add_group(
    readers: &mut BTreeMap<String, Readers>,
    topics: &BTreeSet<&str>,
    label: &str,
    group: &GroupDescription,
    offsets: impl IntoIterator<Item = (TopicPartition, Result<i64>)>,
) {
    let mut read = BTreeSet::new();
    for member in &group.members {
        read.extend(member.subscription.iter().cloned());
        read.extend(member.assignment.iter().map(|partition| partition.topic.clone()));
    }
    for (TopicPartition { topic, partition }, offset) in offsets {
        if !topics.contains(topic.as_str()) {
            continue;
        }
        // A rebalance hides the assignments.
        read.extend(group.rebalancing.then(|| topic.clone()));
        let readers = readers.entry(topic).or_default();
        match offset {
            Ok(offset) => {
                readers.committed.insert((label.to_owned(), partition), offset);
            }
            Err(error) if error.is_not_found() => {}
            Err(error) => readers.failure = Some(format!("reading the offsets of {label}: {error}")),
        }
    }
    for topic in read.into_iter().filter(|topic| topics.contains(topic.as_str())) {
        let members = group.members.iter();
        let members =
            members.map(|member| format!("client {:?} on host {} in {label}", member.client_id, member.host));
        readers.entry(topic).or_default().live.extend(members);
    }
}

fn existing<V>(mut answers: Each<String, V>) -> Result<BTreeMap<String, V>> {
    answers.retain(|_, answer| !answer.as_ref().is_err_and(|error| error.is_not_found()));
    weir_kafka::admin::all(answers)
}
