//! Tells readers of the stores what this session holds.

use std::sync::Arc;

use weir_plan::{TopicRef, report::Problem};

use super::{
    session::Session,
    slot::{Phase, Slot},
    stopped::Readable,
};
use crate::{
    blueprint::StoreBlueprint,
    facts::Facts,
    reads::{HeldStore, Holding, Role, Tenure},
};

impl Session<'_> {
    pub fn open_catalog(&self) {
        let reads = &self.process.settings.reads;
        if reads.are_on() {
            let (id, events) = (self.process.transactional_id(), self.crew.sender.clone());
            let tenure =
                Tenure::new(&self.clusters.own, id, self.crew.epoch, events, reads.stores_timeout / 2);
            self.process.catalog.open(tenure);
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
            let holdings =
                self.slots.iter().map(|(unit, slot)| (unit.clone(), holding(slot, &self.basis.facts)));
            self.process.catalog.set_places(&self.control.assignments, holdings.collect());
        }
    }
}

fn holding(slot: &Slot, facts: &Facts) -> Holding {
    if let (Ok(blueprint), Phase::Running(_) | Phase::Following(Some(_))) = (&slot.blueprint, &slot.phase) {
        let held = |(store, files): (&StoreBlueprint, _)| HeldStore {
            name: store.name.clone(),
            topic_id: Some(store.topic_id),
            files: Arc::downgrade(files),
            role: if slot.running().is_some() { Role::Owner } else { Role::Follower },
        };
        return Holding { stores: blueprint.stores.iter().zip(&slot.stores).map(held).collect(), lack: None };
    }
    let why = match slot.view.as_ref().and_then(|view| view.lock().problem.clone()) {
        Some(Problem { reason, .. }) => format!("its task has stopped with {reason}; see the app's status"),
        None => "its copy is being restored".to_owned(),
    };
    let stores = slot.readable.iter().flat_map(Readable::stores).map(|(store, last_commit)| HeldStore {
        name: store.plan.name.clone(),
        // The inspection has checked the files against the pin. The topic itself may be gone.
        topic_id: facts.present(&TopicRef::local(&store.plan.changelog)).map(|topic| topic.id),
        files: Arc::downgrade(&store.files),
        role: last_commit.cloned().map_or_else(|| Role::Unproven(why.clone()), Role::Stopped),
    });
    Holding { stores: stores.collect(), lack: Some(why) }
}
