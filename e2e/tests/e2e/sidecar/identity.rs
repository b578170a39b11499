//! One process for each state directory, and one process id.

use std::fs;

use anyhow::Result;
use serde_json::Value;
use weir_e2e::proxy::Proxy;

use super::{app::App, volume::METADATA_FILE};

#[test]
fn a_second_process_is_refused_until_the_first_is_killed() -> Result<()> {
    let app = App::count(4)?;
    app.send(400, 40)?;
    let mut first = app.launch()?.env("WEIR_FLUSH_INTERVAL", "1h").start()?;
    let process_id = first.await_ready()?.process_id;
    app.await_consumed()?;
    let files = app.volume.files()?;

    // With no way to Kafka, the refusal shows that it comes before any fencing of the first.
    let nowhere = Proxy::start(&app.kafka)?;
    nowhere.cut();
    let mut second = app.launch_behind(&nowhere)?.start()?;
    assert!(!second.await_exit()?.success());
    assert!(second.log()?.contains(&*app.volume.app_dir().to_string_lossy()));
    assert_eq!(app.volume.files()?, files);

    first.kill()?;
    app.send(400, 40)?;
    let mut second = app.start()?;
    assert_eq!(second.await_ready()?.process_id, process_id);
    app.await_exact_counts().map(drop)
}

#[test]
fn a_damaged_metadata_file_gives_a_new_process_id_and_a_warning() -> Result<()> {
    let app = App::count(1)?;
    let file = app.volume.app_dir().join(METADATA_FILE);
    let stored_id = || anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(&file)?)?["processId"].take());
    app.send(100, 10)?;
    app.catch_up()?;
    let old_id = stored_id()?;

    fs::write(&file, r#"{"processId":"1f"#)?;
    app.send(100, 10)?;
    let mut sidecar = app.start()?;
    let new_id = sidecar.await_ready()?.process_id;
    assert!(old_id != new_id && stored_id()? == new_id);
    assert!(sidecar.log()?.lines().any(|line| line.contains("WARN") && line.contains(METADATA_FILE)));
    app.await_exact_counts().map(drop)
}
