//! A backlog gives what live traffic gives, and one bad timestamp spoils one record.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use rstest::rstest;
use serde_json::json;
use weir_e2e::{Record, holds_for, repository};

use super::{App, MINUTE, SECOND, minutes_ago, ready};

/// Counts each page's views by the minute. `FROM` and `COUNT` stand for more fields.
const VIEWS: &str = "
    pipelines:
      - name: views
        from: {topic: APP-views, valueFormat: json, timestamp: value.at, FROM}
        onError: {action: DeadLetter, topic: APP-dead}
        steps:
          - groupBy: {key: value.page, repartition: {name: pages}}
          - count: {store: views, window: {tumbling: {size: 1m}, grace: 0s}, COUNT}
        to: {topic: APP-out}";

fn views(from: &str, count: &str) -> Result<App> {
    App::new(&VIEWS.replace("FROM", from).replace("COUNT", count), 4, &["views", "out", "dead"])
}

fn view(visitor: i64, page: i64, at: i64) -> Record {
    Record::new(format!("visitor-{visitor}"), json!({"page": format!("page-{page}"), "at": at}).to_string())
}

impl App {
    /// The sum over all windows, once all input is processed. None of it may have been late.
    fn counted(&self) -> Result<i64> {
        self.await_consumed(&["views", "pages-repartition"])?;
        let last = self.read("out")?.into_iter().map(|output| Ok((output.key.clone(), output.value_long()?)));
        let counted = last.collect::<Result<BTreeMap<_, _>>>()?.values().sum();
        let late = self.read("late")?.len();
        ensure!(late == 0, "{late} records were late, and {counted} counted");
        Ok(counted)
    }
}

#[test]
fn a_backlog_is_counted_whole_behind_a_repartition() -> Result<()> {
    let (app, start) = (views("", "")?, minutes_ago(240)?);
    app.send("views", (0..20_000).map(|nth| view(nth, nth % 10, start + nth * 500)))?;
    let _sidecar = app.start()?;
    assert_eq!(app.counted()?, 20_000);
    Ok(())
}

#[rstest]
fn windows_ahead_of_a_held_clock_survive_a_kill(#[values(false, true)] loses_volume: bool) -> Result<()> {
    let (app, start) = (views("idleAfter: 1h", "")?, minutes_ago(240)?);
    let of_partition = |partition| {
        (0..1_000).map(move |nth| view(nth, nth % 10, start + nth * 10 * SECOND).on_partition(partition))
    };
    app.send("views", (0..3).flat_map(of_partition))?;
    let mut sidecar = app.start()?;
    assert_eq!(app.counted()?, 3_000);
    sidecar.kill()?;
    if loses_volume {
        app.empty_volume()?;
    }
    let _sidecar = app.start()?;
    app.send("views", of_partition(3))?;
    assert_eq!(app.counted()?, 4_000);
    Ok(())
}

#[test]
fn an_empty_partition_holds_final_results_until_it_is_idle() -> Result<()> {
    let (app, start) = (views("idleAfter: 8s", "emit: Final")?, minutes_ago(10)?);
    app.send("views", (0..=120).map(|nth| view(nth, 0, start + nth * SECOND).on_partition(0)))?;
    let _sidecar = app.start()?;
    holds_for(Duration::from_secs(2), "the windows to stay open", || {
        ensure!(app.kafka.read(&app.topic("out"))?.is_empty(), "one has closed");
        Ok(())
    })?;
    assert_eq!(
        app.await_records("out", 2)?.iter().flat_map(Record::value_long).collect::<Vec<_>>(),
        [60, 60]
    );
    Ok(())
}

#[test]
fn a_backlog_of_pairs_is_joined_whole_when_both_sides_are_rekeyed() -> Result<()> {
    let app = App::new(
        "pipelines:
           - {name: right, from: {topic: APP-right}, steps: [groupBy: {key: value}]}
           - name: left
             from: {topic: APP-left}
             steps:
               - groupBy: {key: value}
               - join: {stream: right, store: pairs, within: {before: 1m, after: 1m, grace: 0s}, value: right}
             to: {topic: APP-out}",
        4,
        &["left", "right", "out"],
    )?;
    let start = minutes_ago(240)?;
    for side in ["left", "right"] {
        let record =
            |nth: i64| Record::new(format!("{side}-{nth}"), nth.to_string()).at(start + nth * SECOND);
        app.send(side, (0..10_000).map(record))?;
    }
    let _sidecar = app.start()?;
    let pairs = app.await_records("out", 10_000)?;
    assert_eq!(pairs.iter().map(|pair| &pair.key).collect::<BTreeSet<_>>().len(), 10_000);
    assert_eq!((pairs.len(), app.read("late")?.len()), (10_000, 0));
    Ok(())
}

#[test]
fn the_example_finds_the_payment_of_every_order_in_a_backlog() -> Result<()> {
    let example = fs::read_to_string(repository().join("examples/order-payment/app.yaml"))?;
    let spec = example.split_once("\nspec:").map_or("", |(_, spec)| spec).replace("topic: ", "topic: APP-");
    let (app, start) = (App::new(&spec, 4, &["orders", "payments"])?, minutes_ago(900)?);
    let at = |nth: i64| start + nth * 10 * SECOND;
    let order = |nth| Record::new(format!("o-{nth}"), json!({"total": 40, "at": at(nth)}).to_string());
    let payment = |nth| {
        let payment = json!({"order": format!("o-{nth}"), "amount": 40, "at": at(nth) + MINUTE});
        Record::new(format!("p-{nth}"), payment.to_string())
    };
    app.send("orders", (0..5_000).map(order))?;
    app.send("payments", (0..5_000).map(payment))?;
    let _sidecar = app.start()?;
    app.await_consumed(&["orders", "payments", "payments-by-order-repartition"])?;
    let statuses = app.read("order-status")?;
    let paid = statuses.iter().filter(|status| status.value_text().contains(r#""paid""#)).count();
    assert_eq!((paid, statuses.len()), (5_000, 5_000));
    Ok(())
}

#[rstest]
#[case::fifty_minutes_ahead(|now| now + 50 * MINUTE)]
#[case::zero(|_| 0)]
fn one_odd_time_spoils_no_other_record(#[case] odd: fn(i64) -> i64) -> Result<()> {
    let (app, start) = (views("idleAfter: 100ms", "")?, minutes_ago(5)?);
    app.kafka.set_configs(&app.topic("out"), &[("retention.ms", "-1")])?;
    app.send("views", [view(0, 0, odd(minutes_ago(0)?))])?;
    let _sidecar = app.start()?;
    assert_eq!(app.counted()?, 1);
    // Every partition is idle now, so nothing but that record could hold the clock back.
    std::thread::sleep(Duration::from_secs(1));
    app.send("views", (0..100).map(|nth| view(0, 0, start + nth * SECOND)))?;
    assert_eq!(app.counted()?, 101);
    let starts: BTreeSet<_> = app.read("out")?.iter().flat_map(window_start).collect();
    assert_eq!(starts.len(), 3);
    assert_eq!(starts.first(), Some(&odd(start).min(start)));
    Ok(())
}

fn window_start(output: &Record) -> Option<i64> {
    Some(i64::from_be_bytes(*output.key.as_ref()?.last_chunk()?))
}

#[test]
fn a_time_in_seconds_is_right_with_its_unit_and_refused_without() -> Result<()> {
    let start = minutes_ago(5)?;
    let [told, untold] = [views("timestampUnit: s", "")?, views("", "")?];
    for (app, counted) in [(&told, 1), (&untold, 0)] {
        app.send("views", [view(0, 0, start / SECOND + 59)])?;
        let _sidecar = app.start()?;
        assert_eq!(app.counted()?, counted);
    }
    assert_eq!(window_start(&told.read("out")?[0]), Some(start));
    let headers = &untold.read("dead")?[0].headers;
    let mut texts = headers.iter().flat_map(|(_, value)| value).map(|value| String::from_utf8_lossy(value));
    assert!(texts.any(|text| text.contains("value.at") && text.contains("from.timestampUnit: s")));
    Ok(())
}

/// One partition has nothing yet, so every window of the others has to stay open.
#[rstest]
#[ignore = "soak"]
fn a_skewed_backlog_stays_within_the_memory_limit(#[values(4, 24)] partitions: i32) -> Result<()> {
    const LIMIT_MIB: u32 = 256;
    const RECORDS: i64 = 3_000_000;
    let spec = VIEWS.replace("FROM", "idleAfter: 1h").replace("COUNT", "emit: Final");
    let (app, start) = (App::new(&spec, partitions as usize, &["views", "out", "dead"])?, minutes_ago(600)?);
    let record =
        |nth: i64| view(nth, nth % 100_000, start + nth * 10).on_partition(nth as i32 % (partitions - 1));
    app.send("views", (0..RECORDS).map(record))?;
    let sidecar = ready(&app.launch().flag("--memory-limit", (LIMIT_MIB << 20).to_string()))?;
    assert_eq!(weir_e2e::wait::within(Duration::from_secs(600), "the backlog", || app.counted())?, 0);

    app.send(
        "views",
        (0..partitions).map(|partition| view(0, 0, start + 590 * MINUTE).on_partition(partition)),
    )?;
    weir_e2e::wait::within(Duration::from_secs(600), "every window to close", || {
        let written: i64 = app.kafka.stable_offsets(&app.topic("out"))?.iter().sum();
        ensure!(written >= RECORDS && app.counted()? == RECORDS, "about {written} have");
        Ok(())
    })?;
    let peak_mib = sidecar.peak_resident_mib()?;
    println!("peak memory: {peak_mib:.0} MiB");
    assert!(peak_mib < f64::from(LIMIT_MIB));
    Ok(())
}
