//! Brokers with habits of their own, played by a proxy.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, BrokerId, IncrementalAlterConfigsRequest, ListPartitionReassignmentsResponse,
        MetadataResponse, TopicName, list_partition_reassignments_response::OngoingTopicReassignment,
    },
    protocol::StrBytes,
};
use serde_json::json;
use weir_e2e::proxy::Action;

use super::scene::{Scene, TOPIC, assert_says, await_checks};

#[test]
fn an_alter_names_only_the_key_that_changed() -> Result<()> {
    let (scene, proxy) = Scene::proxied("alter")?;
    proxy.on(ApiKey::IncrementalAlterConfigs, |request| match request.mentions("cleanup.policy") {
        true => request.fail(ResponseError::PolicyViolation),
        false => Ok(Action::Pass),
    });
    let _operator = scene.start()?;
    scene.declare(
        "a",
        json!({"retention": {"time": "8d"}, "config": {"cleanup.policy": "compact, delete"}}),
    )?;
    scene.ready("a")?;
    scene.edit("a", json!({"retention": {"time": "9d"}}))?;
    scene.ready("a").and(scene.await_config("a", "retention.ms", Some("777600000")))?;

    let mut keys = Vec::new();
    for request in proxy.seen(ApiKey::IncrementalAlterConfigs) {
        let resources = request.decode::<IncrementalAlterConfigsRequest>()?.resources;
        keys.extend(
            resources.into_iter().flat_map(|resource| resource.configs).map(|config| config.name.to_string()),
        );
    }
    assert_eq!(keys, ["retention.ms"]);
    Ok(())
}

#[test]
fn a_key_that_the_broker_will_not_keep_is_shown_and_written_ever_less_often() -> Result<()> {
    const KEY: &str = "min.cleanable.dirty.ratio";
    let (scene, proxy) = Scene::proxied("stubborn")?;
    proxy.on(ApiKey::IncrementalAlterConfigs, |request| {
        request.replace(&request.decode::<IncrementalAlterConfigsRequest>()?.with_validate_only(true))
    });
    let operator = scene.operator(&["--topic-resync=300ms"])?;
    scene.declare("a", json!({}))?;
    scene.ready("a")?;
    scene.edit("a", json!({"config": {KEY: 0.1}}))?;
    assert_says(&scene.refused("a", "ConfigContested")?, KEY);
    assert_eq!(
        scene.get(TOPIC, "a")?["status"]["drift"],
        json!([{"key": KEY, "wanted": "0.1", "actual": "0.5"}])
    );

    let before = proxy.seen(ApiKey::IncrementalAlterConfigs).len();
    await_checks(&operator, 16)?;
    let writes = proxy.seen(ApiKey::IncrementalAlterConfigs).len() - before;
    assert!(writes <= 5, "{writes} writes in 16 passes");
    Ok(())
}

#[test]
fn extra_replicas_are_reported_only_once_their_move_has_ended() -> Result<()> {
    let (scene, proxy) = Scene::proxied("moving")?;
    let operator = scene.start()?;
    scene.declare("a", json!({"replicationFactor": 1}))?;
    scene.ready("a")?;

    let moving = Arc::new(AtomicBool::new(true));
    let (is_moving, name) = (moving.clone(), TopicName(StrBytes::from_string(scene.topic("a"))));
    proxy.intercept(move |request| {
        let name = name.clone();
        match request.api {
            ApiKey::Metadata => request.edit_response(move |metadata: &mut MetadataResponse| {
                let topic = metadata.topics.iter_mut().filter(|topic| topic.name.as_ref() == Some(&name));
                topic
                    .flat_map(|topic| &mut topic.partitions)
                    .for_each(|partition| partition.replica_nodes.push(BrokerId(9)));
            }),
            ApiKey::ListPartitionReassignments if is_moving.load(Ordering::SeqCst) => {
                let topics = vec![OngoingTopicReassignment::default().with_name(name)];
                request.answer(&ListPartitionReassignmentsResponse::default().with_topics(topics))
            }
            _ => Ok(Action::Pass),
        }
    });
    await_checks(&operator, 3)?;
    let during = scene.get(TOPIC, "a")?;
    assert_eq!(
        (&during["status"]["replicationFactor"], &during.condition("Ready")?["status"]),
        (&json!(2), &json!("True"))
    );

    moving.store(false, Ordering::SeqCst);
    assert_says(&scene.refused("a", "ReplicationFactorDiffers")?, "has 2 replicas");
    let after = scene.get(TOPIC, "a")?;
    await_checks(&operator, 2)?;
    assert_eq!(scene.get(TOPIC, "a")?, after);
    assert!(proxy.seen(ApiKey::AlterPartitionReassignments).is_empty());
    Ok(())
}
