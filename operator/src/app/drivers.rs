//! The placement driver of each app, and what its reconciles remember from one to the next.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use parking_lot::Mutex;
use serde_json::{Value, json};
use weir_crds::{app::StreamApp, query::StreamQuery};

use super::{Caches, apply::Memory, observe::by_ordinal, pods, template::APP_LABEL, topologies::Topologies};
use crate::{
    placement::{Driver, Orders, PlacementStatus, Services},
    query::{self, AppSeen},
};

struct Entry {
    uid: Option<String>,
    driver: Driver,
    topologies: Topologies,
    since: Instant,
    memory: Memory,
}

impl Entry {
    fn placement(&self) -> Arc<PlacementStatus> {
        self.topologies.add_to(self.driver.placement())
    }
}

pub struct Drivers {
    pub services: Arc<Services>,
    caches: Caches,
    entries: Mutex<HashMap<ObjectRef<StreamApp>, Entry>>,
}

impl Drivers {
    pub fn new(services: Services, caches: Caches) -> Self {
        Self { services: Arc::new(services), caches, entries: Mutex::default() }
    }

    fn with_entry<T>(&self, app: &StreamApp, read: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.entries
            .lock()
            .get_mut(&ObjectRef::from_obj(app))
            .filter(|entry| entry.uid == app.uid())
            .map(read)
    }

    /// Also tells for how long the driver has run.
    pub fn placement(&self, app: &StreamApp) -> (Arc<PlacementStatus>, Duration) {
        self.with_entry(app, |entry| (entry.placement(), entry.since.elapsed())).unwrap_or_default()
    }

    pub fn app_of_query(&self, query: &StreamQuery) -> AppSeen {
        let key = query::app_of(query);
        let Some(app) = key.as_ref().and_then(|key| self.caches.apps.get(key)) else {
            return AppSeen::Missing { has_pods: self.caches.pods.find(|pod| owner(pod) == key).is_some() };
        };
        AppSeen::Present(
            self.with_entry(&app, |entry| entry.driver.query_placement(query::id(query)?)).flatten(),
        )
    }

    pub fn memory(&self, app: &StreamApp) -> Memory {
        self.with_entry(app, |entry| entry.memory.clone()).unwrap_or_default()
    }

    pub fn remember(&self, app: &StreamApp, memory: Memory) {
        self.with_entry(app, |entry| entry.memory = memory);
    }

    /// Starts the app's driver if it has none.
    pub fn order(&self, orders: Orders) -> std::io::Result<()> {
        let (app, key) = (orders.app.clone(), ObjectRef::from_obj(&*orders.app));
        // The caches are read under the lock, so that no pod event or deletion falls in between.
        let mut entries = self.entries.lock();
        let pods = || {
            let pods = by_ordinal(&self.caches.pods, &app, &app.name_any()).into_iter();
            pods.map(|(ordinal, pod)| (ordinal, pods::facts(&pod, &self.caches.nodes))).collect()
        };
        match entries.get_mut(&key).filter(|entry| entry.uid == app.uid() && entry.driver.is_alive()) {
            Some(entry) => entry.driver.order(entry.topologies.order(&self.services, orders, pods)?),
            None if self.caches.apps.get(&key).is_some_and(|now| now.uid() == app.uid()) => {
                let mut topologies = Topologies::default();
                let orders = topologies.order(&self.services, orders, pods)?;
                let driver = Driver::start(self.services.clone(), orders, pods())?;
                entries.insert(
                    key,
                    Entry {
                        uid: app.uid(),
                        driver,
                        topologies,
                        since: Instant::now(),
                        memory: Memory::default(),
                    },
                );
            }
            None => {}
        }
        Ok(())
    }

    /// Ends the driver of an app that is gone, or has left the shard.
    pub fn app_changed(&self, app: &StreamApp) {
        let (key, mut entries) = (ObjectRef::from_obj(app), self.entries.lock());
        if self.caches.apps.get(&key).is_none() {
            entries.remove(&key);
        }
    }

    /// Tells the driver at once, ahead of any reconcile.
    pub fn pod_changed(&self, pod: &Pod) {
        let Some(app) = owner(pod) else { return };
        let mut entries = self.entries.lock();
        if let (Some(entry), Some(ordinal)) =
            (entries.get_mut(&app), pods::ordinal(&pod.name_any(), &app.name))
        {
            let now = self.caches.pods.get(&ObjectRef::from_obj(pod));
            let facts = now.map(|pod| pods::facts(&pod, &self.caches.nodes));
            entry.topologies.set_pod(ordinal, facts.as_ref());
            entry.driver.set_pod(ordinal, facts);
        }
    }

    /// Each app's deployment and grants, with its named topologies folded in.
    pub fn inspect(&self) -> Value {
        let shown = |placement: &PlacementStatus| json!({"deployment": placement.deployment, "assignments": placement.assignments});
        self.of_each(Entry::placement)
            .into_iter()
            .map(|(name, placement)| (name, shown(&placement)))
            .collect()
    }

    /// Each app's deployments, as its control topics hold them.
    pub fn plans(&self) -> Value {
        let deployments = |entry: &Entry| -> Vec<_> {
            let placements = [entry.driver.placement()].into_iter().chain(entry.topologies.placements());
            placements.filter_map(|placement| placement.deployment.clone()).collect()
        };
        self.of_each(deployments).into_iter().map(|(name, deployments)| (name, json!(deployments))).collect()
    }

    /// By `<namespace>/<name>`.
    fn of_each<T>(&self, read: impl Fn(&Entry) -> T) -> Vec<(String, T)> {
        let name = |app: &ObjectRef<StreamApp>| {
            format!("{}/{}", app.namespace.as_deref().unwrap_or_default(), app.name)
        };
        self.entries.lock().iter().map(|(app, entry)| (name(app), read(entry))).collect()
    }
}

/// The app that an object was generated for.
pub fn owner(object: &impl ResourceExt) -> Option<ObjectRef<StreamApp>> {
    Some(ObjectRef::new(object.labels().get(APP_LABEL)?).within(&object.namespace()?))
}
