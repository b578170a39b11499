//! Binds a task to the topics as they are now, or says why it must not run on them.

use std::collections::BTreeMap;

use weir_kafka::TopicPartition;
use weir_plan::{
    StoreKind, StorePlan, SubTopology, TaskId, TaskTiming, Timing, TopicId, TopicRef, TopicRole,
    control::Deployment, report::reason,
};

use crate::{
    facts::{Facts, Seen, TopicFacts},
    failure::{Failure, problem},
    state_dir::Unit,
};

/// A unit is started again whenever its blueprint changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub stores: Vec<StoreBlueprint>,
    /// Absent for a standby and for a global store, which only follow their changelogs.
    pub work: Option<Work>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub subtopology: SubTopology,
    /// It depends on the other sub-topologies too.
    pub timing: TaskTiming,
    /// As `SubTopology::inputs` gives them; `None` where the topic lacks that partition.
    pub inputs: Vec<Option<TopicPartition>>,
    pub outputs: BTreeMap<TopicRef, TopicFacts>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreBlueprint {
    pub name: String,
    /// A standby expires entries by it.
    pub kind: StoreKind,
    pub topic_id: TopicId,
    pub changelog: Vec<TopicPartition>,
    /// The changelog is the task's input, so the store follows it only up to the committed offset.
    pub ends_at_commit: bool,
    /// The task writes the changelog itself, in transactions.
    pub is_logged: bool,
    pub is_expired_by_broker: bool,
    /// Where each partition of a table's own topic began.
    pub table_starts: Option<Vec<i64>>,
    /// A copy that was last current longer ago than this may have missed deletes.
    pub max_staleness_ms: Option<i64>,
}

pub struct Binder<'a> {
    pub deployment: &'a Deployment,
    pub timing: &'a Timing,
    pub facts: &'a Facts,
}

/// The partitions whose starting offsets the deployment has committed.
pub fn inputs(deployment: &Deployment, task: &TaskId) -> Vec<Option<TopicPartition>> {
    // While one task reads all partitions, no other may read them or commit their offsets.
    let has_inputs = |part: &&SubTopology| part.orders.merge_until.is_none() || task.partition == 0;
    let part = deployment.plan.subtopology(&task.subtopology_id()).filter(has_inputs);
    let input = |(topic, partition): (&str, u32)| {
        deployment.pins.get(topic).filter(|pin| partition < pin.partitions)?;
        Some(TopicPartition::new(topic, partition))
    };
    part.into_iter().flat_map(|part| part.inputs(task.partition)).map(input).collect()
}

impl Binder<'_> {
    pub fn bind(&self, unit: &Unit, active: bool) -> Result<Blueprint, Failure> {
        let unplanned =
            || Failure::Park(problem(reason::WAITING_FOR_PLAN, format!("the plan has no {unit}")));
        match unit {
            Unit::Global(name) => {
                let store = self
                    .deployment
                    .plan
                    .globals
                    .iter()
                    .find(|store| store.name == *name)
                    .ok_or_else(unplanned)?;
                Ok(Blueprint { stores: vec![self.store(store, None)?], work: None })
            }
            Unit::Task(task) => {
                let subtopology =
                    self.deployment.plan.subtopology(&task.subtopology_id()).ok_or_else(unplanned)?;
                let stores = subtopology
                    .stores
                    .iter()
                    .map(|store| self.store(store, Some(task.partition)))
                    .collect::<Result<_, _>>()?;
                Ok(Blueprint { stores, work: active.then(|| self.work(subtopology, task)).transpose()? })
            }
        }
    }

    fn store(&self, store: &StorePlan, partition: Option<u32>) -> Result<StoreBlueprint, Failure> {
        let topic = self.topic(&TopicRef::local(&store.changelog))?;
        let is_logged = !store.changelog_is_source && partition.is_some();
        if !is_logged && (topic.expires || topic.tombstone_life_ms.is_none()) {
            let message = format!(
                "the table {} is restored from its topic {}, from which the broker could delete rows; set that topic's \
                 cleanup.policy to compact, and the task goes on by itself",
                store.name, store.changelog
            );
            return Err(Failure::Park(problem(reason::TABLE_NOT_COMPACTED, message)));
        }
        let partitions =
            (0..topic.partitions).filter(|index| partition.is_none_or(|partition| *index == partition));
        Ok(StoreBlueprint {
            name: store.name.clone(),
            kind: store.kind,
            topic_id: topic.id,
            changelog: partitions.map(|partition| TopicPartition::new(&store.changelog, partition)).collect(),
            ends_at_commit: store.changelog_is_source && partition.is_some(),
            is_logged,
            is_expired_by_broker: topic.expires,
            table_starts: self.deployment.table_starts.get(&store.name).cloned(),
            max_staleness_ms: topic.tombstone_life_ms.map(|life| life / 2),
        })
    }

    fn work(&self, subtopology: &SubTopology, task: &TaskId) -> Result<Work, Failure> {
        for source in &subtopology.sources {
            let topic = self.topic(&TopicRef::local(&source.topic))?;
            let Some(pin) = self.deployment.pins.get(&source.topic) else { continue };
            if topic.id != pin.id {
                return Err(Failure::offsets_lost(format_args!(
                    "the input {} was deleted and made again",
                    source.topic
                )));
            }
            // A task with no state loses nothing when keys move, and the next plan has the new partitions.
            if topic.partitions != pin.partitions && !subtopology.stores.is_empty() {
                return Err(Failure::partitions_changed(&source.topic, pin.partitions, topic.partitions));
            }
        }
        let outputs = subtopology
            .outputs
            .iter()
            .map(|topic| Ok((topic.clone(), self.topic(topic)?)))
            .collect::<Result<_, Failure>>()?;
        let timing = self.timing.tasks.get(&subtopology.id).cloned().unwrap_or_default();
        Ok(Work { subtopology: subtopology.clone(), timing, inputs: inputs(self.deployment, task), outputs })
    }

    /// An internal topic is made once. Another of its name is not it: counts would restart from zero.
    fn topic(&self, topic: &TopicRef) -> Result<TopicFacts, Failure> {
        let is_internal = |role: &TopicRole| matches!(role, TopicRole::Changelog | TopicRole::Repartition);
        let internal = self
            .deployment
            .plan
            .topics
            .iter()
            .any(|planned| planned.topic == *topic && is_internal(&planned.role));
        let (name, pin) = (&topic.name, self.deployment.pins.get(&topic.name).filter(|_| internal));
        match (self.facts.0.get(topic), pin) {
            (Some(Seen::Present(facts)), Some(pin)) if facts.id != pin.id => {
                Err(Failure::internal_topic_lost(
                    name,
                    &format!("was deleted and made again (its id is {}, not {})", facts.id, pin.id),
                ))
            }
            (Some(Seen::Present(facts)), _) => Ok(*facts),
            (Some(Seen::Missing), Some(_)) => Err(Failure::internal_topic_lost(name, "was deleted")),
            (Some(Seen::Missing), None) => {
                let message =
                    format!("the topic {name} does not exist; create it, and the task goes on by itself");
                Err(Failure::Park(problem(reason::TOPIC_MISSING, message)))
            }
            (Some(Seen::Unknown(cause)), _) => {
                Err(Failure::unavailable(format_args!("topic {name}: {cause}")))
            }
            (None, _) => Err(Failure::unavailable(format_args!("topic {name} has not been described"))),
        }
    }
}
