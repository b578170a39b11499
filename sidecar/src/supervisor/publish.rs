//! Tells readers of the stores what this session holds.

use std::sync::Arc;

use weir_plan::report::Problem;

use super::{
    session::Session,
    slot::{Phase, Slot},
};
use crate::reads::{Holding, Tenure};

impl Session<'_> {
    pub fn open_catalog(&self) {
        let reads = &self.process.settings.reads;
        if reads.are_on() {
            let (id, events) = (self.process.transactional_id(), self.crew.sender.clone());
            self.process.catalog.open(Tenure::new(&self.clusters.own, id, events, reads.stores_timeout / 2));
        }
    }

    pub fn publish_plan(&self) {
        if self.process.settings.reads.are_on() {
            self.process.catalog.set_plan(
                &self.basis.deployment,
                &self.basis.facts,
                self.basis.registry.as_ref(),
            );
        }
    }

    pub fn publish_places(&self) {
        if self.process.settings.reads.are_on() {
            let holdings = self.slots.iter().map(|(unit, slot)| (unit.clone(), holding(slot)));
            self.process.catalog.set_places(&self.control.assignments, holdings.collect());
        }
    }
}

fn holding(slot: &Slot) -> Holding {
    if let (Ok(blueprint), Phase::Running(_) | Phase::Following(Some(_))) = (&slot.blueprint, &slot.phase) {
        let stores = blueprint.stores.iter().zip(&slot.stores);
        let stores = stores.map(|(store, files)| (store.name.clone(), store.topic_id, Arc::downgrade(files)));
        return Holding::Current { owned: slot.running().is_some(), stores: stores.collect() };
    }
    Holding::Behind(match slot.view.as_ref().and_then(|view| view.lock().problem.clone()) {
        Some(Problem { reason, .. }) => format!("its task has stopped with {reason}; see the app's status"),
        None => "its copy is being restored".to_owned(),
    })
}
