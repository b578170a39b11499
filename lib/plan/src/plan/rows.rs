//! Which nodes get the rows of a table, and how those follow from the stores.

use super::{Emission, Op, Side, SubTopology, View, ViewStep};

#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// The node of the view's first store.
    pub origin: usize,
    pub view: View,
    /// The node of each of the view's steps.
    pub nodes: Vec<usize>,
}

impl Rows {
    fn then(mut self, node: usize, steps: impl IntoIterator<Item = ViewStep>) -> Self {
        self.view.steps.extend(steps);
        self.nodes.resize(self.view.steps.len(), node);
        self
    }

    /// Headers are no part of a row.
    pub fn without_headers(self) -> Self {
        let steps = self.view.steps.into_iter().zip(self.nodes);
        let (steps, nodes) = steps.filter(|(step, _)| !matches!(step, ViewStep::Headers(_))).unzip();
        Self { origin: self.origin, view: View { store: self.view.store, steps }, nodes }
    }
}

impl SubTopology {
    /// For each node, the table whose updates are all that it gets. Final results replace nothing, so they are none.
    pub fn rows(&self) -> Vec<Option<Rows>> {
        let mut taken: Vec<Option<Option<Rows>>> = vec![None; self.nodes.len()];
        let mut given = None;
        for (index, node) in self.nodes.iter().enumerate() {
            let own = || taken[index].clone().flatten();
            given = match &node.op {
                Op::Table { store }
                | Op::Aggregate { store, emit: Emission::Every | Emission::Latest, .. } => {
                    let view = View { store: store.clone(), steps: Vec::new() };
                    Some(Rows { origin: index, view, nodes: Vec::new() })
                }
                Op::Enter => own(),
                Op::Filter { condition, table: true } => {
                    own().map(|rows| rows.then(index, [ViewStep::Filter(condition.clone())]))
                }
                Op::Map { value, headers, table: true, .. } => {
                    let steps = [headers.clone().map(ViewStep::Headers), value.clone().map(ViewStep::Map)];
                    own().map(|rows| rows.then(index, steps.into_iter().flatten()))
                }
                Op::TableJoin { side: Side::Left, kind, other, value } => {
                    let join =
                        ViewStep::Join { store: other.store.clone(), kind: *kind, value: value.clone() };
                    own().map(|rows| rows.without_headers().then(index, [join]))
                }
                // It comes right after the left side.
                Op::TableJoin { side: Side::Right, .. } => given,
                Op::Read(_)
                | Op::Filter { table: false, .. }
                | Op::Map { table: false, .. }
                | Op::FlatMap { .. }
                | Op::Repartition { .. }
                | Op::Regroup { .. }
                | Op::Aggregate { emit: Emission::Final { .. }, .. }
                | Op::Dedupe { .. }
                | Op::Lookup { .. }
                | Op::StreamJoin(_)
                | Op::Function(_)
                | Op::Write(_)
                | Op::Attach(_) => None,
            };
            for next in &node.next {
                if let Some(slot) = taken.get_mut(*next) {
                    let is_merged = slot.as_ref().is_some_and(|other| *other != given);
                    *slot = Some(given.clone().filter(|_| !is_merged));
                }
            }
        }
        taken.into_iter().map(Option::flatten).collect()
    }
}
