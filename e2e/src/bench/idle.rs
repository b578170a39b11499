//! What a count costs while no input arrives.

use std::{num::NonZeroU64, thread, time::Duration};

use anyhow::Result;
use clap::Args;
use weir_e2e::load;

use crate::{contender::Arena, table::Table, twin::Goal, workload::Workload};

/// Enough to open every store and to commit.
const RECORDS: usize = 100;

#[derive(Args)]
#[group(id = "idle")]
pub struct Options {
    /// How long the idle processes are watched, after half as long to settle.
    #[arg(long, default_value = "20")]
    idle_seconds: NonZeroU64,
}

pub fn run(arena: &Arena, options: &Options, table: &mut Table) -> Result<()> {
    let watched = Duration::from_secs(options.idle_seconds.get());
    let input = arena.input()?;
    arena.kafka.produce(&input.stream, load::records(RECORDS, RECORDS))?;
    for _ in 0..arena.rounds {
        // Idle processes do not get in each other's way, so they share the wait.
        let mut apps = Vec::new();
        for &peer in &arena.peers {
            let mut app = arena.app(peer, Workload::Count, &input, Goal::Cost)?;
            app.start()?;
            apps.push(app);
        }
        apps.iter_mut().try_for_each(|app| app.await_committed(RECORDS))?;
        thread::sleep(watched / 2);
        let before: Vec<_> =
            apps.iter_mut().map(|app| app.process()?.cpu_seconds()).collect::<Result<_>>()?;
        thread::sleep(watched);
        for (app, before) in apps.iter_mut().zip(before) {
            let (peer, process) = (app.peer, app.process()?);
            let share = (process.cpu_seconds()? - before) / watched.as_secs_f64();
            table.add("idle: memory, MiB", peer, process.resident_mib()?);
            table.add("idle: CPU, % of a core", peer, share * 100.0);
        }
    }
    Ok(())
}
