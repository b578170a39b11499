//! A pod, and the faults that can be done to it from its node.

use std::ops::Deref;

use anyhow::{Context, Result, ensure};

use super::{Node, Object, Sandbox, http::fetch, hub_address};
use crate::report::Report;

/// The name of the engine's container.
pub const ENGINE: &str = "weir";
const HTTP_PORT: &str = "8080";

/// The pod as it was when it was read.
#[derive(Clone)]
pub struct Pod<'a> {
    sandbox: &'a Sandbox,
    object: Object,
}

impl Sandbox {
    pub fn pod(&self, name: &str) -> Result<Pod<'_>> {
        Ok(Pod::new(self, self.get("pod", name)?))
    }

    /// In the order of their names.
    pub fn pods_of(&self, app: &str) -> Result<Vec<Pod<'_>>> {
        let pods =
            self.list("pod")?.into_iter().filter(|pod| pod.text("/metadata/ownerReferences/0/name") == app);
        Ok(pods.map(|pod| Pod::new(self, pod)).collect())
    }

    /// Waits until the pod is ready, and not on its way out.
    pub fn await_pod(&self, name: &str) -> Result<Pod<'_>> {
        self.await_object("pod", name, |pod| {
            ensure!(!pod.is_deleting(), "it is being deleted");
            pod.ensure_ready()?;
            Ok(Pod::new(self, pod))
        })
    }
}

impl Deref for Pod<'_> {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl<'a> Pod<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, object: Object) -> Self {
        Self { sandbox, object }
    }

    pub fn node(&self) -> Node {
        Node { name: self.text("/spec/nodeName").to_owned() }
    }

    pub fn ip(&self) -> Result<&str> {
        self["status"]["podIP"].as_str().with_context(|| format!("{} has no address yet", self.name()))
    }

    /// The status of a container, native sidecars included.
    pub fn container(&self, name: &str) -> Result<Object> {
        let mut all =
            self.items("/status/initContainerStatuses").chain(self.items("/status/containerStatuses"));
        let status = all.find(|status| status["name"] == name).cloned();
        status.map(Object).with_context(|| format!("{} has no container {name} yet", self.name()))
    }

    pub fn logs(&self, container: &str) -> Result<String> {
        let log = self.sandbox.api.text("pod", &format!("/{}/log?container={container}", self.name()))?;
        log.with_context(|| format!("{} is gone", self.name()))
    }

    /// Fails on any status but success.
    pub fn http(&self, path: &str) -> Result<String> {
        fetch(&format!("{}:{HTTP_PORT}", self.ip()?), path)
    }

    /// The engine's `/v1/tasks`.
    pub fn report(&self) -> Result<Report> {
        Ok(serde_json::from_str(&self.http("/v1/tasks")?)?)
    }

    /// The runtime's id of a container. Each restart has a new one.
    pub fn container_id(&self, name: &str) -> Result<String> {
        let status = self.container(name)?;
        let id = status.text("/containerID").strip_prefix("containerd://");
        Ok(id.with_context(|| format!("{name} has not started: {}", status.0))?.to_owned())
    }

    /// Sends `KILL`, `STOP` or `CONT` to a container's process. That has to be done from the node:
    /// within the container it is PID 1, which ignores such signals.
    pub fn signal(&self, container: &str, signal: &str) -> Result<()> {
        let id = self.container_id(container)?;
        self.node().run(&["ctr", "-n", "k8s.io", "tasks", "kill", "-s", signal, &id]).map(drop)
    }

    /// Deletes this very pod, if it is still there, and never its successor. Does not wait.
    pub fn delete(&self) -> Result<()> {
        self.sandbox.api.delete_exactly("pod", &self.object)
    }

    fn claim(&self) -> Result<&str> {
        let mut volumes = self.items("/spec/volumes");
        let claim = volumes.find_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        claim.with_context(|| format!("{} has no volume claim", self.name()))
    }

    /// Where the pod's volume is on its node.
    pub fn volume_path(&self) -> Result<String> {
        let claim = self.sandbox.get("persistentvolumeclaim", self.claim()?)?;
        let volume = self.sandbox.get("persistentvolume", claim.text("/spec/volumeName"))?;
        let path = volume["spec"]["local"]["path"].as_str().or(volume["spec"]["hostPath"]["path"].as_str());
        Ok(path.context("the volume is not a directory on a node")?.to_owned())
    }

    /// Deletes the pod's volume claim. It goes once the pod has gone.
    pub fn delete_volume(&self) -> Result<()> {
        self.sandbox.delete("persistentvolumeclaim", self.claim()?)
    }

    /// Drops the packets that the pod sends to brokers on the hub.
    pub fn cut_from_kafka(&self) -> Result<Cut> {
        let rule = ["-s", self.ip()?, "-d", &hub_address()?, "-p", "tcp", "!", "--sport", HTTP_PORT];
        Cut::new(self.node(), &rule)
    }

    /// Drops the requests to the pod's HTTP port, except those of its own kubelet.
    pub fn cut_from_operator(&self) -> Result<Cut> {
        Cut::new(self.node(), &["-d", self.ip()?, "-p", "tcp", "--dport", HTTP_PORT])
    }
}

/// A firewall rule on a node, which is lifted on drop.
#[must_use]
pub struct Cut {
    node: Node,
    rule: Vec<String>,
}

impl Cut {
    fn new(node: Node, rule: &[&str]) -> Result<Self> {
        let cut = Self { node, rule: rule.iter().map(ToString::to_string).collect() };
        cut.iptables("-I")?;
        Ok(cut)
    }

    fn iptables(&self, verb: &str) -> Result<()> {
        let rule = self.rule.iter().map(String::as_str);
        let command: Vec<_> =
            ["iptables", "-w", verb, "FORWARD", "-j", "DROP"].into_iter().chain(rule).collect();
        self.node.run(&command).map(drop)
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        if let Err(error) = self.iptables("-D") {
            eprintln!("a firewall rule may stay on {}: {error:#}", self.node.name);
        }
    }
}
