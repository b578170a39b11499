//! Requests that are slow, repeated or lost, and brokers that are out of reach.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use kafka_protocol::messages::EndTxnResponse;
use rstest::rstest;
use weir_e2e::{
    footprint::Footprint,
    holds_for,
    load::Load,
    proxy::{Action, ApiKey, Proxy, ResponseError},
    sidecar::Sidecar,
    wait::{PATIENCE, within},
};

use super::app::{App, flushing_often};

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Keeps the app under load until `faults` reaches `enough`, then checks everything.
fn run_through_faults(
    app: &App,
    proxy: &Proxy,
    mut sidecar: Sidecar,
    faults: &AtomicUsize,
    enough: usize,
) -> Result<()> {
    let load = Load::start(&app.kafka, &app.input, 100, 500)?;
    let mut committed = Vec::new();
    within(PATIENCE + millis(enough as u64 * 1_000), "enough faults", || {
        committed.extend(app.kafka.committed_offsets(&app.id, &app.input)?[0]);
        let so_far = faults.load(Ordering::Relaxed);
        ensure!(so_far >= enough, "there were {so_far}");
        Ok(())
    })?;
    ensure!(committed.is_sorted(), "the committed offset went back: {committed:?}");
    proxy.heal();
    load.finish()?;
    app.await_exact_counts()?;
    sidecar.await_ready()?;
    sidecar.stop()?;
    app.ensure_stores_equal_changelog().map(drop)
}

fn survives_random_faults(seed: u64, enough: usize) -> Result<()> {
    let app = App::count(2)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = flushing_often(app.launch_behind(&proxy)?).start()?;
    sidecar.await_ready()?;
    let (mut random, faults) = (fastrand::Rng::with_seed(seed), Arc::new(AtomicUsize::new(0)));
    let counted = faults.clone();
    proxy.intercept(move |request| {
        // Fetches are so many that they would use up all the faults.
        let one_in = if request.api == ApiKey::Fetch { 40 } else { 12 };
        if random.u32(..one_in) > 0 {
            return Ok(Action::Pass);
        }
        counted.fetch_add(1, Ordering::Relaxed);
        Ok(match random.u32(..5) {
            0 => Action::Delay(millis(random.u64(..300))),
            1 => Action::Repeat,
            2 => Action::DropRequest,
            3 => Action::DropResponse,
            _ => Action::DeliverLate(millis(random.u64(..600))),
        })
    });
    run_through_faults(&app, &proxy, sidecar, &faults, enough)
}

#[test]
fn fetching_goes_on_after_its_connection_is_closed() -> Result<()> {
    let app = App::count(1)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = app.launch_behind(&proxy)?.start()?;
    sidecar.await_ready()?;
    for _ in 0..3 {
        let ((dropped, drops), input) = (mpsc::sync_channel(0), app.kafka.topic(&app.input)?.id_bytes()?);
        proxy.on(ApiKey::Fetch, move |request| {
            let is_awaited = request.mentions(&input) && dropped.try_send(()).is_ok();
            Ok(if is_awaited { Action::DropRequest } else { Action::Pass })
        });
        drops.recv_timeout(PATIENCE)?;
        app.send(100, 10)?;
        app.await_consumed()?;
    }
    app.await_exact_counts().map(drop)
}

#[test]
fn delayed_repeated_and_dropped_requests_change_no_count() -> Result<()> {
    survives_random_faults(1, 50)
}

#[rstest]
#[ignore = "soak"]
fn hundreds_of_network_faults_change_no_count(#[values(2, 3)] seed: u64) -> Result<()> {
    survives_random_faults(seed, 500)
}

/// The client's retry overtakes a request, which then arrives in the middle of a later transaction.
/// A late commit would commit half of that one, and late offsets would replace its own.
#[rstest]
#[case::a_commit(ApiKey::EndTxn, ApiKey::TxnOffsetCommit)]
#[case::offsets(ApiKey::TxnOffsetCommit, ApiKey::EndTxn)]
fn a_request_that_arrives_after_its_retry_changes_no_count(
    #[case] late: ApiKey,
    #[case] held: ApiKey,
) -> Result<()> {
    let app = App::count(1)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = app.launch_behind(&proxy)?.start()?;
    sidecar.await_ready()?;
    let (mut seen, rounds) = (0, Arc::new(AtomicUsize::new(0)));
    let counted = rounds.clone();
    proxy.intercept(move |request| {
        if request.api == late {
            seen += 1;
            match seen % 4 {
                1 => return Ok(Action::DeliverLate(millis(1_000))),
                0 => drop(counted.fetch_add(1, Ordering::Relaxed)),
                _ => {}
            }
        }
        Ok(if request.api == held { Action::Delay(millis(600)) } else { Action::Pass })
    });
    run_through_faults(&app, &proxy, sidecar, &rounds, 3)
}

#[test]
fn a_commit_that_succeeded_and_reported_an_error_is_not_repeated() -> Result<()> {
    let app = App::count(2)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = app.launch_behind(&proxy)?.start()?;
    sidecar.await_ready()?;
    let (mut commits, faults) = (0, Arc::new(AtomicUsize::new(0)));
    let counted = faults.clone();
    proxy.on(ApiKey::EndTxn, move |request| {
        commits += 1;
        if commits % 3 != 0 {
            return Ok(Action::Pass);
        }
        // The first is fatal to the client, and the second only to its transaction.
        let errors = [ResponseError::ProducerFenced, ResponseError::UnknownServerError];
        let code = errors[counted.fetch_add(1, Ordering::Relaxed) % 2].code();
        request.edit_response(move |response: &mut EndTxnResponse| response.error_code = code)
    });
    run_through_faults(&app, &proxy, sidecar, &faults, 4)
}

/// Aborting it instead would split a transaction whose markers the old coordinator still sends.
#[rstest]
#[case::refuses(false)]
#[case::is_silent(true)]
fn a_commit_is_seen_through_while_its_coordinator(#[case] is_silent: bool) -> Result<()> {
    let app = App::count(1)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = app.launch_behind(&proxy)?.env("WEIR_KAFKA_TIMEOUT", "3s").start()?;
    sidecar.await_ready()?;
    let (mut first, kafka) = (None::<Instant>, app.kafka.clone());
    let (output, commits) = (app.output.clone(), proxy.seen(ApiKey::EndTxn).len());
    proxy.on(ApiKey::EndTxn, move |request| {
        let has_output = kafka.end_offsets(&output)? != [0];
        match has_output && first.get_or_insert(request.received).elapsed() < Duration::from_secs(5) {
            false => Ok(Action::Pass),
            true if is_silent => Ok(Action::Delay(Duration::from_secs(60))),
            true => request.fail(ResponseError::NotCoordinator),
        }
    });

    app.send(100, 10)?;
    app.await_exact_counts()?;
    assert!(proxy.seen(ApiKey::EndTxn).len() > commits + 2, "the commit was not held up");
    assert_eq!(app.kafka.read(&app.output)?[0].offset, 0, "the first transaction was aborted");
    Ok(())
}

/// librdkafka itself would wait for the coordinator without end, and the pod would look healthy.
#[test]
fn a_group_coordinator_that_cannot_be_reached_shows_and_then_heals() -> Result<()> {
    let app = App::count(1)?;
    let proxy = Proxy::start(&app.kafka)?;
    let sidecar = app.launch_behind(&proxy)?.env("WEIR_TRANSACTION_TIMEOUT", "3s").start()?;
    app.send(100, 10)?;
    app.await_consumed()?;

    // The transaction gets as far as its offsets, and then every broker is gone.
    let (mut is_down, (went_down, down)) = (false, mpsc::channel());
    proxy.intercept(move |request| {
        if request.api == ApiKey::TxnOffsetCommit && !mem::replace(&mut is_down, true) {
            went_down.send(())?;
        }
        Ok(if is_down { Action::DropRequest } else { Action::Pass })
    });
    app.send(100, 10)?;
    down.recv_timeout(PATIENCE)?;
    sidecar.await_log("committing offsets")?;
    sidecar.ensure_stuck()?;
    proxy.heal();
    app.await_exact_counts().map(drop)
}

fn survives_an_outage(transaction_timeout: &str, outage: Duration) -> Result<()> {
    let app = App::count(2)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar =
        app.launch_behind(&proxy)?.env("WEIR_TRANSACTION_TIMEOUT", transaction_timeout).start()?;
    let load = Load::start(&app.kafka, &app.input, 100, 500)?;
    app.kafka.await_records(&app.output, 100)?;

    proxy.cut();
    load.finish()?;
    app.send(10_000, 100)?;
    sidecar.await_report("the stall to show", |report| report.problem.clone().filter(|_| !report.ready))?;
    holds_for(outage, "the stall", || sidecar.ensure_stuck())?;
    proxy.heal();
    app.await_exact_counts()?;
    sidecar.await_ready().map(drop)
}

#[test]
fn an_outage_beyond_the_transaction_timeout_shows_and_then_heals() -> Result<()> {
    survives_an_outage("3s", Duration::from_secs(4))
}

#[test]
#[ignore = "soak"]
fn an_outage_of_minutes_shows_and_then_heals() -> Result<()> {
    survives_an_outage("10s", Duration::from_secs(360))
}

#[test]
fn a_process_that_starts_or_idles_without_kafka_is_not_ready_until_it_returns() -> Result<()> {
    let app = App::count(1)?;
    app.catch_up()?;
    let proxy = Proxy::start(&app.kafka)?;
    proxy.cut();
    let mut sidecar = app.launch_behind(&proxy)?.env("WEIR_TRANSACTION_TIMEOUT", "3s").start()?;
    for _ in ["at the start", "while idle"] {
        sidecar.await_problem("KafkaUnavailable")?;
        sidecar.ensure_stuck()?;
        proxy.heal();
        app.send(100, 10)?;
        app.await_exact_counts()?;
        sidecar.await_ready()?;
        proxy.cut();
    }
    Ok(())
}

/// Each failed commit ends a session, with its clients, threads and open stores.
#[test]
#[ignore = "soak"]
fn hundreds_of_sessions_leave_memory_threads_files_and_disk_flat() -> Result<()> {
    let app = App::count(2)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = flushing_often(app.launch_behind(&proxy)?).start()?;
    let mut survive = |faults: usize| {
        let (load, seen) =
            (Load::start(&app.kafka, &app.input, 1_000, 2_000)?, Arc::new(AtomicUsize::new(0)));
        let counted = seen.clone();
        proxy.on(ApiKey::EndTxn, move |_| {
            Ok(if counted.fetch_add(1, Ordering::Relaxed) % 4 == 0 {
                Action::DropResponse
            } else {
                Action::Pass
            })
        });
        within(10 * PATIENCE, "enough faults", || {
            ensure!(seen.load(Ordering::Relaxed) >= 4 * faults, "there are too few");
            Ok(())
        })?;
        proxy.heal();
        load.finish()?;
        app.await_consumed()?;
        sidecar.await_ready()?;
        anyhow::Ok((Footprint::of(&sidecar)?, app.volume.bytes()?))
    };
    let ((early, early_disk), (_, late_disk)) = (survive(40)?, survive(200)?);
    assert!(sidecar.log()?.matches("starting over").count() >= 200);
    early.await_same(&sidecar)?;
    println!("from {early_disk} to {late_disk} bytes on disk");
    assert!(late_disk < early_disk + (1 << 20));
    app.await_exact_counts().map(drop)
}
