//! Plants a marker in records, passwords and exceptions, and looks for it wherever no login guards the way.

mod logins;
mod records;

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use weir_e2e::{
    cluster::{ENGINE, Operator, Sandbox},
    secured::SECRET_MARK as MARK,
    wait::PATIENCE,
};

const APP: &str = "app";
const POD: &str = "app-0";

/// The marker where only a number will do. It is a time in seconds.
const NUMBER: &str = "1714564987";

const KINDS: [&str; 6] = ["streamapp", "streamquery", "managedtopic", "event", "statefulset", "pod"];
const SIDECAR_ROUTES: [&str; 9] = [
    "/healthz",
    "/readyz",
    "/metrics",
    "/v1/tasks",
    "/v1/tasks?topology=",
    "/v1/queries",
    "/v1/openapi.json",
    "/v1/stores",
    "/v1/stores/counts/keys",
];

/// Searches every status, event, route and metric. Each of `told` must be among them, or the search has missed its aim.
fn ensure_no_marker(sandbox: &Sandbox, operator: &Operator, told: &[&str]) -> Result<()> {
    let mut texts = objects(sandbox)?;
    texts.extend(routes(sandbox, operator)?);
    for (place, text) in &texts {
        ensure!(!text.contains(MARK) && !text.contains(NUMBER), "{place} has the marker: {text}");
    }
    for words in told {
        ensure!(texts.iter().any(|(_, text)| text.contains(words)), "nothing says {words:?}");
    }
    // Under the other policy, the kubelet copies the log's tail to the pod's status after a crash.
    let pod = sandbox.pod(POD)?;
    let mut containers = pod.items("/spec/initContainers").chain(pod.items("/spec/containers"));
    let engine = containers.find(|container| container["name"] == ENGINE).context("the pod has no engine")?;
    ensure!(engine["terminationMessagePolicy"] == "File", "the engine is {engine}");
    Ok(())
}

fn objects(sandbox: &Sandbox) -> Result<Vec<(String, String)>> {
    let about = format!("--field-selector=involvedObject.name={}", sandbox.name);
    let events = sandbox.kubectl(&["get", "events", "--all-namespaces", &about, "--output=json"])?;
    let mut texts = vec![
        ("the connection".to_owned(), sandbox.get("kafkaconnection", &sandbox.name)?.to_string()),
        ("the connection's events".to_owned(), events),
    ];
    for kind in KINDS {
        let objects = sandbox.list(kind)?;
        texts.extend(objects.iter().map(|object| (format!("{kind} {}", object.name()), object.to_string())));
    }
    Ok(texts)
}

/// The body of a refusal counts too.
fn routes(sandbox: &Sandbox, operator: &Operator) -> Result<Vec<(String, String)>> {
    let http = Client::builder().no_proxy().timeout(PATIENCE).build()?;
    let get = |url: String| -> Result<(String, String)> {
        let body = http.get(&url).send()?.text()?;
        Ok((url, body))
    };
    let (name, inspect) = (&sandbox.name, format!("http://{}/v1", operator.inspect_address()));
    // The operator names its lists, so a new one is searched too.
    let (_, refusal) = get(format!("{inspect}/none"))?;
    let (_, lists) = refusal.split_once("there are: ").with_context(|| format!("it says {refusal}"))?;
    let others = [
        format!("plans/{name}/{APP}"),
        format!("connections/{name}/topics?names={name}-in"),
        format!("connections/{name}/offsets?names={name}-in&group={name}"),
    ];
    let paths = lists.trim().split(", ").chain(others.iter().map(String::as_str));
    let pod = format!("http://{}:8080", sandbox.pod(POD)?.ip()?);
    let urls = paths
        .map(|path| format!("{inspect}/{path}"))
        .chain(SIDECAR_ROUTES.map(|route| format!("{pod}{route}")));
    urls.map(get)
        .chain([operator.metrics().map(|text| ("the operator's metrics".to_owned(), text))])
        .collect()
}
