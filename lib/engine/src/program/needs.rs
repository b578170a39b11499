//! Works out, from the sinks back to the sources, how much of each record has to be decoded.

use weir_plan::{Facts, StoreRole};

use crate::graph::{Graph, Needs};

pub(super) fn work_out(graph: &mut Graph, facts: &[Facts<'_>]) {
    let looked_up = Vec::from_iter(facts.iter().filter_map(|step| step.store(StoreRole::Lookup)));
    let mut feeds_lookup =
        Vec::from_iter(facts.iter().map(|step| step.table().is_some_and(|own| looked_up.contains(&own))));
    let mut needs = vec![Needs::default(); graph.nodes.len()];
    for node in graph.nodes.iter_mut().rev() {
        for next in &node.next {
            node.wanted.merge(&needs[*next]);
            feeds_lookup[node.index] |= feeds_lookup[*next];
        }
        needs[node.index] = node.step.needs(&node.wanted);
    }
    for input in &mut graph.inputs {
        for decoder in &mut input.decoders {
            for reader in &decoder.readers {
                decoder.needs.merge(&needs[*reader]);
                input.feeds_lookup |= feeds_lookup[*reader];
            }
        }
    }
}
