use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use weir_e2e::Record;

use super::{App, MINUTE, SECOND, minutes_ago, ready};

fn windowed_key(key: &str, start: i64) -> Vec<u8> {
    [key.as_bytes(), &start.to_be_bytes()].concat()
}

fn counts(outputs: &[Record]) -> Result<Vec<(Vec<u8>, i64)>> {
    outputs.iter().map(|output| Ok((output.key.clone().unwrap_or_default(), output.value_long()?))).collect()
}

#[test]
fn a_record_from_the_future_is_reported_once_and_closes_no_window() -> Result<()> {
    let app = App::new(
        "pipelines:
           - name: minutes
             from: {topic: APP-in, maxAhead: 5m}
             onError: {action: DeadLetter, topic: APP-dead}
             steps: [count: {store: minutes, window: {tumbling: {size: 1m}, grace: 1m}}]
             to: {topic: APP-out}",
        1,
        &["in", "out", "dead"],
    )?;
    // By default the broker refuses a timestamp that is more than an hour ahead.
    app.kafka.set_configs(&app.topic("in"), &[("message.timestamp.after.max.ms", "172800000")])?;
    let start = minutes_ago(10)?;
    let mut sidecar = app.start()?;
    app.send("in", [Record::new("k", "early").at(start + 24 * 60 * MINUTE)])?;
    app.await_consumed(&["in"])?;
    sidecar.kill()?;

    let _sidecar = app.start()?;
    app.send("in", (0..600).map(|second| Record::new("k", "").at(start + second * SECOND)))?;
    app.await_consumed(&["in"])?;

    let last: BTreeMap<_, _> = counts(&app.read("out")?)?.into_iter().collect();
    assert_eq!(last, (0..10).map(|minute| (windowed_key("k", start + minute * MINUTE), 60)).collect());
    assert_eq!(app.read("dead")?.iter().map(Record::value_text).collect::<Vec<_>>(), ["early"]);
    Ok(())
}

#[test]
fn final_windows_close_once_when_one_input_is_silent_and_the_other_stops() -> Result<()> {
    let app = App::new(
        "pipelines:
           - {name: busy, from: {topic: APP-busy}}
           - {name: silent, from: {topic: APP-silent}}
           - name: both
             from: {pipelines: [busy, silent]}
             steps:
               - count: {store: both, emit: Final, window: {grace: 0s, tumbling: {size: 10s}, closeAfterIdle: 2s}}
             to: {topic: APP-out}",
        1,
        &["busy", "silent", "out"],
    )?;
    let start = minutes_ago(10)?;
    let mut sidecar = app.start()?;
    // One transaction, so that a slow test cannot pass for an idle input.
    let writer = app.kafka.transactional_writer(&app.topic("writer"), Duration::from_secs(60))?;
    writer.begin()?;
    writer.write(&app.topic("busy"), (0..600).map(|nth| Record::new("k", "").at(start + nth * 100)))?;
    writer.commit()?;
    let expected: Vec<_> = (0..6).map(|nth| (windowed_key("k", start + nth * 10 * SECOND), 100)).collect();
    assert_eq!(counts(&app.await_records("out", 6)?)?, expected);

    // A window that was closed by the wall clock stays closed after a restart.
    sidecar.kill()?;
    app.empty_volume()?;
    app.send(
        "busy",
        [Record::new("k", "late").at(start + MINUTE - 1), Record::new("k", "").at(start + 3 * MINUTE)],
    )?;
    app.send("busy", [Record::new("k", "").at(start + 4 * MINUTE)])?;
    let _sidecar = app.start()?;
    let outputs = counts(&app.await_records("out", 7)?)?;
    assert_eq!(outputs[6], (windowed_key("k", start + 3 * MINUTE), 1));
    Ok(())
}

#[test]
fn between_two_ticks_records_flow_and_no_window_closes_for_idleness() -> Result<()> {
    let app = App::new(
        "pipelines:
           - name: counts
             from: {topic: APP-in}
             steps: [count: {store: counts, emit: Final, window: {grace: 0s, tumbling: {size: 1s}, closeAfterIdle: 1s}}]
             to: {topic: APP-out}",
        1,
        &["in", "out"],
    )?;
    let start = minutes_ago(1)?;
    let _sidecar = ready(&app.launch().env("WEIR_TICK_INTERVAL", "1h"))?;
    app.send("in", [Record::new("k", "").at(start)])?;
    app.await_consumed(&["in"])?;
    // At the default interval, this closes the window.
    std::thread::sleep(Duration::from_secs(3));
    app.send("in", [start + 1, start + 5 * SECOND].map(|time| Record::new("k", "").at(time)))?;
    assert_eq!(counts(&app.await_records("out", 1)?)?, [(windowed_key("k", start), 2)]);
    Ok(())
}
