//! `diff`: what applying a manifest would do to an app's records, state and topics.

mod change;
mod compare;
mod declared;
mod drops;
mod moves;
mod offsets;
mod part;
mod prediction;
mod records;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use kube::{ResourceExt, api::PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use weir_crds::{app::StreamApp, connection::KafkaConnection};
use weir_plan::AppNames;

use self::{
    change::{Action, Change, Fate},
    offsets::KafkaOffsets,
    prediction::{ClusterState, Refusal},
};
use crate::{
    args,
    cluster::{Cluster, Flags, Operator, is_refusal},
    manifests::{File, applier},
    output::{self, Output, paragraphs, plain, table},
};

/// As with `kubectl diff`, 1 only says that something differs.
const DIFFERS: u8 = 1;
pub const FAILURE: u8 = 2;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The manifest, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,

    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Serialize)]
struct Diff {
    namespace: String,
    name: String,
    exists: bool,
    changes: Vec<Change>,
    refusal: Option<Refusal>,
}

/// Of a manifest that has no app.
#[derive(Debug, Serialize)]
struct TopicsDiff {
    changes: Vec<Change>,
}

pub async fn run(flags: &Flags, args: &Args) -> Result<ExitCode> {
    let file = File::read(&args.filename)?;
    let topics = declared::read(&file)?;
    if !topics.is_empty() && file.objects("StreamApp")?.is_empty() {
        let changes = declared::losses(&flags.connect().await?, &topics).await?;
        let diff = TopicsDiff { changes };
        args.output.format.print(&diff, topics_text)?;
        return Ok((u8::from(!diff.changes.is_empty()) * DIFFERS).into());
    }
    let written = file.app()?;
    let name = args::resource_name(&written.name_any()).context("metadata.name")?;
    let mut cluster = flags.connect().await?;
    if let Some(own) = written.namespace() {
        let fits = flags.namespace.as_ref().is_none_or(|given| *given == own);
        ensure!(fits, "the manifest is for the namespace {own}; pass that, or none");
        cluster.namespace = args::resource_name(&own).context("metadata.namespace")?;
    }
    let live: Option<StreamApp> = cluster.ask(cluster.api().get_opt(&name)).await?;
    let app = match (&live, file.objects("StreamApp")?.first()) {
        (Some(live), Some(raw)) => as_applied(live, &written, &raw["spec"])?,
        _ => written,
    };
    let foreseen = match try_on_server(&cluster, &app, live.is_some()).await? {
        Some(refusal) => Err(refusal),
        None => compare::changes(&app, &cluster_state(&cluster, &app, live.clone(), &file).await?),
    };
    let (refusal, mut changes) = (foreseen.as_ref().err().cloned(), foreseen.unwrap_or_default());
    if refusal.is_none() {
        // They may be another operator's, which is no reason to say nothing about the app.
        match declared::losses(&cluster, &topics).await {
            Ok(losses) => changes.extend(losses),
            Err(error) => output::warn(format_args!("the manifest's topics are not compared: {error:#}")),
        }
    }
    let diff = Diff { namespace: cluster.namespace, name, exists: live.is_some(), changes, refusal };
    args.output.format.print(&diff, text)?;
    Ok(if diff.refusal.is_some() { FAILURE } else { u8::from(differs(&diff)) * DIFFERS }.into())
}

fn differs(diff: &Diff) -> bool {
    diff.changes.iter().any(|change| change.action != Action::Keep)
}

/// An apply leaves alone the fields that were set by other means, such as a patched `deletionPolicy`.
fn as_applied(live: &StreamApp, written: &StreamApp, raw_spec: &Value) -> Result<StreamApp> {
    let (mut spec, now) = (json!(written.spec), json!(live.spec));
    for (field, value) in now.as_object().into_iter().flatten() {
        if raw_spec.get(field).is_none() && applier(live, &["spec", field]).is_none() {
            spec[field] = value.clone();
        }
    }
    Ok(StreamApp { spec: serde_json::from_value(spec)?, ..live.clone() })
}

/// Only the API server knows all its rules, such as which fields are immutable.
async fn try_on_server(cluster: &Cluster, app: &StreamApp, exists: bool) -> Result<Option<Refusal>> {
    let (api, dry_run) = (cluster.api::<StreamApp>(), PostParams { dry_run: true, ..Default::default() });
    let mut app = app.clone();
    let tried = loop {
        if !exists {
            app.metadata.resource_version = None;
            break cluster.ask(api.create(&dry_run, &app)).await;
        }
        match cluster.ask(api.replace(&app.name_any(), &dry_run, &app)).await {
            // The operator has written the status meanwhile.
            Err(error) if is_refusal(&error, 409) => {
                app.metadata = cluster.app(&app.name_any()).await?.metadata
            }
            tried => break tried,
        }
    };
    match tried {
        // The API server's own reason.
        Err(error) if is_refusal(&error, 422) => {
            return Ok(Some(Refusal::new("Invalid".into(), error.to_string())));
        }
        Err(error) if is_refusal(&error, 403) => {
            output::warn(format_args!("the API server's rules are not checked: {error}"))
        }
        tried => drop(tried?),
    }
    Ok(None)
}

async fn cluster_state(
    cluster: &Cluster,
    app: &StreamApp,
    live: Option<StreamApp>,
    file: &File,
) -> Result<ClusterState> {
    let operator = Operator::of(cluster, app).await?;
    let deployments = match &live {
        Some(live) => operator.deployments(live).await?,
        None => Vec::new(),
    };
    let connection = args::resource_name(&app.spec.connection).context("spec.connection")?;
    let (mut partitions, mut ids, mut keeping) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for topic in operator.topics(&connection, &prediction::topic_names(app)).await? {
        let count = topic
            .partitions
            .with_context(|| format!("{}: {}", topic.name, topic.error.unwrap_or_default()))?;
        ids.extend(topic.id.map(|id| (topic.name.clone(), id)));
        keeping.insert(topic.name.clone(), topic.keeping);
        partitions.insert(topic.name, count);
    }
    let mut kafka_offsets = BTreeMap::new();
    for plan in deployments.iter().map(|running| &running.plan) {
        let (group, (names, times)) =
            (AppNames(&plan.application_id).group(), prediction::to_measure(app, plan));
        match operator.offsets(&connection, &group, &names, &times).await {
            Ok(offsets) => kafka_offsets.extend([(plan.application_id.clone(), KafkaOffsets(offsets))]),
            Err(error) => output::warn(format_args!("records are not counted: {error:#}")),
        }
    }
    let readable = cluster.connection(&connection).await.ok();
    let default_partitions = readable.map(|KafkaConnection { spec, .. }| spec.topic_defaults.partitions);
    let mut declared = BTreeMap::new();
    for topic in declared::read(file)? {
        declared.extend(
            (topic.spec.connection == connection)
                .then(|| (topic.topic_name().to_owned(), topic.spec.partitions)),
        );
    }
    Ok(ClusterState {
        live,
        deployments,
        partitions,
        ids,
        keeping,
        kafka_offsets,
        declared,
        default_partitions,
    })
}

fn row(change: &Change) -> [String; 3] {
    let sign = match change.action {
        Action::Add => '+',
        Action::Change => '~',
        Action::Remove => '-',
        Action::Clear => '!',
        Action::Keep => '=',
    };
    [format!("{sign} {}", change.kind), change.name.clone(), change.effect.clone()]
}

fn topics_text(diff: &TopicsDiff) -> String {
    if diff.changes.is_empty() {
        return "No records are dropped.\n".to_owned();
    }
    table([""; 3], diff.changes.iter().map(row))
}

fn text(diff: &Diff) -> String {
    let app = format!("{}/{}", diff.namespace, diff.name);
    if let Some(Refusal { reason, message }) = &diff.refusal {
        return format!("{app} would be refused: {reason}: {}\n", plain(message));
    }
    let names = |fates: &[Fate]| {
        let lost = diff.changes.iter().filter(|it| it.fates.iter().any(|fate| fates.contains(fate)));
        lost.map(|change| change.name.as_str()).collect::<Vec<_>>().join(", ")
    };
    let (deleted, lost) = (names(&[Fate::Deleted]), names(&[Fate::Skipped, Fate::Discarded]));
    let dropped = names(&[Fate::Dropped]);
    let mut verdict = match (differs(diff), diff.exists, deleted.is_empty()) {
        (false, ..) => format!("Nothing changes for the pipelines, topics or state of {app}.\n"),
        (_, false, true) => format!("{app} is a new app.\n"),
        (_, _, true) => "No topic is deleted.\n".to_owned(),
        (_, _, false) => format!("This deletes the records of {deleted}.\n"),
    };
    verdict.extend((!lost.is_empty()).then(|| format!("This loses records that wait in {lost}.\n")));
    verdict.extend((!dropped.is_empty()).then(|| format!("The broker would drop records of {dropped}.\n")));
    let shown = diff.changes.iter().filter(|change| differs(diff) || change.kind != "store");
    paragraphs([table([""; 3], shown.map(row)), verdict])
}
