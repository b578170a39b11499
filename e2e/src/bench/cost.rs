//! CPU per record and peak memory, while working through a backlog.

use std::{
    num::NonZeroUsize,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use weir_e2e::binary;

use crate::{
    attach,
    contender::{App, Arena, Contender, LONGEST_STALL},
    table::Table,
    twin::Goal,
    workload::{ORDER_BYTES, Size, Workload},
};

const SAMPLING: Duration = Duration::from_millis(25);

#[derive(Args)]
#[group(id = "cost")]
pub struct Options {
    /// The jobs whose cost is measured.
    #[arg(long, value_delimiter = ',', default_value = "filter,count,hot-count,window,join,queries")]
    workloads: Vec<Workload>,
    /// Distinct keys in the input.
    #[arg(long, default_value = "1000000")]
    keys: NonZeroUsize,
    /// The size of each value. Its last field is padded to fit.
    #[arg(long, default_value_t = ORDER_BYTES)]
    record_bytes: usize,
    /// Records before the measurement starts. The default depends on the workload.
    #[arg(long)]
    warm_up: Option<usize>,
    /// Records that are measured. The default depends on the workload.
    #[arg(long)]
    records: Option<usize>,
}

pub fn run(arena: &Arena, options: &Options, table: &mut Table) -> Result<()> {
    for &workload in &options.workloads {
        let (warm_up, measured) = workload.default_size();
        let warm_up = options.warm_up.unwrap_or(warm_up);
        let total = warm_up.saturating_add(options.records.unwrap_or(measured));
        let (input, name) = (arena.input()?, workload.name());
        let size = Size { records: total, keys: options.keys.get(), record_bytes: options.record_bytes };
        let expected = workload.generate(&arena.kafka, &input, size)?;
        let measure = |app: &mut App<'_>| {
            let (warm_records, warm_cpu) = await_warm(app, warm_up)?;
            ensure!(
                warm_records < total,
                "{} finished within one commit of its warm-up; raise --records",
                app.peer
            );
            app.await_committed(total)?;
            let process = app.process()?;
            let (cpu, memory) = (process.cpu_seconds()? - warm_cpu, process.peak_resident_mib()?);
            expected.check(&arena.kafka, app)?;
            Ok((cpu * 1e6 / (total - warm_records) as f64, memory))
        };
        for _ in 0..arena.rounds {
            for &peer in &arena.peers {
                let mut app = arena.app(peer, workload, &input, Goal::Cost)?;
                if workload == Workload::Queries && peer == Contender::Weir {
                    attach::queries(&app)?;
                }
                app.start()?;
                let (micros, memory) = measure(&mut app)?;
                table.add(&format!("{name}: CPU per record, µs"), peer, micros);
                table.add(&format!("{name}: peak memory, MiB"), peer, memory);
            }
            if workload == Workload::Filter && arena.peers.contains(&Contender::Weir) {
                let mut app = arena.app(Contender::Weir, workload, &input, Goal::Cost)?;
                let (mut bare, partitions) =
                    (Command::new(binary("examples/bare-filter")?), arena.partitions.to_string());
                bare.args([arena.kafka.bootstrap(), app.id(), &input.stream, &partitions, &app.output(0)]);
                app.start_as(&mut bare)?;
                table.add(
                    "filter, a bare rdkafka loop: CPU per record, µs",
                    Contender::Weir,
                    measure(&mut app)?.0,
                );
            }
        }
    }
    Ok(())
}

/// The records and the CPU time to leave out of the measurement.
///
/// When a commit shows, work on the next has begun. So the time is read one commit before the
/// count: the error is then at most one commit's work too much, which weighs most on the fastest.
fn await_warm(app: &mut App<'_>, warm_up: usize) -> Result<(usize, f64)> {
    let (mut committed, mut cpu, mut since) = (0, 0.0, Instant::now());
    loop {
        thread::sleep(SAMPLING);
        let now = app.committed()?;
        if now > committed {
            if now >= warm_up {
                return Ok((now, cpu));
            }
            (committed, cpu, since) = (now, app.process()?.cpu_seconds()?, Instant::now());
        }
        ensure!(since.elapsed() < LONGEST_STALL, "{} stalled at {committed} records", app.peer);
    }
}
