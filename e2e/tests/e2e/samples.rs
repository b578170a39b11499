//! The samples of the stored formats; e2e/samples/README.md says what they are.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use weir_e2e::{
    Kafka, Record,
    cluster::{Sandbox, image},
    eventually, files_under, repository, wait_until,
};

const APP: &str = "sample";

fn read_lines(file: &Path) -> Result<Vec<Value>> {
    Ok(fs::read_to_string(file)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

#[test]
fn the_api_server_still_takes_the_resources_of_every_release() -> Result<()> {
    let sandbox = Sandbox::without_connection("released", Kafka::shared())?;
    let mut kinds = std::collections::BTreeSet::new();
    for file in files_under("e2e/samples", "jsonl")?.iter().filter(|file| file.ends_with("objects.jsonl")) {
        for mut object in read_lines(file)? {
            object["metadata"] = json!({"name": sandbox.name});
            sandbox.dry_run(&object).with_context(|| file.display().to_string())?;
            kinds.insert(object["kind"].to_string());
        }
    }
    ensure!(kinds.len() == 4, "the samples have only {kinds:?}");
    Ok(())
}

fn save(name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
    let dir = repository().join("target/sample");
    fs::create_dir_all(&dir)?;
    Ok(fs::write(dir.join(name), bytes)?)
}

fn save_lines(name: &str, lines: impl IntoIterator<Item = Value>) -> Result<()> {
    save(name, lines.into_iter().map(|line| format!("{line}\n")).collect::<String>())
}

/// For the topics whose keys are text and whose values are JSON.
fn readable(topic: &str, record: &Record) -> Result<Value> {
    let value: Option<Value> = record.value.as_deref().map(serde_json::from_slice).transpose()?;
    Ok(json!({"topic": topic, "key": record.key_text(), "value": value}))
}

fn binary(topic: &str, record: &Record) -> Result<Value> {
    let text = |bytes: &Option<Vec<u8>>| bytes.as_ref().map(|bytes| STANDARD.encode(bytes));
    let headers: Vec<_> = record.headers.iter().map(|(name, value)| (name, text(value))).collect();
    let (key, value) = (text(&record.key), text(&record.value));
    Ok(json!({"topic": topic, "timestamp": record.timestamp, "key": key, "value": value, "headers": headers}))
}

fn dump(sandbox: &Sandbox, endings: &[&str], line: fn(&str, &Record) -> Result<Value>) -> Result<Vec<Value>> {
    let mut lines = Vec::new();
    for topic in sandbox.kafka.topics(&sandbox.name)? {
        if endings.iter().any(|ending| topic.ends_with(ending)) {
            lines.extend(sandbox.kafka.read_settled(&topic)?.iter().map(|record| line(&topic, record)));
        }
    }
    lines.into_iter().collect()
}

/// The global table is filled before any event comes, since nothing aligns the two.
fn run_app(sandbox: &Sandbox, scenario: &Path) -> Result<()> {
    let manifests = fs::read_to_string(scenario.join("manifests.yaml"))?;
    let manifests = manifests.replace("localhost/weir/python:dev", &image("python"));
    // An edit and a reset leave the orders of a drain, a scan and a replay in the control topic.
    let earlier =
        manifests.replace("string(value.cents)", "string(-value.cents)").replace("count \"", "n \"");
    for manifests in [earlier, manifests] {
        sandbox.apply_yaml(&manifests)?;
        sandbox.await_ready("streamapp", APP)?;
    }
    let reset = json!({"sequence": 1, "state": "Recompute", "stores": ["counts"]});
    sandbox.patch("streamapp", APP, &json!({"spec": {"reset": reset}}))?;
    sandbox.await_event(APP, "ResetDone")?;
    sandbox.await_ready("streamapp", APP)?;
    sandbox.await_queries(1)?;

    let pod = sandbox.pod(&format!("{APP}-0"))?;
    let restored = || {
        let metrics = pod.http("/metrics")?;
        anyhow::Ok(
            metrics.lines().find(|line| line.starts_with("weir_restored_records_total ")).map(str::to_owned),
        )
    };
    let minute = jiff::Timestamp::now().as_second() / 60 * 60 - 600;
    for line in read_lines(&scenario.join("before.jsonl"))? {
        let text = |field: &str| line[field].as_str().map_or(line[field].to_string(), str::to_owned);
        let (topic, at) =
            (format!("{}-{}", sandbox.name, text("topic")), line["at"].as_i64().context("no at")?);
        let before = restored()?;
        sandbox.kafka.produce(&topic, [Record::new(text("key"), text("value")).at((minute + at) * 1000)])?;
        if line["topic"] == "users" || line["topic"] == "cards" {
            wait_until("the global table", || Ok(restored()? != before))?;
        } else {
            sandbox.kafka.await_consumed(&sandbox.name, &topic)?;
        }
    }
    sandbox.kafka.await_consumed(&format!("{}__audit", sandbox.name), &format!("{}-events", sandbox.name))
}

fn save_objects(sandbox: &Sandbox) -> Result<()> {
    let mut objects = vec![sandbox.get("kafkaconnection", &sandbox.name)?];
    for kind in ["streamapp", "streamquery", "managedtopic"] {
        objects.extend(sandbox.list(kind)?);
    }
    let without_bookkeeping = objects.into_iter().map(|mut object| {
        object.0["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("managedFields"));
        object.0
    });
    save_lines("objects.jsonl", without_bookkeeping)
}

fn save_volume(sandbox: &Sandbox) -> Result<()> {
    let pod = sandbox.pod(&format!("{APP}-0"))?;
    let (node, volume) = (pod.node(), pod.volume_path()?);
    sandbox.patch("streamapp", APP, &json!({"spec": {"suspend": true}}))?;
    sandbox.await_gone("pod", pod.name())?;
    let pack = "tar -C \"$0\" --owner=0 --group=0 --numeric-owner --exclude='LOG*' -cz . | base64 -w0";
    save("state.tar.gz", STANDARD.decode(node.run(&["sh", "-c", pack, &volume])?.trim())?)
}

#[test]
#[ignore = "soak"]
fn record() -> Result<()> {
    let scenario = repository().join("e2e/samples").join(env!("CARGO_PKG_VERSION"));
    let sandbox = Sandbox::new("sample")?;
    let mut operator = sandbox.operator(&[])?;
    run_app(&sandbox, &scenario)?;
    save_objects(&sandbox)?;
    save_volume(&sandbox)?;
    save_lines("topics.jsonl", dump(&sandbox, &["-changelog", "-users", "-cards", "-events"], binary)?)?;

    // Deleting them leaves the query's tombstone and the offsets in the control topics.
    for (kind, name) in [("streamquery", "tiny"), ("streamapp", APP)] {
        sandbox.delete(kind, name)?;
        sandbox.await_gone(kind, name)?;
    }
    save_lines("control.jsonl", dump(&sandbox, &["-weir-control"], readable)?)?;

    // The ledger gets deletions, and then an open breaker, from a status that is ahead of it.
    sandbox.apply_connection(&json!({"reaper": {"grace": "1s"}}))?;
    wait_until("a deletion", || Ok(sandbox.kafka.describe(&format!("{}-tiny", sandbox.name))?.is_none()))?;
    operator.process.stop()?;
    let ahead = json!({"status": {"reaper": {"ledger": {"offset": i32::MAX}}}});
    sandbox.patch("kafkaconnection", &format!("{}/status", sandbox.name), &ahead)?;
    let _operator = sandbox.operator(&[])?;
    eventually("the breaker's record", || {
        let mut records = sandbox.kafka.read("_weir-topics")?;
        records.retain(|record| record.key_text().ends_with(&sandbox.name));
        ensure!(records.iter().any(|record| record.key_text().contains("/breaker/")), "there is none");
        let lines = records.iter().map(|record| readable("_weir-topics", record));
        save_lines("ledger.jsonl", lines.collect::<Result<Vec<_>>>()?)
    })
}
