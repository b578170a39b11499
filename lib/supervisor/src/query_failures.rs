//! Puts a failed transaction down to one query, so that it is parked and the tasks are not.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use weir_plan::{
    QueryId,
    control::QueryRecord,
    report::{Problem, Reason},
};

use crate::{
    config::STEADY,
    end::{CommitError, CommitErrorKind},
    failure::problem,
};

#[derive(Default)]
pub struct QueryFailures {
    /// Those of the last session.
    pub queries: Arc<BTreeMap<QueryId, Arc<QueryRecord>>>,
    /// The last failure named no topic, so the next session tries the queries' topics one by one.
    pub probes: bool,
    last_named: Option<(QueryId, Instant)>,
    /// By id and revision, so that an edit tries again at once.
    parked: BTreeMap<(QueryId, u64), (Problem, Instant)>,
}

impl QueryFailures {
    /// Says whether a query was parked for it.
    pub fn record(&mut self, error: &CommitError, retry_after: Duration, now: Instant) -> bool {
        let named = self.queries.values().find(|query| error.topic.as_ref() == Some(&query.plan.topic));
        self.probes = named.is_none() && error.kind == CommitErrorKind::Refused;
        let Some(query) = named.filter(|_| error.kind != CommitErrorKind::Fenced) else { return false };
        // When all of Kafka is away, some topic is the first to time out. That is no fault of its query.
        let last = self.last_named.replace((query.id, now));
        let is_first = last.is_none_or(|(id, at)| id != query.id || now > at + 2 * STEADY);
        if error.kind == CommitErrorKind::Transient && is_first {
            return false;
        }
        self.parked.retain(|_, (_, until)| *until > now);
        let message = format!("{}; the query tries again later, or when it is edited", error.message);
        self.parked
            .insert((query.id, query.revision), (problem(Reason::WriteFailed, message), now + retry_after));
        true
    }

    pub fn parked(&self, query: &QueryRecord, now: Instant) -> Option<&Problem> {
        let parked = self.parked.get(&(query.id, query.revision));
        parked.filter(|(_, until)| *until > now).map(|(problem, _)| problem)
    }
}
