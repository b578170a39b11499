//! `weir-sidecar clean-up`.

use std::{fs, process::Command};

use anyhow::Result;
use rstest::rstest;
use tempfile::TempDir;
use weir_e2e::process::Process;

use super::{
    app::App,
    volume::{METADATA_FILE, Volume},
};

const LOCK: &str = ".lock";
const STATE: [&str; 4] =
    ["0_0/stores/a/CURRENT", "12_3/.checkpoint", "__audit__/0_0/stores/a/CURRENT", "global/stores/g/CURRENT"];

fn volume_with(files: &[&str]) -> Result<(TempDir, Volume)> {
    let dir = tempfile::tempdir()?;
    let volume = Volume::new(dir.path().to_owned(), "shop");
    for file in files {
        let path = volume.app_dir().join(file);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, "content")?;
    }
    Ok((dir, volume))
}

/// Whether it succeeded, and what it said.
fn run(command: &mut Command) -> Result<(bool, String)> {
    let mut process = Process::spawn("clean-up", command)?;
    Ok((process.await_exit()?.success(), process.log()?))
}

#[rstest]
#[case::only_the_metadata_file(&[METADATA_FILE])]
#[case::only_the_lock(&[LOCK])]
#[case::both(&[LOCK, METADATA_FILE])]
fn the_state_goes_and_the_expected_files_stay_without_a_warning(#[case] kept: &[&str]) -> Result<()> {
    let (_dir, volume) = volume_with(&[kept, &STATE].concat())?;
    let (succeeded, log) = run(&mut volume.clean_up_command()?)?;
    assert!(succeeded && !log.contains("WARN"), "{log}");
    assert_eq!(volume.files()?, kept);
    Ok(())
}

#[test]
fn a_directory_that_ends_up_empty_is_deleted_and_its_neighbour_is_not() -> Result<()> {
    let (dir, volume) = volume_with(&STATE)?;
    let neighbour = dir.path().join("other/0_0");
    fs::create_dir_all(&neighbour)?;
    let (succeeded, log) = run(&mut volume.clean_up_command()?)?;
    assert!(succeeded && !log.contains("WARN"), "{log}");
    assert!(!volume.app_dir().exists() && neighbour.exists());
    Ok(())
}

#[rstest]
#[case::a_file("notes.txt", &["notes.txt"])]
#[case::a_directory("backup/0_0", &["backup", "backup/0_0"])]
#[case::a_file_beside_a_named_topology_s_tasks("__audit__/notes", &["__audit__", "__audit__/notes"])]
fn anything_else_stays_with_a_warning_that_names_it(
    #[case] stray: &str,
    #[case] left: &[&str],
) -> Result<()> {
    let (_dir, volume) = volume_with(&[&[stray], &STATE[..]].concat())?;
    let (succeeded, log) = run(&mut volume.clean_up_command()?)?;
    assert!(succeeded && log.contains("WARN") && log.contains(left[0]), "{log}");
    assert_eq!(volume.files()?, left);
    Ok(())
}

#[test]
fn a_directory_that_cannot_be_listed_stays_with_a_warning() -> Result<()> {
    // Permissions would not stop root, but nobody can list a plain file.
    let (_dir, volume) = volume_with(&[])?;
    fs::write(volume.app_dir(), "content")?;
    let (succeeded, log) = run(&mut volume.clean_up_command()?)?;
    assert!(succeeded && log.contains("WARN") && log.contains("cannot be listed"), "{log}");
    assert!(volume.app_dir().exists());
    Ok(())
}

#[test]
fn a_missing_directory_is_not_created() -> Result<()> {
    let (_dir, volume) = volume_with(&[])?;
    assert!(run(&mut volume.clean_up_command()?)?.0);
    assert!(!volume.app_dir().exists());
    Ok(())
}

#[test]
fn the_identity_goes_only_on_request() -> Result<()> {
    let (_dir, volume) = volume_with(&[&[LOCK, METADATA_FILE], &STATE[..]].concat())?;
    assert!(run(volume.clean_up_command()?.arg("--identity"))?.0);
    assert_eq!(volume.files()?, [LOCK]);
    Ok(())
}

#[test]
fn an_application_id_that_is_a_path_is_refused() -> Result<()> {
    let (_dir, volume) = volume_with(&STATE)?;
    let before = volume.files()?;
    let from_within = Volume::new(volume.app_dir().join("global"), "..");
    assert!(!run(&mut from_within.clean_up_command()?)?.0);
    assert_eq!(volume.files()?, before);
    Ok(())
}

#[test]
fn clean_up_waits_for_the_engine_to_stop_and_keeps_its_identity() -> Result<()> {
    let app = App::count(2)?;
    app.send(100, 10)?;
    let mut sidecar = app.start()?;
    let process_id = sidecar.await_ready()?.process_id;
    app.await_consumed()?;

    let (succeeded, log) = run(&mut app.volume.clean_up_command()?)?;
    assert!(!succeeded && log.contains("in use"), "{log}");
    assert!(app.volume.store_dir(0).exists());

    sidecar.stop()?;
    assert!(run(&mut app.volume.clean_up_command()?)?.0);
    assert_eq!(app.volume.files()?, [LOCK, METADATA_FILE]);

    app.send(100, 10)?;
    let mut sidecar = app.start()?;
    assert_eq!(sidecar.await_ready()?.process_id, process_id);
    app.await_exact_counts().map(drop)
}
