//! The effects on one task or global store.

use std::{mem, sync::Arc};

use parking_lot::Mutex;
use weir_engine::{Store, Task};
use weir_plan::report::TaskState;
use weir_supervisor::{Event, Failure, Files, Inspection, Launch, TaskEffect, Unit};

use super::Running;
use crate::{
    clock::now_ms,
    restore::{self, Preparation, RestoreJob, StartingPoint},
    running::RunningTask,
    session::{Answer, clients::JobResult, present, units::Held},
    status::TaskView,
    store::StateStore,
    worker,
};

impl Running {
    pub fn carry_out_for_task(&mut self, effect: TaskEffect) -> Answer {
        let clients = self.clients.clone();
        match effect {
            TaskEffect::Show { task, grant, inputs, rebuilt } => {
                let view = self.units.views.entry(task.clone()).or_insert_with(|| TaskView::new(task.clone()));
                view.assign(grant, &inputs, rebuilt);
                clients.topology.status.show(task, view.clone());
            }
            TaskEffect::ShowState(task, state, problem) => {
                self.units.views.get(&task).into_iter().for_each(|view| view.set_state(state, problem.clone()));
            }
            TaskEffect::Hide(task) => {
                self.units.views.remove(&task);
                clients.topology.status.hide(&task);
            }
            TaskEffect::Prepare { attempt, source, last_failure } => {
                let (unit, (writer, permit)) = (attempt.unit.clone(), self.threads.committer.changelog_writer());
                self.units.held.insert(unit.clone(), Held::new(attempt.clone(), Some(source.binding.clone()), Some(permit)));
                let (reader, program) = (clients.changelog_reader(source), self.plan.program.clone());
                let preparation = Preparation { reader, program, unit, last_failure, writer };
                self.threads.openers.run(move || drop(clients.results.send(JobResult::Prepared(attempt, preparation.run()))));
            }
            TaskEffect::Inspect(Inspection { attempt, task, stores, source, may_restore }) => {
                self.units.held.insert(attempt.unit.clone(), Held::new(attempt.clone(), None, None));
                let (topology, program) = (clients.topology.clone(), self.plan.program.clone());
                let reader = source.map(|source| clients.changelog_reader(source));
                let inspection = restore::Inspection { topology, program, task, stores, reader, may_restore };
                self.threads.openers.run(move || drop(clients.results.send(JobResult::Inspected(attempt, inspection.run()))));
            }
            TaskEffect::Restore { attempt, worker, follows, proves_disk } => {
                let (view, held) = (self.units.view(&attempt.unit), present(self.units.of(&attempt))?);
                // A restore for readers leaves the task's status alone.
                let (view, partitions) = (view.filter(|_| held.inspected.is_none()), mem::take(&mut held.partitions));
                held.restorer = Some(worker);
                let job = RestoreJob::new(attempt, partitions, follows, proves_disk, view);
                self.threads.restorers[worker].send(restore::Command::Add(job));
            }
            TaskEffect::Launch(launch) => {
                return Ok(self.launch(&launch).err().map(|failure| Event::Failed(launch.attempt, failure)));
            }
            TaskEffect::Detach(unit) => return Ok(self.detach(&unit)),
            TaskEffect::Close(unit, files) => self.threads.openers.run(move || {
                let topology = &clients.topology;
                topology.state_dir.unit_path(&unit).iter().for_each(|dir| topology.process.stores.close_within(dir));
                let removes = match files {
                    Files::Keep => false,
                    Files::Remove => true,
                    Files::RemoveIfReplaceable(source) => clients.changelog_reader(source).prove_replaceable().is_ok(),
                };
                match removes.then(|| topology.state_dir.remove(&unit)) {
                    Some(Ok(())) => tracing::info!(task = %unit, "removed the files of a task that has left"),
                    Some(Err(error)) => tracing::warn!(task = %unit, %error, "cannot remove the files of a task that has left"),
                    None => {}
                }
                let _ = clients.events.send(Event::Closed(unit));
            }),
        }
        Ok(None)
    }

    fn launch(
        &mut self,
        Launch { attempt, task: id, binding, worker, suspicion }: &Launch,
    ) -> Result<(), Failure> {
        let readable = |store: &Arc<StateStore>| store.clone() as Arc<dyn Store>;
        let global =
            |name: &String| self.units.held.get(&Unit::Global(name.clone()))?.stores.first().map(readable);
        let globals = binding.globals().iter().map(global).collect::<Option<_>>().ok_or(Failure::Recheck)?;
        let (processing, view) =
            binding.processing.clone().zip(self.units.view(&attempt.unit)).ok_or(Failure::Recheck)?;
        let held = self.units.of(attempt).ok_or(Failure::Recheck)?;
        let StartingPoint { positions, ranges, opening, .. } = mem::take(&mut held.start);
        let starts =
            positions.iter().map(|position| position.as_ref().map(|position| position.offset)).collect();
        let (program, stores) = (self.plan.program.clone(), held.stores.iter().map(readable).collect());
        let partitions = |topic: &str| self.plan.deployment.pins.get(topic).map_or(1, |pin| pin.partitions);
        let mut engine =
            Task::new(program.clone(), id.clone(), stores, globals, positions, &partitions, now_ms())?;
        engine.set_queries(&self.queries.set);
        view.forget_queries();
        view.set_state(TaskState::Running, suspicion.clone());
        let task = Arc::new(RunningTask {
            id: id.clone(),
            attempt: attempt.clone(),
            program,
            processing,
            starts,
            stores: binding.stores.iter().cloned().zip(held.stores.iter().cloned()).collect(),
            view,
            engine: Mutex::new(engine),
            marks: Mutex::default(),
            ranges: Mutex::new(ranges),
            suspect: suspicion.is_some().into(),
            committing: false.into(),
        });
        tracing::info!(task = %id, "running");
        self.threads.committer.add(task.clone(), opening);
        self.threads.progress.add(&task);
        self.threads.workers[*worker].send(worker::Command::Add(task.clone()));
        (held.restorer, held.running, held.is_suspect) = (None, Some((task, *worker)), suspicion.is_some());
        Ok(())
    }

    /// Readers lose it first: that must come before its release. Dropping its permit waits for a batch that is under way.
    fn detach(&mut self, unit: &Unit) -> Option<Event> {
        self.clients.topology.catalog.withdraw(unit);
        let mut held = self.units.held.remove(unit)?;
        if let Some(restorer) = held.restorer {
            self.threads.restorers[restorer].call(|done| restore::Command::Remove(unit.clone(), done));
        }
        if let Some((task, worker)) = &held.running {
            self.threads.workers[*worker].call(|done| worker::Command::Remove(task.id.clone(), done));
        }
        held.cleared_suspect().map(Event::SuspectCleared)
    }
}
