//! Drives a topology's supervisor: gives it events and the time, and carries out its effects. Nothing is decided here.

mod clients;
mod plan;
mod running;
mod snapshot;
mod start;
mod threads;
mod units;

use std::{sync::Arc, time::Instant};

use clients::{Clients, Inbox};
use crossbeam_channel::{never, select_biased};
use running::Running;
use start::Starting;
use weir_kafka::ProducerOptions;
use weir_supervisor::{Config, Effect, End, Event, Identity, Supervisor, Timers};

use crate::{standalone::Standalone, state_dir::new_process_id, topologies::Topologies, topology::Topology};

/// What an effect is answered with at once, if anything.
type Answer = Result<Option<Event>, End>;

struct Driver<'a> {
    topology: &'a Arc<Topology>,
    /// Absent in a named topology.
    topologies: Option<&'a Topologies>,
    standalone: Option<Standalone>,
    running: Option<Running>,
    starting: Starting,
    clients: Option<Arc<Clients>>,
    inbox: Option<Inbox>,
    outcome: Option<Result<(), String>>,
}

/// Runs one session after another, until the topology is stopped.
pub fn run(
    topology: &Arc<Topology>,
    identity: Identity,
    standalone: Option<Standalone>,
    topologies: Option<&Topologies>,
) -> anyhow::Result<()> {
    let mut supervisor = Supervisor::new(config(topology, standalone.is_some()), identity, Instant::now());
    let starting = Starting::default();
    let mut driver = Driver {
        topology,
        topologies,
        standalone,
        running: None,
        starting,
        clients: None,
        inbox: None,
        outcome: None,
    };
    let (mut stopped, no_events, no_results) = (topology.stopped.clone(), never(), never());
    let outcome = loop {
        let inbox = driver.inbox.as_ref().map(|inbox| (&inbox.events, &inbox.results));
        let (events, results) = inbox.unwrap_or((&no_events, &no_results));
        let event = select_biased! {
            recv(stopped) -> _ => {
                stopped = never();
                Some(Event::Terminate)
            }
            recv(events) -> event => event.ok(),
            recv(results) -> result => {
                let running = driver.running.as_mut().zip(result.ok());
                running.map(|(running, result)| running.take_result(result, driver.standalone.as_ref()))
            }
            default(supervisor.timeout()) => None,
        };
        if let (Some(Event::Restored(attempt)), Some(running)) = (&event, &mut driver.running) {
            running.units.restored(attempt);
        }
        driver.feed(&mut supervisor, event.unwrap_or(Event::Tick));
        for event in driver.running.as_mut().map(|running| running.units.observe()).unwrap_or_default() {
            driver.feed(&mut supervisor, event);
        }
        if let Some(outcome) = driver.outcome.take() {
            break outcome;
        }
    };
    if let Some(standalone) = driver.standalone {
        standalone.leave_group(topology.timers().call_timeout());
    }
    outcome.map_err(anyhow::Error::msg)
}

impl Driver<'_> {
    fn feed(&mut self, supervisor: &mut Supervisor, event: Event) {
        supervisor.handle(event, Instant::now());
        while let Some(effect) = supervisor.poll() {
            if let Some(answer) = self.carry_out(effect).unwrap_or_else(|end| Some(Event::Abort(end))) {
                supervisor.handle(answer, Instant::now());
            }
        }
    }

    fn carry_out(&mut self, effect: Effect) -> Answer {
        let topology = self.topology;
        match effect {
            Effect::Connect => {
                let (clients, inbox) = Clients::connect(topology).map_err(End::kafka)?;
                self.starting = Starting::connect(&clients).map_err(End::kafka)?;
                (self.clients, self.inbox) = (Some(clients), Some(inbox));
            }
            Effect::Start(effect) => {
                let clients = present(self.clients.as_ref())?;
                return self.starting.carry_out(effect, clients, self.standalone.as_mut(), &mut self.running);
            }
            Effect::Session(effect) => {
                let (running, standalone) = (present(self.running.as_mut())?, self.standalone.as_ref());
                return running.carry_out(effect, self.topologies, |name| {
                    let part = standalone.map(|app| app.part(name));
                    move |topology: &Arc<Topology>, identity| run(topology, identity, part, None)
                });
            }
            Effect::Task(effect) => return present(self.running.as_mut())?.carry_out_for_task(effect),
            Effect::DescribeTopics(purpose, topics) => {
                present(self.clients.as_ref())?.in_background("describe", move |clients| {
                    Event::Described(purpose, clients.clusters.describe(topics).map_err(End::kafka))
                })?;
            }
            Effect::SaveIdentity { mut identity, renews } => {
                if renews {
                    identity.process_id = new_process_id();
                }
                topology.state_dir.save_identity(&identity).map_err(End::disk)?;
                topology.status.pod().process_id = identity.process_id;
                return Ok(Some(Event::IdentitySaved(identity)));
            }
            Effect::ShowProblem(problem) => topology.status.pod().problem = problem,
            Effect::CloseSession => {
                let cleared = self.running.take().map(|mut running| running.units.cleared_suspects());
                (self.starting, self.clients, self.inbox) = Default::default();
                topology.status.hide_all();
                topology.catalog.close();
                topology.process.stores.close_where(|path| topology.state_dir.holds(path));
                return Ok(Some(Event::SessionClosed(cleared.unwrap_or_default())));
            }
            Effect::Exit(outcome) => self.outcome = Some(outcome),
        }
        Ok(None)
    }
}

/// What an earlier effect has made.
fn present<T>(part: Option<T>) -> Result<T, End> {
    part.ok_or_else(|| End::Fatal("the supervisor has asked for a step out of order".to_owned()))
}

fn config(topology: &Topology, is_standalone: bool) -> Config {
    let (process, timers) = (&topology.process, topology.timers());
    Config {
        application_id: topology.application_id.clone(),
        ordinal: process.ordinal,
        pod_uid: process.pod_uid.clone(),
        is_standalone,
        workers: process.settings.workers(),
        max_batch_bytes: ProducerOptions::default().max_batch_bytes,
        serves_reads: process.settings.reads.are_on(),
        certificate: process.tls.certificate.clone(),
        timers: Timers {
            retry_backoff: timers.retry_backoff,
            metadata_interval: timers.metadata_interval,
            purge_interval: timers.purge_interval,
            query_retry_interval: timers.query_retry_interval,
            cleanup_delay: timers.cleanup_delay,
            drain_timeout: timers.drain_timeout,
            unrecorded_init_interval: timers.unrecorded_init_interval,
        },
    }
}
