//! Time under the operator: replays, and edits of `grace`.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use weir_e2e::Record;

use super::{APP, Counter};

#[test]
fn a_stream_finds_every_row_of_a_rekeyed_table_also_after_a_reset() -> Result<()> {
    let app = Counter::new("lookups", 4, &[])?;
    let (kafka, customers) = (app.kafka(), format!("{}-customers", app.id()));
    kafka.create_topic(&customers, 4, &[])?;
    let start = Timestamp::now().as_millisecond() - 3_600_000;
    kafka.produce(
        &customers,
        (0..30_000).map(|id| Record::new(format!("row-{id}"), id.to_string()).at(start + id)),
    )?;
    let order =
        |id: i64| Record::new(format!("order-{id}"), (29_999 - id * 10).to_string()).at(start + 60_000 + id);
    kafka.produce(&app.input, (0..3_000).map(order))?;
    let steps = json!([{"groupBy": {"key": "value"}}, {"table": {"store": "customers"}}]);
    let join = json!([{"groupBy": {"key": "value"}}, {"join": {"table": "customers", "value": "right"}}]);
    let table = json!({"name": "customers", "from": {"topic": customers}, "steps": steps});
    app.apply(&json!({"replicas": 2, "pipelines": [table, app.pipeline(&join)]}))?;
    app.settled()?;
    assert_eq!(kafka.await_records(&app.output, 3_000)?.len(), 3_000);

    app.edit(&json!({"reset": {"sequence": 1, "state": "Clear"}}))?;
    assert_eq!(app.settled()?["status"]["resetSequence"], 1);
    let outputs = kafka.await_records(&app.output, 6_000)?;
    assert_eq!((outputs.len(), outputs.iter().all(|output| output.key == output.value)), (6_000, true));
    Ok(())
}

#[test]
fn grace_is_raised_in_place_and_status_counts_the_late_records() -> Result<()> {
    let app = Counter::new("grace", 1, &[])?;
    let with = |grace: Option<&str>| {
        let window = json!({"tumbling": {"size": "1m"}, "grace": grace});
        json!({"pipelines": [app.pipeline(&json!([{"count": {"store": "counts", "emit": "Final", "window": window}}]))]})
    };
    app.apply(&with(None))?;
    assert!(app.stopped_by("InvalidPipeline")?.contains("`grace: 1m`"));
    app.apply(&with(Some("1m")))?;
    app.settled()?;

    let start = (Timestamp::now().as_second() / 60 - 60) * 60_000;
    let send = |minutes: &[i64]| {
        let record = |minute: &i64| Record::new("k", minute.to_string()).at(start + minute * 60_000);
        app.kafka().produce(&app.input, minutes.iter().map(record))?;
        app.kafka().await_consumed(app.id(), &app.input)
    };
    send(&[0, 5, 4, 0])?;
    let changelog = app.kafka().topic(&app.changelog())?;
    app.apply(&with(Some("20m")))?;
    app.settled()?;
    send(&[0, 15, 4, 40])?;

    let counts: Vec<_> =
        app.kafka().await_records(&app.output, 4)?.iter().flat_map(Record::value_long).collect();
    assert_eq!((counts, app.kafka().topic(&app.changelog())?), (vec![1, 2, 1, 1], changelog));
    let late = app.kafka().read_settled(&format!("{}-late", app.id()))?;
    assert_eq!(late.iter().map(Record::value_text).collect::<Vec<_>>(), ["0", "0"]);
    app.sandbox.await_object("streamapp", APP, |app| {
        ensure!(app["status"]["lateRecords"] == 2, "its status is {}", app["status"]);
        Ok(())
    })
}
