//! `orphans`: reads the reaper's findings, and edits its part of a `KafkaConnection`.

mod orders;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};
use weir_crds::{
    condition::{self, Condition},
    connection::{DEFAULT, KafkaConnection},
    reaper::{Orphan, REAPING, ReaperStatus},
};

use crate::{
    args,
    cluster::{Cluster, Operator, POLL},
    manifests::applier,
    output::{self, Format, count, or_dash, paragraphs, plain, table},
    prompt::Consent,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,

    /// The KafkaConnection
    #[arg(short, long, global = true, default_value = DEFAULT, value_parser = args::resource_name)]
    connection: String,

    /// The output format
    #[arg(short, long, global = true, value_enum, default_value_t)]
    output: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    /// List the orphans, and why each is still there (the default)
    List,
    /// Never delete the topics of these names
    Keep {
        /// Names of topics
        #[arg(required = true, value_name = "TOPIC", value_parser = args::topic_name)]
        topics: Vec<String>,

        /// Lift that protection
        #[arg(long)]
        undo: bool,

        #[command(flatten)]
        consent: Consent,
    },
    /// Delete orphans now, even if they are retained or in use
    Delete {
        /// Names or ids of orphans
        #[arg(required = true, value_name = "TOPIC", value_parser = args::topic_name)]
        topics: Vec<String>,

        #[command(flatten)]
        consent: Consent,
    },
    /// Close an open breaker, and let the deletions that it holds go ahead
    Confirm {
        /// How long to wait for the operator; 0 is no limit
        #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = args::timeout)]
        timeout: Duration,

        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Debug, Serialize)]
struct Listing {
    connection: String,
    reaping: Option<Condition>,
    orphans: Vec<Orphan>,
}

struct Reaper<'a> {
    cluster: &'a Cluster,
    connection: KafkaConnection,
    format: Format,
}

pub async fn run(cluster: &Cluster, args: &Args) -> Result<()> {
    let reaper =
        Reaper { cluster, connection: cluster.connection(&args.connection).await?, format: args.output };
    match &args.verb {
        None | Some(Verb::List) => reaper.list().await,
        Some(Verb::Keep { topics, undo: false, consent }) => reaper.keep(topics, *consent).await,
        Some(Verb::Keep { topics, undo: true, consent }) => reaper.stop_keeping(topics, *consent).await,
        Some(Verb::Delete { topics, consent }) => reaper.delete(topics, *consent).await,
        Some(Verb::Confirm { timeout, consent }) => reaper.confirm(*timeout, *consent).await,
    }
}

pub fn status(connection: &KafkaConnection) -> Option<&ReaperStatus> {
    connection.status.as_ref()?.reaper.as_ref()
}

impl Reaper<'_> {
    /// A short list is whole in the status, so reading it takes no right to port-forward.
    async fn orphans(&self) -> Result<Vec<Orphan>> {
        let name = self.connection.name_any();
        let status =
            status(&self.connection).with_context(|| format!("the reaper has not looked at {name} yet"))?;
        if status.counts.values().map(|count| *count as usize).sum::<usize>() <= status.orphans.len() {
            return Ok(status.orphans.clone());
        }
        Operator::of(self.cluster, &self.connection).await?.orphans(&name).await
    }

    async fn list(&self) -> Result<()> {
        let reaping =
            status(&self.connection).and_then(|status| condition::find(&status.conditions, REAPING));
        let listing = Listing {
            connection: self.connection.name_any(),
            reaping: reaping.cloned(),
            orphans: self.orphans().await?,
        };
        self.format.print(&listing, text)
    }

    /// It works without the operator, which may be why it is wanted.
    async fn keep(&self, topics: &[String], consent: Consent) -> Result<()> {
        if consent.is_dry_run() {
            return output::print(&format!("These would be kept: {}\n", topics.join(", ")));
        }
        let mut keep = self.connection.spec.reaper.keep.clone();
        orders::add(&mut keep, topics.iter().cloned());
        self.set(&[("keep", json!(keep))]).await?;
        self.tell("kept", topics, "is kept")
    }

    async fn stop_keeping(&self, topics: &[String], consent: Consent) -> Result<()> {
        let (keep, delete) =
            orders::stop_keeping(&self.connection.spec.reaper, &self.orphans().await?, topics)?;
        if !consent
            .ask(&format!("The reaper may then delete these, perhaps at once: {}\n", topics.join(", ")))?
        {
            return Ok(());
        }
        self.set(&[("keep", json!(keep)), ("delete", json!(delete))]).await?;
        self.tell("noLongerKept", topics, "is no longer kept")
    }

    async fn delete(&self, topics: &[String], consent: Consent) -> Result<()> {
        let (spec, orphans) = (&self.connection.spec.reaper, self.orphans().await?);
        let chosen = orders::choose(spec, &orphans, topics)?;
        let warning = format!("This deletes {} with all records, for good:\n", count(chosen.len(), "topic"));
        if !consent.ask(&paragraphs([warning, rows(chosen.iter().copied())]))? {
            return Ok(());
        }
        self.set(&[("delete", json!(orders::with_ids(spec, &orphans, &chosen)))]).await?;
        if spec.paused {
            output::warn("nothing goes while spec.reaper.paused is set");
        }
        self.tell(
            "ordered",
            &chosen.iter().map(|orphan| orphan.topic.clone()).collect::<Vec<_>>(),
            "is to be deleted",
        )
    }

    /// The token is read before the list, and changes with it. So it confirms nothing that was not shown.
    async fn confirm(&self, timeout: Duration, consent: Consent) -> Result<()> {
        let name = self.connection.name_any();
        let token =
            |connection: &KafkaConnection| status(connection).and_then(|status| status.confirm.clone());
        let given = token(&self.connection).with_context(|| format!("the breaker of {name} is not open"))?;
        let orphans = self.orphans().await?;
        let held = orders::behind_breaker(&orphans);
        let warning =
            format!("Closing the breaker lets the reaper delete {}, for good:\n", count(held.len(), "topic"));
        if !consent.ask(&paragraphs([warning, rows(held.iter().copied())]))? {
            return Ok(());
        }
        self.set(&[("confirm", json!(given))]).await?;
        let answered = async {
            loop {
                tokio::time::sleep(POLL).await;
                let now = token(&self.cluster.connection(&name).await?);
                if now.as_ref() != Some(&given) {
                    return anyhow::Ok(now);
                }
            }
        };
        let late = |_| anyhow!("the token is in the spec, and the operator has not closed the breaker yet");
        let next = tokio::time::timeout(timeout, answered).await.map_err(late)??;
        ensure!(
            next.is_none(),
            "the pending deletions have changed, so the breaker is still open; run the command again"
        );
        let result = json!({"connection": name, "confirmed": held.iter().map(|orphan| &orphan.topic).collect::<Vec<_>>()});
        self.format.print(&result, |_| format!("The breaker of {name} is closed.\n"))
    }

    async fn set(&self, fields: &[(&str, Value)]) -> Result<()> {
        for (field, _) in fields {
            if let Some(applier) = applier(&self.connection, &["spec", "reaper", field]) {
                output::warn(format_args!(
                    "{applier} sets spec.reaper.{field}, and will undo this; edit its manifest or chart values too"
                ));
            }
        }
        let paths: Vec<_> = fields.iter().map(|(field, _)| format!("/spec/reaper/{field}")).collect();
        let fields: Vec<_> =
            paths.iter().zip(fields).map(|(path, (_, value))| (path.as_str(), value.clone())).collect();
        self.cluster.edit(&Api::all(self.cluster.client.clone()), &self.connection, &fields).await.map(drop)
    }

    fn tell(&self, field: &str, topics: &[String], words: &str) -> Result<()> {
        let result = json!({"connection": self.connection.name_any(), field: topics});
        self.format.print(&result, |_| topics.iter().map(|topic| format!("{topic} {words}.\n")).collect())
    }
}

fn rows<'a>(orphans: impl Iterator<Item = &'a Orphan>) -> String {
    let row = |orphan: &Orphan| {
        let Orphan { topic, topic_id, kind, resource, reason, .. } = orphan.clone();
        [topic, topic_id, kind.as_str().to_owned(), reason.to_string(), or_dash(resource)]
    };
    table(["TOPIC", "ID", "KIND", "REASON", "RESOURCE"], orphans.map(row))
}

/// Orphans of one reason mostly have one message, so each is shown once.
fn text(listing: &Listing) -> String {
    let mut messages: Vec<(&Orphan, usize)> = Vec::new();
    for orphan in &listing.orphans {
        match messages.iter_mut().find(|(first, _)| first.message == orphan.message) {
            Some((_, others)) => *others += 1,
            None => messages.push((orphan, 0)),
        }
    }
    let explain = |(first, others): (&Orphan, usize)| {
        let more = if others > 0 { format!(" and {others} more") } else { String::new() };
        plain(&format!("{}{more}: {}", first.topic, first.message)) + "\n"
    };
    let held = listing.reaping.iter().filter(|reaping| reaping.status != "True");
    paragraphs([
        if listing.orphans.is_empty() {
            format!("{} has no orphans.\n", listing.connection)
        } else {
            rows(listing.orphans.iter())
        },
        messages.into_iter().map(explain).collect(),
        held.map(|held| plain(&format!("The reaper is held: {}: {}", held.reason, held.message)) + "\n")
            .collect(),
    ])
}
