//! A full disk and a power cut, on file systems of the test's own. Mounting them needs root.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use weir_e2e::{
    Record,
    load::{self, Load},
    process::output_of,
    wait_until,
};

use super::app::{App, flushing_often};

struct Mount(PathBuf);

impl Mount {
    fn new(kind: &str, options: &str, source: &Path, at: &Path) -> Result<Self> {
        fs::create_dir_all(at)?;
        output_of(Command::new("mount").args(["-t", kind, "-o", options]).args([source, at]))
            .context("this test mounts a file system, and so needs root")?;
        Ok(Self(at.to_owned()))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if let Err(error) = output_of(Command::new("umount").arg(&self.0)) {
            eprintln!("{error:#}");
        }
    }
}

fn survives_a_full_disk(state_kib: usize, disk_kib: usize) -> Result<()> {
    let mut app = App::table(2)?;
    app.spec["pipelines"][0]["from"]["valueFormat"] = "bytes".into();
    let _disk = Mount::new("tmpfs", &format!("size={disk_kib}k"), "tmpfs".as_ref(), &app.volume.root)?;
    let mut random = fastrand::Rng::with_seed(1);
    let noise = |key| Record::new(load::key(key), (0..1_024).map(|_| random.u8(..)).collect::<Vec<_>>());
    app.kafka.produce(&app.input, (0..state_kib).map(noise))?;

    let launch = flushing_often(app.launch()?);
    let mut sidecar = launch.start()?;
    sidecar.await_problem("DiskFull")?;
    sidecar.kill()?;
    // Not one byte is left for the restart.
    let filler = app.volume.root.join("filler");
    assert!(fs::write(&filler, vec![0; disk_kib << 10]).is_err());
    let mut sidecar = launch.start()?;
    sidecar.await_problem("DiskFull")?;
    sidecar.ensure_stuck()?;

    let grown = format!("remount,size={}k", 8 * state_kib);
    output_of(Command::new("mount").args(["-o", &grown]).arg(&app.volume.root))?;
    app.await_consumed()?;
    sidecar.await_ready()?;
    sidecar.stop()?;
    assert_eq!(app.ensure_stores_equal_changelog()?, state_kib);
    assert_eq!(app.kafka.read_settled(&app.output)?.len(), state_kib);
    Ok(())
}

#[test]
fn a_full_disk_shows_in_the_status_and_heals_once_it_grows() -> Result<()> {
    survives_a_full_disk(1_500, 512)
}

#[test]
#[ignore = "soak"]
fn a_large_full_disk_shows_in_the_status_and_heals_once_it_grows() -> Result<()> {
    survives_a_full_disk(200 << 10, 64 << 10)
}

/// The state lies on ext4 in an image file. A copy of the image has what was synced, and lacks what
/// was still in the page cache.
#[test]
fn a_power_cut_changes_no_count_and_keeps_the_identity() -> Result<()> {
    let app = App::count(2)?;
    let (image, survivor) = (app.scratch().join("disk"), app.scratch().join("disk-after-the-cut"));
    File::create(&image)?.set_len(64 << 20)?;
    output_of(Command::new("mkfs.ext4").args(["-q", "-E", "lazy_itable_init=0"]).arg(&image))?;
    let power_on = || Mount::new("ext4", "loop,commit=600,noauto_da_alloc", &image, &app.volume.root);

    let load = Load::start(&app.kafka, &app.input, 200, 500)?;
    let (mut process_ids, mut checkpoint) = (Vec::new(), 0);
    let mut disk = power_on()?;
    for _ in 0..3 {
        let mut sidecar = flushing_often(app.launch()?).start()?;
        process_ids.push(sidecar.await_ready()?.process_id);
        wait_until("a few flushes", || Ok(app.volume.dump(0)?.offset > checkpoint + 100))?;
        sidecar.kill()?;
        let unsynced = app.volume.root.join("unsynced");
        fs::write(&unsynced, "content")?;
        fs::copy(&image, &survivor)?;
        drop(disk);
        fs::rename(&survivor, &image)?;

        disk = power_on()?;
        assert_eq!(fs::read(&unsynced).unwrap_or_default(), b"", "the cut lost nothing");
        app.ensure_consistent(&app.volume)?;
        checkpoint = app.volume.dump(0)?.offset;
    }
    load.finish()?;
    app.catch_up()?;
    app.await_exact_counts()?;
    assert!(process_ids.iter().all(|id| *id == process_ids[0]), "{process_ids:?}");
    app.ensure_stores_equal_changelog().map(drop)
}
