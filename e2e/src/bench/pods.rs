//! A contender in pods, and what can happen to them.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use weir_e2e::{
    cluster::{ENGINE, Operator, Outage, Sandbox, image},
    process::output_of,
    repository, unique,
    wait::within,
};

use crate::{
    contender::{App, Contender, LONGEST_STALL},
    twin::Twin,
};

const LABEL: &str = "bench/app";
/// An annotation whose change replaces the pods.
const REVISION: &str = "bench/revision";

pub struct Pods {
    name: String,
    /// Only Weir has one. It drops before its sandbox.
    operator: Option<Operator>,
    sandbox: Sandbox,
    replicas: usize,
    revision: String,
}

impl Pods {
    pub fn deploy(app: &App<'_>, replicas: usize, standbys: usize) -> Result<Self> {
        let sandbox = Sandbox::on("bench", app.arena.kafka.clone())?;
        let (name, revision) = (app.id().to_owned(), unique("first"));
        let mut pods = Self { name, operator: None, sandbox, replicas, revision };
        match &app.arena.twin {
            Some(twin) if app.peer != Contender::Weir => pods.deploy_twin(app, twin, standbys)?,
            _ => pods.deploy_weir(app, standbys)?,
        }
        pods.await_settled()?;
        Ok(pods)
    }

    fn deploy_weir(&mut self, app: &App<'_>, standbys: usize) -> Result<()> {
        // The group has been seeded with offsets.
        let handover = json!({"to": self.sandbox.name, "prefixes": [format!("{}-", app.id())]});
        self.sandbox.apply_connection(&json!({"handovers": [handover]}))?;
        self.operator = Some(self.sandbox.operator(&[])?);
        let mut manifest = app.manifest();
        manifest["spec"]["replicas"] = self.replicas.into();
        manifest["spec"]["standbys"] = standbys.into();
        manifest["spec"]["pod"] = self.pod_metadata();
        manifest["spec"]["pod"]["affinity"] = self.one_pod_on_each_node();
        self.sandbox.apply(&manifest)
    }

    fn deploy_twin(&self, app: &App<'_>, twin: &Twin, standbys: usize) -> Result<()> {
        output_of(Command::new(repository().join("scripts/images")).arg("streams"))?;
        let (metadata, jar) = (json!({"name": self.name}), json!({"twin.jar": STANDARD.encode(twin.jar()?)}));
        self.sandbox.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": jar}),
        )?;

        let mut arguments = app.twin_arguments(twin, Path::new("/state/streams"))?;
        arguments.push(format!("num.standby.replicas={standbys}"));
        let container = json!({
            "name": ENGINE,
            "image": image("streams"),
            "command": ["/opt/java/bin/java", "-cp", "/twin/twin.jar:/opt/kafka/*"],
            "args": arguments,
            "readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 2, "timeoutSeconds": 10},
            "volumeMounts": (["twin", "tmp", "state"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}))),
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let pod = json!({
            "containers": [container],
            "volumes": [{"name": "twin", "configMap": metadata}, {"name": "tmp", "emptyDir": {}}],
            "affinity": self.one_pod_on_each_node(),
            "securityContext": {"runAsNonRoot": true, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        });
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let spec = json!({
            "replicas": self.replicas,
            "podManagementPolicy": "Parallel",
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            "selector": {"matchLabels": {LABEL: self.name}},
            "template": {"metadata": self.pod_metadata(), "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "state"}, "spec": claim}],
        });
        self.sandbox.apply(
            &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec}),
        )
    }

    fn pod_metadata(&self) -> Value {
        json!({"labels": {LABEL: self.name}, "annotations": {REVISION: self.revision}})
    }

    fn one_pod_on_each_node(&self) -> Value {
        let rule = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {LABEL: self.name}}});
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}})
    }

    fn change(&self, spec: Value) -> Result<()> {
        let kind = if self.operator.is_some() { "streamapp" } else { "statefulset" };
        self.sandbox.patch(kind, &self.name, &json!({"spec": spec})).map(drop)
    }

    pub fn scale(&mut self, replicas: usize) -> Result<()> {
        self.replicas = replicas;
        self.change(json!({"replicas": replicas}))
    }

    pub fn roll_out(&mut self) -> Result<()> {
        self.revision = unique("later");
        let metadata = self.pod_metadata();
        self.change(match self.operator {
            Some(_) => json!({"pod": metadata}),
            None => json!({"template": {"metadata": metadata}}),
        })
    }

    /// SIGKILL for the first pod's engine. Returns once another container has taken its place.
    pub fn kill(&self) -> Result<()> {
        let name = format!("{}-0", self.name);
        let pod = self.sandbox.pod(&name)?;
        let killed = pod.container_id(ENGINE)?;
        pod.signal(ENGINE, "KILL")?;
        within(LONGEST_STALL, "a new container", || {
            (self.sandbox.pod(&name)?.container_id(ENGINE)? != killed).then_some(()).context("there is none")
        })
    }

    /// Switches off the first pod's node, until the result is dropped.
    pub fn silence_node(&self) -> Result<Outage> {
        self.sandbox.pod(&format!("{}-0", self.name))?.node().switch_off()
    }

    /// Waits until there are as many pods as wanted, all of them current and ready.
    pub fn await_settled(&self) -> Result<()> {
        within(LONGEST_STALL, "the pods to settle", || {
            let pods = self.sandbox.list("pod")?;
            ensure!(pods.len() == self.replicas, "there are {} of {}", pods.len(), self.replicas);
            pods.iter().try_for_each(|pod| {
                let current = pod["metadata"]["annotations"][REVISION] == self.revision && !pod.is_deleting();
                ensure!(current, "{} is still to be replaced", pod.name());
                pod.ensure_ready()
            })
        })
    }
}
