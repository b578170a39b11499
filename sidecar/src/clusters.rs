//! Asks the app's clusters about its topics.

use std::{collections::BTreeMap, time::Duration};

use weir_kafka::{Admin, Connections, ErrorKind, KafkaError, admin::Configs};
use weir_plan::TopicRef;
use weir_supervisor::{TopicInfo, TopicMetadata, TopicState};

/// Kafka's defaults, for a login that may not describe a topic's configs.
const DEFAULT_MAX_RECORD_BYTES: usize = 1_048_588;
const DEFAULT_TOMBSTONE_LIFE_MS: i64 = 86_400_000;

pub const RETENTION: [&str; 2] = ["retention.ms", "retention.bytes"];

/// A cluster that only some sinks are on must not hold up the other tasks for long.
const REMOTE_TIMEOUT: Duration = Duration::from_secs(3);

/// An admin client for each cluster.
#[derive(Clone)]
pub struct Clusters {
    pub own: Admin,
    others: BTreeMap<String, Admin>,
}

impl Clusters {
    pub fn connect(connections: &Connections, timeout: Duration) -> Result<Self, KafkaError> {
        let mut others = BTreeMap::new();
        for (name, settings) in &connections.others {
            others.insert(name.clone(), Admin::new(settings)?.with_timeout(timeout.min(REMOTE_TIMEOUT)));
        }
        Ok(Self { own: Admin::new(&connections.own)?.with_timeout(timeout), others })
    }

    pub fn admin(&self, connection: Option<&str>) -> Result<&Admin, KafkaError> {
        let Some(name) = connection else { return Ok(&self.own) };
        self.others
            .get(name)
            .ok_or_else(|| KafkaError::new(ErrorKind::Invalid, format!("--connections has no {name:?}")))
    }

    /// Fails only if the app's own cluster does.
    pub fn describe(&self, topics: impl IntoIterator<Item = TopicRef>) -> Result<TopicMetadata, KafkaError> {
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for TopicRef { name, connection } in topics {
            by_cluster.entry(connection).or_default().push(name);
        }
        let mut metadata = TopicMetadata::default();
        for (connection, names) in by_cluster {
            let seen = match &connection {
                None => describe(&self.own, &names)?,
                Some(other) => self.describe_remote(other, &names),
            };
            metadata.0.extend(
                seen.into_iter()
                    .map(|(name, seen)| (TopicRef { name, connection: connection.clone() }, seen)),
            );
        }
        Ok(metadata)
    }

    fn describe_remote(&self, connection: &str, names: &[String]) -> BTreeMap<String, TopicState> {
        self.admin(Some(connection)).and_then(|admin| describe(admin, names)).unwrap_or_else(|error| {
            let unknown = TopicState::Unknown(format!("connection {connection}: {error}"));
            names.iter().map(|name| (name.clone(), unknown.clone())).collect()
        })
    }
}

pub fn has_retention(configs: &Configs) -> bool {
    RETENTION.iter().filter_map(|key| configs.get(*key)?.value.as_deref()).any(|limit| limit != "-1")
}

/// Before Kafka 4, one older setting limits both directions, wherever `key` is not set.
fn time_limit<'a>(value: impl Fn(&str) -> Option<&'a str>, key: &str) -> Option<i64> {
    let limit = |key: &str| value(key)?.parse().ok().filter(|ms| (0..i64::MAX).contains(ms));
    limit(key)
        .or_else(|| limit("message.timestamp.difference.max.ms"))
        .filter(|_| value("message.timestamp.type") != Some("LogAppendTime"))
}

fn describe(admin: &Admin, names: &[String]) -> Result<BTreeMap<String, TopicState>, KafkaError> {
    let (topics, mut configs) = (admin.describe_topics(names)?, admin.describe_topic_configs(names)?);
    let mut seen = BTreeMap::new();
    for (name, topic) in topics {
        let topic = match (topic, configs.remove(&name).unwrap_or_else(|| Ok(Configs::new()))) {
            (Err(error), _) | (_, Err(error)) if error.is_transient() => return Err(error),
            (Err(error), _) => TopicState::Unknown(error.to_string()),
            (Ok(None), _) => TopicState::Missing,
            (Ok(Some(topic)), configs) => {
                let configs = configs.unwrap_or_default();
                let value = |key: &str| configs.get(key)?.value.as_deref();
                let life = value("delete.retention.ms")
                    .and_then(|ms| ms.parse().ok())
                    .unwrap_or(DEFAULT_TOMBSTONE_LIFE_MS);
                TopicState::Present(TopicInfo {
                    id: topic.id,
                    partitions: topic.partition_count(),
                    max_record_bytes: value("max.message.bytes")
                        .and_then(|bytes| bytes.parse().ok())
                        .unwrap_or(DEFAULT_MAX_RECORD_BYTES),
                    max_ahead_ms: time_limit(value, "message.timestamp.after.max.ms"),
                    max_behind_ms: time_limit(value, "message.timestamp.before.max.ms"),
                    tombstone_life_ms: value("cleanup.policy")
                        .is_none_or(|policy| policy.contains("compact"))
                        .then_some(life),
                    needs_keys: value("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
                    expires: value("cleanup.policy").is_some_and(|policy| policy.contains("delete"))
                        && has_retention(&configs),
                })
            }
        };
        seen.insert(name, topic);
    }
    Ok(seen)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const UNLIMITED: &str = "9223372036854775807";

    #[rstest]
    #[case::the_default(&[("before.max.ms", UNLIMITED)], None)]
    #[case::its_own_setting(&[("before.max.ms", "9"), ("difference.max.ms", "5")], Some(9))]
    #[case::the_older_setting(&[("difference.max.ms", "5")], Some(5))]
    #[case::the_older_beside_a_default(&[("before.max.ms", UNLIMITED), ("difference.max.ms", "5")], Some(5))]
    #[case::the_broker_stamps(&[("before.max.ms", "9"), ("type", "LogAppendTime")], None)]
    fn a_time_limit_is_the_one_that_the_broker_applies(
        #[case] set: &[(&str, &str)],
        #[case] want: Option<i64>,
    ) {
        let value = |key: &str| {
            set.iter().find(|(own, _)| key == format!("message.timestamp.{own}")).map(|(_, value)| *value)
        };
        assert_eq!(time_limit(value, "message.timestamp.before.max.ms"), want);
    }
}
