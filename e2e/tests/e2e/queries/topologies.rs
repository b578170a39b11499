//! Named topologies fail, pause, start over and go alone.

use std::thread;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{Kafka, Record, eventually, report::State, sidecar::Launch, unique};

use super::{APP, Host};

/// Sums the numbers of `<id>-in` into `<id>-<name>`.
fn sums(id: &str, name: &str, topology: Option<&str>) -> Value {
    let sum =
        json!({"aggregate": {"store": "sums", "initial": "0", "add": "acc + value", "valueFormat": "long"}});
    let to = json!({"topic": format!("{id}-{name}"), "valueFormat": "json", "create": {"partitions": 1}});
    let mut pipeline = json!({"name": name, "from": {"topic": format!("{id}-in"), "valueFormat": "json"}, "steps": [sum], "to": to});
    if let Some(topology) = topology {
        pipeline["topology"] = topology.into();
    }
    pipeline
}

fn last_value(kafka: &Kafka, topic: &str, count: usize) -> Result<String> {
    let records = kafka.await_records(topic, count)?;
    assert_eq!(records.len(), count);
    Ok(records[count - 1].value_text().into_owned())
}

#[test]
fn a_topology_that_hits_a_bad_record_or_loses_its_sink_leaves_the_others_running() -> Result<()> {
    let (kafka, id, dir) = (Kafka::shared(), unique("topologies"), tempfile::tempdir()?);
    let topic = |name: &str| format!("{id}-{name}");
    kafka.create_topic(&topic("in"), 1, &[])?;
    kafka.create_topic(&topic("lossy"), 1, &[])?;
    let [mut strict, mut lossy, steady] =
        ["strict", "lossy", "steady"].map(|name| sums(&id, name, Some(name)));
    strict["steps"][0]["aggregate"]["add"] = "acc + 6 / value".into();
    lossy["to"] = json!({"topic": topic("lossy")});
    let spec = json!({"pipelines": [strict, lossy, steady]});
    let app = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp", "metadata": {"name": id}, "spec": spec});
    let manifest = dir.path().join("app.yaml");
    std::fs::write(&manifest, app.to_string())?;
    let launch = Launch::standalone(&manifest, kafka.bootstrap(), &dir.path().join("state"));
    let mut sidecar = launch.start()?;
    let send = |value: &str| kafka.produce(&topic("in"), [Record::new("key", value)]);
    send("1")?;
    ["strict", "lossy", "steady"]
        .iter()
        .try_for_each(|name| kafka.await_records(&topic(name), 1).map(drop))?;

    kafka.delete_topic(&topic("lossy"))?;
    send("0")?;
    sidecar.await_task("strict__0_0", State::Halted)?;
    sidecar.await_task("lossy__0_0", State::Parked)?;
    send("2")?;
    assert_eq!(last_value(&kafka, &topic("steady"), 3)?, "3");
    let committed = |name: &str| kafka.committed_offsets(&format!("{id}__{name}"), &topic("in"));
    assert_eq!((committed("strict")?, committed("lossy")?), (vec![Some(1)], vec![Some(1)]));
    assert!(dir.path().join(format!("state/{id}/__steady__/0_0/stores/sums")).is_dir());
    let log = sidecar.log()?;
    assert!(
        !log.lines().any(|line| line.contains("topology=\"steady\"") && line.contains("starting over")),
        "{log}"
    );
    assert!(
        log.lines().any(|line| line.contains("topology=\"steady\"") && line.contains("initialised")),
        "{log}"
    );

    sidecar.kill()?;
    send("4")?;
    let _sidecar = launch.start()?;
    assert_eq!(last_value(&kafka, &topic("steady"), 4)?, "7");
    Ok(())
}

#[test]
fn a_topology_is_added_suspended_reset_and_removed_alone() -> Result<()> {
    let host = Host::start("named", 1, &json!({"deletionPolicy": "Delete"}))?;
    let (sandbox, kafka, id) = (&host.sandbox, host.kafka(), host.sandbox.name.as_str());
    let (main, audit, group) = (format!("{id}-main"), format!("{id}-audit"), format!("{id}__audit"));
    let settle = |spec: &Value| host.edit(spec).and_then(|()| sandbox.await_ready("streamapp", APP));
    let container = host.session()?.0;
    host.send(&["1"])?;
    kafka.await_consumed(id, &host.input)?;

    let app = settle(&json!({"pipelines": [sums(id, "main", None), sums(id, "audit", Some("audit"))]}))?;
    assert_eq!(app["status"]["tasks"]["running"], 2);
    host.send(&["2"])?;
    host.await_values(&audit, &["1", "3"])?;
    host.await_values(&main, &["2"])?;

    settle(&json!({"suspendedTopologies": ["audit"]}))?;
    host.send(&["3"])?;
    host.await_values(&main, &["2", "5"])?;
    assert_eq!(kafka.committed_offsets(&group, &host.input)?, [Some(2)]);

    let reset = json!({"sequence": 1, "state": "Clear", "topology": "audit"});
    let app = settle(&json!({"suspendedTopologies": null, "reset": reset}))?;
    assert_eq!(app["status"]["resetSequence"], 1);
    // The sequence has run, so it clears nothing in the topology that it did not cover.
    let app = settle(&json!({"reset": {"topology": null}}))?;
    assert_eq!(app["status"]["resetSequence"], 1);
    host.send(&["4"])?;
    host.await_values(&audit, &["1", "3", "1", "3", "6", "10"])?;
    host.await_values(&main, &["2", "5", "9"])?;

    settle(&json!({"pipelines": [sums(id, "main", None)]}))?;
    host.await_no_topic(&audit)?;
    host.await_no_topic(&group)?;
    eventually("the topology's offsets to go", || {
        ensure!(kafka.committed_offsets(&group, &host.input)? == [None]);
        Ok(())
    })?;
    host.send(&["5"])?;
    host.await_values(&main, &["2", "5", "9", "14"])?;
    assert_eq!(host.session()?.0, container);
    Ok(())
}

/// The app's consumers get a new share of memory each time, and so a new client.
#[test]
fn a_stream_stays_exact_while_topologies_come_and_go() -> Result<()> {
    let host = Host::start("shares", 1, &json!({}))?;
    let (id, copied) = (host.sandbox.name.as_str(), format!("{}-copy", host.sandbox.name));
    let copy = json!({"name": "copy", "from": {"topic": host.input}, "to": {"topic": copied, "create": {}}});
    let settle = |pipelines: Value| {
        host.edit(&json!({"pipelines": pipelines}))?;
        host.sandbox.await_ready("streamapp", APP).map(drop)
    };
    settle(json!([copy]))?;

    let (kafka, input) = (host.kafka(), &host.input);
    let sent = thread::scope(|scope| {
        let edits = scope.spawn(|| {
            settle(json!([copy, sums(id, "one", Some("one"))]))?;
            settle(json!([copy, sums(id, "one", Some("one")), sums(id, "two", Some("two"))]))?;
            settle(json!([copy]))
        });
        let mut sent = 0;
        while !edits.is_finished() {
            kafka.produce(input, (sent..sent + 100).map(|number| Record::new("key", number.to_string())))?;
            sent += 100;
        }
        edits.join().expect("the edits do not panic").map(|()| sent)
    })?;

    let records = kafka.await_records(&copied, sent)?;
    assert!(records.iter().map(Record::value_text).eq((0..sent).map(|number| number.to_string())));
    Ok(())
}
