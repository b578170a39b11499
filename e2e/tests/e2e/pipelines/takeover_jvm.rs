//! Weir beside real Java clients.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Result, ensure};
use weir_e2e::process::{Process, Signal};
use weir_e2e::{Record, java, repository};

use super::{App, MINUTE, minutes_ago};

const PARTITIONS: usize = 2;
const INPUTS: [&str; 3] = ["clicks", "left", "right"];
const OUTPUTS: [&str; 3] = ["counts", "sums", "pairs"];
const RECORDS_PER_PHASE: i64 = 150;

/// Says what e2e/twin/Takeover.java says.
const TWIN: &str = r#"
    internalTopics: {adopt: true}
    pipelines:
      - name: counts
        from: {topic: APP-clicks}
        steps: [count: {store: counts}]
        to: {topic: APP-counts}
      - name: sums
        from: {topic: APP-clicks}
        steps:
          - aggregate:
              store: sums
              window: {tumbling: {size: 20s}, grace: 5s}
              valueFormat: long
              initial: 0
              add: acc + int(value)
        to: {topic: APP-sums}
      - {name: right, from: {topic: APP-right}}
      - name: pairs
        from: {topic: APP-left}
        steps:
          - join:
              stream: right
              type: Left
              store: pairs
              within: {before: 5s, after: 5s, grace: 5s}
              value: left + "+" + string(right)
        to: {topic: APP-pairs}"#;

#[test]
fn kafka_streams_then_weir_then_kafka_streams_equals_an_uninterrupted_run() -> Result<()> {
    let references = OUTPUTS.map(|output| format!("reference-{output}"));
    let topics = [INPUTS, OUTPUTS, references.each_ref().map(String::as_str)].concat();
    let app = App::new(TWIN, PARTITIONS, &topics)?;
    let start = minutes_ago(30)?;

    send_phase(&app, start, 0)?;
    run_kafka_streams(&app, &[&app.id])?;
    let after_java = output_sizes(&app)?;

    send_phase(&app, start, 1)?;
    let mut sidecar = app.start()?;
    app.await_consumed(&INPUTS)?;
    sidecar.stop()?;
    assert_eq!(app.kafka.members(&app.id)?, [""; 0]);
    assert!(output_sizes(&app)?.iter().zip(after_java).all(|(now, before)| *now > before));

    send_phase(&app, start, 2)?;
    // These end the wait of every left record that has no partner.
    let last = |partition| Record::new("last", "0").on_partition(partition).at(start + 20 * MINUTE);
    app.send("right", (0..).take(PARTITIONS).map(last))?;
    run_kafka_streams(&app, &[&app.id, &app.topic("reference")])?;

    for (output, reference) in OUTPUTS.iter().zip(&references) {
        assert_eq!(comparable(app.read(output)?), comparable(app.read(reference)?), "{output}");
    }
    let pairs = app.read("pairs")?;
    let unmatched = pairs.iter().filter(|pair| pair.value_text().ends_with("+null")).count();
    assert!(unmatched > 20 && pairs.len() - unmatched > 20, "{unmatched} of {} are unmatched", pairs.len());
    Ok(())
}

/// The phases follow each other closely, so windows and joins span both handovers.
fn send_phase(app: &App, start: i64, phase: i64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(phase.unsigned_abs());
    for (side, input) in (0..).zip(INPUTS) {
        let record = |nth: i64| {
            let time = start + nth * 450 + side;
            Record::new(format!("k{}", random.u8(..16)), nth.to_string()).at(time)
        };
        app.send(input, (phase * RECORDS_PER_PHASE..(phase + 1) * RECORDS_PER_PHASE).map(record))?;
    }
    Ok(())
}

/// Runs each application until it has consumed the inputs. Its state directory is kept for the next run.
fn run_kafka_streams(app: &App, application_ids: &[&str]) -> Result<()> {
    let mut command = java::with_kafka_jars(app.dir.path())?;
    command.arg(repository().join("e2e/twin/Takeover.java")).arg(app.kafka.bootstrap());
    command.arg(app.dir.path().join("java")).arg(&app.id).args(application_ids);
    let mut streams = Process::spawn("kafka-streams", &mut command)?;
    for id in application_ids {
        INPUTS.iter().try_for_each(|input| app.kafka.await_consumed(id, &app.topic(input)))?;
    }
    streams.signal(Signal::TERM)?;
    streams.await_exit().map(drop)
}

fn output_sizes(app: &App) -> Result<Vec<usize>> {
    OUTPUTS.iter().map(|output| Ok(app.read(output)?.len())).collect()
}

/// Each key's results in time order. When an unmatched record leaves depends on where the phases end.
fn comparable(mut records: Vec<Record>) -> Vec<Record> {
    records.iter_mut().for_each(|record| record.offset = 0);
    records.sort_by(|a, b| (&a.key, a.timestamp).cmp(&(&b.key, b.timestamp)));
    records
}

#[test]
fn a_rekeyed_stream_finds_every_row_that_a_java_producer_wrote() -> Result<()> {
    let app = App::new(
        "pipelines:
           - {name: rows, from: {topic: APP-rows}, steps: [table: {store: rows}]}
           - name: joined
             from: {topic: APP-in}
             steps: [groupBy: {key: value, repartition: {name: by-row}}, join: {table: rows, type: Left, value: right}]
             to: {topic: APP-out}",
        3,
        &["in", "out"],
    )?;
    app.kafka.create_topic(&app.topic("rows"), 12, &[])?;
    let keys = || (0..1000).map(|nth| format!("customer-{nth}"));
    let rows = app.dir.path().join("rows");
    fs::write(&rows, keys().map(|key| format!("{key}\t{key}\n")).collect::<String>())?;
    let mut producer: Command = java::with_kafka_jars(app.dir.path())?;
    producer.args(["org.apache.kafka.tools.ConsoleProducer", "--bootstrap-server", app.kafka.bootstrap()]);
    producer.args(["--topic", &app.topic("rows"), "--reader-property", "parse.key=true"]);
    ensure!(producer.stdin(File::open(rows)?).status()?.success(), "Java's producer failed");
    app.send("in", keys().enumerate().map(|(nth, key)| Record::new(nth.to_string(), key)))?;

    let _sidecar = app.start()?;
    let outputs = app.await_records("out", 1000)?;
    assert_eq!(outputs.iter().filter(|output| output.value == output.key).count(), 1000);
    Ok(())
}
