//! From the deletion of a resource to that of its topic.

use std::time::Duration;

use anyhow::{Result, ensure};
use kafka_protocol::messages::{ApiKey, DeleteTopicsRequest};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::json;
use weir_e2e::{eventually, holds_for, proxy::Action, wait_until};

use super::scene::{Scene, TOPIC, assert_says, deletable};

#[test]
fn a_resource_that_returns_within_the_grace_period_keeps_its_topic() -> Result<()> {
    let scene = Scene::new("undo")?;
    scene.configure(json!({"reaper": {"grace": "1h"}}))?;
    let operator = scene.start()?;
    let id = scene.filled("a", deletable())?;
    scene.remove("a")?;
    scene.orphan("a", "Released", "Grace")?;
    assert_eq!(operator.inspect("orphans")?[&scene.name][0]["topicId"], id);

    scene.declare("a", deletable())?;
    assert_eq!(scene.ready("a")?, id);
    scene.configure(json!({"reaper": {"grace": "1s"}}))?;
    scene.topics_stay(1)?;
    assert_eq!(operator.metric("weir_reaper_pending_deletions")?, 0.0);
    scene.ensure_intact("a", &id)
}

#[test]
fn a_late_deletion_cannot_reach_a_new_topic_of_the_same_name() -> Result<()> {
    let (scene, proxy) = Scene::proxied("late")?;
    let _operator = scene.start()?;
    let old = scene.filled("a", deletable())?;
    let (kafka, name) = (scene.kafka.clone(), scene.topic("a"));
    let mut replaced = false;
    proxy.on(ApiKey::DeleteTopics, move |_| {
        if !std::mem::replace(&mut replaced, true) {
            kafka.delete_topic(&name)?;
            kafka.create_topic(&name, 2, &[])?;
        }
        Ok(Action::Pass)
    });
    scene.remove("a")?;
    let orphan = scene.orphan("a", "Resurrected", "NotAutoCreated")?;
    assert_ne!(orphan["topicId"], old);
    scene.topics_stay(1)?;
    for request in proxy.seen(ApiKey::DeleteTopics) {
        let request = request.decode::<DeleteTopicsRequest>()?;
        assert!(request.topic_names.is_empty() && request.topics.iter().all(|topic| topic.name.is_none()));
    }
    Ok(())
}

#[test]
fn a_resource_that_returns_during_the_deletion_is_not_ready_until_it_has_a_new_topic() -> Result<()> {
    let (scene, proxy) = Scene::proxied("race")?;
    let _operator = scene.start()?;
    let old = scene.filled("a", deletable())?;
    proxy.on(ApiKey::DeleteTopics, |_| Ok(Action::DropRequest));
    scene.remove("a")?;
    wait_until("the request", || Ok(!proxy.seen(ApiKey::DeleteTopics).is_empty()))?;
    scene.declare("a", deletable())?;
    scene.refused("a", "BeingDeleted")?;

    // The request arrives after all.
    scene.kafka.delete_topic(&scene.topic("a"))?;
    assert_ne!(scene.ready("a")?, old);
    Ok(())
}

#[test]
fn a_topic_is_held_while_a_group_reads_it_or_an_offset_moves() -> Result<()> {
    let scene = Scene::new("used")?;
    scene.configure(json!({"reaper": {"grace": "3s"}}))?;
    let operator = scene.operator(&["--hold-alert=1s"])?;
    for name in ["member", "assigned", "written"] {
        scene.filled(name, deletable())?;
    }
    let consumer = |group| -> Result<BaseConsumer> {
        Ok(scene
            .kafka
            .client_config()
            .set("group.id", scene.topic(group))
            .set("client.id", "reader")
            .create()?)
    };
    let (member, assigned, writer) = (consumer("member")?, consumer("assigned")?, scene.kafka.writer()?);
    member.subscribe(&[&scene.topic("member")])?;
    wait_until("the assignment", || {
        Ok(member.poll(Duration::ZERO).is_none() && member.assignment()?.count() > 0)
    })?;
    let mut offset = 0;
    let mut keep_busy = || -> Result<()> {
        offset += 1;
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(&scene.topic("assigned"), 0, Offset::Offset(offset))?;
        assigned.commit(&offsets, CommitMode::Sync)?;
        writer.write(&scene.topic("written"), [weir_e2e::Record::new("key", "value")])
    };
    keep_busy()?;

    ["member", "assigned", "written"].into_iter().try_for_each(|name| scene.delete(TOPIC, name))?;
    eventually("a lasting hold", || {
        keep_busy()?;
        let orphans = operator.inspect("orphans")?[&scene.name].to_string();
        ensure!(
            orphans.matches("InUse").count() == 3
                && operator.metric("weir_reaper_longest_hold_seconds")? > 1.0,
            "{orphans}"
        );
        Ok(())
    })?;
    holds_for(Duration::from_secs(4), "the topics", || {
        keep_busy().and(scene.id("assigned")).and(scene.id("written")).map(drop)
    })?;
    let held = scene.orphan("member", "Released", "InUse")?;
    assert_says(held.text("/message"), "client \"reader\" on host");
    scene.connection_event("HeldTooLong")?;

    scene.await_topics(1)?;
    scene.configure(json!({"reaper": {"delete": [held["topicId"]]}}))?;
    scene.await_topics(0)
}

#[test]
fn a_namespace_goes_without_the_operator_and_its_topics_stay() -> Result<()> {
    let scene = Scene::new("namespace")?;
    let mut operator = scene.start()?;
    let id = scene.filled("a", json!({}))?;
    scene.filled("b", deletable())?;
    scene.edit("b", json!({"deletionPolicy": "Retain"}))?;
    scene.ready("b")?;
    operator.process.kill()?;
    scene.delete("namespace", &scene.name)?;
    scene.await_gone("namespace", &scene.name)?;
    scene.await_topics(2).and(scene.ensure_intact("a", &id))
}

#[test]
fn a_resource_goes_by_annotation_or_timeout_when_kafka_cannot_be_told() -> Result<()> {
    let (scene, proxy) = Scene::proxied("unreachable")?;
    let quick = ["--kafka-timeout=3s", "--connection-interval=1s"];
    let mut operator = scene.operator(&quick)?;
    scene.filled("a", deletable()).and(scene.filled("b", deletable()))?;
    let login = json!({"plain": {"username": "weir", "password": {"secret": "removed", "key": "password"}}});
    scene.configure(json!({"auth": login}))?;
    scene.refused("a", "ConnectionUnavailable")?;
    scene.patch(TOPIC, "a", &json!({"metadata": {"annotations": {"weir.dev/skip-release": "false"}}}))?;
    scene.delete(TOPIC, "a")?;
    assert_says(&scene.refused("a", "ReleaseBlocked")?, "removed");
    scene.patch(TOPIC, "a", &json!({"metadata": {"annotations": {"weir.dev/skip-release": "true"}}}))?;
    scene.await_gone(TOPIC, "a")?;
    assert_says(&scene.await_event("a", "TopicLeftBehind")?, &scene.topic("a"));

    operator.process.kill()?;
    proxy.cut();
    scene.configure(json!({"auth": null}))?;
    let _operator = scene.operator(&[quick[0], quick[1], "--release-timeout=1s"])?;
    scene.remove("b")?;
    scene.await_event("b", "TopicLeftBehind")?;
    scene.await_topics(2)?;

    proxy.heal();
    scene.await_topics(0)
}
