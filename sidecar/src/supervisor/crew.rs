//! The threads of one session. Dropping the crew stops them all, and waits for them.

use std::{sync::Arc, time::Duration};

use crossbeam_channel::{Receiver, Sender};
use weir_kafka::{Admin, BatchConsumer, ClientSettings, ConsumerOptions, KafkaError, control::ControlReader};
use weir_plan::commit::ProducerEpoch;

use super::{End, Event};
use crate::{
    commit::{Committer, Outlets},
    process::Process,
    progress::Progress,
    restore,
    threads::{Poller, Pool},
    worker,
};

/// Opening a store mostly waits for the disk, so there are more of these than cores.
const OPENERS: usize = 8;

pub struct Consumers {
    workers: Vec<BatchConsumer>,
    restorers: Vec<BatchConsumer>,
}

impl Consumers {
    pub fn connect(process: &Process, settings: &ClientSettings) -> Result<Self, KafkaError> {
        let threads = process.settings.workers();
        let options = ConsumerOptions {
            prefetch_bytes: share(process),
            fetch_wait: process.settings.timers.fetch_wait,
        };
        let connect = |role: &str| -> Result<Vec<_>, _> {
            (0..threads)
                .map(|_| {
                    BatchConsumer::new(settings, &format!("{}-{role}", process.transactional_id()), options)
                })
                .collect()
        };
        Ok(Self { workers: connect("input")?, restorers: connect("restore")? })
    }
}

/// The prefetch budget goes in equal parts to workers' consumers, their tasks' queues, and restorers.
fn share(process: &Process) -> usize {
    process.budget.prefetch / (3 * process.settings.workers())
}

/// The fields are dropped in this order.
pub struct Crew {
    pub workers: Vec<Poller<worker::Command>>,
    pub committer: Committer,
    pub restorers: Vec<Poller<restore::Command>>,
    pub openers: Pool,
    pub progress: Progress,
    _control: Poller<()>,
    pub events: Receiver<Event>,
    pub sender: Sender<Event>,
    /// As the coordinator named it right after the initialisation.
    pub epoch: ProducerEpoch,
}

impl Crew {
    pub fn start(
        process: &Arc<Process>,
        consumers: Consumers,
        outlets: Outlets,
        reader: ControlReader,
        admin: &Admin,
    ) -> Result<Self, End> {
        let (sender, events) = crossbeam_channel::unbounded();
        let epoch = outlets.closer.epoch();
        let (committer, pace) = Committer::start(process.clone(), outlets, sender.clone())?;
        let progress = Progress::start(admin.clone(), process.names().group(), process.settings.timers)?;
        let workers = consumers.workers.into_iter().map(|consumer| {
            worker::start(
                process.clone(),
                consumer,
                pace.clone(),
                share(process),
                sender.clone(),
                progress.nudge(),
            )
        });
        let restorers = consumers
            .restorers
            .into_iter()
            .map(|consumer| restore::start(process.clone(), consumer, sender.clone()));
        let control_events = sender.clone();
        Ok(Self {
            workers: workers.collect::<Result<_, _>>()?,
            committer,
            restorers: restorers.collect::<Result<_, _>>()?,
            openers: Pool::start("open", OPENERS)?,
            progress,
            _control: Poller::start("control", reader.waker(), move |stop| {
                follow_control(reader, &stop, &control_events)
            })?,
            events,
            sender,
            epoch,
        })
    }
}

/// Losing sight of the control topic stops nothing: whoever takes a task away fences this pod first.
fn follow_control(mut reader: ControlReader, stop: &Receiver<()>, events: &Sender<Event>) {
    while !stop.try_recv().is_err_and(|error| error.is_disconnected()) {
        let news = match reader.poll(Duration::from_secs(1)) {
            Ok(false) => continue,
            Ok(true) => reader.state().cloned(),
            Err(error) => {
                tracing::warn!(%error, "cannot follow the control topic");
                let _ = stop.recv_timeout(Duration::from_secs(1));
                reader.state().cloned()
            }
        };
        let _ = events.send(Event::Control(news));
    }
}
