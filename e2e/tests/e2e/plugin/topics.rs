//! `orphans` and `import`.

use std::{process::Command, thread};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    cluster::{Sandbox, run},
    eventually,
};

use super::{Plugin, says};

/// More than a connection's status lists.
const ORPHANS: usize = 53;

/// As much of Strimzi's definition as it takes to serve the kind.
const STRIMZI_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kafkatopics.kafka.strimzi.io}
spec:
  group: kafka.strimzi.io
  scope: Namespaced
  names: {kind: KafkaTopic, plural: kafkatopics}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

const STRIMZI_TOPICS: &str = "
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaTopic
metadata: {name: 'on', labels: {strimzi.io/cluster: main}}
spec: {topicName: $NAME-strimzi, partitions: 2, replicas: 1, config: {retention.ms: 7200000}}
---
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaTopic
metadata: {name: elsewhere, labels: {strimzi.io/cluster: other}}
";

#[test]
fn imported_topics_are_adopted_as_they_are() -> Result<()> {
    let sandbox = Sandbox::new("import")?;
    let (plugin, kafka) = (Plugin::new(&sandbox.name)?, &sandbox.kafka);
    run(Command::new("kubectl").args(["apply", "-f", "-"]), STRIMZI_CRD)?;
    let config = [
        ("retention.ms", "9223372036854775807"),
        ("segment.bytes", "2097152"),
        ("cleanup.policy", "compact,delete"),
    ];
    let topics =
        [("Orders_v1", &config[..]), ("strimzi", &[("retention.ms", "7200000")]), ("s-changelog", &[])];
    let name = |topic: &str| format!("{}-{topic}", sandbox.name);
    topics.iter().try_for_each(|(topic, config)| kafka.create_topic(&name(topic), 2, config).map(drop))?;
    let state = |topic: &str| anyhow::Ok((kafka.topic(&name(topic))?.id, kafka.configs(&name(topic))?));
    let before = (state("Orders_v1")?, state("strimzi")?);
    let _release = sandbox.install_chart(&json!({}))?;
    sandbox.await_ready("kafkaconnection", &sandbox.name)?;
    let apply = |yaml: &str| {
        run(Command::new("kubectl").args(["apply", "-n", &sandbox.name, "-f", "-"]), &plugin.fill(yaml))
    };

    eventually("Strimzi's kind to be served", || apply(STRIMZI_TOPICS))?;
    eventually("its discovery", || plugin.fails("import -c $NAME --strimzi", "", "several Kafka clusters"))?;
    let converted = plugin.run("import -c $NAME --strimzi -l strimzi.io/cluster=main", "")?.exits(0)?;
    says(&converted.err, &["strimzi.io/managed=false"])?;
    let from_file: Value = serde_json::from_str(
        &plugin.run("import -c $NAME -f - $NAME-strimzi -o json", STRIMZI_TOPICS)?.exits(0)?.out,
    )?;
    assert_eq!(from_file["items"][0]["spec"], serde_saphyr::from_str::<Value>(&converted.out)?["spec"]);
    apply(&converted.out)?;
    sandbox.await_ready("managedtopic", "on")?;

    plugin.fails("import -c $NAME $NAME-typo", "", "Kafka has no topic $NAME-typo")?;
    let imported = plugin.run("import -c $NAME --match $NAME-.*", "")?.exits(0)?;
    says(
        &imported.err,
        &["skipped $NAME-s-changelog", "skipped $NAME-strimzi: it has the ManagedTopic $NAME/on"],
    )?;
    says(
        &imported.out,
        &[
            "topicName: $NAME-Orders_v1",
            "partitions: 2",
            "size: 2Mi",
            "compact,delete",
            "deletionPolicy: Retain",
        ],
    )?;
    apply(&imported.out)?;
    let resources = sandbox.list("managedtopic")?;
    assert_eq!(resources.len(), 2);
    resources
        .iter()
        .try_for_each(|resource| sandbox.await_ready("managedtopic", resource.name()).map(drop))?;
    assert_eq!((state("Orders_v1")?, state("strimzi")?), before);
    ensure!(kafka.describe(&name("typo"))?.is_none());
    Ok(())
}

#[test]
fn orphans_are_listed_kept_deleted_and_let_past_the_breaker() -> Result<()> {
    let sandbox = Sandbox::new("orphans")?;
    let (plugin, kafka) = (Plugin::new(&sandbox.name)?, &sandbox.kafka);
    let name = |number: usize| format!("{}-{number}", sandbox.name);
    thread::scope(|scope| {
        let create = |number| scope.spawn(move || kafka.create_topic(&name(number), 1, &[]).map(drop));
        Vec::from_iter((0..ORPHANS).map(create)).into_iter().try_for_each(|creation| creation.join().unwrap())
    })?;
    let unmanaged = json!({"match": [plugin.fill("$NAME-.*")], "idleFor": "1s"});
    sandbox.apply_connection(
        &json!({"reaper": {"interval": "2s", "deletesPerMinute": 1000, "unmanaged": unmanaged}}),
    )?;
    let _release = sandbox.install_chart(&json!({}))?;
    let await_reaper = |field: &str, count: usize| {
        sandbox.await_object("kafkaconnection", &sandbox.name, |connection| {
            let reaper = &connection["status"]["reaper"];
            ensure!(
                reaper.pointer(field) == Some(&json!(count)),
                "it has {} and {} pending",
                reaper["counts"],
                reaper["pending"]
            );
            Ok(())
        })
    };
    let await_topics = |count: usize| {
        eventually("the deletions", || {
            let topics = kafka.topics(&sandbox.name)?;
            ensure!(topics.len() == count, "there are {topics:?}");
            Ok(topics)
        })
    };

    await_reaper("/counts/Unmanaged", ORPHANS)?;
    assert_eq!(plugin.json("orphans -c $NAME")?["orphans"].as_array().map(Vec::len), Some(ORPHANS));
    let id = kafka.topic(&name(1))?.id;
    says(
        &plugin.text("orphans list -c $NAME")?,
        &[&format!("$NAME-1 {id} Unmanaged ReportOnly"), "and 52 more: it is idle"],
    )?;
    assert_eq!(plugin.await_completions("orphans -c $NAME delete ")?.len(), 51);
    plugin.fails("orphans -c $NAME confirm --yes", "", "is not open")?;

    plugin.fails(
        "orphans -c $NAME delete $NAME-0 $NAME-typo --yes",
        "",
        "$NAME-typo is not a listed orphan",
    )?;
    plugin.fails("orphans -c $NAME delete $NAME-0", "no\n", "nothing was changed")?;
    ensure!(sandbox.get("kafkaconnection", &sandbox.name)?["spec"]["reaper"]["delete"].is_null());
    plugin.run(&format!("orphans -c $NAME delete -- $NAME-0 {id}"), "yes\n")?.exits(0)?;
    await_topics(ORPHANS - 2)?;

    plugin.text("orphans -c $NAME keep $NAME-2 $NAME-3")?;
    await_reaper("/counts/Unmanaged", ORPHANS - 4)?;
    sandbox.patch(
        "kafkaconnection",
        &sandbox.name,
        &json!({"spec": {"reaper": {"unmanaged": {"mode": "Delete"}}}}),
    )?;
    await_reaper("/pending", ORPHANS - 4)?;
    eventually("the breaker in status", || {
        says(&plugin.text("status")?, &["kafkaconnection $NAME: BreakerOpen"])
    })?;
    plugin.fails("orphans -c $NAME confirm", "", "lets the reaper delete 49 topics")?;
    says(&plugin.text("orphans -c $NAME confirm --yes")?, &["is closed"])?;
    assert_eq!(await_topics(2)?, [name(2), name(3)]);

    plugin.text("orphans -c $NAME keep --undo $NAME-3 --yes")?;
    assert_eq!(await_topics(1)?, [name(2)]);
    Ok(())
}

#[test]
fn diff_shows_a_retention_that_is_shorter_than_the_one_in_force() -> Result<()> {
    let sandbox = Sandbox::new("diff-drops")?;
    let (plugin, operator) = (Plugin::new(&sandbox.name)?, sandbox.operator(&[])?);
    let topic = format!("{}-orders", sandbox.name);
    sandbox.kafka.create_topic(&topic, 1, &[("retention.ms", "2592000000")])?;
    sandbox.await_ready("kafkaconnection", &sandbox.name)?;
    let diff = |time: &str| {
        let spec =
            json!({"connection": "$NAME", "topicName": topic, "adopt": true, "retention": {"time": time}});
        let manifest = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "ManagedTopic", "metadata": {"name": "a"}, "spec": spec});
        plugin.run(
            &format!("diff -f - --operator-address {}", operator.inspect_address()),
            &manifest.to_string(),
        )
    };
    says(
        &diff("1h")?.exits(1)?.out,
        &["! topic $NAME-orders drops records: retention.ms goes from 30d to 1h"],
    )?;
    says(&diff("60d")?.exits(0)?.out, &["No records are dropped"])?;
    sandbox.kafka.delete_topic(&topic)
}
