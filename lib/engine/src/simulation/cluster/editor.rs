//! Plays the operator's part in a simulated cluster: takes it from plan to plan, one step at a time.

use std::sync::Arc;

use weir_crds::app::StreamAppSpec;
use weir_plan::edit::{self, Edit, History, OffsetSnapshot, PartitionOffsets, Progress, ResetRequest};
use weir_plan::{Drain, Plan, PlanError, TopicOffsets};

use super::Cluster;
use crate::{Environment, Position, Program, TaskError};

pub(crate) struct Editor {
    pub cluster: Cluster,
    spec: StreamAppSpec,
    /// The stores of a reset that is not done.
    request: ResetRequest,
    history: History,
    revision: u64,
}

impl Editor {
    pub fn new(cluster: Cluster, spec: StreamAppSpec) -> Self {
        Self { cluster, spec, request: ResetRequest::default(), history: History::default(), revision: 0 }
    }

    /// If the edit is refused, the last one stands.
    pub fn apply(&mut self, spec: StreamAppSpec, recompute: &[&str]) -> Result<(), PlanError> {
        let request = ResetRequest {
            stores: recompute.iter().map(ToString::to_string).collect(),
            ..ResetRequest::default()
        };
        Edit::between(self.running(), &self.compile(&spec)?, &self.history, &request)?;
        (self.spec, self.request) = (spec, request);
        self.steer();
        Ok(())
    }

    /// The inputs get this many partitions, and a reset clears the state.
    pub fn grow_and_clear(&mut self, partitions: u32, append: impl FnOnce(&mut Cluster)) {
        let (running, cluster) = (self.cluster.program.clone(), &mut self.cluster);
        cluster.logs.retain(|topic, _| running.plan().channels().all(|channel| channel.topic != *topic));
        cluster.logs.values_mut().for_each(|logs| logs.resize(partitions as usize, Vec::new()));
        (cluster.partitions, cluster.stores, cluster.committed) =
            (partitions, Default::default(), Default::default());
        append(cluster);
        let ends = |(topic, logs): (&String, &Vec<Vec<_>>)| {
            (topic.clone(), logs.iter().map(|log| log.len() as i64).collect())
        };
        let until: TopicOffsets = cluster.logs.iter().map(ends).collect();
        let id = &running.plan().application_id;
        let mut plan =
            weir_plan::compile_gathering(&self.spec, id, &until.keys().cloned().collect()).unwrap();
        edit::merge_partitions(&Plan::default(), &mut plan, &until).unwrap();
        self.deploy(&plan, true);
    }

    /// Starts every task anew.
    pub fn restart(&mut self) {
        self.deploy(&self.running().clone(), true);
    }

    pub fn progress(&self) -> Option<Progress> {
        edit::progress(self.running(), &self.snapshot())
    }

    /// Lets the tasks and the operator do a little.
    pub fn step(&mut self) -> Result<(), TaskError> {
        self.cluster.step_at_random()?;
        self.steer();
        Ok(())
    }

    /// Runs until the edit is done and every input is idle.
    pub fn finish(&mut self) -> Result<(), TaskError> {
        while self.cluster.step_at_random()? | self.steer() || self.cluster.step_all()? || self.steer() {}
        assert_eq!(self.progress(), None, "the edit is stuck");
        self.cluster.finish()
    }

    fn running(&self) -> &Plan {
        self.cluster.program.plan()
    }

    fn compile(&self, spec: &StreamAppSpec) -> Result<Plan, PlanError> {
        weir_plan::compile(spec, &self.running().application_id, Some(self.running()))
    }

    fn snapshot(&self) -> OffsetSnapshot {
        let seen = |topic: &String, (partition, log): (u32, &Vec<_>)| {
            let at = self.cluster.committed.get(&(topic.clone(), partition)).cloned().unwrap_or_default();
            PartitionOffsets::new(at.offset, &at.metadata, log.len() as i64)
        };
        let logs = self.cluster.logs.iter();
        OffsetSnapshot(
            logs.map(|(topic, logs)| (topic.clone(), (0..).zip(logs).map(|it| seen(topic, it)).collect()))
                .collect(),
        )
    }

    /// Tells whether a new plan has come into force.
    fn steer(&mut self) -> bool {
        let (running, snapshot, number) = (self.running().clone(), self.snapshot(), self.revision + 1);
        let mut plan = self.compile(&self.spec).unwrap();
        if plan == running.without_orders() && self.request.stores.is_empty() {
            let next =
                edit::advance(&edit::draining(&running, &Drain::default(), &snapshot, number), &snapshot);
            return self.deploy(&next, edit::ends_merge(&running, &next));
        }
        let edit = Edit::between(&running, &plan, &self.history, &self.request).unwrap();
        if !edit.drain.is_empty() {
            let mut next = edit::draining(&running, &edit.drain, &snapshot, number);
            edit::take_error_actions(&mut next, &plan);
            if next != running || !edit::is_drained(&running, &snapshot) {
                return self.deploy(&next, false);
            }
        }
        let read = self.move_offsets(&edit, &plan);
        edit.order(&running, &mut plan, number, &read);
        edit::merge_partitions(&running, &mut plan, &TopicOffsets::new()).unwrap();
        self.history.note_edit(&running, &plan, &edit.drain);
        let is_reset = !std::mem::take(&mut self.request).stores.is_empty();
        self.deploy(&plan, edit.needs_stop || is_reset)
    }

    /// Returns how far the inputs of the cleared stores had been read.
    fn move_offsets(&mut self, edit: &Edit, plan: &Plan) -> TopicOffsets {
        let (Cluster { logs, committed, stores, .. }, cleared) = (&mut self.cluster, &edit.cleared);
        stores.retain(|(name, _), _| !cleared.stores.contains(name));
        let is_kept =
            |name: &str| plan.stores().any(|store| store.name == name) && !cleared.stores.contains(name);
        let mut read = TopicOffsets::new();
        for ((topic, partition), Position { offset, metadata }) in committed {
            if cleared.reaches_reader_of(plan, topic) {
                *metadata = edit::forget_clocks(metadata, is_kept);
            }
            if cleared.inputs.contains(topic) {
                read.entry(topic.clone()).or_default().push(std::mem::take(offset));
            } else if edit.superseded.contains(topic) || cleared.repartitions.contains(topic) {
                *offset = logs[topic][*partition as usize].len() as i64;
            }
        }
        read
    }

    fn deploy(&mut self, plan: &Plan, stops: bool) -> bool {
        if plan == self.running() && !stops {
            return false;
        }
        self.revision += 1;
        self.cluster.members.retain(|_| !stops);
        // A plan reaches the engine through a topic.
        let plan = serde_json::from_str(&serde_json::to_string(plan).unwrap()).unwrap();
        self.cluster.put_in_force(Arc::new(Program::new(&plan, Environment::default()).unwrap())).unwrap();
        true
    }
}
