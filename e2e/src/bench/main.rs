//! `weir-bench` runs the same jobs on Weir and on Kafka Streams. docs/performance.md gives the method.

mod attach;
mod contender;
mod cost;
mod digest;
mod gap;
mod idle;
mod latency;
mod pods;
mod python;
mod queries;
mod reads;
mod recovery;
mod scratch;
mod table;
mod topics;
mod twin;
mod workload;

use std::{num::NonZeroUsize, time::Instant};

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use contender::{Arena, Contender};
use table::Table;

/// Measures Weir beside Kafka Streams. Prints progress to stderr and a Markdown table to stdout.
#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    common: Common,
    /// Without one, `all` runs at its default sizes.
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
}

#[derive(Args)]
struct Common {
    /// Who runs.
    #[arg(long, global = true, value_delimiter = ',', default_value = "weir,streams-default,streams-tuned")]
    peers: Vec<Contender>,
    /// How often each figure is measured.
    #[arg(long, global = true, default_value = "3")]
    rounds: NonZeroUsize,
    /// Of every input.
    #[arg(long, global = true, default_value = "4")]
    partitions: NonZeroUsize,
    /// A plaintext Kafka to use, in place of starting one.
    #[arg(long, global = true, env = "WEIR_TEST_KAFKA")]
    bootstrap_servers: Option<String>,
    /// One more setting for the tuned Kafka Streams. May be repeated.
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    streams_config: Vec<String>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// CPU per record, and peak memory under load.
    Cost(cost::Options),
    /// Memory and CPU with no input.
    Idle(idle::Options),
    /// The time from SIGKILL to committed output.
    Recovery(recovery::Options),
    /// The time from input to committed output, at a steady rate.
    Latency(latency::Options),
    /// The cost of reading one key from a small store and from a large one.
    Reads(reads::Options),
    /// CPU per record of a count in Python, beside Quix Streams.
    Python(python::Options),
    /// The longest gap in a task's output while pods come and go. It needs the testbed's cluster.
    Gap(gap::Options),
    /// The time until many ManagedTopics are Ready, and the operator's memory. It needs the testbed's cluster.
    Topics(topics::Options),
    /// CPU per match with many queries, and the time to a new one's first output. It needs the cluster too.
    Queries(queries::Options),
    /// Every benchmark that needs no cluster, with the options of each.
    All(Everything),
}

#[derive(Parser)]
struct Everything {
    #[command(flatten)]
    cost: cost::Options,
    #[command(flatten)]
    idle: idle::Options,
    #[command(flatten)]
    recovery: recovery::Options,
    #[command(flatten)]
    latency: latency::Options,
    #[command(flatten)]
    reads: reads::Options,
    #[command(flatten)]
    python: python::Options,
}

fn main() -> Result<()> {
    let Cli { common, benchmark } = Cli::parse();
    let start = Instant::now();
    let mut table = Table::new(&common.peers);
    let result =
        run(benchmark.unwrap_or_else(|| Benchmark::All(Everything::parse_from([""]))), common, &mut table);
    // What was measured before a failure is still worth having.
    if !table.is_empty() {
        println!("{table}");
    }
    eprintln!("took {:.0?}", start.elapsed());
    result
}

fn run(benchmark: Benchmark, common: Common, table: &mut Table) -> Result<()> {
    match benchmark {
        Benchmark::Topics(options) => topics::run(&options, common.rounds.get()),
        Benchmark::Cost(options) => cost::run(&Arena::prepare(common)?, &options, table),
        Benchmark::Idle(options) => idle::run(&Arena::prepare(common)?, &options, table),
        Benchmark::Recovery(options) => recovery::run(&Arena::prepare(common)?, &options, table),
        Benchmark::Latency(options) => latency::run(&Arena::prepare(common)?, &options, table),
        Benchmark::Reads(options) => reads::run(&Arena::prepare(common)?, &options, table),
        Benchmark::Python(options) => python::run(&Arena::prepare(common)?, &options),
        Benchmark::Gap(options) => gap::run(&Arena::prepare(common)?, &options, table),
        Benchmark::Queries(options) => queries::run(&Arena::prepare(common)?, &options, table),
        Benchmark::All(all) => {
            let arena = &Arena::prepare(common)?;
            cost::run(arena, &all.cost, table)?;
            idle::run(arena, &all.idle, table)?;
            recovery::run(arena, &all.recovery, table)?;
            latency::run(arena, &all.latency, table)?;
            reads::run(arena, &all.reads, table)?;
            python::run(arena, &all.python)
        }
    }
}
