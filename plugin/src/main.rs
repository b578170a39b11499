//! `kubectl weir`. It needs only a kubeconfig: resources come from the API server, and everything
//! else from the operator and the apps' pods by port-forward.

mod args;
mod cli;
mod cluster;
mod complete;
mod diff;
mod exact;
mod get;
mod graph;
mod import;
mod manifests;
mod orphans;
mod output;
mod prompt;
mod reset;
mod status;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::Parser;

use crate::cli::{Cli, Command};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (result, failure) = match complete::requested_words() {
        Some(words) => (complete::answer(&words).await.map(|()| ExitCode::SUCCESS), ExitCode::FAILURE),
        None => {
            let cli = Cli::parse();
            let is_diff = matches!(cli.command, Command::Diff(_));
            (run(cli).await, if is_diff { diff::FAILURE.into() } else { ExitCode::FAILURE })
        }
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref::<output::Closed>().is_some_and(|closed| closed.0 == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("error: {error:#}"));
        failure
    })
}

async fn run(Cli { command, flags }: Cli) -> Result<ExitCode> {
    match command {
        Command::Status(args) => status::run(&flags.connect().await?, &args).await?,
        Command::Graph(args) => graph::run(&flags, &args).await?,
        Command::Diff(args) => return diff::run(&flags, &args).await,
        Command::Get(args) => get::run(&flags.connect().await?, &args).await?,
        Command::Reset(args) => reset::run(&flags.connect().await?, &args).await?,
        Command::Orphans(args) => orphans::run(&flags.connect().await?, &args).await?,
        Command::Import(args) => import::run(&flags, &args).await?,
        Command::Completion { shell } => complete::script(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}
