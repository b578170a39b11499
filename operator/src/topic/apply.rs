//! Sends a batch's changes to Kafka. Each is safe to repeat after a crash.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use weir_crds::{Reason, topic::Drift};
use weir_deploy::durability::Policy;
use weir_kafka::admin::{ConfigChanges, Configs};
use weir_kafka::{ErrorCode, ErrorKind, KafkaError, NewTopic, Result};

use super::item::{Finding, Item};
use super::observe;
use super::problem::Problem;
use super::shape::{self, Usage};
use crate::connection_registry::Connection;
use crate::ledger::{Intent, Owner, Record};
use crate::topic_context::TopicContext;

pub enum Change {
    Create,
    Update {
        /// From how many partitions to how many.
        grow_to: Option<(u32, u32)>,
        alter: Vec<Drift>,
    },
}

pub struct Applier<'a> {
    shared: &'a TopicContext,
    connection: &'a Connection,
    broker_config: &'a Configs,
    usage: Option<Usage>,
}

impl<'a> Applier<'a> {
    pub fn new(shared: &'a TopicContext, connection: &'a Connection, broker_config: &'a Configs) -> Self {
        Self { shared, connection, broker_config, usage: None }
    }

    pub fn apply(&mut self, changes: Vec<(&mut Item, Change)>) -> Result<()> {
        let (mut creations, mut updates) = (Vec::new(), Vec::new());
        for (item, change) in changes {
            match change {
                Change::Create => match self.new_topic(item)? {
                    Ok(topic) => creations.push((item, topic)),
                    Err(problem) => item.settle(Finding::NotOwned(problem)),
                },
                Change::Update { grow_to, alter } => {
                    if let Some((from, to)) = grow_to {
                        self.grow(item, from, to)?;
                    }
                    updates.extend((!alter.is_empty()).then_some((item, alter)));
                }
            }
        }
        self.create(creations)?;
        self.alter(updates)
    }

    fn reserve(&mut self, more: Usage) -> Result<Result<(), Problem>> {
        let limits = &self.connection.object.spec.limits;
        if limits.topics.is_none() && limits.partitions.is_none() {
            return Ok(Ok(()));
        }
        let usage = self.usage.map_or_else(|| observe::usage(self.shared, &self.connection.admin), Ok)?;
        Ok(self.usage.insert(usage).reserve(more, limits))
    }

    fn new_topic(&mut self, item: &Item) -> Result<Result<NewTopic, Problem>> {
        let (spec, rules, brokers) =
            (&item.resource.spec, &self.connection.object.spec, &self.connection.brokers);
        let shape = match shape::for_creation(spec, rules, brokers) {
            Ok(shape) => shape,
            Err(problem) => return Ok(Err(problem)),
        };
        let mut config = item.declared.clone();
        Policy::of(spec, rules.topic_defaults.replication_factor).complete(
            &mut config,
            brokers,
            self.broker_config,
        );
        Ok(self.reserve(Usage { topics: 1, partitions: shape.partitions })?.map(|()| NewTopic {
            name: item.resource.topic_name().to_owned(),
            partitions: Some(shape.partitions),
            replication_factor: Some(shape.replicas),
            config,
        }))
    }

    /// The intent goes first. Without it, a topic that was made just before a crash would look like a stranger's.
    fn create(&self, creations: Vec<(&mut Item, NewTopic)>) -> Result<()> {
        if creations.is_empty() {
            return Ok(());
        }
        let (items, topics): (Vec<_>, Vec<_>) = creations.into_iter().unzip();
        let intent = |item: &Item, open| Intent {
            topic: item.resource.topic_name().to_owned(),
            owner: Owner::of(&item.resource),
            open,
        };
        let mut fresh = HashSet::new();
        self.shared.ledger.record(self.connection, |ledger| {
            let intents = items.iter().map(|item| intent(item, true));
            let unrecorded = intents.filter(|intent| ledger.intent(&intent.topic) != Some(intent));
            unrecorded.inspect(|intent| fresh.extend([intent.topic.clone()])).map(Record::Intent).collect()
        })?;

        let (mut answers, mut void) = (self.connection.admin.create_topics(&topics)?, Vec::new());
        for (item, topic) in items.into_iter().zip(&topics) {
            match answers.remove(&topic.name) {
                Some(Ok(())) => item.attempts.created = true,
                Some(Err(error)) if error.is_transient() => item.settle(Finding::Unknown(error.into())),
                // If an earlier request went unanswered, the topic may be Weir's own, and the intent stands.
                Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists => {
                    void.extend(fresh.contains(&topic.name).then(|| Record::Intent(intent(item, false))));
                }
                Some(Err(error)) => {
                    void.push(Record::Intent(intent(item, false)));
                    // A broker that is shutting down takes no replica, nor does one that is away from ZooKeeper.
                    let lacks_brokers = error.code() == Some(ErrorCode::InvalidReplicationFactor);
                    let reason =
                        if lacks_brokers { Reason::NotEnoughBrokers } else { Reason::CreationRefused };
                    item.settle(Finding::NotOwned(refusal(reason, error)));
                }
                None => {}
            }
        }
        if void.is_empty() { Ok(()) } else { self.shared.ledger.record(self.connection, |_| void) }
    }

    fn grow(&mut self, item: &mut Item, from: u32, to: u32) -> Result<()> {
        let mut outcome = self.reserve(Usage { topics: 0, partitions: to - from })?;
        if outcome.is_ok() {
            let answers = self
                .connection
                .admin
                .create_partitions(&[(item.resource.topic_name().to_owned(), to)].into())?;
            outcome = weir_kafka::admin::all(answers)
                .map(drop)
                .map_err(|error| refusal(Reason::GrowthRefused, error));
        }
        if outcome.is_ok() {
            item.note(Reason::Grown, format!("raised the partitions from {from} to {to}"));
        }
        item.attempts.growth = Some(outcome);
        Ok(())
    }

    /// A request names only the keys that differ, since some brokers refuse any mention of certain keys.
    fn alter(&self, updates: Vec<(&mut Item, Vec<Drift>)>) -> Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let admin = &self.connection.admin;
        let request = |item: &Item, keys: &[Drift]| {
            let changes: ConfigChanges =
                keys.iter().map(|drift| (drift.key.clone(), drift.wanted.clone())).collect();
            (item.resource.topic_name().to_owned(), changes)
        };
        let answers =
            admin.alter_topic_configs(&updates.iter().map(|(item, keys)| request(item, keys)).collect())?;
        for (item, keys) in updates {
            let Some(answer) = answers.get(item.resource.topic_name()) else { continue };
            for drift in &keys {
                // Kafka refuses a topic's changes as a whole. One at a time, the good ones get through.
                let answer = match answer {
                    Err(error) if keys.len() > 1 && !error.is_transient() && !error.is_authorization() => {
                        let alone = BTreeMap::from([request(item, std::slice::from_ref(drift))]);
                        weir_kafka::admin::all(admin.alter_topic_configs(&alone)?).map(drop)
                    }
                    answer => answer.clone(),
                };
                if answer.is_ok() {
                    item.memory.repairs.record(drift, Instant::now());
                    let wanted = drift.wanted.as_deref().unwrap_or("the broker's value");
                    item.note(Reason::Configured, format!("set {} to {wanted}", drift.key));
                }
                let named = |error: KafkaError| refusal(Reason::ConfigRefused, error.context(&drift.key));
                item.attempts.keys.insert(drift.key.clone(), answer.map_err(named));
            }
        }
        Ok(())
    }
}

fn refusal(reason: Reason, error: KafkaError) -> Problem {
    if error.is_transient() || error.is_authorization() {
        error.into()
    } else {
        Problem::new(reason, error.to_string())
    }
}
