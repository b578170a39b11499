//! The pause after SIGKILL, for a count under load that is started again at once.

use std::{
    collections::BTreeSet,
    num::NonZeroUsize,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use weir_e2e::{
    Record, check,
    load::{self, Load},
};

use crate::{
    contender::{App, Arena, Contender, LONGEST_STALL},
    scratch::Input,
    table::Table,
    twin::Goal,
    workload::{Workload, bulk_writer, shuffled},
};

/// Every key's count in the changelog that a contender starts from.
pub const FIRST_COUNT: i64 = 1_000;

#[derive(Args)]
#[group(id = "recovery")]
pub struct Options {
    /// Sizes of the state that is recovered.
    #[arg(long, value_delimiter = ',', default_value = "50000,5000000")]
    state_keys: Vec<NonZeroUsize>,
    /// What becomes of the state directory at a kill.
    #[arg(long, value_delimiter = ',', default_value = "kept,lost")]
    volumes: Vec<Volume>,
    /// Records a second around a kill.
    #[arg(long, default_value = "2000")]
    recovery_rate: NonZeroUsize,
    /// How long the load runs before each kill.
    #[arg(long, default_value_t = 3)]
    seconds_before_kill: u32,
    /// Leaves these out of the recovery benchmark. The default Kafka Streams takes 45 s for each kill.
    #[arg(long, value_delimiter = ',')]
    no_recovery_for: Vec<Contender>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Volume {
    Kept,
    Lost,
}

pub fn run(arena: &Arena, options: &Options, table: &mut Table) -> Result<()> {
    let peers: Vec<_> = arena.peers.iter().filter(|peer| !options.no_recovery_for.contains(peer)).collect();
    for keys in options.state_keys.iter().map(|keys| keys.get()) {
        let inputs: Vec<_> = peers.iter().map(|_| arena.input()).collect::<Result<_>>()?;
        let apps =
            peers.iter().zip(&inputs).map(|(peer, input)| start_with_state(arena, **peer, input, keys));
        let mut apps: Vec<_> = apps.collect::<Result<_>>()?;
        for &volume in &options.volumes {
            let case =
                format!("{keys} keys, volume {}", if volume == Volume::Kept { "kept" } else { "lost" });
            for _ in 0..arena.rounds {
                for app in &mut apps {
                    let (first, all) = kill_under_load(arena, options, app, keys, volume)?;
                    table.add(&format!("{case}: kill to first output, s"), app.peer, first.as_secs_f64());
                    table.add(
                        &format!("{case}: kill to output of every task, s"),
                        app.peer,
                        all.as_secs_f64(),
                    );
                }
            }
        }
        apps.iter().try_for_each(|app| check_counts(arena, app))?;
    }
    Ok(())
}

fn start_with_state<'a>(arena: &'a Arena, peer: Contender, input: &'a Input, keys: usize) -> Result<App<'a>> {
    let mut app = arena.app(peer, Workload::Count, input, Goal::Time)?;
    let first_input = seed(&app, keys)?;
    app.start()?;
    app.await_committed(first_input)?;
    Ok(app)
}

/// Writes a count's changelog directly, which is far quicker than counting that many keys. Then
/// writes a little input, and returns how much.
pub fn seed(app: &App<'_>, keys: usize) -> Result<usize> {
    const RECORDS: usize = 1_000;
    let (kafka, changelog) = (&app.arena.kafka, format!("{}-state-changelog", app.id()));
    kafka.create_topic(&changelog, app.arena.partitions, &[("cleanup.policy", "compact")])?;
    kafka.commit_start(app.id(), &app.input.stream)?;
    let counts = shuffled(keys).map(|key| Record::long(load::key(key), FIRST_COUNT));
    bulk_writer(kafka)?.write(&changelog, counts)?;
    kafka.produce(&app.input.stream, load::records(RECORDS, keys))?;
    Ok(RECORDS)
}

/// The times from the kill to the first committed output, and to that of the last partition.
fn kill_under_load(
    arena: &Arena,
    options: &Options,
    app: &mut App<'_>,
    keys: usize,
    volume: Volume,
) -> Result<(Duration, Duration)> {
    let (kafka, output, done_before) = (&arena.kafka, app.output(0), app.committed()?);
    let load = Load::start(kafka, &app.input.stream, keys, options.recovery_rate.get())?;
    thread::sleep(Duration::from_secs(options.seconds_before_kill.into()));
    let reader = kafka.tail(&output)?;
    // The kill falls anywhere between two commits.
    thread::sleep(Duration::from_millis(fastrand::u64(..100)));

    let killed = Instant::now();
    app.process()?.kill()?;
    // Whatever the dead process committed lies below these offsets.
    let ends = kafka.end_offsets(&output)?;
    if volume == Volume::Lost {
        app.lose_volume()?;
    }
    app.start()?;

    let (mut first, mut resumed) = (None, BTreeSet::new());
    while resumed.len() < ends.len() {
        let Some(record) = reader.next(Duration::from_secs(1)) else {
            app.process()?.ensure_running()?;
            ensure!(killed.elapsed() < LONGEST_STALL, "{} did not recover", app.peer);
            continue;
        };
        let partition = usize::try_from(record.partition.unwrap_or_default())?;
        if ends.get(partition).is_some_and(|end| record.offset >= *end) {
            first.get_or_insert(killed.elapsed());
            resumed.insert(partition);
        }
    }
    let pauses = (first.context("the output has no partitions")?, killed.elapsed());
    app.await_committed(done_before + load.finish()?)?;
    Ok(pauses)
}

pub fn check_counts(arena: &Arena, app: &App<'_>) -> Result<()> {
    let mut want = check::tally(&arena.kafka.read(&app.input.stream)?);
    want.values_mut().for_each(|count| *count += FIRST_COUNT);
    let got = check::latest(&arena.kafka.read_settled(&app.output(0))?)?;
    check::same_counts(&want, &got).with_context(|| format!("{} counted wrongly across its kills", app.peer))
}
