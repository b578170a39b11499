//! The Weir operator: one leader runs a controller for each resource.

mod api_server;
mod app;
mod connection;
mod connection_registry;
mod context;
mod crd;
mod events;
mod http;
mod inspect;
mod internal_topics;
mod leader;
mod ledger;
mod metrics;
mod placement;
mod query;
mod reaper;
mod scope;
mod settings;
mod stalled;
mod topic;
mod topic_context;

use std::{process::ExitCode, sync::Arc};

use anyhow::Context as _;
use clap::Parser;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{context::Context, settings::Settings};

/// The work is waiting, so a node with many cores would only add stacks and heaps.
const WORKERS: usize = 2;

fn main() -> ExitCode {
    let settings = Settings::parse();
    weir_logs::init(settings.log_json);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKERS).enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(settings));
        // A blocking Kafka call must not keep a former leader alive.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let client = kube::Client::try_default().await.context("finding a cluster; set KUBECONFIG")?;
    let context = Context::new(client, settings).await?;
    tokio::select! {
        result = http::serve(context.clone()) => result,
        result = leader::lead(context.clone(), run_controllers(context.clone()), stop) => result,
    }
}

/// Controllers run for ever, so the first that returns ends the process.
async fn run_controllers(context: Arc<Context>) -> anyhow::Result<()> {
    let mut controllers = JoinSet::<anyhow::Result<()>>::new();
    controllers.spawn(connection::run(context.clone()));
    controllers.spawn(app::run(context.clone()));
    controllers.spawn(topic::run(context.clone()));
    if let Some(ended) = controllers.join_next().await {
        ended??;
    }
    anyhow::bail!("a controller stopped")
}
