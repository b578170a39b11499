//! Replicas, on three brokers whose own defaults are those of Kafka: one replica, which acknowledges alone.

use std::fs;

use anyhow::{Result, ensure};
use kafka_protocol::messages::MetadataRequest;
use serde_json::json;
use weir_e2e::{Kafka, broker::Broker, eventually, sidecar::Launch, wait_until};

use super::scene::{Scene, TOPIC, assert_says};

const LEDGER: &str = "_weir-topics";
const MIN_IN_SYNC: &str = "min.insync.replicas";

fn three_brokers() -> Result<Broker> {
    let settings =
        ["default.replication.factor=1", "min.insync.replicas=1", "broker.session.timeout.ms=6000"];
    let broker = Broker::start_killable("127.0.0.1", 3, &settings)?;
    await_live(&broker.kafka(), 3)?;
    Ok(broker)
}

fn await_live(kafka: &Kafka, brokers: usize) -> Result<()> {
    let request = MetadataRequest::default().with_topics(Some(Vec::new()));
    wait_until("the number of live brokers", || Ok(kafka.call(12, &request)?.brokers.len() == brokers))
}

fn await_copies(kafka: &Kafka, topic: &str, replicas: usize, min_in_sync: Option<&str>) -> Result<()> {
    eventually(&format!("the copies of {topic}"), || {
        let (has, configs) = (kafka.topic(topic)?.replication_factor, kafka.configs(topic)?);
        let minimum = configs.get(MIN_IN_SYNC).map(String::as_str);
        ensure!((has, minimum) == (replicas, min_in_sync), "it has {has} replicas and {configs:?}");
        Ok(())
    })
}

#[test]
fn topics_that_are_made_while_a_broker_is_away_get_three_replicas() -> Result<()> {
    let broker = three_brokers()?;
    broker.kill(3)?;
    await_live(&broker.kafka(), 2)?;
    let scene = Scene::on("away", broker.kafka())?;
    // No repair may hide a topic that was made thin.
    let _operator = scene.operator(&["--topic-resync=1s", "--concurrent-reassignments=0"])?;
    scene.declare("a", json!({}))?;
    scene.ready("a")?;
    assert_says(scene.await_reason(TOPIC, "a", "Durable", "UnderReplicated")?.text("/message"), "[3]");

    let dir = tempfile::tempdir()?;
    let (id, manifest) = (scene.topic("alone"), dir.path().join("app.yaml"));
    let pipeline = json!({"name": "count", "from": {"topic": scene.topic("a")}, "steps": [{"count": {"store": "counts"}}]});
    let app = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp", "metadata": {"name": id}, "spec": {"pipelines": [pipeline]}});
    fs::write(&manifest, app.to_string())?;
    let sidecar =
        Launch::standalone(&manifest, scene.kafka.bootstrap(), &dir.path().join("state")).start()?;
    for topic in [&scene.topic("a"), LEDGER, &format!("{id}-weir-control")] {
        await_copies(&scene.kafka, topic, 3, Some("2"))?;
    }
    drop(sidecar);

    broker.restart(3)?;
    scene.await_reason(TOPIC, "a", "Durable", "Replicated").map(drop)
}

#[test]
fn thin_topics_are_repaired_unless_somebody_chose_them_so() -> Result<()> {
    let broker = three_brokers()?;
    let scene = Scene::on("thin", broker.kafka())?;
    scene.kafka.create_topic(LEDGER, 1, &[("cleanup.policy", "compact"), (MIN_IN_SYNC, "1")])?;
    scene.kafka.create_topic(&scene.topic("adopted"), 1, &[])?;
    scene.configure(json!({"topicDefaults": {"replicationFactor": 1}}))?;
    let operator = scene.start()?;
    let id = scene.filled("thin", json!({"partitions": 3}))?;
    scene.declare("adopted", json!({"adopt": true}))?;
    scene.declare("one", json!({"replicationFactor": 1}))?;
    scene.declare("lax", json!({"replicationFactor": 3, "config": {MIN_IN_SYNC: 1}}))?;
    scene.await_reason(TOPIC, "thin", "Durable", "LoweredBySpec")?;

    scene.configure(json!({"topicDefaults": {"replicationFactor": 3}}))?;
    scene.await_reason(TOPIC, "thin", "Durable", "Replicated")?;
    scene.await_event("thin", "ReplicasAdded")?;
    scene.ensure_intact("thin", &id)?;
    await_copies(&scene.kafka, &scene.topic("thin"), 3, Some("2"))?;
    await_copies(&scene.kafka, LEDGER, 3, Some("2"))?;
    for (name, reason, replicas, min_in_sync) in [
        ("adopted", "TooFewReplicas", 1, None),
        ("one", "LoweredBySpec", 1, None),
        ("lax", "LoweredBySpec", 3, Some("1")),
    ] {
        scene.await_reason(TOPIC, name, "Durable", reason)?;
        scene.ready(name)?;
        await_copies(&scene.kafka, &scene.topic(name), replicas, min_in_sync)?;
    }
    wait_until("the metric to count those three", || Ok(operator.metric("weir_topics_not_durable")? == 3.0))
}
