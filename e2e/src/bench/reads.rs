//! The cost of reading one key over HTTP, from a small store and from a large one.

use std::{
    num::NonZeroUsize,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use weir_e2e::{check, free_port, load, stores::StoreClient, wait::within};

use crate::{
    contender::{App, Arena, Contender, LONGEST_STALL},
    recovery::{FIRST_COUNT, seed},
    table::Table,
    twin::Goal,
    workload::Workload,
};

const QUIET: Duration = Duration::from_millis(500);

#[derive(Args)]
#[group(id = "reads")]
pub struct Options {
    /// Sizes of the store that is read.
    #[arg(long, value_delimiter = ',', default_value = "50000,5000000")]
    store_keys: Vec<NonZeroUsize>,
    /// Reads in each round, one after another.
    #[arg(long, default_value = "20000")]
    point_reads: NonZeroUsize,
}

pub fn run(arena: &Arena, options: &Options, table: &mut Table) -> Result<()> {
    for keys in options.store_keys.iter().map(|keys| keys.get()) {
        let input = arena.input()?;
        let mut app = arena.app(Contender::Weir, Workload::Count, &input, Goal::Cost)?;
        let stores = serve(&mut app, keys)?;
        let (counted, mut random) =
            (check::tally(&arena.kafka.read(&input.stream)?), fastrand::Rng::with_seed(3));
        let mut read = |query: &str| {
            let (key, began) = (load::key(random.usize(..keys)), Instant::now());
            let (_, answer) = stores.ask(&format!("/state/keys/{key}{query}"))?;
            let took = began.elapsed();
            ensure!(answer["value"] == FIRST_COUNT + counted.get(&key).unwrap_or(&0), "{key} gave {answer}");
            Ok(took)
        };
        let reads = options.point_reads.get();
        (0..reads / 2).try_for_each(|_| read("").map(drop))?;
        for (kind, query) in (0..arena.rounds).flat_map(|_| [("read", ""), ("stale read", "?stale=true")]) {
            let before = app.process()?.cpu_seconds()?;
            let mut times = (0..reads).map(|_| read(query)).collect::<Result<Vec<_>>>()?;
            let cpu = app.process()?.cpu_seconds()? - before;
            times.sort();
            for (measure, seconds) in [
                ("CPU", cpu / reads as f64),
                ("p50 latency", times[reads / 2].as_secs_f64()),
                ("p99 latency", times[reads * 99 / 100].as_secs_f64()),
            ] {
                table.add(&format!("{kind}, {keys} keys: {measure}, µs"), Contender::Weir, seconds * 1e6);
            }
        }
    }
    Ok(())
}

/// The restart leaves every key in the files and none in memory, whatever the store's size.
fn serve(app: &mut App<'_>, keys: usize) -> Result<StoreClient> {
    let (records, mut manifest) = (seed(app, keys)?, app.manifest());
    manifest["spec"]["queryable"] = json!({"open": true});
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = app.launch(&manifest)?.env("WEIR_LISTEN", &address).command()?;
    app.start_as(&mut command)?;
    app.await_committed(records)?;
    app.process()?.stop()?;
    app.start_as(&mut command)?;

    let (stores, process) = (StoreClient::new(&address)?, app.process()?);
    (0..64).try_for_each(|key| stores.get(&format!("/state/keys/{}", load::key(key % keys))).map(drop))?;
    within(LONGEST_STALL, "the compactions to end", || {
        let before = process.cpu_seconds()?;
        thread::sleep(QUIET);
        ensure!(process.cpu_seconds()? - before < QUIET.as_secs_f64() / 10.0, "it is still busy");
        Ok(())
    })?;
    Ok(stores)
}
