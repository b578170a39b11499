//! The tasks and global stores of a session. Each has a slot.

mod departed;
mod lifecycle;
mod readers;
mod reconcile;
mod release;
mod slot;

use std::collections::{BTreeMap, BTreeSet};

use slot::{Phase, Slot};
use weir_plan::TopicPartition;

use crate::{
    binding::{ActivePlan, task_inputs},
    unit::{Attempt, Unit},
};

pub struct Slots {
    /// A slot follows a new one at the next `reconcile`.
    pub plan: ActivePlan,
    /// A task's directory may have come or gone.
    pub have_files_changed: bool,
    slots: BTreeMap<Unit, Slot>,
    /// A background job is at work on their files, and nothing else may touch those.
    busy: BTreeSet<Unit>,
    attempts: u64,
}

impl Slots {
    pub fn new(plan: ActivePlan) -> Self {
        Self { plan, have_files_changed: false, slots: BTreeMap::new(), busy: BTreeSet::new(), attempts: 0 }
    }

    pub fn has_grants(&self) -> bool {
        self.slots.values().any(|slot| slot.grant.is_some())
    }

    pub fn is_releasing(&self) -> bool {
        self.slots.values().any(Slot::is_releasing)
    }

    pub fn has_unbound(&self) -> bool {
        self.slots.values().any(|slot| slot.binding.is_err())
    }

    pub fn has_expiring_standby(&self) -> bool {
        let is_standby =
            |slot: &&Slot| slot.unit.task().is_some() && matches!(slot.phase, Phase::Following(_));
        self.slots
            .values()
            .filter(is_standby)
            .flat_map(|slot| &slot.binding)
            .any(|it| it.has_expiring_store())
    }

    /// The active tasks' inputs, and the changelogs that are followed.
    pub fn watched_partitions(&self) -> Vec<TopicPartition> {
        let followed = self.slots.values().filter(|slot| slot.is_current()).flat_map(|slot| &slot.binding);
        let changelogs =
            followed.flat_map(|binding| &binding.stores).flat_map(|store| store.changelog.clone());
        let active =
            self.slots.values().filter(|slot| slot.grant.is_some()).filter_map(|slot| slot.unit.task());
        let inputs = active.flat_map(|task| task_inputs(&self.plan.deployment, task));
        Vec::from_iter(changelogs.chain(inputs).collect::<BTreeSet<_>>())
    }

    fn units(&self, chosen: impl Fn(&Slot) -> bool) -> Vec<Unit> {
        self.slots.values().filter(|slot| chosen(slot)).map(|slot| slot.unit.clone()).collect()
    }

    fn next_attempt(&mut self, unit: &Unit) -> Attempt {
        self.attempts += 1;
        Attempt { unit: unit.clone(), number: self.attempts }
    }

    /// Unless the attempt is over.
    fn slot_of(&mut self, attempt: &Attempt) -> Option<&mut Slot> {
        self.slots.get_mut(&attempt.unit).filter(|slot| slot.attempt.as_ref() == Some(attempt))
    }
}
