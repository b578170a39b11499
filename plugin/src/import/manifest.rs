//! A topic as a `ManagedTopic` whose first reconcile changes nothing. No I/O.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use kube::Resource;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_crds::{
    DeletionPolicy, Duration, Scalar, Size,
    connection::DEFAULT,
    topic::{Limit, ManagedTopic, ManagedTopicSpec, Retention, Roll, declared_config},
};

use crate::{
    args,
    cluster::{KafkaTopic, SHARD_LABEL},
};

/// A reassignment sets these for a while. Declared, they would be put back for ever.
const PASSING_KEYS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
const INTERNAL_SUFFIXES: [&str; 6] = [
    "-changelog",
    "-repartition",
    "-subscription-registration-topic",
    "-subscription-response-topic",
    "-weir-control",
    ".internal",
];

#[derive(Debug, Default)]
pub struct Source {
    pub topic: String,
    pub strimzi_cluster: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    partitions: Option<u32>,
    replicas: Option<u32>,
    config: BTreeMap<String, Scalar>,
}

pub struct Target {
    pub connection: String,
    pub namespace: Option<String>,
    pub shard: Option<String>,
    pub policy: DeletionPolicy,
}

impl From<KafkaTopic> for Source {
    fn from(topic: KafkaTopic) -> Self {
        Self {
            topic: topic.name,
            partitions: topic.partitions,
            replicas: topic.replication_factor,
            config: topic.config.into_iter().map(|(key, value)| (key, value.into())).collect(),
            ..Default::default()
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StrimziSpec {
    topic_name: Option<String>,
    partitions: Option<std::num::NonZeroU32>,
    replicas: Option<std::num::NonZeroU32>,
    config: Option<BTreeMap<String, Value>>,
}

impl Source {
    pub fn from_strimzi(object: &Value) -> Result<Self> {
        let spec: Option<StrimziSpec> = serde_path_to_error::deserialize(&object["spec"]).context("spec")?;
        let (spec, metadata) = (spec.unwrap_or_default(), &object["metadata"]);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let name = text(&metadata["name"]).context("metadata.name must be text")?;
        let setting = |(key, value): (String, Value)| {
            ensure!(!value.is_null() && !value.is_object(), "spec.config.{key} needs a plain value");
            // Strimzi also takes a list, as for cleanup.policy.
            let items = value.as_array().cloned().unwrap_or(vec![value]);
            let items = items
                .iter()
                .map(|item| Ok(Scalar::deserialize(item)?.to_string()))
                .collect::<Result<Vec<_>>>()?;
            Ok((key, items.join(",").into()))
        };
        Ok(Self {
            topic: args::topic_name(spec.topic_name.as_ref().unwrap_or(&name))?,
            strimzi_cluster: text(&metadata["labels"]["strimzi.io/cluster"]),
            name: Some(name),
            namespace: text(&metadata["namespace"]),
            partitions: spec.partitions.map(Into::into),
            replicas: spec.replicas.map(Into::into),
            config: spec.config.into_iter().flatten().map(setting).collect::<Result<_>>()?,
        })
    }
}

pub fn is_internal(topic: &str) -> bool {
    topic.starts_with('_') || INTERNAL_SUFFIXES.iter().any(|suffix| topic.ends_with(suffix))
}

pub fn managed_topic(source: &Source, target: &Target) -> Result<Value> {
    let topic = &source.topic;
    ensure!(
        !topic.starts_with("__") && topic != "_weir-topics",
        "{topic} is Kafka's or Weir's own, and cannot have a resource"
    );
    let mut config = source.config.clone();
    config.retain(|key, _| !PASSING_KEYS.contains(&key.as_str()));
    let size = take(&mut config, "retention.bytes", |number| limit(number, Size::from_bytes));
    // Alone, `time: forever` would lift the broker's limit by size as well.
    let time = take(&mut config, "retention.ms", |number| {
        limit(number, Duration::from_millis).filter(|time| *time != Limit::Forever || size.is_some())
    });
    let retention = Retention { time, size };
    let roll = Roll {
        time: take(&mut config, "segment.ms", |number| amount(number).map(Duration::from_millis)),
        size: take(&mut config, "segment.bytes", |number| amount(number).map(Size::from_bytes)),
    };
    let name = resource_name(source.name.as_ref().unwrap_or(topic));
    let spec = ManagedTopicSpec {
        connection: target.connection.clone(),
        topic_name: (name != *topic).then(|| topic.clone()),
        partitions: source.partitions,
        replication_factor: source.replicas,
        retention: (retention != Retention::default()).then_some(retention),
        roll: (roll != Roll::default()).then_some(roll),
        config,
        adopt: true,
        deletion_policy: target.policy,
        ..Default::default()
    };
    declared_config(&spec).map_err(|cause| anyhow!("{topic}: {cause}"))?;

    let mut resource = ManagedTopic::new(&name, spec);
    resource.meta_mut().namespace = target.namespace.clone().or(source.namespace.clone());
    resource.meta_mut().labels = target.shard.clone().map(|shard| [(SHARD_LABEL.to_owned(), shard)].into());
    let mut manifest = json!(resource);
    if let Some(spec) = manifest["spec"].as_object_mut().filter(|_| target.connection == DEFAULT) {
        spec.shift_remove("connection");
    }
    Ok(manifest)
}

/// A value that the field cannot hold exactly stays under Kafka's key.
fn take<T>(
    config: &mut BTreeMap<String, Scalar>,
    key: &str,
    convert: impl Fn(i64) -> Option<T>,
) -> Option<T> {
    let value = convert(config.get(key)?.as_str().trim().parse().ok()?)?;
    config.remove(key);
    Some(value)
}

/// The schema limits a field's digits, and `Long.MAX_VALUE` is a common way to say "for ever".
fn amount(number: i64) -> Option<u64> {
    u64::try_from(number).ok().filter(|number| (1..1_000_000_000_000_000).contains(number))
}

fn limit<T>(number: i64, unit: fn(u64) -> T) -> Option<Limit<T>> {
    if number == -1 { Some(Limit::Forever) } else { amount(number).map(unit).map(Limit::Of) }
}

/// A name that has to change gets a hash, or `A_b` and `a-b` would be one resource.
fn resource_name(topic: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_allowed)
            && label.ends_with(is_allowed)
            && label.chars().all(|c| is_allowed(c) || c == '-')
    };
    if topic.len() <= 253 && topic.split('.').all(is_label) {
        return topic.to_owned();
    }
    // FNV-1a, since the ledger knows an owner by its name and so that must not change with the release.
    let hash =
        topic.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let (lower, hash) =
        (topic.chars().take(200).collect::<String>().to_ascii_lowercase(), format!("{hash:08x}"));
    let words = lower.split(|c| !is_allowed(c)).filter(|word| !word.is_empty());
    words.chain([hash.as_str()]).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::output::Format;

    fn converted(spec: Value) -> Result<Value> {
        let target = Target {
            connection: DEFAULT.to_owned(),
            namespace: None,
            shard: None,
            policy: DeletionPolicy::Retain,
        };
        managed_topic(
            &Source::from_strimzi(
                &json!({"metadata": {"name": "orders", "namespace": "kafka"}, "spec": spec}),
            )?,
            &target,
        )
    }

    #[test]
    fn a_kafka_topic_becomes_a_resource_that_adopts_and_retains() {
        let config = json!({"retention.ms": 6.048e8, "retention.bytes": "-1", "segment.bytes": 1_048_576,
            "cleanup.policy": ["compact", "delete"], "preallocate": false, "leader.replication.throttled.replicas": "*"});
        let manifest =
            converted(json!({"topicName": "Orders_v1", "partitions": 3, "replicas": 2, "config": config}))
                .unwrap();
        let expected = r#"apiVersion: weir.dev/v1alpha1
kind: ManagedTopic
metadata:
  name: orders
  namespace: kafka
spec:
  topicName: Orders_v1
  partitions: 3
  replicationFactor: 2
  retention:
    time: 7d
    size: forever
  roll:
    size: 1Mi
  config:
    cleanup.policy: compact,delete
    preallocate: "false"
  adopt: true
  deletionPolicy: Retain
"#;
        assert_eq!(Format::Yaml.render(&manifest, Value::to_string).unwrap(), expected);
    }

    #[rstest]
    fn every_number_reaches_kafka_as_it_was(
        #[values("retention.ms", "retention.bytes", "segment.ms", "segment.bytes")] key: &str,
        #[values(-2, -1, 0, 1, 1_001, 90_061_001, 999_999_999_999_999, i64::MAX)] number: i64,
    ) {
        let yaml = Format::Yaml
            .render(&converted(json!({"config": {key: number}})).unwrap(), Value::to_string)
            .unwrap();
        let resource: ManagedTopic = serde_saphyr::from_str(&yaml).unwrap();
        assert_eq!(declared_config(&resource.spec).unwrap(), [(key.to_owned(), number.to_string())].into());
    }

    #[rstest]
    #[case(json!({"partition": 3}), "unknown field `partition`")]
    #[case(json!({"partitions": 0}), "partitions")]
    #[case(json!({"topicName": "a b"}), "not a topic's name")]
    #[case(json!({"topicName": "__consumer_offsets"}), "cannot have a resource")]
    #[case(json!({"config": {"retention.ms": null}}), "needs a plain value")]
    #[case(json!({"config": {"log.retention.hours": 1}}), "use retention.ms")]
    fn what_cannot_be_converted_is_named(#[case] spec: Value, #[case] cause: &str) {
        let error = format!("{:#}", converted(spec).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }

    #[test]
    fn names_are_valid_distinct_and_fixed() {
        let names = ["orders.v1", "Orders_v1", "orders_v1", "a..b", "-", "A"].map(resource_name);
        assert_eq!((names[0].as_str(), names[5].as_str()), ("orders.v1", "a-c40bf6cc"));
        assert_eq!(std::collections::BTreeSet::from_iter(&names).len(), names.len());
        for name in names.into_iter().chain([resource_name(&"X".repeat(249))]) {
            assert_eq!(resource_name(&name), name);
        }
    }
}
