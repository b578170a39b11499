//! Indexes the filters of many branches off one node, so that cost follows the matches, as it does for queries.

use weir_plan::expr::Condition;

use super::graph::{Node, Step};
use crate::query::Index;

/// Fewer are evaluated faster than they are looked up.
const MIN_BRANCHES: usize = 6;

pub(super) fn index(nodes: &mut [Node]) {
    for parent in 0..nodes.len() {
        let next = &nodes[parent].next;
        let filters = (next.len() >= MIN_BRANCHES).then(|| next.iter().map(|next| conditions(nodes, *next)));
        nodes[parent].branches = filters.map(|filters| Index::new(&filters.collect::<Vec<_>>()));
    }
}

/// What a record must meet for the branch to have any effect.
fn conditions(nodes: &[Node], branch: usize) -> Vec<Condition> {
    match (&nodes[branch].step, &nodes[branch].next[..]) {
        (Step::Filter(filter), _) => filter.expr().conditions(),
        (Step::Enter, [only]) => conditions(nodes, *only),
        _ => Vec::new(),
    }
}
