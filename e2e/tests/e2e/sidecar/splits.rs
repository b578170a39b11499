//! A coordinator that crashes can commit a transaction in some partitions, which its successor sees as open.
//! These tests write that marker themselves.

use std::{fs, sync::mpsc};

use anyhow::{Context, Result};
use kafka_protocol::messages::{
    DescribeTransactionsRequest, TransactionalId, WriteTxnMarkersRequest,
    write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic},
};
use rstest::rstest;
use serde_json::json;
use weir_e2e::{
    proxy::{Action, ApiKey, Proxy},
    sidecar::Sidecar,
    wait::PATIENCE,
    wait_until,
};

use super::{
    app::App,
    halts::{await_halt, leave_by_clearing},
};

const CHANGELOG: &str = "-changelog";
const OFFSETS: &str = "__consumer_offsets";
const OUTPUT: &str = "-out";

/// The app has counted some keys, and its commit of more has not reached the coordinator.
fn unanswered(keys: usize) -> Result<(App, Proxy, Sidecar)> {
    let app = App::count(1)?;
    if keys > 0 {
        app.send(keys, keys)?;
        app.catch_up()?;
    }
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = app.launch_behind(&proxy)?.env("WEIR_COMMIT_DOUBT_DELAY", "200ms").start()?;
    sidecar.await_ready()?;
    let (mut has_records, (dropped, drops)) = (false, mpsc::channel());
    let changelog = app.changelog.clone();
    proxy.intercept(move |request| {
        has_records |= request.api == ApiKey::AddPartitionsToTxn && request.mentions(&changelog);
        if !has_records || request.api != ApiKey::EndTxn {
            return Ok(Action::Pass);
        }
        dropped.send(()).ok();
        Ok(Action::DropRequest)
    });
    app.send(20, 20)?;
    drops.recv_timeout(PATIENCE)?;
    Ok((app, proxy, sidecar))
}

/// The app is dead, and its last transaction is committed only in the topic whose name ends so.
fn split(keys: usize, topic: &str) -> Result<App> {
    let (app, _proxy, mut sidecar) = unanswered(keys)?;
    sidecar.kill()?;
    let id = TransactionalId(format!("{}-0", app.id).into());
    let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![id]);
    let open = app.kafka.call(0, &request)?.transaction_states.remove(0);
    let part =
        open.topics.into_iter().find(|part| part.topic.ends_with(topic)).context("it is not open there")?;
    let topic =
        WritableTxnMarkerTopic::default().with_name(part.topic).with_partition_indexes(part.partitions);
    let marker = WritableTxnMarker::default()
        .with_producer_id(open.producer_id)
        .with_producer_epoch(open.producer_epoch)
        .with_transaction_result(true)
        .with_topics(vec![topic]);
    let written = app.kafka.call(1, &WriteTxnMarkersRequest::default().with_markers(vec![marker]))?;
    assert_eq!(written.markers[0].topics[0].partitions[0].error_code, 0);
    Ok(app)
}

#[rstest]
fn a_restart_finishes_the_commit_of_a_killed_process(
    #[values(CHANGELOG, OFFSETS, OUTPUT)] topic: &str,
) -> Result<()> {
    let app = split(10, topic)?;
    app.send(20, 20)?;
    app.catch_up()?;
    app.await_exact_counts()?;
    app.ensure_stores_equal_changelog().map(drop)
}

#[rstest]
fn a_split_that_nobody_could_finish_halts(
    #[values(CHANGELOG, OFFSETS)] topic: &str,
    #[values(0, 10)] keys: usize,
) -> Result<()> {
    let app = split(keys, topic)?;
    app.volume.lose()?;
    let mut sidecar = app.start()?;
    let problem = await_halt(&app, &mut sidecar, "ChangelogDiffers")?;
    sidecar.stop()?;
    leave_by_clearing(app, &problem)
}

#[test]
fn a_changelog_that_ran_ahead_of_its_offsets_is_rewritten_from_the_volume() -> Result<()> {
    let mut app = split(10, CHANGELOG)?;
    fs::remove_file(app.volume.app_dir().join(".commit")).ok();
    let mut sidecar = app.start()?;
    assert!(sidecar.await_problem("ChangelogDiffers")?.message.contains("Rewrite"));
    sidecar.stop()?;

    app.reset(json!({"sequence": 1, "state": "Rewrite"}));
    app.catch_up()?;
    app.await_exact_counts()?;
    app.ensure_stores_equal_changelog().map(drop)
}

#[test]
fn a_reset_that_moves_the_offsets_accepts_the_changelog_as_it_is() -> Result<()> {
    let mut app = split(10, OFFSETS)?;
    app.volume.lose()?;
    let mut sidecar = app.start()?;
    sidecar.await_problem("ChangelogDiffers")?;
    sidecar.stop()?;

    // It goes back, though to records that the changelog never got.
    let to = json!({"offsets": [{"topic": app.input, "partition": 0, "offset": 10}]});
    app.reset(json!({"sequence": 1, "state": "CountTwice", "to": to}));
    app.catch_up()?;
    app.await_exact_counts().map(drop)
}

#[test]
fn a_pod_offers_a_slow_commit_to_the_operator() -> Result<()> {
    let (app, proxy, sidecar) = unanswered(10)?;
    let is_offered =
        || Ok::<_, anyhow::Error>(sidecar.get("/v1/tasks")?.text()?.contains("unfinishedCommit"));
    wait_until("the offer", is_offered)?;
    proxy.heal();
    app.await_exact_counts()?;
    wait_until("the offer to end", || Ok(!is_offered()?))
}
