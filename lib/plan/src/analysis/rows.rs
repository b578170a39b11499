//! Which nodes get the rows of a table, and how those follow from the stores.

use crate::{RowRule, SubTopology, View, ViewStep};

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
            let facts = node.op.facts();
            let view = facts.table().map(|store| View { store: store.clone(), steps: Vec::new() });
            given = match facts.rows {
                RowRule::None => None,
                RowRule::OfOwnTable => view.map(|view| Rows { origin: index, view, nodes: Vec::new() }),
                RowRule::Then(steps) => own().map(|rows| rows.then(index, steps)),
                RowRule::Joined(join) => own().map(|rows| rows.without_headers().then(index, [join])),
                RowRule::AsLeftSide => given,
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
