//! What one namespace's app may do to what is not its own.

use anyhow::{Result, ensure};
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
};
use serde_json::{Value, json};
use weir_e2e::{check::await_exact_counts, cluster::Sandbox, eventually, load::records};

const KIND: &str = "streamapp";
const APP: &str = "app";

fn named(sandbox: &Sandbox, suffix: &str) -> String {
    format!("{}-{suffix}", sandbox.name)
}

/// An app without pods that counts `input`, with these fields in its spec.
fn apply(sandbox: &Sandbox, (input, output): (&str, &str), fields: &Value) -> Result<()> {
    let steps = json!([{"count": {"store": "counts"}}]);
    let pipeline =
        json!({"name": "count", "from": {"topic": input}, "steps": steps, "to": {"topic": output}});
    let mut spec = json!({"applicationId": sandbox.name, "replicas": 0, "pipelines": [pipeline]});
    for (field, value) in fields.as_object().into_iter().flatten() {
        spec[field] = value.clone();
    }
    sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec}))
}

fn stopped_by(sandbox: &Sandbox, reason: &str) -> Result<String> {
    Ok(sandbox.await_reason(KIND, APP, "Ready", reason)?.text("/message").to_owned())
}

/// An input with ten records, and an output.
fn topics(sandbox: &Sandbox) -> Result<(String, String)> {
    let (input, output) = (named(sandbox, "in"), named(sandbox, "out"));
    for topic in [&input, &output] {
        sandbox.kafka.create_topic(topic, 1, &[])?;
    }
    sandbox.kafka.produce(&input, records(10, 10))?;
    Ok((input, output))
}

fn remove(sandbox: &Sandbox) -> Result<()> {
    sandbox.delete(KIND, APP)?;
    sandbox.await_gone(KIND, APP)
}

fn clear() -> Value {
    json!({"spec": {"reset": {"sequence": 1, "state": "Clear", "to": {"position": "latest"}}}})
}

#[test]
fn an_idle_group_of_somebody_else_is_neither_reset_nor_deleted() -> Result<()> {
    let sandbox = Sandbox::new("idle-group")?;
    let ((input, output), kafka) = (topics(&sandbox)?, &sandbox.kafka);
    let reader: BaseConsumer = kafka.client_config().set("group.id", &sandbox.name).create()?;
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&input, 0, Offset::Offset(7))?;
    eventually("the commit", || Ok(reader.commit(&offsets, CommitMode::Sync)?))?;
    drop(reader);
    let _operator = sandbox.operator(&[])?;

    apply(&sandbox, (&input, &output), &json!({"deletionPolicy": "Delete"}))?;
    stopped_by(&sandbox, "OffsetsExist")?;
    sandbox.patch(KIND, APP, &clear())?;
    stopped_by(&sandbox, "OffsetsExist")?;
    sandbox.patch(KIND, APP, &json!({"spec": {"internalTopics": {"adopt": true}}}))?;
    assert!(stopped_by(&sandbox, "OffsetsExist")?.contains("spec.handovers"));
    remove(&sandbox)?;
    assert_eq!(kafka.committed_offsets(&sandbox.name, &input)?, [Some(7)]);
    Ok(())
}

#[test]
fn another_namespace_can_neither_write_an_apps_topics_nor_adopt_it() -> Result<()> {
    let (owner, other) = (Sandbox::new("owner")?, Sandbox::new("other")?);
    let ((input, output), kafka) = (topics(&owner)?, &owner.kafka);
    let _operators = (owner.operator(&[])?, other.operator(&[])?);
    apply(&owner, (&input, &output), &json!({}))?;
    stopped_by(&owner, "ScaledToZero")?;

    let (control, changelog) = (named(&owner, "weir-control"), named(&owner, "counts-changelog"));
    for sink in [&*control, &changelog, &named(&owner, "later-changelog"), "_weir-topics"] {
        apply(&other, (&input, sink), &json!({}))?;
        assert!(stopped_by(&other, "AccessNotAllowed")?.contains(sink));
    }
    remove(&other)?;

    remove(&owner)?;
    eventually("the topics to be given up", || {
        ensure!(owner.list("managedtopic")?.is_empty(), "some resource is left");
        Ok(())
    })?;
    let written = kafka.read(&control)?.len();
    apply(
        &other,
        (&input, &output),
        &json!({"applicationId": owner.name, "internalTopics": {"adopt": true}}),
    )?;
    other.await_object(KIND, APP, |app| {
        let ready = app.condition("Ready")?;
        ensure!(ready.text("/message").contains("spec.handovers"), "it says {}", ready.0);
        Ok(())
    })?;
    assert_eq!(kafka.read(&control)?.len(), written);
    Ok(())
}

#[test]
fn an_app_runs_only_while_its_namespace_may_read_and_write_its_topics() -> Result<()> {
    let sandbox = Sandbox::new("confined")?;
    let ((input, output), kafka, id) = (topics(&sandbox)?, &sandbox.kafka, named(&sandbox, "app"));
    let allow = |reads: &[&str], writes: &[&str]| {
        let rule =
            json!({"name": sandbox.name, "prefixes": [format!("{id}-")], "reads": reads, "writes": writes});
        sandbox.apply_connection(&json!({"namespaces": [rule]}))
    };
    let refused = |what: String| {
        eventually(&what, || {
            let message = stopped_by(&sandbox, "AccessNotAllowed")?;
            ensure!(message.contains(&what), "it says {message}");
            Ok(())
        })
    };
    allow(&[], &[])?;
    let _operator = sandbox.operator(&[])?;
    apply(&sandbox, (&input, &output), &json!({"applicationId": id, "replicas": 1}))?;
    refused(format!("may not read {input}"))?;
    allow(&[&input], &[])?;
    refused(format!("may not write {output}"))?;
    assert!(sandbox.find("statefulset", APP)?.is_none());

    allow(&[&input], &[&output])?;
    sandbox.await_ready(KIND, APP)?;
    await_exact_counts(kafka, &id, &input, &output)?;

    allow(&[], &[&output])?;
    refused("the tasks are stopped".to_owned())?;
    kafka.produce(&input, records(10, 10))?;
    eventually("the pod to drop its task", || {
        let tasks = sandbox.pod("app-0")?.report()?.tasks;
        ensure!(tasks.iter().all(|task| task.state != weir_e2e::report::State::Running), "it runs on");
        Ok(())
    })?;
    assert_eq!(kafka.committed_offsets(&id, &input)?, [Some(10)]);

    allow(&[&input], &[&output])?;
    await_exact_counts(kafka, &id, &input, &output).map(drop)
}
