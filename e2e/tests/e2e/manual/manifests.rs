//! Every manifest in the manual, the examples and the chart's notes, on the real API server.

use std::{fs, process::Command};

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use serde_json::{Value, json};
use weir_e2e::{
    Kafka, binary,
    cluster::{Sandbox, chart, run},
    files_under,
};

use super::pages;
use crate::install::render;

/// The smallest object of each kind. A fragment is checked as a part of one of them.
const FRAMES: &str = "
- kind: StreamApp
  spec: {pipelines: [{name: a, from: {topic: a}, steps: [{filter: 'true'}]}]}
- kind: StreamQuery
  spec: {from: {app: a, pipeline: a}, to: {topic: a}}
- kind: ManagedTopic
  spec: {}
- kind: KafkaConnection
  spec: {bootstrapServers: ['kafka:9092']}
";
const PLACES: [&str; 6] = [
    "",
    "/spec",
    "/spec/pipelines",
    "/spec/pipelines/0",
    "/spec/pipelines/0/steps",
    "/spec/pipelines/0/steps/0",
];
/// Other projects' kinds, which the test cluster does not serve.
const NOT_SERVED: [&str; 3] = ["keda.sh/", "kafka.strimzi.io/", "kustomize.toolkit.fluxcd.io/"];

/// The YAML blocks of a page, and the manifests in its here-documents.
fn blocks(page: &str) -> Result<Vec<String>> {
    let block = Regex::new(r"(?ms)^ *```ya?ml\n(.*?)^ *```|-f - <<'?[A-Z]+'?\n(.*?)^ *[A-Z]+$")?;
    Ok(block.captures_iter(page).map(|block| block.extract::<1>().1[0].to_owned()).collect())
}

fn check_block(sandbox: &Sandbox, yaml: &str) -> Result<()> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    ensure!(!documents.is_empty(), "it is empty");
    documents.into_iter().try_for_each(|document| match document["metadata"].is_object() {
        true => check_object(sandbox, document),
        false => check_fragment(sandbox, &document),
    })
}

fn check_object(sandbox: &Sandbox, mut object: Value) -> Result<()> {
    let version = object["apiVersion"].as_str().context("it has no apiVersion")?.to_owned();
    object["metadata"]["namespace"] = Value::Null;
    if NOT_SERVED.iter().any(|group| version.starts_with(group)) {
        return Ok(());
    }
    if !version.starts_with("weir.dev/") {
        let flags = ["apply", "--dry-run=server", "--namespace", &sandbox.name, "-f", "-"];
        return run(Command::new("kubectl").args(flags), &object.to_string()).map(drop);
    }
    if object["kind"] == "KafkaConnection" {
        // Another test may have a connection of that name.
        object["metadata"]["name"] = json!(sandbox.name);
    }
    sandbox.dry_run(&object)?;
    if object["kind"] == "StreamApp" { compile(&object) } else { Ok(()) }
}

/// No schema can check expressions, or how the steps fit together.
fn compile(app: &Value) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, app.to_string())?;
    let mut test = Command::new(binary("weir-sidecar")?);
    test.args(["test", "-f"]).arg(file.path());
    for name in app["spec"]["secrets"].as_array().into_iter().flatten().filter_map(|s| s["name"].as_str()) {
        // Any bytes will do for a key.
        test.arg("--secret").arg(format!("{name}={}", file.path().display()));
    }
    match run(&mut test, "") {
        // It looks for the functions only once the app has compiled.
        Err(error) if error.to_string().contains("start the function") => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// It has to fit somewhere in one of Weir's kinds, or be values of the chart.
fn check_fragment(sandbox: &Sandbox, fragment: &Value) -> Result<()> {
    let mut refusals = Vec::new();
    for frame in serde_saphyr::from_str::<Vec<Value>>(FRAMES)? {
        for place in PLACES {
            let mut object = frame.clone();
            let Some(part) = object.pointer_mut(place) else { continue };
            if place.ends_with("/steps/0") {
                *part = Value::Null;
            }
            merge(part, fragment);
            if object.is_object() && object["kind"] == frame["kind"] {
                (object["apiVersion"], object["metadata"]) =
                    (json!("weir.dev/v1alpha1"), json!({"name": sandbox.name}));
                match sandbox.dry_run(&object) {
                    Ok(()) => return Ok(()),
                    Err(error) => refusals.push(format!("in a {} at {place:?}: {error}", frame["kind"])),
                }
            }
        }
    }
    match render(fragment) {
        Ok(_) => Ok(()),
        Err(error) => bail!("it fits nowhere:\n{}\nas the chart's values: {error}", refusals.join("\n")),
    }
}

fn merge(base: &mut Value, more: &Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            more.iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
        }
        (base, more) => *base = more.clone(),
    }
}

#[test]
fn the_api_server_takes_every_manifest_and_fragment() -> Result<()> {
    let sandbox = Sandbox::without_connection("manual", Kafka::shared())?;
    let mut sources = Vec::new();
    for page in pages()? {
        sources.extend(blocks(&fs::read_to_string(&page)?)?.into_iter().map(|block| (page.clone(), block)));
    }
    // A real Prometheus runs with that one.
    for file in files_under("examples", "yaml")?.into_iter().filter(|file| !file.ends_with("prometheus.yaml"))
    {
        sources.push((file.clone(), fs::read_to_string(file)?));
    }
    let mut helm = Command::new("helm");
    let said =
        run(helm.args(["install", "weir", "--dry-run=client", "--set=crds.install=false"]).arg(chart()), "")?;
    let notes = blocks(said.split_once("\nNOTES:").context("the chart has no notes")?.1)?;
    ensure!(notes.len() == 2 && sources.len() > 25, "some manifests were not found");
    sources.extend(notes.into_iter().map(|block| (chart(), block)));

    let failures = sources.iter().filter_map(|(source, yaml)| {
        check_block(&sandbox, yaml).err().map(|error| format!("{}:\n{yaml}{error:#}\n", source.display()))
    });
    let failures: String = failures.collect();
    if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures)) }
}

#[test]
fn a_planted_mistake_is_caught() -> Result<()> {
    let sandbox = Sandbox::without_connection("planted", Kafka::shared())?;
    let app = "{apiVersion: weir.dev/v1alpha1, kind: StreamApp, metadata: {name: a}, spec: {pipelines: \
               [{name: a, from: {topic: a}, steps: [{function: {name: f}}, {filter: valeu > 1}], to: {topic: b}}], \
               functions: [{name: f, image: f}]}}";
    for (yaml, cause) in [
        ("spec: {replica: 2}", "spec.replica"),
        ("- count: {stor: a}", "count.stor"),
        ("{kind: KafkaConnection, spec: {reaper: {grace: soon}}}", "spec.reaper.grace"),
        ("{kind: ManagedTopic, metadata: {name: a}, spec: {}}", "no apiVersion"),
        ("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}, secret: b}", "secret"),
        (app, "valeu"),
    ] {
        let error = check_block(&sandbox, yaml).err().with_context(|| format!("{yaml} was taken"))?;
        ensure!(error.to_string().contains(cause), "{yaml} gave {error}");
    }
    Ok(())
}
