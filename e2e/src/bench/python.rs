//! CPU per record of a count that is written in Python, as a Weir function and in Quix Streams.

use std::{num::NonZeroUsize, path::PathBuf, process::Command};

use anyhow::Result;
use clap::Args;
use serde_json::json;
use weir_e2e::{function, process::Process, repository};

use crate::{
    contender::{App, Arena, COMMIT_INTERVAL_MS, Contender},
    table::Table,
    twin::Goal,
    workload::{ORDER_BYTES, Size, Workload},
};

const PEERS: [Contender; 3] = [Contender::Weir, Contender::Quix, Contender::QuixSeldom];
/// Quix Streams' own default.
const SELDOM_MS: u64 = 5_000;

#[derive(Args)]
#[group(id = "python")]
pub struct Options {
    /// Distinct keys in the input of the Python count.
    #[arg(long, value_delimiter = ',', default_value = "1000000")]
    python_keys: Vec<NonZeroUsize>,
    /// Records that it counts.
    #[arg(long, default_value = "2000000")]
    python_records: NonZeroUsize,
}

/// Python has no compiler to warm up, so a figure covers the whole run, from the start of the processes.
pub fn run(arena: &Arena, options: &Options) -> Result<()> {
    let (mut table, records) = (Table::beside("Quix Streams", &PEERS), options.python_records.get());
    for keys in &options.python_keys {
        let (input, name) = (arena.input()?, format!("Python count, {keys} keys"));
        let size = Size { records, keys: keys.get(), record_bytes: ORDER_BYTES };
        let expected = Workload::Count.generate(&arena.kafka, &input, size)?;
        for peer in (0..arena.rounds).flat_map(|_| PEERS) {
            let mut app = arena.app(peer, Workload::Count, &input, Goal::Cost)?;
            let function = if peer == Contender::Weir {
                Some(start_weir(&mut app)?)
            } else {
                start_quix(&mut app).map(|()| None)?
            };
            app.await_committed(records)?;
            let (mut cpu, mut memory) = (0.0, 0.0);
            for process in function.iter().chain([&*app.process()?]) {
                cpu += process.cpu_seconds()?;
                memory += process.peak_resident_mib()?;
            }
            let in_python = function.as_ref().map(Process::cpu_seconds).transpose()?;
            app.check_output(&expected)?;
            let micros = |seconds: f64| seconds * 1e6 / records as f64;
            table.add(&format!("{name}: CPU per record, µs"), peer, micros(cpu));
            if let Some(seconds) = in_python {
                table.add(&format!("{name}: of that, in the function's process, µs"), peer, micros(seconds));
            }
            table.add(&format!("{name}: peak memory, MiB"), peer, memory);
            app.process()?.kill()?;
            arena.kafka.delete_topics(&format!("changelog__{}", app.id()))?;
        }
    }
    println!("{table}\n");
    Ok(())
}

fn program(name: &str) -> PathBuf {
    repository().join("e2e/twin").join(name)
}

/// Returns the function's process.
fn start_weir(app: &mut App<'_>) -> Result<Process> {
    let address = function::socket_in(app.scratch());
    let function = function::serve(function::python().arg(program("weir_count.py")), &address)?.quiet();
    let mut manifest = app.manifest();
    manifest["spec"]["functions"] = json!([{"name": "count", "image": "unused"}]);
    let stores = [json!({"store": "state", "valueFormat": "long"})];
    manifest["spec"]["pipelines"][0]["steps"] =
        json!([{"function": {"name": "count", "stores": stores, "valueFormat": "long"}}]);
    app.start_as(&mut app.launch(&manifest)?.flag("--function", format!("count={address}")).command()?)?;
    Ok(function)
}

fn start_quix(app: &mut App<'_>) -> Result<()> {
    let commit_ms = if app.peer == Contender::QuixSeldom { SELDOM_MS } else { COMMIT_INTERVAL_MS };
    let mut quix = Command::new(repository().join("scripts/python"));
    quix.arg("quix").arg(program("quix_count.py"));
    quix.args([app.arena.kafka.bootstrap(), app.id(), &app.input.stream, &app.output(0)]);
    app.start_as(quix.arg(app.state_dir()).arg(commit_ms.to_string()))
}
