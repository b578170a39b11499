//! The steps of a session's start. The supervisor knows their order.

use std::{mem, sync::Arc, time::Duration};

use weir_kafka::{KafkaError, ProducerOptions, TransactionalProducer, control::ControlReader};
use weir_supervisor::{End, Event, StartEffect};

use super::{
    Answer,
    clients::Clients,
    present,
    running::Running,
    threads::{Consumers, SessionThreads},
};
use crate::{
    commit::{EndTxn, Producers, finish_last_commit},
    control,
    standalone::Standalone,
};

const POLL: Duration = Duration::from_millis(200);

/// What the steps so far have made, until the session's threads take it.
#[derive(Default)]
pub struct Starting {
    consumers: Consumers,
    reader: Option<ControlReader>,
    producers: Option<Producers>,
}

impl Starting {
    /// The consumers connect while the rest goes on.
    pub fn connect(clients: &Clients) -> Result<Self, KafkaError> {
        Ok(Self { consumers: Consumers::connect(clients)?, ..Self::default() })
    }

    pub fn carry_out(
        &mut self,
        effect: StartEffect,
        clients: &Arc<Clients>,
        standalone: Option<&mut Standalone>,
        running: &mut Option<Running>,
    ) -> Answer {
        let Clients { topology, connections, clusters, .. } = &**clients;
        match effect {
            StartEffect::FinishLastCommit => {
                finish_last_commit(topology, &clusters.own).map_err(End::kafka)?
            }
            StartEffect::Deploy => {
                let (reader, is_blocked) = present(standalone)?.deploy(topology, connections, clusters)?;
                let control = control::state(self.reader.insert(reader).state())?;
                return Ok(Some(Event::Deployed { control, is_blocked }));
            }
            StartEffect::OpenControl => {
                if clusters
                    .own
                    .describe_topic(&topology.names().control_topic())
                    .map_err(End::kafka)?
                    .is_none()
                {
                    return Ok(Some(Event::NoControlTopic));
                }
                self.reader =
                    Some(ControlReader::new(&connections.own, topology.names()).map_err(End::kafka)?);
                return self.read_control(clients);
            }
            StartEffect::PollControl => {
                let reader = present(self.reader.as_mut())?;
                return Ok(Some(Event::Control(control::state(
                    reader.poll(POLL).and_then(|_| reader.state()),
                )?)));
            }
            StartEffect::ReadControl => return self.read_control(clients),
            StartEffect::Initialise { max_batch_bytes } => {
                self.producers = Some(initialise(clients, max_batch_bytes).map_err(End::kafka)?);
            }
            StartEffect::RemoveAllState => topology.state_dir.remove_all_state().map_err(End::disk)?,
            StartEffect::StartThreads { probes_queries, deployment, topics } => {
                let Self { consumers, reader, producers } = mem::take(self);
                let threads = SessionThreads::start(
                    clients,
                    consumers,
                    present(producers)?,
                    present(reader)?,
                    probes_queries,
                );
                *running = Some(Running::new(
                    clients.clone(),
                    threads.map_err(End::no_thread)?,
                    deployment,
                    topics,
                )?);
            }
        }
        Ok(None)
    }

    fn read_control(&mut self, clients: &Clients) -> Answer {
        let (reader, timeout) = (present(self.reader.as_mut())?, clients.topology.timers().call_timeout());
        Ok(Some(Event::Control(control::state(reader.catch_up(&clients.clusters.own, timeout))?)))
    }
}

fn initialise(clients: &Clients, max_batch_bytes: usize) -> Result<Producers, KafkaError> {
    let Clients { topology, connections, clusters, .. } = clients;
    let options = ProducerOptions {
        timeout: topology.timers().call_timeout(),
        transaction_timeout: topology.timers().transaction_timeout,
        max_batch_bytes,
        queue_bytes: topology.process.share.open_batch(),
    };
    let id = topology.transactional_id();
    let producer = TransactionalProducer::initialise(&connections.own, &clusters.own, &id, options)?;
    topology.process.metrics.initialisations.inc();
    Ok(Producers::new(
        producer,
        EndTxn::new(topology, &clusters.own)?,
        id,
        options,
        connections.others.clone(),
    ))
}
