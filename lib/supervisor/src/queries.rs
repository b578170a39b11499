//! Follows the control topic's queries: binds each to its topic, or parks it.
//!
//! Invariant: a task never takes a record without knowing every query that its last owner knew. A grant
//! comes later in the control topic than those, and the queries are followed before the grants are.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use weir_plan::{
    QueryId, TopicId, TopicRef,
    control::{ControlState, QueryRecord},
    report::{Problem, Reason},
};

use crate::{
    context::Context,
    effect::{BoundQuery, Effect, FIRST_QUERY_DESTINATION, Purpose, SessionEffect},
    end::End,
    failure::problem,
    topics::{TopicInfo, TopicMetadata, TopicState},
};

/// A producer never forgets a topic, and goes on asking the brokers about it.
const MAX_FORMER_TOPICS: usize = 5_000;

/// There can be thousands of query topics, so they are looked at less often than the plan's.
const CHECK_EVERY_NTH_SNAPSHOT: u32 = 6;

#[derive(Default)]
pub struct Queries {
    /// Of the session's producer.
    max_batch_bytes: usize,
    revision: Option<u64>,
    bound: BTreeMap<QueryId, BoundQuery>,
    topics: TopicMetadata,
    /// Every topic that this session's producers were told of.
    written: BTreeMap<TopicRef, TopicId>,
    destinations: usize,
    /// When the parked queries' topics, and all, were last asked about.
    checked: Option<(Instant, Instant)>,
    awaits_check: bool,
}

impl Queries {
    pub fn new(max_batch_bytes: usize) -> Self {
        Self { max_batch_bytes, ..Self::default() }
    }

    pub fn new_topics(&self, control: &ControlState) -> Vec<TopicRef> {
        if self.revision == Some(control.query_revision) {
            return Vec::new();
        }
        let is_new = |query: &&Arc<QueryRecord>| {
            self.bound.get(&query.id).is_none_or(|bound| bound.record.revision != query.revision)
        };
        control.queries.values().filter(is_new).map(|query| query.plan.topic.clone()).collect()
    }

    /// `topics` are those of `new_topics`.
    pub fn follow(
        &mut self,
        cx: &mut Context,
        control: &ControlState,
        topics: TopicMetadata,
    ) -> Result<(), End> {
        if self.revision == Some(control.query_revision) {
            return Ok(());
        }
        self.topics.0.extend(topics.0);
        cx.query_failures.queries = control.queries.clone();
        self.bind_all(cx, control)
    }

    /// A broker may not know a new topic yet, so a parked query is looked at again soon.
    pub fn check(&mut self, cx: &mut Context) {
        let (timers, now) = (cx.config.timers, cx.now);
        let (parked_at, all_at) = *self.checked.get_or_insert((now, now));
        if self.awaits_check || self.bound.is_empty() || now < parked_at + timers.retry_backoff {
            return;
        }
        let all = now >= all_at + CHECK_EVERY_NTH_SNAPSHOT * timers.metadata_interval;
        let due = self.bound.values().filter(|bound| all || bound.topic.is_err());
        let topics: Vec<_> = due.map(|bound| bound.record.plan.topic.clone()).collect();
        // The more there are, the longer the pause, up to that of the plan's topics.
        let pause = timers.metadata_interval.min(timers.retry_backoff * (topics.len() as u32 / 8));
        self.checked = Some((now + pause, if all { now } else { all_at }));
        if !topics.is_empty() {
            self.awaits_check = true;
            cx.emit(Effect::DescribeTopics(Purpose::Queries(self.revision), topics));
        }
    }

    /// `revision` is the one in force when the topics were asked about. If the app's own cluster has not
    /// answered, nothing follows for any one query.
    pub fn take_check(
        &mut self,
        cx: &mut Context,
        control: &ControlState,
        revision: Option<u64>,
        topics: Option<TopicMetadata>,
    ) -> Result<(), End> {
        self.awaits_check = false;
        let Some(mut topics) = topics else { return Ok(()) };
        for query in control.queries.values().filter(|query| Some(query.revision) > revision) {
            topics.0.remove(&query.plan.topic);
        }
        self.topics.0.extend(topics.0);
        self.bind_all(cx, control)
    }

    fn bind_all(&mut self, cx: &mut Context, control: &ControlState) -> Result<(), End> {
        let (records, revision) = (&control.queries, control.query_revision);
        let mut before = std::mem::take(&mut self.bound);
        let mut changed = self.revision.replace(revision) != Some(revision);
        for record in records.values() {
            let topic = self.topic_of(cx, record);
            let kept = before
                .remove(&record.id)
                .filter(|old| old.record.revision == record.revision && old.topic == topic);
            changed |= kept.is_none();
            let bound = kept.map_or_else(|| self.bind(record, topic), Ok)?;
            self.bound.insert(record.id, bound);
        }
        if !changed {
            return Ok(());
        }
        if self.written.len() > records.len() + MAX_FORMER_TOPICS {
            return Err(End::Outdated("the producer knows too many topics of former queries"));
        }
        let wanted: BTreeSet<_> = records.values().map(|record| &record.plan.topic).collect();
        self.topics.0.retain(|topic, _| wanted.contains(topic));
        cx.emit(SessionEffect::SetQueries { revision, queries: self.bound.values().cloned().collect() });
        Ok(())
    }

    fn bind(
        &mut self,
        record: &Arc<QueryRecord>,
        topic: Result<TopicInfo, Problem>,
    ) -> Result<BoundQuery, End> {
        if let Ok(info) = &topic
            && self.written.insert(record.plan.topic.clone(), info.id).is_some_and(|before| before != info.id)
        {
            return Err(End::Outdated(
                "a query's topic has the name of one that the producer knows as deleted",
            ));
        }
        let destination = FIRST_QUERY_DESTINATION + self.destinations;
        self.destinations += 1;
        Ok(BoundQuery { record: record.clone(), destination, topic })
    }

    /// A query writes only the very topic that was made for it, never another of that name.
    fn topic_of(&self, cx: &Context, record: &QueryRecord) -> Result<TopicInfo, Problem> {
        let name = &record.plan.topic.name;
        let info = match self.topics.0.get(&record.plan.topic) {
            Some(TopicState::Present(info)) if info.id == record.topic_id => *info,
            Some(TopicState::Unknown(cause)) => {
                return Err(problem(Reason::DependencyUnavailable, format!("topic {name}: {cause}")));
            }
            _ => {
                let message = format!("the topic {name} that was made for the query is not there");
                return Err(problem(Reason::TopicMissing, message));
            }
        };
        if info.max_record_bytes < self.max_batch_bytes {
            let message = format!(
                "{name} is too small for the producer's batches; raise its max.message.bytes to {}",
                self.max_batch_bytes
            );
            return Err(problem(Reason::WriteFailed, message));
        }
        cx.query_failures.parked(record, cx.now).cloned().map_or(Ok(info), Err)
    }
}
