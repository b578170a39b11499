//! Tasks that halt, park, or are suspected.

use std::time::Duration;

use rstest::rstest;
use serde_json::json;
use weir_plan::report::Reason;
use weir_plan::{TopicRef, report::TaskState};

use super::{COPY, COPY_SINK, TIMERS, count, deployment, driver::Driver};
use crate::*;

fn fail(pod: &mut Driver, failure: Failure) {
    let attempt = pod.launch(&count(0)).attempt.clone();
    pod.steps();
    pod.send(Event::Failed(attempt, failure));
}

#[rstest]
#[case::a_halt_stays(Failure::offsets_lost("lost"), true, "")]
#[case::a_parked_task_tries_again(Failure::kafka("away"), true, "Prepare Restore Launch")]
#[case::damaged_files_commit_nothing(
    Failure::Rebuild(problem(Reason::StoreCorrupt, "")),
    false,
    "Prepare Restore Launch"
)]
fn a_task_that_fails_stops_alone(#[case] failure: Failure, #[case] commits: bool, #[case] then: &str) {
    let mut pod = Driver::running(&[count(0), count(1)]);
    fail(&mut pod, failure);
    assert_eq!(pod.final_commit().commit == [count(0)], commits);
    pod.wait(TIMERS.retry_backoff);
    assert_eq!(pod.steps(), format!("Detach FinalCommit {then}").trim());
}

#[test]
fn news_of_an_earlier_attempt_is_not_taken_for_this_one_s() {
    let mut pod = Driver::running(&[count(0)]);
    let first = pod.launch(&count(0)).attempt.clone();
    fail(&mut pod, Failure::Recheck);
    pod.steps();
    pod.send(Event::Failed(first, Failure::offsets_lost("lost")));
    assert_eq!(pod.steps(), "");
}

#[test]
fn a_damaged_changelog_is_rewritten_before_its_task_runs() {
    let mut pod = Driver::running(&[]);
    pod.holds = |effect| matches!(effect, Effect::Task(TaskEffect::Prepare { .. }));
    pod.assign(&count(0), 1, 0, false);
    let (Some(Event::Prepared(attempt, _)), damage) =
        (pod.held.pop_front(), Damage { store: "n".into(), halt: None })
    else {
        panic!("it was not prepared");
    };
    pod.steps();
    pod.send(Event::Prepared(attempt, Ok(Prepared { rebuilt: None, damage: Some(damage.clone()) })));
    let told = pod.last(|effect| match effect {
        Effect::Task(TaskEffect::Prepare { last_failure, .. }) => last_failure.clone(),
        _ => None,
    });
    assert_eq!((told, pod.steps().as_str()), (Failure::Rewrite(damage), "Restore Detach Prepare"));
}

#[test]
fn a_missing_sink_parks_only_its_own_task_until_it_is_made() {
    let mut pod = Driver::new(|_| ());
    pod.missing_topics.push(TopicRef::local(COPY_SINK));
    pod.send(Event::Tick);
    [count(0), COPY].iter().for_each(|task| pod.assign(task, 1, 0, false));
    assert_eq!(pod.state(&COPY), (TaskState::Parked, Some("TopicMissing")));
    pod.steps();
    pod.missing_topics.clear();
    pod.wait(4 * TIMERS.retry_backoff);
    assert_eq!(pod.state(&COPY), (TaskState::Running, None));
    assert_eq!(pod.steps(), "LoadPlan Prepare Restore Launch");
}

#[test]
fn a_task_is_parked_once_it_has_failed_alone_twice_and_the_others_go_on() {
    let (tasks, suspected) = ([count(0), COPY], (TaskState::Running, Some("WriteFailed")));
    let mut pod = Driver::running(&tasks);
    pod.fail_commit(CommitErrorKind::Fenced, None, &tasks);
    assert_eq!(pod.state(&COPY), (TaskState::Running, None));
    pod.fail_commit(CommitErrorKind::Refused, None, &tasks);
    assert_eq!([pod.state(&tasks[0]), pod.state(&COPY)], [suspected; 2]);
    pod.send(Event::SuspectCleared(count(0)));
    for state in [TaskState::Running, TaskState::Parked] {
        pod.fail_commit(CommitErrorKind::Refused, None, &[COPY]);
        assert_eq!(
            [pod.state(&tasks[0]), pod.state(&COPY)],
            [(TaskState::Running, None), (state, suspected.1)]
        );
    }
    pod.wait(16 * TIMERS.retry_backoff);
    assert_eq!(pod.state(&COPY), suspected);
}

#[test]
fn a_task_runs_only_while_its_global_store_is_current() {
    let mut pod = Driver::new(|_| ());
    pod.control.deployment = Some(deployment(json!([
        {"name": "names", "from": {"topic": "names"}, "steps": [{"table": {"store": "names", "global": true}}]},
        {"name": "named", "from": {"topic": "events"}, "steps": [{"join": {"table": "names", "lookup": "key", "value": "right"}}], "to": {"topic": "out"}},
    ])));
    let task = pod.control.deployment.as_ref().unwrap().task_ids().next().unwrap();
    pod.holds = |effect| matches!(effect, Effect::Task(TaskEffect::Restore { .. }));
    pod.send(Event::Tick);
    pod.steps();
    pod.assign(&task, 1, 0, false);
    assert_eq!(pod.steps(), "");
    let Some(Event::Restored(global)) = pod.held.front() else { panic!("it does not restore") };
    let global = global.clone();
    pod.answer_held();
    assert_eq!(pod.steps(), "Prepare Restore Launch");
    pod.send(Event::Failed(global, Failure::kafka("away")));
    assert_eq!(pod.state(&task), (TaskState::Parked, Some("KafkaUnavailable")));
    assert_eq!(pod.steps(), "Detach FinalCommit Detach");
}

#[test]
fn a_stopped_task_is_opened_for_readers_and_closed_to_them_before_it_starts() {
    let mut pod = Driver::new(|config| config.serves_reads = true);
    pod.send(Event::Tick);
    pod.assign(&count(0), 1, 0, false);
    fail(&mut pod, Failure::kafka("away"));
    assert_eq!(pod.steps(), "Detach FinalCommit Inspect Restore");
    pod.wait(Duration::from_secs(1));
    assert_eq!(pod.steps(), "Detach Prepare Restore Launch");
}
