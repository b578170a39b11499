//! Where a volume is whole and its changelog is not, the changelog is written anew from the volume.

use anyhow::{Result, ensure};
use rstest::rstest;
use serde_json::json;
use weir_e2e::{
    Record, eventually, holds_for, load,
    proxy::{ApiKey, Proxy},
    wait_until,
};

use super::{
    app::{A_WHILE, App},
    crashes::{await_crash, crash_points},
    halts::await_halt,
    handover::await_no_tasks,
    stand_in::{StandIn, launch_pod, uid},
};

/// Enough for several transactions.
const KEYS: usize = 20_000;

fn counted(partitions: usize) -> Result<App> {
    let app = App::count(partitions)?;
    app.send(KEYS, KEYS)?;
    app.catch_up()?;
    Ok(app)
}

fn empty_changelog(app: &App) -> Result<()> {
    app.kafka.await_settled(&app.changelog)?;
    app.kafka.set_configs(&app.changelog, &[("cleanup.policy", "compact,delete"), ("retention.ms", "-1")])?;
    let end = app.kafka.end_offsets(&app.changelog)?[0];
    eventually("the records to go", || app.kafka.delete_records(&app.changelog, 0, end))
}

fn count_on_from_the_changelog_alone(app: &App) -> Result<()> {
    app.volume.lose()?;
    app.send(KEYS, KEYS)?;
    app.catch_up()?;
    app.await_exact_counts().map(drop)
}

#[test]
fn a_running_task_replaces_the_head_that_its_changelog_loses() -> Result<()> {
    let app = counted(1)?;
    let mut sidecar = app.start()?;
    sidecar.await_ready()?;
    empty_changelog(&app)?;
    wait_until("the rewrite", || {
        Ok(sidecar.get("/metrics")?.text()?.contains("weir_changelog_rewrites_total 1"))
    })?;
    sidecar.kill()?;
    count_on_from_the_changelog_alone(&app)
}

#[rstest]
fn a_rewrite_that_is_cut_short_passes_for_no_state_and_starts_over(
    #[values(false, true)] is_deleted: bool,
) -> Result<()> {
    let mut app = counted(1)?;
    if is_deleted {
        app.kafka.delete_topic(&app.changelog)?;
        app.reset(json!({"sequence": 1, "state": "Rewrite"}));
    } else {
        empty_changelog(&app)?;
    }
    for point in crash_points("rewrite-")? {
        await_crash(&mut *app.launch()?.crashing_at(&format!("{point}:2")).start()?, &point)?;
    }

    let mut elsewhere = app.launch_at(app.kafka.bootstrap(), &app.new_volume())?.start()?;
    await_halt(&app, &mut elsewhere, if is_deleted { "ChangelogLost" } else { "ChangelogTrimmed" })?;
    elsewhere.stop()?;
    app.catch_up()?;
    count_on_from_the_changelog_alone(&app)
}

#[test]
fn a_deleted_changelog_is_made_again_from_the_volume_on_request() -> Result<()> {
    let mut app = counted(2)?;
    app.kafka.delete_topic(&app.changelog)?;
    let mut sidecar = app.start()?;
    assert!(await_halt(&app, &mut sidecar, "ChangelogLost")?.message.contains("Rewrite"));
    sidecar.stop()?;

    app.reset(json!({"sequence": 1, "state": "Rewrite"}));
    app.catch_up()?;
    count_on_from_the_changelog_alone(&app)
}

#[test]
fn a_volume_that_lacks_the_last_commit_is_never_written_out() -> Result<()> {
    let mut app = counted(1)?;
    let old = app.new_volume();
    app.volume.copy_to(&old)?;
    app.send(10, 10)?;
    app.catch_up()?;
    app.kafka.delete_topic(&app.changelog)?;

    app.reset(json!({"sequence": 1, "state": "Rewrite"}));
    let mut sidecar = app.launch_at(app.kafka.bootstrap(), &old)?.start()?;
    await_halt(&app, &mut sidecar, "ChangelogLost")?;
    sidecar.stop()?;
    assert_eq!((app.kafka.end_offsets(&app.changelog)?, old.dump(0)?.rows.len()), (vec![0], KEYS));
    Ok(())
}

#[test]
fn a_reset_to_earlier_offsets_keeps_the_proof_of_the_changelog() -> Result<()> {
    let mut app = counted(1)?;
    empty_changelog(&app)?;
    app.volume.lose()?;
    app.reset(json!({"sequence": 1, "state": "CountTwice", "to": {"position": "earliest"}}));
    await_halt(&app, &mut app.start()?, "ChangelogTrimmed").map(drop)
}

#[test]
fn a_changelog_that_was_taken_over_is_proved_from_the_start() -> Result<()> {
    let mut app = App::count(1)?;
    app.seed_counts(100)?;
    let proxy = Proxy::start(&app.kafka)?;
    let mut sidecar = app.launch_behind(&proxy)?.start()?;
    let id = format!("{}-0", app.id);
    wait_until("a commit", || Ok(proxy.seen(ApiKey::EndTxn).iter().any(|request| request.mentions(&id))))?;
    sidecar.kill()?;
    app.start()?.await_ready()?;
    empty_changelog(&app)?;
    app.volume.lose()?;
    await_halt(&app, &mut app.start()?, "ChangelogTrimmed").map(drop)
}

#[test]
fn another_programs_record_in_a_changelog_changes_no_count() -> Result<()> {
    let app = counted(1)?;
    app.kafka.produce(&app.changelog, [Record::long(load::key(0), 500)])?;
    await_halt(&app, &mut app.start()?, "ChangelogDiffers").map(drop)
}

#[rstest]
fn the_files_of_a_task_that_has_left_stay_while_its_changelog_is_damaged(
    #[values(false, true)] is_trimmed: bool,
) -> Result<()> {
    let app = counted(1)?;
    let operator = StandIn::take_over(&app)?;
    operator.grant(StandIn::unowned(0).next(1), &[])?;
    if is_trimmed {
        empty_changelog(&app)?;
    } else {
        app.kafka.produce(&app.changelog, [Record::long(load::key(0), 500)])?;
    }
    let launch = launch_pod(&app, 0, &uid(0), app.kafka.bootstrap(), &app.volume)?;
    let mut pod = launch.env("WEIR_CLEANUP_DELAY", "100ms").start()?;
    await_no_tasks(&mut pod)?;
    holds_for(2 * A_WHILE, "the files to stay", || {
        ensure!(app.volume.store_dir(0).exists(), "they are gone");
        Ok(())
    })
}
