//! Retained, resurrected and unmanaged topics, and a person's overrides.

mod share_groups;

use std::time::Duration;

use anyhow::Result;
use kafka_protocol::{
    messages::{MetadataRequest, TopicName, metadata_request::MetadataRequestTopic},
    protocol::StrBytes,
};
use serde_json::json;
use weir_e2e::{Record, holds_for, wait_until};

use super::scene::{Scene, assert_says, deletable};

#[test]
fn a_person_can_keep_pause_and_order_deletions() -> Result<()> {
    let scene = Scene::new("overrides")?;
    scene.configure(json!({"reaper": {"paused": true, "keep": [scene.topic("kept")]}}))?;
    let _operator = scene.start()?;
    let retained = scene.filled("retained", json!({}))?;
    let (kept, live) = (scene.filled("kept", deletable())?, scene.filled("live", deletable())?);
    scene.filled("released", deletable())?;
    ["retained", "kept", "released"].into_iter().try_for_each(|name| scene.remove(name))?;
    scene.orphan("released", "Released", "Paused")?;
    scene.reaping("Paused").and(scene.await_topics(4))?;

    scene.configure(json!({"reaper": {"paused": false}}))?;
    scene.await_topics(3)?;
    assert_eq!(
        scene.orphan("retained", "Retained", "Retained")?["resource"],
        format!("{}/retained", scene.name)
    );

    scene.configure(json!({"reaper": {"delete": [retained, kept, live]}}))?;
    scene.await_topics(2).and(scene.orphan("kept", "Released", "Kept"))?;
    scene.ensure_intact("kept", &kept).and(scene.ensure_intact("live", &live))
}

#[test]
fn a_topic_that_keeps_coming_back_is_reported_and_deleted_ever_more_slowly() -> Result<()> {
    let scene = Scene::new("returns")?;
    let operator = scene.start()?;
    let first = scene.filled("t", deletable())?;
    scene.remove("t")?;

    let name = TopicName(StrBytes::from_string(scene.topic("t")));
    let topics = vec![MetadataRequestTopic::default().with_name(Some(name))];
    let idle_client =
        MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(true);
    wait_until("the third return", || {
        scene.kafka.call(12, &idle_client)?;
        let orphan = operator.inspect("orphans")?[&scene.name][0].clone();
        Ok(orphan["kind"] == "Resurrected" && orphan["message"].to_string().contains("watched for 4s"))
    })?;
    assert_eq!(operator.metric("weir_reaper_deletions_total")?, 3.0);
    let report = scene.connection_event("TopicResurrected")?;
    assert_says(&report, "allow.auto.create.topics=false");
    assert!(!report.contains(&first), "{report}");
    scene.await_topics(0)
}

#[test]
fn another_teams_topic_of_a_deleted_name_is_listed_with_its_writer_and_goes_only_on_request() -> Result<()> {
    let scene = Scene::new("namesake")?;
    let _operator = scene.start()?;
    for name in ["written", "expired"] {
        scene.filled(name, deletable()).and(scene.remove(name))?;
    }
    scene.await_topics(0)?;

    // Until they are written, the topics look auto-created.
    scene.configure(json!({"reaper": {"paused": true}})).and(scene.reaping("Paused"))?;
    let written = scene.kafka.create_topic(&scene.topic("written"), 1, &[])?.id;
    let expired = scene.kafka.create_topic(&scene.topic("expired"), 1, &[])?.id;
    let writer = scene.kafka.transactional_writer(&scene.topic("billing"), Duration::from_secs(30))?;
    writer.begin()?;
    writer.send(&scene.topic("written"), &Record::new("key", "value"))?;
    writer.commit()?;
    scene.fill("expired")?;
    scene.kafka.delete_records(&scene.topic("expired"), 0, 1)?;
    scene.configure(json!({"reaper": {"paused": false}})).and(scene.reaping("Running"))?;

    holds_for(Duration::from_secs(4), "the other team's topics", || {
        scene.ensure_intact("written", &written).and(scene.ensure_intact("expired", &expired))
    })?;
    scene.orphan("expired", "Resurrected", "HasRecords")?;
    let orphan = scene.orphan("written", "Resurrected", "HasRecords")?;
    assert_says(orphan.text("/message"), "producer id");
    assert_says(orphan.text("/message"), &format!("transactional id {:?}", scene.topic("billing")));
    assert_says(&scene.connection_event("HasRecords")?, "someone has written to it");

    scene.configure(json!({"reaper": {"delete": [written]}}))?;
    scene.await_topics(1).and(scene.ensure_intact("expired", &expired))
}

#[test]
fn only_idle_matching_topics_off_the_keep_list_are_unmanaged_orphans() -> Result<()> {
    let scene = Scene::new("unmanaged")?;
    for name in ["idle", "listed", "busy", "store-changelog"] {
        scene.kafka.create_topic(&scene.topic(name), 1, &[])?;
    }
    scene.kafka.create_topic(&scene.topic("compacted"), 1, &[("cleanup.policy", "compact")])?;
    let schemas = format!("_{}-schemas", scene.name);
    scene.kafka.create_topic(&schemas, 1, &[])?;
    let patterns = [scene.topic(".*"), "_.*".to_owned()];
    scene.configure(
        json!({"reaper": {"unmanaged": {"match": patterns, "idleFor": "3s", "keepList": "live"}}}),
    )?;
    let operator = scene.start()?;
    scene.reaping("KeepListUnreadable")?;

    let data = json!({"topics": format!("another\n{}\n", scene.topic("listed"))});
    scene.create(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "live"}, "data": data}),
    )?;
    let writer = scene.kafka.writer()?;
    let keep_busy = || writer.write(&scene.topic("busy"), [Record::new("key", "value")]);
    wait_until("the report", || Ok(keep_busy().is_ok() && operator.metric("weir_reaper_orphans")? > 0.0))?;
    let orphans = operator.inspect("orphans")?[&scene.name].clone();
    let listed: Vec<_> = orphans
        .as_array()
        .into_iter()
        .flatten()
        .map(|orphan| json!([orphan["topic"], orphan["reason"]]))
        .collect();
    assert_eq!(
        listed,
        [json!([scene.topic("compacted"), "Compacted"]), json!([scene.topic("idle"), "ReportOnly"])]
    );

    // The broker is shared, so only this test's own names may match once deletion is on.
    let patterns = [scene.topic(".*"), schemas.clone()];
    scene.configure(json!({"reaper": {"unmanaged": {"mode": "Delete", "match": patterns}}}))?;
    wait_until("the deletion", || Ok(keep_busy().is_ok() && scene.id("idle").is_err()))?;
    assert_eq!(
        scene.topics()?,
        ["busy", "compacted", "listed", "store-changelog"].map(|name| scene.topic(name))
    );
    scene.kafka.delete_topic(&schemas)
}
