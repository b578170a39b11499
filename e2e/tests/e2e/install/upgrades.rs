//! Helm's upgrade, rollback and uninstall, under an app that keeps counting.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    cluster::{ENGINE, Release, Sandbox, run},
    eventually,
};

use crate::count::{APP, Count, POD};

/// The id of each topic of the sandbox.
pub fn topic_ids(sandbox: &Sandbox) -> Result<BTreeMap<String, String>> {
    let with_id = |name: String| Ok((name.clone(), sandbox.kafka.topic(&name)?.id));
    sandbox.kafka.topics(&sandbox.name)?.into_iter().map(with_id).collect()
}

/// The image does not exist, so the upgrade fails however long Helm waits.
pub fn fail_an_upgrade_and_roll_back(release: &Release, replicas: usize) -> Result<()> {
    let flags = ["--set=image.tag=missing,image.pullPolicy=Never", "--wait", "--timeout=2s"];
    let error = release.upgrade(&flags).err().context("the upgrade worked")?.to_string();
    ensure!(error.contains("UPGRADE FAILED"), "{error}");
    release.await_pods(replicas + 1)?;
    run(release.helm("rollback").arg("--wait"), "")?;
    release.await_pods(replicas)
}

fn json_lines(log: &str) -> Result<Vec<Value>> {
    log.lines()
        .map(|line| serde_json::from_str(line).with_context(|| format!("{line} is not JSON")))
        .collect()
}

#[test]
fn an_upgrade_a_rollback_and_a_new_install_under_load_lose_nothing() -> Result<()> {
    let sandbox = Sandbox::new("upgrade")?;
    sandbox.apply_connection(&json!({"reaper": {"grace": "1s"}}))?;
    let release = sandbox.install_chart(&json!({"replicas": 2}))?;
    let count = Count::start(&sandbox, json!({"deletionPolicy": "Delete"}))?;
    let (topics, first) = (topic_ids(&sandbox)?, sandbox.await_pod(POD)?);

    // This value replaces the apps' pods as well as the operator's.
    release.upgrade(&["--set=log.json=true", "--wait"])?;
    sandbox.await_object("pod", POD, |pod| {
        ensure!(pod.uid() != first.uid(), "it has not been replaced");
        Ok(())
    })?;
    let second = sandbox.await_pod(POD)?;
    release.await_pods(2)?;
    count.await_progress()?;
    eventually("JSON lines that name the app and the task", || {
        let engine = json_lines(&second.logs(ENGINE)?)?;
        ensure!(engine.iter().all(|line| line["app"] == *sandbox.name), "{engine:?}");
        ensure!(
            engine.iter().any(|line| line["task"] == "0_5" && line["message"] == "running"),
            "{engine:?}"
        );
        let mut operator = Vec::new();
        for pod in release.pods()? {
            operator.extend(json_lines(&pod.logs("operator")?)?);
        }
        let about_app = |line: &Value| line["app"] == APP && line["namespace"] == *sandbox.name;
        ensure!(operator.iter().any(about_app), "{operator:?}");
        Ok(())
    })?;

    fail_an_upgrade_and_roll_back(&release, 2)?;
    count.await_progress()?;
    release.uninstall()?;
    count.await_progress()?;

    // The app's new generation shows that the new operator has taken it over.
    let _release = sandbox.install_chart(&json!({"log": {"json": true}}))?;
    sandbox.patch("streamapp", APP, &json!({"spec": {"commitInterval": "50ms"}}))?;
    sandbox.await_ready("streamapp", APP)?;
    assert_eq!(sandbox.pod(POD)?.container_id(ENGINE)?, second.container_id(ENGINE)?);
    assert_eq!(topic_ids(&sandbox)?, topics);
    count.finish()
}
