//! Which queries run, and which is parked for a failed write.

use std::sync::Arc;

use rstest::rstest;
use uuid::Uuid;
use weir_plan::{
    QueryId, QueryPlan, TopicId, TopicRef,
    control::{ControlRecord, QueryRecord},
    report::TaskState,
};

use super::{TIMERS, TOPIC_ID, count, driver::Driver};
use crate::*;

fn query(number: u128, topic_id: TopicId) -> QueryRecord {
    let plan = QueryPlan {
        pipeline: "count".into(),
        steps: Vec::new(),
        topic: TopicRef::local(format!("query-{number}")),
    };
    QueryRecord { id: QueryId(Uuid::from_u128(number)), revision: 1, plan, topic_id }
}

fn with_queries(queries: [QueryRecord; 2]) -> Driver {
    let mut pod = Driver::new(|_| ());
    queries.into_iter().for_each(|query| pod.control.apply(ControlRecord::Query(query.into())));
    pod.control.query_revision = 1;
    pod.assign(&count(0), 1, 0, false);
    pod.send(Event::Tick);
    pod
}

fn parked(pod: &Driver) -> Vec<Option<&str>> {
    pod.last(|effect| match effect {
        Effect::Session(SessionEffect::SetQueries { queries, .. }) => Some(
            queries.iter().map(|query| query.topic.as_ref().err().map(|it| it.reason.as_str())).collect(),
        ),
        _ => None,
    })
}

#[test]
fn queries_are_set_before_any_task_starts_and_write_only_their_own_topic() {
    let pod = with_queries([query(1, TOPIC_ID), query(2, TopicId(Uuid::max()))]);
    let at = |find: fn(&Effect) -> bool| pod.effects.iter().position(find).unwrap();
    assert!(
        at(|it| matches!(it, Effect::Session(SessionEffect::SetQueries { .. })))
            < at(|it| matches!(it, Effect::Task(TaskEffect::Prepare { .. })))
    );
    assert_eq!(parked(&pod), [None, Some("TopicMissing")]);
}

#[rstest]
#[case::a_refusal_at_once(CommitErrorKind::Refused, 1)]
#[case::a_timeout_only_when_it_repeats(CommitErrorKind::Transient, 2)]
fn a_query_whose_write_fails_is_parked_alone_until_it_is_edited(
    #[case] kind: CommitErrorKind,
    #[case] times: usize,
) {
    let mut pod = with_queries([query(1, TOPIC_ID), query(2, TOPIC_ID)]);
    for _ in 0..times {
        assert_eq!(parked(&pod), [None, None]);
        pod.send(Event::SuspectCleared(count(0)));
        pod.fail_commit(kind, Some(TopicRef::local("query-2")), &[count(0)]);
    }
    pod.wait(TIMERS.metadata_interval);
    assert_eq!(
        (parked(&pod), pod.state(&count(0))),
        (vec![None, Some("WriteFailed")], (TaskState::Running, None))
    );
    pod.edit(|control| {
        control.query_revision = 2;
        Arc::make_mut(&mut control.queries).values_mut().for_each(|query| Arc::make_mut(query).revision = 2);
    });
    assert_eq!(parked(&pod), [None, None]);
}

#[rstest]
#[case::no_topic(None)]
#[case::a_namesake_on_another_cluster(Some(TopicRef { name: "query-2".into(), connection: Some("other".into()) }))]
fn a_refusal_that_names_no_query_has_the_next_session_try_each(#[case] topic: Option<TopicRef>) {
    let mut pod = with_queries([query(1, TOPIC_ID), query(2, TOPIC_ID)]);
    pod.fail_commit(CommitErrorKind::Refused, topic, &[count(0)]);
    assert_eq!(parked(&pod), [None, None]);
    assert!(pod.last(|effect| match effect {
        Effect::Start(StartEffect::StartThreads { probes_queries, .. }) => Some(*probes_queries),
        _ => None,
    }));
}
