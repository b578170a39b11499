//! Every stateful step gives what an uninterrupted run gives, across a kill and a lost volume.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use rstest::rstest;
use serde_json::{Value, json};
use weir_e2e::{Record, binary};

use super::{App, minutes_ago};

const RECORDS_PER_PHASE: i64 = 80;

/// What the step is tested beside.
#[derive(Clone, Copy, PartialEq)]
enum Other {
    Nothing,
    Stream,
    Table,
    GlobalTable,
}

const PLAIN: &str = "map: {value: '[value]'}";
const TABLE: &str = "toStream: {}, map: {value: '[value]'}";
const WINDOWED: &str = "toStream: {}, map: {key: key, value: '[window.start, window.end, value]'}";

#[rstest]
#[case::count("count: {store: s}", TABLE)]
#[case::count_by_another_key(
    "filter: value != null, groupBy: {key: string(value % 3)}, count: {store: s}",
    TABLE
)]
#[case::reduce("reduce: {store: s, add: acc + value}", TABLE)]
#[case::aggregate("aggregate: {store: s, initial: '[]', add: 'acc + [value]'}", TABLE)]
#[case::time_to_live("count: {store: s, ttl: 8s}", TABLE)]
#[case::dedupe("dedupe: {store: s, within: 6s}", PLAIN)]
#[case::regrouped_table(
    "table: {store: t}, groupBy: {key: string(value % 3)}, reduce: {store: s, add: acc + value, subtract: acc - value}",
    TABLE
)]
#[case::tumbling("count: {store: s, window: {tumbling: {size: 9s}, grace: 1s}}", WINDOWED)]
#[case::hopping("count: {store: s, window: {grace: 0s, hopping: {size: 9s, advance: 3s}}}", WINDOWED)]
#[case::sliding("count: {store: s, window: {sliding: {size: 5s}, grace: 1s}}", WINDOWED)]
#[case::session("count: {store: s, window: {session: {gap: 3s}, grace: 1s}}", WINDOWED)]
#[case::final_windows("count: {store: s, emit: Final, window: {tumbling: {size: 9s}, grace: 1s}}", WINDOWED)]
#[case::final_sessions("count: {store: s, emit: Final, window: {grace: 0s, session: {gap: 3s}}}", WINDOWED)]
fn a_step_is_unchanged_by_a_kill_and_a_lost_volume(#[case] steps: &str, #[case] finish: &str) -> Result<()> {
    survives(&format!("{steps}, {finish}"), Other::Nothing)
}

#[rstest]
#[case::stream_table("join: {table: other, type: Left, value: '[left, right]'}", Other::Table)]
#[case::stream_global_table("join: {table: other, lookup: key, value: '[left, right]'}", Other::GlobalTable)]
#[case::table_table(
    "table: {store: t}, join: {table: other, type: Outer, value: '[left, right]'}",
    Other::Table
)]
#[case::stream_stream(
    "join: {stream: other, type: Outer, store: s, within: {before: 2s, after: 3s, grace: 1s}, value: '[left, right]'}",
    Other::Stream
)]
fn a_join_is_unchanged_by_a_kill_and_a_lost_volume(#[case] steps: &str, #[case] other: Other) -> Result<()> {
    survives(steps, other)
}

fn survives(steps: &str, other: Other) -> Result<()> {
    let other_steps = match other {
        Other::Nothing | Other::Stream => "",
        Other::Table => "table: {store: other}",
        Other::GlobalTable => "table: {store: other, global: true}",
    };
    let spec = format!(
        "pipelines:
           - {{name: other, from: {{topic: APP-other, valueFormat: json, idleAfter: 2s}}, steps: [{other_steps}]}}
           - {{name: main, from: {{topic: APP-in, valueFormat: json, idleAfter: 2s}}, steps: [{steps}], to: {{topic: APP-out}}}}"
    );
    let app = App::new(&spec, 1, &["in", "out"])?;
    let policy = if other == Other::GlobalTable { "compact" } else { "delete" };
    app.kafka.create_topic(&app.topic("other"), 1, &[("cleanup.policy", policy)])?;
    let phases = phases(other)?;
    let (mut expected, late): (Vec<_>, Vec<_>) = uninterrupted(&app, &phases.concat())?
        .into_iter()
        .partition(|line| line["topic"] == app.topic("out"));
    assert!(expected.len() > 20, "the input gives only {} results", expected.len());

    // Each phase is written while nothing runs, so the order in which inputs are taken is fixed.
    for (nth, phase) in phases.iter().enumerate() {
        for topic in ["in", "other"] {
            app.send(topic, phase.iter().filter(|(to, _)| *to == topic).map(|(_, record)| record.clone()))?;
        }
        if nth == 2 {
            app.empty_volume()?;
        }
        let mut sidecar = app.start()?;
        app.await_consumed(if matches!(other, Other::Stream | Other::Table) {
            &["in", "other"]
        } else {
            &["in"]
        })?;
        if nth == 2 {
            app.await_records("out", expected.len())?;
            sidecar.stop()?;
        } else {
            sidecar.kill()?;
        }
    }
    let mut outputs: Vec<Value> =
        app.read("out")?.iter().map(|record| line(&app, "out", record)).collect::<Result<_>>()?;
    if other == Other::Stream {
        // An unmatched record leaves once both inputs have passed it, and so later than in a run that never waits.
        let is_unmatched = |line: &Value| line["value"][0].is_null() || line["value"][1].is_null();
        [&mut outputs, &mut expected].into_iter().for_each(|lines| lines.sort_by_key(is_unmatched));
    }
    assert_eq!(outputs, expected);
    if steps.contains("grace") {
        let kept: BTreeSet<_> = app.read("late")?.iter().map(|record| record.timestamp).collect();
        assert_eq!(kept, late.iter().map(|line| line["timestamp"].as_i64()).collect());
    }
    Ok(())
}

type Phase = Vec<(&'static str, Record)>;

/// Seeded records with tombstones. A lone input is out of order too, most of all just after a restart.
fn phases(other: Other) -> Result<[Phase; 3]> {
    let (start, mut random) = (minutes_ago(30)?, fastrand::Rng::with_seed(11));
    Ok([0, 1, 2].map(|phase| {
        let record = |nth: i64| {
            let lateness = match (other, nth) {
                (Other::Nothing, 0) => 15_000,
                (Other::Nothing, _) => random.i64(0..4000),
                _ => 0,
            };
            let key = format!("k{}", random.u8(..5));
            let record = if random.u8(..10) == 0 {
                Record::tombstone(key)
            } else {
                Record::new(key, random.u8(..).to_string())
            };
            let topic = if other != Other::Nothing && random.bool() { "other" } else { "in" };
            (topic, record.at(start + (phase * RECORDS_PER_PHASE + nth) * 700 - lateness))
        };
        let mut records: Phase = (0..RECORDS_PER_PHASE).map(record).collect();
        if other == Other::GlobalTable {
            // A global table is loaded before any input is read.
            records.sort_by_key(|(topic, _)| *topic == "in");
        }
        records
    }))
}

fn line(app: &App, topic: &str, record: &Record) -> Result<Value> {
    let value: Value = serde_json::from_slice(record.value.as_deref().unwrap_or(b"null"))?;
    Ok(
        json!({"topic": app.topic(topic), "key": record.key_text(), "value": value, "timestamp": record.timestamp}),
    )
}

fn uninterrupted(app: &App, inputs: &[(&str, Record)]) -> Result<Vec<Value>> {
    let lines = inputs.iter().map(|(topic, record)| Ok(format!("{}\n", line(app, topic, record)?)));
    let file = app.dir.path().join("input.jsonl");
    fs::write(&file, lines.collect::<Result<String>>()?)?;
    let run =
        Command::new(binary("weir-sidecar")?).args(["test", "-f"]).arg(app.manifest()).arg(file).output()?;
    ensure!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    Ok(serde_json::Deserializer::from_slice(&run.stdout).into_iter().collect::<Result<_, _>>()?)
}
