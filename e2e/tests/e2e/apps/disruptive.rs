//! A node is cut off from the API server, and its pod lives on.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    cluster::{Node, Sandbox},
    eventually,
};

use super::Counter;

/// Until it is dropped, the node's kubelet hears nothing, and the node takes no new pod.
struct Isolated<'a>(&'a Sandbox, Node);

impl<'a> Isolated<'a> {
    fn new(sandbox: &'a Sandbox, node: Node) -> Result<Self> {
        let isolated = Self(sandbox, node);
        isolated.switch("cordon", "-I")?;
        Ok(isolated)
    }

    fn switch(&self, scheduling: &str, rule: &str) -> Result<()> {
        self.0.kubectl(&[scheduling, &self.1.name])?;
        self.1.run(&["iptables", "-w", rule, "INPUT", "-p", "tcp", "--sport", "6443", "-j", "DROP"]).map(drop)
    }
}

impl Drop for Isolated<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.switch("uncordon", "-D") {
            eprintln!("{} may stay cut off: {error:#}", self.1.name);
        }
    }
}

#[test]
fn a_force_deleted_pod_that_lives_on_stops_for_good_and_its_successor_gets_a_new_volume() -> Result<()> {
    let app = Counter::new("twins", 2, &["--lost-node-timeout", "2s"])?;
    app.apply(&json!({}))?;
    app.settled()?;
    let (load, old, claims) = (app.load(10, 200)?, app.pod(0)?, app.uids("persistentvolumeclaim")?);
    app.kafka().await_records(&app.output, 1)?;

    let isolated = Isolated::new(&app.sandbox, old.node())?;
    app.sandbox.kubectl(&["delete", "pod", old.name(), "--force", "--grace-period=0"])?;
    eventually("a successor on another node", || {
        ensure!(app.pod(0)?.node() != old.node(), "there is none");
        app.pod(0)?.ensure_ready()
    })?;
    assert_ne!(app.uids("persistentvolumeclaim")?, claims);
    load.finish()?;
    app.counts_on()?;

    let report = old.report()?;
    assert_eq!(report.problem.map(|problem| problem.reason).as_deref(), Some("Retired"));
    assert!(!report.ready && report.tasks.is_empty());
    drop(isolated);
    Ok(())
}
