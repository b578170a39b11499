//! `make chaos`: keeps an app under load, does the faults of a seed to it, and checks its outputs.

mod checker;
mod edition;
mod edits;
mod faults;
mod registry;
mod schedule;
mod tables;
mod trim;
mod verdict;

use std::{
    cell::RefCell,
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use serde_json::json;
use weir_e2e::{
    Record,
    broker::Broker,
    cluster::{Release, Sandbox, hub_address},
    eventually,
    load::{self, Load},
    wait::within,
    wait_until,
};

use crate::{checker::Sink, edition::Edition, edits::Edits, registry::Registry, schedule::Kind};

const APP: &str = "chaos";
const INPUT: &str = "input";
/// The input in Avro, which the app both writes and reads.
const ENCODED: &str = "encoded";
const PARTITIONS: usize = 4;
const KEYS: usize = 997;
/// The records of half an hour, which lie in the input before the app starts.
const BACKLOG: usize = 20_000;
const BACKLOG_PACE_MS: i64 = 90;
/// The table's input.
const ROWS: &str = "rows";
const ROW_PARTITIONS: usize = 2;
/// The rows that the load updates.
const LIVE_ROWS: usize = 2_003;
/// For each live row. The others lie still, so that only a scan can bring their results into line.
const ROWS_PER_LIVE_ROW: usize = 8;
/// Enough for a rollout that follows several of kubelet's back-offs.
const RECOVERY: Duration = Duration::from_secs(300);

/// Keeps an app under load, does the faults of a seed to it, and checks its outputs. It starts
/// brokers of its own, and runs on the testbed: `make chaos`.
#[derive(Parser)]
#[command(name = "weir-chaos")]
struct Settings {
    /// Decides the faults. Defaults to a random one.
    #[arg(long, default_value_t = fastrand::u32(..).into(), hide_default_value = true)]
    seed: u64,

    /// No fault starts after this many minutes, once the first round is over. A round has each fault once.
    #[arg(long, default_value_t = 10)]
    minutes: u32,

    /// Faults go on past --minutes until there have been this many.
    #[arg(long, default_value_t = 0)]
    faults: usize,

    /// The longest that a fault lasts, in seconds. The default is past every timeout of a hand-over.
    /// A long stop lasts three times as long.
    #[arg(long, default_value_t = 20)]
    longest: u16,

    /// Faults to leave out.
    #[arg(long, value_delimiter = ',')]
    skip: Vec<Kind>,

    /// Brokers in the Kafka cluster.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=9))]
    brokers: u8,

    /// Input records a second. The table gets a tenth as many.
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(100..=10_000))]
    rate: u16,
}

impl Settings {
    fn longest(&self) -> Duration {
        Duration::from_secs(self.longest.into())
    }

    /// The changelogs' `delete.retention.ms`. A cold restore that takes nearly as long halts, so it
    /// leaves room for several faults in a row.
    fn tombstone_life(&self) -> Duration {
        (6 * self.longest()).max(Duration::from_secs(60))
    }

    /// Past the brokers' retention check. From `--longest=10` on it is also past half the life of a
    /// tombstone, which is as long as a pod trusts files that are behind.
    fn long_stop(&self) -> Duration {
        3 * self.longest() + Duration::from_secs(3)
    }
}

struct Timeline {
    start: Instant,
    lines: RefCell<Vec<String>>,
}

impl Timeline {
    fn note(&self, what: impl AsRef<str>) {
        let line = format!("{:7.1}s  {}", self.start.elapsed().as_secs_f64(), what.as_ref());
        println!("{line}");
        self.lines.borrow_mut().push(line);
    }
}

struct World<'a> {
    settings: &'a Settings,
    timeline: &'a Timeline,
    broker: &'a Broker,
    registry: &'a Registry,
    sandbox: &'a Sandbox,
    release: &'a Release<'a>,
    edits: Edits,
}

fn main() -> ExitCode {
    let settings = Settings::parse();
    let timeline = Timeline { start: Instant::now(), lines: RefCell::default() };
    timeline.note(format!("seed {}", settings.seed));
    match run(&settings, &timeline) {
        Ok(()) => {
            println!("Seed {} passed.", settings.seed);
            ExitCode::SUCCESS
        }
        Err(error) => {
            // Again, because the pods' logs have been printed since.
            eprintln!("\n{}\n\nSeed {} failed: {error:#}", timeline.lines.borrow().join("\n"), settings.seed);
            ExitCode::FAILURE
        }
    }
}

fn run(settings: &Settings, timeline: &Timeline) -> Result<()> {
    let broker = Broker::start_killable(&hub_address()?, settings.brokers, &[])?;
    run_on(&broker, settings, timeline).inspect_err(|_| match broker.keep_evidence() {
        Ok(path) => timeline.note(format!("the brokers' logs and data are in {}", path.display())),
        Err(error) => timeline.note(format!("the brokers' data could not be kept: {error:#}")),
    })
}

fn run_on(broker: &Broker, settings: &Settings, timeline: &Timeline) -> Result<()> {
    let registry = Registry::start(&hub_address()?)?;
    let sandbox = Sandbox::without_connection(APP, broker.kafka())?;
    sandbox.apply_connection(&json!({"schemaRegistry": {"url": registry.url}}))?;
    let release = sandbox.install_chart(&json!({}))?;
    let world = World {
        settings,
        timeline,
        broker,
        registry: &registry,
        sandbox: &sandbox,
        release: &release,
        edits: Edits::default(),
    };

    for topic in [INPUT, &Sink::Copies.topic(), ENCODED] {
        sandbox.kafka.create_topic(topic, PARTITIONS, &[])?;
    }
    sandbox.kafka.produce(INPUT, backlog())?;
    sandbox.kafka.create_topic(ROWS, ROW_PARTITIONS, &[])?;
    sandbox.kafka.produce(ROWS, first_rows())?;
    sandbox.apply_yaml(&world.manifest(Edition::FIRST))?;
    let load = Load::start(&sandbox.kafka, INPUT, KEYS, settings.rate.into())?;
    world.await_health()?;
    let topics = world.accounted_topics()?;

    world.do_rounds()?;

    // A wrong count shows only in its key's next output.
    let inputs = || sandbox.kafka.end_offsets(INPUT).map(|ends| ends.iter().sum::<i64>());
    let due = eventually("the input's end", inputs)? + 2 * KEYS as i64;
    wait_until("every key to come round again", || Ok(inputs()? >= due))?;
    world.check_outputs(BACKLOG + load.finish()?)?;
    world.check_topics(&topics)?;
    sandbox.passed();
    Ok(())
}

/// Its values are none of the load's.
fn backlog() -> impl Iterator<Item = Record> {
    let now = jiff::Timestamp::now().as_millisecond();
    (0..BACKLOG).map(move |nth| {
        let time = now - (BACKLOG - nth) as i64 * BACKLOG_PACE_MS;
        Record::new(load::key(nth % KEYS), (1_000_000_000 + nth).to_string()).at(time)
    })
}

/// The live ones are spread among the others, so that a scan meets updates all along its way.
fn first_rows() -> impl Iterator<Item = Record> {
    (0..LIVE_ROWS * ROWS_PER_LIVE_ROW).map(|nth| {
        let key = load::key(nth / ROWS_PER_LIVE_ROW) + &"+".repeat(nth % ROWS_PER_LIVE_ROW);
        Record::new(key, (1_000_000 + nth).to_string())
    })
}

impl World<'_> {
    fn do_rounds(&self) -> Result<()> {
        let Settings { seed, minutes, faults, skip, rate, .. } = self.settings;
        let kinds: Vec<_> =
            Kind::value_variants().iter().copied().filter(|kind| !skip.contains(kind)).collect();
        let (start, mut done) = (Instant::now(), 0);
        let is_over = |done: usize| {
            start.elapsed().as_secs() >= u64::from(*minutes) * 60 && done >= kinds.len().max(*faults)
        };
        for round in schedule::rounds(*seed, &kinds, self.settings.longest()) {
            let updates = Load::start(&self.sandbox.kafka, ROWS, LIVE_ROWS, usize::from(*rate) / 10)?;
            for fault in round {
                if is_over(done) {
                    break;
                }
                self.inflict(&fault)?;
                sleep(fault.calm);
                done += 1;
            }
            self.await_health()?;
            // In each round, because the next edit would mend a wrong total.
            updates.finish()?;
            self.check_tables()?;
            if is_over(done) {
                break;
            }
        }
        self.timeline.note(format!("{done} faults"));
        Ok(())
    }

    /// Ready under the last edit, with nobody's help, and caught up with the input as it was then.
    fn await_health(&self) -> Result<()> {
        self.release.await_leader()?;
        within(RECOVERY, "the app to be ready", || {
            let app = self.sandbox.get("streamapp", APP)?;
            app.ensure_ready()?;
            ensure!(app["status"]["edit"].is_null(), "an edit is under way: {}", app["status"]);
            self.sandbox.pods_of(APP)?.iter().try_for_each(|pod| pod.http("/readyz").map(drop))
        })?;
        self.sandbox.kafka.await_consumed(&self.sandbox.name, INPUT)?;
        self.edits.is_pending.set(false);
        self.timeline.note("the app is ready, and has caught up");
        Ok(())
    }
}
