//! Finds the repartitions and buffers whose records the next plan would drop, or take in another way.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::derivation::{Derivation, Target};
use super::{Edit, refusal};
use crate::{Op, Plan, PlanError, PlanGraph, StoreRole};

pub(super) fn plan(edit: &mut Edit, old: &Plan, new: &Plan) -> Result<(), PlanError> {
    let graph = PlanGraph::new(old);
    let mut fingerprints = Fingerprints::default();
    let (before, after) = (fingerprints.of_writers(old), fingerprints.of_writers(new));
    let changed = before.iter().filter(|(topic, print)| after.get(*topic) != Some(print));
    let changed = changed.filter_map(|(topic, _)| graph.writer(topic));
    let fed_differently = graph.downstream(changed).into_iter().filter_map(|at| graph.node(at).op.channel());
    edit.drain.repartitions = fed_differently.map(|channel| channel.topic.clone()).collect();

    // A table's changes mean the same under any plan. They are needed only by a store that will not be computed.
    let continuing = Derivation::all(new);
    for derivation in Derivation::all(old) {
        let Target::Groups { repartition, .. } = derivation.target else { continue };
        let goes_on =
            continuing.iter().any(|own| own.node().op.channel().is_some_and(|it| it.topic == repartition));
        if goes_on || derivation.stores().iter().all(|store| edit.recomputed.contains_key(*store)) {
            edit.drain.repartitions.remove(repartition);
        }
    }
    // A replay brings their records again.
    edit.drain.repartitions.retain(|topic| !edit.cleared.repartitions.contains(topic));
    buffers(edit, &graph, new)
}

fn buffers(edit: &mut Edit, graph: &PlanGraph<'_>, new: &Plan) -> Result<(), PlanError> {
    let nodes = || new.subtopologies.iter().flat_map(|part| &part.nodes);
    let is_kept = |store: &String| new.stores().any(|own| own.name == *store);
    let sinks: BTreeSet<_> = nodes().filter_map(|node| node.op.facts().sink()).collect();
    let is_wanted = |at: usize| {
        let facts = graph.node(at).op.facts();
        facts.sink().is_some_and(|topic| sinks.contains(topic))
            || facts.state().chain(facts.store(StoreRole::Bookkeeping)).any(is_kept)
    };
    for at in graph.all() {
        let Some((owner, buffer)) = buffer_of(&graph.node(at).op).filter(|(_, buffer)| !is_kept(buffer))
        else {
            continue;
        };
        if let Some(node) = nodes().find(|node| buffer_of(&node.op).is_some_and(|(own, _)| own == owner)) {
            return Err(refusal(node, format_args!("results wait in the store {buffer:?}; keep that name")));
        }
        if graph.downstream(graph.next(at).iter().copied()).into_iter().any(is_wanted) {
            edit.drain.buffers.insert(buffer.clone());
        } else {
            edit.discarded.insert(buffer.clone());
        }
    }
    Ok(())
}

/// A step's own store, and the one in which its results wait.
fn buffer_of(op: &Op) -> Option<(&String, &String)> {
    let facts = op.facts();
    Some((facts.stores.first()?.name, facts.store(StoreRole::Buffer)?))
}

/// Gives two nodes one number if they, and all before them in their task, do the same. Names and policies do not count.
#[derive(Default)]
struct Fingerprints(HashMap<(String, BTreeSet<usize>), usize>);

impl Fingerprints {
    /// By repartition topic.
    fn of_writers<'a>(&mut self, plan: &'a Plan) -> BTreeMap<&'a str, BTreeSet<usize>> {
        let mut writers = BTreeMap::new();
        for part in &plan.subtopologies {
            let mut inputs = vec![BTreeSet::new(); part.nodes.len()];
            for (index, node) in part.nodes.iter().enumerate() {
                let (mut print, unused) = (std::mem::take(&mut inputs[index]), self.0.len());
                if node.op != Op::Enter {
                    print = [*self.0.entry((format!("{:?}", node.op), print)).or_insert(unused)].into();
                }
                for next in node.next.iter().filter(|next| **next < part.nodes.len()) {
                    inputs[*next].extend(&print);
                }
                writers.extend(node.op.channel().map(|channel| (channel.topic.as_str(), print)));
            }
        }
        writers
    }
}
