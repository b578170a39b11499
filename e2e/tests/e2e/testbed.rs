//! The faults that other tests rely on do what they say.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    Kafka,
    cluster::{Sandbox, image},
    wait_until,
};

#[test]
fn a_pod_can_be_cut_off_killed_and_robbed_of_its_volume() -> Result<()> {
    let sandbox = Sandbox::without_connection("testbed", Kafka::shared())?;
    sandbox.apply_yaml(&include_str!("testbed.yaml").replace("$IMAGE", &image("tools")))?;
    let pod = sandbox.await_pod("web")?;
    let volume = pod.volume_path()?;
    wait_until(
        "the page",
        || Ok(pod.http("/page")? == pod.node().run(&["cat", &format!("{volume}/page")])?),
    )?;

    let dial = format!("nc -w 1 {} </dev/null", sandbox.kafka.bootstrap().replace(':', " "));
    let reaches_kafka = || sandbox.kubectl(&["exec", "web", "--", "sh", "-c", &dial]).is_ok();
    let cut = pod.cut_from_kafka()?;
    ensure!(!reaches_kafka() && pod.http("/page").is_ok());
    drop(cut);
    ensure!(reaches_kafka());

    pod.signal("web", "KILL")?;
    wait_until("a restart", || {
        Ok(sandbox.pod("web")?.container("web")?["lastState"]["terminated"]["exitCode"] == json!(137))
    })?;

    pod.delete_volume()?;
    sandbox.delete("pod", "web")?;
    wait_until("the volume to go", || Ok(pod.node().run(&["test", "!", "-e", &volume]).is_ok()))
}
