//! Builds a query as a sub-topology of its own.

use weir_plan::control::QueryRecord;
use weir_plan::{FailureAction, Node, Op, Plan, Policy, SubTopology, SubTopologyId};

use crate::builder::Builder;
use crate::graph::clocks::Clocks;
use crate::{Environment, ProgramError, Query};

/// What one expression of a query may spend on one record. All queries run on the pipeline's thread.
const MAX_QUERY_COST: usize = 10_000;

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
            policies: [(
                String::new(),
                Policy { on_error: FailureAction::Skip, on_late: FailureAction::Skip },
            )]
            .into(),
            orders: Default::default(),
        };
        let builder = Builder {
            plan: &Plan::default(),
            subtopology: &subtopology,
            clocks: &Clocks::default(),
            destinations: std::slice::from_ref(&record.plan.topic),
            first_destination: destination,
            max_cost: Some(MAX_QUERY_COST),
            environment,
        };
        let mut graph = builder.graph(&Default::default())?;
        for (position, (node, op)) in graph.nodes.iter_mut().skip(1).zip(steps).enumerate() {
            let facts = op.facts();
            if !facts.runs_in_query {
                return Err(ProgramError("a query can only filter, map and flatMap".to_owned()));
            }
            node.place = facts.sink().map_or_else(|| format!("steps[{position}]"), |_| "to".to_owned());
        }
        let conditions = graph.nodes.get(1).map(|first| first.step.conditions()).unwrap_or_default();
        Ok(Self { graph, conditions, destination })
    }
}
