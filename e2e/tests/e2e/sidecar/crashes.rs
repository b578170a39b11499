//! However a process dies, each record is counted once and each store agrees with its changelog.

use std::{os::unix::process::ExitStatusExt, process::Command, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use rstest::rstest;
use weir_e2e::{
    binary, holds_for,
    load::Load,
    process::{Process, Signal, output_of},
    proxy::{Action, ApiKey, Proxy},
    sidecar::TEST_BUILD,
    wait_until,
};

use super::app::{A_WHILE, App, flushing_often};

const STAGES: [&str; 5] = ["commit-", "flush-", "restore-", "clean-up-", "rewrite-"];

pub fn crash_points(stage: &str) -> Result<Vec<String>> {
    let listed = output_of(Command::new(binary(TEST_BUILD)?).arg("crash-points"))?;
    for point in listed.lines() {
        ensure!(STAGES.iter().any(|stage| point.starts_with(stage)), "no test goes through {point}");
    }
    let points: Vec<_> = listed.lines().filter(|point| point.starts_with(stage)).map(str::to_owned).collect();
    ensure!(!points.is_empty(), "there is no crash point {stage}*");
    Ok(points)
}

pub fn await_crash(process: &mut Process, point: &str) -> Result<()> {
    let status = process.await_exit().with_context(|| format!("{point} was not reached"))?;
    ensure!(status.signal() == Some(Signal::ABORT.as_raw()), "at {point} the process ended with {status}");
    Ok(())
}

fn finish_exactly(app: &App) -> Result<()> {
    app.catch_up()?;
    app.await_exact_counts()?;
    app.ensure_stores_equal_changelog().map(drop)
}

#[rstest]
#[case::of_a_commit("commit-")]
#[case::of_a_flush("flush-")]
fn a_crash_at_any_step_under_load_changes_no_count(#[case] stage: &str) -> Result<()> {
    let app = App::count(2)?;
    let load = Load::start(&app.kafka, &app.input, 50, 500)?;
    for point in crash_points(stage)? {
        // The first hit follows the recovery from the last crash; the fourth is in a steady state.
        for hit in [1, 4] {
            let launch = flushing_often(app.launch()?).crashing_at(&format!("{point}:{hit}"));
            await_crash(&mut *launch.start()?, &point)?;
            app.ensure_consistent(&app.volume).with_context(|| format!("after {point}:{hit}"))?;
        }
    }
    load.finish()?;
    finish_exactly(&app)
}

#[test]
fn a_crash_at_any_step_of_a_restore_changes_no_count() -> Result<()> {
    let mut app = App::count(2)?;
    app.seed_counts(5_000)?;
    app.catch_up()?;
    for point in crash_points("restore-")? {
        app.volume.lose()?;
        app.send(500, 500)?;
        let launch = flushing_often(app.launch()?).crashing_at(&format!("{point}:2"));
        await_crash(&mut *launch.start()?, &point)?;
        app.ensure_consistent(&app.volume).with_context(|| format!("after {point}"))?;
        app.catch_up()?;
        app.ensure_stores_equal_changelog()?;
    }
    app.await_exact_counts().map(drop)
}

#[test]
fn a_crash_at_any_step_of_a_clean_up_changes_no_count() -> Result<()> {
    let app = App::count(2)?;
    for point in crash_points("clean-up-")? {
        app.send(200, 20)?;
        app.catch_up()?;
        let mut clean_up = Process::spawn(
            "clean-up",
            app.volume.clean_up_command_of(TEST_BUILD)?.env("WEIR_CRASH_AT", &point),
        )?;
        await_crash(&mut clean_up, &point)?;
    }
    app.send(200, 20)?;
    finish_exactly(&app)
}

fn survives_kills(kills: usize) -> Result<()> {
    let app = App::count(4)?;
    let load = Load::start(&app.kafka, &app.input, 200, 1_000)?;
    let mut random = fastrand::Rng::with_seed(7);
    for kill in 0..kills {
        let mut sidecar = flushing_often(app.launch()?).start()?;
        // Most kills fall among the commits, and the others into the start.
        if kill % 3 != 2 {
            sidecar.await_ready()?;
        }
        thread::sleep(Duration::from_millis(random.u64(..400)));
        sidecar.kill()?;
        if kill % 4 == 3 && app.volume.root.exists() {
            app.volume.lose()?;
        }
    }
    load.finish()?;
    finish_exactly(&app)
}

#[test]
fn kills_at_random_moments_change_no_count() -> Result<()> {
    survives_kills(12)
}

#[test]
#[ignore = "soak"]
fn hundreds_of_kills_change_no_count() -> Result<()> {
    survives_kills(300)
}

#[test]
fn what_an_open_transaction_counted_never_reaches_the_disk() -> Result<()> {
    let app = App::count(1)?;
    app.send(1_000, 1)?;
    app.catch_up()?;
    app.volume.lose()?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = flushing_often(app.launch_behind(&proxy)?).start()?;
    sidecar.await_ready()?;

    proxy.on(ApiKey::EndTxn, |_| Ok(Action::DropRequest));
    app.send(500, 1)?;
    wait_until("an open transaction", || {
        Ok(app.kafka.stable_offsets(&app.changelog)? < app.kafka.end_offsets(&app.changelog)?)
    })?;
    holds_for(A_WHILE, "the process, through many flushes", || sidecar.ensure_running())?;
    sidecar.kill()?;
    let stored = app.volume.dump(0)?.rows.into_values().next().context("nothing was flushed")?;
    assert!(stored.ends_with(&1_000_i64.to_be_bytes()), "{stored:?}");

    app.catch_up()?;
    assert_eq!(app.await_exact_counts()?.into_values().collect::<Vec<_>>(), [1_500]);
    Ok(())
}
