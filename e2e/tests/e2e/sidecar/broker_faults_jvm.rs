//! Faults of the broker itself, each on a broker of its own.

use std::{fs::OpenOptions, time::Duration};

use anyhow::{Result, ensure};
use kafka_protocol::{
    ResponseError,
    messages::{DescribeTransactionsRequest, TransactionalId},
};
use weir_e2e::{broker::Broker, eventually, load::Load, proxy::Proxy};

use super::{
    app::App,
    halts::{await_halt, leave_by_clearing},
    restores::{await_progress, throttle},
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
