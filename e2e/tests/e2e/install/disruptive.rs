//! A release that owns the CRDs, to its very end. Nothing else can use the cluster meanwhile.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    Kafka,
    cluster::{Sandbox, run},
    repository,
};

use super::upgrades::{fail_an_upgrade_and_roll_back, topic_ids};
use crate::count::{APP, Count};

/// In the order that docs/install.md gives.
const KINDS: [&str; 4] = ["streamqueries", "streamapps", "managedtopics", "kafkaconnections"];

fn kubectl(args: &[&str]) -> Result<String> {
    run(Command::new("kubectl").args(args).current_dir(repository()), "")
}

fn delete_crd(kind: &str) -> Result<()> {
    kubectl(&["delete", "crd", &format!("{kind}.weir.dev"), "--ignore-not-found", "--timeout=90s"]).map(drop)
}

fn apply_crds() -> Result<()> {
    kubectl(&["apply", "-f", "crds"])?;
    await_crds()
}

fn await_crds() -> Result<()> {
    weir_e2e::eventually("the CRDs to be served", || kubectl(&["get", &KINDS.join(","), "-A"]).map(drop))
}

/// Removes the CRDs with whatever earlier tests have left, which no operator would let go of.
fn force_away_crds() -> Result<()> {
    for kind in KINDS {
        let each = r#"--output=jsonpath={range .items[*]}{.metadata.name} {.metadata.namespace}{"\n"}{end}"#;
        let left = kubectl(&["get", kind, "--all-namespaces", each]).unwrap_or_default();
        for (name, namespace) in left.lines().filter_map(|line| line.split_once(' ')) {
            let patch = r#"--patch={"metadata": {"finalizers": null}}"#;
            // It fails if the object has gone by itself.
            kubectl(&["patch", kind, name, "--namespace", namespace, "--type=merge", patch]).ok();
        }
        delete_crd(kind)?;
    }
    Ok(())
}

/// Gives the cluster its plain CRDs back, however the test ends.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        if let Err(error) = force_away_crds().and_then(|()| apply_crds()) {
            eprintln!("the cluster may be left without CRDs: {error:#}");
        }
    }
}

#[test]
fn the_crds_outlive_a_rollback_and_an_uninstall_and_deleting_them_deletes_no_topic() -> Result<()> {
    let sandbox = Sandbox::without_connection("crds", Kafka::shared())?;
    let _restore = Restore;
    force_away_crds()?;
    let values = json!({"crds": {"install": true}});
    let release = sandbox.install_chart(&values)?;
    await_crds()?;
    let eager_reaper = json!({"reaper": {"grace": "1s", "abandonedGrace": "1s"}});
    sandbox.apply_connection(&eager_reaper)?;
    let count = Count::start(&sandbox, json!({"deletionPolicy": "Delete"}))?;
    sandbox.apply_yaml(
        "{kind: ManagedTopic, metadata: {name: own}, spec: {topicName: $NAME-own, deletionPolicy: Delete}}",
    )?;
    sandbox.await_ready("managedtopic", "own")?;
    let uids =
        || sandbox.kubectl(&["get", "crd,streamapps,managedtopics", "-o", "jsonpath={..metadata.uid}"]);
    let (objects, topics) = (uids()?, topic_ids(&sandbox)?);

    fail_an_upgrade_and_roll_back(&release, 1)?;
    release.uninstall()?;
    assert_eq!(uids()?, objects);
    ensure!(!sandbox.get("streamapp", APP)?.is_deleting());
    count.finish()?;

    // With an operator at work, the CRDs' deletion could be taken for that of each resource.
    let release = sandbox.install_chart(&values)?;
    sandbox.patch("streamapp", APP, &json!({"spec": {"commitInterval": "50ms"}}))?;
    sandbox.await_ready("streamapp", APP)?;
    KINDS.into_iter().try_for_each(delete_crd)?;
    release.uninstall()?;

    // Nor does a later operator find a reason in the ledger to delete them. The input is not Weir's.
    apply_crds()?;
    sandbox.apply_connection(&eager_reaper)?;
    let _operator = sandbox.operator(&[])?;
    sandbox.await_object("kafkaconnection", &sandbox.name, |connection| {
        let reaper = &connection["status"]["reaper"];
        ensure!(reaper["counts"] == json!({"Retained": topics.len() - 1}), "its reaper says {reaper}");
        Ok(())
    })?;
    assert_eq!(topic_ids(&sandbox)?, topics);
    Ok(())
}
