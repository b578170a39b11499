//! What an app has to remember of its earlier plans and inputs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use weir_crds::Reason;

use super::derivation::{Derivation, TableSink};
use crate::ids::PinnedTopic;
use crate::{Drain, Plan, PlanError, PlanGraph, TopicId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    pub retired_stores: BTreeMap<String, RetiredStore>,
    /// The sinks that went with their tables. They need nothing if they come back as they were.
    pub retired_sinks: Vec<TableSink>,
    /// Inputs that have gained partitions, so that a key's records can lie in several.
    pub grown_inputs: BTreeMap<String, TopicId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetiredStore {
    pub inputs: BTreeSet<String>,
    /// One of them has been read without it.
    pub is_stale: bool,
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Notes that `new` takes the place of `old`, with these buffers emptied.
    pub fn note_edit(&mut self, old: &Plan, new: &Plan, drained: &Drain) {
        let (graph, is_retired) = (PlanGraph::new(old), |name: &str| has_retired(new, name));
        for store in old.stores().filter(|store| is_retired(&store.name)) {
            let owners =
                if drained.buffers.contains(&store.name) { Vec::new() } else { graph.owners(&store.name) };
            let inputs = graph.topics_before(owners).into_iter().map(str::to_owned).collect();
            self.retired_stores
                .insert(store.name.clone(), RetiredStore { inputs, is_stale: !old.replayed.is_empty() });
        }
        self.retired_stores.retain(|name, _| is_retired(name));
        for store in self.retired_stores.values_mut() {
            store.is_stale |= store.inputs.iter().any(|topic| reads(new, topic));
        }
        let in_line = Derivation::all(old).into_iter().filter(|derivation| derivation.unfinished().is_none());
        self.retired_sinks.extend(in_line.filter_map(|derivation| derivation.sink()));
        self.retired_sinks.retain(|sink| sink.view.stores().all(|store| is_retired(store)));
    }

    /// `pinned` is what the plan in force has, and `found` what Kafka has now.
    pub fn note_growth(
        &mut self,
        pinned: &BTreeMap<String, PinnedTopic>,
        found: &BTreeMap<String, PinnedTopic>,
    ) {
        for (topic, now) in found {
            if pinned.get(topic).is_some_and(|pin| pin.id == now.id && pin.partitions != now.partitions) {
                self.grown_inputs.insert(topic.clone(), now.id);
            }
        }
        self.grown_inputs.retain(|topic, id| found.get(topic).is_none_or(|now| now.id == *id));
    }

    /// A store comes back only if it has missed no record, or is computed anyway.
    pub(super) fn check_returns(
        &self,
        old: &Plan,
        new: &Plan,
        graph: &PlanGraph<'_>,
        is_computed: impl Fn(&str) -> bool,
    ) -> Result<(), PlanError> {
        for name in
            new.stores().map(|store| &store.name).filter(|name| has_retired(old, name) && !is_computed(name))
        {
            let owners = graph.owners(name);
            let is_stale = self.retired_stores.get(name).map_or_else(
                || graph.topics_before(owners.clone()).into_iter().any(|topic| reads(old, topic)),
                |store| store.is_stale,
            );
            if let Some(node) = owners.first().map(|at| graph.node(*at)).filter(|_| is_stale) {
                let cause = format!(
                    "pipeline {}, {}: the store {name:?} has missed what its input brought while it was out of the \
                     plan; compute it again, with a reset of state: Recompute that lists it in stores, or give it a \
                     new name, under which it starts empty",
                    node.pipeline, node.place
                );
                return Err(PlanError::Refused { reason: Reason::StateOutOfStep, cause });
            }
        }
        Ok(())
    }
}

fn has_retired(plan: &Plan, name: &str) -> bool {
    plan.retired_stores.iter().any(|store| store.name == name)
}

fn reads(plan: &Plan, topic: &str) -> bool {
    plan.subtopologies.iter().flat_map(|part| &part.sources).any(|source| source.topic == topic)
}
