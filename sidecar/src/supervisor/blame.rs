//! Puts a failed transaction down to one query, so that it is parked and the tasks are not.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use weir_kafka::{ErrorKind, KafkaError};
use weir_plan::{
    QueryId,
    control::QueryRecord,
    report::{Problem, reason},
};

use super::STEADY;
use crate::failure::problem;

/// It outlives a session.
#[derive(Default)]
pub struct Blame {
    /// Those of the last session.
    pub queries: Arc<BTreeMap<QueryId, Arc<QueryRecord>>>,
    /// The last failure named no topic, so the next session tries the queries' topics one by one.
    pub probes: bool,
    last_named: Option<(QueryId, Instant)>,
    /// By id and revision, so that an edit tries again at once.
    parked: BTreeMap<(QueryId, u64), (Problem, Instant)>,
}

impl Blame {
    /// Says whether a query was parked for it.
    pub fn assign(&mut self, error: &KafkaError, retry_after: Duration) -> bool {
        let message = error.to_string();
        let named = self.queries.values().find(|query| names(&message, query));
        self.probes = named.is_none() && !error.is_transient() && error.kind() != ErrorKind::Fenced;
        let Some(query) = named.filter(|_| error.kind() != ErrorKind::Fenced) else { return false };
        // When all of Kafka is away, some topic is the first to time out. That is no fault of its query.
        let last = self.last_named.replace((query.id, Instant::now()));
        if error.is_transient() && last.is_none_or(|(id, at)| id != query.id || at.elapsed() > 2 * STEADY) {
            return false;
        }
        self.parked.retain(|_, (_, until)| *until > Instant::now());
        let problem = problem(
            reason::WRITE_FAILED,
            format!("{message}; the query tries again later, or when it is edited"),
        );
        self.parked.insert((query.id, query.revision), (problem, Instant::now() + retry_after));
        true
    }

    pub fn parked(&self, query: &QueryRecord) -> Option<&Problem> {
        let parked = self.parked.get(&(query.id, query.revision));
        parked.filter(|(_, until)| *until > Instant::now()).map(|(problem, _)| problem)
    }
}

/// Errors are chains of `doing: cause`, and a producer's say which topic and connection it was writing.
fn names(message: &str, query: &QueryRecord) -> bool {
    let after = |prefix: &str| message.split(": ").find_map(|part| part.strip_prefix(prefix));
    let topic = &query.plan.topic;
    after("writing to topic ") == Some(&topic.name)
        && message.strip_prefix("connection ").and(after("connection ")) == topic.connection.as_deref()
}
