//! A plan and its queries, made ready to run.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use weir_deploy::secrets::is_secret;
use weir_engine::{Environment, Program, Query, QueryOrder, QuerySet};
use weir_format::SchemaRegistry;
use weir_plan::{
    control::Deployment,
    report::{Problem, Reason},
};
use weir_supervisor::{BoundQuery, End, TopicMetadata, TopicState, problem};

use super::clients::Clients;
use crate::{commit::QueryChange, registry};

pub struct LoadedPlan {
    pub deployment: Arc<Deployment>,
    pub topics: Arc<TopicMetadata>,
    pub program: Arc<Program>,
    /// It blocks, so it is for store queries only.
    pub registry: Option<Arc<dyn SchemaRegistry>>,
    task_registry: Option<Arc<dyn SchemaRegistry>>,
}

impl LoadedPlan {
    pub fn new(
        clients: &Clients,
        deployment: Arc<Deployment>,
        topics: Arc<TopicMetadata>,
    ) -> Result<Self, End> {
        let (process, timers) = (&clients.topology.process, *clients.topology.timers());
        let unreadable = |cause: &dyn Display| End::Failed(problem(Reason::PlanUnreadable, cause));
        if let Some(unknown) =
            deployment.features.difference(&weir_plan::known_features()).find(|own| !is_secret(own))
        {
            return Err(unreadable(&format_args!(
                "the plan uses {unknown}, which this sidecar is too old for"
            )));
        }
        let secrets = process.secrets.required_by(&deployment.features).map_err(|not_ready| match process
            .settings
            .file
        {
            Some(_) => End::Fatal(format!("{}: {not_ready}", not_ready.reason)),
            None => End::Failed(problem(not_ready.reason, not_ready.message)),
        })?;
        let client = (clients.connections.own.schema_registry.as_ref())
            .map(|settings| registry::Client::new(settings, timers.call_timeout()).map(Arc::new))
            .transpose()
            .map_err(|cause| End::Failed(problem(Reason::DependencyUnavailable, format!("{cause:#}"))))?;
        let task_registry =
            client.clone().map(|client| Arc::new(registry::Background::new(client, timers)) as _);
        let environment = Environment { secrets, registry: task_registry.clone(), ..topics.environment() };
        let program = Program::new(&deployment.plan, environment).map_err(|cause| unreadable(&cause))?.into();
        Ok(Self { deployment, topics, program, registry: client.map(|client| client as _), task_registry })
    }

    fn load_query(&self, BoundQuery { record, destination, topic }: &BoundQuery) -> QueryOrder {
        let query = topic.clone().and_then(|info| {
            let topics = TopicMetadata([(record.plan.topic.clone(), TopicState::Present(info))].into());
            let environment = Environment { registry: self.task_registry.clone(), ..topics.environment() };
            let query = Query::new(record, *destination, &environment);
            query.map(Arc::new).map_err(|cause| problem(Reason::PlanUnreadable, cause))
        });
        if let Err(Problem { reason, message }) = &query {
            tracing::warn!(query = %record.id, reason = reason.as_str(), "parked: {message}");
        }
        QueryOrder { id: record.id, revision: record.revision, query }
    }
}

#[derive(Default)]
pub struct LoadedQueries {
    pub set: Arc<QuerySet>,
    by_destination: BTreeMap<usize, QueryOrder>,
}

impl LoadedQueries {
    pub fn replace(&mut self, plan: &LoadedPlan, revision: u64, queries: &[BoundQuery]) -> QueryChange {
        let mut before = std::mem::take(&mut self.by_destination);
        let orders = queries.iter().map(|query| {
            let order = before.remove(&query.destination).unwrap_or_else(|| plan.load_query(query));
            self.by_destination.insert(query.destination, order.clone());
            (query.record.plan.pipeline.as_str(), order)
        });
        self.set = QuerySet::new(orders).into();
        let topics = queries.iter().filter_map(|BoundQuery { record, destination, topic }| {
            Some((*destination, (record.plan.topic.clone(), topic.as_ref().ok()?.partitions)))
        });
        QueryChange { revision, set: self.set.clone(), topics: topics.collect() }
    }
}
