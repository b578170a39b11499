//! Where going on would give wrong results, a task halts, keeps its files and names the way out.
//! Each test then takes that way.

use anyhow::{Result, ensure};
use rstest::rstest;
use serde_json::json;
use weir_e2e::{
    Kafka, Record, check, eventually, load,
    report::{Problem, State},
    sidecar::Sidecar,
};

use super::app::App;

/// Waits for a halt, and checks that new input changes nothing about it.
pub fn await_halt(app: &App, sidecar: &mut Sidecar, reason: &str) -> Result<Problem> {
    let problem = sidecar.await_problem(reason)?;
    sidecar.await_report("every task to halt", |report| {
        report.tasks.iter().all(|task| task.state == State::Halted).then_some(())
    })?;
    app.kafka.await_settled(&app.output)?;
    app.send(1_000, 1_000)?;
    app.ensure_silent(|| sidecar.ensure_stuck())?;
    ensure!(problem.message.contains("reset"), "no way out is named in: {}", problem.message);
    Ok(problem)
}

/// A `Clear` reset counts the whole input again, from zero.
pub fn leave_by_clearing(app: App, problem: &Problem) -> Result<()> {
    clear(app, problem, App::catch_up)
}

fn clear(mut app: App, problem: &Problem, catch_up: impl FnOnce(&App) -> Result<()>) -> Result<()> {
    ensure!(problem.message.contains("Clear"), "Clear is not named in: {}", problem.message);
    let ends = app.kafka.end_offsets(&app.output)?;
    app.reset(json!({"sequence": 1, "state": "Clear"}));
    catch_up(&app)?;
    let mut outputs = app.kafka.read_settled(&app.output)?;
    outputs.retain(|record| record.offset >= ends[record.partition.unwrap_or(0) as usize]);
    check::exact_counts(&app.kafka.read(&app.input)?, &outputs)?;
    app.ensure_stores_equal_changelog().map(drop)
}

fn stopped_with_1000_keys() -> Result<App> {
    let app = App::count(1)?;
    app.send(1_000, 1_000)?;
    app.catch_up()?;
    Ok(app)
}

#[rstest]
fn a_lost_changelog_halts_and_keeps_the_local_copy(
    #[values(false, true)] made_again: bool,
    #[values(false, true)] volume_kept: bool,
) -> Result<()> {
    let app = stopped_with_1000_keys()?;
    app.kafka.delete_topic(&app.changelog)?;
    let stand_in = made_again.then(|| app.kafka.create_topic(&app.changelog, 1, &[])).transpose()?;
    if !volume_kept {
        app.volume.lose()?;
    }

    let mut sidecar = app.start()?;
    let problem = await_halt(&app, &mut sidecar, "ChangelogLost")?;
    assert!(problem.message.contains(&app.changelog), "{}", problem.message);
    sidecar.stop()?;
    assert_eq!(app.kafka.describe(&app.changelog)?, stand_in);
    app.ensure_counts_so_far(1_000)?;
    if volume_kept {
        assert_eq!(app.volume.dump(0)?.rows.len(), 1_000);
    }
    leave_by_clearing(app, &problem)
}

#[test]
fn a_changelog_that_is_deleted_under_a_running_task_halts_it() -> Result<()> {
    let app = stopped_with_1000_keys()?;
    let mut sidecar = app.start()?;
    sidecar.await_ready()?;
    app.kafka.delete_topic(&app.changelog)?;
    let problem = await_halt(&app, &mut sidecar, "ChangelogLost")?;
    sidecar.stop()?;
    assert_eq!(app.kafka.describe(&app.changelog)?, None);
    assert_eq!(app.volume.dump(0)?.rows.len(), 1_000);
    leave_by_clearing(app, &problem)
}

#[test]
fn lost_offsets_halt_until_a_reset_says_where_to_go_on() -> Result<()> {
    let mut app = stopped_with_1000_keys()?;
    eventually("the group to be deleted", || app.kafka.delete_group(&app.id))?;

    let mut sidecar = app.start()?;
    let problem = await_halt(&app, &mut sidecar, "OffsetsLost")?;
    assert!(problem.message.contains(&app.input), "{}", problem.message);
    sidecar.stop()?;
    app.ensure_counts_so_far(1_000)?;

    let to = json!({"offsets": [{"topic": app.input, "partition": 0, "offset": 1_000}]});
    app.reset(json!({"sequence": 1, "state": "Keep", "to": to}));
    app.catch_up()?;
    app.await_exact_counts().map(drop)
}

#[test]
fn input_that_was_deleted_unread_halts_until_a_reset_accepts_the_loss() -> Result<()> {
    let mut app = stopped_with_1000_keys()?;
    app.send(500, 500)?;
    app.kafka.delete_records(&app.input, 0, 1_500)?;

    let mut sidecar = app.start()?;
    await_halt(&app, &mut sidecar, "OffsetsLost")?;
    sidecar.stop()?;

    app.reset(json!({"sequence": 1, "state": "Keep", "to": {"position": "earliest"}}));
    app.catch_up()?;
    app.ensure_counts_so_far(2_000)
}

#[test]
fn more_partitions_halt_a_stateful_app() -> Result<()> {
    let mut app = App::count(4)?;
    app.send(1_000, 1_000)?;
    let mut sidecar = app.start()?;
    app.await_consumed()?;

    app.kafka.grow_topic(&app.input, 6)?;
    let problem = await_halt(&app, &mut sidecar, "PartitionsChanged")?;
    let numbers = problem.message.replace(&app.input, "");
    assert!(numbers.contains('4') && numbers.contains('6'), "{}", problem.message);
    sidecar.stop()?;
    let mut sidecar = app.start()?;
    await_halt(&app, &mut sidecar, "PartitionsChanged")?;
    sidecar.stop()?;
    app.ensure_counts_so_far(1_000)?;

    // A key's old and new records lie apart, so they reach the store through a repartition.
    (app.partitions, app.volume.subtopology) = (6, 1);
    clear(app, &problem, |app| {
        let mut sidecar = app.start()?;
        app.kafka.await_records(&app.output, 1_000 + 3_000)?;
        app.kafka.await_consumed(&app.id, &format!("{}-main-source-repartition", app.id))?;
        // One task reads the whole input until the old records are through.
        sidecar.await_task("0_5", State::Running)?;
        sidecar.await_ready()?;
        sidecar.stop()
    })
}

#[test]
fn a_stateless_app_follows_new_partitions_from_their_start() -> Result<()> {
    let app = App::new(Kafka::shared(), 2, json!({"filter": "value != ''"}))?;
    let mut sidecar = app.start()?;
    sidecar.await_ready()?;
    app.kafka.grow_topic(&app.input, 3)?;
    app.send(300, 300)?;
    app.await_consumed()?;
    let outputs = app.kafka.read_settled(&app.output)?;
    check::same_counts(&check::tally(&app.kafka.read(&app.input)?), &check::tally(&outputs))
}

#[rstest]
fn a_missing_sink_parks_only_its_own_tasks_until_it_is_made(
    #[values(false, true)] was_there: bool,
) -> Result<()> {
    let mut app = App::count(1)?;
    let (input, sink) = (format!("{}-side-in", app.id), format!("{}-side-out", app.id));
    let side = json!({"name": "side", "from": {"topic": input}, "to": {"topic": sink}});
    app.spec["pipelines"].as_array_mut().unwrap().push(side);
    app.kafka.create_topic(&input, 1, &[])?;
    if was_there {
        app.kafka.create_topic(&sink, 1, &[])?;
    }
    let mut sidecar = app.launch()?.env("WEIR_TRANSACTION_TIMEOUT", "4s").start()?;
    if was_there {
        sidecar.await_ready()?;
        app.kafka.delete_topic(&sink)?;
    }

    app.kafka.produce(&input, load::records(10, 10))?;
    app.send(100, 10)?;
    let parked = sidecar.await_task("1_0", State::Parked)?.problem.unwrap();
    assert!(parked.message.contains(&sink), "{parked:?}");
    app.send(100, 10)?;
    app.await_exact_counts()?;
    sidecar.ensure_stuck()?;
    assert_eq!(app.kafka.describe(&sink)?, None);

    app.kafka.create_topic(&sink, 1, &[])?;
    app.kafka.await_consumed(&app.id, &input)?;
    assert_eq!(
        app.kafka.read_settled(&sink)?.iter().map(Record::key_text).collect::<Vec<_>>(),
        (0..10).map(load::key).collect::<Vec<_>>()
    );
    sidecar.await_ready().map(drop)
}
