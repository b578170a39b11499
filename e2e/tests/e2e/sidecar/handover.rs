//! Tasks that move between pods.

use std::time::Duration;

use anyhow::{Result, ensure};
use weir_e2e::{
    Record, eventually, holds_for,
    load::Load,
    process::Signal,
    proxy::{Action, ApiKey, Proxy, ResponseError},
    report::State,
    sidecar::Sidecar,
    wait::PATIENCE,
    wait_until,
};

use super::{
    app::{A_WHILE, App, flushing_often},
    rebuilds::{compact_tombstones_away, cut_in_half, delete_400_keys},
    restores::{await_progress, open_dead_transaction, throttle, watch_restore},
    stand_in::{Grant, StandIn, launch_pod, start_pod, uid},
};

fn await_running(pod: &mut Sidecar, grant: Grant) -> Result<()> {
    pod.await_report(&format!("{grant:?} to run"), |report| {
        let task = report.task(&format!("0_{}", grant.partition)).ok()?;
        (task.state == State::Running && task.grant == Some(grant.number)).then_some(())
    })
}

pub fn await_no_tasks(pod: &mut Sidecar) -> Result<()> {
    pod.await_report("the pod to be ready with no tasks", |report| {
        (report.ready && report.tasks.is_empty()).then_some(())
    })
}

#[test]
fn a_task_that_goes_to_its_standby_and_back_counts_each_record_once() -> Result<()> {
    let app = App::count(1)?;
    let operator = StandIn::take_over(&app)?;
    let mut pods = [start_pod(&app, 0)?, start_pod(&app, 1)?];
    let load = Load::start(&app.kafka, &app.input, 1, 500)?;
    let mut grant = StandIn::unowned(0);
    for (active, standby) in [(0, 1), (1, 0), (0, 1), (1, 0), (0, 1)] {
        grant = operator.grant(grant.next(active), &[standby])?;
        await_running(&mut pods[active as usize].0, grant)?;
        pods[standby as usize].0.await_task("0_0", State::Standby)?;
        app.kafka.await_records(&app.output, app.kafka.read(&app.output)?.len() + 100)?;
        operator.take_back(grant, &[0, 1])?;
    }
    operator.grant(grant.next(0), &[1])?;
    load.finish()?;
    app.await_exact_counts()?;

    // The standby has followed too.
    app.kafka.await_settled(&app.changelog)?;
    holds_for(A_WHILE, "both pods", || pods.iter_mut().try_for_each(|(pod, _)| pod.ensure_running()))?;
    for (pod, volume) in &mut pods {
        pod.await_report("no lag", |report| {
            report.tasks[0].restore.is_none_or(|left| left.remaining == 0).then_some(())
        })?;
        pod.stop()?;
        app.ensure_complete(volume)?;
    }
    Ok(())
}

#[test]
fn a_pod_that_wakes_up_after_it_was_fenced_commits_nothing() -> Result<()> {
    let app = App::count(1)?;
    let operator = StandIn::take_over(&app)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut frozen = launch_pod(&app, 0, &uid(0), &proxy.bootstrap(), &app.volume)?.start()?;
    let mut successor = start_pod(&app, 1)?.0;
    let grant = operator.grant_first(0, 0)?;
    app.send(500, 1)?;
    app.await_consumed()?;

    proxy.on(ApiKey::EndTxn, |_| Ok(Action::DropRequest));
    let commits = proxy.seen(ApiKey::EndTxn).len();
    app.send(250, 1)?;
    wait_until("a commit to be under way", || Ok(proxy.seen(ApiKey::EndTxn).len() > commits))?;
    frozen.signal(Signal::STOP)?;
    operator.revoke(grant, &[])?;
    operator.fence(0)?;
    let grant = operator.grant(grant.next(1), &[])?;
    app.send(250, 1)?;
    app.await_consumed()?;

    proxy.heal();
    frozen.signal(Signal::CONT)?;
    await_no_tasks(&mut frozen)?;
    frozen.stop()?;
    app.ensure_consistent(&app.volume)?;

    let _third = start_pod(&app, 2)?;
    operator.hand_over(grant, 2)?;
    await_no_tasks(&mut successor)?;
    app.send(1, 1)?;
    assert_eq!(app.await_exact_counts()?.into_values().collect::<Vec<_>>(), [1_001]);
    Ok(())
}

fn rebuild_survives_a_revocation(keys: usize) -> Result<()> {
    let mut app = App::count(1)?;
    app.seed_counts(keys)?;
    let operator = StandIn::take_over(&app)?;
    cut_in_half(&app.volume.largest_table_file(0)?)?;
    let proxy = Proxy::start(&app.kafka)?;
    throttle(&proxy, keys, Duration::from_secs(8));
    let mut pod = flushing_often(launch_pod(&app, 0, &uid(0), &proxy.bootstrap(), &app.volume)?).start()?;
    let grant = operator.grant_first(0, 0)?;

    await_progress(&mut pod, "0_0", keys as u64 / 4)?;
    operator.take_back(grant, &[])?;
    await_no_tasks(&mut pod)?;
    // The copy may catch the store as it closes.
    let saved = eventually("the store to be closed", || app.volume.dump(0))?;
    assert!((1..keys as i64).contains(&saved.offset), "the checkpoint is {}", saved.offset);
    saved.ensure_equals(&app.kafka.read(&app.changelog)?, saved.offset)?;

    proxy.heal();
    await_running(&mut pod, operator.grant(grant.next(0), &[])?)?;
    pod.stop()?;
    assert_eq!(app.ensure_stores_equal_changelog()?, keys);
    Ok(())
}

#[test]
fn a_rebuild_that_is_revoked_halfway_and_granted_again_ends_complete() -> Result<()> {
    rebuild_survives_a_revocation(20_000)
}

#[test]
#[ignore = "soak"]
fn a_large_rebuild_that_is_revoked_halfway_and_granted_again_ends_complete() -> Result<()> {
    rebuild_survives_a_revocation(500_000)
}

fn survives_regrants(times: usize) -> Result<()> {
    let app = App::count(1)?;
    let operator = StandIn::take_over(&app)?;
    let proxy = Proxy::start(&app.kafka)?;
    let launch = launch_pod(&app, 0, &uid(0), &proxy.bootstrap(), &app.volume)?;
    let mut pod = launch.env("WEIR_CLEANUP_DELAY", "100ms").start()?;
    await_no_tasks(&mut pod)?;
    let mut grant = StandIn::unowned(0);
    for _ in 0..times {
        proxy.on(ApiKey::OffsetFetch, |request| request.fail(ResponseError::CoordinatorLoadInProgress));
        let fetches = proxy.seen(ApiKey::OffsetFetch).len();
        grant = operator.grant(grant.next(0), &[])?;
        wait_until("a fetch of offsets to fail", || Ok(proxy.seen(ApiKey::OffsetFetch).len() > fetches))?;
        operator.revoke(grant, &[])?;
        proxy.heal();
        wait_until("the release", || operator.is_released(grant))?;

        grant = operator.grant(grant.next(0), &[])?;
        app.send(10, 10)?;
        await_running(&mut pod, grant)?;
        // Only the files of a task that has another owner are cleaned up.
        grant = operator.hand_over(grant, 1)?;
    }
    wait_until("the directory of the task that left to go", || Ok(!app.volume.store_dir(0).exists()))?;
    operator.grant(grant.next(0), &[])?;
    app.await_exact_counts()?;
    assert!(!pod.log()?.contains("lock"), "a lock was in the way");
    Ok(())
}

#[test]
fn a_task_can_come_and_go_while_offsets_fail_and_directories_are_cleaned_up() -> Result<()> {
    survives_regrants(5)
}

#[test]
#[ignore = "soak"]
fn a_task_can_come_and_go_fifty_times() -> Result<()> {
    survives_regrants(50)
}

fn keeps_committing_beside_a_restore(
    keys: usize,
    transaction_timeout: &str,
    restore: Duration,
) -> Result<()> {
    let mut app = App::count(2)?;
    app.seed((0..keys).map(|key| Record::long(format!("old-{key:07}"), 1).on_partition(1)))?;
    let operator = StandIn::take_over(&app)?;
    let proxy = Proxy::start(&app.kafka)?;
    let launch = launch_pod(&app, 0, &uid(0), &proxy.bootstrap(), &app.new_volume())?;
    let mut pod = launch.env("WEIR_TRANSACTION_TIMEOUT", transaction_timeout).start()?;
    let load = Load::start(&app.kafka, &app.input, 100, 100)?;
    await_running(&mut pod, operator.grant_first(0, 0)?)?;
    let initialisations = proxy.seen(ApiKey::InitProducerId).len();

    throttle(&proxy, keys, restore);
    operator.grant_first(1, 0)?;
    await_progress(&mut pod, "0_1", 1)?;
    let commits = proxy.seen(ApiKey::EndTxn).len();
    watch_restore(&mut pod, "0_1", restore + PATIENCE)?;
    let meanwhile = &proxy.seen(ApiKey::EndTxn)[commits..];
    ensure!(meanwhile.len() > restore.as_secs() as usize, "there were only {} commits", meanwhile.len());
    assert_eq!(proxy.seen(ApiKey::InitProducerId).len(), initialisations, "a transaction failed");
    load.finish()?;
    app.await_exact_counts().map(drop)
}

#[test]
fn a_running_task_keeps_committing_while_another_restores_beyond_the_transaction_timeout() -> Result<()> {
    keeps_committing_beside_a_restore(20_000, "5s", Duration::from_secs(7))
}

#[test]
#[ignore = "soak"]
fn a_running_task_keeps_committing_while_another_restores_for_minutes() -> Result<()> {
    keeps_committing_beside_a_restore(500_000, "10s", Duration::from_secs(180))
}

#[test]
fn a_task_that_returns_to_a_stale_copy_does_not_bring_deleted_keys_back() -> Result<()> {
    let app = App::table(1)?;
    let operator = StandIn::take_over(&app)?;
    let ((mut first, volume), _second) = (start_pod(&app, 0)?, start_pod(&app, 1)?);
    let grant = operator.grant_first(0, 0)?;
    app.send(1_000, 1_000)?;
    app.await_consumed()?;
    let grant = operator.hand_over(grant, 1)?;
    delete_400_keys(&app)?;
    compact_tombstones_away(&app)?;
    assert!(volume.store_dir(0).exists());

    await_running(&mut first, operator.hand_over(grant, 0)?)?;
    first.stop()?;
    assert_eq!(app.ensure_complete(&volume)?, 600);
    Ok(())
}

#[test]
fn a_standby_that_takes_over_waits_for_an_open_transaction_in_the_changelog() -> Result<()> {
    let app = App::count(1)?;
    let operator = StandIn::take_over(&app)?;
    let ((mut owner, _files), (mut pod, _volume)) = (start_pod(&app, 0)?, start_pod(&app, 1)?);
    let grant = operator.grant(StandIn::unowned(0).next(0), &[1])?;
    await_running(&mut owner, grant)?;
    pod.await_task("0_0", State::Standby)?;
    // The owner commits behind the open transaction, where the standby cannot read.
    let end_transaction = open_dead_transaction(&app)?;
    app.send(200, 200)?;
    app.await_consumed()?;
    operator.take_back(grant, &[1])?;
    app.send(200, 200)?;

    operator.grant(grant.next(1), &[])?;
    pod.await_task("0_0", State::Restoring)?;
    app.ensure_silent(|| pod.ensure_stuck())?;
    end_transaction()?;
    app.await_exact_counts().map(drop)
}

#[test]
fn a_terminating_pod_releases_what_is_revoked_and_nothing_else() -> Result<()> {
    let app = App::count(2)?;
    let operator = StandIn::take_over(&app)?;
    let launch =
        launch_pod(&app, 0, &uid(0), app.kafka.bootstrap(), &app.volume)?.env("WEIR_DRAIN_TIMEOUT", "5s");
    let mut pod = launch.start()?;
    let (revoked, kept) = (operator.grant_first(0, 0)?, operator.grant_first(1, 0)?);
    let load = Load::start(&app.kafka, &app.input, 100, 200)?;
    await_running(&mut pod, kept)?;

    pod.signal(Signal::TERM)?;
    pod.await_report("the pod to drain", |report| report.draining.then_some(()))?;
    operator.revoke(revoked, &[])?;
    assert!(pod.await_exit()?.success());
    assert!(operator.is_released(revoked)? && !operator.is_released(kept)?);

    let _pods = (launch.start()?, start_pod(&app, 1)?);
    operator.grant(revoked.next(1), &[])?;
    load.finish()?;
    app.await_exact_counts().map(drop)
}
