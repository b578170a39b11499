//! `import`: prints `ManagedTopic`s that adopt existing topics. It changes nothing.

mod manifest;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kube::{ResourceExt, api::GroupVersionKind, discovery};
use regex::Regex;
use serde_json::{Value, json};
use weir_crds::{DeletionPolicy, connection::DEFAULT};

use self::manifest::{Source, Target};
use crate::{
    args,
    cluster::{Cluster, Flags, Operator, SHARD_LABEL},
    manifests::File,
    output::{self, Format, count},
};

const STRIMZI_GROUP: &str = "kafka.strimzi.io";
const STRIMZI_KIND: &str = "KafkaTopic";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Syntax {
    Yaml,
    Json,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Args {
    /// Names of topics
    #[arg(group = "which", value_name = "TOPIC", value_parser = args::topic_name)]
    topics: Vec<String>,

    /// Topics whose whole name matches, but for internal ones; may be repeated
    #[arg(long = "match", group = "which", value_name = "REGEX", value_parser = whole_name)]
    patterns: Vec<Regex>,

    /// Convert the namespace's Strimzi KafkaTopics, in place of asking Kafka
    #[arg(long, group = "which")]
    strimzi: bool,

    /// Convert the KafkaTopics in a file, or - for standard input; it needs no cluster
    #[arg(short, long, group = "which", conflicts_with = "strimzi", value_name = "FILE")]
    filename: Option<PathBuf>,

    /// With --strimzi, only those with these labels, such as strimzi.io/cluster=main
    #[arg(short = 'l', long, requires = "strimzi")]
    selector: Option<String>,

    /// With --strimzi, those of every namespace
    #[arg(short = 'A', long, requires = "strimzi")]
    all_namespaces: bool,

    /// The KafkaConnection of the topics
    #[arg(short, long, default_value = DEFAULT, value_parser = args::resource_name)]
    connection: String,

    /// What deleting a resource is to do to its topic
    #[arg(long, value_name = "POLICY", default_value = "Retain", value_parser = ["Retain", "Delete"])]
    deletion_policy: String,

    /// The output format
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Syntax,
}

fn whole_name(pattern: &str) -> Result<Regex, regex::Error> {
    // Alone first, since a stray bracket could break out of the anchors.
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}

impl Args {
    fn selects(&self, topic: &str) -> bool {
        let takes_all = self.topics.is_empty() && self.patterns.is_empty();
        let matches = takes_all || self.patterns.iter().any(|pattern| pattern.is_match(topic));
        let named = self.topics.iter().any(|name| name == topic);
        if matches && !named && manifest::is_internal(topic) {
            output::note(format_args!("skipped {topic}: it is another program's internal topic"));
            return false;
        }
        named || matches
    }
}

pub async fn run(flags: &Flags, args: &Args) -> Result<()> {
    let mut target = Target {
        connection: args.connection.clone(),
        namespace: flags.namespace.clone().filter(|_| !args.all_namespaces),
        shard: None,
        policy: if args.deletion_policy == "Delete" {
            DeletionPolicy::Delete
        } else {
            DeletionPolicy::Retain
        },
    };
    let sources = match &args.filename {
        Some(path) => convert(&File::read(path)?.objects(STRIMZI_KIND)?, args)?,
        None => {
            let cluster = flags.connect().await?;
            let connection = cluster.connection(&args.connection).await?;
            target.shard = connection.labels().get(SHARD_LABEL).cloned();
            if args.strimzi {
                convert(&strimzi_topics(&cluster, args).await?, args)?
            } else {
                from_kafka(&Operator::of(&cluster, &connection).await?, args).await?
            }
        }
    };
    ensure!(!sources.is_empty(), "there is no topic to import");
    let manifests =
        sources.iter().map(|source| manifest::managed_topic(source, &target)).collect::<Result<Vec<_>>>()?;
    match args.output {
        Syntax::Json => Format::Json
            .print(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}), Value::to_string)?,
        Syntax::Yaml => {
            let documents = manifests.iter().map(|manifest| Format::Yaml.render(manifest, Value::to_string));
            output::print(&documents.collect::<Result<Vec<_>>>()?.join("---\n"))?;
        }
    }
    if args.strimzi || args.filename.is_some() {
        output::warn(format_args!(
            "Strimzi deletes a topic with its KafkaTopic. Before you apply this and delete the {}, annotate each with strimzi.io/managed=false",
            count(manifests.len(), STRIMZI_KIND)
        ));
    }
    Ok(())
}

async fn from_kafka(operator: &Operator<'_>, args: &Args) -> Result<Vec<Source>> {
    let found = match args.patterns.as_slice() {
        [] => {
            operator
                .topics(&args.connection, &Vec::from_iter(BTreeSet::from_iter(args.topics.clone())))
                .await?
        }
        _ => operator.all_topics(&args.connection).await?,
    };
    ensure_named(args, |name| found.iter().any(|topic| topic.name == name), "Kafka has no topic")?;
    let declared = operator.declared_topics().await?;
    let mut sources = Vec::new();
    for topic in found.into_iter().filter(|topic| args.selects(&topic.name)) {
        let owner =
            declared.iter().find(|known| known.connection == args.connection && known.topic == topic.name);
        match (owner, &topic.error) {
            (Some(owner), _) => output::note(format_args!(
                "skipped {}: it has the ManagedTopic {}/{}",
                topic.name, owner.namespace, owner.name
            )),
            (None, Some(error)) => bail!("{}: {error}", topic.name),
            (None, None) => sources.push(Source::from(topic)),
        }
    }
    Ok(sources)
}

async fn strimzi_topics(cluster: &Cluster, args: &Args) -> Result<Vec<Value>> {
    let groups = cluster.ask(cluster.client.list_api_groups()).await?.groups;
    let group = groups.into_iter().find(|group| group.name == STRIMZI_GROUP);
    // The group's preferred version need not have this kind.
    for version in group.into_iter().flat_map(|group| group.versions) {
        let kind = GroupVersionKind::gvk(STRIMZI_GROUP, &version.version, STRIMZI_KIND);
        let found = discovery::pinned_kind(&cluster.client, &kind);
        let found = async {
            found.await.map(Some).or_else(|error| {
                if matches!(error, kube::Error::Discovery(_)) { Ok(None) } else { Err(error) }
            })
        };
        if let Some((resource, _)) = cluster.ask(found).await? {
            let api = cluster.untyped(&resource, !args.all_namespaces);
            let topics = cluster.list(&api, args.selector.as_deref().unwrap_or_default()).await?;
            return Ok(topics.iter().map(|topic| json!(topic)).collect());
        }
    }
    bail!("the cluster does not serve Strimzi's {STRIMZI_KIND}; to convert manifests, pass -f")
}

fn convert(objects: &[Value], args: &Args) -> Result<Vec<Source>> {
    let read = |object: &Value| {
        Source::from_strimzi(object).with_context(|| format!("{STRIMZI_KIND} {}", object["metadata"]["name"]))
    };
    let mut sources = objects.iter().map(read).collect::<Result<Vec<_>>>()?;
    ensure_named(
        args,
        |name| sources.iter().any(|source| source.topic == name),
        "no KafkaTopic is for the topic",
    )?;
    sources.retain(|source| args.selects(&source.topic));
    let clusters: BTreeSet<_> = sources.iter().filter_map(|source| source.strimzi_cluster.as_ref()).collect();
    ensure!(
        clusters.len() <= 1,
        "the KafkaTopics are of several Kafka clusters, {clusters:?}, and a connection is for one; select those of one by their label strimzi.io/cluster"
    );
    let mut names = BTreeSet::new();
    if let Some(twice) = sources.iter().find(|source| !names.insert(&source.topic)) {
        bail!("two KafkaTopics are for the topic {}; remove one", twice.topic);
    }
    Ok(sources)
}

fn ensure_named(args: &Args, exists: impl Fn(&str) -> bool, complaint: &str) -> Result<()> {
    args.topics.iter().find(|name| !exists(name)).map_or(Ok(()), |name| bail!("{complaint} {name}"))
}
