//! No resource shortens, wipes or deletes what is someone else's, and no loss goes unsaid.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{cluster::Sandbox, holds_for, wait_until};

use super::scene::{FLAGS, Scene, TOPIC, assert_says, await_checks, deletable};

const MONTH_MS: &str = "2592000000";

fn annotate(scene: &Scene, name: &str, key: &str, value: &str) -> Result<()> {
    scene.patch(TOPIC, name, &json!({"metadata": {"annotations": {key: value}}})).map(drop)
}

#[test]
fn a_namesake_in_another_namespace_gets_a_topic_only_by_a_handover_and_adopt() -> Result<()> {
    let (scene, other) =
        (Scene::new("giver")?, Sandbox::without_connection("taker", weir_e2e::Kafka::shared())?);
    let watched = format!("--watch-namespaces={},{}", scene.name, other.name);
    let _operator = scene.operator(&[FLAGS[0], FLAGS[1], &watched])?;
    let id = scene.filled("a", json!({"retention": {"time": "30d"}}))?;
    other.create(&json!({
        "kind": "ManagedTopic",
        "metadata": {"name": "a", "labels": {"weir.dev/shard": scene.name}},
        "spec": {
            "connection": scene.name, "topicName": scene.topic("a"),
            "retention": {"time": "1h"}, "deletionPolicy": "Delete",
        },
    }))?;
    let edit = |spec: Value| other.patch(TOPIC, "a", &json!({"spec": spec}));
    let refused = |reason| other.await_reason(TOPIC, "a", "Ready", reason);
    refused("Conflict")?;
    scene.remove("a")?;
    holds_for(Duration::from_secs(3), "the retention", || {
        let configs = scene.kafka.configs(&scene.topic("a"))?;
        ensure!(configs["retention.ms"] == MONTH_MS, "the topic has {configs:?}");
        Ok(())
    })?;
    refused("TopicExists")?;
    edit(json!({"adopt": true}))?;
    assert_says(refused("TopicExists")?.text("/message"), "spec.handovers");

    scene.configure(json!({"handovers": [{"to": other.name, "prefixes": [scene.topic("a")]}]}))?;
    refused("WouldDropRecords")?;
    edit(json!({"retention": null, "deletionPolicy": "Retain"}))?;
    assert_eq!(other.await_ready(TOPIC, "a")?.text("/status/topicId"), id);
    assert_eq!(scene.kafka.configs(&scene.topic("a"))?["retention.ms"], MONTH_MS);
    scene.ensure_intact("a", &id)
}

#[test]
fn a_name_that_starts_with_an_underscore_is_neither_adopted_nor_wiped() -> Result<()> {
    let scene = Scene::new("reserved")?;
    let operator = scene.start()?;
    let name = format!("_{}", scene.topic("schemas"));
    let id = scene.kafka.create_topic(&name, 1, &[])?.id;
    scene.declare("schemas", json!({"topicName": name, "adopt": true}))?;
    await_checks(&operator, 2)?;
    scene.edit("schemas", json!({"incarnation": 1}))?;
    holds_for(Duration::from_secs(3), "the topic", || {
        ensure!(scene.kafka.topic(&name)?.id == id, "it was replaced");
        Ok(())
    })?;
    assert_says(&scene.refused("schemas", "NameNotAllowed")?, "reserved");

    scene.configure(json!({"namespaces": [{"name": scene.name, "prefixes": [name]}]}))?;
    assert_eq!(scene.ready("schemas")?, id);
    scene.remove("schemas")?;
    scene.kafka.delete_topic(&name)
}

#[test]
fn an_incarnation_wipes_only_under_delete_and_only_what_is_unused() -> Result<()> {
    let scene = Scene::new("wipe")?;
    scene.configure(json!({"reaper": {"grace": "3s"}}))?;
    let _operator = scene.start()?;
    let id = scene.filled("s-changelog", json!({"createOnce": true}))?;
    scene.edit("s-changelog", json!({"incarnation": 1}))?;
    holds_for(Duration::from_secs(2), "the topic", || scene.ensure_intact("s-changelog", &id))?;
    assert_says(&scene.refused("s-changelog", "IncarnationRefused")?, "deletionPolicy");

    let writer = scene.kafka.writer()?;
    let write = || writer.write(&scene.topic("s-changelog"), [weir_e2e::Record::new("key", "value")]);
    write()?;
    scene.edit("s-changelog", deletable())?;
    holds_for(Duration::from_secs(6), "the topic", || write().and(scene.ensure_intact("s-changelog", &id)))?;
    assert_ne!(scene.ready("s-changelog")?, id);
    assert!(scene.get(TOPIC, "s-changelog")?.condition("RecordsLost").is_err());
    Ok(())
}

#[test]
fn a_topic_that_was_lost_says_so_until_that_is_acknowledged() -> Result<()> {
    let scene = Scene::new("loss")?;
    let mut operator = scene.start()?;
    let lost = scene.filled("a", json!({}))?;
    scene.kafka.delete_topic(&scene.topic("a"))?;
    let said = || scene.await_reason(TOPIC, "a", "RecordsLost", "Recreated");
    assert_says(said()?.text("/message"), &lost);

    operator.process.kill()?;
    let operator = scene.start()?;
    annotate(&scene, "a", "weir.dev/acknowledge-loss", "true")?;
    scene.edit("a", json!({"partitions": 2}))?;
    let id = scene.ready("a")?;
    assert_says(said()?.text("/message"), &format!("weir.dev/acknowledge-loss={id}"));
    let counted = |count: f64| Ok(operator.metric("weir_topics_with_lost_records")? == count);
    wait_until("the loss to be counted", || counted(1.0))?;

    annotate(&scene, "a", "weir.dev/acknowledge-loss", &id)?;
    wait_until("the acknowledgement", || counted(0.0))?;
    assert!(scene.get(TOPIC, "a")?.condition("RecordsLost").is_err());
    Ok(())
}

#[test]
fn an_adoption_that_drops_records_has_to_name_the_topics_id() -> Result<()> {
    let scene = Scene::new("drops")?;
    let _operator = scene.start()?;
    let create = |name| scene.kafka.create_topic(&scene.topic(name), 1, &[("retention.ms", MONTH_MS)]);
    let id = create("empty").and(create("full"))?.id;
    scene.fill("full")?;
    let spec = json!({"adopt": true, "retention": {"time": "1h"}});
    scene.declare("full", spec.clone()).and(scene.declare("empty", spec))?;
    scene.ready("empty")?;
    assert_eq!(scene.kafka.configs(&scene.topic("full"))?["retention.ms"], MONTH_MS);
    assert_says(&scene.refused("full", "WouldDropRecords")?, "retention.ms goes from 30d to 1h");

    annotate(&scene, "full", "weir.dev/drop-records", &id)?;
    scene.await_config("full", "retention.ms", Some("3600000"))
}
