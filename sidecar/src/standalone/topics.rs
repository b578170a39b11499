//! Makes the topics of an app that has no operator. Of one that exists, it only ever lifts an internal topic's retention.

use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

use weir_crds::{
    app::StreamAppSpec,
    connection::TopicDefaults,
    topic::{ManagedTopicSpec, declared_config},
};
use weir_deploy::{
    self, Environment, NotReady, Pins,
    durability::{Policy, REPLICAS},
    specs,
};
use weir_kafka::{
    Admin, ErrorCode, ErrorKind, KafkaError, NewTopic, OffsetSpec, TopicDescription, TopicPartition,
    admin::all,
};
use weir_plan::report::Reason;
use weir_plan::{PlannedTopic, control::PinnedTopic};

use crate::{
    clusters::{Clusters, RETENTION, has_retention},
    secrets::Secrets,
};

pub struct TopicMaker<'a> {
    pub clusters: &'a Clusters,
    pub secrets: &'a Secrets,
    pub spec: &'a StreamAppSpec,
    pub timeout: Duration,
}

impl TopicMaker<'_> {
    pub fn control(&self, name: &str) -> Result<(), NotReady> {
        self.find_or_make(&self.clusters.own, name, &specs::control(&self.spec.internal_topics)).map(drop)
    }

    fn find_or_make(
        &self,
        admin: &Admin,
        name: &str,
        spec: &ManagedTopicSpec,
    ) -> Result<TopicDescription, NotReady> {
        if let Some(topic) = admin.describe_topic(name)? {
            return Ok(topic);
        }
        let (defaults, cluster) = (TopicDefaults::default(), admin.describe_cluster()?);
        let (policy, brokers) =
            (Policy::of(spec, defaults.replication_factor), admin.describe_brokers(&cluster)?);
        let mut config = declared_config(spec)
            .map_err(|cause| NotReady::new(Reason::InvalidSpec, format!("topic {name}: {cause}")))?;
        let (partitions, replicas) =
            (spec.partitions.or(Some(defaults.partitions)), policy.replicas(&brokers));
        if replicas >= REPLICAS {
            policy.complete(&mut config, &brokers, &admin.broker_defaults(&cluster)?);
        }
        let topic =
            NewTopic { name: name.to_owned(), partitions, replication_factor: Some(replicas), config };
        match admin.create_topics(&[topic]).and_then(all) {
            // The cluster has the brokers, and one of them takes no replica just now.
            Err(error)
                if error.code() == Some(ErrorCode::InvalidReplicationFactor)
                    && replicas <= brokers.count() =>
            {
                return Err(NotReady::new(Reason::NotEnoughBrokers, format!("topic {name}: {error}")));
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => tracing::info!(topic = name, "created"),
        }
        self.wait_for(admin, name, |topic| {
            topic.filter(|topic| topic.partitions.iter().all(|partition| partition.leader.is_some()))
        })
    }

    /// Brokers learn of a change a moment after the controller has answered.
    fn wait_for<T>(
        &self,
        admin: &Admin,
        name: &str,
        seen: impl Fn(Option<TopicDescription>) -> Option<T>,
    ) -> Result<T, NotReady> {
        let started = Instant::now();
        while started.elapsed() < self.timeout {
            if let Some(seen) = seen(admin.describe_topic(name)?) {
                return Ok(seen);
            }
            thread::sleep(Duration::from_millis(10));
        }
        Err(KafkaError::new(
            ErrorKind::Transient,
            format!("the brokers do not show the change to topic {name} yet"),
        )
        .into())
    }

    /// An earlier release, or Kafka Streams, left it to the broker to expire a changelog or a repartition topic.
    fn end_retention<'p>(&self, topics: impl Iterator<Item = &'p PlannedTopic>) -> Result<(), NotReady> {
        let trimmed = |planned: &&PlannedTopic| planned.config.contains_key(RETENTION[0]);
        let names: Vec<_> = topics.filter(trimmed).map(|planned| &planned.topic.name).collect();
        let mut configs = all(self.clusters.own.describe_topic_configs(&names)?)?;
        configs.retain(|_, configs| has_retention(configs));
        let forever = || RETENTION.map(|key| (key.to_owned(), Some("-1".to_owned()))).into();
        all(self
            .clusters
            .own
            .alter_topic_configs(&configs.into_keys().map(|topic| (topic, forever())).collect())?)?;
        Ok(())
    }

    fn was_ever_written(&self, name: &str, topic: &TopicDescription) -> Result<bool, NotReady> {
        let partitions: Vec<_> =
            (0..topic.partition_count()).map(|partition| TopicPartition::new(name, partition)).collect();
        Ok(self
            .clusters
            .own
            .list_offsets(&partitions, OffsetSpec::HighWatermark)?
            .values()
            .any(|end| *end > 0))
    }
}

impl Environment for TopicMaker<'_> {
    fn has_run(&self) -> bool {
        false
    }

    /// This process is the only pod.
    fn pods_know(&self, _: &BTreeSet<String>) -> Result<(), NotReady> {
        Ok(())
    }

    fn secret_pin(&self, name: &str) -> Option<String> {
        self.secrets.pin(name)
    }

    fn created(&mut self, topics: &[&PlannedTopic]) -> Result<(), NotReady> {
        for planned in topics {
            let admin = self.clusters.admin(planned.topic.connection.as_deref())?;
            match self.find_or_make(admin, &planned.topic.name, &specs::created(planned)) {
                // Only the tasks that write there have to wait for another cluster.
                Err(not_ready)
                    if planned.topic.connection.is_some() && not_ready.reason == Reason::KafkaUnreachable =>
                {
                    tracing::warn!(topic = planned.topic.name, "{}", not_ready.message);
                }
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }

    fn internal(
        &mut self,
        topics: &[(&PlannedTopic, u32)],
        pinned: &Pins,
        clear: Option<u64>,
    ) -> Result<Pins, NotReady> {
        let (admin, mut pins) = (&self.clusters.own, Pins::new());
        let names: Vec<_> = topics.iter().map(|(planned, _)| &planned.topic.name).collect();
        let mut found = all(admin.describe_topics(&names)?)?;
        for (planned, partitions) in topics {
            let name = &planned.topic.name;
            let make = || {
                self.find_or_make(
                    admin,
                    name,
                    &specs::internal(&self.spec.internal_topics, planned, *partitions),
                )
            };
            let topic = match found.remove(name).flatten() {
                Some(old) if clear.is_some() => {
                    all(admin.delete_topics(&[old.id])?)?;
                    self.wait_for(admin, name, |topic| {
                        topic.is_none_or(|topic| topic.id != old.id).then_some(())
                    })?;
                    make()?
                }
                // An empty one is ours, from a start that was killed before it pinned the id.
                Some(topic)
                    if !pinned.contains_key(name)
                        && !self.spec.internal_topics.adopt
                        && self.was_ever_written(name, &topic)? =>
                {
                    let message = format!(
                        "the topic {name} exists and has records; set internalTopics.adopt to go on from them"
                    );
                    return Err(NotReady::new(Reason::TopicExists, message));
                }
                Some(topic) => topic,
                None if pinned.contains_key(name) => return Err(weir_deploy::lost(name)),
                None => make()?,
            };
            pins.insert(name.clone(), PinnedTopic { id: topic.id, partitions: topic.partition_count() });
        }
        self.end_retention(topics.iter().map(|(planned, _)| *planned))?;
        Ok(pins)
    }

    fn note(&mut self, reason: Reason, note: String) {
        tracing::info!(reason = reason.as_str(), "{note}");
    }
}
