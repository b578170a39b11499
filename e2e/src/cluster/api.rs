//! The API server over HTTP, through `kubectl proxy`. Waiting means polling, and a run of kubectl
//! for each poll would take the CPU from what is being tested.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{
    Method, StatusCode,
    blocking::{Client, RequestBuilder},
};
use serde_json::{Value, json};

use super::Object;
use crate::{eventually, process::Process, wait::PATIENCE};

pub(super) struct Api {
    _proxy: Process,
    pub address: String,
    namespace: String,
    http: Client,
}

impl Api {
    pub fn connect(namespace: &str) -> Result<Self> {
        let proxy = Process::spawn("proxy", Command::new("kubectl").args(["proxy", "--port=0"]))?.quiet();
        let address = eventually("kubectl proxy", || {
            let log = proxy.log()?;
            let address = log.lines().find_map(|line| line.strip_prefix("Starting to serve on "));
            address.map(str::to_owned).with_context(|| format!("it says {log:?}"))
        })?;
        let http = Client::builder().no_proxy().timeout(PATIENCE).build()?;
        Ok(Self { _proxy: proxy, address, namespace: namespace.to_owned(), http })
    }

    /// `kind` is in lower case and singular. `rest` follows the collection's path.
    fn request(&self, method: Method, kind: &str, rest: &str) -> Result<RequestBuilder> {
        let (group, namespaced) = match kind {
            "streamapp" | "managedtopic" | "streamquery" => ("apis/weir.dev/v1alpha1", true),
            "kafkaconnection" => ("apis/weir.dev/v1alpha1", false),
            "pod" | "service" | "configmap" | "secret" | "event" | "persistentvolumeclaim" => {
                ("api/v1", true)
            }
            "node" | "namespace" | "persistentvolume" => ("api/v1", false),
            "statefulset" | "deployment" => ("apis/apps/v1", true),
            "poddisruptionbudget" => ("apis/policy/v1", true),
            "lease" => ("apis/coordination.k8s.io/v1", true),
            _ => bail!("the harness does not know the kind {kind:?}; add it to cluster/api.rs"),
        };
        let scope = if namespaced { format!("namespaces/{}/", self.namespace) } else { String::new() };
        let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
        Ok(self.http.request(method, format!("http://{}/{group}/{scope}{plural}{rest}", self.address)))
    }

    /// `None` if there is no such thing.
    pub fn text(&self, kind: &str, rest: &str) -> Result<Option<String>> {
        send(self.request(Method::GET, kind, rest)?)
    }

    pub fn find(&self, kind: &str, name: &str) -> Result<Option<Object>> {
        self.text(kind, &format!("/{name}"))?.map(|text| Ok(Object(serde_json::from_str(&text)?))).transpose()
    }

    pub fn list(&self, kind: &str, selector: &str) -> Result<Vec<Object>> {
        let text = self.text(kind, &format!("?labelSelector={selector}"))?;
        let mut list: Value = serde_json::from_str(&text.with_context(|| format!("{kind} is not served"))?)?;
        let items: Vec<Value> = serde_json::from_value(list["items"].take())?;
        Ok(items.into_iter().map(Object).collect())
    }

    pub fn create(&self, kind: &str, object: &Value) -> Result<Object> {
        let text = send(self.request(Method::POST, kind, "?fieldValidation=Strict")?.json(object))?;
        Ok(Object(serde_json::from_str(&text.with_context(|| format!("{kind} is not served"))?)?))
    }

    /// Fails as `create` would, and stores nothing.
    pub fn dry_run(&self, kind: &str, object: &Value) -> Result<()> {
        let text =
            send(self.request(Method::POST, kind, "?fieldValidation=Strict&dryRun=All")?.json(object))?;
        text.map(drop).with_context(|| format!("{kind} is not served"))
    }

    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<Object> {
        let request = self.request(Method::PATCH, kind, &format!("/{name}?fieldValidation=Strict"))?;
        let request = request.header("content-type", "application/merge-patch+json").body(patch.to_string());
        let text = send(request)?.with_context(|| format!("there is no {kind} {name}"))?;
        Ok(Object(serde_json::from_str(&text)?))
    }

    pub fn delete_exactly(&self, kind: &str, object: &Object) -> Result<()> {
        let request = self.request(Method::DELETE, kind, &format!("/{}", object.name()))?;
        let status = request.json(&json!({"preconditions": {"uid": object.uid()}})).send()?.status();
        let is_gone = [StatusCode::NOT_FOUND, StatusCode::CONFLICT].contains(&status);
        ensure!(status.is_success() || is_gone, "deleting {kind} {} gave {status}", object.name());
        Ok(())
    }

    pub fn delete(&self, kind: &str, rest: &str) -> Result<()> {
        send(self.request(Method::DELETE, kind, rest)?)?
            .with_context(|| format!("there is no {kind}{rest}"))?;
        Ok(())
    }
}

fn send(request: RequestBuilder) -> Result<Option<String>> {
    let response = request.send()?;
    let (status, url) = (response.status(), response.url().clone());
    let text = response.text()?;
    ensure!(status.is_success() || status == StatusCode::NOT_FOUND, "{} gave {status}: {text}", url.path());
    Ok(status.is_success().then_some(text))
}
