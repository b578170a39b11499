//! Follows the control topic's queries: binds each to its topic, or parks it, and tells the committer.
//!
//! Invariant: a task never takes a record without knowing every query that its last owner knew. A grant
//! comes later in the control topic than those, and the queries are followed before the grants are.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use weir_engine::{Query, QueryOrder, QuerySet};
use weir_kafka::KafkaError;
use weir_plan::{
    QueryId, TopicId, TopicRef,
    control::{ControlState, QueryRecord},
    report::{Problem, reason},
};

use super::{End, Event, session::Session};
use crate::{
    commit::{FIRST_QUERY_DESTINATION, QueryChange},
    facts::{Facts, Seen, TopicFacts},
    failure::problem,
    threads,
};

/// A producer never forgets a topic, and goes on asking the brokers about it.
const MAX_FORMER_TOPICS: usize = 5_000;

/// There can be thousands of query topics, so they are looked at less often than the plan's.
const CHECK_EVERY_NTH_SURVEY: u32 = 6;

#[derive(Default)]
pub struct Queries {
    pub set: Arc<QuerySet>,
    revision: Option<u64>,
    bound: BTreeMap<QueryId, Bound>,
    facts: Facts,
    /// Every topic that this session's producers were told of.
    written: BTreeMap<TopicRef, TopicId>,
    destinations: usize,
    /// When the parked queries' topics, and all, were last asked about.
    checked: Option<(Instant, Instant)>,
    awaits_check: bool,
}

struct Bound {
    topic: Result<TopicFacts, Problem>,
    destination: usize,
    order: QueryOrder,
}

impl Session<'_> {
    pub fn new_query_topics(&self, control: &ControlState) -> Vec<TopicRef> {
        if self.queries.revision == Some(control.query_revision) {
            return Vec::new();
        }
        let is_new = |query: &&Arc<QueryRecord>| {
            self.queries.bound.get(&query.id).is_none_or(|bound| bound.order.revision != query.revision)
        };
        control.queries.values().filter(is_new).map(|query| query.plan.topic.clone()).collect()
    }

    /// `facts` are those of `new_query_topics`.
    pub fn follow_queries(&mut self, facts: Facts) -> Result<(), End> {
        if self.queries.revision == Some(self.control.query_revision) {
            return Ok(());
        }
        self.queries.facts.0.extend(facts.0);
        self.memory.blame.queries = self.control.queries.clone();
        self.bind_queries()
    }

    /// A broker may not know a new topic yet, so a parked query is looked at again soon.
    pub fn check_queries(&mut self) -> Result<(), End> {
        let (timers, now, queries) = (&self.process.settings.timers, Instant::now(), &mut self.queries);
        let (parked_at, all_at) = *queries.checked.get_or_insert((now, now));
        if queries.awaits_check || queries.bound.is_empty() || now < parked_at + timers.retry_backoff {
            return Ok(());
        }
        let all = now >= all_at + CHECK_EVERY_NTH_SURVEY * timers.metadata_interval;
        let due = queries.bound.iter().filter(|(_, bound)| all || bound.topic.is_err());
        let topics: Vec<_> =
            due.filter_map(|(id, _)| Some(self.control.queries.get(id)?.plan.topic.clone())).collect();
        // The more there are, the longer the pause, up to that of the plan's topics.
        let pause = timers.metadata_interval.min(timers.retry_backoff * (topics.len() as u32 / 8));
        queries.checked = Some((now + pause, if all { now } else { all_at }));
        if !topics.is_empty() {
            queries.awaits_check = true;
            let (clusters, events, revision) =
                (self.clusters.clone(), self.crew.sender.clone(), queries.revision);
            threads::spawn("queries", move || {
                events.send(Event::QueryTopics(revision, clusters.describe(topics))).is_ok()
            })?;
        }
        Ok(())
    }

    /// `revision` is the one in force when the topics were asked about. If the app's own cluster has not
    /// answered, nothing follows for any one query.
    pub fn take_query_topics(
        &mut self,
        revision: Option<u64>,
        facts: Result<Facts, KafkaError>,
    ) -> Result<(), End> {
        self.queries.awaits_check = false;
        let Ok(mut facts) = facts else { return Ok(()) };
        for query in self.control.queries.values().filter(|query| Some(query.revision) > revision) {
            facts.0.remove(&query.plan.topic);
        }
        self.queries.facts.0.extend(facts.0);
        self.bind_queries()
    }

    fn bind_queries(&mut self) -> Result<(), End> {
        let (records, revision) = (self.control.queries.clone(), self.control.query_revision);
        let mut before = std::mem::take(&mut self.queries.bound);
        let mut changed = self.queries.revision.replace(revision) != Some(revision);
        for record in records.values() {
            let topic = self.query_topic(record);
            let kept = before
                .remove(&record.id)
                .filter(|old| old.order.revision == record.revision && old.topic == topic);
            changed |= kept.is_none();
            let bound = kept.map_or_else(|| self.bind_query(record, topic), Ok)?;
            self.queries.bound.insert(record.id, bound);
        }
        if !changed {
            return Ok(());
        }
        let queries = &mut self.queries;
        if queries.written.len() > records.len() + MAX_FORMER_TOPICS {
            return Err(End::Outdated("the producer knows too many topics of former queries"));
        }
        let wanted: BTreeSet<_> = records.values().map(|record| &record.plan.topic).collect();
        queries.facts.0.retain(|topic, _| wanted.contains(topic));
        let all = || records.values().zip(queries.bound.values());
        queries.set =
            QuerySet::new(all().map(|(record, bound)| (record.plan.pipeline.as_str(), bound.order.clone())))
                .into();
        let topics = all().filter_map(|(record, bound)| {
            Some((bound.destination, (record.plan.topic.clone(), bound.topic.as_ref().ok()?.partitions)))
        });
        self.crew.committer.set_queries(QueryChange {
            revision,
            set: queries.set.clone(),
            topics: topics.collect(),
        });
        Ok(())
    }

    fn bind_query(&mut self, record: &QueryRecord, topic: Result<TopicFacts, Problem>) -> Result<Bound, End> {
        let name = &record.plan.topic;
        if let Ok(facts) = &topic
            && self.queries.written.insert(name.clone(), facts.id).is_some_and(|before| before != facts.id)
        {
            return Err(End::Outdated(
                "a query's topic has the name of one that the producer knows as deleted",
            ));
        }
        let destination = FIRST_QUERY_DESTINATION + self.queries.destinations;
        self.queries.destinations += 1;
        let query = topic.clone().and_then(|facts| {
            let facts = Facts([(name.clone(), Seen::Present(facts))].into());
            let environment = facts.environment(self.basis.task_registry.clone());
            Query::new(record, destination, &environment)
                .map(Arc::new)
                .map_err(|cause| problem(reason::PLAN_UNREADABLE, cause))
        });
        if let Err(Problem { reason, message }) = &query {
            tracing::warn!(query = %record.id, reason, "parked: {message}");
        }
        Ok(Bound {
            topic,
            destination,
            order: QueryOrder { id: record.id, revision: record.revision, query },
        })
    }

    /// A query writes only the very topic that was made for it, never another of that name.
    fn query_topic(&self, record: &QueryRecord) -> Result<TopicFacts, Problem> {
        let name = &record.plan.topic.name;
        let facts = match self.queries.facts.0.get(&record.plan.topic) {
            Some(Seen::Present(facts)) if facts.id == record.topic_id => *facts,
            Some(Seen::Unknown(cause)) => {
                return Err(problem(reason::DEPENDENCY_UNAVAILABLE, format!("topic {name}: {cause}")));
            }
            _ => {
                return Err(problem(
                    reason::TOPIC_MISSING,
                    format!("the topic {name} that was made for the query is not there"),
                ));
            }
        };
        if facts.max_record_bytes < self.max_batch_bytes {
            let message = format!(
                "{name} is too small for the producer's batches; raise its max.message.bytes to {}",
                self.max_batch_bytes
            );
            return Err(problem(reason::WRITE_FAILED, message));
        }
        self.memory.blame.parked(record).cloned().map_or(Ok(facts), Err)
    }
}
