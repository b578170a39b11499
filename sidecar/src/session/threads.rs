//! The threads of one session. Dropping them stops them all, and waits for them.

use std::io;

use weir_kafka::{KafkaError, control::ControlReader};
use weir_plan::commit::ProducerEpoch;

use super::clients::Clients;
use crate::{
    commit::{Committer, Producers},
    consumer::Consumer,
    control::{self, Releaser},
    progress::Progress,
    restore,
    threads::{Poller, Pool},
    worker,
};

/// Opening a store mostly waits for the disk, so there are more of these than cores.
const OPENERS: usize = 8;

#[derive(Default)]
pub struct Consumers {
    workers: Vec<Consumer>,
    restorers: Vec<Consumer>,
}

impl Consumers {
    pub fn connect(Clients { topology, connections, .. }: &Clients) -> Result<Self, KafkaError> {
        let connect = |role: &str| -> Result<Vec<_>, _> {
            (0..topology.process.settings.workers())
                .map(|_| Consumer::connect(topology, &connections.own, role))
                .collect()
        };
        Ok(Self { workers: connect("input")?, restorers: connect("restore")? })
    }
}

/// The fields are dropped in this order.
pub struct SessionThreads {
    pub workers: Vec<Poller<worker::Command>>,
    pub committer: Committer,
    pub restorers: Vec<Poller<restore::Command>>,
    pub openers: Pool,
    pub progress: Progress,
    _control: Poller<()>,
    /// Started by the first revocation.
    pub releaser: Option<Releaser>,
    /// As the coordinator named it right after the initialisation.
    pub epoch: ProducerEpoch,
}

impl SessionThreads {
    pub fn start(
        Clients { topology, clusters, events, .. }: &Clients,
        consumers: Consumers,
        producers: Producers,
        reader: ControlReader,
        probes_queries: bool,
    ) -> io::Result<Self> {
        let (epoch, admin) = (producers.end_txn.epoch(), &clusters.own);
        let committer = Committer::start(topology.clone(), producers, probes_queries, events.clone())?;
        let progress = Progress::start(admin.clone(), topology.names().group(), *topology.timers())?;
        let workers = consumers.workers.into_iter().map(|consumer| {
            let (backpressure, nudge) = (committer.backpressure(), progress.nudge());
            worker::start(topology.clone(), consumer, backpressure, admin.clone(), events.clone(), nudge)
        });
        let restorers = consumers
            .restorers
            .into_iter()
            .map(|consumer| restore::start(topology.clone(), consumer, events.clone()));
        Ok(Self {
            workers: workers.collect::<Result<_, _>>()?,
            committer,
            restorers: restorers.collect::<Result<_, _>>()?,
            openers: Pool::start("open", OPENERS)?,
            progress,
            _control: control::follow(reader, events.clone())?,
            releaser: None,
            epoch,
        })
    }
}
