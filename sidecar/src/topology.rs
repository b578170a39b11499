//! One application to Kafka: a named topology, or all of the app that is outside any. It outlives its sessions.

use std::{convert::Infallible, sync::Arc};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use weir_plan::{AppNames, report::SidecarReport};
use weir_supervisor::{Identity, connecting};

use crate::{
    catalog::Catalog,
    process::Process,
    settings::Timers,
    state_dir::{StateDir, StateDirError},
    status::Status,
};

pub struct Topology {
    pub process: Arc<Process>,
    pub application_id: String,
    pub state_dir: StateDir,
    pub status: Status,
    pub catalog: Catalog,
    /// Disconnects once it is told to stop.
    pub stopped: Receiver<Infallible>,
    stop: Mutex<Option<Sender<Infallible>>>,
}

impl Topology {
    pub fn new(
        process: Arc<Process>,
        application_id: String,
        state_dir: StateDir,
        identity: &Identity,
    ) -> Result<Arc<Self>, StateDirError> {
        let report = SidecarReport {
            application_id: application_id.clone(),
            process_id: identity.process_id,
            ordinal: process.ordinal,
            pod_uid: process.pod_uid.clone(),
            features: weir_plan::known_features(),
            ready: false,
            draining: false,
            revision: None,
            problem: Some(connecting()),
            tasks: Vec::new(),
            unfinished_commit: None,
            stored_tasks: state_dir.stored_tasks()?,
        };
        let (status, (stop, stopped)) =
            (Status::new(report, process.secrets.clone()), crossbeam_channel::bounded(0));
        let (catalog, stop) = (Catalog::default(), Mutex::new(Some(stop)));
        Ok(Arc::new(Self { process, application_id, state_dir, status, catalog, stopped, stop }))
    }

    pub fn names(&self) -> AppNames<'_> {
        AppNames(&self.application_id)
    }

    pub fn transactional_id(&self) -> String {
        self.names().transactional_id(self.process.ordinal)
    }

    pub fn timers(&self) -> &Timers {
        &self.process.settings.timers
    }

    /// Its SIGTERM.
    pub fn stop(&self) {
        self.status.pod().draining = true;
        *self.stop.lock() = None;
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.lock().is_none()
    }
}
