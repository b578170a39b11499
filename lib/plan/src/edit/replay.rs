//! Reads inputs a second time: for some stores alone, or with all partitions in order of time.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::Reason;

use crate::metadata::{Metadata, UNSET};
use crate::{Plan, PlanError, PlanGraph, Replay, SubTopology, SubTopologyId, TopicOffsets};

/// Stores that are emptied, and the way from the inputs to them.
#[derive(Clone, Debug, Default)]
pub struct Cleared {
    pub stores: BTreeSet<String>,
    /// They are read again.
    pub inputs: BTreeSet<String>,
    /// They feed nothing else, so what they hold is skipped.
    pub repartitions: BTreeSet<String>,
    ways: BTreeMap<SubTopologyId, Replay>,
}

impl Cleared {
    /// A step's stores go together. Those that are `derived` from a table need no replay, and are left out.
    pub(super) fn of(
        plan: &Plan,
        graph: &PlanGraph<'_>,
        named: &BTreeSet<String>,
        derived: &BTreeSet<String>,
    ) -> Result<Self, PlanError> {
        let mut owners = BTreeSet::new();
        for name in named.difference(derived) {
            if plan.stores().any(|store| store.name == *name && store.changelog_is_source) {
                return Err(invalid(format!(
                    "{name:?} is restored from its topic, and so is never computed"
                )));
            }
            let own = graph.owners(name);
            if own.is_empty() {
                return Err(invalid(format!(
                    "no step has a store named {name:?}; for one in a named topology, set topology"
                )));
            }
            owners.extend(own);
        }
        let stores_of = |at: &usize| graph.node(*at).op.stores();
        let stores: BTreeSet<_> = owners.iter().flat_map(stores_of).cloned().collect();
        let (leading, behind) = (graph.upstream(owners.clone()), graph.downstream(owners));
        if let Some(kept) = leading.iter().flat_map(stores_of).find(|store| !stores.contains(*store)) {
            let remedy = if derived.contains(kept) { "use state: Clear" } else { "list it too" };
            return Err(invalid(format!(
                "they are fed by the store {kept:?}, which has only its last state; {remedy}"
            )));
        }
        let is_fed_again = |store: &&String| !stores.contains(*store) && !derived.contains(*store);
        if let Some(kept) = behind.iter().flat_map(stores_of).find(is_fed_again) {
            return Err(invalid(format!(
                "the store {kept:?} would take their results a second time; list it too"
            )));
        }

        let mut cleared = Self { stores, ..Self::default() };
        for at in leading.iter().copied() {
            let (part, index) = graph.place(at);
            let way = cleared.ways.entry(part.id.clone()).or_default();
            way.leading.insert(index);
            way.gates.extend((!behind.contains(&at)).then_some(index));
            let Some(topic) = graph.read(at) else { continue };
            if graph.writer(topic).is_none() {
                // Such a table is restored up to the committed offset, which a replay takes back.
                if let Some(table) = part.stores.iter().find(|store| store.changelog == topic) {
                    let name = &table.name;
                    return Err(invalid(format!(
                        "the table {name:?} is restored from their input; use state: Clear"
                    )));
                }
                cleared.inputs.insert(topic.to_owned());
                continue;
            }
            let mut others = graph.downstream([at]).into_iter();
            if let Some(other) = others.find(|at| !leading.contains(at) && !behind.contains(at)) {
                let pipeline = &graph.node(other).pipeline;
                return Err(invalid(format!(
                    "their repartition {topic} also feeds the pipeline {pipeline}, which would get its records a \
                     second time; list that pipeline's stores too, or use state: Clear"
                )));
            }
            cleared.repartitions.insert(topic.to_owned());
        }
        Ok(cleared)
    }

    /// Whether the tasks that read this topic take part in the replay.
    pub fn reaches_reader_of(&self, plan: &Plan, topic: &str) -> bool {
        let mut parts = self.ways.keys().filter_map(|id| plan.subtopology(id));
        parts.any(|part| part.sources.iter().any(|source| source.topic == topic))
    }

    /// The replay that `new` has to run. Two at once would each feed the other's stores.
    pub(super) fn or_unfinished(
        &self,
        old: &Plan,
        new: &Plan,
        graph: &PlanGraph<'_>,
        derived: &BTreeSet<String>,
    ) -> Result<Self, PlanError> {
        let is_kept = |name: &&String| new.stores().any(|store| store.name == **name);
        let unfinished: BTreeSet<_> = old.replayed.iter().filter(is_kept).cloned().collect();
        if self.stores.is_empty() {
            return Self::of(new, graph, &unfinished, derived).map_err(|error| PlanError::Refused {
                reason: Reason::UnsafeEdit,
                cause: format!("this edit has to wait for the replay that is under way, of {error}"),
            });
        }
        match unfinished.difference(&self.stores).next() {
            Some(store) => {
                Err(invalid(format!("the store {store:?} is still being replayed; wait, or list it too")))
            }
            None => Ok(self.clone()),
        }
    }

    pub(super) fn order(&self, old: &Plan, new: &mut Plan, read: &TopicOffsets) {
        let mut until = read.clone();
        let replays = old.subtopologies.iter().filter_map(|part| part.orders.replay.as_ref());
        for (topic, earlier) in replays.flat_map(|replay| &replay.until) {
            let offsets = until.entry(topic.clone()).or_insert_with(|| earlier.clone());
            offsets.iter_mut().zip(earlier).for_each(|(offset, earlier)| *offset = *earlier.max(offset));
        }
        // What was read before is read again by no other step, even if an edit has removed the cleared stores.
        for part in &mut new.subtopologies {
            let mut own = until.clone();
            own.retain(|topic, _| part.sources.iter().any(|source| source.topic == *topic));
            let way = || self.ways.get(&part.id).cloned().unwrap_or_default();
            part.orders.replay = (!own.is_empty()).then(|| Replay { until: own, ..way() });
        }
        new.replayed = self.stores.iter().filter(|_| !until.is_empty()).cloned().collect();
    }
}

/// Has one task read all partitions of each of these inputs up to `until`, so that the records of a key keep their order
/// though they lie in several. A merge that `old` has begun goes on.
pub fn merge_partitions(old: &Plan, new: &mut Plan, until: &TopicOffsets) -> Result<(), PlanError> {
    let merge_of =
        |part: &SubTopology| Some((part.sources.first()?.topic.clone(), part.orders.merge_until.clone()?));
    let mut merges: TopicOffsets = old.subtopologies.iter().filter_map(merge_of).collect();
    merges.extend(until.clone());
    for part in &mut new.subtopologies {
        let Some((topic, until)) = part.sources.iter().find_map(|source| merges.get_key_value(&source.topic))
        else {
            continue;
        };
        if !part.stores.is_empty() || part.sources.len() > 1 {
            let cause = format!(
                "the input {topic} has gained partitions, so its older records lie apart from their keys' state; \
                 only a reset with state: Clear can read them again"
            );
            return Err(PlanError::Refused { reason: Reason::UnsafeEdit, cause });
        }
        part.orders.merge_until = Some(until.clone());
    }
    Ok(())
}

/// The metadata for an input of a task that replays: without the clocks of the cleared stores, and without its progress.
pub fn forget_clocks(metadata: &str, is_kept: impl Fn(&str) -> bool) -> String {
    let mut numbers = Metadata::parse(metadata).numbers;
    numbers
        .retain(|name, _| name.split_once(':').is_some_and(|(kind, store)| kind == "weir" || is_kept(store)));
    Metadata { time: UNSET, numbers }.into_text()
}

fn invalid(cause: String) -> PlanError {
    PlanError::Refused { reason: Reason::InvalidReset, cause: format!("spec.reset.stores: {cause}") }
}
