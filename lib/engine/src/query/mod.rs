//! Queries: many small stateless pipelines that share one read and one parse of each record.

mod states;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_expr::Condition;
use weir_plan::QueryId;
use weir_plan::report::Problem;

use crate::filter_index::FilterIndex;
use crate::graph::{Graph, Needs};

pub(crate) use states::{Outcome, QueryStates};

/// A query, ready to run.
#[derive(Debug)]
pub struct Query {
    pub(crate) graph: Graph,
    /// What a record must meet for it to have any effect.
    pub(crate) conditions: Vec<Condition>,
    pub(crate) destination: usize,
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
    pub index: FilterIndex,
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
            query.graph.nodes.first().into_iter().for_each(|entry| needs.merge(&entry.wanted));
        }
        let conditions = |order: &QueryOrder| {
            order.query.as_deref().map(|query| query.conditions.clone()).unwrap_or_default()
        };
        Self { index: FilterIndex::new(&orders.iter().map(conditions).collect::<Vec<_>>()), orders, needs }
    }
}
