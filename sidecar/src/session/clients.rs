//! What every part of a session works with: its connections, and the channels back to the supervisor's thread.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use weir_kafka::{Connections, KafkaError};
use weir_supervisor::{Attempt, End, Event, Failure, RestoreSource};

use super::snapshot::Snapshot;
use crate::{
    clusters::Clusters,
    restore::{ChangelogReader, Inspected, Prepared},
    threads,
    topology::Topology,
};

/// Of background work that has made more than the supervisor is told.
pub enum JobResult {
    Prepared(Attempt, Result<Prepared, Failure>),
    Inspected(Attempt, Inspected),
    Snapshot(Box<Snapshot>),
}

/// Dropping it discards what was sent, and all that still will be.
pub struct Inbox {
    pub events: Receiver<Event>,
    pub results: Receiver<JobResult>,
}

pub struct Clients {
    pub topology: Arc<Topology>,
    pub connections: Connections,
    pub clusters: Clusters,
    pub events: Sender<Event>,
    pub results: Sender<JobResult>,
}

impl Clients {
    pub fn connect(topology: &Arc<Topology>) -> Result<(Arc<Self>, Inbox), KafkaError> {
        let connections = topology.process.settings.load_connections()?;
        let clusters = Clusters::connect(&connections, topology.timers().call_timeout())?;
        let (events, results) = (unbounded(), unbounded());
        let clients =
            Self { topology: topology.clone(), connections, clusters, events: events.0, results: results.0 };
        Ok((clients.into(), Inbox { events: events.1, results: results.1 }))
    }

    /// For a call to a broker, on a thread that nobody waits for.
    pub fn in_background(
        self: &Arc<Self>,
        name: &str,
        call: impl FnOnce(&Self) -> Event + Send + 'static,
    ) -> Result<(), End> {
        let clients = self.clone();
        threads::spawn(name, move || drop(clients.events.send(call(&clients))))
            .map(drop)
            .map_err(End::no_thread)
    }

    pub fn changelog_reader(&self, source: RestoreSource) -> ChangelogReader {
        let (admin, settings) = (self.clusters.own.clone(), self.connections.own.clone());
        ChangelogReader { topology: self.topology.clone(), admin, settings, source }
    }
}
