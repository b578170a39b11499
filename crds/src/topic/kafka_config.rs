//! A spec's settings, as the config keys of a Kafka topic.

use std::collections::BTreeMap;

use super::{Limit, ManagedTopicSpec};
use crate::{Duration, Size};

/// Broker keys whose topic key is not simply the name without `log.`.
const BROKER_SPELLINGS: [(&str, &str); 21] = [
    ("log.cleaner.delete.retention.ms", "delete.retention.ms"),
    ("log.cleaner.max.compaction.lag.ms", "max.compaction.lag.ms"),
    ("log.cleaner.min.cleanable.ratio", "min.cleanable.dirty.ratio"),
    ("log.cleaner.min.compaction.lag.ms", "min.compaction.lag.ms"),
    ("log.flush.interval.messages", "flush.messages"),
    ("log.flush.interval.ms", "flush.ms"),
    ("log.index.size.max.bytes", "segment.index.bytes"),
    ("log.retention.bytes", "retention.bytes, or spec.retention.size"),
    ("log.retention.hours", "retention.ms, or spec.retention.time"),
    ("log.retention.minutes", "retention.ms, or spec.retention.time"),
    ("log.retention.ms", "retention.ms, or spec.retention.time"),
    ("log.roll.hours", "segment.ms, or spec.roll.time"),
    ("log.roll.jitter.hours", "segment.jitter.ms"),
    ("log.roll.jitter.ms", "segment.jitter.ms"),
    ("log.roll.ms", "segment.ms, or spec.roll.time"),
    ("log.segment.bytes", "segment.bytes, or spec.roll.size"),
    ("log.segment.delete.delay.ms", "file.delete.delay.ms"),
    ("message.max.bytes", "max.message.bytes"),
    ("num.partitions", "spec.partitions"),
    ("default.replication.factor", "spec.replicationFactor"),
    ("log.retention.check.interval.ms", "nothing: only the broker has this setting"),
];

/// Every key that the spec sets, with `retention` and `roll` under Kafka's names.
pub fn declared_config(spec: &ManagedTopicSpec) -> Result<BTreeMap<String, String>, String> {
    let mut config = BTreeMap::new();
    for (key, value) in &spec.config {
        let known = BROKER_SPELLINGS.iter().find(|(broker, _)| broker == key).map(|(_, topic)| *topic);
        if let Some(topic_key) = known.or(key.strip_prefix("log.")) {
            let message = format!("spec.config: {key} is a broker's setting; for a topic use {topic_key}");
            return Err(message);
        }
        config.insert(key.clone(), value.to_string());
    }
    let (retention, roll) =
        (spec.retention.clone().unwrap_or_default(), spec.roll.clone().unwrap_or_default());
    let fields = [
        ("retention.time", "retention.ms", retention.time.map(|time| limit(time, Duration::as_millis))),
        ("retention.size", "retention.bytes", retention.size.map(|size| limit(size, Size::bytes))),
        ("roll.time", "segment.ms", roll.time.map(|time| time.as_millis().to_string())),
        ("roll.size", "segment.bytes", roll.size.map(|size| size.bytes().to_string())),
    ];
    for (field, key, value) in fields {
        if value.is_some_and(|value| config.insert(key.to_owned(), value).is_some()) {
            let message = format!("spec.{field} and spec.config both set {key}; take out one of them");
            return Err(message);
        }
    }
    // The broker's limit by size would otherwise cut "forever" short.
    if retention.time == Some(Limit::Forever) {
        config.entry("retention.bytes".to_owned()).or_insert_with(|| "-1".to_owned());
    }
    Ok(config)
}

fn limit<T>(limit: Limit<T>, number: fn(T) -> u64) -> String {
    match limit {
        Limit::Of(amount) => number(amount).to_string(),
        Limit::Forever => "-1".to_owned(),
    }
}
