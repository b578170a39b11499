//! Puts an app's queries into its control topic and takes them out, and says how each stands.
//!
//! Invariant: a query is reported as stopped only after its record is gone, and every pod that held a
//! grant then has since settled that revision, or has been fenced. A pod that initialises later, or gets
//! a grant later, reads the removal first.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use kube::runtime::reflector::ObjectRef;
use weir_crds::{Reason, connection::Access, query::StreamQuery};
use weir_deploy::NotReady;
use weir_plan::{
    Ordinal, QueryId, QueryPlan, TopicRef,
    control::{ControlRecord, ControlState, Deployment, QueryRecord},
    handover::awaiting_release,
};

use super::{
    access::Tenant,
    moves::Round,
    orders::{Orders, QueryOrder},
    query_progress::Reports,
    shared::Shared,
    status::QueryPlacement,
    topics::owned_by,
};

/// It keeps one transaction short, and so the time for which the pods cannot read on.
const MAX_RECORDS_PER_COMMIT: usize = 500;

#[derive(Default)]
pub struct QueryDispatcher {
    compiled: BTreeMap<QueryId, Compiled>,
    /// They have a place within the app's limit, though their `ManagedTopic` may not show yet.
    admitted: BTreeSet<QueryId>,
    /// Deleted queries. A new leader takes their removal to have been just now.
    leaving: BTreeMap<QueryId, Leaving>,
}

struct Compiled {
    /// The query's generation, the deployment's revision and the topic's connection.
    from: (Option<i64>, u64, String),
    plan: Result<QueryPlan, NotReady>,
}

struct Leaving {
    revision: u64,
    since: Instant,
    writers: BTreeSet<Ordinal>,
}

/// Wakes the controller for each query whose standing has changed. Counts change all the time, and wait
/// for its timer.
pub fn publish(shared: &Shared, orders: &Orders, placements: BTreeMap<QueryId, QueryPlacement>) {
    fn gist(placement: &QueryPlacement) -> impl PartialEq {
        let QueryPlacement { generation, connection, not_ready, progress, stopped } = placement;
        let progress = progress.as_ref().map(|progress| (&progress.starting_offsets, &progress.failure));
        (generation, connection, not_ready, progress, stopped)
    }
    let mut last = shared.query_placements.lock();
    for (id, order) in &orders.queries {
        if last.get(id).map(gist) != placements.get(id).map(gist) {
            let _ = shared.services.query_changed.unbounded_send(ObjectRef::from_obj(&*order.query));
        }
    }
    *last = placements;
}

impl QueryDispatcher {
    /// The next session may be on another control topic, whose revisions start over.
    pub fn forget_revisions(&mut self) {
        self.compiled.clear();
        self.leaving.clear();
    }

    /// It must come before the first grant, or tasks would run without their queries.
    pub fn dispatch(&mut self, round: &mut Round) -> Result<BTreeMap<QueryId, QueryPlacement>, NotReady> {
        let (orders, state) = (round.orders, &round.session.state);
        self.compiled.retain(|id, _| orders.queries.contains_key(id));
        self.admitted.retain(|id| orders.queries.contains_key(id));
        self.leaving.retain(|id, _| orders.queries.contains_key(id));
        let (revision, limit) = (state.query_revision.saturating_add(1), orders.app.spec.queries.limit());
        let has_place =
            |id: &QueryId, order: &QueryOrder| order.topic.is_some() || self.admitted.contains(id);
        let mut room =
            limit.saturating_sub(orders.queries.iter().filter(|(id, order)| has_place(id, order)).count());
        let mut oldest_first: Vec<_> = orders.queries.iter().collect();
        oldest_first
            .sort_by_key(|(_, order)| (&order.query.metadata.creation_timestamp, &order.query.metadata.name));
        let unknown = state.queries.keys().filter(|id| !orders.queries.contains_key(id));
        let mut records: Vec<_> = unknown.copied().map(ControlRecord::QueryRemoved).collect();
        let mut placements = BTreeMap::new();
        for (id, order) in oldest_first {
            let running = state.queries.get(id);
            let mut placement = QueryPlacement {
                generation: order.query.metadata.generation,
                connection: None,
                not_ready: None,
                progress: None,
                stopped: false,
            };
            let action = self.action(round, *id, order, &mut room, &mut placement);
            match (action, running) {
                (QueryAction::Run(plan, topic_id), _)
                    if running.is_none_or(|old| (&old.plan, old.topic_id) != (plan, topic_id)) =>
                {
                    let record = QueryRecord { id: *id, revision, plan: plan.clone(), topic_id };
                    records.push(ControlRecord::Query(Box::new(record)));
                }
                (QueryAction::Stop, Some(_)) => records.push(ControlRecord::QueryRemoved(*id)),
                _ => {}
            }
            placements.insert(*id, placement);
        }
        for (chunk, revision) in records.chunks(MAX_RECORDS_PER_COMMIT).zip(revision..) {
            round.session.commit(&[chunk, &[ControlRecord::QueryRevision(revision)]].concat())?;
        }
        self.await_writers(round)?;

        let reports = Reports::new(&round.session.state, round.tracker);
        for (id, placement) in &mut placements {
            placement.stopped = self.leaving.get(id).is_some_and(|leaving| leaving.writers.is_empty());
            if let Some(record) = round.session.state.queries.get(id) {
                let (progress, not_ready) = reports.of(record);
                (placement.progress, placement.not_ready) =
                    (progress, placement.not_ready.take().or(not_ready));
            }
        }
        Ok(placements)
    }

    fn action(
        &mut self,
        round: &Round,
        id: QueryId,
        order: &QueryOrder,
        room: &mut usize,
        placement: &mut QueryPlacement,
    ) -> QueryAction<'_> {
        let (query, app) = (&order.query, &round.orders.app.spec);
        let mut blocked = |action, not_ready| {
            placement.not_ready = Some(not_ready);
            action
        };
        if query.metadata.deletion_timestamp.is_some() {
            return blocked(
                QueryAction::Stop,
                NotReady::new(Reason::Deleting, "waiting for the app's pods to stop writing the topic"),
            );
        }
        let Some(deployment) = &round.session.state.deployment else {
            return blocked(
                QueryAction::Keep,
                NotReady::new(Reason::AppNotReady, "the app has no plan yet; see its status"),
            );
        };
        // A topic stays where it was made, whatever becomes of the app's default.
        let made_on = order.topic.as_ref().map(|topic| &topic.spec.connection);
        let connection = query.spec.to.connection.as_ref().or(made_on).or(app.queries.connection.as_ref());
        let connection = connection.unwrap_or(&app.connection);
        if *connection != app.connection && !app.queries.connections().any(|allowed| allowed == connection) {
            let message = format!(
                "the app does not allow the connection {connection}; add it to the app's spec.queries.otherConnections"
            );
            return blocked(QueryAction::Stop, NotReady::new(Reason::ConnectionNotAllowed, message));
        }
        let tenant = Tenant { app: &round.orders.app, connections: &round.services.connections };
        let topic = TopicRef { name: query.spec.to.topic.clone(), connection: Some(connection.clone()) };
        if let Err(refusal) = tenant.check(Access::Write, &topic) {
            return blocked(
                if refusal.stops { QueryAction::Stop } else { QueryAction::Keep },
                refusal.not_ready,
            );
        }
        let plan = match compile(&mut self.compiled, id, query, deployment, connection, &app.connection) {
            Ok(plan) => plan,
            // As with an app, the last good plan keeps running.
            Err(not_ready) => return blocked(QueryAction::Keep, not_ready.clone()),
        };
        let is_new = order.topic.is_none() && !self.admitted.contains(&id);
        if is_new && *room == 0 {
            let message = format!(
                "the app runs its limit of {} queries; delete one, or raise the app's spec.queries.limit",
                app.queries.limit()
            );
            return blocked(QueryAction::Stop, NotReady::new(Reason::QuotaExceeded, message));
        }
        *room -= usize::from(is_new);
        self.admitted.insert(id);
        // A query writes only a topic that was made for it: its ManagedTopic never adopts.
        let action = match owned_by(
            order.topic.as_deref().filter(|topic| topic.spec.connection == *connection),
            &plan.topic.name,
        ) {
            Ok(topic) => QueryAction::Run(plan, topic.id),
            Err(not_ready) => blocked(QueryAction::Keep, not_ready),
        };
        placement.connection = Some(connection.clone());
        action
    }

    /// The removals are committed by now, so a fence that begins here counts.
    fn await_writers(&mut self, round: &mut Round) -> Result<(), NotReady> {
        let state = &round.session.state;
        for (id, _) in
            round.orders.queries.iter().filter(|(_, order)| order.query.metadata.deletion_timestamp.is_some())
        {
            let leaving = || Leaving {
                revision: state.query_revision,
                since: round.now,
                writers: grant_holders(state),
            };
            self.leaving.entry(*id).or_insert_with(leaving);
        }
        let (holders, mut overdue) = (grant_holders(state), BTreeSet::new());
        for Leaving { revision, since, writers } in self.leaving.values_mut() {
            let has_settled = |ordinal: &Ordinal| {
                let report = round.tracker.pods.get(ordinal).and_then(|pod| pod.queries.as_ref());
                report
                    .and_then(|report| report.settled_revision)
                    .is_some_and(|settled| (*revision..=state.query_revision).contains(&settled))
            };
            writers.retain(|ordinal| holders.contains(ordinal) && !has_settled(ordinal));
            if round.now.saturating_duration_since(*since) >= round.services.settings.query_stop_timeout {
                overdue.extend(writers.iter().copied());
            }
        }
        for ordinal in overdue {
            let releases = round.session.fence(ordinal)?;
            round.session.commit(&releases)?;
            round.services.metrics.fences.inc();
            tracing::info!(%ordinal, "fenced a pod that may still write a deleted query's topic");
            for leaving in self.leaving.values_mut() {
                leaving.writers.remove(&ordinal);
            }
        }
        Ok(())
    }
}

enum QueryAction<'a> {
    Run(&'a QueryPlan, weir_plan::TopicId),
    /// Its record stays as it is, if it has one.
    Keep,
    Stop,
}

fn compile<'a>(
    cache: &'a mut BTreeMap<QueryId, Compiled>,
    id: QueryId,
    query: &StreamQuery,
    deployment: &Deployment,
    connection: &str,
    own: &str,
) -> &'a Result<QueryPlan, NotReady> {
    let from = (query.metadata.generation, deployment.revision, connection.to_owned());
    if cache.get(&id).is_some_and(|compiled| compiled.from != from) {
        cache.remove(&id);
    }
    let compile = || {
        let plan = weir_plan::compile_query(
            &query.spec,
            &deployment.plan,
            Some(connection).filter(|name| *name != own),
        );
        Compiled { from, plan: plan.map_err(NotReady::from).and_then(check_size) }
    };
    &cache.entry(id).or_insert_with(compile).plan
}

/// Every pod reads every record at each start, and one that Kafka refused would block the app's orders.
fn check_size(plan: QueryPlan) -> Result<QueryPlan, NotReady> {
    const MAX_PLAN_BYTES: usize = 32 << 10;
    match serde_json::to_vec(&plan).is_ok_and(|bytes| bytes.len() <= MAX_PLAN_BYTES) {
        true => Ok(plan),
        false => Err(NotReady::new(
            Reason::InvalidPipeline,
            "spec.steps: they take more than 32 KiB; shorten the expressions",
        )),
    }
}

fn grant_holders(state: &ControlState) -> BTreeSet<Ordinal> {
    let held = state
        .assignments
        .iter()
        .filter(|(task, now)| !now.grant.revoked || awaiting_release(state, task).is_some());
    held.map(|(_, now)| now.grant.owner).collect()
}
