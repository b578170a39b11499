//! Revocations, and a pod that drains.

use weir_plan::{Ordinal, control::GrantNumber};

use super::{COPY, TIMERS, count, driver::Driver};
use crate::*;

fn with_a_restore_under_way() -> Driver {
    let mut pod = Driver::running(&[COPY]);
    pod.holds = |effect| matches!(effect, Effect::Task(TaskEffect::Restore { .. }));
    pod.assign(&count(0), 1, 0, false);
    pod.steps();
    pod
}

#[test]
fn a_running_task_is_released_after_its_last_commit() {
    let mut pod = Driver::running(&[count(0), count(1)]);
    pod.steps();
    pod.assign(&count(0), 1, 0, true);
    assert_eq!(pod.final_commit().commit, [count(0)]);
    assert!(pod.effects.contains(&SessionEffect::WriteReleases(vec![(count(0), GrantNumber(1))]).into()));
    assert_eq!(pod.steps(), "Detach CommitRevoked WriteReleases Close");
}

#[test]
fn a_task_that_is_revoked_while_it_restores_commits_its_offsets_and_never_runs() {
    let mut pod = with_a_restore_under_way();
    pod.assign(&count(0), 1, 0, true);
    pod.answer_held();
    assert_eq!(pod.final_commit().offsets.len(), 1);
    assert_eq!(pod.steps(), "Detach ReadOffsets CommitRevoked WriteReleases Close");
}

#[test]
fn a_task_with_no_offsets_is_left_to_the_operator_s_fence() {
    let mut pod = with_a_restore_under_way();
    pod.holds = |effect| matches!(effect, Effect::Session(SessionEffect::ReadOffsets(_)));
    pod.assign(&count(0), 1, 0, true);
    pod.send(Event::OffsetsRead([(count(0), Offsets::new())].into()));
    assert_eq!(pod.steps(), "Detach ReadOffsets CommitRevoked Close");
}

#[test]
fn a_slow_read_of_offsets_holds_up_no_other_task() {
    let mut pod = with_a_restore_under_way();
    pod.holds = |effect| matches!(effect, Effect::Session(SessionEffect::ReadOffsets(_)));
    pod.assign(&count(0), 1, 0, true);
    pod.assign(&COPY, 1, 0, true);
    pod.assign(&count(1), 1, 0, false);
    assert_eq!(
        pod.steps(),
        "Detach ReadOffsets Detach CommitRevoked WriteReleases Close Prepare Restore Launch"
    );
}

#[test]
fn a_new_grant_may_come_before_the_release_is_known_to_be_written() {
    let mut pod = Driver::running(&[count(0)]);
    pod.holds = |effect| matches!(effect, Effect::Session(SessionEffect::WriteReleases(_)));
    pod.assign(&count(0), 1, 0, true);
    pod.steps();
    pod.assign(&count(0), 2, 0, false);
    pod.answer_held();
    assert_eq!(pod.steps(), "Prepare Restore Launch");
}

#[test]
fn a_task_that_has_moved_on_unreleased_ends_the_session_without_a_commit() {
    let mut pod = Driver::running(&[count(0)]);
    pod.steps();
    pod.assign(&count(0), 2, 1, false);
    assert_eq!(pod.steps(), "CloseSession");
}

#[test]
fn a_terminating_pod_releases_what_is_revoked_and_nothing_else() {
    let mut pod = Driver::running(&[count(0), count(1)]);
    pod.steps();
    pod.send(Event::Terminate);
    pod.holds = |effect| matches!(effect, Effect::Session(SessionEffect::WriteReleases(_)));
    pod.assign(&count(0), 1, 0, true);
    pod.wait(TIMERS.drain_timeout);
    assert_eq!(pod.steps(), "Detach CommitRevoked WriteReleases");
    pod.answer_held();
    assert_eq!(pod.final_commit().commit, [count(1)]);
    assert_eq!(pod.steps(), "Close Detach FinalCommit CloseSession Exit");
}

#[test]
fn files_go_only_after_their_task_has_run_elsewhere_for_a_while_and_only_on_proof() {
    let mut pod = Driver::running(&[]);
    pod.assign(&count(0), 1, 1, false);
    pod.assign(&count(1), 1, 1, true);
    pod.stored = vec![count(0), count(1)];
    pod.steps();
    for steps in ["", "Close"] {
        pod.wait(TIMERS.cleanup_delay);
        let unproven = |effect: &Effect| matches!(effect, Effect::Task(TaskEffect::Close(_, Files::Remove)));
        assert!(!pod.effects.iter().any(unproven));
        assert_eq!(pod.steps(), steps);
    }
}

#[test]
fn a_task_that_comes_back_as_another_is_revoked_keeps_its_files() {
    let mut pod = Driver::running(&[count(1)]);
    pod.assign(&count(0), 1, 1, false);
    pod.stored = vec![count(0)];
    pod.wait(TIMERS.cleanup_delay);
    pod.now += TIMERS.cleanup_delay;
    pod.edit(|control| {
        control.assignments.get_mut(&count(0)).unwrap().grant.owner = Ordinal(0);
        control.assignments.get_mut(&count(1)).unwrap().grant.revoked = true;
    });
    let removes =
        |effect: &Effect| matches!(effect, Effect::Task(TaskEffect::Close(_, Files::RemoveIfReplaceable(_))));
    assert!(!pod.effects.iter().any(removes));
    assert!(pod.steps().contains("Launch"));
}
