//! Queries: many small stateless pipelines that share one read and one parse of each record.

mod index;
mod roll;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use index::Index;
pub(crate) use roll::{Outcome, Rolls};
use weir_expr::Condition;
use weir_plan::control::QueryRecord;
use weir_plan::report::Problem;
use weir_plan::{Node, Op, Plan, Policy, QueryId, Remedy, SubTopology, SubTopologyId};

use crate::program::build::Builder;
use crate::program::graph::{Graph, Needs, Step};
use crate::{Environment, ProgramError};

/// What one expression of a query may spend on one record. All queries run on the pipeline's thread.
const MAX_QUERY_COST: usize = 10_000;

/// A query, ready to run.
#[derive(Debug)]
pub struct Query(Graph);

impl Query {
    /// Its outputs carry `destination`, which must be none of the program's.
    pub fn new(
        record: &QueryRecord,
        destination: usize,
        environment: &Environment,
    ) -> Result<Self, ProgramError> {
        let steps = &record.plan.steps;
        let node = |(index, op): (usize, &Op)| Node {
            pipeline: String::new(),
            place: String::new(),
            policy: String::new(),
            op: op.clone(),
            next: (index < steps.len()).then_some(index + 1).into_iter().collect(),
        };
        let subtopology = SubTopology {
            id: SubTopologyId { topology: None, number: 0 },
            sources: Vec::new(),
            stores: Vec::new(),
            globals: Vec::new(),
            outputs: Vec::new(),
            nodes: [&Op::Enter].into_iter().chain(steps).enumerate().map(node).collect(),
            policies: [(String::new(), Policy { on_error: Remedy::Skip, on_late: Remedy::Skip })].into(),
            orders: Default::default(),
        };
        let destinations = std::slice::from_ref(&record.plan.topic);
        let mut graph =
            Builder { plan: &Plan::default(), subtopology: &subtopology, destinations, environment }
                .graph(&Default::default())?;
        for (position, node) in graph.nodes.iter_mut().skip(1).enumerate() {
            node.place = format!("steps[{position}]");
            let formulas = match &mut node.step {
                Step::Filter(condition) => [Some(condition), None, None],
                Step::Map(map) => [map.key.as_mut(), map.value.as_mut(), map.headers.as_mut()],
                Step::FlatMap { items, key, value } => [Some(items), key.as_mut(), Some(value)],
                Step::Write(write) => {
                    (write.to.index, node.place) = (destination, "to".to_owned());
                    continue;
                }
                _ => return Err(ProgramError("a query can only filter, map and flatMap".to_owned())),
            };
            formulas.into_iter().flatten().for_each(|formula| formula.expr_mut().limit_cost(MAX_QUERY_COST));
        }
        Ok(Self(graph))
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.0
    }

    fn conditions(&self) -> Vec<Condition> {
        match self.0.nodes.get(1).map(|node| &node.step) {
            Some(Step::Filter(condition)) => condition.expr().conditions(),
            _ => Vec::new(),
        }
    }
}

/// A query that a task has to know of, whether it can run or is parked.
#[derive(Clone, Debug)]
pub struct QueryOrder {
    pub id: QueryId,
    pub revision: u64,
    pub query: Result<Arc<Query>, Problem>,
}

/// The queries of an app, indexed. All tasks share one.
#[derive(Debug, Default)]
pub struct QuerySet(BTreeMap<String, Arc<Attached>>);

/// The queries of one pipeline.
#[derive(Debug, Default)]
pub(crate) struct Attached {
    pub orders: Vec<QueryOrder>,
    /// It gives positions in `orders`.
    pub index: Index,
    pub needs: Needs,
}

impl QuerySet {
    /// Each query comes with the name of its pipeline.
    pub fn new<'a>(queries: impl IntoIterator<Item = (&'a str, QueryOrder)>) -> Self {
        let mut by_pipeline = BTreeMap::<_, Vec<_>>::new();
        for (pipeline, order) in queries {
            by_pipeline.entry(pipeline).or_default().push(order);
        }
        Self(
            by_pipeline
                .into_iter()
                .map(|(name, orders)| (name.to_owned(), Attached::new(orders).into()))
                .collect(),
        )
    }
}

impl Attached {
    fn new(orders: Vec<QueryOrder>) -> Self {
        let mut needs = Needs::default();
        for query in orders.iter().flat_map(|order| &order.query) {
            query.0.nodes.first().into_iter().for_each(|entry| needs.merge(&entry.wanted));
        }
        let conditions =
            |order: &QueryOrder| order.query.as_deref().map(Query::conditions).unwrap_or_default();
        Self { index: Index::new(&orders.iter().map(conditions).collect::<Vec<_>>()), orders, needs }
    }
}
