//! A count survives the death of its engine, under the operator as Helm installs it.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::sleep,
    time::Duration,
};

use anyhow::{Result, ensure};
use kafka_protocol::{ResponseError, messages::ApiKey};
use serde_json::{Value, json};
use weir_e2e::{
    Kafka,
    cluster::{ENGINE, Pod, Sandbox, hub_address, image},
    eventually, holds_for,
    process::Process,
    proxy::{Action, Proxy},
    report::State,
    wait_until,
};

use crate::count::{APP, Count, POD};

/// A container of the user's, which makes the engine a native sidecar.
fn companion() -> Value {
    json!([{"name": "web", "image": image("tools"), "command": ["sh", "-c", "trap exit TERM; sleep inf & wait"]}])
}

/// Logs the end of each container. Polling would miss those whose pod
/// the operator replaces at once.
fn watch_exits(sandbox: &Sandbox) -> Result<Process> {
    let template = "jsonpath={.metadata.name} {..terminated}{'\\n'}";
    let args = ["get", "pods", "--watch", "--namespace", &sandbox.name, "--output", template];
    let watch = Process::spawn("exits", Command::new("kubectl").args(args))?.quiet();
    watch.await_log(POD)?;
    Ok(watch)
}

/// Waits until the pod's engine, as its status names it, runs a task.
fn await_working<'a>(sandbox: &'a Sandbox, name: &str, killed: &[String]) -> Result<Pod<'a>> {
    eventually(&format!("{name} to run a task"), || {
        let pod = sandbox.pod(name)?;
        ensure!(!pod.is_deleting() && !killed.contains(&pod.container_id(ENGINE)?), "it has not come back");
        let report = pod.report()?;
        ensure!(report.tasks.iter().any(|task| task.state == State::Running), "it says {report:?}");
        Ok(pod)
    })
}

#[test]
fn twenty_kills_under_load_and_some_lost_volumes_leave_every_count_exact() -> Result<()> {
    const PODS: usize = 3;
    let sandbox = Sandbox::new("kills")?;
    let _release = sandbox.install_chart(&json!({}))?;
    // Flushes fall between the kills, so that an engine comes back to files as well as to a tail.
    let pod = json!({"containers": companion(), "env": [{"name": "WEIR_FLUSH_INTERVAL", "value": "1s"}]});
    let count = Count::start(&sandbox, json!({"replicas": PODS, "pod": pod}))?;
    let exits = watch_exits(&sandbox)?;
    let await_exit_137 = |id: &str| exits.await_log(&format!(r#"{id}","exitCode":137"#));

    let mut rng = fastrand::Rng::with_seed(137);
    let mut killed = Vec::new();
    let mut lost_volumes = Vec::new();
    for round in 0..20 {
        // The pods take turns, so that one is killed while the others still recover.
        let pod = await_working(&sandbox, &format!("{APP}-{}", round % PODS), &killed)?;
        let (id, volume) = (pod.container_id(ENGINE)?, pod.volume_path()?);
        ensure!(!lost_volumes.contains(&volume), "{} still has the volume that was deleted", pod.name());
        let loses_volume = round % 5 == 1;
        if loses_volume {
            pod.delete_volume()?;
            lost_volumes.push(volume);
        }
        sleep(Duration::from_millis(rng.u64(0..500)));
        pod.signal(ENGINE, "KILL")?;
        if loses_volume {
            await_exit_137(&id)?;
            pod.delete()?;
        }
        killed.push(id);
    }
    killed.iter().try_for_each(|id| await_exit_137(id))?;
    count.finish()
}

#[test]
fn with_no_operator_a_killed_engine_and_a_deleted_pod_come_back_and_go_on() -> Result<()> {
    let sandbox = Sandbox::new("alone")?;
    let release = sandbox.install_chart(&json!({}))?;
    let count = Count::start(&sandbox, json!({"pod": {"containers": companion()}}))?;
    release.scale(0)?;

    let first = sandbox.await_pod(POD)?;
    let process_id = first.report()?.process_id;
    first.signal(ENGINE, "KILL")?;
    let second = await_working(&sandbox, POD, &[first.container_id(ENGINE)?])?;
    ensure!(second.uid() == first.uid(), "the pod was replaced");
    ensure!(second.container(ENGINE)?["lastState"]["terminated"]["exitCode"] == 137);
    ensure!(second.container("web")?["restartCount"] == 0, "the user's container was restarted too");
    count.await_progress()?;

    second.delete()?;
    let third = await_working(&sandbox, POD, &[second.container_id(ENGINE)?])?;
    ensure!(third.uid() != second.uid() && third.report()?.process_id == process_id);
    count.finish()
}

#[test]
fn a_pod_whose_producer_has_failed_for_good_is_not_ready_until_it_has_a_new_one() -> Result<()> {
    let proxy = Proxy::start_on(&hub_address()?, &Kafka::shared())?;
    let sandbox = Sandbox::without_connection("fatal", Kafka::shared())?;
    sandbox.apply_connection(&json!({"bootstrapServers": [proxy.bootstrap()]}))?;
    let _release = sandbox.install_chart(&json!({}))?;
    let count = Count::start(&sandbox, json!({"storage": {"ephemeral": true}}))?;
    let pod = sandbox.await_pod(POD)?;

    // Being fenced is fatal to a producer. Refusing its successor keeps the pod in that state.
    let transactional_id = format!("{}-0", sandbox.name);
    let refusing = Arc::new(AtomicBool::new(true));
    proxy.on(ApiKey::InitProducerId, {
        let (refusing, id) = (refusing.clone(), transactional_id.clone());
        move |request| match refusing.load(Ordering::SeqCst) && request.mentions(&id) {
            true => request.fail(ResponseError::TransactionalIdAuthorizationFailed),
            false => Ok(Action::Pass),
        }
    });
    drop(sandbox.kafka.transactional_writer(&transactional_id, Duration::from_secs(10))?);

    let is_ready = || Ok::<_, anyhow::Error>(sandbox.pod(POD)?.condition("Ready")?["status"] == "True");
    wait_until("the engine to notice", || Ok(!pod.report()?.ready))?;
    wait_until("kubelet to notice", || Ok(!is_ready()?))?;
    wait_until("the app to say so", || {
        Ok(sandbox.get("streamapp", APP)?.condition("Ready")?["status"] == "False")
    })?;
    holds_for(Duration::from_secs(3), "the pod is not ready", || {
        ensure!(pod.http("/readyz").is_err() && !is_ready()?);
        Ok(())
    })?;

    refusing.store(false, Ordering::SeqCst);
    let healed = sandbox.await_pod(POD)?;
    ensure!(healed.container_id(ENGINE)? == pod.container_id(ENGINE)?, "it took a restart to heal");
    count.finish()
}
