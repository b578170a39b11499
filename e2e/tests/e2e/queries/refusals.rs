//! What a query may not do, and what holds its deletion up.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{cluster::ENGINE, holds_for};

use super::{APP, Host};

#[test]
fn a_query_that_is_wrong_or_over_the_quota_or_names_a_foreign_topic_writes_nothing() -> Result<()> {
    let host = Host::start("refused", 1, &json!({"queries": {"limit": 2}}))?;
    let sandbox = &host.sandbox;
    let cases = [
        ("/spec/steps/0/filter", json!("nonsense(value)"), "InvalidExpression", "spec.steps[0].filter"),
        ("/spec/from/pipeline", json!("other"), "NotAttachable", "attachable: true"),
        ("/spec/from/app", json!("other"), "AppMissing", "StreamApp other"),
        ("/spec/to/topic", json!(host.input), "InvalidPipeline", "spec.to.topic"),
        (
            "/spec/to",
            json!({"topic": "t", "connection": "other"}),
            "ConnectionNotAllowed",
            "otherConnections",
        ),
    ];
    for (number, (field, value, reason, words)) in cases.into_iter().enumerate() {
        let name = format!("wrong-{number}");
        let mut query = sandbox.query(APP, &name, "true");
        *query.pointer_mut(field).unwrap() = value;
        sandbox.create_query(&query)?;
        let message = host.stopped_by(&name, reason)?;
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(host.kafka().topics(&sandbox.query_topic(""))?, [""; 0]);

    let foreign = sandbox.query_topic("foreign");
    let id = host.kafka().create_topic(&foreign, 1, &[])?.id;
    host.add("foreign", "true")?;
    assert!(host.stopped_by("foreign", "TopicExists")?.contains("did not make it"));
    host.add("first", "true")?;
    host.ready("first")?;
    host.add("second", "true")?;
    host.stopped_by("second", "QuotaExceeded")?;
    host.send(&["1"])?;
    host.await_matches("first", &["1"])?;

    sandbox.delete("streamquery", "foreign")?;
    host.ready("second")?;
    assert_eq!((host.kafka().topic(&foreign)?.id, host.kafka().end_offsets(&foreign)?), (id, vec![0]));
    let moved = sandbox.patch("streamquery", "first", &json!({"spec": {"to": {"topic": foreign}}}));
    assert!(moved.unwrap_err().to_string().contains("cannot change"));
    Ok(())
}

#[test]
fn a_deleted_query_keeps_its_topic_until_a_frozen_writer_is_fenced() -> Result<()> {
    let host = Host::start("frozen", 1, &json!({}))?;
    let (sandbox, topic) = (&host.sandbox, host.sandbox.query_topic("held"));
    host.add("held", "true")?;
    host.ready("held")?;
    let pod = sandbox.pod(&format!("{APP}-0"))?;
    pod.signal(ENGINE, "STOP")?;
    host.send(&["1"])?;

    sandbox.kubectl(&["delete", "streamquery", "held", "--cascade=foreground", "--wait=false"])?;
    host.stopped_by("held", "Deleting")?;
    holds_for(Duration::from_secs(3), "that the topic is not released", || {
        let topics = sandbox.list("managedtopic")?;
        ensure!(topics.iter().any(|owner| owner["spec"]["topicName"] == topic && !owner.is_deleting()));
        Ok(())
    })?;
    sandbox.await_gone("streamquery", "held")?;
    assert!(host.operator.process.log()?.contains("fenced a pod"));
    host.await_no_topic(&topic)?;

    pod.signal(ENGINE, "CONT")?;
    host.kafka().await_consumed(&sandbox.name, &host.input)?;
    assert_eq!(host.kafka().topics(&topic)?, [""; 0]);
    Ok(())
}
