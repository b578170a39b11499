//! Faults of the broker itself, each on a broker of its own.

use std::{fs::OpenOptions, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use kafka_protocol::{
    ResponseError,
    messages::{DescribeTransactionsRequest, FindCoordinatorRequest, TransactionalId},
};
use serde_json::json;
use weir_e2e::{Record, broker::Broker, eventually, load::Load, process::Signal, proxy::Proxy, wait_until};

use super::{
    app::{App, STORE},
    halts::{await_halt, leave_by_clearing},
    rebuilds::delete_400_keys,
    restores::{append_aborted, await_progress, throttle},
};

#[test]
fn an_app_outlives_its_transactional_id_and_then_its_broker() -> Result<()> {
    let broker = Broker::start_killable(
        "127.0.0.1",
        1,
        &[
            "transactional.id.expiration.ms=2000",
            "transaction.remove.expired.transaction.cleanup.interval.ms=500",
            "producer.id.expiration.ms=2000",
            "producer.id.expiration.check.interval.ms=500",
        ],
    )?;
    let app = App::count_on(broker.kafka(), 2)?;
    app.send(100, 10)?;
    let mut sidecar = app.start()?;
    app.await_consumed()?;

    let id = TransactionalId(format!("{}-0", app.id).into());
    let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![id]);
    eventually("the transactional id to expire", || {
        let state = app.kafka.call(0, &request)?.transaction_states.remove(0);
        ensure!(state.error_code == ResponseError::TransactionalIdNotFound.code(), "it is {state:?}");
        Ok(())
    })?;
    app.send(100, 10)?;
    app.await_exact_counts()?;

    let load = Load::start(&app.kafka, &app.input, 100, 200)?;
    app.kafka.await_records(&app.output, 300)?;
    broker.kill(1)?;
    sidecar.await_report("the stall to show", |report| report.problem.clone())?;
    sidecar.ensure_stuck()?;
    broker.restart(1)?;
    load.finish()?;
    app.await_exact_counts()?;
    sidecar.await_ready().map(drop)
}

/// The coordinator dies with a commit that only its own log holds. It is back before the controller
/// has replaced it, and writes that commit's markers to the other brokers' partitions.
#[test]
#[ignore = "soak"]
fn a_coordinator_that_restarts_before_it_is_replaced_splits_no_transaction() -> Result<()> {
    let broker = Broker::start_killable("127.0.0.1", 3, &["broker.session.timeout.ms=18000"])?;
    let app = eventually("all three brokers", || App::count_on(broker.kafka(), 3))?;
    app.catch_up()?;
    app.send(100, 10)?;
    let mut sidecar = app.launch()?.freezing_at("commit-offsets-sent").start()?;
    sidecar.await_frozen()?;
    let open = app.kafka.end_offsets(&app.output)?;
    ensure!(open.iter().any(|end| *end > 0), "the open transaction has no output");

    let id = format!("{}-0", app.id);
    let request = FindCoordinatorRequest::default().with_key_type(1).with_key(id.into());
    let coordinator = u8::try_from(app.kafka.call(1, &request)?.node_id.0)?;
    let signal_followers = |signal| {
        (1..=3).filter(|number| *number != coordinator).try_for_each(|number| broker.signal(number, signal))
    };
    signal_followers(Signal::STOP)?;
    // Until the fetches that they left waiting have been answered.
    sleep(Duration::from_secs(1));
    let logged = broker.log_bytes(coordinator, "__transaction_state");
    sidecar.signal(Signal::CONT)?;
    wait_until("the commit to be logged", || {
        Ok(broker.log_bytes(coordinator, "__transaction_state") > logged)
    })?;
    broker.kill(coordinator)?;
    signal_followers(Signal::CONT)?;
    broker.restart(coordinator)?;

    app.await_exact_counts()?;
    sidecar.stop()?;
    app.ensure_stores_equal_changelog().map(drop)
}

/// A broker that comes back with a shorter log is what an unclean leader election leaves.
#[test]
fn a_changelog_that_is_cut_back_halts_a_restore_and_a_complete_copy_alike() -> Result<()> {
    const KEYS: usize = 20_000;
    let broker = Broker::start_killable("127.0.0.1", 1, &[])?;
    let (mut restoring, mut complete) =
        (App::count_on(broker.kafka(), 1)?, App::count_on(broker.kafka(), 1)?);
    restoring.seed_counts(KEYS)?;
    complete.seed_counts(KEYS)?;
    complete.catch_up()?;
    let proxy = Proxy::start(&restoring.kafka)?;
    throttle(&proxy, KEYS, Duration::from_secs(30));
    let mut first = restoring.launch_behind(&proxy)?.start()?;
    await_progress(&mut first, "0_0", 1)?;

    broker.kill(1)?;
    for app in [&restoring, &complete] {
        let segment = broker.log_dir(1).join(format!("{}-0/{:020}.log", app.changelog, 0));
        let segment = OpenOptions::new().write(true).open(segment)?;
        segment.set_len(segment.metadata()?.len() * 4 / 5)?;
    }
    proxy.heal();
    broker.restart(1)?;

    let second = complete.start()?;
    for (mut app, mut sidecar, keys_kept) in [(restoring, first, 1), (complete, second, KEYS)] {
        let problem = await_halt(&app, &mut sidecar, "ChangelogTruncated")?;
        for offset in [app.kafka.end_offsets(&app.changelog)?[0], KEYS as i64] {
            assert!(problem.message.contains(&offset.to_string()), "{}", problem.message);
        }
        sidecar.stop()?;
        assert!(app.volume.dump(0)?.rows.len() >= keys_kept);
        // A restart must not take the shorter log for the whole.
        app.start()?.await_problem("ChangelogTruncated")?;
        app.seeded.clear();
        leave_by_clearing(app, &problem)?;
    }
    Ok(())
}

#[test]
fn a_changelog_that_lost_its_last_deletes_halts_though_it_has_grown_again_and_is_rewritten() -> Result<()> {
    let broker = Broker::start_killable("127.0.0.1", 1, &[])?;
    let table = || App::new(broker.kafka(), 1, json!({"table": {"store": STORE}}));
    let (apps, mut cuts) = ([table()?, table()?], Vec::new());
    for app in &apps {
        app.send(1_000, 1_000)?;
        app.catch_up()?;
        app.kafka.await_settled(&app.changelog)?;
        let segment = broker.log_dir(1).join(format!("{}-0/{:020}.log", app.changelog, 0));
        cuts.push((segment.metadata()?.len(), segment));
        let mut sidecar = app.start()?;
        delete_400_keys(app)?;
        sidecar.stop()?;
    }
    broker.kill(1)?;
    for (length, segment) in cuts {
        OpenOptions::new().write(true).open(segment)?.set_len(length)?;
    }
    broker.restart(1)?;
    append_aborted(&apps[1], (0..1_000).map(|_| Record::new("never", "")))?;

    for (mut app, reason) in apps.into_iter().zip(["ChangelogTruncated", "ChangelogDiffers"]) {
        for volume in [&app.new_volume(), &app.volume] {
            let mut sidecar = app.launch_at(app.kafka.bootstrap(), volume)?.start()?;
            assert!(sidecar.await_problem(reason)?.message.contains("Rewrite"));
            sidecar.stop()?;
        }
        app.reset(json!({"sequence": 1, "state": "Rewrite"}));
        app.catch_up()?;
        assert_eq!(app.ensure_stores_equal_changelog()?, 600);
    }
    Ok(())
}
