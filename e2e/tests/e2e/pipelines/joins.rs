use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::messages::{ApiKey, FetchResponse};
use weir_e2e::Record;
use weir_e2e::proxy::Proxy;
use weir_e2e::sidecar::Launch;

use super::{App, MINUTE, SECOND, minutes_ago, ready};

const TABLE_JOIN: &str = "
    pipelines:
      - {name: rows, from: {topic: APP-rows}, steps: [table: {store: rows}]}
      - name: joined
        from: {topic: APP-in}
        steps: [join: {table: rows, type: Left, value: right}]
        to: {topic: APP-out}";

const WINDOWED_JOIN: &str = "
    pipelines:
      - {name: right, from: {topic: APP-right}}
      - name: left
        from: {topic: APP-left}
        steps:
          - join: {stream: right, type: Left, store: pairs, within: {grace: 0s, before: 10s, after: 10s}, value: string(right)}
        to: {topic: APP-out}";

fn join_with_a_late_table(rows: usize, delay: Duration) -> Result<()> {
    let app = App::new(TABLE_JOIN, 1, &["rows", "in", "out"])?;
    let time = minutes_ago(5)?;
    app.send("rows", (0..rows).map(|row| Record::new(row.to_string(), row.to_string()).at(time)))?;
    app.send(
        "in",
        (0..rows).rev().step_by(rows / 1000).map(|row| Record::new(row.to_string(), "").at(time + 1)),
    )?;

    let (proxy, table) = (Proxy::start(&app.kafka)?, app.kafka.topic(&app.topic("rows"))?.id);
    let first_fetch = Arc::new(OnceLock::new());
    let seen = first_fetch.clone();
    proxy.on(ApiKey::Fetch, move |request| {
        let (seen, table) = (seen.clone(), table.clone());
        request.edit_response(move |response: &mut FetchResponse| {
            let at =
                response.responses.iter().position(|topic| URL_SAFE_NO_PAD.encode(topic.topic_id) == table);
            if let Some(at) = at.filter(|_| seen.get_or_init(Instant::now).elapsed() < delay) {
                response.responses.remove(at);
                // The client would ask again at once.
                thread::sleep(Duration::from_millis(100));
            }
        })
    });
    let _sidecar = ready(&Launch::standalone(&app.manifest(), &proxy.bootstrap(), &app.volume()))?;

    let outputs = app.await_records("out", 1000)?;
    assert!(first_fetch.get().is_some(), "no fetch of the table was held back");
    assert_eq!(outputs.iter().filter(|output| output.value == output.key).count(), 1000);
    Ok(())
}

#[test]
fn a_stream_waits_for_older_table_rows_that_are_slow_to_arrive() -> Result<()> {
    join_with_a_late_table(20_000, Duration::from_secs(2))
}

#[test]
#[ignore = "soak"]
fn a_stream_waits_for_a_large_slow_table_every_time() -> Result<()> {
    (0..10).try_for_each(|_| join_with_a_late_table(100_000, Duration::from_secs(5)))
}

#[test]
fn a_left_join_that_is_killed_while_it_waits_gives_each_record_one_result() -> Result<()> {
    let app = App::new(WINDOWED_JOIN, 1, &["left", "right", "out"])?;
    let time = minutes_ago(5)?;
    let mut sidecar = app.start()?;
    app.send("left", (0..100).map(|key| Record::new(key.to_string(), "order").at(time + key)))?;
    app.await_consumed(&["left"])?;
    sidecar.kill()?;

    let _sidecar = app.start()?;
    app.send("right", (0..60).map(|key| Record::new(key.to_string(), "paid").at(time + key + 2 * SECOND)))?;
    app.await_consumed(&["right"])?;
    for side in ["left", "right"] {
        app.send(side, [Record::new(side, "later").at(time + MINUTE)])?;
    }
    app.await_consumed(&["left", "right"])?;

    let outputs = app.read("out")?;
    let results: BTreeSet<_> =
        outputs.iter().map(|out| format!("{} {}", out.key_text(), out.value_text())).collect();
    assert_eq!(outputs.len(), 100);
    assert_eq!(
        results,
        (0..100).map(|key| format!("{key} {}", if key < 60 { "paid" } else { "null" })).collect()
    );
    Ok(())
}

#[test]
#[ignore = "soak"]
fn a_windowed_join_of_48_tasks_levels_off_within_its_memory_limit() -> Result<()> {
    const LIMIT_MIB: u32 = 512;
    const SECONDS: u32 = 600;
    let app = App::new(WINDOWED_JOIN, 48, &["left", "right", "out"])?;
    let mut sidecar = ready(&app.launch().flag("--memory-limit", (LIMIT_MIB << 20).to_string()))?;
    let (writer, start, mut halfway_mib) = (app.kafka.writer()?, Instant::now(), 0.0);
    for second in 1..=SECONDS {
        for side in ["left", "right"] {
            let records = (0..1000)
                .map(|nth| Record::new(format!("{second}-{nth}"), format!("{:0200}", fastrand::u128(..))));
            writer.write(&app.topic(side), records)?;
        }
        thread::sleep(Duration::from_secs(second.into()).saturating_sub(start.elapsed()));
        if second == SECONDS / 2 {
            halfway_mib = sidecar.peak_resident_mib()?;
        }
    }
    app.await_consumed(&["left", "right"])?;
    sidecar.ensure_running()?;

    let peak_mib = sidecar.peak_resident_mib()?;
    println!("peak memory: {halfway_mib:.0} MiB halfway, {peak_mib:.0} MiB at the end");
    assert_eq!(sidecar.report()?.tasks.len(), 48);
    assert!(peak_mib < f64::from(LIMIT_MIB));
    assert!(peak_mib < halfway_mib * 1.1);
    Ok(())
}
