//! A query that fails, costs too much or cannot write stops alone.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    Record,
    cluster::Sandbox,
    secured::{Scram, SecuredKafka},
    wait_until,
};

use super::{APP, FLAGS, Host};
use crate::security::{Mechanism, Secured};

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
    assert_eq!(failing.condition("Complete")?["reason"], "RecordsSkipped");
    assert!(host.stopped_by("costly", "TooCostly")?.contains("offset 1 "));

    host.sandbox.patch(
        "streamquery",
        "costly",
        &json!({"spec": {"steps": [{"map": {"value": "value.n"}}]}}),
    )?;
    assert_eq!(host.ready("costly")?["status"]["startingOffsets"][0]["offset"], 3);
    host.sandbox.await_reason("streamquery", "costly", "Complete", "NoneMissed")?;
    host.send(&[r#"{"n":3}"#])?;
    host.await_matches("costly", &["3"])?;
    host.sandbox.delete("streamquery", "failing")?;
    host.sandbox.await_gone("streamquery", "failing")?;
    assert_eq!(host.session()?, session);
    Ok(())
}

#[test]
fn a_query_whose_topic_refuses_its_records_is_parked_alone() -> Result<()> {
    // So the pod does not learn of a limit that is set later.
    let rarely = json!({"pod": {"env": [{"name": "WEIR_METADATA_INTERVAL", "value": "1h"}]}});
    let host = Host::start("refusing", 1, &rarely)?;
    let mut compacted = host.sandbox.query(APP, "compacted", "true");
    compacted["spec"]["to"]["create"]["config"] =
        json!({"cleanup.policy": "compact", "message.timestamp.before.max.ms": "60000"});
    host.sandbox.create_query(&compacted)?;
    host.add("good", "true")?;
    host.add("changed", "true")?;
    host.sandbox.await_queries(3)?;

    host.kafka().produce(&host.input, [Record { key: None, ..Record::new("", "1") }])?;
    assert!(host.await_counts("compacted", 0, 1)?.text("/status/failure").contains("the key is null"));
    host.await_counts("changed", 1, 0)?;
    let (changed, limit) = (host.sandbox.query_topic("changed"), "message.timestamp.before.max.ms");
    host.kafka().set_configs(&changed, &[(limit, "60000")])?;
    wait_until("the limit to be in force", || {
        Ok(host.kafka().configs(&changed)?.get(limit).is_some_and(|ms| ms == "60000"))
    })?;
    let an_hour_ago = jiff::Timestamp::now().as_millisecond() - 3_600_000;
    host.kafka().produce(&host.input, [Record::new("k", "2").at(an_hour_ago)])?;
    assert!(host.stopped_by("changed", "WriteFailed")?.contains(&changed));
    host.send(&["3"])?;
    host.await_matches("good", &["1", "2", "3"])?;
    host.await_counts("good", 3, 0)?;
    host.await_counts("compacted", 1, 2)?;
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

#[test]
fn a_query_whose_topic_is_deleted_by_hand_is_parked_alone_until_the_topic_is_made_again() -> Result<()> {
    let mut host = Host::start(
        "deleted",
        1,
        &json!({"pod": {"env": [{"name": "WEIR_METADATA_INTERVAL", "value": "1s"}]}}),
    )?;
    host.add("lost", "true")?;
    host.add("good", "true")?;
    host.sandbox.await_queries(2)?;
    host.send(&["1"])?;
    host.await_matches("lost", &["1"])?;

    // With no operator, only a careless pod could bring the topic back.
    host.operator.process.kill()?;
    let topic = host.sandbox.query_topic("lost");
    host.kafka().delete_topic(&topic)?;
    host.send(&["2"])?;
    host.await_matches("good", &["1", "2"])?;
    assert_eq!(host.kafka().describe(&topic)?, None);

    host.operator = host.sandbox.operator(FLAGS)?;
    host.sandbox.await_object("streamquery", "lost", |query| {
        ensure!(query["status"]["startingOffsets"][0]["offset"] == 2, "its status is {}", query["status"]);
        query.ensure_ready()
    })?;
    host.sandbox.await_reason("streamquery", "lost", "Complete", "RecordsMissed")?;
    host.sandbox.await_reason("streamquery", "good", "Complete", "NoneMissed")?;
    host.send(&["3"])?;
    host.await_matches("lost", &["3"])
}

#[test]
fn a_query_that_the_app_may_not_write_is_parked_alone_until_it_may() -> Result<()> {
    let world = Secured::new("denied")?;
    let (sandbox, kafka, mechanism) = (&world.sandbox, &world.broker.kafka, Mechanism::Scram(Scram::Sha256));
    let (input, user) = (world.foreign("in"), world.name("pod"));
    kafka.create_topic(&input, 1, &[])?;
    world.connect(mechanism, &world.name("operator"))?;
    let names =
        [("<app>", &*world.name("app")), ("<input>", &input), ("<output>", &sandbox.query_topic("good"))];
    world.broker.grant_documented(&user, "An app's ACLs", &names)?;
    let mut login = world.login(mechanism, &user, "app")?;
    login["connection"] = sandbox.name.clone().into();
    let pipeline = json!({"name": "events", "from": {"topic": input}, "attachable": true});
    let spec = json!({
        "applicationId": world.name("app"), "credentials": [login], "storage": {"ephemeral": true}, "pipelines": [pipeline],
    });
    sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec}))?;
    let _operator = sandbox.operator(FLAGS)?;
    for name in ["denied", "good"] {
        sandbox.create_query(&sandbox.query(APP, name, "true"))?;
    }
    sandbox.await_ready("streamquery", "good")?;

    kafka.produce(&input, [Record::new("key", "1")])?;
    kafka.await_records(&sandbox.query_topic("good"), 1)?;
    let parked = sandbox.await_reason("streamquery", "denied", "Ready", "DependencyUnavailable")?;
    let denied = sandbox.query_topic("denied");
    assert!(parked.text("/message").contains(&format!("Describe on topic {denied}")), "{}", parked.0);
    sandbox.await_ready("streamapp", APP)?;

    world.broker.grant_documented(&user, "An app's ACLs", &[("<output>", &denied)])?;
    sandbox.await_ready("streamquery", "denied")?;
    kafka.produce(&input, [Record::new("key", "2")])?;
    assert_eq!(kafka.await_records(&denied, 1)?[0].value_text(), "2");
    Ok(())
}
