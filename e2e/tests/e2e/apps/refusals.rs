//! What is wrong with an app is named, and nothing that runs is disturbed for it.

use anyhow::{Result, ensure};
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
};
use serde_json::json;
use weir_e2e::{eventually, load::records, process::output_of, sidecar::Launch, wait::PATIENCE};

use super::{APP, Counter};

fn hand_over(app: &Counter) -> Result<()> {
    let handover = json!({"to": app.sandbox.name, "prefixes": [format!("{}-", app.id())]});
    app.sandbox.apply_connection(&json!({"handovers": [handover]}))
}

#[test]
fn a_wrong_app_is_told_why_and_the_last_good_plan_keeps_running() -> Result<()> {
    let app = Counter::new("refusals", 1, &[])?;
    let mut long = app.manifest(&json!({}));
    long["metadata"]["name"] = "a".repeat(63).into();
    assert!(format!("{:#}", app.sandbox.apply(&long).unwrap_err()).contains("at most 52 characters"));

    let misspelt = json!({"pipelines": [app.pipeline(&json!([{"filter": "valeu > 0"}]))]});
    let names_the_field = || {
        app.sandbox.await_object("streamapp", APP, |now| {
            let ready = now.condition("Ready")?;
            ensure!(ready.text("/message").contains("spec.pipelines[0].steps[0].filter"), "{}", ready.0);
            Ok(())
        })
    };
    app.apply(&misspelt)?;
    names_the_field()?;
    assert_eq!(app.kafka().topics(app.id())?, [app.input.as_str()]);

    // A pod of an earlier app of this id is fenced before anything is granted.
    let earlier = app.kafka().transactional_writer(&format!("{}-0", app.id()), PATIENCE)?;
    earlier.begin()?;
    earlier.write(&app.input, records(1, 1))?;
    let absent = format!("{}-absent", app.id());
    app.apply(&json!({"pipelines": [{"name": "p", "from": {"topic": absent}, "to": {"topic": app.input}}]}))?;
    assert!(app.stopped_by("InputMissing")?.contains(&absent));
    assert!(app.kafka().describe(&absent)?.is_none());
    assert!(format!("{:#}", earlier.commit().unwrap_err()).contains("fenced"));

    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": APP}, "spec": {"ports": [{"port": 80}]}});
    app.sandbox.apply(&service)?;
    app.apply(&json!({}))?;
    assert!(app.stopped_by("NameTaken")?.contains("Service count"));
    assert_eq!(app.sandbox.get("service", APP)?["spec"]["ports"][0]["port"], 80);
    app.sandbox.delete("service", APP)?;
    app.settled()?;
    let engine = app.incarnation(0)?;

    let mut moved = app.manifest(&json!({}));
    moved["spec"]["pipelines"][0]["topology"] = "audit".into();
    assert!(format!("{:#}", app.sandbox.apply(&moved).unwrap_err()).contains("give it a new name too"));

    app.apply(&json!({"pod": {"containers": [{"name": "web", "imgae": "web"}]}}))?;
    assert!(app.stopped_by("ObjectRefused")?.contains("imgae"));
    app.apply(&misspelt)?;
    names_the_field()?;

    let mut twin = app.manifest(&json!({}));
    twin["metadata"]["name"] = "twin".into();
    app.sandbox.apply(&twin)?;
    app.sandbox.await_object("streamapp", "twin", |twin| {
        let ready = twin.condition("Ready")?;
        ensure!(
            ready.text("/message").contains("weir-control") && ready["reason"] != "CreatingTopics",
            "{}",
            ready.0
        );
        Ok(())
    })?;
    assert!(app.sandbox.find("statefulset", "twin")?.is_none());
    assert_eq!(app.incarnation(0)?, engine);
    app.counts_on()
}

#[test]
fn a_takeover_names_what_does_not_fit_and_then_keeps_the_offsets() -> Result<()> {
    let app = Counter::new("takeover", 2, &[])?;
    let (kafka, changelog) = (app.kafka(), app.changelog());
    kafka.produce(&app.input, records(10, 10).map(|record| record.on_partition(0)))?;
    let earlier: BaseConsumer = kafka
        .client_config()
        .set("group.id", app.id())
        .set("client.id", "earlier")
        .set("enable.auto.commit", "false")
        .create()?;
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&app.input, 0, Offset::Offset(7))?;
    earlier.commit(&offsets, CommitMode::Sync)?;
    earlier.subscribe(&[&app.input])?;

    eventually("the earlier application to join", || {
        earlier.poll(std::time::Duration::ZERO);
        ensure!(earlier.assignment()?.count() > 0, "it has not");
        Ok(())
    })?;

    app.apply(&json!({"replicas": 0}))?;
    assert!(app.stopped_by("GroupInUse")?.contains("earlier"));
    drop(earlier);
    assert!(app.stopped_by("OffsetsExist")?.contains("internalTopics.adopt"));

    app.edit(&json!({"internalTopics": {"adopt": true}}))?;
    assert!(app.stopped_by("OffsetsExist")?.contains("spec.handovers"));
    hand_over(&app)?;
    assert!(app.stopped_by("TakeoverRefused")?.contains(&format!("{changelog} does not exist")));
    kafka.create_topic(&changelog, 3, &[])?;
    let misfit = format!("{changelog} has 3 partitions, and the plan needs 2");
    eventually("the count to be named", || {
        ensure!(app.stopped_by("TakeoverRefused")?.contains(&misfit), "it is not");
        Ok(())
    })?;

    app.edit(&json!({"internalTopics": {"adopt": false}}))?;
    app.stopped_by("OffsetsExist")?;
    kafka.delete_topic(&changelog)?;
    let adopted = kafka.create_topic(&changelog, 2, &[])?.id;
    app.edit(&json!({"internalTopics": {"adopt": true}}))?;
    app.stopped_by("ScaledToZero")?;
    assert_eq!(kafka.topic(&changelog)?.id, adopted);
    assert_eq!(kafka.committed_offsets(app.id(), &app.input)?, [Some(7), Some(0)]);

    // Even without pods, the group has the member that keeps its offsets from expiring.
    eventually("the keeper to join", || {
        let clients = kafka.members(app.id())?;
        ensure!(clients == ["weir-group-keeper"], "the members are {clients:?}");
        Ok(())
    })
}

#[test]
fn an_app_that_ran_on_a_laptop_moves_into_pods_only_when_it_is_adopted() -> Result<()> {
    let (app, dir) = (Counter::new("laptop", 2, &[])?, tempfile::tempdir()?);
    let (mut manifest, file) = (app.manifest(&json!({})), dir.path().join("app.yaml"));
    manifest["apiVersion"] = "weir.dev/v1alpha1".into();
    std::fs::write(&file, manifest.to_string())?;
    let launch = || Launch::standalone(&file, app.kafka().bootstrap(), &dir.path().join("state"));
    let mut laptop = launch().start()?;
    laptop.await_ready()?;
    app.counts_on()?;
    laptop.stop()?;

    app.apply(&json!({}))?;
    assert!(app.stopped_by("TopicExists")?.contains("weir-control"));
    let mut adopting = app.manifest(&json!({"internalTopics": {"adopt": true}}));
    adopting["spec"]["pipelines"][0]["to"]["create"].take();
    app.sandbox.apply(&adopting)?;
    eventually("the refusal of the control topic", || {
        let message = app.stopped_by("TopicExists")?;
        ensure!(message.contains("weir-control") && message.contains("spec.handovers"), "{message}");
        Ok(())
    })?;
    hand_over(&app)?;
    app.settled()?;
    app.counts_on()?;

    let refusal = output_of(&mut launch().command()?).unwrap_err();
    assert!(format!("{refusal:#}").contains("an operator runs the application"), "{refusal:#}");
    app.counts_on()
}
