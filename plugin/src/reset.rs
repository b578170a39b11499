//! `reset`: writes `spec.reset` with the next sequence, and waits until the operator has done it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;
use weir_crds::{
    app::{PartitionOffset, Reset, ResetPosition, ResetState, ResetTarget, StreamApp},
    condition::{self, READY},
};
use weir_plan::TopicRole;

use crate::{
    cli,
    cluster::{Cluster, POLL},
    manifests::applier,
    output::{self, Output},
    prompt::Consent,
};

const INVALID_RESET: &str = "InvalidReset";

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    /// The app
    #[arg(value_parser = cli::app_name)]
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
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = cli::timeout)]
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
        topic: cli::topic_name(topic)?,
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
    if !args.no_wait {
        let late = || {
            anyhow!(
                "reset {} is not done yet, and stays in the spec; see kubectl weir status {}",
                reset.sequence,
                args.app
            )
        };
        tokio::time::timeout(args.timeout, wait(cluster, &app, &edited, &reset))
            .await
            .map_err(|_| late())??;
    }
    let result =
        json!({"namespace": cluster.namespace, "name": args.app, "reset": reset, "done": !args.no_wait});
    let state = if args.no_wait { "ordered" } else { "done" };
    args.output.format.print(&result, |_| format!("Reset {} of {} is {state}.\n", reset.sequence, args.app))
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
        state: match (args.clear, args.rewrite) {
            (true, _) => ResetState::Clear,
            (_, true) => ResetState::Rewrite,
            _ => ResetState::Keep,
        },
        to: args.to.clone().or((!args.to_offset.is_empty()).then_some(offsets)),
        topology: args.topology.clone(),
        identity: args.identity,
    })
}

pub fn summary(reset: &Reset) -> String {
    let (clears, to) = (reset.state == ResetState::Clear, reset.to.clone().unwrap_or_default());
    let single = |at: &PartitionOffset| format!("{}:{} to offset {}", at.topic, at.partition, at.offset);
    let moves = match (to.position, to.time, to.offsets.iter().map(single).collect::<Vec<_>>().join(", ")) {
        (Some(ResetPosition::Earliest), ..) => "every input to its earliest record".to_owned(),
        (Some(ResetPosition::Latest), ..) => "every input to its end".to_owned(),
        (_, Some(Time(time)), _) => format!("every input to {time}"),
        (.., none) if none.is_empty() => {
            if clears { "every input to its from.start" } else { "no input" }.to_owned()
        }
        (.., some) => some + if clears { ", and the others to their from.start" } else { "" },
    };
    let scope = reset.topology.as_ref().map(|name| format!(" of topology {name}")).unwrap_or_default();
    format!(
        "stops the tasks{scope}, {}, and moves {moves}",
        match reset.state {
            ResetState::Keep => "keeps the state",
            ResetState::Clear => "empties the state",
            ResetState::Rewrite => "writes damaged changelogs anew from the volumes",
        }
    )
}

fn consequences(app: &StreamApp, reset: &Reset) -> Result<String> {
    let ordered = StreamApp {
        spec: weir_crds::app::StreamAppSpec { reset: Some(reset.clone()), ..app.spec.clone() },
        ..app.clone()
    };
    let mut internal = Vec::new();
    for part in ordered.parts().filter(|part| part.spec.reset.is_some()) {
        let plan = match reset.state {
            ResetState::Clear => weir_plan::compile(&part.spec, &part.application_id(), None),
            ResetState::Keep | ResetState::Rewrite => weir_plan::outline(&part.spec, &part.application_id()),
        };
        let plan = plan.context("no reset can run until the spec is mended")?;
        let own = plan
            .topics
            .into_iter()
            .filter(|planned| matches!(planned.role, TopicRole::Changelog | TopicRole::Repartition));
        internal.extend(own.map(|planned| format!("    {}", planned.topic.name)));
    }
    let name = format!("{}/{}", app.namespace().unwrap_or_default(), app.name_any());
    let mut lines = vec![format!("Reset {} of {name} {}.", reset.sequence, summary(reset))];
    if reset.state != ResetState::Clear {
        lines.push(
            "  Records that are read again count twice, and those that are passed over never count."
                .to_owned(),
        );
    } else if !internal.is_empty() {
        lines.push("  These topics are deleted at once, with their records:".to_owned());
        lines.extend(internal);
    }
    lines.push("  Sinks keep what was written.".to_owned());
    let pending = app.spec.reset.as_ref().filter(|earlier| earlier.sequence > last_done(app));
    lines.extend(
        pending.map(|earlier| format!("  It replaces reset {}, which is not done.", earlier.sequence)),
    );
    Ok(lines.join("\n") + "\n")
}

async fn wait(cluster: &Cluster, before: &StreamApp, edited: &StreamApp, reset: &Reset) -> Result<()> {
    let mut told = String::new();
    loop {
        tokio::time::sleep(POLL).await;
        let app = cluster
            .app(&edited.name_any())
            .await
            .context("the reset is ordered, and waiting for it failed")?;
        if last_done(&app) == reset.sequence {
            return Ok(());
        }
        ensure!(app.spec.reset == edited.spec.reset, "someone has changed spec.reset meanwhile");
        let Some(status) =
            app.status.as_ref().filter(|status| status.observed_generation == app.metadata.generation)
        else {
            continue;
        };
        ensure!(
            last_done(&app) < reset.sequence,
            "reset {} had run already, so this one did not; run the command again",
            last_done(&app)
        );
        let Some(ready) = condition::find(&status.conditions, READY).filter(|ready| ready.status != "True")
        else {
            continue;
        };
        // The status can repeat the refusal of an earlier reset for a moment, and withdrawing is only safe for ours.
        let was_refused = before
            .status
            .iter()
            .flat_map(|status| &status.conditions)
            .any(|old| old.message == ready.message);
        if ready.reason == INVALID_RESET && !was_refused {
            // Left in the spec, it would hold up every later edit.
            cluster.edit(&cluster.api(), &app, &[("/spec/reset", json!(before.spec.reset))]).await?;
            bail!("{}; the reset was withdrawn, and nothing was stopped", ready.message);
        }
        if told != ready.reason {
            output::note(format_args!("waiting: {}: {}", ready.reason, ready.message));
            told.clone_from(&ready.reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use rstest::rstest;
    use serde_json::Value;

    use super::*;
    use crate::cli::{Cli, Command};

    fn app(in_spec: Option<u64>, done: Option<u64>) -> StreamApp {
        let count = |name: &str, topology: Value| json!({"name": name, "topology": topology, "from": {"topic": "in"}, "steps": [{"count": {"store": "s"}}]});
        let spec = json!({"reset": in_spec.map(|sequence| json!({"sequence": sequence})), "pipelines": [count("a", Value::Null), count("b", "t".into())]});
        let status = json!({"observedGeneration": 1, "resetSequence": done});
        serde_json::from_value(
            json!({"metadata": {"namespace": "n", "name": "app"}, "spec": spec, "status": status}),
        )
        .unwrap()
    }

    fn ordered(app: &StreamApp, flags: &str) -> Result<Reset> {
        let Command::Reset(args) = Cli::try_parse_from(format!("weir reset app {flags}").split(' '))?.command
        else {
            bail!("no reset")
        };
        order(app, &args)
    }

    #[rstest]
    #[case::the_first(None, None, 1)]
    #[case::after_one_that_left_the_spec(None, Some(7), 8)]
    #[case::after_one_that_is_not_done(Some(9), Some(7), 10)]
    fn the_sequence_is_above_any_other(
        #[case] in_spec: Option<u64>,
        #[case] done: Option<u64>,
        #[case] next: u64,
    ) {
        assert_eq!(ordered(&app(in_spec, done), "--clear").unwrap().sequence, next);
    }

    #[rstest]
    #[case("--to latest", json!({"position": "latest"}))]
    #[case("--to 2026-01-31T01:00:00+01:00", json!({"time": "2026-01-31T00:00:00Z"}))]
    #[case("--to-offset a.b:3:10", json!({"offsets": [{"topic": "a.b", "partition": 3, "offset": 10}]}))]
    fn flags_become_the_target(#[case] flags: &str, #[case] to: Value) {
        assert_eq!(json!(ordered(&app(None, None), flags).unwrap().to), to);
    }

    #[rstest]
    #[case("--to 2026-01-31", "with its zone")]
    #[case("--to 1969-01-01T00:00:00Z", "before 1970")]
    #[case("--to-offset in:0", "TOPIC:PARTITION:OFFSET, such as")]
    #[case("--to-offset in:0:-1", "TOPIC:PARTITION:OFFSET, such as")]
    #[case("--clear --topology typo", "it has [\"t\"]")]
    fn a_wrong_flag_is_refused_with_the_way_out(#[case] flags: &str, #[case] advice: &str) {
        let error = ordered(&app(None, None), flags).unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }

    #[rstest]
    #[case("--clear", &["app-s-changelog", "app-t-s-changelog"])]
    #[case("--clear --topology t", &["app-t-s-changelog"])]
    #[case("--to earliest", &[])]
    fn the_prompt_names_the_topics_that_go(#[case] flags: &str, #[case] topics: &[&str]) {
        let app = app(None, None);
        let text = consequences(&app, &ordered(&app, flags).unwrap()).unwrap();
        assert_eq!(text.lines().filter_map(|line| line.strip_prefix("    ")).collect::<Vec<_>>(), topics);
    }
}
