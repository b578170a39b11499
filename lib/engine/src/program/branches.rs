//! The branches off one node: their order, and an index of their filters, so that cost follows the matches.

use std::collections::BTreeSet;

use weir_expr::Condition;
use weir_plan::{Facts, Side};

use crate::Step;
use crate::filter_index::FilterIndex;
use crate::graph::Node;

/// Fewer are evaluated faster than they are looked up.
const MIN_BRANCHES: usize = 6;

/// A table can reach both sides of a join, one of them through another store. That store reads the join's other side
/// from the table, so the join must have heard of the table's update by then, or it would report an old row that never was.
pub(super) fn put_joins_first(nodes: &mut [Node], facts: &[Facts<'_>]) {
    // For each node, the joins that it reaches with no store in between, and with one. Each is known by its left node.
    let mut reached = vec![[BTreeSet::new(), BTreeSet::new()]; nodes.len()];
    for index in (0..nodes.len()).rev() {
        let node = &mut nodes[index];
        let mut open = std::mem::take(&mut node.next);
        while !open.is_empty() {
            let is_after =
                |own: usize, other: usize| own != other && !reached[own][1].is_disjoint(&reached[other][0]);
            let first = open.iter().position(|own| {
                reached[*own][1].is_empty() || !open.iter().any(|other| is_after(*own, *other))
            });
            node.next.push(open.remove(first.unwrap_or(0)));
        }
        let [mut direct, mut stored] = [0, 1]
            .map(|way| BTreeSet::from_iter(node.next.iter().flat_map(|next| &reached[*next][way]).copied()));
        if let Step::TableJoin(join) = &node.step {
            direct.insert(index.saturating_sub(usize::from(join.side == Side::Right)));
        }
        if facts[index].table().is_some() {
            stored.append(&mut direct);
        }
        reached[index] = [direct, stored];
    }
}

pub(super) fn index(nodes: &mut [Node]) {
    for parent in 0..nodes.len() {
        let next = &nodes[parent].next;
        let filters = (next.len() >= MIN_BRANCHES).then(|| next.iter().map(|next| conditions(nodes, *next)));
        nodes[parent].branches = filters.map(|filters| FilterIndex::new(&filters.collect::<Vec<_>>()));
    }
}

/// What a record must meet for the branch to have any effect.
fn conditions(nodes: &[Node], branch: usize) -> Vec<Condition> {
    let Node { step, next, .. } = &nodes[branch];
    if let (Step::Enter, [only]) = (step, &next[..]) { conditions(nodes, *only) } else { step.conditions() }
}
