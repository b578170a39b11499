//! A plan, made ready to run.

mod branches;
mod build;
mod copartition;
mod needs;
mod orders;
mod query;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_crds::pipeline::Format;
use weir_format::Part;
use weir_plan::{Encoding, Plan, SubTopologyId, Timing, TopicRef};

use crate::builder::Builder;
use crate::graph::Graph;
use crate::graph::clocks::Clocks;
use crate::metadata::Metadata;
use crate::saved_clocks::expiry_time;
use crate::{Environment, ProgramError, SourceTable, StoreCodec};

#[derive(Debug)]
pub struct Program {
    plan: Plan,
    timing: Timing,
    destinations: Vec<TopicRef>,
    graphs: BTreeMap<SubTopologyId, Arc<Graph>>,
    source_tables: BTreeMap<String, Arc<SourceTable>>,
}

impl Program {
    pub fn new(plan: &Plan, environment: Environment) -> Result<Self, ProgramError> {
        let outputs = plan.subtopologies.iter().flat_map(|subtopology| &subtopology.outputs);
        let destinations: Vec<_> = outputs.cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let (mut graphs, timing) = (BTreeMap::new(), plan.timing());
        for subtopology in &plan.subtopologies {
            let timing = &timing.tasks[&subtopology.id];
            let builder = Builder {
                plan,
                subtopology,
                clocks: &Clocks::new(subtopology, timing),
                destinations: &destinations,
                first_destination: 0,
                max_cost: None,
                environment: &environment,
            };
            graphs.insert(subtopology.id.clone(), Arc::new(builder.graph(timing)?));
        }
        let mut source_tables = BTreeMap::new();
        for store in plan.stores().filter(|store| store.changelog_is_source) {
            let by_value = store.key.has_spellings() && plan.globals.contains(store);
            if by_value || [&store.key, &store.value].iter().any(|own| own.format == Format::Avro) {
                let codec = |encoding: &Encoding, part| {
                    encoding
                        .codec(part, environment.registry.as_ref())
                        .map_err(|error| ProgramError(error.to_string()))
                };
                let (key, value) = (codec(&store.key, Part::Key)?, codec(&store.value, Part::Value)?);
                source_tables.insert(store.name.clone(), Arc::new(SourceTable { key, value, by_value }));
            }
        }
        Ok(Self { plan: plan.clone(), timing, destinations, graphs, source_tables })
    }

    /// For a store that is restored from an input, and does not take that topic's records as they are.
    pub fn source_table(&self, store: &str) -> Option<&Arc<SourceTable>> {
        self.source_tables.get(store)
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn timing(&self) -> &Timing {
        &self.timing
    }

    /// Every topic that tasks write.
    pub fn destinations(&self) -> &[TopicRef] {
        &self.destinations
    }

    pub fn store_codec(&self, name: &str) -> Option<StoreCodec> {
        self.plan.stores().find(|store| store.name == name).map(|store| StoreCodec::new(store.kind))
    }

    /// For each store of a task, a stream time that it has reached, by the metadata of its committed offsets.
    /// A changelog does not tell: its records can lie far ahead of that.
    pub fn expiry_times<'a>(
        &self,
        id: &SubTopologyId,
        metadata: impl Iterator<Item = &'a str>,
    ) -> Vec<Option<i64>> {
        let inputs: Vec<_> = metadata.map(Metadata::parse).collect();
        let stores = self.graph(id).into_iter().flat_map(|graph| &graph.stores);
        stores.map(|store| expiry_time(store, &inputs)).collect()
    }

    pub(crate) fn graph(&self, id: &SubTopologyId) -> Option<&Arc<Graph>> {
        self.graphs.get(id)
    }
}
