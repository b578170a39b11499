//! Nodes are cut off, drained and lost.

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    cluster::{Node, Sandbox, run},
    eventually, holds_for,
    wait::{PATIENCE, within},
};

use super::{APP, Counter};

const SOON_LOST: [&str; 2] = ["--lost-node-timeout", "2s"];
/// Long enough for that timeout to pass, and for the operator to look again.
const PAST_THE_TIMEOUT: Duration = Duration::from_secs(6);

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
    let app = Counter::new("twins", 2, &[])?;
    app.apply(&json!({}))?;
    app.settled()?;
    let (load, old, claims) = (app.load(10, 200)?, app.pod(0)?, app.uids("persistentvolumeclaim")?);
    app.kafka().await_records(&app.output, 1)?;

    let isolated = Isolated::new(&app.sandbox, old.node())?;
    old.delete_volume()?;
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
    let app = Counter::new("lost", 2, &SOON_LOST)?;
    app.apply(&json!({"reassignAfter": "1s"}))?;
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

/// Until it is dropped, the node takes no pod.
struct Withdrawn<'a>(&'a Sandbox, Node);

impl<'a> Withdrawn<'a> {
    fn new(sandbox: &'a Sandbox, node: Node) -> Result<Self> {
        sandbox.kubectl(&["cordon", &node.name])?;
        Ok(Self(sandbox, node))
    }

    /// Its volumes know it by this label, so to them it is gone.
    fn vanish(&self) -> Result<()> {
        self.label("gone")
    }

    fn label(&self, host: &str) -> Result<()> {
        let label = format!("kubernetes.io/hostname={host}");
        self.0.kubectl(&["label", "node", &self.1.name, &label, "--overwrite"]).map(drop)
    }
}

impl Drop for Withdrawn<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.label(&self.1.name).and(self.0.kubectl(&["uncordon", &self.1.name])) {
            eprintln!("{} may stay withdrawn: {error:#}", self.1.name);
        }
    }
}

impl Counter {
    fn first_claim(&self) -> Result<String> {
        let claim = self.sandbox.get("persistentvolumeclaim", &format!("state-{APP}-0"))?;
        ensure!(!claim.is_deleting(), "it is being deleted");
        Ok(claim.uid().to_owned())
    }

    fn keeps_first_claim(&self, uid: &str) -> Result<()> {
        holds_for(PAST_THE_TIMEOUT, "the first pod's claim", || {
            ensure!(self.first_claim()? == uid, "it was replaced");
            Ok(())
        })
    }
}

#[test]
fn a_volume_outlasts_a_cordon_and_goes_with_its_node_once_a_spare_pod_runs_the_tasks() -> Result<()> {
    let app = Counter::new("cordon", 2, &SOON_LOST)?;
    app.apply(&json!({"reassignAfter": "1s"}))?;
    app.settled()?;
    app.counts_on()?;
    let (node, claim) = (Withdrawn::new(&app.sandbox, app.pod(0)?.node())?, app.first_claim()?);
    app.suspend()?;
    app.edit(&json!({"suspend": false}))?;
    app.await_count("pod", 1)?;
    app.keeps_first_claim(&claim)?;
    assert!(app.stopped_by("PodFailing")?.contains("cannot be scheduled"));

    node.vanish()?;
    eventually("a new volume", || {
        ensure!(app.first_claim()? != claim, "there is none");
        Ok(())
    })?;
    app.await_tasks(0, &["0_0", "0_1"])?;
    app.await_count("persistentvolumeclaim", 1)?;
    assert_eq!(app.settled()?["status"]["peakReplicas"], 2);
    app.counts_on()
}

#[test]
fn the_only_good_copy_outlasts_its_node_and_a_restart_of_the_operator() -> Result<()> {
    let mut app = Counter::new("only-copy", 1, &SOON_LOST)?;
    app.apply(&json!({"reassignAfter": "1s"}))?;
    app.settled()?;
    app.counts_on()?;
    let (node, claim) = (app.pod(0)?.node(), app.first_claim()?);
    app.suspend()?;
    let (kafka, changelog) = (app.kafka(), app.changelog());
    eventually("the changelog to lose its records", || {
        // A topic that is only compacted refuses, and the operator may set it back at any moment.
        kafka.set_configs(&changelog, &[("cleanup.policy", "compact,delete"), ("retention.ms", "-1")])?;
        kafka.delete_records(&changelog, 0, kafka.stable_offsets(&changelog)?[0])
    })?;
    kafka.set_configs(&changelog, &[("cleanup.policy", "compact")])?;

    let node = Withdrawn::new(&app.sandbox, node)?;
    node.vanish()?;
    app.edit(&json!({"suspend": false}))?;
    app.keeps_first_claim(&claim)?;
    app.stopped_by("ChangelogTrimmed")?;
    let kept = app.sandbox.await_reason("streamapp", APP, "VolumesReleased", "VolumeKept")?;
    assert!(kept.text("/message").contains("kubectl delete pvc state-count-0"), "{}", kept.0);

    app.operator.process.kill()?;
    app.operator = app.sandbox.operator(&SOON_LOST)?;
    app.keeps_first_claim(&claim)?;

    drop(node);
    eventually("the first pod to answer", || app.pod(0)?.report())?;
    app.sandbox.kubectl(&["delete", "pod", "count-1", "--ignore-not-found", "--wait=false"])?;
    app.await_tasks(0, &["0_0"])?;
    assert_eq!(app.first_claim()?, claim);
    app.counts_on()
}

/// Nodes with no kubelet, that have long not been ready. Each has a label with its name.
struct DeadNodes<'a>(&'a Sandbox, Vec<String>);

impl<'a> DeadNodes<'a> {
    fn new(sandbox: &'a Sandbox, count: usize) -> Result<Self> {
        let nodes = Self(sandbox, (0..count).map(|n| format!("{}-{n}", sandbox.name)).collect());
        let room = json!({"cpu": "8", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "20"});
        let down = json!({"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        for name in &nodes.1 {
            let node = json!({
                "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"dead": name}},
                "status": {"capacity": room, "allocatable": room, "conditions": [down]},
            });
            run(Command::new("kubectl").args(["create", "--validate=false", "-f", "-"]), &node.to_string())?;
        }
        Ok(nodes)
    }

    fn keep(&mut self, count: usize) -> Result<()> {
        for name in self.1.iter().skip(count) {
            self.0.kubectl(&["delete", "node", name, "--ignore-not-found"])?;
        }
        self.1.truncate(count);
        Ok(())
    }
}

impl Drop for DeadNodes<'_> {
    fn drop(&mut self) {
        // No kubelet will confirm that their pods have stopped.
        let pods = ["delete", "pod", "--all", "--force", "--grace-period=0", "--wait=false"];
        if let Err(error) = self.keep(0).and_then(|()| self.0.kubectl(&pods)) {
            eprintln!("{:?} or their pods may stay: {error:#}", self.1);
        }
    }
}

#[test]
fn no_pod_is_force_deleted_while_many_nodes_are_down_and_then_one_at_a_time() -> Result<()> {
    let mut app = Counter::new("brake", 2, &[])?;
    app.operator.process.kill()?;
    app.operator = app.sandbox.operator_with(&SOON_LOST, &[("WEIR_FORCE_DELETE_INTERVAL", "1h")])?;
    let mut nodes = DeadNodes::new(&app.sandbox, app.sandbox.nodes()?.len() + 1)?;
    let pod = json!({"nodeSelector": {"dead": nodes.1[0]}, "tolerations": [{"operator": "Exists"}]});
    app.apply(&json!({"replicas": 2, "storage": {"ephemeral": true}, "pod": pod}))?;
    let pods = eventually("both pods to be on the dead node", || {
        ensure!(
            [app.pod(0)?.node(), app.pod(1)?.node()].iter().all(|node| node.name == nodes.1[0]),
            "not yet"
        );
        app.uids("pod")
    })?;
    let left = |count: usize| {
        let now = app.uids("pod")?;
        let left = pods.iter().filter(|uid| now.contains(uid)).count();
        ensure!(left == count, "{left} are left");
        Ok(())
    };
    holds_for(PAST_THE_TIMEOUT, "both pods", || left(2))?;
    assert!(app.stopped_by("NodesDown")?.contains("kubectl delete node"));
    app.sandbox.await_event(APP, "NodesDown")?;
    assert!(app.operator.metrics()?.contains("weir_force_deletion_stopped 1"));

    nodes.keep(1)?;
    eventually("one pod to go", || left(1))?;
    holds_for(PAST_THE_TIMEOUT, "the other pod", || left(1))?;
    assert!(app.operator.metrics()?.contains("weir_force_deletion_stopped 0"));
    Ok(())
}
