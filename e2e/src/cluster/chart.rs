//! The operator as users get it: installed by Helm, in a pod, with the chart's permissions.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Pod, Sandbox, image_repository, image_tag, run};
use crate::{eventually, release, repository};

const RELEASE: &str = "weir";
const DEPLOYMENT: &str = "weir-operator";

/// The release's package, or else the source.
pub fn chart() -> PathBuf {
    let package = concat!("weir-", env!("CARGO_PKG_VERSION"), ".tgz");
    release().map_or_else(|| repository().join("charts/weir"), |dir| dir.join(package))
}

/// Uninstalled on drop.
pub struct Release<'a> {
    sandbox: &'a Sandbox,
}

impl Sandbox {
    /// Installs the chart for this shard, with `values` on top, and waits for a leader.
    pub fn install_chart(&self, values: &Value) -> Result<Release<'_>> {
        let mut all = json!({
            "crds": {"install": false},
            "rbac": {"aggregate": false},
            "replicas": 1,
            "image": {"repository": image_repository(), "tag": image_tag()},
            "shard": self.name,
            "installation": self.name,
        });
        for (key, value) in values.as_object().into_iter().flatten() {
            all[key] = value.clone();
        }
        let release = Release { sandbox: self };
        run(release.helm("install").arg(chart()).args(["--values", "-"]), &all.to_string())?;
        release.await_leader()?;
        Ok(release)
    }
}

impl<'a> Release<'a> {
    pub fn helm(&self, verb: &str) -> Command {
        let mut command = Command::new("helm");
        command.args([verb, "--namespace", &self.sandbox.name, RELEASE]);
        command
    }

    /// `helm upgrade` with these flags, keeping the other values.
    pub fn upgrade(&self, flags: &[&str]) -> Result<()> {
        run(self.helm("upgrade").arg(chart()).arg("--reset-then-reuse-values").args(flags), "").map(drop)
    }

    /// Waits until the operator's pods are gone.
    pub fn uninstall(self) -> Result<()> {
        run(&mut self.helm("uninstall"), "")?;
        self.await_pods(0)?;
        // The leader lost its rights before it could release the Lease, and the next would have to wait it out.
        self.sandbox.api.delete("lease", "")
    }

    pub fn pods(&self) -> Result<Vec<Pod<'a>>> {
        let pods = self.sandbox.api.list("pod", &format!("app.kubernetes.io/name={DEPLOYMENT}"))?;
        Ok(pods.into_iter().map(|pod| Pod::new(self.sandbox, pod)).collect())
    }

    /// Waits until a ready pod holds the Lease.
    pub fn await_leader(&self) -> Result<Pod<'a>> {
        eventually("a pod of the operator to lead", || {
            let lease = self.sandbox.list("lease")?.pop().context("there is no Lease")?;
            let holder = lease.text("/spec/holderIdentity");
            let pod = self.pods()?.into_iter().find(|pod| pod.name() == holder && !pod.is_deleting());
            let pod = pod.with_context(|| format!("the Lease is held by {holder:?}"))?;
            pod.ensure_ready()?;
            Ok(pod)
        })
    }

    /// Waits until there are that many pods.
    pub fn scale(&self, replicas: usize) -> Result<()> {
        self.sandbox.patch("deployment", DEPLOYMENT, &json!({"spec": {"replicas": replicas}}))?;
        self.await_pods(replicas)
    }

    pub fn await_pods(&self, replicas: usize) -> Result<()> {
        eventually("the operator's pods", || {
            let pods = self.pods()?.len();
            ensure!(pods == replicas, "there are {pods}, not {replicas}");
            Ok(())
        })
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        for pod in self.pods().unwrap_or_default().iter().filter(|_| !self.sandbox.has_passed()) {
            let log = pod.logs("operator").unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the end of {}\n{}",
                pod.name(),
                lines[lines.len().saturating_sub(60)..].join("\n")
            );
        }
        if let Err(error) = run(self.helm("uninstall").arg("--ignore-not-found"), "") {
            eprintln!("{error:#}");
        }
    }
}
