//! The Weir stream engine.
//!
//! A record goes one way. A `worker` fetches it and runs the engine's task, which returns outputs
//! and state changes as values. `commit` writes them with the offsets in one transaction, and only
//! then hands the changes to the `store`. The crate `weir_supervisor` decides which tasks run, from the
//! `control` topic. A `session` carries that out, and has `restore` bring their stores up to date first.

mod backpressure;
mod budget;
mod catalog;
mod changelog_writer;
mod clock;
mod clusters;
mod commit;
mod consumer;
mod control;
mod crash;
mod dry_run;
mod function;
mod http;
mod json;
mod logging;
mod metrics;
mod process;
mod progress;
mod reads;
mod registry;
mod restore;
mod run;
mod running;
#[cfg(test)]
mod samples;
mod secrets;
mod session;
mod settings;
mod standalone;
mod state_dir;
mod status;
mod store;
mod threads;
mod tls;
mod topologies;
mod topology;
mod worker;

use std::process::ExitCode;

use clap::Parser;

/// Runs a StreamApp's pipelines on Kafka, exactly once.
#[derive(Parser)]
#[command(name = "weir-sidecar", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How log lines are written. WEIR_LOG sets their level.
    #[arg(long, global = true, env = "WEIR_LOG_FORMAT", default_value = "text")]
    log_format: logging::Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Process records, in a pod or, with -f, on its own.
    Run(Box<settings::Settings>),
    /// Run an app on lines of JSON, with no broker, and print what it writes.
    Test(dry_run::Args),
    /// Remove an application's local state. Its process id stays.
    CleanUp(state_dir::CleanUpArgs),
    /// List the points that WEIR_CRASH_AT can name.
    #[cfg(feature = "crash-points")]
    CrashPoints,
    /// Print a closed store.
    #[cfg(feature = "crash-points")]
    DumpStore { dir: std::path::PathBuf },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::init(cli.log_format);
    match run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::report_fatal(cli.log_format, &error);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    #[cfg(feature = "crash-points")]
    crash::arm()?;
    match command {
        Command::Run(settings) => run::run(*settings),
        Command::Test(args) => dry_run::run(args),
        Command::CleanUp(args) => Ok(state_dir::clean_up(&args)?),
        #[cfg(feature = "crash-points")]
        Command::CrashPoints => {
            println!("{}", crash::Point::NAMES.join("\n"));
            Ok(())
        }
        #[cfg(feature = "crash-points")]
        Command::DumpStore { dir } => store::dump::run(&dir),
    }
}
