//! What a sidecar says about itself.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{Record, eventually, holds_for, sidecar::Sidecar};

use super::app::{A_WHILE, App};

/// The second task's entry, once it has committed `records` and has nothing left to do.
fn idle_task(sidecar: &Sidecar, records: usize) -> Result<Value> {
    eventually("task 0_1 to be idle", || {
        let task = sidecar.get("/v1/tasks")?.json::<Value>()?["tasks"][1].take();
        let input = &task["topicPartitions"][0];
        let idle = input["committedOffset"] == records
            && input["endOffset"] == records
            && task["idleSince"].is_i64();
        ensure!(idle, "it reads {task}");
        Ok(task)
    })
}

#[test]
fn each_task_reports_its_id_its_offsets_and_when_it_fell_idle() -> Result<()> {
    let app = App::count(2)?;
    let three = || app.kafka.produce(&app.input, vec![Record::new("x", "").on_partition(1); 3]);
    three()?;
    let mut sidecar = app.start()?;
    let names: Vec<_> = sidecar.await_ready()?.tasks.into_iter().map(|task| task.name).collect();
    assert_eq!(names, ["0_0", "0_1"]);

    let task = idle_task(&sidecar, 3)?;
    assert_eq!(task["id"], json!({"subtopology": 0, "partition": 1}));
    assert_eq!(task["state"], "Running");
    assert_eq!(
        task["topicPartitions"],
        json!([{"topic": app.input, "partition": 1, "committedOffset": 3, "endOffset": 3}])
    );
    holds_for(A_WHILE, "the start of the idling", || {
        ensure!(idle_task(&sidecar, 3)?["idleSince"] == task["idleSince"], "it moved");
        Ok(())
    })?;

    three()?;
    assert!(idle_task(&sidecar, 6)?["idleSince"].as_i64() > task["idleSince"].as_i64());
    assert!(sidecar.probe("/healthz")? && sidecar.probe("/readyz")?);
    let metrics = sidecar.get("/metrics")?.text()?;
    metrics.lines().find(|line| line.contains(r#"task="0_1""#)).context("no metric names the task").map(drop)
}

#[test]
fn a_suspended_run_has_no_tasks_and_goes_on_where_it_stopped() -> Result<()> {
    let mut app = App::count(2)?;
    app.send(100, 10)?;
    app.catch_up()?;

    app.spec["suspend"] = true.into();
    app.send(100, 10)?;
    let mut sidecar = app.start()?;
    let tasks =
        sidecar.await_report("it to be ready", |report| report.ready.then_some(report.tasks.len()))?;
    assert_eq!(tasks, 0);
    app.ensure_silent(|| app.ensure_counts_so_far(100))?;
    sidecar.stop()?;

    app.spec["suspend"] = false.into();
    let _sidecar = app.start()?;
    app.await_exact_counts().map(drop)
}

#[test]
fn a_run_makes_only_the_topics_that_it_needs_as_kafka_streams_would() -> Result<()> {
    let app = App::count(3)?;
    app.catch_up()?;
    assert_eq!(app.kafka.topics(&app.id)?, [&*app.input, &app.output, &app.changelog, &app.control_topic()]);
    assert_eq!(app.kafka.topic(&app.changelog)?.partitions, 3);
    for topic in [&app.changelog, &app.control_topic()] {
        assert_eq!(app.kafka.configs(topic)?["cleanup.policy"], "compact");
    }
    Ok(())
}
