//! A query that fails, costs too much or cannot write stops alone.

use anyhow::Result;
use serde_json::json;
use weir_e2e::{Record, cluster::Sandbox, secured::SecuredKafka};

use super::{APP, Host};

#[test]
fn a_query_that_fails_or_costs_too_much_leaves_the_others_running_in_the_same_session() -> Result<()> {
    let host = Host::start("costly", 1, &json!({}))?;
    let (session, list) = (host.session()?, format!("{:?}", Vec::from_iter(0..200)));
    host.send(&[r#"{"n":0}"#])?;
    host.kafka().await_consumed(&host.sandbox.name, &host.input)?;
    host.add("good", "value.n >= 0")?;
    host.add("failing", "value.m == 1")?;
    host.add("costly", &format!("{list}.all(a, {list}.all(b, a + b + value.n >= 0))"))?;
    host.sandbox.await_queries(3)?;

    host.send(&[r#"{"n":1}"#, r#"{"n":2,"m":1}"#])?;
    host.await_matches("good", &[r#"{"n":1}"#, r#"{"n":2,"m":1}"#])?;
    let failing = host.await_counts("failing", 1, 1)?;
    assert!(failing.text("/status/failure").contains("no field `m`"), "{}", failing["status"]);
    assert_eq!(
        failing["status"]["startingOffsets"],
        json!([{"topic": host.input, "partition": 0, "offset": 1}])
    );
    assert!(host.stopped_by("costly", "TooCostly")?.contains("offset 1 "));

    host.sandbox.patch(
        "streamquery",
        "costly",
        &json!({"spec": {"steps": [{"map": {"value": "value.n"}}]}}),
    )?;
    assert_eq!(host.ready("costly")?["status"]["startingOffsets"][0]["offset"], 3);
    host.send(&[r#"{"n":3}"#])?;
    host.await_matches("costly", &["3"])?;
    host.sandbox.delete("streamquery", "failing")?;
    host.sandbox.await_gone("streamquery", "failing")?;
    assert_eq!(host.session()?, session);
    Ok(())
}

#[test]
fn a_query_whose_topic_refuses_its_records_is_parked_alone() -> Result<()> {
    let host = Host::start("refusing", 1, &json!({}))?;
    let mut compacted = host.sandbox.query(APP, "compacted", "true");
    compacted["spec"]["to"]["create"]["config"] = json!({"cleanup.policy": "compact"});
    host.sandbox.create_query(&compacted)?;
    host.add("good", "true")?;
    host.sandbox.await_queries(2)?;

    host.kafka().produce(&host.input, [Record { key: None, ..Record::new("", "1") }])?;
    assert!(host.stopped_by("compacted", "WriteFailed")?.contains(&host.sandbox.query_topic("compacted")));
    host.send(&["2"])?;
    host.await_matches("good", &["1", "2"])?;
    host.await_counts("good", 2, 0)?;
    host.sandbox.await_ready("streamapp", APP).map(drop)
}

#[test]
fn a_query_writes_to_the_other_cluster_that_its_app_names() -> Result<()> {
    let (other, sandbox) = (SecuredKafka::shared()?, Sandbox::new("remote")?);
    let (legacy, topic) = (format!("{}-legacy", sandbox.name), sandbox.query_topic("far"));
    let spec = json!({"bootstrapServers": [other.kafka.bootstrap()]});
    sandbox.apply(&json!({"kind": "KafkaConnection", "metadata": {"name": legacy}, "spec": spec}))?;
    let host = Host::in_sandbox(sandbox, 1, &json!({"queries": {"connection": legacy}}))?;
    host.add("far", "value > 1")?;
    assert_eq!(host.ready("far")?["status"]["connection"], legacy);

    host.send(&["1", "2"])?;
    assert_eq!(other.kafka.await_records(&topic, 1)?[0].value_text(), "2");
    assert_eq!(host.kafka().topics(&topic)?, [""; 0]);
    Ok(())
}
