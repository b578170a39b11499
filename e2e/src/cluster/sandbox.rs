//! One test's share of the cluster: a namespace, a shard and a `KafkaConnection`, all of one name.

use std::{process::Command, sync::OnceLock};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Object, api::Api, hub_address, run};
use crate::{Kafka, eventually, unique};

pub const SHARD_LABEL: &str = "weir.dev/shard";
const WEIR_API: &str = "weir.dev/v1alpha1";

/// Kinds are named in lower case and singular, such as `streamapp` or `pod`.
///
/// On drop it prints what a failure needs explained, and deletes all that it made in Kubernetes.
pub struct Sandbox {
    /// Also the installation of its operator, and a good prefix for topics.
    pub name: String,
    pub kafka: Kafka,
    pub(super) api: Api,
    passed: OnceLock<()>,
}

impl Sandbox {
    pub fn new(prefix: &str) -> Result<Self> {
        Self::on(prefix, Kafka::shared())
    }

    pub fn on(prefix: &str, kafka: Kafka) -> Result<Self> {
        let sandbox = Self::without_connection(prefix, kafka)?;
        sandbox.apply_connection(&json!({}))?;
        Ok(sandbox)
    }

    /// The namespace admits only pods that meet the restricted Pod Security Standard.
    pub fn without_connection(prefix: &str, kafka: Kafka) -> Result<Self> {
        hub_address()?;
        let name = unique(prefix);
        let sandbox = Self { api: Api::connect(&name)?, name, kafka, passed: OnceLock::new() };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": sandbox.name, "labels": labels});
        sandbox.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
        Ok(sandbox)
    }

    /// Applies the sandbox's connection with this spec. `bootstrapServers` defaults to its Kafka.
    pub fn apply_connection(&self, spec: &Value) -> Result<()> {
        let mut spec = spec.clone();
        fill(&mut spec["bootstrapServers"], self.kafka.bootstrap().split(',').collect::<Vec<_>>());
        self.apply(&json!({"kind": "KafkaConnection", "metadata": {"name": self.name}, "spec": spec}))
    }

    /// Runs kubectl in the namespace, and returns what it prints.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        run(self.kubectl_command().args(args), "")
    }

    fn kubectl_command(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.args(["--namespace", &self.name]);
        command
    }

    /// `kubectl apply`, with the shard's label. `apiVersion` defaults to Weir's, and the connection
    /// of an app or a topic to the sandbox's. If it is refused, the error holds the reason.
    pub fn apply(&self, object: &Value) -> Result<()> {
        run(self.kubectl_command().args(["apply", "-f", "-"]), &self.complete(object).to_string()).map(drop)
    }

    /// [`Sandbox::apply`] for an object that is not there yet, without the cost of starting kubectl.
    pub fn create(&self, object: &Value) -> Result<Object> {
        self.api.create(&object["kind"].as_str().unwrap_or_default().to_lowercase(), &self.complete(object))
    }

    /// Whether the API server would take the object just as it is.
    pub fn dry_run(&self, object: &Value) -> Result<()> {
        self.api.dry_run(&object["kind"].as_str().unwrap_or_default().to_lowercase(), object)
    }

    fn complete(&self, object: &Value) -> Value {
        let mut object = object.clone();
        fill(&mut object["apiVersion"], WEIR_API);
        fill(&mut object["metadata"]["labels"][SHARD_LABEL], self.name.as_str());
        if object["kind"] == "StreamApp" || object["kind"] == "ManagedTopic" {
            fill(&mut object["spec"]["connection"], self.name.as_str());
        }
        object
    }

    /// [`Sandbox::apply`] for each document, with `$NAME` replaced by the sandbox's name.
    pub fn apply_yaml(&self, yaml: &str) -> Result<()> {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml.replace("$NAME", &self.name))?;
        objects.iter().try_for_each(|object| self.apply(object))
    }

    /// The name of a storage class whose claims may grow. All tests share it.
    pub fn expandable_class(&self) -> Result<&'static str> {
        const CLASS: &str = "weir-test-expandable";
        let provisioner =
            self.kubectl(&["get", "storageclass", "standard", "-o", "jsonpath={.provisioner}"])?;
        let class = json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": CLASS},
            "provisioner": provisioner.trim(), "volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true,
        });
        // Another test may be making it at this moment.
        eventually("the storage class", || self.apply(&class))?;
        Ok(CLASS)
    }

    pub fn find(&self, kind: &str, name: &str) -> Result<Option<Object>> {
        self.api.find(kind, name)
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<Object> {
        self.find(kind, name)?.with_context(|| format!("there is no {kind} {name}"))
    }

    pub fn list(&self, kind: &str) -> Result<Vec<Object>> {
        self.api.list(kind, "")
    }

    /// A JSON merge patch. `name` may end in a subresource, as `shop/scale` does.
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<Object> {
        self.api.patch(kind, name, patch)
    }

    /// Does not wait.
    pub fn delete(&self, kind: &str, name: &str) -> Result<()> {
        self.api.delete(kind, &format!("/{name}"))
    }

    /// Retries `check` on the object until it succeeds.
    pub fn await_object<T>(
        &self,
        kind: &str,
        name: &str,
        mut check: impl FnMut(Object) -> Result<T>,
    ) -> Result<T> {
        eventually(&format!("{kind} {name}"), || check(self.get(kind, name)?))
    }

    /// Waits for `Ready=True` at the current generation.
    pub fn await_ready(&self, kind: &str, name: &str) -> Result<Object> {
        self.await_object(kind, name, |object| object.ensure_ready().map(|()| object))
    }

    /// Waits for a condition with this reason at the current generation, and returns the condition.
    pub fn await_reason(&self, kind: &str, name: &str, type_: &str, reason: &str) -> Result<Object> {
        self.await_object(kind, name, |object| {
            let condition = object.condition(type_)?;
            ensure!(condition["reason"] == reason, "the reason is not {reason} in {}", condition.0);
            Ok(condition)
        })
    }

    pub fn await_gone(&self, kind: &str, name: &str) -> Result<()> {
        eventually(&format!("{kind} {name} to go"), || {
            let object = self.find(kind, name)?;
            ensure!(
                object.is_none(),
                "it is there: {:?}",
                object.map(|object| object["metadata"].to_string())
            );
            Ok(())
        })
    }

    /// Waits for an event with this reason on the named object, and returns its message.
    pub fn await_event(&self, name: &str, reason: &str) -> Result<String> {
        eventually(&format!("the event {reason} on {name}"), || {
            let mut events = self.list("event")?.into_iter();
            let event =
                events.find(|event| event["involvedObject"]["name"] == name && event["reason"] == reason);
            Ok(event.context("there is none")?.text("/message").to_owned())
        })
    }

    /// Leaves out the explanations on drop, where no test runner hides them.
    pub fn passed(&self) {
        self.passed.get_or_init(|| ());
    }

    pub(super) fn has_passed(&self) -> bool {
        self.passed.get().is_some()
    }

    fn own(&self) -> impl Iterator<Item = (&'static str, Object)> {
        ["streamapp", "streamquery", "managedtopic", "kafkaconnection"].into_iter().flat_map(|kind| {
            let objects = self.api.list(kind, &format!("{SHARD_LABEL}={}", self.name)).unwrap_or_default();
            objects.into_iter().map(move |object| (kind, object))
        })
    }

    fn explain(&self) -> Result<()> {
        if self.has_passed() {
            return Ok(());
        }
        for (kind, object) in self.own() {
            eprintln!("--- {kind} {}: {}", object.name(), object["status"]);
        }
        eprintln!("--- namespace {}", self.name);
        for event in self.list("event")? {
            let (about, reason) = (event.text("/involvedObject/name"), event.text("/reason"));
            if !["Scheduled", "Pulled", "Created", "WaitForFirstConsumer"].contains(&reason) {
                let time = event.text("/metadata/creationTimestamp");
                eprintln!("{time} {about} {reason}: {}", event.text("/message"));
            }
        }
        for pod in self.list("pod")? {
            for container in pod.items("/spec/initContainers").chain(pod.items("/spec/containers")) {
                let container = container["name"].as_str().unwrap_or_default();
                let log =
                    self.api.text("pod", &format!("/{}/log?container={container}&tailLines=40", pod.name()));
                let log = log.unwrap_or_else(|error| Some(error.to_string())).unwrap_or_default();
                eprintln!("--- the end of {}/{container}\n{log}", pod.name());
            }
        }
        Ok(())
    }

    /// The operator has stopped by now, so nothing else would take the finalizers off.
    fn clear(&self) -> Result<()> {
        self.delete("namespace", &self.name)?;
        for (kind, object) in self.own() {
            // Either fails if the namespace's deletion got there first.
            self.patch(kind, object.name(), &json!({"metadata": {"finalizers": null}})).ok();
            self.delete(kind, object.name()).ok();
        }
        self.api.delete("statefulset", "")?;
        self.api.delete("pod", "?gracePeriodSeconds=1")
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for error in [self.explain(), self.clear()].into_iter().filter_map(Result::err) {
            eprintln!("clearing up {}: {error:#}", self.name);
        }
    }
}

fn fill(field: &mut Value, default: impl Into<Value>) {
    if field.is_null() {
        *field = default.into();
    }
}
