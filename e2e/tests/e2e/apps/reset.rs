//! Resets, and that each halt is left by the way that its message names.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use weir_e2e::{
    Record,
    check::{Counts, latest, same_counts, tally},
    eventually,
    load::records,
};

use super::Counter;

impl Counter {
    fn reset(&self, reset: &Value) -> Result<()> {
        self.edit(&json!({"reset": null, "suspend": false}))?;
        self.edit(&json!({"reset": reset}))?;
        assert_eq!(self.settled()?["status"]["resetSequence"], reset["sequence"]);
        Ok(())
    }

    /// What the changelog holds, once all input is processed.
    fn state(&self) -> Result<Counts> {
        self.kafka().await_consumed(self.id(), &self.input)?;
        latest(&self.kafka().read_settled(&self.changelog())?)
    }

    fn state_counts_the_input_once(&self) -> Result<()> {
        same_counts(&tally(&self.kafka().read(&self.input)?), &self.state()?)
    }
}

#[test]
fn a_reset_that_keeps_the_state_steps_over_a_bad_record_and_over_lost_offsets() -> Result<()> {
    let app = Counter::new("keep", 1, &[])?;
    let mut pipeline = app.pipeline(&json!([{"filter": "value > 0"}, {"count": {"store": "counts"}}]));
    pipeline["from"]["valueFormat"] = "json".into();
    app.apply(&json!({"pipelines": [pipeline]}))?;
    let send = |values: &[(&str, i64)]| {
        app.kafka().produce(
            &app.input,
            values
                .iter()
                .map(|(value, time)| Record::new("x", *value).at(time + Timestamp::now().as_millisecond())),
        )
    };
    send(&[("1", 0), ("{", 0), ("1", 0)])?;
    let halt = app.stopped_by("BadRecord")?;
    assert!(halt.contains("offset 1") && halt.contains("reset"), "{halt}");
    assert!(app.sandbox.await_event(super::APP, "BadRecord")?.contains(&app.input));

    let to = |offset| json!({"offsets": [{"topic": app.input, "partition": 0, "offset": offset}]});
    app.edit(&json!({"reset": {"sequence": 1, "to": to(99)}}))?;
    assert!(app.stopped_by("InvalidReset")?.contains("from 0 to 3, not 99"));
    app.reset(&json!({"sequence": 1, "to": to(2)}))?;
    assert_eq!(app.state()?["x"], 2);

    // Retention takes two records that the app has not read.
    app.suspend()?;
    send(&[("1", 0), ("1", 0), ("1", 0), ("1", 600_000)])?;
    app.kafka().delete_records(&app.input, 0, 5)?;
    app.edit(&json!({"suspend": false}))?;
    assert!(app.stopped_by("OffsetsLost")?.contains("reset"));
    app.reset(&json!({"sequence": 2, "to": {"position": "earliest"}}))?;
    assert_eq!(app.state()?["x"], 4);

    let soon = Timestamp::from_second(Timestamp::now().as_second() + 300)?;
    app.edit(&json!({"reset": {"sequence": 3, "to": {"position": null, "time": soon}}}))?;
    assert!(app.stopped_by("InvalidReset")?.contains("state: CountTwice"));
    assert_eq!(app.state()?["x"], 4);
    app.reset(&json!({"sequence": 3, "state": "CountTwice", "to": {"time": soon}}))?;
    assert_eq!(app.state()?["x"], 5);

    // Neither the same sequence nor a lower one runs again.
    for sequence in [3, 1] {
        app.edit(&json!({"reset": {"sequence": sequence, "to": {"time": null, "position": "earliest"}}}))?;
        app.settled()?;
    }
    assert_eq!((app.state()?["x"], app.events("ResetDone")?.len()), (5, 3));
    Ok(())
}

#[test]
fn a_clear_reset_starts_over_after_a_lost_changelog_and_after_new_partitions() -> Result<()> {
    let app = Counter::new("clear", 2, &[])?;
    app.apply(&json!({"pod": {"env": [{"name": "WEIR_METADATA_INTERVAL", "value": "1s"}]}}))?;
    app.settled()?;
    app.counts_on()?;
    let process_id = || Ok::<_, anyhow::Error>(app.pod(0)?.report()?.process_id);
    let (id, engine) = (process_id()?, app.incarnation(0)?);

    app.kafka().delete_topic(&app.changelog())?;
    app.sandbox.await_object("streamapp", super::APP, |now| {
        ensure!(now.text("/status/problems/0/reason") == "ChangelogLost", "its status is {}", now["status"]);
        ensure!(
            now.condition("Ready")?.text("/message").contains("Clear"),
            "its status is {}",
            now["status"]
        );
        Ok(())
    })?;
    assert!(app.kafka().describe(&app.changelog())?.is_none());
    app.reset(&json!({"sequence": 1, "state": "Clear"}))?;
    app.state_counts_the_input_once()?;
    assert_eq!(process_id()?, id);

    app.kafka().grow_topic(&app.input, 3)?;
    let halt = app.stopped_by("PartitionsChanged")?;
    assert!(halt.contains("Clear"), "{halt}");
    app.reset(&json!({"sequence": 2, "state": "Clear", "identity": true, "to": {"position": "latest"}}))?;
    app.kafka().produce(&app.input, records(30, 30))?;
    same_counts(&tally(&records(30, 30).collect::<Vec<_>>()), &app.state()?)?;
    assert_eq!(app.kafka().topic(&app.changelog())?.partitions, 3);
    assert_ne!(process_id()?, id);
    assert_eq!(app.incarnation(0)?, engine);
    Ok(())
}

/// Returns the name of the topic that holds the reset up.
fn begin_a_reset_that_cannot_end(app: &Counter) -> Result<String> {
    app.counts_on()?;
    let old = app.kafka().topic(&app.changelog())?.id;

    // A foreign topic in the place of a new changelog holds the reset up, after it has cleared the old one.
    let obstacle = format!("{}-second-changelog", app.id());
    app.kafka().create_topic(&obstacle, 2, &[])?;
    app.kafka().produce(&obstacle, records(1, 1))?;
    let first = app.pipeline(&json!([{"count": {"store": "counts"}}]));
    let second =
        json!({"name": "second", "from": {"topic": app.input}, "steps": [{"count": {"store": "second"}}]});
    app.edit(&json!({"pipelines": [first, second], "reset": {"sequence": 1, "state": "Clear"}}))?;
    eventually("a new changelog", || {
        ensure!(app.kafka().topic(&app.changelog())?.id != old, "it is the old one");
        Ok(())
    })?;
    app.await_tasks(0, &[])?;
    assert_eq!(app.events("ResetDone")?, [""; 0]);
    Ok(obstacle)
}

#[test]
fn a_reset_resumes_after_the_operator_dies_halfway() -> Result<()> {
    let mut app = Counter::running("halfway", 2, &json!({}))?;
    let obstacle = begin_a_reset_that_cannot_end(&app)?;
    app.operator.process.kill()?;
    app.kafka().delete_topic(&obstacle)?;
    app.operator = app.sandbox.operator(&[])?;
    assert_eq!(app.settled()?["status"]["resetSequence"], 1);
    app.state_counts_the_input_once()
}

#[test]
fn a_clear_reset_that_is_withdrawn_halfway_never_counts_from_zero_in_silence() -> Result<()> {
    let app = Counter::running("withdrawn", 2, &json!({}))?;
    begin_a_reset_that_cannot_end(&app)?;
    app.edit(&json!({"pipelines": [app.pipeline(&json!([{"count": {"store": "counts"}}]))], "reset": null}))?;
    assert!(app.sandbox.await_event(super::APP, "ResetWithdrawn")?.contains("no offset has moved"));
    assert!(app.stopped_by("TopicLost")?.contains("Clear"));
    app.sandbox.await_object("streamapp", super::APP, |now| {
        ensure!(now.text("/status/problems/0/reason") == "ChangelogLost", "its status is {}", now["status"]);
        Ok(())
    })?;

    app.reset(&json!({"sequence": 2, "state": "Clear"}))?;
    app.state_counts_the_input_once()
}
