//! What the app controller tells a driver.

use std::{collections::BTreeMap, sync::Arc};

use weir_crds::{DeletionPolicy, app::StreamApp, query::StreamQuery, topic::ManagedTopic};
use weir_deploy::NotReady;
use weir_plan::QueryId;

use crate::connection_registry::Connection;

#[derive(Clone)]
pub struct Orders {
    pub app: Arc<StreamApp>,
    pub kafka: Result<Arc<Connection>, NotReady>,
    /// The app's `ManagedTopic`s, by object name.
    pub topics: BTreeMap<String, Arc<ManagedTopic>>,
    /// All queries that name the app. One that is not among them is taken out of the control topic.
    pub queries: BTreeMap<QueryId, QueryOrder>,
    /// The UID of the pod that a rollout wants to stop next.
    pub replace: Option<String>,
    /// The app is being deleted, or the topology removed: stop its tasks for good, and save their offsets.
    pub wind_up: bool,
    /// Whether winding up deletes the group. An uninstall retains it, whatever the spec says.
    pub policy: DeletionPolicy,
}

impl Orders {
    /// How many pods the app should have.
    pub fn replicas(&self) -> u32 {
        if self.app.spec.suspend || self.wind_up { 0 } else { self.app.spec.replicas }
    }

    /// The app's name in metrics, where a named topology has its own.
    pub fn label(&self) -> String {
        let name = self.app.metadata.name.clone().unwrap_or_default();
        self.app
            .spec
            .selected_topology
            .as_ref()
            .map_or(name.clone(), |topology| format!("{name}__{topology}"))
    }

    pub fn peak_replicas(&self) -> u32 {
        self.app.status.as_ref().map_or(0, |status| status.peak_replicas)
    }
}

/// A query, and the `ManagedTopic` that was made for it.
#[derive(Clone)]
pub struct QueryOrder {
    pub query: Arc<StreamQuery>,
    pub topic: Option<Arc<ManagedTopic>>,
}
