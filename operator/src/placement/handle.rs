//! The app controller's end of a driver.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, OnceLock},
    thread,
    time::Instant,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, task::AbortHandle};
use weir_plan::{Ordinal, QueryId};

use super::{
    driver,
    orders::Orders,
    pod_tracker::{PodFacts, PodTracker},
    poll::{poll, poll_queries},
    shared::{Services, Shared},
    status::{PlacementStatus, QueryPlacement},
};

/// Dropping it ends the driver. The pods go on as the control topic last told them.
pub struct Driver {
    shared: Arc<Shared>,
    pollers: BTreeMap<Ordinal, ((String, IpAddr), AbortHandle)>,
    thread: thread::JoinHandle<()>,
}

impl Driver {
    /// `pods` must be all of the app's pods, since a recorded pod that is not among them is retired.
    pub fn start(
        services: Arc<Services>,
        orders: Orders,
        pods: BTreeMap<Ordinal, PodFacts>,
    ) -> std::io::Result<Self> {
        let mut tracker = PodTracker::default();
        for (ordinal, facts) in &pods {
            tracker.set_pod(*ordinal, Some(facts.clone()), Instant::now());
        }
        let (metadata, topology) = (&orders.app.metadata, &orders.app.spec.selected_topology);
        let span = tracing::error_span!(parent: None, "", namespace = metadata.namespace, app = metadata.name, topology);
        let shared = Arc::new(Shared {
            services,
            orders: Mutex::new(Some(Arc::new(orders))),
            tracker: Mutex::new(tracker),
            placement: Mutex::default(),
            query_placements: Mutex::default(),
            pod_event: Notify::new(),
            waker: Mutex::new(None),
            thread: OnceLock::new(),
        });
        let for_thread = shared.clone();
        let thread = thread::Builder::new()
            .name("placement".to_owned())
            .spawn(move || span.in_scope(|| driver::run(&for_thread)))?;
        shared.thread.get_or_init(|| thread.thread().clone());
        let mut driver = Self { shared, pollers: BTreeMap::new(), thread };
        for (ordinal, facts) in pods {
            driver.set_pod(ordinal, Some(facts));
        }
        Ok(driver)
    }

    /// False only after a panic.
    pub fn is_alive(&self) -> bool {
        !self.thread.is_finished()
    }

    pub fn order(&self, orders: Orders) {
        *self.shared.orders.lock() = Some(Arc::new(orders));
        self.shared.wake();
    }

    pub fn set_pod(&mut self, ordinal: Ordinal, facts: Option<PodFacts>) {
        let address = facts.as_ref().and_then(|facts| Some((facts.uid.clone(), facts.ip?)));
        self.shared.tracker.lock().set_pod(ordinal, facts, Instant::now());
        if self.pollers.get(&ordinal).map(|(polled, _)| polled) != address.as_ref() {
            if let Some((_, poller)) = self.pollers.remove(&ordinal) {
                poller.abort();
            }
            if let Some((uid, ip)) = address {
                let queries = poll_queries(self.shared.clone(), ordinal, uid.clone(), ip);
                let poller = tokio::spawn(futures::future::join(
                    poll(self.shared.clone(), ordinal, uid.clone(), ip),
                    queries,
                ));
                self.pollers.insert(ordinal, ((uid, ip), poller.abort_handle()));
            }
        }
        // kubelet's news of a container can be a second old, so the pod itself is asked.
        self.shared.pod_event.notify_waiters();
        self.shared.wake();
    }

    pub fn query_placement(&self, id: QueryId) -> Option<QueryPlacement> {
        self.shared.query_placements.lock().get(&id).cloned()
    }

    pub fn placement(&self) -> Arc<PlacementStatus> {
        self.shared.placement.lock().clone()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.pollers.values().for_each(|(_, poller)| poller.abort());
        *self.shared.orders.lock() = None;
        self.shared.wake();
    }
}
