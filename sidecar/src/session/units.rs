//! What the session holds for each task and global store: its status, its stores, and the thread that has it.

use std::{collections::BTreeMap, sync::Arc};

use weir_engine::Task;
use weir_plan::{TaskId, TopicPartition, TopicRef, TopicRole, report::TaskState};
use weir_supervisor::{Attempt, Event, LocalCopy, Offsets, StoreBinding, TaskBinding, Unit, task_inputs};

use super::{plan::LoadedPlan, snapshot::PartitionOffsets};
use crate::{
    catalog::{HeldStore, LastCommit, Role, UnitStores},
    changelog_writer::WritePermit,
    clock::now_ms,
    restore::{Inspected, InspectedStore, PartitionRestore, Prepared, StartingPoint},
    running::RunningTask,
    status::TaskView,
    store::StateStore,
};

#[derive(Default)]
pub struct Units {
    pub views: BTreeMap<TaskId, TaskView>,
    /// From a unit's `Prepare` or `Inspect` until it is detached.
    pub held: BTreeMap<Unit, Held>,
}

pub struct Held {
    pub attempt: Attempt,
    /// Absent for an inspection.
    pub binding: Option<Arc<TaskBinding>>,
    /// While it is being prepared.
    pub permit: Option<WritePermit>,
    pub stores: Vec<Arc<StateStore>>,
    /// Until a restorer takes them.
    pub partitions: Vec<PartitionRestore>,
    /// Until it is launched.
    pub start: StartingPoint,
    pub inspected: Option<(Vec<InspectedStore>, Arc<LastCommit>)>,
    pub restorer: Option<usize>,
    /// With its worker.
    pub running: Option<(Arc<RunningTask>, usize)>,
    /// As far as the supervisor knows.
    pub is_suspect: bool,
}

impl Held {
    pub fn new(attempt: Attempt, binding: Option<Arc<TaskBinding>>, permit: Option<WritePermit>) -> Self {
        Self {
            attempt,
            binding,
            permit,
            stores: Vec::new(),
            partitions: Vec::new(),
            start: StartingPoint::default(),
            inspected: None,
            restorer: None,
            running: None,
            is_suspect: false,
        }
    }

    /// Gives its id once, when it is no longer a suspect.
    pub fn cleared_suspect(&mut self) -> Option<TaskId> {
        let (task, _) = self.running.as_ref().filter(|_| self.is_suspect)?;
        task.clear_suspicion_if_idle(now_ms());
        self.is_suspect = task.is_suspect();
        (!self.is_suspect).then(|| task.id.clone())
    }
}

impl Units {
    pub fn view(&self, unit: &Unit) -> Option<TaskView> {
        self.views.get(unit.task()?).cloned()
    }

    /// Unless the attempt is over.
    pub fn of(&mut self, attempt: &Attempt) -> Option<&mut Held> {
        self.held.get_mut(&attempt.unit).filter(|held| held.attempt == *attempt)
    }

    /// A restorer drops an inspection when it is done, so detaching that need not wait for the restorer.
    pub fn restored(&mut self, attempt: &Attempt) {
        if let Some(held) = self.of(attempt).filter(|held| held.inspected.is_some()) {
            held.restorer = None;
        }
    }

    pub fn running(&self) -> impl Iterator<Item = &Arc<RunningTask>> {
        self.held.values().filter_map(|held| Some(&held.running.as_ref()?.0))
    }

    pub fn keep_prepared(&mut self, attempt: &Attempt, prepared: Prepared) -> weir_supervisor::Prepared {
        let Prepared { stores, partitions, mut start, rebuilt } = prepared;
        let (view, damage) = (self.view(&attempt.unit), start.damage.take());
        if let Some(held) = self.of(attempt) {
            if let Some((view, binding)) = view.zip(held.binding.as_ref()) {
                for (input, position) in
                    binding.processing.iter().flat_map(|it| it.inputs.iter().zip(&start.positions))
                {
                    input
                        .iter()
                        .zip(position)
                        .for_each(|(input, position)| view.set_committed(input, position.offset));
                }
                let mut report = view.lock();
                report.rebuilt = rebuilt.clone().or(report.rebuilt.take());
                report.losses =
                    binding.processing.is_some().then(|| Task::losses_at(start.positions.iter().flatten()));
            }
            (held.permit, held.stores, held.partitions, held.start) = (None, stores, partitions, start);
        }
        weir_supervisor::Prepared { rebuilt, damage }
    }

    pub fn keep_inspected(
        &mut self,
        attempt: Attempt,
        found: Inspected,
        plan: &LoadedPlan,
        group: String,
    ) -> Event {
        let Inspected { stores, partitions, committed, is_incomplete } = found;
        let needs_restore = !partitions.is_empty();
        if let Some((task, held)) = attempt.unit.task().zip(self.of(&attempt)) {
            let last_commit = LastCommit::new(group, task_inputs(&plan.deployment, task), committed);
            (held.inspected, held.partitions) = (Some((stores, last_commit.into())), partitions);
        }
        Event::Inspected { attempt, needs_restore, is_incomplete }
    }

    pub fn cleared_suspects(&mut self) -> Vec<TaskId> {
        self.held.values_mut().filter_map(Held::cleared_suspect).collect()
    }

    /// What no thread reports: a flush fails on one that knows no task, and readers and the committer only leave a flag.
    pub fn observe(&mut self) -> Vec<Event> {
        let mut events: Vec<_> = self.cleared_suspects().into_iter().map(Event::SuspectCleared).collect();
        for Held { attempt, stores, inspected, .. } in self.held.values() {
            let failure = stores.iter().find_map(|store| store.failure());
            events.extend(failure.map(|error| Event::Failed(attempt.clone(), error.into())));
            let outdated = inspected.as_ref().filter(|(_, commit)| commit.is_superseded());
            events.extend(outdated.map(|_| Event::InspectionOutdated(attempt.clone())));
        }
        events
    }

    /// Repartition records and expired changelog records that this pod has committed past. It never purges on another's word.
    pub fn purgeable(&self, plan: &LoadedPlan) -> PartitionOffsets {
        let is_repartition = |topic: &str| {
            plan.deployment
                .plan
                .topics
                .iter()
                .any(|it| it.topic.name == topic && it.role == TopicRole::Repartition)
        };
        let mut purge = PartitionOffsets::from_iter(self.running().flat_map(|task| task.changelog_heads()));
        for report in self.running().map(|task| task.view.lock()).filter(|it| it.state == TaskState::Running)
        {
            for input in report.topic_partitions.iter().filter(|input| is_repartition(&input.topic)) {
                purge.extend(
                    input.committed_offset.map(|at| (TopicPartition::new(&input.topic, input.partition), at)),
                );
            }
        }
        purge
    }

    /// The running tasks whose changelogs start later than their state needs.
    pub fn trimmed(&self, starts: &PartitionOffsets) -> Vec<TaskId> {
        let is_trimmed = |task: &&Arc<RunningTask>| {
            task.changelogs()
                .iter()
                .any(|(_, log, range)| starts.get(log).is_some_and(|start| range.lacks_head(*start)))
        };
        self.running().filter(is_trimmed).map(|task| task.id.clone()).collect()
    }

    pub fn show_ends(&self, plan: &LoadedPlan, ends: &PartitionOffsets) {
        for (task, view) in &self.views {
            let inputs = task_inputs(&plan.deployment, task);
            inputs
                .iter()
                .filter_map(|input| ends.get_key_value(input))
                .for_each(|(input, end)| view.set_end(input, *end));
        }
    }

    /// A standby has no engine, so it goes by the clocks that the owner has committed.
    pub fn expire_standbys(&self, plan: &LoadedPlan, committed: &Offsets) {
        for (unit, Held { binding, stores, .. }) in &self.held {
            let expires =
                binding.as_ref().is_some_and(|it| it.processing.is_none() && it.has_expiring_store());
            let Some(task) = unit.task().filter(|_| expires) else { continue };
            let inputs = task_inputs(&plan.deployment, task);
            let metadata = inputs.iter().filter_map(|input| Some(committed.get(input)?.metadata.as_str()));
            let times = plan.program.expiry_times(&task.subtopology_id(), metadata);
            stores.iter().zip(times).for_each(|(store, time)| store.set_stream_time(time));
        }
    }

    pub fn for_readers(&self, unit: &Unit, copy: LocalCopy, plan: &LoadedPlan) -> UnitStores {
        let held = self.held.get(unit);
        let LocalCopy::Inspected { why, is_restoring } = copy else {
            let stores = held
                .into_iter()
                .flat_map(|held| held.binding.iter().flat_map(|it| &it.stores).zip(&held.stores));
            let held = |(store, files): (&StoreBinding, _)| HeldStore {
                name: store.name.clone(),
                topic_id: Some(store.topic_id),
                files: Arc::downgrade(files),
                role: if copy == LocalCopy::Owner { Role::Owner } else { Role::Follower },
            };
            return UnitStores { stores: stores.map(held).collect(), lack: None };
        };
        let inspected = held.into_iter().flat_map(|held| &held.inspected);
        let stores = inspected.flat_map(|(stores, commit)| stores.iter().map(move |store| (store, commit)));
        let stores =
            stores.filter(|(store, _)| !(store.is_current && is_restoring)).map(|(store, commit)| {
                HeldStore {
                    name: store.plan.name.clone(),
                    // The inspection has checked the files against the pin. The topic itself may be gone.
                    topic_id: plan
                        .topics
                        .present(&TopicRef::local(&store.plan.changelog))
                        .map(|topic| topic.id),
                    files: Arc::downgrade(&store.files),
                    role: if store.is_current {
                        Role::Stopped(commit.clone())
                    } else {
                        Role::Unproven(why.clone())
                    },
                }
            });
        UnitStores { stores: stores.collect(), lack: Some(why) }
    }
}
