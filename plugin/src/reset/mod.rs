//! `reset`: writes `spec.reset` with the next sequence, and waits until the operator has done it.

mod consequences;
#[cfg(test)]
mod tests;
mod wait;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::ResourceExt;
use serde_json::json;
use weir_crds::Time;
use weir_crds::app::{EditStatus, PartitionOffset, Reset, ResetPosition, ResetState, ResetTarget, StreamApp};

use self::consequences::consequences;
pub use self::consequences::summary;
use crate::{
    args,
    cluster::Cluster,
    manifests::applier,
    output::{self, Output},
    prompt::Consent,
};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("move").args(["to", "to_offset"]))]
pub struct Args {
    /// The app
    #[arg(value_parser = args::app_name)]
    app: String,

    /// Move every input: earliest, latest, or a time such as 2026-01-31T00:00:00Z
    #[arg(long, group = "what", value_name = "WHERE", value_parser = target)]
    to: Option<ResetTarget>,

    /// Give one partition the next offset to read; may be repeated
    #[arg(long, group = "what", conflicts_with = "to", value_name = "TOPIC:PARTITION:OFFSET", value_parser = offset)]
    to_offset: Vec<PartitionOffset>,

    /// Empty the state, and delete the changelogs and repartition topics
    #[arg(long, group = "what")]
    clear: bool,

    /// Keep the state, and write each damaged changelog anew from its volume
    #[arg(long, group = "what", conflicts_with = "clear")]
    rewrite: bool,

    /// Compute this store again, and keep the others; may be repeated
    #[arg(long, group = "what", conflicts_with_all = ["clear", "rewrite", "to_offset"], value_name = "STORE")]
    recompute: Vec<String>,

    /// Keep the state while going back, so that it takes those records a second time
    #[arg(long, requires = "move", conflicts_with_all = ["clear", "rewrite", "recompute"])]
    count_twice: bool,

    /// Reset only this named topology
    #[arg(long, value_name = "NAME")]
    topology: Option<String>,

    /// With --clear, give each pod a new process id
    #[arg(long, requires = "clear", conflicts_with = "topology")]
    identity: bool,

    /// Return once the reset is in the spec
    #[arg(long)]
    no_wait: bool,

    /// How long to wait; 0 is no limit
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = args::timeout)]
    timeout: Duration,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    output: Output,
}

fn target(text: &str) -> Result<ResetTarget> {
    let (position, time) = match text {
        "earliest" => (Some(ResetPosition::Earliest), None),
        "latest" => (Some(ResetPosition::Latest), None),
        _ => {
            let hint = "give earliest, latest, or a time with its zone, such as 2026-01-31T00:00:00Z";
            let time: jiff::Timestamp = text.parse().ok().context(hint)?;
            ensure!(time.as_second() >= 0, "Kafka has no time before 1970");
            ensure!(time.subsec_nanosecond() == 0, "give whole seconds");
            (None, Some(Time(time)))
        }
    };
    Ok(ResetTarget { position, time, offsets: Vec::new() })
}

fn offset(text: &str) -> Result<PartitionOffset> {
    let hint = "give TOPIC:PARTITION:OFFSET, such as clicks:3:1042";
    let [topic, partition, offset] = text.split(':').collect::<Vec<_>>()[..] else { bail!(hint) };
    Ok(PartitionOffset {
        topic: args::topic_name(topic)?,
        partition: partition.parse().ok().context(hint)?,
        offset: offset.parse().ok().filter(|offset| *offset >= 0).context(hint)?,
    })
}

pub async fn run(cluster: &Cluster, args: &Args) -> Result<()> {
    let app = cluster.app(&args.app).await?;
    let reset = order(&app, args)?;
    let consequences = consequences(&app, &reset)?;
    if let Some(applier) = applier(&app, &["spec", "reset"]) {
        output::warn(format_args!(
            "{applier} sets spec.reset; its next reset needs a sequence above {}",
            reset.sequence
        ));
    }
    if !args.consent.ask(&consequences)? {
        return Ok(());
    }
    let edited = cluster.edit(&cluster.api(), &app, &[("/spec/reset", json!(reset))]).await?;
    let mut edit = None;
    if !args.no_wait {
        let late = || {
            anyhow!(
                "reset {} is not done yet, and stays in the spec; see kubectl weir status {}",
                reset.sequence,
                args.app
            )
        };
        edit = tokio::time::timeout(args.timeout, wait::until_done(cluster, &app, &edited, &reset))
            .await
            .map_err(|_| late())??;
    }
    let done = !args.no_wait;
    let result =
        json!({"namespace": cluster.namespace, "name": args.app, "reset": reset, "done": done, "edit": edit});
    args.output.format.print(&result, |_| outcome(&args.app, reset.sequence, done, edit))
}

fn last_done(app: &StreamApp) -> u64 {
    app.status.as_ref().and_then(|status| status.reset_sequence).unwrap_or(0)
}

fn order(app: &StreamApp, args: &Args) -> Result<Reset> {
    // The operator takes a reset that it finds in a new app for one that is done.
    let is_known = app.status.as_ref().is_some_and(|status| status.observed_generation > Some(0));
    ensure!(is_known, "the operator has not looked at {} yet", app.name_any());
    if let Some(name) = &args.topology {
        let known = app.spec.topologies();
        ensure!(
            known.contains(name.as_str()),
            "the app has no topology {name:?}; it has {:?}",
            Vec::from_iter(known)
        );
    }
    let last = last_done(app).max(app.spec.reset.as_ref().map_or(0, |reset| reset.sequence));
    let offsets = ResetTarget { offsets: args.to_offset.clone(), ..Default::default() };
    Ok(Reset {
        sequence: last.saturating_add(1),
        state: match args {
            Args { clear: true, .. } => ResetState::Clear,
            Args { rewrite: true, .. } => ResetState::Rewrite,
            Args { count_twice: true, .. } => ResetState::CountTwice,
            Args { recompute, .. } if !recompute.is_empty() => ResetState::Recompute,
            _ => ResetState::Keep,
        },
        stores: args.recompute.clone(),
        to: args.to.clone().or((!args.to_offset.is_empty()).then_some(offsets)),
        topology: args.topology.clone(),
        identity: args.identity,
    })
}

fn outcome(app: &str, sequence: u64, is_done: bool, edit: Option<EditStatus>) -> String {
    let state = if is_done { "done" } else { "ordered" };
    let rest = edit.map(|edit| format!(" The app is still {:?}; see kubectl weir status {app}.", edit.phase));
    format!("Reset {sequence} of {app} is {state}.{}\n", rest.unwrap_or_default())
}
