//! Which process may use an ordinal's transactional id, and what a dead operator can hold up.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    Record, holds_for,
    load::Load,
    proxy::{ApiKey, Proxy},
    report::State,
};

use super::{
    app::{A_WHILE, App},
    stand_in::{StandIn, launch_pod, pod_record, start_pod, uid},
};

#[test]
fn a_replaced_pod_that_lives_on_stops_for_good() -> Result<()> {
    let app = App::count(2)?;
    let operator = StandIn::take_over(&app)?;
    let proxy = Proxy::start(&app.kafka)?;
    let old_launch = launch_pod(&app, 0, &uid(0), &proxy.bootstrap(), &app.volume)?;
    let mut old = old_launch.start()?;
    operator.grant_first(0, 0)?;
    operator.grant_first(1, 0)?;
    let load = Load::start(&app.kafka, &app.input, 100, 200)?;
    old.await_ready()?;

    operator.write(&[pod_record(0, json!({"uid": "new", "retired": [uid(0)]}))])?;
    let mut new = launch_pod(&app, 0, "new", app.kafka.bootstrap(), &app.new_volume())?.start()?;
    old.await_problem("Retired")?;
    let initialisations = proxy.seen(ApiKey::InitProducerId).len();
    new.await_ready()?;
    old.kill()?;
    let mut old = old_launch.start()?;
    old.await_problem("Retired")?;
    holds_for(A_WHILE, "the old pod's retirement", || {
        ensure!(proxy.seen(ApiKey::InitProducerId).len() == initialisations, "it fenced its successor");
        old.ensure_stuck()
    })?;
    load.finish()?;
    app.await_exact_counts().map(drop)
}

#[test]
fn a_dead_operator_s_open_transaction_does_not_keep_a_pod_from_starting() -> Result<()> {
    let app = App::count(2)?;
    let operator = StandIn::take_over(&app)?;
    operator.grant_first(0, 0)?;
    operator.write_without_commit(&[StandIn::unowned(1).next(0).record(false, &[])])?;

    let (mut pod, _volume) = start_pod(&app, 0)?;
    let tasks: Vec<_> = pod.await_ready()?.tasks.into_iter().map(|task| (task.name, task.state)).collect();
    assert_eq!(tasks, [("0_0".to_owned(), State::Running)]);
    Ok(())
}

#[test]
fn a_pod_on_a_copied_volume_takes_a_new_process_id_when_it_is_told() -> Result<()> {
    let app = App::count(1)?;
    let operator = StandIn::take_over(&app)?;
    let launch = launch_pod(&app, 1, &uid(1), app.kafka.bootstrap(), &app.volume)?;
    let mut pod = launch.start()?;
    operator.grant_first(0, 1)?;
    let copied = pod.await_ready()?.process_id;

    operator.write(&[pod_record(1, json!({"uid": uid(1), "retired": [], "duplicateProcessId": copied}))])?;
    let fresh = pod.await_report("a new process id", |report| {
        Some(report.process_id.clone()).filter(|id| *id != copied)
    })?;
    pod.kill()?;
    assert_eq!(launch.start()?.await_ready()?.process_id, fresh);
    Ok(())
}

#[test]
fn a_pod_does_nothing_while_a_control_record_is_from_a_newer_release() -> Result<()> {
    let app = App::count(1)?;
    let operator = StandIn::take_over(&app)?;
    let grant = operator.grant_first(0, 0)?;
    let (mut pod, _volume) = start_pod(&app, 0)?;
    pod.await_ready()?;

    // But for its version, it says what the pod is doing already.
    let current = grant.record(false, &[]);
    let newer = current.value_text().replace(r#""version":1"#, r#""version":2"#);
    operator.write(&[Record::new(&*current.key_text(), newer)])?;
    let problem = pod.await_problem("PlanUnreadable")?;
    ensure!(problem.message.contains("format version 2"), "{}", problem.message);
    app.send(100, 10)?;
    app.ensure_silent(|| pod.ensure_stuck())?;

    operator.write(&[current])?;
    app.await_exact_counts().map(drop)
}
