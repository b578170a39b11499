//! A local copy that cannot be trusted is thrown away, and the task says why.

use std::{fs, path::Path};

use anyhow::Result;
use rstest::rstest;
use weir_e2e::{Record, load, report::Report, wait_until};

use super::{
    app::App,
    restores::{COMPACT_AT_ONCE, append_aborted, windowed_count},
};

/// For each task, why it was rebuilt.
fn reasons(report: &Report) -> Vec<Option<&str>> {
    report.tasks.iter().map(|task| Some(task.rebuilt.as_ref()?.reason.as_str())).collect()
}

/// Runs until the input is consumed, and returns the last report before the clean stop.
fn catch_up_and_report(app: &App) -> Result<Report> {
    let mut sidecar = app.start()?;
    app.await_consumed()?;
    let report = sidecar.await_ready()?;
    sidecar.stop()?;
    Ok(report)
}

pub fn cut_in_half(file: &Path) -> Result<()> {
    let bytes = fs::read(file)?;
    Ok(fs::write(file, &bytes[..bytes.len() / 2])?)
}

/// The store still opens, and the damage shows only when a key in that block is read.
fn flip_a_byte(file: &Path) -> Result<()> {
    let mut bytes = fs::read(file)?;
    let middle = bytes.len() / 3;
    bytes[middle] ^= 0xff;
    Ok(fs::write(file, bytes)?)
}

#[rstest]
#[case::cut_short(cut_in_half)]
#[case::with_a_flipped_byte(flip_a_byte)]
#[case::missing(|file: &Path| Ok(fs::remove_file(file)?))]
#[case::with_no_list_of_files(|file: &Path| Ok(fs::write(file.with_file_name("CURRENT"), "")?))]
fn only_the_task_with_a_damaged_file_is_rebuilt(#[case] damage: fn(&Path) -> Result<()>) -> Result<()> {
    let mut app = App::count(2)?;
    app.seed_counts(10_000)?;
    app.catch_up()?;
    damage(&app.volume.largest_table_file(1)?)?;

    app.send(10_000, 10_000)?;
    assert_eq!(reasons(&catch_up_and_report(&app)?), [None, Some("StoreCorrupt")]);
    app.await_exact_counts()?;
    assert_eq!(app.ensure_stores_equal_changelog()?, 10_000);
    Ok(())
}

#[rstest]
fn a_volume_from_another_cluster_is_never_used(#[values(0, 5_000)] keys_here: usize) -> Result<()> {
    let mut app = App::count(1)?;
    app.send(9_000, 3_000)?;
    app.catch_up()?;

    // The same names with other ids and records are what another cluster looks like.
    app.delete_topics()?;
    app.create_topics()?;
    app.seed_counts(keys_here)?;
    app.send(100, 100)?;
    assert_eq!(reasons(&catch_up_and_report(&app)?), [Some("ForeignStore")]);
    app.await_exact_counts()?;
    assert_eq!(app.ensure_stores_equal_changelog()?, keys_here.max(100));
    Ok(())
}

#[test]
fn a_copy_behind_a_lost_head_halts_and_is_kept() -> Result<()> {
    let app = windowed_count()?;
    let old = app.new_volume();
    app.send(100, 100)?;
    app.catch_up()?;
    app.volume.copy_to(&old)?;
    app.send(100, 100)?;
    app.catch_up()?;
    app.kafka.await_settled(&app.changelog)?;
    app.kafka.delete_records(&app.changelog, 0, app.kafka.end_offsets(&app.changelog)?[0])?;

    app.volume.lose()?;
    old.copy_to(&app.volume)?;
    let mut sidecar = app.start()?;
    super::halts::await_halt(&app, &mut sidecar, "ChangelogTrimmed")?;
    sidecar.stop()?;
    assert_eq!(app.volume.dump(0)?.rows.len(), 100);
    Ok(())
}

pub fn delete_400_keys(app: &App) -> Result<()> {
    app.kafka.produce(&app.input, (0..400).map(|key| Record::tombstone(load::key(key))))?;
    app.await_consumed()
}

/// Compacts until neither the deleted keys nor their tombstones are left.
pub fn compact_tombstones_away(app: &App) -> Result<()> {
    app.kafka
        .set_configs(&app.changelog, &[&COMPACT_AT_ONCE[..], &[("delete.retention.ms", "3000")]].concat())?;
    wait_until("the tombstones to go", || {
        append_aborted(app, [Record::new("never", "")])?;
        Ok(app.kafka.read(&app.changelog)?.len() == 600)
    })
}

#[test]
fn a_copy_that_missed_the_tombstones_does_not_bring_deleted_keys_back() -> Result<()> {
    let app = App::table(1)?;
    app.send(1_000, 1_000)?;
    app.catch_up()?;
    let mut elsewhere = app.launch_at(app.kafka.bootstrap(), &app.new_volume())?.start()?;
    delete_400_keys(&app)?;
    elsewhere.stop()?;
    compact_tombstones_away(&app)?;

    assert_eq!(reasons(&catch_up_and_report(&app)?), [Some("StoreTooOld")]);
    assert_eq!(app.ensure_stores_equal_changelog()?, 600);
    Ok(())
}
