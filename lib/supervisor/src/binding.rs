//! Binds a task to the topics as they are now, or says why it must not run on them.

use std::{collections::BTreeMap, sync::Arc};

use weir_engine::Position;
use weir_plan::{
    CommittedOffset, StoreKind, StorePlan, SubTopology, TaskId, TaskTiming, Timing, TopicId, TopicPartition,
    TopicRef, TopicRole, control::Deployment, report::Reason,
};

use crate::{
    failure::{Failure, problem},
    topics::{TopicInfo, TopicMetadata, TopicState},
    unit::Unit,
};

pub type Offsets = BTreeMap<TopicPartition, CommittedOffset>;

/// A unit is started again whenever its binding changes.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskBinding {
    pub stores: Vec<StoreBinding>,
    /// Absent for a standby and for a global store, which only follow their changelogs.
    pub processing: Option<Processing>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Processing {
    pub subtopology: SubTopology,
    /// It depends on the other sub-topologies too.
    pub timing: TaskTiming,
    /// As `SubTopology::inputs` gives them; `None` where the topic lacks that partition.
    pub inputs: Vec<Option<TopicPartition>>,
    pub outputs: BTreeMap<TopicRef, TopicInfo>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreBinding {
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

/// Where to find a unit's changelogs, and the offsets that say what those must hold.
#[derive(Clone, Debug, PartialEq)]
pub struct RestoreSource {
    pub binding: Arc<TaskBinding>,
    /// Of the task, also for a standby.
    pub inputs: Vec<TopicPartition>,
    /// An edit has taken them away, and their offsets may still have the last word on a changelog.
    pub past_inputs: Vec<TopicPartition>,
}

/// The deployment in force, and the topics that it meets.
pub(crate) struct ActivePlan {
    pub deployment: Arc<Deployment>,
    pub topics: Arc<TopicMetadata>,
    /// Rises whenever either is replaced.
    pub number: u64,
    timing: Timing,
}

impl TaskBinding {
    /// The names of the global stores that it reads.
    pub fn globals(&self) -> &[String] {
        self.processing.as_ref().map_or(&[], |processing| &processing.subtopology.globals)
    }

    pub fn has_expiring_store(&self) -> bool {
        self.stores.iter().any(|store| store.kind.retention().is_some())
    }

    /// Where each input goes on. Starting offsets are committed before the first grant, so one that is missing was lost.
    pub fn positions(&self, committed: &Offsets, group: &str) -> Result<Vec<Option<Position>>, Failure> {
        let position = |input: &TopicPartition| match committed.get(input).cloned() {
            Some(CommittedOffset { offset, metadata }) => Ok(Position { offset, metadata }),
            None => Err(Failure::offsets_lost(format_args!(
                "the committed offset of {input} is missing from group {group}"
            ))),
        };
        let inputs = self.processing.iter().flat_map(|processing| &processing.inputs);
        inputs.map(|input| input.as_ref().map(position).transpose()).collect()
    }
}

/// The partitions that the task reads.
pub fn task_inputs(deployment: &Deployment, task: &TaskId) -> Vec<TopicPartition> {
    inputs(deployment, task).into_iter().flatten().collect()
}

/// The partitions whose starting offsets the deployment has committed.
fn inputs(deployment: &Deployment, task: &TaskId) -> Vec<Option<TopicPartition>> {
    // While one task reads all partitions, no other may read them or commit their offsets.
    let has_inputs = |part: &&SubTopology| part.orders.merge_until.is_none() || task.partition == 0;
    let part = deployment.plan.subtopology(&task.subtopology_id()).filter(has_inputs);
    let input = |(topic, partition): (&str, u32)| {
        deployment.pins.get(topic).filter(|pin| partition < pin.partitions)?;
        Some(TopicPartition::new(topic, partition))
    };
    part.into_iter().flat_map(|part| part.inputs(task.partition)).map(input).collect()
}

impl ActivePlan {
    pub fn new(deployment: Arc<Deployment>, topics: TopicMetadata, number: u64) -> Self {
        Self { timing: deployment.plan.timing(), deployment, topics: topics.into(), number }
    }

    pub fn restore_source(&self, unit: &Unit, binding: Arc<TaskBinding>) -> RestoreSource {
        let (mut inputs, mut past_inputs) = (Vec::new(), Vec::new());
        if let Unit::Task(task) = unit {
            inputs = task_inputs(&self.deployment, task);
            let past = self.deployment.past_inputs_of(binding.stores.iter().map(|store| &store.name));
            past_inputs.extend(past.map(|topic| TopicPartition::new(topic, task.partition)));
        }
        RestoreSource { binding, inputs, past_inputs }
    }

    /// For a unit that does not run here. Absent if a changelog is gone, or is another topic by now.
    pub fn passive_source(&self, unit: &Unit) -> Option<RestoreSource> {
        Some(self.restore_source(unit, self.bind(unit, false).ok()?.into()))
    }

    pub fn bind(&self, unit: &Unit, active: bool) -> Result<TaskBinding, Failure> {
        let unplanned = || Failure::Park(problem(Reason::WaitingForPlan, format!("the plan has no {unit}")));
        match unit {
            Unit::Global(name) => {
                let store = self
                    .deployment
                    .plan
                    .globals
                    .iter()
                    .find(|store| store.name == *name)
                    .ok_or_else(unplanned)?;
                Ok(TaskBinding { stores: vec![self.store(store, None)?], processing: None })
            }
            Unit::Task(task) => {
                let subtopology =
                    self.deployment.plan.subtopology(&task.subtopology_id()).ok_or_else(unplanned)?;
                let stores = subtopology
                    .stores
                    .iter()
                    .map(|store| self.store(store, Some(task.partition)))
                    .collect::<Result<_, _>>()?;
                Ok(TaskBinding {
                    stores,
                    processing: active.then(|| self.processing(subtopology, task)).transpose()?,
                })
            }
        }
    }

    fn store(&self, store: &StorePlan, partition: Option<u32>) -> Result<StoreBinding, Failure> {
        let topic = self.topic(&TopicRef::local(&store.changelog))?;
        let is_logged = !store.changelog_is_source && partition.is_some();
        if !is_logged && (topic.expires || topic.tombstone_life_ms.is_none()) {
            let message = format!(
                "the table {} is restored from its topic {}, from which the broker could delete rows; set that topic's \
                 cleanup.policy to compact, and the task goes on by itself",
                store.name, store.changelog
            );
            return Err(Failure::Park(problem(Reason::TableNotCompacted, message)));
        }
        let partitions =
            (0..topic.partitions).filter(|index| partition.is_none_or(|partition| *index == partition));
        Ok(StoreBinding {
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

    fn processing(&self, subtopology: &SubTopology, task: &TaskId) -> Result<Processing, Failure> {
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
        Ok(Processing {
            subtopology: subtopology.clone(),
            timing,
            inputs: inputs(&self.deployment, task),
            outputs,
        })
    }

    /// An internal topic is made once. Another of its name is not it: counts would restart from zero.
    fn topic(&self, topic: &TopicRef) -> Result<TopicInfo, Failure> {
        let is_internal = |role: &TopicRole| matches!(role, TopicRole::Changelog | TopicRole::Repartition);
        let internal = self
            .deployment
            .plan
            .topics
            .iter()
            .any(|planned| planned.topic == *topic && is_internal(&planned.role));
        let (name, pin) = (&topic.name, self.deployment.pins.get(&topic.name).filter(|_| internal));
        match (self.topics.0.get(topic), pin) {
            (Some(TopicState::Present(info)), Some(pin)) if info.id != pin.id => {
                Err(Failure::internal_topic_lost(
                    name,
                    &format!("was deleted and made again (its id is {}, not {})", info.id, pin.id),
                ))
            }
            (Some(TopicState::Present(info)), _) => Ok(*info),
            (Some(TopicState::Missing), Some(_)) => Err(Failure::internal_topic_lost(name, "was deleted")),
            (Some(TopicState::Missing), None) => {
                let message =
                    format!("the topic {name} does not exist; create it, and the task goes on by itself");
                Err(Failure::Park(problem(Reason::TopicMissing, message)))
            }
            (Some(TopicState::Unknown(cause)), _) => {
                Err(Failure::unavailable(format_args!("topic {name}: {cause}")))
            }
            (None, _) => Err(Failure::unavailable(format_args!("topic {name} has not been described"))),
        }
    }
}
