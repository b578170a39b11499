//! `get`: reads a store through any of the app's pods, which asks the others as needed.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::header::AUTHORIZATION;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{ResourceExt, api::ApiResource};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use weir_crds::{SecretKeyRef, app::StreamApp};

use crate::{
    args,
    cluster::{self, Answer, Cluster, ENGINE_PORT},
    exact::{self, Json},
    output::{self, Output, plain, table},
};

const MAX_PAGE: usize = 1_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An app with spec.queryable
    #[arg(value_parser = args::app_name)]
    app: String,

    /// The store; without it, the stores are listed
    store: Option<String>,

    /// One key, as the store's format reads: text, a number, JSON, or base64 for bytes
    #[arg(allow_negative_numbers = true)]
    key: Option<String>,

    /// Only keys that start with this
    #[arg(long, requires = "store", conflicts_with_all = ["key", "from", "to"])]
    prefix: Option<String>,

    /// Only keys from this one on
    #[arg(
        long,
        requires = "store",
        conflicts_with = "key",
        value_name = "KEY",
        allow_negative_numbers = true
    )]
    from: Option<String>,

    /// Only keys before this one
    #[arg(
        long,
        requires = "store",
        conflicts_with = "key",
        value_name = "KEY",
        allow_negative_numbers = true
    )]
    to: Option<String>,

    /// Only windows from this time on, in RFC 3339 or epoch ms
    #[arg(long, requires = "store", value_name = "TIME")]
    since: Option<String>,

    /// Only windows up to this time
    #[arg(long, requires = "store", value_name = "TIME")]
    until: Option<String>,

    /// The most entries to show; 0 is no limit
    #[arg(long, default_value_t = 100)]
    limit: usize,

    /// The named topology of the store
    #[arg(long, value_name = "NAME")]
    topology: Option<String>,

    /// Read only this partition, or with `any` all of them
    #[arg(long, requires = "store")]
    partition: Option<String>,

    /// Accept a standby's answer while a task does not run
    #[arg(long, requires = "store")]
    stale: bool,

    /// Keys on the command line are their bytes, in base64
    #[arg(long, requires = "store")]
    base64: bool,

    /// A file with the app's token; by default it is read from the app's Secret
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Page {
    entries: Vec<Json>,
    positions: Vec<Value>,
    #[serde(skip_serializing)]
    next: Option<String>,
    /// `--limit` was reached before the end.
    truncated: bool,
}

pub struct Stores<'a> {
    cluster: &'a Cluster,
    /// The ready ones first.
    pods: Vec<Pod>,
    token: Option<String>,
}

pub async fn run(cluster: &Cluster, args: &Args) -> Result<()> {
    let token = args
        .token_file
        .as_ref()
        .map(|path| fs::read(path).with_context(|| format!("reading {}", path.display())));
    let mut stores = Stores::open(cluster, &args.app, token.transpose()?).await?;
    let (format, all) = (args.output.format, stores.list().await?);
    let Some(name) = &args.store else { return format.print(&json!({"stores": all}), |_| store_table(&all)) };
    let store = find(&all, name, args.topology.as_deref())?;
    let (base, windowed) = (format!("/v1/stores/{}", encoded(name)), store["kind"] != "KeyValue");
    ensure!(
        windowed || args.since.is_none() && args.until.is_none(),
        "{name} has no windows, so --since and --until do not apply"
    );

    let query = query(args, store["topology"].as_str());
    let mut page = stores
        .scan(&format!("{base}/{}?{query}", if windowed { "windows" } else { "keys" }), args.limit)
        .await?;
    if page.positions.iter().any(|position| position["stale"] == true) {
        output::warn("with --stale, the copy that answered may be behind");
    }
    if let Some(key) = &args.key {
        let within =
            args.partition.as_ref().filter(|own| *own != "any").map(|own| format!(" in partition {own}"));
        ensure!(!page.entries.is_empty(), "{name} has no key {key}{}", within.unwrap_or_default());
        if !windowed && page.entries.len() == 1 {
            let mut entry = page.entries.remove(0);
            if let Json::Object(fields) = &mut entry {
                fields.push(("positions".to_owned(), Json::Plain(page.positions.into())));
            }
            return output::print(&exact::render(format, &entry, |entry| {
                plain(&datum(entry, "value")) + "\n"
            })?);
        }
    }
    output::print(&exact::render(format, &page, |page| entry_table(&page.entries))?)?;
    if page.truncated {
        output::note(format_args!("there may be more than these {}; --limit 0 shows all", args.limit));
    } else if page.entries.is_empty() {
        output::note("there are no such entries");
    }
    Ok(())
}

impl<'a> Stores<'a> {
    pub async fn open(cluster: &'a Cluster, app: &str, token: Option<Vec<u8>>) -> Result<Self> {
        let apps = cluster.untyped(&ApiResource::erase::<StreamApp>(&()), true);
        let object = cluster
            .ask(apps.get(app))
            .await
            .with_context(|| format!("in namespace {}", cluster.namespace))?;
        let queryable = &object.data["spec"]["queryable"];
        ensure!(queryable.is_object(), "{app} does not serve its stores; set spec.queryable");
        let token = match (token, Option::<SecretKeyRef>::deserialize(&queryable["tokenSecret"])?) {
            (None, Some(SecretKeyRef { secret, key })) => {
                let found = cluster.ask(cluster.api::<Secret>().get(&args::resource_name(&secret)?)).await;
                let mut data = found
                    .context("reading the app's token; --token-file gives it directly")?
                    .data
                    .unwrap_or_default();
                Some(data.remove(&key).with_context(|| format!("the Secret {secret} has no key {key}"))?.0)
            }
            (given, _) => given,
        };
        let mut pods = cluster.pods_of(app).await?;
        let is_ready = |pod: &Pod| {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            pod.metadata.deletion_timestamp.is_none()
                && conditions.any(|now| now.type_ == "Ready" && now.status == "True")
        };
        pods.sort_by_key(|pod| !is_ready(pod));
        Ok(Self { cluster, pods, token: token.as_deref().map(first_token).transpose()? })
    }

    pub async fn list(&mut self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get::<Value>("/v1/stores").await?["stores"].take())?)
    }

    async fn scan(&mut self, path: &str, limit: usize) -> Result<Page> {
        let (mut all, limit) = (Page::default(), if limit == 0 { usize::MAX } else { limit });
        let mut cursor = String::new();
        while all.entries.len() < limit {
            let size = (limit - all.entries.len()).min(MAX_PAGE);
            let page: Page = self.get(&format!("{path}limit={size}{cursor}")).await?;
            all.entries.extend(page.entries);
            all.positions.retain(|old| page.positions.iter().all(|new| new["partition"] != old["partition"]));
            all.positions.extend(page.positions);
            let Some(next) = page.next else { return Ok(all) };
            cursor = format!("&cursor={}", encoded(&next));
        }
        Ok(Page { truncated: true, ..all })
    }

    /// A pod that cannot be reached is passed over, now and for the pages that follow.
    async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        let mut failure = anyhow!("the app has no pods");
        while let Some(pod) = self.pods.first() {
            let request = self.token.iter().fold(cluster::get(path), |request, token| {
                request.header(AUTHORIZATION, format!("Bearer {token}"))
            });
            match self.cluster.send(pod, ENGINE_PORT, request).await {
                Ok(answer) => return read(&answer),
                Err(error) => failure = error.context(format!("pod {}", self.pods.remove(0).name_any())),
            }
        }
        Err(failure)
    }
}

fn read<T: DeserializeOwned>(answer: &Answer) -> Result<T> {
    let refusal = serde_json::from_slice::<Value>(&answer.body).ok().filter(|_| !answer.status.is_success());
    match refusal.as_ref().and_then(|refusal| refusal["reason"].as_str().zip(refusal["message"].as_str())) {
        Some((reason, message)) => bail!("{reason}: {message}"),
        None => answer.json(),
    }
}

/// There are several while one replaces another.
fn first_token(bytes: &[u8]) -> Result<String> {
    let text = weir_crds::manifest::decode_text(bytes)?;
    text.lines().map(str::trim).find(|line| !line.is_empty()).map(str::to_owned).context("the token is empty")
}

/// A name that only one topology has needs no `--topology`.
fn find<'a>(stores: &'a [Value], name: &str, topology: Option<&str>) -> Result<&'a Value> {
    let named: Vec<_> = stores.iter().filter(|store| store["name"] == name).collect();
    let exact = named.iter().find(|store| store["topology"].as_str() == topology);
    match (exact, named.as_slice()) {
        (Some(store), _) => Ok(store),
        (None, [only]) if topology.is_none() => Ok(only),
        (None, []) => bail!(
            "the app has no store {name}; it has: {}",
            stores.iter().map(|store| field(store, "name")).collect::<Vec<_>>().join(", ")
        ),
        (None, _) => bail!(
            "pass the --topology that has {name}: {}",
            named.iter().map(|store| field(store, "topology")).collect::<Vec<_>>().join(", ")
        ),
    }
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Each parameter is followed by `&`.
fn query(args: &Args, topology: Option<&str>) -> String {
    let parameters = [
        ("key", args.key.as_deref()),
        ("prefix", args.prefix.as_deref()),
        ("from", args.from.as_deref()),
        ("to", args.to.as_deref()),
        ("since", args.since.as_deref()),
        ("until", args.until.as_deref()),
        ("partition", args.partition.as_deref()),
        ("topology", topology),
        ("stale", args.stale.then_some("true")),
        ("keyEncoding", args.base64.then_some("base64")),
    ];
    parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}&", encoded(value?)))).collect()
}

fn field(store: &Value, name: &str) -> String {
    store.get(name).map(|value| Json::Plain(value.clone()).text()).unwrap_or_default()
}

/// An entry's key or value. Bytes that could not be decoded are in base64.
fn datum(entry: &Json, name: &str) -> String {
    match entry.get(&format!("{name}Base64")) {
        Some(bytes) => format!("base64:{}", bytes.text()),
        None => entry.get(name).map(Json::text).unwrap_or_default(),
    }
}

fn store_table(stores: &[Value]) -> String {
    let row = |store: &Value| {
        let partitions =
            if store["global"] == true { "global".to_owned() } else { field(store, "partitions") };
        let [name, topology, kind, key, value] =
            ["name", "topology", "kind", "keyFormat", "valueFormat"].map(|name| field(store, name));
        [name, topology, kind, key, value, partitions]
    };
    table(["STORE", "TOPOLOGY", "KIND", "KEY", "VALUE", "PARTITIONS"], stores.iter().map(row))
}

fn entry_table(entries: &[Json]) -> String {
    let time = |entry: &Json, edge| {
        let ms = entry.get("window").and_then(|window| window.get(edge)).map(Json::text).unwrap_or_default();
        let time = ms.parse().ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
        time.map_or(ms, |time| time.to_string())
    };
    let row =
        |entry: &Json| [datum(entry, "key"), time(entry, "start"), time(entry, "end"), datum(entry, "value")];
    table(["KEY", "START", "END", "VALUE"], entries.iter().map(row))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Command};

    #[test]
    fn a_key_stays_one_parameter() {
        let Command::Get(args) = Cli::parse_from(["weir", "get", "app", "s", "a/b&stale=true +é"]).command
        else {
            panic!()
        };
        assert_eq!(query(&args, Some("t")), "key=a%2Fb%26stale%3Dtrue%20%2B%C3%A9&topology=t&");
    }

    #[test]
    fn a_topology_is_needed_only_where_the_name_does_not_tell() {
        let stores = [("a", None), ("a", Some("t")), ("b", Some("t")), ("c", Some("t")), ("c", Some("u"))]
            .map(|(name, topology)| json!({"name": name, "topology": topology}));
        let found = |name, topology| find(&stores, name, topology).ok();
        assert_eq!(
            [found("a", None), found("a", Some("t")), found("b", None)],
            [0, 1, 2].map(|at| stores.get(at))
        );
        assert_eq!([found("c", None), found("b", Some("u")), found("d", None)], [None; 3]);
    }

    #[test]
    fn entries_show_windows_as_times_and_undecodable_bytes_as_base64() {
        let entries = [
            json!({"key": "a", "value": {"n": 1}, "window": {"start": 0, "end": i64::MAX}}),
            json!({"keyBase64": "/w==", "value": null, "window": {"start": 1500, "end": 60000}}),
        ];
        let expected = "\
KEY           START                    END                    VALUE
a             1970-01-01T00:00:00Z     9223372036854775807    {\"n\":1}
base64:/w==   1970-01-01T00:00:01.5Z   1970-01-01T00:01:00Z   null
";
        let entries = entries.map(|entry| serde_json::from_str(&entry.to_string()).unwrap());
        assert_eq!(entry_table(&entries), expected);
    }

    #[test]
    fn the_first_of_several_tokens_is_sent() {
        assert_eq!(first_token(b"\r\n new \r\nold\r\n").unwrap(), "new");
        assert!(first_token(b"\n").is_err());
    }
}
