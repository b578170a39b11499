//! Tests that need a broker of their own, or Java's clients.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weir_e2e::{Record, broker::Broker, eventually, java::with_kafka_jars, process::Process, repository};

use super::scene::{Scene, TOPIC, assert_says, deletable};

#[test]
fn stale_java_clients_are_named_and_only_the_topic_without_records_goes_by_itself() -> Result<()> {
    let scene = Scene::new("story")?;
    scene.configure(json!({"reaper": {"grace": "2s"}}))?;
    let _operator = scene.start()?;
    let managed = scene.filled("managed", deletable())?;
    let foreign = scene.kafka.create_topic(&scene.topic("foreign"), 1, &[])?.id;
    scene.fill("foreign")?;
    scene.many(200)?.iter().try_for_each(|name| scene.delete(TOPIC, name))?;
    scene.await_topics(2)?;

    let temporary = tempfile::tempdir()?;
    let mut java = with_kafka_jars(temporary.path())?;
    java.arg(repository().join("e2e/twin/StaleClients.java"));
    java.args([scene.kafka.bootstrap(), &scene.topic("group"), &scene.topic("q17"), &scene.topic("q42")]);
    let mut clients = Process::spawn("stale-clients", &mut java)?;
    let written = scene.orphan("q17", "Resurrected", "HasRecords")?;
    assert_says(written.text("/message"), "producer id");
    let read = scene.orphan("q42", "Resurrected", "InUse")?;
    assert_says(read.text("/message"), "client \"stale-consumer\" on host /");
    assert_says(read.text("/message"), &scene.topic("group"));
    scene.topics_stay(4)?;

    clients.kill()?;
    scene.await_topics(3).and(scene.topics_stay(3))?;
    scene.configure(json!({"reaper": {"delete": [written["topicId"]]}}))?;
    scene.await_topics(2)?;
    scene.ensure_intact("managed", &managed).and(scene.ensure_intact("foreign", &foreign))
}

#[test]
fn a_cluster_that_forbids_deletion_lets_the_resource_go_and_warns() -> Result<()> {
    let broker = Broker::start(&["delete.topic.enable=false"])?;
    let scene = Scene::on("forbidden", broker.kafka())?;
    let _operator = scene.start()?;
    let id = scene.filled("a", deletable())?;
    scene.remove("a").and(scene.orphan("a", "Released", "DeletionDisabled"))?;
    assert_says(&scene.connection_event("DeletionDisabled")?, "forbids deletion");
    scene.ensure_intact("a", &id)
}

/// The bytes in a partition's segments, including those that wait to be removed.
fn segment_bytes(dir: &Path) -> Result<u64> {
    let segments =
        fs::read_dir(dir)?.flatten().filter(|file| file.file_name().to_string_lossy().contains(".log"));
    Ok(segments.filter_map(|file| Some(file.metadata().ok()?.len())).sum())
}

#[test]
fn status_names_the_brokers_settings_and_the_forecast_bounds_the_real_peak() -> Result<()> {
    let settings = [
        "log.retention.hours=5",
        "log.retention.minutes=90",
        "log.roll.hours=1",
        "log.retention.check.interval.ms=500",
    ];
    let broker = Broker::start(&settings)?;
    let scene = Scene::on("forecast", broker.kafka())?;
    let _operator = scene.operator(&["--topic-resync=4s"])?;
    let config = json!({"file.delete.delay.ms": 500});
    scene
        .declare("by-time", json!({"retention": {"time": "6s"}, "roll": {"time": "2s"}, "config": config}))?;
    scene.declare(
        "by-size",
        json!({"retention": {"size": "3Mi"}, "roll": {"size": "1Mi"}, "config": config}),
    )?;
    scene.ready("by-time")?;
    let status = scene.await_ready(TOPIC, "by-size")?["status"].clone();
    assert_eq!(
        status["retention"]["time"],
        json!({"value": "1h30m", "source": "broker log.retention.minutes"})
    );
    assert_eq!(status["retention"]["size"], json!({"value": "3Mi", "source": "topic retention.bytes"}));
    assert_eq!(status["roll"]["time"], json!({"value": "1h", "source": "broker log.roll.hours"}));
    assert_eq!(status["forecast"]["outlivesRetentionBy"], "1h500ms");

    // 400 kB a second to each, in bytes that no codec shrinks.
    let (writer, started) = (scene.kafka.writer()?, Instant::now());
    let mut peaks = [("by-time", 0), ("by-size", 0)];
    for tick in 0..1_000 {
        std::thread::sleep((Duration::from_millis(20) * tick).saturating_sub(started.elapsed()));
        for (name, peak) in &mut peaks {
            writer.send(
                &scene.topic(name),
                &Record::new("key", Vec::from_iter((0..8_000).map(|_| fastrand::u8(..)))),
            )?;
            *peak = segment_bytes(&broker.log_dir(1).join(scene.topic(name) + "-0"))?.max(*peak);
        }
    }
    for (name, peak) in peaks {
        let status = scene.get(TOPIC, name)?["status"].clone();
        let forecast =
            status["forecast"]["peakBytes"].as_u64().with_context(|| format!("no forecast in {status}"))?;
        eprintln!("{name}: forecast {forecast}, real peak {peak}");
        assert!((peak..=peak * 3 / 2).contains(&forecast), "{name} peaked at {peak}: {status}");
    }
    writer.flush()?;
    eventually("bytesOnDisk", || {
        let shown = scene.get(TOPIC, "by-size")?["status"]["bytesOnDisk"].as_u64().unwrap_or(0);
        let real = segment_bytes(&broker.log_dir(1).join(scene.topic("by-size") + "-0"))?;
        ensure!(shown.abs_diff(real) <= real / 10, "it is {shown}, and the files hold {real}");
        Ok(())
    })
}
