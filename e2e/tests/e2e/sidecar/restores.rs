//! A restore ends, whatever the shape of the changelog, and not before it has everything.

use std::{
    process::Command,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::FetchRequest;
use serde_json::json;
use weir_e2e::{
    Kafka, Record, load,
    process::output_of,
    proxy::{Action, ApiKey, Proxy, ResponseError},
    report::{Restore, State},
    sidecar::Sidecar,
    unique,
    wait::within,
    wait_until,
};

use super::app::{App, STORE, flushing_often};

const A_MINUTE: Duration = Duration::from_secs(60);

/// With these, the broker compacts all but the last append within seconds.
pub const COMPACT_AT_ONCE: [(&str, &str); 2] = [("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];

/// Appends an aborted transaction, which can also close the segment before it.
pub fn append_aborted(app: &App, records: impl IntoIterator<Item = Record>) -> Result<()> {
    let writer = app.kafka.transactional_writer(&unique("stranger"), A_MINUTE)?;
    writer.begin()?;
    writer.write(&app.changelog, records)?;
    writer.abort()
}

/// Slows down every fetch, so that a changelog of [`App::seed_counts`] takes about this long.
pub fn throttle(proxy: &Proxy, keys: usize, time: Duration) {
    const RECORD_BYTES: usize = 28;
    let bytes_per_second = keys * RECORD_BYTES / time.as_secs() as usize;
    proxy.on(ApiKey::Fetch, move |_| Ok(Action::Throttle(bytes_per_second)));
}

/// Waits until a task has restored this many records, and is still at it.
pub fn await_progress(sidecar: &mut Sidecar, task: &str, records: u64) -> Result<Restore> {
    sidecar.await_report("the restore to get under way", |report| {
        report.task(task).ok()?.restore.filter(|restore| restore.restored >= records && restore.remaining > 0)
    })
}

/// Follows a restore to its end. The process must stay alive, and the progress must never fall.
pub fn watch_restore(sidecar: &mut Sidecar, task: &str, limit: Duration) -> Result<Vec<Restore>> {
    let mut seen = vec![await_progress(sidecar, task, 0)?];
    let mut always_alive = true;
    within(limit, "the restore to end", || {
        always_alive &= sidecar.probe("/healthz").unwrap_or(false);
        let now = sidecar.report()?.task(task)?.clone();
        seen.extend(now.restore);
        ensure!(now.state == State::Running, "it is at {now:?}");
        Ok(())
    })?;
    seen.dedup_by_key(|restore| restore.restored);
    ensure!(always_alive, "the liveness probe failed");
    ensure!(seen.len() > 2 && seen.is_sorted_by_key(|restore| restore.restored), "the progress was {seen:?}");
    Ok(seen)
}

/// Starts on an empty volume with no new input, and returns the number of keys restored.
fn restore_from_nothing(app: &App) -> Result<usize> {
    if app.volume.root.exists() {
        app.volume.lose()?;
    }
    app.catch_up()?;
    app.ensure_stores_equal_changelog()
}

#[test]
fn a_changelog_that_ends_in_a_marker_or_an_aborted_batch_is_restored() -> Result<()> {
    let app = App::count(2)?;
    let records = load::records(2_000, 20).zip((0..2).cycle());
    app.kafka.produce(&app.input, records.map(|(record, partition)| record.on_partition(partition)))?;
    app.catch_up()?;
    append_aborted(&app, (0..50).map(|count| Record::long(load::key(1), count).on_partition(1)))?;

    assert_eq!(restore_from_nothing(&app)?, 20);
    assert!(app.await_exact_counts()?.values().all(|count| *count == 100));
    Ok(())
}

#[test]
fn a_compacted_changelog_with_no_record_near_its_end_is_restored() -> Result<()> {
    let mut app = App::count(1)?;
    app.seed((0..10_000).map(|number| Record::long(load::key(number % 100), number as i64)))?;
    app.kafka.set_configs(&app.changelog, &COMPACT_AT_ONCE)?;
    wait_until("the changelog to be compacted", || {
        append_aborted(&app, [Record::long("never", 1)])?;
        Ok(app.kafka.read(&app.changelog)?.len() == 100)
    })?;
    assert_eq!(restore_from_nothing(&app)?, 100);
    Ok(())
}

pub fn windowed_count() -> Result<App> {
    App::new(
        Kafka::shared(),
        1,
        json!({"count": {"store": STORE, "window": {"tumbling": {"size": "1h"}, "grace": "0s"}}}),
    )
}

#[test]
fn nothing_is_processed_until_the_changelog_s_end_is_known() -> Result<()> {
    let mut app = App::count(1)?;
    app.seed_counts(10_000)?;
    app.catch_up()?;
    app.volume.lose()?;
    app.send(10_000, 10_000)?;

    let (proxy, changelog) = (Proxy::start(&app.kafka)?, app.changelog.clone());
    proxy.on(ApiKey::ListOffsets, move |request| {
        if request.mentions(&changelog) {
            request.fail(ResponseError::OffsetNotAvailable)
        } else {
            Ok(Action::Pass)
        }
    });
    let sidecar = app.launch_behind(&proxy)?.start()?;
    wait_until("a look-up to fail", || {
        Ok(proxy.seen(ApiKey::ListOffsets).iter().any(|request| request.mentions(&app.changelog)))
    })?;
    app.ensure_silent(|| sidecar.ensure_stuck())?;

    proxy.heal();
    app.await_exact_counts().map(drop)
}

/// Leaves a dead writer's transaction open in the changelog, and returns what ends it.
pub fn open_dead_transaction(app: &App) -> Result<impl FnOnce() -> Result<()> + use<>> {
    let dead = app.kafka.transactional_writer(&unique("dead"), 2 * A_MINUTE)?;
    dead.begin()?;
    dead.write(&app.changelog, [Record::long(load::key(0), -1)])?;
    Ok(move || dead.abort())
}

/// The same, with committed updates of another writer behind it.
fn block_changelog(app: &mut App) -> Result<impl FnOnce() -> Result<()> + use<>> {
    let end_transaction = open_dead_transaction(app)?;
    let updates: Vec<_> = (0..200).map(|key| (load::key(key), 5_000)).collect();
    let later = app.kafka.transactional_writer(&unique("later"), A_MINUTE)?;
    later.begin()?;
    later.write(&app.changelog, updates.iter().map(|(key, count)| Record::long(key.clone(), *count)))?;
    later.commit()?;
    app.seeded.extend(updates);
    Ok(end_transaction)
}

#[test]
fn a_task_waits_for_an_open_transaction_in_its_changelog() -> Result<()> {
    let mut app = App::count(1)?;
    app.seed_counts(100)?;
    let end_transaction = block_changelog(&mut app)?;
    app.send(200, 200)?;

    let mut sidecar = app.start()?;
    sidecar.await_task("0_0", State::Restoring)?;
    app.ensure_silent(|| sidecar.ensure_stuck())?;
    end_transaction()?;
    app.await_exact_counts().map(drop)
}

fn slow_restore_shows_progress(keys: usize, time: Duration) -> Result<()> {
    let mut app = App::count(1)?;
    app.seed_counts(keys)?;
    let proxy = Proxy::start(&app.kafka)?;
    throttle(&proxy, keys, time);
    let mut sidecar = app.launch_behind(&proxy)?.start()?;
    await_progress(&mut sidecar, "0_0", 1)?;
    sidecar.ensure_stuck()?;

    let progress = watch_restore(&mut sidecar, "0_0", time + 2 * A_MINUTE)?;
    assert!(
        progress.iter().all(|restore| restore.restored + restore.remaining == keys as u64),
        "{progress:?}"
    );
    assert!(progress.iter().any(|restore| restore.estimated_ms_left.is_some()), "{progress:?}");
    // Or the input would take as long as the restore did.
    proxy.heal();
    app.send(keys, keys)?;
    app.await_exact_counts().map(drop)
}

#[test]
fn a_slow_restore_stays_alive_and_shows_its_progress() -> Result<()> {
    slow_restore_shows_progress(20_000, Duration::from_secs(5))
}

#[test]
#[ignore = "soak"]
fn a_restore_of_minutes_stays_alive_and_shows_its_progress() -> Result<()> {
    slow_restore_shows_progress(500_000, 3 * A_MINUTE)
}

#[test]
fn a_restore_that_could_outlast_its_tombstones_halts_until_they_last_longer() -> Result<()> {
    let mut app = App::count(1)?;
    app.seed_counts(20_000)?;
    app.kafka.set_configs(&app.changelog, &[("delete.retention.ms", "2000")])?;
    let proxy = Proxy::start(&app.kafka)?;
    throttle(&proxy, 20_000, Duration::from_secs(10));
    let mut sidecar = app.launch_behind(&proxy)?.start()?;
    assert!(sidecar.await_problem("RestoreTooSlow")?.message.contains("delete.retention.ms"));

    proxy.heal();
    app.kafka.set_configs(&app.changelog, &[("delete.retention.ms", "3600000")])?;
    let rebuilt = sidecar.await_ready()?.task("0_0")?.rebuilt.clone();
    assert_eq!(rebuilt.map(|why| why.reason).as_deref(), Some("StoreTooOld"));
    sidecar.stop()?;
    assert_eq!(app.ensure_stores_equal_changelog()?, 20_000);
    Ok(())
}

#[test]
fn a_killed_restore_goes_on_from_its_checkpoint() -> Result<()> {
    let mut app = App::count(1)?;
    app.seed_counts(20_000)?;
    let proxy = Proxy::start(&app.kafka)?;
    throttle(&proxy, 20_000, Duration::from_secs(10));
    let mut sidecar = flushing_often(app.launch_behind(&proxy)?).start()?;
    await_progress(&mut sidecar, "0_0", 2_000)?;
    wait_until("a flush", || Ok(app.volume.dump(0)?.offset > 0))?;
    sidecar.kill()?;
    let checkpoint = app.volume.dump(0)?.offset;
    assert!(checkpoint < 20_000);

    let (fetched, fetches) = mpsc::channel();
    let changelog = app.kafka.topic(&app.changelog)?.id_bytes()?;
    let proxy = Proxy::start(&app.kafka)?;
    proxy.on(ApiKey::Fetch, move |request| {
        for topic in request.decode::<FetchRequest>()?.topics {
            if topic.topic_id.as_bytes() == changelog.as_slice() {
                fetched.send(topic.partitions.first().map(|partition| partition.fetch_offset))?;
            }
        }
        Ok(Action::Pass)
    });
    let mut sidecar = app.launch_behind(&proxy)?.start()?;
    sidecar.await_ready()?;
    sidecar.stop()?;
    assert_eq!(fetches.try_iter().min(), Some(Some(checkpoint)));
    assert_eq!(app.ensure_stores_equal_changelog()?, 20_000);
    Ok(())
}

fn restores_within_memory(state_mib: usize, limit_mib: usize) -> Result<()> {
    const VALUE_BYTES: usize = 10 << 10;
    let mut app = App::table(8)?;
    let mut noise = vec![0; VALUE_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let records = (state_mib << 20) / VALUE_BYTES;
    app.seed([])?;
    app.kafka.produce(&app.changelog, (0..records).map(|key| Record::new(load::key(key), noise.clone())))?;

    let start = Instant::now();
    let mut sidecar = app.launch()?.env("WEIR_MEMORY_LIMIT", &(limit_mib << 20).to_string()).start()?;
    within(10 * A_MINUTE, "every task to run", || {
        sidecar.report()?.ready.then_some(()).context("it is not ready")
    })?;
    let peak = sidecar.peak_resident_mib()?;
    eprintln!("restored {state_mib} MiB in {:.1?} with a peak of {peak:.0} MiB", start.elapsed());
    assert!(peak < limit_mib as f64, "the peak was {peak:.0} MiB");
    sidecar.stop()?;
    let stored = output_of(Command::new("du").arg("-sm").arg(app.volume.app_dir()))?;
    let stored_mib: usize = stored.split_whitespace().next().unwrap_or_default().parse()?;
    assert!(stored_mib >= state_mib, "only {stored_mib} MiB were stored");
    Ok(())
}

#[test]
fn a_restore_of_more_state_than_memory_stays_within_the_limit() -> Result<()> {
    restores_within_memory(300, 128)
}

#[test]
#[ignore = "soak"]
fn a_restore_of_gigabytes_stays_within_the_limit() -> Result<()> {
    restores_within_memory(2_048, 256)
}
