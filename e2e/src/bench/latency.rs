//! The time from writing a record to reading its committed count, and from a window's end to its final result.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use weir_e2e::{
    Record,
    load::{self, Load},
};

use crate::{
    contender::{App, Arena, Contender, LONGEST_STALL},
    table::Table,
    twin::Goal,
    workload::{Workload, now_ms},
};

/// So many that no key repeats within a commit, where a cache would hide its older record.
const KEYS: usize = 100_000;
const WINDOW_MS: i64 = 1_000;

#[derive(Args)]
#[group(id = "latency")]
pub struct Options {
    /// Records a second while latency is measured.
    #[arg(long, default_value_t = 5000)]
    latency_rate: usize,
    /// How long latency is measured, after as long again to warm up.
    #[arg(long, default_value_t = 10)]
    latency_seconds: u32,
}

pub fn run(arena: &Arena, options: &Options, table: &mut Table) -> Result<()> {
    for _ in 0..arena.rounds {
        for &peer in &arena.peers {
            let input = arena.input()?;
            let mut app = arena.app(peer, Workload::Count, &input, Goal::Time)?;
            app.start()?;
            // A count carries the timestamp of its input.
            measure(&mut app, options, |count| count.timestamp, "count", table)?;
        }
        if arena.peers.contains(&Contender::Weir) {
            let input = arena.input()?;
            let mut app = arena.app(Contender::Weir, Workload::Count, &input, Goal::Time)?;
            let window = json!({"tumbling": {"size": format!("{WINDOW_MS}ms")}, "grace": "0s"});
            let mut manifest = app.manifest();
            manifest["spec"]["pipelines"][0]["from"]["valueFormat"] = "string".into();
            manifest["spec"]["pipelines"][0]["steps"] = json!([
                {"groupBy": {"key": "string(int(value) % 100)"}},
                {"count": {"store": "state", "emit": "Final", "window": window}},
            ]);
            app.start_as(&mut app.launch(&manifest)?.command()?)?;
            let end =
                |result: &Record| Some(i64::from_be_bytes(*result.key.as_ref()?.last_chunk()?) + WINDOW_MS);
            measure(&mut app, options, end, "final result after a repartition", table)?;
        }
    }
    Ok(())
}

/// `due` gives the time from which an output could have been known.
fn measure(
    app: &mut App<'_>,
    options: &Options,
    due: impl Fn(&Record) -> Option<i64>,
    name: &str,
    table: &mut Table,
) -> Result<()> {
    let (kafka, measured) = (&app.arena.kafka, Duration::from_secs(options.latency_seconds.into()));
    kafka.produce(&app.input.stream, load::records(100, KEYS))?;
    app.await_committed(100)?;

    let reader = kafka.tail(&app.output(0))?;
    let load = Load::start(kafka, &app.input.stream, KEYS, options.latency_rate)?;
    let (start, mut latencies) = (Instant::now(), Vec::new());
    while start.elapsed() < measured * 2 {
        let due = reader.next(LONGEST_STALL).and_then(|output| due(&output));
        let due = due.with_context(|| format!("{} stopped writing", app.peer))?;
        if start.elapsed() > measured {
            latencies.push(now_ms()? - due);
        }
    }
    load.finish()?;
    latencies.sort_unstable();
    for percentile in [50, 99] {
        let latency = latencies.get(latencies.len() * percentile / 100).context("nothing was measured")?;
        table.add(&format!("{name}: p{percentile} latency, ms"), app.peer, *latency as f64);
    }
    Ok(())
}
