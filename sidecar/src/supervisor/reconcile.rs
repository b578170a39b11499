//! Brings the slots in line with the control topic: first what has to stop, then what has to start.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use weir_kafka::{Producer, ProducerOptions, control::with_bytes};
use weir_plan::{
    TaskId,
    control::{ControlRecord, Duty, GrantNumber, duty},
    report::reason,
};

use super::{
    End,
    session::Session,
    slot::{Phase, Slot},
};
use crate::{blueprint, commit::Farewell, failure::problem, state_dir::Unit, status::TaskView};

impl Session<'_> {
    pub fn reconcile(&mut self) -> Result<(), End> {
        let mut duties = self.duties();
        if duties.values().any(|duty| *duty == Duty::Abandon) {
            return Err(End::Failed(problem(
                reason::STARTING,
                "this pod was fenced, and a task of its has moved on",
            )));
        }
        let revoked = duties.iter().filter_map(|(unit, duty)| match (unit, duty) {
            (Unit::Task(task), Duty::Release(grant)) => Some((task.clone(), *grant)),
            _ => None,
        });
        let revoked: BTreeMap<_, _> = revoked.collect();
        if !revoked.is_empty() {
            self.release(&revoked)?;
            duties = self.duties();
        }
        for (unit, duty) in duties {
            match duty {
                Duty::Run(grant) => self.keep(&unit, Some(grant))?,
                Duty::Standby => self.keep(&unit, None)?,
                Duty::None | Duty::Release(_) | Duty::Abandon => self.dismiss(&unit)?,
            }
        }
        self.start_due();
        self.open_stopped();
        Ok(())
    }

    /// For every unit that has a slot or should have one.
    fn duties(&self) -> BTreeMap<Unit, Duty> {
        let plan = &self.basis.deployment.plan;
        let mut duties: BTreeMap<_, _> = self.slots.keys().map(|unit| (unit.clone(), Duty::None)).collect();
        duties.extend(plan.globals.iter().map(|store| (Unit::Global(store.name.clone()), Duty::Standby)));
        for (task, assignment) in &self.control.assignments {
            let unit = Unit::Task(task.clone());
            let has_state = || {
                plan.subtopology(&task.subtopology_id())
                    .is_some_and(|subtopology| !subtopology.stores.is_empty())
            };
            match duty(
                Some(assignment),
                self.process.ordinal,
                self.slots.get(&unit).and_then(|slot| slot.grant),
            ) {
                Duty::None => {}
                Duty::Standby if !has_state() => {}
                duty => drop(duties.insert(unit, duty)),
            }
        }
        duties
    }

    /// A release follows a transaction that holds the task's offsets. An empty one would never reach
    /// the broker, and a fenced twin of this pod could then release what the live one runs.
    fn release(&mut self, revoked: &BTreeMap<TaskId, GrantNumber>) -> Result<(), End> {
        let (mut farewell, mut proven) = (Farewell::default(), Vec::new());
        for task in revoked.keys() {
            let unit = Unit::Task(task.clone());
            if self.detach(&unit) {
                farewell.commit.push(task.clone());
                continue;
            }
            // If another owner has moved these offsets, this pod was fenced before, and cannot commit them.
            let inputs: Vec<_> =
                blueprint::inputs(&self.basis.deployment, task).into_iter().flatten().collect();
            let offsets = self.clusters.own.committed_offsets(&self.process.names().group(), &inputs)?;
            if !offsets.is_empty() {
                farewell.offsets.extend(offsets);
                proven.push(task.clone());
            }
        }
        self.releaser()?;
        proven.extend(self.crew.committer.finish(farewell)?);

        // The operator fences for the tasks that could prove nothing.
        let topic = self.process.names().control_topic();
        let releaser = self.releaser()?;
        let topic = releaser.destination(&topic)?;
        for (task, grant) in revoked.iter().filter(|(task, _)| proven.contains(task)) {
            with_bytes(&ControlRecord::Release { task: task.clone(), grant: *grant }, |record| {
                releaser.send(topic, record)
            })?;
            tracing::info!(%task, grant = grant.0, "released");
        }
        releaser.flush()?;
        self.process.metrics.releases.inc_by(proven.len() as u64);
        for task in revoked.keys() {
            if let Some(slot) = self.slots.get_mut(&Unit::Task(task.clone())) {
                (slot.grant, slot.bound_to) = (None, u64::MAX);
            }
        }
        Ok(())
    }

    /// Made ahead of the commit, so that it connects meanwhile.
    fn releaser(&mut self) -> Result<&mut Producer, End> {
        let mut releaser = match self.releaser.take() {
            Some(releaser) => releaser,
            None => {
                let options = ProducerOptions {
                    timeout: self.process.settings.timers.call_timeout(),
                    ..Default::default()
                };
                Producer::without_idempotence(
                    &self.connections.own,
                    &self.process.transactional_id(),
                    options,
                )?
            }
        };
        releaser.destination(&self.process.names().control_topic())?;
        Ok(self.releaser.insert(releaser))
    }

    /// Makes sure that the unit has a slot for this grant, on the topics as they are now.
    fn keep(&mut self, unit: &Unit, grant: Option<GrantNumber>) -> Result<(), End> {
        if self.slots.get(unit).is_some_and(|slot| (slot.grant, slot.bound_to) == (grant, self.basis_number))
        {
            return Ok(());
        }
        let blueprint = self.basis.binder().bind(unit, grant.is_some()).map(Arc::new);
        if let Some(slot) =
            self.slots.get_mut(unit).filter(|slot| slot.grant == grant && slot.blueprint == blueprint)
        {
            slot.bound_to = self.basis_number;
            return Ok(());
        }
        // With a topic gone or changed, what the task has not committed is better dropped.
        self.stop(unit, blueprint.is_ok())?;
        let old = self.slots.remove(unit);
        let view = match unit {
            Unit::Task(task) => Some(self.view(task, grant, old.and_then(|old| old.view))),
            Unit::Global(_) => None,
        };
        let slot = Slot {
            grant,
            bound_to: self.basis_number,
            phase: if blueprint.is_ok() { Phase::Waiting(Instant::now()) } else { Phase::Halted },
            blueprint,
            ticket: None,
            stores: Vec::new(),
            readable: None,
            lane: self.quietest_lane(grant.is_some()),
            view,
            failures: 0,
            last_failure: None,
        };
        match &slot.blueprint {
            Ok(_) => slot.show_starting(),
            Err(failure) => {
                failure.log(unit);
                slot.show_failure(failure);
            }
        }
        self.slots.insert(unit.clone(), slot);
        Ok(())
    }

    fn view(&self, task: &TaskId, grant: Option<GrantNumber>, old: Option<TaskView>) -> TaskView {
        let view = old.unwrap_or_else(|| TaskView::new(task.clone()));
        let inputs = grant.map(|_| blueprint::inputs(&self.basis.deployment, task)).unwrap_or_default();
        view.set_inputs(inputs.iter().flatten());
        let mut report = view.lock();
        (report.grant, report.restore, report.rebuilt) =
            (grant, None, self.memory.rebuilt.get(task).cloned());
        report.losses.take_if(|_| grant.is_none());
        drop(report);
        self.process.status.show(task.clone(), view.clone());
        view
    }

    fn quietest_lane(&self, active: bool) -> usize {
        let load = |lane: &usize| {
            self.slots.values().filter(|slot| slot.lane == *lane && slot.grant.is_some() == active).count()
        };
        (0..self.crew.workers.len()).min_by_key(load).unwrap_or(0)
    }

    /// A task's files stay for a while, in case it comes back. A global store's go with its step.
    fn dismiss(&mut self, unit: &Unit) -> Result<(), End> {
        self.stop(unit, false)?;
        if !self.busy.contains(unit) {
            self.slots.remove(unit);
            self.close(unit, matches!(unit, Unit::Global(_)));
        }
        if let Unit::Task(task) = unit {
            self.process.status.hide(task);
            self.memory.suspects.remove(task);
            self.tidied = None;
        }
        Ok(())
    }
}
