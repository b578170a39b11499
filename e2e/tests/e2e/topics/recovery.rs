//! The runbook for a lost Kubernetes cluster.

use anyhow::Result;
use serde_json::json;
use weir_e2e::{
    check::await_exact_counts,
    cluster::{ApiProxy, Reply},
    load, wait_until,
};

use super::scene::{FLAGS, Scene, TOPIC, deletable};

/// Shows an operator another cluster, which it knows by the UID of `kube-system`, with a connection as new.
fn rebuilt_cluster(scene: &Scene) -> Result<ApiProxy> {
    scene.patch("kafkaconnection", &format!("{}/status", scene.name), &json!({"status": null}))?;
    let api = scene.api_proxy()?;
    api.intercept(|_, path| match path.starts_with("/api/v1/namespaces/kube-system") {
        true => Reply::Edit(|namespace| namespace["metadata"]["uid"] = "rebuilt".into()),
        false => Reply::Pass,
    });
    Ok(api)
}

#[test]
fn a_rebuilt_cluster_takes_its_topics_back_as_they_are_applied_and_deletes_none() -> Result<()> {
    let scene = Scene::new("rebuilt")?;
    let mut operator = scene.start()?;
    let ids =
        [scene.filled("a", deletable())?, scene.filled("b", deletable())?, scene.filled("c", json!({}))?];
    operator.process.kill()?;
    ["a", "b", "c"].into_iter().try_for_each(|name| scene.wipe(name))?;
    let api = rebuilt_cluster(&scene)?;
    let operator = scene.operator_behind(&api, &FLAGS)?;
    scene.orphan("a", "Abandoned", "OtherCluster")?;
    scene.topics_stay(3)?;

    scene.declare("a", deletable()).and(scene.declare("c", json!({})))?;
    assert_eq!([scene.ready("a")?, scene.id("b")?, scene.ready("c")?], ids);
    wait_until("one orphan", || Ok(operator.metric("weir_reaper_orphans")? == 1.0))?;
    scene.configure(json!({"reaper": {"delete": [ids[1]]}}))?;
    scene.await_topics(2)?;
    scene.ensure_intact("a", &ids[0]).and(scene.ensure_intact("c", &ids[2]))
}

#[test]
fn a_rebuilt_cluster_takes_an_app_back_and_its_counts_go_on() -> Result<()> {
    let scene = Scene::new("rebuilt-app")?;
    let (id, input, output) = (scene.topic("app"), scene.topic("in"), scene.topic("out"));
    scene.kafka.create_topic(&input, 2, &[])?;
    let steps = json!([{"count": {"store": "counts"}}]);
    let pipeline = json!({"name": "count", "from": {"topic": input}, "steps": steps, "to": {"topic": output, "create": {}}});
    let spec = json!({"applicationId": id, "deletionPolicy": "Delete", "storage": {"ephemeral": true}, "pipelines": [pipeline]});
    let count_more = || {
        scene.create(&json!({"kind": "StreamApp", "metadata": {"name": "app"}, "spec": spec}))?;
        scene.await_ready("streamapp", "app")?;
        scene.kafka.produce(&input, load::records(100, 10))?;
        Ok::<i64, anyhow::Error>(await_exact_counts(&scene.kafka, &id, &input, &output)?.values().sum())
    };
    let topic_ids =
        || scene.topics()?.iter().map(|name| Ok(scene.kafka.topic(name)?.id)).collect::<Result<Vec<_>>>();
    let mut operator = scene.start()?;
    assert_eq!(count_more()?, 100);
    let before = topic_ids()?;

    operator.process.kill()?;
    scene.list(TOPIC)?.iter().try_for_each(|topic| scene.wipe(topic.name()))?;
    scene.patch("streamapp", "app", &json!({"metadata": {"finalizers": null}}))?;
    scene.delete("streamapp", "app")?;
    scene.await_gone("statefulset", "app").and(scene.await_gone("pod", "app-0"))?;

    let api = rebuilt_cluster(&scene)?;
    let _operator = scene.operator_behind(&api, &FLAGS)?;
    scene.orphan("out", "Abandoned", "OtherCluster")?;
    assert_eq!(count_more()?, 200);
    assert_eq!(topic_ids()?, before);
    Ok(())
}
