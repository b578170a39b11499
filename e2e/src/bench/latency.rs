//! The time from writing a record to reading its committed count.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use weir_e2e::load::{self, Load};

use crate::{
    contender::{Arena, LONGEST_STALL},
    table::Table,
    twin::Goal,
    workload::{Workload, now_ms},
};

/// So many that no key repeats within a commit, where a cache would hide its older record.
const KEYS: usize = 100_000;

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
    let measured = Duration::from_secs(options.latency_seconds.into());
    for _ in 0..arena.rounds {
        for &peer in &arena.peers {
            let input = arena.input()?;
            let mut app = arena.app(peer, Workload::Count, &input, Goal::Time)?;
            app.start()?;
            arena.kafka.produce(&input.stream, load::records(100, KEYS))?;
            app.await_committed(100)?;

            let reader = arena.kafka.tail(&app.output(0))?;
            let load = Load::start(&arena.kafka, &input.stream, KEYS, options.latency_rate)?;
            let (start, mut latencies) = (Instant::now(), Vec::new());
            while start.elapsed() < measured * 2 {
                // A count carries the timestamp of its input.
                let written = reader.next(LONGEST_STALL).and_then(|record| record.timestamp);
                let latency = written
                    .with_context(|| format!("{peer} stopped writing"))
                    .and_then(|at| Ok(now_ms()? - at))?;
                if start.elapsed() > measured {
                    latencies.push(latency);
                }
            }
            load.finish()?;
            latencies.sort_unstable();
            for percentile in [50, 99] {
                let latency =
                    latencies.get(latencies.len() * percentile / 100).context("nothing was measured")?;
                table.add(&format!("count: p{percentile} latency, ms"), peer, *latency as f64);
            }
        }
    }
    Ok(())
}
