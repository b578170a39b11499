//! The longest pause in any one task's committed output, while pods come and go under load.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use parking_lot::Mutex;
use weir_e2e::{kafka::Reader, load::Load, wait::within};

use crate::{
    contender::{Arena, Contender, LONGEST_STALL},
    pods::Pods,
    recovery::{check_counts, seed},
    table::Table,
    twin::Goal,
    workload::Workload,
};

/// Kafka Streams moves a task to a new instance at its next probing rebalance, a minute later at best.
const PROBING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Options {
    /// What happens in each round, in this order.
    #[arg(long, value_delimiter = ',', default_value = "nothing,rollout,scaling,kill,silent-node")]
    events: Vec<Event>,
    /// The size of the state.
    #[arg(long, default_value = "1000000")]
    keys: NonZeroUsize,
    /// Pods, each on a node of its own. Scaling adds one and takes it away again.
    #[arg(long, default_value = "2")]
    replicas: NonZeroUsize,
    /// Copies of each task's state.
    #[arg(long, default_value_t = 1)]
    standbys: usize,
    /// Records a second.
    #[arg(long, default_value = "1000")]
    rate: NonZeroUsize,
    /// How long the output is watched once the pods are ready again.
    #[arg(long, default_value_t = 10)]
    watch_seconds: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Event {
    Nothing,
    Rollout,
    Scaling,
    Kill,
    SilentNode,
}

pub fn run(arena: &Arena, options: &Options, table: &mut Table) -> Result<()> {
    for &peer in &arena.peers {
        let input = arena.input()?;
        let mut app = arena.app(peer, Workload::Count, &input, Goal::Failover)?;
        let first_input = seed(&app, options.keys.get())?;
        let mut pods = Pods::deploy(&app, options.replicas.get(), options.standbys)?;
        app.await_committed(first_input)?;

        let watch = Watch::start(arena.kafka.tail(&app.output(0))?, arena.partitions);
        let load = Load::start(&arena.kafka, &input.stream, options.keys.get(), options.rate.get())?;
        for &event in options.events.iter().cycle().take(options.events.len() * arena.rounds) {
            // A failure of the first pod would pause nothing before it has got its tasks back.
            if peer != Contender::Weir && matches!(event, Event::Kill | Event::SilentNode) {
                thread::sleep(PROBING_INTERVAL);
            }
            // The standbys catch up, and the last event's pauses pass.
            watch.longest_gap_after(Duration::from_secs(options.watch_seconds.into()))?;
            let (name, gap) = measure(event, peer, options, &mut pods, &watch)?;
            table.add(&format!("longest gap {name}, s"), peer, gap.as_secs_f64());
        }
        app.await_committed(first_input + load.finish()?)?;
        check_counts(arena, &app)?;
    }
    Ok(())
}

fn measure(
    event: Event,
    peer: Contender,
    options: &Options,
    pods: &mut Pods,
    watch: &Watch,
) -> Result<(&'static str, Duration)> {
    let watched = Duration::from_secs(options.watch_seconds.into());
    let name = match event {
        Event::Nothing => "with no event",
        Event::Rollout => pods.roll_out().map(|()| "in a rollout")?,
        Event::Kill => pods.kill().map(|()| "when a pod is killed")?,
        Event::Scaling => {
            pods.scale(options.replicas.get() + 1)?;
            pods.await_settled()?;
            thread::sleep(if peer == Contender::Weir { watched } else { watched + PROBING_INTERVAL });
            pods.scale(options.replicas.get())?;
            "in scaling out and in"
        }
        Event::SilentNode => {
            let outage = pods.silence_node()?;
            let gap = watch.longest_gap_after(watched)?;
            drop(outage);
            pods.await_settled()?;
            return Ok(("when a node goes silent", gap));
        }
    };
    pods.await_settled()?;
    Ok((name, watch.longest_gap_after(watched)?))
}

/// Follows the output on a thread that ends when this is dropped.
struct Watch(Arc<Mutex<Arrivals>>);

struct Arrivals {
    /// For each partition.
    latest: Vec<Instant>,
    longest_gap: Duration,
}

impl Watch {
    fn start(reader: Reader, partitions: usize) -> Self {
        let arrivals = Arrivals { latest: vec![Instant::now(); partitions], longest_gap: Duration::ZERO };
        let watch = Self(Arc::new(Mutex::new(arrivals)));
        let arrivals = Arc::downgrade(&watch.0);
        thread::spawn(move || {
            while let Some(arrivals) = arrivals.upgrade() {
                let partition = reader.next(Duration::from_secs(1)).and_then(|record| record.partition);
                let Arrivals { latest, longest_gap } = &mut *arrivals.lock();
                if let Some(latest) = partition.and_then(|partition| latest.get_mut(partition as usize)) {
                    *longest_gap = latest.elapsed().max(*longest_gap);
                    *latest = Instant::now();
                }
            }
        });
        watch
    }

    /// Waits this long, and then until every task has written again. Returns the longest gap since
    /// the last call.
    fn longest_gap_after(&self, time: Duration) -> Result<Duration> {
        thread::sleep(time);
        let now = Instant::now();
        within(LONGEST_STALL, "output from every task", || {
            let mut arrivals = self.0.lock();
            ensure!(arrivals.latest.iter().all(|latest| *latest > now), "some are silent");
            Ok(std::mem::take(&mut arrivals.longest_gap))
        })
    }
}
