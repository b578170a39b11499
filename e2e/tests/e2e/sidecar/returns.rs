//! A store and its input's offsets come back together, or the edit is refused.

use anyhow::Result;
use kafka_protocol::messages::{
    GroupId, OffsetDeleteRequest,
    offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic},
};
use rstest::rstest;
use serde_json::{Value, json};
use weir_e2e::{eventually, load, wait_until};

use super::app::{App, STORE};

/// Counts three records, and then runs a plan that does not read the input. Returns the first plan's pipelines.
fn count_and_remove(app: &mut App, keeps_store: bool) -> Result<Value> {
    let other = format!("{}-other", app.id);
    app.kafka.create_topic(&other, 1, &[])?;
    app.spec["internalTopics"]["adopt"] = true.into();
    app.send(3, 1)?;
    let mut sidecar = app.start()?;
    app.kafka.await_records(&app.output, 3)?;
    sidecar.stop()?;
    let pipelines = app.spec["pipelines"].clone();
    app.spec["pipelines"][0]["from"]["topic"] = other.as_str().into();
    if !keeps_store {
        app.spec["pipelines"][0]["steps"] = json!([]);
    }
    // A repartition is drained first. The new input gets its offsets as the plan comes into force.
    let mut sidecar = app.start()?;
    wait_until("the new plan", || Ok(app.kafka.committed_offsets(&app.id, &other)? == [Some(0)]))?;
    sidecar.await_ready()?;
    sidecar.stop()?;
    app.send(1, 1)?;
    Ok(pipelines)
}

/// As the broker does, a week after the last reader has left.
fn expire_offsets(app: &App) -> Result<()> {
    let topic = OffsetDeleteRequestTopic::default()
        .with_name(kafka_protocol::messages::TopicName(app.input.clone().into()))
        .with_partitions(vec![OffsetDeleteRequestPartition::default()]);
    let request =
        OffsetDeleteRequest::default().with_group_id(GroupId(app.id.clone().into())).with_topics(vec![topic]);
    eventually("the offsets to go", || {
        app.kafka.call(0, &request)?;
        anyhow::ensure!(app.kafka.committed_offsets(&app.id, &app.input)? == [None], "they have not");
        Ok(())
    })
}

fn ensure_refused(app: &App) -> Result<()> {
    let mut sidecar = app.start()?;
    sidecar.await_log("StateOutOfStep")?;
    assert!(!sidecar.await_exit()?.success());
    let log = sidecar.log()?;
    let refusal = log.lines().find(|line| line.contains("StateOutOfStep")).unwrap_or_default();
    assert!(
        [&format!("store {STORE}"), &app.input, "reset.to"].iter().all(|it| refusal.contains(it)),
        "{refusal}"
    );
    app.ensure_counts_so_far(3)
}

#[test]
fn a_pipeline_that_comes_back_with_its_offsets_counts_on() -> Result<()> {
    let mut app = App::count(1)?;
    app.spec["pipelines"] = count_and_remove(&mut app, false)?;
    app.catch_up()?;
    app.await_exact_counts().map(drop)
}

#[rstest]
#[case::with_its_store(json!([]), false)]
#[case::into_a_store_that_stayed(json!([]), true)]
#[case::with_a_store_behind_a_repartition(json!([{"groupBy": {"key": "key + ''"}}]), false)]
fn an_input_whose_offsets_have_expired_comes_back_only_with_a_reset(
    #[case] mut steps: Value,
    #[case] keeps_store: bool,
) -> Result<()> {
    let mut app = App::count(1)?;
    steps.as_array_mut().unwrap().push(json!({"count": {"store": STORE}}));
    app.spec["pipelines"][0]["steps"] = steps;
    let pipelines = count_and_remove(&mut app, keeps_store)?;
    expire_offsets(&app)?;
    app.spec["pipelines"] = pipelines;
    ensure_refused(&app)?;

    app.reset(json!({"sequence": 1, "to": {"offsets": [{"topic": app.input, "partition": 0, "offset": 3}]}}));
    let _sidecar = app.start()?;
    app.kafka.await_records(&app.output, 4)?;
    app.await_exact_counts().map(drop)
}

#[test]
fn offsets_do_not_come_back_without_their_store() -> Result<()> {
    let mut app = App::count(1)?;
    app.spec["pipelines"] = count_and_remove(&mut app, false)?;
    app.kafka.delete_topic(&app.changelog)?;
    ensure_refused(&app)
}

#[test]
fn a_reset_has_to_say_where_every_partition_goes_on() -> Result<()> {
    let mut app = App::count(2)?;
    app.spec["pipelines"] = count_and_remove(&mut app, false)?;
    eventually("the group to be deleted", || app.kafka.delete_group(&app.id))?;
    app.reset(json!({"sequence": 1, "to": {"offsets": [{"topic": app.input, "partition": 0, "offset": 0}]}}));
    ensure_refused(&app)
}

#[test]
fn a_store_counts_on_through_a_change_of_input_and_back() -> Result<()> {
    let mut app = App::count(1)?;
    let pipelines = count_and_remove(&mut app, true)?;
    app.kafka.produce(&format!("{}-other", app.id), load::records(2, 1))?;
    let mut sidecar = app.start()?;
    app.kafka.await_records(&app.output, 5)?;
    sidecar.stop()?;

    app.spec["pipelines"] = pipelines;
    app.catch_up()?;
    app.ensure_counts_so_far(6)
}
