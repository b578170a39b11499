//! When a session starts and ends.

use std::{sync::Arc, time::Duration};

use rstest::rstest;
use weir_plan::{
    Ordinal,
    control::{Deployment, Owner, PodRecord},
};

use super::{IDENTITY, TIMERS, count, driver::Driver};
use crate::*;

const START: &str = "FinishLastCommit OpenControl Initialise ReadControl StartThreads";

fn edit_deployment(pod: &mut Driver, change: impl FnOnce(&mut Deployment)) {
    pod.edit(|control| change(Arc::make_mut(control.deployment.as_mut().unwrap())));
}

#[test]
fn a_session_starts_in_the_one_safe_order() {
    let mut pod = Driver::running(&[count(0)]);
    assert_eq!(pod.pod_problem(), None);
    assert_eq!(pod.steps(), format!("{START} Prepare Restore Launch"));
}

#[test]
fn a_grant_that_is_revoked_during_the_initialisation_is_neither_run_nor_released() {
    let mut pod = Driver::new(|_| ());
    pod.assign(&count(0), 1, 0, false);
    pod.holds = |effect| matches!(effect, Effect::DescribeTopics(..));
    pod.send(Event::Tick);
    pod.control.assignments.values_mut().for_each(|assignment| assignment.grant.revoked = true);
    pod.answer_held();
    assert_eq!(pod.steps(), START);
}

#[rstest]
fn a_pod_waits_until_its_operator_owns_the_control_topic(
    #[values(None, Some(Owner::Standalone))] other: Option<Owner>,
) {
    let mut pod = Driver::new(|_| ());
    let operator = std::mem::replace(&mut pod.control.owner, other);
    pod.send(Event::Tick);
    pod.wait(Duration::ZERO);
    assert_eq!(pod.pod_problem(), Some("WaitingForPlan"));
    assert_eq!(pod.steps(), "FinishLastCommit OpenControl PollControl");
    pod.control.owner = operator;
    pod.wait(2 * TIMERS.metadata_interval);
    assert_eq!(pod.steps(), "ReadControl Initialise ReadControl StartThreads");
}

#[test]
fn a_retired_pod_commits_nothing_more_and_only_waits_for_sigterm() {
    let mut pod = Driver::running(&[count(0)]);
    pod.steps();
    let record = PodRecord { uid: Some("new".into()), retired: vec!["0".into()], ..Default::default() };
    pod.edit(|control| drop(control.pods.insert(Ordinal(0), record)));
    pod.wait(Duration::from_secs(3_600));
    assert_eq!(pod.pod_problem(), Some("Retired"));
    pod.send(Event::Terminate);
    assert_eq!(pod.steps(), "CloseSession Exit");
}

#[test]
fn a_pod_that_is_not_recorded_works_but_seldom_fences() {
    let mut pod = Driver::new(|config| config.pod_uid = "unheard-of".into());
    pod.send(Event::Tick);
    assert_eq!(pod.steps(), START);
    pod.fail_commit(CommitErrorKind::Fenced, None, &[]);
    pod.wait(TIMERS.unrecorded_init_interval - Duration::from_millis(1));
    assert!(!pod.steps().contains("Initialise"));
    pod.wait(Duration::from_millis(1));
    assert!(pod.steps().contains("Initialise"));
}

#[test]
fn a_pod_whose_process_id_is_another_s_makes_a_new_one_once() {
    let mut pod = Driver::running(&[]);
    pod.steps();
    pod.edit(|control| {
        control.pods.get_mut(&Ordinal(0)).unwrap().duplicate_process_id = Some(IDENTITY.process_id)
    });
    assert!(pod.effects.contains(&Effect::SaveIdentity { identity: IDENTITY, renews: true }));
    pod.edit(|_| ());
    assert_eq!(pod.steps(), "SaveIdentity");
}

#[test]
fn a_clear_reset_removes_the_state_before_it_is_noted_as_followed() {
    let mut pod = Driver::running(&[]);
    pod.steps();
    edit_deployment(&mut pod, |deployment| deployment.state_epoch = 1);
    pod.wait(Duration::ZERO);
    let start = START.replace("StartThreads", "RemoveAllState SaveIdentity StartThreads");
    assert_eq!(pod.steps(), format!("FinalCommit CloseSession {start}"));
}

#[test]
fn an_edit_restarts_no_task_that_it_does_not_change() {
    let mut pod = Driver::running(&[count(0)]);
    pod.steps();
    edit_deployment(&mut pod, |deployment| deployment.commit_interval_ms += 1);
    assert_eq!(pod.steps(), "LoadPlan");
}

#[test]
fn a_grant_waits_for_the_topics_of_the_plan_before_it() {
    let mut pod = Driver::running(&[]);
    pod.steps();
    pod.holds = |effect| matches!(effect, Effect::DescribeTopics(..));
    edit_deployment(&mut pod, |deployment| deployment.revision += 1);
    pod.assign(&count(0), 1, 0, false);
    assert_eq!(pod.steps(), "");
    pod.answer_held();
    assert_eq!(pod.steps(), "LoadPlan Prepare Restore Launch");
}

#[rstest]
#[case::a_failure(End::kafka("away"), "CloseSession")]
#[case::a_spent_epoch(End::EpochSpent("sent twice"), "CloseSession")]
#[case::an_orderly_end(End::Outdated("changed"), "Detach FinalCommit CloseSession")]
fn only_a_sound_producer_makes_a_last_commit(#[case] end: End, #[case] steps: &str) {
    let mut pod = Driver::running(&[count(0)]);
    pod.steps();
    pod.send(Event::Abort(end));
    assert_eq!(pod.steps(), steps);
}

#[test]
fn sessions_that_keep_failing_wait_longer_and_a_steady_one_starts_afresh() {
    let mut pod = Driver::running(&[]);
    let mut fail_after = |seconds| {
        pod.wait(Duration::from_secs(seconds));
        pod.send(Event::Abort(End::kafka("away")));
        let wait = pod.timeout();
        pod.wait(wait);
        wait.as_millis()
    };
    assert_eq!([0, 0, 0, 0, 0, 0, 0, 31].map(&mut fail_after), [0, 10, 20, 40, 80, 160, 160, 0]);
}

#[test]
fn a_certificate_is_written_again_until_the_control_topic_has_it() {
    let mut pod = Driver::new(|config| config.certificate = Some("pem".into()));
    pod.send(Event::Tick);
    pod.wait(TIMERS.metadata_interval);
    assert_eq!(pod.steps(), format!("{START} WriteCertificate"));
    pod.send(Event::CertificateSent);
    assert_eq!(pod.steps(), "WriteCertificate");
    pod.edit(|control| drop(control.certificates.insert(Ordinal(0), "pem".into())));
    pod.send(Event::CertificateSent);
    pod.wait(TIMERS.metadata_interval);
    assert_eq!(pod.steps(), "");
}
