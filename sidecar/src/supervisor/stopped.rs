//! Keeps the stores of halted and parked tasks open for readers.
//!
//! Nothing here changes a task's phase or its status, and a task that starts or leaves drops all of it first.

use std::{sync::Arc, time::Instant};

use weir_plan::{StorePlan, TaskId, report::TaskState};

use super::{Event, Ticket, session::Session, slot::Slot};
use crate::{
    blueprint,
    failure::Failure,
    reads::LastCommit,
    restore::{self, Inspected, InspectedStore, Inspection, Job},
    state_dir::Unit,
};

/// What readers get of a task that has stopped.
pub struct Readable {
    ticket: Ticket,
    /// The number of the basis that it was made from.
    bound_to: u64,
    stores: Vec<InspectedStore>,
    /// Present once the stores have been inspected.
    last_commit: Option<Arc<LastCommit>>,
    is_restoring: bool,
    retry_at: Option<Instant>,
}

impl Readable {
    /// Each with the commit that it is known to hold.
    pub fn stores(&self) -> impl Iterator<Item = (&InspectedStore, Option<&Arc<LastCommit>>)> {
        let at_rest = self.stores.iter().filter(|store| !(store.is_current && self.is_restoring));
        at_rest.map(|store| (store, self.last_commit.as_ref().filter(|_| store.is_current)))
    }

    fn is_outdated(&self, basis_number: u64) -> bool {
        self.bound_to != basis_number
            || self.retry_at.is_some_and(|at| at <= Instant::now())
            || self.last_commit.as_ref().is_some_and(|commit| commit.is_superseded())
    }
}

impl Session<'_> {
    pub fn open_stopped(&mut self) {
        if !self.process.settings.reads.are_on() {
            return;
        }
        let is_due = |(unit, slot): &(&Unit, &Slot)| {
            awaits_readers(slot)
                && !self.busy.contains(unit)
                && slot.readable.as_ref().is_none_or(|readable| readable.is_outdated(self.basis_number))
        };
        let due: Vec<_> = self.slots.iter().filter(is_due).map(|(unit, _)| unit.clone()).collect();
        due.iter().for_each(|unit| self.inspect(unit, true, None));
    }

    fn inspect(&mut self, unit: &Unit, may_restore: bool, retry_at: Option<Instant>) {
        self.close_to_readers(unit);
        let (Unit::Task(task), Some(slot)) = (unit, self.slots.get_mut(unit)) else { return };
        self.tickets += 1;
        let ticket = Ticket { unit: unit.clone(), number: self.tickets };
        slot.readable = Some(Readable {
            ticket: ticket.clone(),
            bound_to: self.basis_number,
            stores: Vec::new(),
            last_commit: None,
            is_restoring: false,
            retry_at,
        });
        let inspection = self.inspection(task, may_restore);
        if !inspection.stores.is_empty() {
            self.busy.insert(unit.clone());
            let events = self.crew.sender.clone();
            self.crew.openers.run(move || drop(events.send(Event::Inspected(ticket, inspection.run()))));
        }
    }

    fn inspection(&self, task: &TaskId, may_restore: bool) -> Inspection {
        let (unit, deployment) = (Unit::Task(task.clone()), &self.basis.deployment);
        let stores =
            deployment.plan.subtopology(&task.subtopology_id()).into_iter().flat_map(|it| &it.stores);
        let pinned = |store: &StorePlan| Some((store.clone(), deployment.pins.get(&store.changelog)?.id));
        let blueprint = self.basis.binder().bind(&unit, false).ok();
        Inspection {
            process: self.process.clone(),
            program: self.basis.program.clone(),
            task: task.clone(),
            stores: stores.filter_map(pinned).collect(),
            sources: blueprint.map(|blueprint| self.sources(&unit, blueprint.into())),
            may_restore,
        }
    }

    pub fn inspected(&mut self, ticket: &Ticket, found: Inspected) {
        self.busy.remove(&ticket.unit);
        let (Unit::Task(task), Some(slot)) = (&ticket.unit, self.slots.get_mut(&ticket.unit)) else { return };
        let Some(readable) = slot.readable.as_mut().filter(|readable| readable.ticket == *ticket) else {
            return;
        };
        let inputs = blueprint::inputs(&self.basis.deployment, task).into_iter().flatten().collect();
        let last_commit = LastCommit::new(self.process.names().group(), inputs, found.committed);
        (readable.stores, readable.last_commit) = (found.stores, Some(last_commit.into()));
        if found.is_incomplete {
            readable.retry_at = Some(Instant::now() + self.process.settings.timers.metadata_interval);
        }
        if !found.feeds.is_empty() {
            readable.is_restoring = true;
            let job = Job::new(ticket.clone(), found.feeds, false, false, None);
            self.crew.restorers[slot.lane].send(restore::Command::Add(job));
        }
    }

    pub fn is_for_readers(&self, ticket: &Ticket) -> bool {
        let readable = self.slots.get(&ticket.unit).and_then(|slot| slot.readable.as_ref());
        readable.is_some_and(|readable| readable.ticket == *ticket)
    }

    pub fn restored_for_readers(&mut self, unit: &Unit) {
        if let Some(readable) = self.slots.get_mut(unit).and_then(|slot| slot.readable.as_mut()) {
            readable.is_restoring = false;
        }
    }

    /// What the files have is still good for stale reads.
    pub fn failed_for_readers(&mut self, unit: &Unit, failure: &Failure) {
        let retry_at = Instant::now() + self.process.settings.timers.metadata_interval;
        self.inspect(unit, false, (!matches!(failure, Failure::Halt(_))).then_some(retry_at));
    }

    /// Afterwards no thread holds the stores for them.
    pub fn close_to_readers(&mut self, unit: &Unit) {
        let Some(slot) = self.slots.get_mut(unit) else { return };
        let Some(readable) = slot.readable.take() else { return };
        self.process.catalog.withdraw(unit);
        if readable.is_restoring {
            self.crew.restorers[slot.lane].call(|done| restore::Command::Remove(unit.clone(), done));
        }
    }
}

/// A disk that has failed is left to the task's own retries.
fn awaits_readers(slot: &Slot) -> bool {
    let is_stuck = |state| matches!(state, TaskState::Halted | TaskState::Parked);
    slot.grant.is_some()
        && slot.is_stopped()
        && slot.view.as_ref().is_some_and(|view| is_stuck(view.lock().state))
        && !slot.last_failure.as_ref().is_some_and(|(_, failure)| failure.is_of_the_disk())
}
