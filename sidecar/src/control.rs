//! The threads that follow the control topic, and write a pod's own records there.

use std::{io, sync::Arc, time::Duration};

use crossbeam_channel::{Receiver, Sender};
use weir_kafka::{
    ClientSettings, ErrorKind, KafkaError, Producer, ProducerOptions,
    control::{ControlReader, with_bytes},
};
use weir_plan::{
    TaskId,
    control::{ControlRecord, ControlState, GrantNumber, PodCertificate},
    report::Reason,
};
use weir_supervisor::{End, Event, problem};

use crate::{
    threads::{self, Poller},
    topology::Topology,
};

pub fn state(read: Result<&ControlState, KafkaError>) -> Result<Arc<ControlState>, End> {
    read.map(|state| state.clone().into()).map_err(|error| match error.kind() {
        ErrorKind::Invalid => End::Failed(problem(Reason::PlanUnreadable, error)),
        _ => End::kafka(error),
    })
}

/// Losing sight of the control topic stops nothing: whoever takes a task away fences this pod first.
pub fn follow(mut reader: ControlReader, events: Sender<Event>) -> io::Result<Poller<()>> {
    Poller::start("control", reader.waker(), move |stop| {
        while !stop.try_recv().is_err_and(|error| error.is_disconnected()) {
            match reader.poll(Duration::from_secs(1)) {
                Ok(false) => continue,
                Ok(true) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot follow the control topic");
                    let _ = stop.recv_timeout(Duration::from_secs(1));
                }
            }
            let _ = events.send(state(reader.state()).map_or_else(Event::Abort, Event::Control));
        }
    })
}

/// It does not go through the operator: a restarted pod is read while that is away, and only who may write the topic can
/// put a key there.
pub fn write_certificate(topology: &Topology, kafka: &ClientSettings, pem: &str) {
    let record =
        ControlRecord::Certificate(PodCertificate { ordinal: topology.process.ordinal, pem: pem.into() });
    if let Err(error) =
        connect(topology, kafka).and_then(|mut producer| write(topology, &mut producer, [record]))
    {
        tracing::warn!(%error, "cannot publish this pod's key, so its peers cannot read from it yet");
    }
}

type Releases = Vec<(TaskId, GrantNumber)>;

/// Writes releases, which are not part of a transaction. Dropping it waits for those that it was given.
pub struct Releaser {
    releases: Option<Sender<Releases>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Releaser {
    /// Start it ahead of the commit, so that it connects meanwhile.
    pub fn start(topology: Arc<Topology>, kafka: ClientSettings, events: Sender<Event>) -> io::Result<Self> {
        let (releases, received) = crossbeam_channel::unbounded();
        let thread = threads::spawn("release", move || {
            if let Err(error) = write_releases(&topology, &kafka, &received, &events) {
                let _ = events.send(Event::Abort(End::kafka(error)));
            }
        })?;
        Ok(Self { releases: Some(releases), thread: Some(thread) })
    }

    pub fn write(&self, releases: Releases) {
        self.releases.as_ref().map(|sender| sender.send(releases));
    }
}

impl Drop for Releaser {
    fn drop(&mut self) {
        self.releases = None;
        self.thread.take().map(std::thread::JoinHandle::join);
    }
}

fn write_releases(
    topology: &Topology,
    kafka: &ClientSettings,
    received: &Receiver<Releases>,
    events: &Sender<Event>,
) -> Result<(), KafkaError> {
    let mut producer = connect(topology, kafka)?;
    for releases in received {
        let records = releases.iter().cloned().map(|(task, grant)| ControlRecord::Release { task, grant });
        write(topology, &mut producer, records)?;
        releases.iter().for_each(|(task, grant)| tracing::info!(%task, grant = grant.0, "released"));
        topology.process.metrics.releases.inc_by(releases.len() as u64);
        let _ = events.send(Event::ReleasesWritten(releases.into_iter().map(|(task, _)| task).collect()));
    }
    Ok(())
}

fn connect(topology: &Topology, kafka: &ClientSettings) -> Result<Producer, KafkaError> {
    let options = ProducerOptions { timeout: topology.timers().call_timeout(), ..Default::default() };
    let mut producer = Producer::without_idempotence(kafka, &topology.transactional_id(), options)?;
    producer.destination(&topology.names().control_topic()).map(|_| producer)
}

fn write(
    topology: &Topology,
    producer: &mut Producer,
    records: impl IntoIterator<Item = ControlRecord>,
) -> Result<(), KafkaError> {
    let topic = producer.destination(&topology.names().control_topic())?;
    records.into_iter().try_for_each(|record| with_bytes(&record, |record| producer.send(topic, record)))?;
    producer.flush().map(drop)
}
