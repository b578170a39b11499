//! CPU per record and peak memory, while working through a backlog.

use std::{
    num::NonZeroUsize,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use weir_e2e::{binary, wait::within};

use crate::{
    attach,
    contender::{App, Arena, Contender, LONGEST_STALL},
    table::Table,
    twin::Goal,
    workload::{MOVED, ORDER_BYTES, Size, Workload},
};

const SAMPLING: Duration = Duration::from_millis(25);

#[derive(Args)]
#[group(id = "cost")]
pub struct Options {
    /// The jobs whose cost is measured.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "filter,count,hot-count,window,rekeyed-window,join,queries"
    )]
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
        let size = Size { records: total, keys: options.keys.get(), record_bytes: options.record_bytes };
        if workload == Workload::RekeyedWindow {
            run_rekeyed(arena, size, warm_up, table)?;
            continue;
        }
        let input = arena.input()?;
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
            app.check_output(&expected)?;
            Ok((cpu * 1e6 / (total - warm_records) as f64, memory))
        };
        for _ in 0..arena.rounds {
            for &peer in &arena.peers {
                let mut app = arena.app(peer, workload, &input, Goal::Cost)?;
                if workload == Workload::Queries && peer == Contender::Weir {
                    attach::queries(&app)?;
                }
                app.start()?;
                let figures = measure(&mut app)?;
                add(table, &app, figures);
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

/// The steps before a repartition can run far ahead of those behind it, so offsets do not tell how much work is
/// done. The measured records are therefore written only once the warm-up has gone through both.
fn run_rekeyed(arena: &Arena, size: Size, warm_up: usize, table: &mut Table) -> Result<()> {
    let (workload, kafka) = (Workload::RekeyedWindow, &arena.kafka);
    ensure!(warm_up < size.records, "nothing is left to measure; raise --records");
    let cpu_after = |app: &mut App<'_>, records: usize| {
        app.await_committed(records)?;
        let repartition = format!("{}-{MOVED}-repartition", app.id());
        within(LONGEST_STALL, "the repartition", || kafka.await_consumed(app.id(), &repartition))?;
        app.process()?.cpu_seconds()
    };
    for _ in 0..arena.rounds {
        for &peer in &arena.peers {
            let (input, mut warm_cpu) = (arena.input()?, 0.0);
            let mut app = arena.app(peer, workload, &input, Goal::Cost)?;
            app.start()?;
            let note_warm = || cpu_after(&mut app, warm_up).map(|cpu| warm_cpu = cpu);
            let expected = workload.generate_in_two(kafka, &input, size, warm_up, note_warm)?;
            let micros =
                (cpu_after(&mut app, size.records)? - warm_cpu) * 1e6 / (size.records - warm_up) as f64;
            let memory = app.process()?.peak_resident_mib()?;
            app.check_output(&expected)?;
            add(table, &app, (micros, memory));
        }
    }
    Ok(())
}

fn add(table: &mut Table, app: &App<'_>, (micros, memory): (f64, f64)) {
    let name = app.workload.name();
    table.add(&format!("{name}: CPU per record, µs"), app.peer, micros);
    table.add(&format!("{name}: peak memory, MiB"), app.peer, memory);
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
