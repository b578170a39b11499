//! Creating a topic, and keeping it as declared.

use anyhow::{Result, ensure};
use kafka_protocol::messages::ApiKey;
use serde_json::json;
use weir_e2e::eventually;

use super::scene::{FLAGS, Scene, TOPIC, assert_says, await_checks};

#[test]
fn a_topic_is_made_as_declared_and_stays_gone_where_brokers_auto_create() -> Result<()> {
    let scene = Scene::new("made")?;
    let operator = scene.start()?;
    let retention = json!({"time": "1h", "size": "forever"});
    scene.declare("a", json!({"partitions": 12, "retention": retention, "deletionPolicy": "Delete"}))?;
    let id = scene.ready("a")?;
    let topic = scene.kafka.topic(&scene.topic("a"))?;
    assert_eq!((topic.id, topic.partitions), (id.clone(), 12));
    scene.await_config("a", "retention.ms", Some("3600000"))?;
    assert_says(&scene.await_event("a", "Created")?, &id);
    assert_says(&scene.await_event("a", "RollDefeatsRetention")?, "spec.roll.time");
    assert_eq!(operator.inspect("topics")?[0]["topicId"], id);

    scene.remove("a")?;
    assert_says(&scene.connection_event("TopicDeleted")?, &id);
    scene.await_topics(0)?;
    scene.topics_stay(0)?;
    assert_eq!(operator.metric("weir_reaper_deletions_total")?, 1.0);
    Ok(())
}

#[test]
fn declared_keys_are_repaired_and_reset_and_others_are_left_alone() -> Result<()> {
    let scene = Scene::new("drift")?;
    let _operator = scene.start()?;
    scene.declare("a", json!({"config": {"max.message.bytes": 2000, "flush.ms": 5000}}))?;
    scene.ready("a")?;
    let throttles = [
        ("leader.replication.throttled.replicas", "0:1"),
        ("follower.replication.throttled.replicas", "0:1"),
    ];
    scene.kafka.set_configs(&scene.topic("a"), &[throttles[0], throttles[1], ("max.message.bytes", "9")])?;
    assert_says(&scene.await_event("a", "Configured")?, "max.message.bytes");
    scene.await_config("a", "max.message.bytes", Some("2000"))?;

    scene.edit("a", json!({"config": {"flush.ms": null}}))?;
    scene.await_config("a", "flush.ms", None)?;
    throttles.into_iter().try_for_each(|(key, value)| scene.await_config("a", key, Some(value)))
}

#[test]
fn what_weir_will_not_do_is_reported_and_the_rest_is_applied() -> Result<()> {
    let scene = Scene::new("refused")?;
    let _operator = scene.start()?;
    scene.declare("a", json!({"partitions": 2}))?;
    scene.ready("a")?;
    scene.edit("a", json!({"partitions": 3}))?;
    assert_eq!(scene.await_ready(TOPIC, "a")?["status"]["partitions"], 3);

    scene.edit("a", json!({"partitions": 1, "retention": {"time": "8d"}}))?;
    assert_says(&scene.refused("a", "FewerPartitions")?, "has 3");
    scene.await_config("a", "retention.ms", Some("691200000"))?;

    scene.edit("a", json!({"partitions": 3, "config": {"flush.ms": "soon", "segment.jitter.ms": 7}}))?;
    assert_says(&scene.refused("a", "ConfigRefused")?, "flush.ms");
    scene.await_config("a", "segment.jitter.ms", Some("7"))?;
    assert_eq!(scene.get(TOPIC, "a")?.condition("Owned")?["status"], "True");

    scene.declare("replicas", json!({"replicationFactor": 3}))?;
    scene.declare("spelling", json!({"config": {"log.retention.hours": 1}}))?;
    scene.declare("unknown", json!({"config": {"no.such.key": 1}}))?;
    scene.declare("list", json!({"config": {"cleanup.policy": ["compact"]}}))?;
    scene.refused("replicas", "NotEnoughBrokers")?;
    assert_says(&scene.refused("spelling", "InvalidSpec")?, "retention.ms");
    assert_says(&scene.refused("unknown", "CreationRefused")?, "no.such.key");
    assert_says(&scene.refused("list", "CreationRefused")?, "cleanup.policy");
    scene.await_topics(1)
}

#[test]
fn a_topic_neither_grows_under_a_stateful_reader_nor_goes_while_a_plan_names_it() -> Result<()> {
    let scene = Scene::new("reader")?;
    let _operator = scene.start()?;
    scene.filled("in", json!({"partitions": 1, "deletionPolicy": "Delete"}))?;
    let pipeline = json!({"name": "count", "from": {"topic": scene.topic("in")}, "steps": [{"count": {"store": "counts"}}]});
    let spec = json!({"applicationId": scene.topic("app"), "replicas": 0, "deletionPolicy": "Delete", "pipelines": [pipeline]});
    scene.create(&json!({"kind": "StreamApp", "metadata": {"name": "app"}, "spec": spec}))?;
    scene.await_object("streamapp", "app", |app| {
        ensure!(
            app.items("/status/topics").any(|topic| topic["stateful"] == true),
            "it has {}",
            app["status"]
        );
        Ok(())
    })?;

    scene.edit("in", json!({"partitions": 2}))?;
    assert_says(&scene.refused("in", "StatefulReader")?, "/app");
    scene.remove("in")?;
    scene.orphan("in", "Released", "NamedByPlan")?;
    assert_eq!(scene.kafka.topic(&scene.topic("in"))?.partitions, 1);
    scene.delete("streamapp", "app")?;
    scene.await_topics(0)
}

#[test]
fn values_reach_kafka_exactly_and_a_converged_system_writes_nothing() -> Result<()> {
    let (scene, kafka) = Scene::proxied("converged")?;
    let api = scene.api_proxy()?;
    let operator = scene.operator_behind(&api, &FLAGS)?;
    scene.apply_yaml(
        r#"
kind: ManagedTopic
metadata: {name: a}
spec:
  topicName: $NAME-a
  config:
    flush.ms: 1000
    flush.messages: "2000"
    retention.ms: 6.048e+08
    min.cleanable.dirty.ratio: 0.5
    preallocate: true
    max.compaction.lag.ms: 9223372036854775807
"#,
    )?;
    scene.ready("a")?;
    let configs = scene.kafka.configs(&scene.topic("a"))?;
    let values: Vec<_> = configs.values().map(String::as_str).collect();
    assert_eq!(values, ["2000", "1000", "9223372036854775807", "0.5", "true", "604800000"]);
    scene.many(200)?;

    // The last events and the reaper's mark of the ledger may still be on their way.
    let writes = eventually("the writes to end", || {
        let writes = api.writes();
        await_checks(&operator, 2 * 201)?;
        ensure!(api.writes() == writes, "they go on: {:?}", api.writes().last());
        Ok(writes)
    })?;
    let (before, checks) = (scene.list(TOPIC)?, operator.metric("weir_topic_checks_total")?);
    let (mark, started) = (scene.reaping("Running")?["ledger"].clone(), std::time::Instant::now());
    for round in 0..20 {
        scene.patch(
            "kafkaconnection",
            &scene.name,
            &json!({"metadata": {"annotations": {"round": round.to_string()}}}),
        )?;
        let condition = json!({"type": "Outside", "status": "True", "reason": format!("Round{round}"), "message": "",
            "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let status = json!({"status": {"reaper": {"conditions": [condition]}}});
        scene.patch("kafkaconnection", &format!("{}/status", scene.name), &status)?;
    }
    await_checks(&operator, 2 * 201)?;

    let passes = (operator.metric("weir_topic_checks_total")? - checks) / 201.0;
    assert!(passes <= started.elapsed().as_secs_f64() + 2.0, "{passes} passes in {:?}", started.elapsed());
    assert_eq!(api.writes(), writes);
    assert_eq!(scene.list(TOPIC)?, before);
    assert_eq!(scene.get("kafkaconnection", &scene.name)?["status"]["reaper"]["ledger"], mark);
    assert!(
        kafka.seen(ApiKey::IncrementalAlterConfigs).is_empty() && kafka.seen(ApiKey::AlterConfigs).is_empty()
    );
    Ok(())
}

#[test]
fn the_connection_limits_names_topics_and_partitions() -> Result<()> {
    let scene = Scene::new("limits")?;
    let namespaces = json!([{"name": scene.name, "prefixes": [scene.topic("ok-")]}]);
    scene.configure(json!({"namespaces": namespaces, "limits": {"topics": 2, "partitions": 4}}))?;
    let _operator = scene.start()?;
    scene.declare("other", json!({}))?;
    assert_says(&scene.refused("other", "NameNotAllowed")?, &scene.topic("ok-"));

    scene.declare("ok-a", json!({"partitions": 2}))?;
    scene.declare("ok-b", json!({"deletionPolicy": "Delete"}))?;
    scene.ready("ok-a").and(scene.ready("ok-b"))?;
    scene.declare("ok-c", json!({}))?;
    assert_says(&scene.refused("ok-c", "LimitExceeded")?, "limits.topics");
    scene.edit("ok-a", json!({"partitions": 4}))?;
    assert_says(&scene.refused("ok-a", "LimitExceeded")?, "limits.partitions");
    scene.await_topics(2)?;

    scene.edit("ok-a", json!({"partitions": 2}))?;
    scene.remove("ok-b")?;
    scene.ready("ok-c").map(drop)
}
