//! Where records meet by key.

use std::collections::{BTreeMap, BTreeSet};

use crate::union_find::UnionFind;
use crate::{Node, Op};

/// Topics and stores whose keys must agree, in their partitions and in their bytes. Nodes are known by their indexes.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct CopartitionGroup<'a> {
    pub reads: Vec<usize>,
    /// The nodes that go by key.
    pub steps: Vec<usize>,
    pub stores: BTreeSet<&'a str>,
}

impl<'a> CopartitionGroup<'a> {
    /// Each node must come after all that feed it.
    pub fn all(nodes: &[&'a Node]) -> Vec<Self> {
        let (mut components, mut by_store) = (UnionFind::new(nodes.len()), BTreeMap::new());
        // A step that sets the key has a repartition before the next store, so no path to one changes it.
        let mut leads_to_store = vec![false; nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            for next in &node.next {
                if leads_to_store.get(*next) == Some(&true) {
                    components.unite(index, *next);
                    leads_to_store[index] = true;
                }
            }
            for store in node.op.facts().keyed_stores() {
                components.unite(index, *by_store.entry(store).or_insert(index));
                leads_to_store[index] = true;
            }
        }
        let mut groups: BTreeMap<usize, Self> = BTreeMap::new();
        for (index, node) in nodes.iter().enumerate().filter(|(index, _)| leads_to_store[*index]) {
            let (group, stores) =
                (groups.entry(components.first(index)).or_default(), node.op.facts().keyed_stores());
            group.reads.extend(matches!(node.op, Op::Read(_)).then_some(index));
            group.steps.extend((!stores.is_empty()).then_some(index));
            group.stores.extend(stores.into_iter().map(String::as_str));
        }
        groups.into_values().collect()
    }
}
