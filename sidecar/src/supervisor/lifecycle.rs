//! One unit's way from waiting through its restore to running, and back.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use weir_engine::{Store, Task};
use weir_kafka::TopicPartition;
use weir_plan::{TaskId, report::TaskState};

use super::{
    End, Event, STEADY, Ticket,
    session::Session,
    slot::{Phase, Slot},
};
use crate::{
    blueprint::{self, Blueprint},
    clock::now_ms,
    commit::Farewell,
    failure::Failure,
    restore::{self, Job, Outset, Preparation, Prepared, Sources},
    running::RunningTask,
    state_dir::Unit,
    worker,
};

impl Session<'_> {
    pub fn is_live(&self, ticket: &Ticket) -> bool {
        self.slots.get(&ticket.unit).is_some_and(|slot| slot.ticket.as_ref() == Some(ticket))
    }

    pub fn start_due(&mut self) {
        let now = Instant::now();
        let is_due = |(unit, slot): &(&Unit, &Slot)| {
            matches!(slot.phase, Phase::Waiting(until) if until <= now) && !self.busy.contains(unit)
        };
        let due: Vec<_> = self.slots.iter().filter(is_due).map(|(unit, _)| unit.clone()).collect();
        for unit in due {
            if self.may_start(&unit, now) {
                self.prepare(&unit);
            }
        }
    }

    /// An active task waits out its parking, and for the global stores that it reads.
    fn may_start(&self, unit: &Unit, now: Instant) -> bool {
        let (Unit::Task(task), Some(slot)) = (unit, self.slots.get(unit).filter(|slot| slot.grant.is_some()))
        else {
            return true;
        };
        if let Some(suspicion) =
            self.memory.suspects.get(task).filter(|suspicion| suspicion.parked_until > now)
        {
            slot.show(TaskState::Parked, Some(suspicion.problem.clone()));
            return false;
        }
        let mut globals =
            globals_of(slot).iter().filter_map(|name| self.slots.get(&Unit::Global(name.clone())));
        let Some(global) = globals.find(|global| !global.is_current()) else { return true };
        match (&global.blueprint, &global.last_failure) {
            (Err(failure), _) => slot.show_failure(failure),
            (_, Some((_, failure))) if global.is_stopped() => slot.show_failure(failure),
            _ => slot.show_starting(),
        }
        false
    }

    pub fn sources(&self, unit: &Unit, blueprint: Arc<Blueprint>) -> Sources {
        let (deployment, mut inputs, mut past_inputs) = (&self.basis.deployment, Vec::new(), Vec::new());
        if let Unit::Task(task) = unit {
            inputs.extend(blueprint::inputs(deployment, task).into_iter().flatten());
            let past = deployment.past_inputs_of(blueprint.stores.iter().map(|store| &store.name));
            past_inputs.extend(past.map(|topic| TopicPartition::new(topic, task.partition)));
        }
        let (admin, settings) = (self.clusters.own.clone(), self.connections.own.clone());
        Sources { process: self.process.clone(), admin, settings, blueprint, inputs, past_inputs }
    }

    fn prepare(&mut self, unit: &Unit) {
        self.close_to_readers(unit);
        let Some(slot) = self.slots.get_mut(unit) else { return };
        let Ok(blueprint) = slot.blueprint.clone() else { return };
        self.tickets += 1;
        let ticket = Ticket { unit: unit.clone(), number: self.tickets };
        let (scribe, _permit) = self.crew.committer.scribe();
        (slot.phase, slot.ticket) = (Phase::Preparing { _permit }, Some(ticket.clone()));
        self.busy.insert(unit.clone());
        let preparation = Preparation {
            last_failure: slot.last_failure.as_ref().map(|(_, failure)| failure.clone()),
            sources: self.sources(unit, blueprint),
            program: self.basis.program.clone(),
            unit: unit.clone(),
            scribe,
        };
        let events = self.crew.sender.clone();
        self.crew.openers.run(move || drop(events.send(Event::Prepared(ticket, preparation.run()))));
    }

    pub fn prepared(&mut self, ticket: &Ticket, prepared: Result<Prepared, Failure>) -> Result<(), End> {
        self.busy.remove(&ticket.unit);
        self.tidied = None;
        let Some(slot) = self.slots.get_mut(&ticket.unit).filter(|slot| slot.ticket.as_ref() == Some(ticket))
        else {
            return Ok(());
        };
        let Prepared { stores, feeds, outset, rebuilt } = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => return self.fail(&ticket.unit, failure),
        };
        if let (Unit::Task(task), Some(view), Some(why)) = (&ticket.unit, &slot.view, rebuilt) {
            view.lock().rebuilt = Some(why.clone());
            self.memory.rebuilt.insert(task.clone(), why);
        }
        if let (Some(view), Ok(blueprint)) = (&slot.view, &slot.blueprint) {
            let inputs = blueprint.work.iter().flat_map(|work| work.inputs.iter().zip(&outset.positions));
            for (input, position) in
                inputs.filter_map(|(input, position)| input.as_ref().zip(position.as_ref()))
            {
                view.set_committed(input, position.offset);
            }
            view.lock().losses =
                blueprint.work.is_some().then(|| Task::losses_at(outset.positions.iter().flatten()));
        }
        let proves_disk = slot.last_failure.as_ref().is_some_and(|(_, failure)| failure.is_of_the_disk());
        if !proves_disk {
            slot.show_starting();
        }
        if let Some((_, failure @ (Failure::Rebuild(_) | Failure::Rewrite(_)))) = &mut slot.last_failure {
            *failure = Failure::Recheck;
        }
        slot.stores = stores;
        slot.phase = if slot.grant.is_some() { Phase::Restoring(outset) } else { Phase::Following(None) };
        let job = Job::new(ticket.clone(), feeds, slot.grant.is_none(), proves_disk, slot.view.clone());
        self.crew.restorers[slot.lane].send(restore::Command::Add(job));
        Ok(())
    }

    pub fn restored(&mut self, ticket: &Ticket) -> Result<(), End> {
        let Some(slot) = self.slots.get_mut(&ticket.unit).filter(|slot| slot.ticket.as_ref() == Some(ticket))
        else {
            return Ok(());
        };
        match (&ticket.unit, &mut slot.phase) {
            (Unit::Task(task), Phase::Restoring(outset)) => {
                let outset = std::mem::take(outset);
                self.launch(task, ticket, outset).or_else(|failure| self.fail(&ticket.unit, failure))
            }
            _ => {
                slot.phase = Phase::Following(Some(Instant::now()));
                slot.show_starting();
                Ok(())
            }
        }
    }

    fn launch(
        &mut self,
        id: &TaskId,
        ticket: &Ticket,
        Outset { positions, ranges, opening, damage }: Outset,
    ) -> Result<(), Failure> {
        if let Some(damage) = damage {
            return Err(Failure::Rewrite(damage));
        }
        let slot = self.slots.get(&ticket.unit).ok_or(Failure::Recheck)?;
        let blueprint = slot.blueprint.clone()?;
        let (work, view) = blueprint.work.clone().zip(slot.view.clone()).ok_or(Failure::Recheck)?;
        let readable = |store: &Arc<crate::store::StateStore>| store.clone() as Arc<dyn Store>;
        let global =
            |name: &String| self.slots.get(&Unit::Global(name.clone()))?.stores.first().map(readable);
        let globals = globals_of(slot).iter().map(global).collect::<Option<_>>().ok_or(Failure::Recheck)?;
        let starts =
            positions.iter().map(|position| position.as_ref().map(|position| position.offset)).collect();
        let program = self.basis.program.clone();
        let mut engine = Task::new(
            program.clone(),
            id.clone(),
            slot.stores.iter().map(readable).collect(),
            globals,
            positions,
            &|topic| self.basis.deployment.pins.get(topic).map_or(1, |pin| pin.partitions),
            now_ms(),
        )?;
        engine.set_queries(&self.queries.set);
        view.forget_queries();
        let suspicion = self.memory.suspects.get(id).map(|suspicion| suspicion.problem.clone());
        let task = Arc::new(RunningTask {
            id: id.clone(),
            ticket: ticket.clone(),
            program,
            work,
            starts,
            stores: blueprint.stores.iter().cloned().zip(slot.stores.iter().cloned()).collect(),
            view,
            engine: Mutex::new(engine),
            marks: Mutex::default(),
            ranges: Mutex::new(ranges),
            suspect: suspicion.is_some().into(),
            committing: false.into(),
        });
        slot.show(TaskState::Running, suspicion);
        tracing::info!(task = %id, "running");
        self.crew.committer.add(task.clone(), opening);
        self.crew.progress.add(&task);
        self.crew.workers[slot.lane].send(worker::Command::Add(task.clone()));
        self.slots.entry(ticket.unit.clone()).and_modify(|slot| slot.phase = Phase::Running(task));
        Ok(())
    }

    /// What came before a bad record is committed, so the offset stops exactly at it.
    pub fn fail(&mut self, unit: &Unit, failure: Failure) -> Result<(), End> {
        self.stop(unit, !matches!(failure, Failure::Rebuild(_)))?;
        let Some(slot) = self.slots.get_mut(unit) else { return Ok(()) };
        let earlier = slot.last_failure.as_ref().filter(|(at, _)| at.elapsed() < 2 * STEADY);
        if earlier.is_none_or(|(_, earlier)| *earlier != failure) {
            failure.log(unit);
        }
        slot.failures = if earlier.is_some() { slot.failures.saturating_add(1) } else { 1 };
        slot.phase = match failure {
            Failure::Halt(_) if slot.grant.is_some() || !failure.is_of_the_changelog() => Phase::Halted,
            Failure::Halt(_) | Failure::Park(_) => Phase::Waiting(
                Instant::now() + self.process.settings.timers.backoff(slot.failures.saturating_add(1)),
            ),
            Failure::Rebuild(_) | Failure::Recheck | Failure::Rewrite(_) => {
                Phase::Waiting(Instant::now() + self.process.settings.timers.backoff(slot.failures))
            }
        };
        slot.show_failure(&failure);
        slot.last_failure = Some((Instant::now(), failure));
        Ok(())
    }

    /// Leaves the slot waiting, with its stores open and held by no thread.
    pub fn stop(&mut self, unit: &Unit, commit: bool) -> Result<(), End> {
        if let Unit::Global(name) = unit {
            let reads_it = |slot: &Slot| !slot.is_stopped() && globals_of(slot).contains(name);
            let readers: Vec<_> =
                self.slots.iter().filter(|(_, slot)| reads_it(slot)).map(|(unit, _)| unit.clone()).collect();
            readers.iter().try_for_each(|reader| self.stop(reader, true))?;
        }
        if let (true, Unit::Task(task)) = (self.detach(unit), unit) {
            let mut farewell = Farewell::default();
            if commit { &mut farewell.commit } else { &mut farewell.discard }.push(task.clone());
            self.crew.committer.finish(farewell)?;
        }
        Ok(())
    }

    /// Takes the unit from its worker or restorer. Says whether the committer still has it.
    pub fn detach(&mut self, unit: &Unit) -> bool {
        self.close_to_readers(unit);
        let Some(slot) = self.slots.get_mut(unit).filter(|slot| !slot.is_stopped()) else { return false };
        self.process.catalog.withdraw(unit);
        (slot.ticket, slot.stores) = (None, Vec::new());
        match std::mem::replace(&mut slot.phase, Phase::Waiting(Instant::now())) {
            Phase::Running(task) => {
                self.crew.workers[slot.lane].call(|done| worker::Command::Remove(task.id.clone(), done));
                return true;
            }
            Phase::Restoring(_) | Phase::Following(_) => {
                self.crew.restorers[slot.lane].call(|done| restore::Command::Remove(unit.clone(), done));
            }
            Phase::Waiting(_) | Phase::Preparing { .. } | Phase::Halted => {}
        }
        false
    }

    pub fn commit_all(&mut self) -> Result<(), End> {
        self.note_acquittals();
        let running: Vec<_> =
            self.slots.values().filter_map(Slot::running).map(|task| task.id.clone()).collect();
        for task in &running {
            self.detach(&Unit::Task(task.clone()));
        }
        self.crew.committer.finish(Farewell { commit: running, ..Default::default() })?;
        Ok(())
    }

    /// The unit must be stopped and not busy.
    pub fn close(&mut self, unit: &Unit, remove: bool) {
        self.busy.insert(unit.clone());
        let (process, unit, events) = (self.process.clone(), unit.clone(), self.crew.sender.clone());
        let blueprint = remove.then(|| self.basis.binder().bind(&unit, false).ok()).flatten();
        let sources = blueprint.map(|blueprint| self.sources(&unit, blueprint.into()));
        self.crew.openers.run(move || {
            process.state_dir.unit_path(&unit).iter().for_each(|dir| process.stores.close_within(dir));
            // The files may be the last copy of what a changelog has lost.
            if remove && sources.is_none_or(|sources| sources.prove_replaceable().is_ok()) {
                match process.state_dir.remove(&unit) {
                    Ok(()) => tracing::info!(task = %unit, "removed the files of a task that has left"),
                    Err(error) => tracing::warn!(task = %unit, %error, "cannot remove the files of a task that has left"),
                }
            }
            let _ = events.send(Event::Closed(unit));
        });
    }
}

fn globals_of(slot: &Slot) -> &[String] {
    slot.blueprint
        .as_ref()
        .ok()
        .and_then(|blueprint| blueprint.work.as_ref())
        .map_or(&[], |work| &work.subtopology.globals)
}
