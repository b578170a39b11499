//! Nodes are cut off, drained and lost.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    cluster::{Node, Sandbox},
    eventually, holds_for,
    wait::{PATIENCE, within},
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

#[test]
fn a_drain_hands_the_tasks_over_and_the_budget_keeps_the_last_pod() -> Result<()> {
    let rule = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"drained": "yes"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}});
    let pod = json!({"labels": {"drained": "yes"}, "affinity": affinity});
    let app = Counter::running("drain", 2, &json!({"replicas": 2, "standbys": 1, "pod": pod}))?;
    let (load, survivor) = (app.load(10, 200)?, app.incarnation(1)?);
    let nodes = Cordoned(&app.sandbox, [app.pod(0)?.node(), app.pod(1)?.node()]);
    let drain = |node: &Node, timeout: &str| {
        let flags = ["--pod-selector=drained=yes", "--delete-emptydir-data", timeout];
        app.sandbox.kubectl(&[&["drain", &node.name], &flags[..]].concat())
    };

    drain(&nodes.1[0], "--timeout=80s")?;
    app.await_tasks(1, &["0_0", "0_1"])?;
    // The budget keeps only a pod that is Ready, and kubelet's word can be a probe's period out of date.
    eventually("the last pod to stay Ready", || {
        holds_for(Duration::from_secs(2), "its readiness", || app.pod(1)?.ensure_ready())
    })?;
    let refusal = drain(&nodes.1[1], "--timeout=4s").unwrap_err();
    assert!(format!("{refusal:#}").contains("disruption budget"), "{refusal:#}");
    drop(nodes);

    // It gets whichever task it is first seen to have caught up on.
    eventually("each pod to run one task", || {
        let running = [app.running_tasks(0)?, app.running_tasks(1)?];
        ensure!(running == [["0_0"], ["0_1"]] || running == [["0_1"], ["0_0"]], "they run {running:?}");
        Ok(())
    })?;
    app.settled()?;
    load.finish()?;
    assert_eq!(app.incarnation(1)?, survivor);
    app.counts_on()
}

/// Lets the nodes take pods again on drop.
struct Cordoned<'a>(&'a Sandbox, [Node; 2]);

impl Drop for Cordoned<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.kubectl(&["uncordon", &self.1[0].name, &self.1[1].name]) {
            eprintln!("{:?} may stay cordoned: {error:#}", self.1);
        }
    }
}

/// Kubernetes takes most of a minute to call a node lost.
#[test]
#[ignore = "soak"]
fn the_only_pod_leaves_a_node_that_is_lost_for_a_new_volume_on_another() -> Result<()> {
    let app = Counter::new("lost", 2, &["--lost-node-timeout", "2s"])?;
    app.apply(&json!({}))?;
    app.settled()?;
    app.counts_on()?;
    let (node, claims) = (app.pod(0)?.node(), app.uids("persistentvolumeclaim")?);

    let _outage = node.switch_off()?;
    within(3 * PATIENCE, "a successor on another node", || {
        ensure!(app.pod(0)?.node() != node, "there is none");
        app.pod(0)?.ensure_ready()
    })?;
    assert_ne!(app.uids("persistentvolumeclaim")?, claims);
    app.counts_on()
}
