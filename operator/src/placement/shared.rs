//! What a driver shares with its pollers and with the app controller.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    thread::Thread,
};

use futures::channel::mpsc::UnboundedSender;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_crds::{app::StreamApp, query::StreamQuery};
use weir_kafka::Waker;
use weir_plan::QueryId;

use super::{
    metrics::PlacementMetrics,
    orders::Orders,
    pod_tracker::PodTracker,
    status::{PlacementStatus, QueryPlacement},
};
use crate::{
    connection_registry::Connections, events::Events, internal_topics::InternalTopics,
    settings::PlacementSettings,
};

/// What all drivers use.
pub struct Services {
    pub settings: PlacementSettings,
    pub installation: String,
    pub connections: Connections,
    pub internal_topics: Arc<InternalTopics>,
    pub http: reqwest::Client,
    pub events: Events,
    pub metrics: PlacementMetrics,
    /// Asks for a reconcile of an app whose placement status has changed.
    pub changed: UnboundedSender<ObjectRef<StreamApp>>,
    /// The same for a query.
    pub query_changed: UnboundedSender<ObjectRef<StreamQuery>>,
}

pub struct Shared {
    pub services: Arc<Services>,
    /// `None` tells the driver to end.
    pub orders: Mutex<Option<Arc<Orders>>>,
    pub tracker: Mutex<PodTracker>,
    pub placement: Mutex<Arc<PlacementStatus>>,
    pub query_placements: Mutex<BTreeMap<QueryId, QueryPlacement>>,
    pub pod_event: Notify,
    /// The driver waits in its control topic's reader if it has one, and is parked if not.
    pub waker: Mutex<Option<Waker>>,
    pub thread: OnceLock<Thread>,
}

impl Shared {
    pub fn wake(&self) {
        if let Some(waker) = &*self.waker.lock() {
            waker.wake();
        }
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}
