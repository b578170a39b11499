//! A plan, made ready to run.

mod branches;
pub(crate) mod build;
pub(crate) mod clocks;
pub(crate) mod graph;
pub(crate) mod meetings;
pub(crate) mod needs;
pub(crate) mod orders;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use graph::Graph;
use weir_crds::pipeline::Format;
use weir_plan::{Encoding, Plan, SubTopologyId, Timing, TopicRef};

use crate::metadata::Metadata;
use crate::{SourceTable, StoreCodec};
use weir_expr::Secret;
use weir_format::{Part, SchemaRegistry};

/// What a program needs to know that its plan does not say.
#[derive(Clone, Default)]
pub struct Environment {
    /// The largest record that each topic takes. For a topic that is absent, 1 MiB.
    pub max_record_bytes: BTreeMap<TopicRef, usize>,
    /// How far ahead of the clock each topic takes a timestamp. For a topic that is absent, there is no limit.
    pub max_ahead_ms: BTreeMap<TopicRef, i64>,
    /// The same, behind the clock.
    pub max_behind_ms: BTreeMap<TopicRef, i64>,
    /// These take no record without a key.
    pub compacted: BTreeSet<TopicRef>,
    pub registry: Option<Arc<dyn SchemaRegistry>>,
    /// By their names in `spec.secrets`.
    pub secrets: BTreeMap<String, Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProgramError(pub(crate) String);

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
            let builder =
                build::Builder { plan, subtopology, destinations: &destinations, environment: &environment };
            graphs.insert(subtopology.id.clone(), Arc::new(builder.graph(&timing.tasks[&subtopology.id])?));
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
        stores.map(|store| crate::task::expiry_time(store, &inputs)).collect()
    }

    pub(crate) fn graph(&self, id: &SubTopologyId) -> Option<&Arc<Graph>> {
        self.graphs.get(id)
    }
}
