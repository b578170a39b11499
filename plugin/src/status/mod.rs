//! `status`: what the resources say, and what the pods say right now.

mod app;
mod overview;
mod text;

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject};
use weir_crds::app::StreamApp;

use crate::{
    args,
    cluster::Cluster,
    output::{self, Format, Output},
};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The app to show in full; without it, all apps in brief
    #[arg(value_parser = args::app_name)]
    app: Option<String>,

    /// List the apps of every namespace
    #[arg(short = 'A', long, conflicts_with = "app")]
    all_namespaces: bool,

    /// Show it again whenever it changes
    #[arg(short, long)]
    watch: bool,

    /// How often --watch looks
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = args::interval)]
    interval: Duration,

    #[command(flatten)]
    output: Output,
}

pub async fn run(cluster: &Cluster, args: &Args) -> Result<()> {
    let mut shown = look(cluster, args).await?;
    if !args.watch {
        return output::print(&shown);
    }
    let (before, after) = match args.output.format {
        Format::Text if io::stdout().is_terminal() => (CLEAR_SCREEN, ""),
        Format::Text => ("", "\n"),
        Format::Json => ("", ""),
        Format::Yaml => ("---\n", ""),
    };
    output::print(&format!("{before}{shown}{after}"))?;
    loop {
        tokio::time::sleep(args.interval).await;
        // A watch is wanted most while things fail, so it outlasts an error.
        let now = look(cluster, args).await.map_err(|error| format!("error: {error:#}"));
        match &now {
            Ok(text) | Err(text) if *text == shown => continue,
            Ok(text) => output::print(&format!("{before}{text}{after}"))?,
            Err(error) => output::note(error),
        }
        shown = now.unwrap_or_else(|error| error);
    }
}

async fn look(cluster: &Cluster, args: &Args) -> Result<String> {
    let apps = cluster.untyped(&ApiResource::erase::<StreamApp>(&()), !args.all_namespaces);
    let Some(name) = &args.app else {
        let overview = overview::gather(cluster, &cluster.list(&apps, "").await?, args.all_namespaces).await;
        let namespace = (!args.all_namespaces).then_some(cluster.namespace.as_str());
        return args.output.format.render(&overview, |overview| text::overview(overview, namespace));
    };
    let object: DynamicObject =
        cluster.ask(apps.get(name)).await.with_context(|| format!("in namespace {}", cluster.namespace))?;
    args.output.format.render(&app::gather(cluster, &object).await?, text::app)
}
