//! Stream time expires a changelog, and a restore that finds less than its state needs halts.

use std::time::Duration;

use anyhow::{Result, ensure};
use rstest::rstest;
use weir_e2e::{Record, eventually, holds_for};

use super::{App, MINUTE, SECOND, minutes_ago, ready};

const WINDOWED: &str = "count: {store: s, window: {tumbling: {size: 1m}, grace: 1m}}";
const PLAIN: &str = "count: {store: s}";

fn counting(step: &str) -> Result<App> {
    let spec = format!(
        "pipelines: [{{name: p, from: {{topic: APP-in}}, steps: [{{{step}}}], to: {{topic: APP-out}}}}]"
    );
    let app = App::new(&spec, 1, &[])?;
    for topic in ["in", "out"] {
        app.kafka.create_topic(&app.topic(topic), 1, &[("retention.ms", "-1")])?;
    }
    Ok(app)
}

impl App {
    /// Counts the key `k` up to `total`, and stops.
    fn count_to(&self, total: usize, time: i64) -> Result<()> {
        let before = self.read("out")?.len();
        self.send("in", (before..total).map(|_| Record::new("k", "").at(time)))?;
        let mut sidecar = self.start()?;
        let counts: Vec<_> = self.await_records("out", total)?.iter().flat_map(Record::value_long).collect();
        ensure!(counts == Vec::from_iter(1..=total as i64), "the counts are {counts:?}");
        sidecar.stop().map(drop)
    }

    fn empty_changelog(&self) -> Result<()> {
        let changelog = self.topic("s-changelog");
        let policy = self.kafka.configs(&changelog)?["cleanup.policy"].clone();
        self.kafka.await_settled(&changelog)?;
        self.kafka.set_configs(&changelog, &[("cleanup.policy", "compact,delete")])?;
        let end = self.kafka.end_offsets(&changelog)?[0];
        eventually("the records to go", || self.kafka.delete_records(&changelog, 0, end))?;
        self.kafka.set_configs(&changelog, &[("cleanup.policy", &policy)])
    }
}

#[test]
fn the_windows_of_an_old_backfill_outlast_the_brokers_retention() -> Result<()> {
    let (app, time) = (counting(WINDOWED)?, minutes_ago(30 * 24 * 60)?);
    app.count_to(3, time)?;
    // Once this record is gone, the broker has looked at every topic.
    app.kafka.create_topic(&app.topic("witness"), 1, &[("retention.ms", "86400000")])?;
    app.send("witness", [Record::new("k", "").at(time)])?;
    eventually("the broker's retention to run", || {
        ensure!(app.kafka.start_offsets(&app.topic("witness"))? == [1], "it has not");
        Ok(())
    })?;
    app.empty_volume()?;
    app.count_to(5, time)
}

#[rstest]
fn a_changelog_that_lost_its_head_is_mended_by_a_whole_volume_and_halts_an_empty_one(
    #[values(WINDOWED, PLAIN)] step: &str,
) -> Result<()> {
    let (app, time) = (counting(step)?, minutes_ago(5)?);
    app.count_to(3, time)?;
    app.empty_changelog()?;
    app.count_to(4, time)?;
    app.empty_volume()?;
    app.count_to(5, time)?;

    app.empty_changelog()?;
    app.empty_volume()?;
    app.send("in", [Record::new("k", "").at(time)])?;
    let message = app.launch().start()?.await_problem("ChangelogTrimmed")?.message;
    assert!(message.contains(&app.topic("s-changelog")) && message.contains("lost offsets"), "{message}");
    assert_eq!(app.read("out")?.len(), 5);
    Ok(())
}

#[test]
fn closed_windows_leave_the_changelog_and_open_ones_stay() -> Result<()> {
    let (app, start) = (counting(WINDOWED)?, minutes_ago(600)?);
    let changelog = app.topic("s-changelog");
    let launch = app.launch().env("WEIR_PURGE_INTERVAL", "100ms").env("WEIR_METADATA_INTERVAL", "100ms");
    let mut sidecar = ready(&launch)?;
    for round in 0..4 {
        app.send("in", (0..100).map(|key| Record::new(key.to_string(), "").at(start + round * 10 * MINUTE)))?;
        app.await_consumed(&["in"])?;
    }
    let kept = || app.kafka.read_settled(&changelog).map(|records| records.len());
    eventually("the closed windows to go", || {
        ensure!(kept()? <= 200, "they have not");
        Ok(())
    })?;
    holds_for(Duration::from_secs(1), "the open windows to stay", || {
        ensure!(kept()? >= 100, "they have not");
        Ok(())
    })?;

    sidecar.kill()?;
    app.empty_volume()?;
    app.send("in", (0..100).map(|key| Record::new(key.to_string(), "").at(start + 30 * MINUTE + SECOND)))?;
    let _sidecar = app.start()?;
    let counts: Vec<_> = app.await_records("out", 500)?[400..].iter().flat_map(Record::value_long).collect();
    assert_eq!(counts, [2; 100]);
    Ok(())
}

#[test]
fn a_changelog_that_the_broker_expires_is_kept_from_then_on() -> Result<()> {
    let app = counting(WINDOWED)?;
    let config = [("cleanup.policy", "compact,delete"), ("retention.ms", "86520000")];
    app.kafka.create_topic(&app.topic("s-changelog"), 1, &config)?;
    app.count_to(1, minutes_ago(5)?)?;
    assert_eq!(app.kafka.configs(&app.topic("s-changelog"))?["retention.ms"], "-1");
    Ok(())
}

#[rstest]
fn a_table_that_is_restored_from_its_topic_waits_until_that_keeps_every_row(
    #[values("global", "sourceAsChangelog")] option: &str,
    #[values("delete", "compact,delete")] policy: &str,
) -> Result<()> {
    let spec = format!(
        "pipelines:
           - {{name: rows, from: {{topic: APP-rows}}, steps: [table: {{store: rows, {option}: true}}]}}
           - {{name: p, from: {{topic: APP-in}}, steps: [join: {{table: rows, value: right}}], to: {{topic: APP-out}}}}"
    );
    let (app, time) = (App::new(&spec, 1, &["in", "out"])?, minutes_ago(5)?);
    app.kafka.create_topic(&app.topic("rows"), 1, &[("cleanup.policy", policy)])?;
    app.send("rows", [Record::new("k", "row").at(time)])?;
    app.send("in", [Record::new("k", "").at(time + 1)])?;
    let mut sidecar = app.launch().start()?;
    assert!(sidecar.await_problem("TableNotCompacted")?.message.contains(&app.topic("rows")));
    assert_eq!(app.read("out")?.len(), 0);

    app.kafka.set_configs(&app.topic("rows"), &[("cleanup.policy", "compact")])?;
    assert_eq!(app.await_records("out", 1)?[0].value_text(), "row");
    Ok(())
}

#[rstest]
fn a_table_whose_topic_has_lost_rows_halts_a_restore(
    #[values("global", "sourceAsChangelog")] option: &str,
) -> Result<()> {
    let spec = format!(
        "pipelines:
           - {{name: rows, from: {{topic: APP-s-changelog}}, steps: [table: {{store: rows, {option}: true}}]}}
           - {{name: p, from: {{topic: APP-in}}, steps: [join: {{table: rows, value: right}}], to: {{topic: APP-out}}}}"
    );
    let (app, time) = (App::new(&spec, 1, &["in", "out"])?, minutes_ago(5)?);
    app.kafka.create_topic(&app.topic("s-changelog"), 1, &[("cleanup.policy", "compact")])?;
    // What was lost before the table's first day is no loss of its own.
    app.send("s-changelog", [Record::new("gone", "row").at(time)])?;
    app.empty_changelog()?;
    app.send("s-changelog", [Record::new("k", "row").at(time)])?;
    app.send("in", [Record::new("k", "").at(time + 1)])?;
    let mut sidecar = app.start()?;
    app.await_records("out", 1)?;
    sidecar.stop()?;

    app.empty_changelog()?;
    app.empty_volume()?;
    let message = app.launch().start()?.await_problem("TableTrimmed")?.message;
    assert!(message.contains("lost offsets 1 to 2"), "{message}");
    Ok(())
}
