//! `graph`: an app's plan, as text or as a Mermaid flowchart.

mod mermaid;
mod model;
mod steps;
mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use weir_crds::{app::StreamApp, condition::READY};

use self::model::Graph;
pub use self::steps::topic_label;
use crate::{
    args,
    cluster::{Cluster, Flags, Operator},
    manifests::File,
    output::{self, Format},
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Drawing {
    Text,
    Mermaid,
    Json,
    Yaml,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Args {
    /// An app in the cluster, drawn as it runs
    #[arg(group = "source", value_parser = args::app_name)]
    app: Option<String>,

    /// A manifest, or - for standard input; it needs no cluster
    #[arg(short, long, group = "source", value_name = "FILE")]
    filename: Option<PathBuf>,

    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: Drawing,
}

pub async fn run(flags: &Flags, args: &Args) -> Result<()> {
    let graph = match &args.filename {
        Some(path) => Graph::of_spec(&File::read(path)?.app()?)?,
        None => live(&flags.connect().await?, args.app.as_deref().unwrap_or_default()).await?,
    };
    match args.output {
        Drawing::Text => output::print(&text::draw(&graph)),
        Drawing::Mermaid => output::print(&mermaid::draw(&graph)),
        Drawing::Json => Format::Json.print(&graph, text::draw),
        Drawing::Yaml => Format::Yaml.print(&graph, text::draw),
    }
}

async fn live(cluster: &Cluster, name: &str) -> Result<Graph> {
    let app = cluster.app(name).await?;
    running(cluster, &app).await.or_else(|error| {
        output::warn(format_args!("this is drawn from the spec, so task numbers may differ: {error:#}"));
        Graph::of_spec(&app)
    })
}

async fn running(cluster: &Cluster, app: &StreamApp) -> Result<Graph> {
    let deployments = Operator::of(cluster, app).await?.deployments(app).await?;
    ensure!(!deployments.is_empty(), "the app has no plan in force");
    let in_force = |part: StreamApp| {
        let running = deployments.iter().find(|running| running.plan.application_id == part.application_id());
        running.is_some_and(|running| {
            let plan = weir_plan::compile(&part.spec, &part.application_id(), Some(&running.plan));
            plan.is_ok_and(|plan| plan == running.plan.without_orders())
        })
    };
    if !app.parts().all(in_force) {
        output::warn(format_args!(
            "this is the plan that runs, and not the latest spec; see the {READY} condition"
        ));
    }
    let parts = deployments.iter().map(|deployment| (&deployment.plan, deployment.tasks.as_slice()));
    Ok(Graph::new(app.name_any(), parts))
}

#[cfg(test)]
mod tests;
