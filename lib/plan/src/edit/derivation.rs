//! What a plan keeps in line with a table: regrouped aggregates, tables of its rows, and sinks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Fold, Node, Op, Plan, PlanGraph, RowTarget, StoreKind, SubTopology, View, Write, op};

pub(super) struct Derivation<'a> {
    pub part: &'a SubTopology,
    pub index: usize,
    pub view: View,
    pub target: Target<'a>,
}

pub(super) enum Target<'a> {
    Groups { repartition: &'a str, aggregates: Vec<Regrouped<'a>> },
    Table(&'a str),
    Sink(&'a Write),
}

pub(super) struct Regrouped<'a> {
    pub part: &'a SubTopology,
    pub store: &'a str,
    pub fold: &'a Fold,
}

/// A sink that holds a table's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableSink {
    pub view: View,
    pub write: Write,
}

impl<'a> Derivation<'a> {
    pub fn all(plan: &'a Plan) -> Vec<Self> {
        let graph = PlanGraph::new(plan);
        let rows = plan.subtopologies.iter().flat_map(SubTopology::rows);
        let derivation = |(at, rows): (usize, Option<crate::Rows>)| {
            let (rows, (part, index)) = (rows?, graph.place(at));
            let target = match graph.node(at).op.facts().target {
                RowTarget::Sink(write) => {
                    return Some(Self { part, index, view: rows.view, target: Target::Sink(write) });
                }
                RowTarget::Groups(repartition) => {
                    Target::Groups { repartition, aggregates: aggregates_behind(&graph, at) }
                }
                // Of several windows of a key it keeps the last that changed, which no scan can tell.
                RowTarget::Table(store) if !is_windowed(part, &rows.view.store) => Target::Table(store),
                RowTarget::Table(_) | RowTarget::None => return None,
            };
            Some(Self { part, index, view: rows.without_headers().view, target })
        };
        rows.enumerate().filter_map(derivation).collect()
    }

    pub fn node(&self) -> &'a Node {
        &self.part.nodes[self.index]
    }

    pub fn is_of_windows(&self) -> bool {
        is_windowed(self.part, &self.view.store)
    }

    /// Those that it fills.
    pub fn stores(&self) -> Vec<&'a str> {
        match &self.target {
            Target::Groups { aggregates, .. } => aggregates.iter().map(|aggregate| aggregate.store).collect(),
            Target::Table(store) => vec![store],
            Target::Sink(_) => Vec::new(),
        }
    }

    pub fn sink(&self) -> Option<TableSink> {
        let Target::Sink(write) = self.target else { return None };
        Some(TableSink { view: self.view.clone(), write: write.clone() })
    }

    /// Its own fill, if that is not known to be done.
    pub fn unfinished(&self) -> Option<&'a crate::Fill> {
        self.part.orders.recompute.iter().flat_map(|scans| &scans.fills).find(|fill| fill.node == self.index)
    }

    /// Whether all that it fills has been filled in the same way by `earlier`.
    pub fn continues(&self, earlier: &Self) -> bool {
        let has_folds = match (&self.target, &earlier.target) {
            (Target::Groups { aggregates, .. }, Target::Groups { aggregates: before, .. }) => aggregates
                .iter()
                .all(|own| before.iter().any(|other| (own.store, own.fold) == (other.store, other.fold))),
            _ => true,
        };
        self.view == earlier.view && self.node().op == earlier.node().op && has_folds
    }
}

/// The stores whose rows all follow from those of other stores.
pub fn derived_stores(plan: &Plan) -> BTreeSet<String> {
    Derivation::all(plan).iter().flat_map(Derivation::stores).map(str::to_owned).collect()
}

pub(super) fn is_windowed(part: &SubTopology, store: &str) -> bool {
    matches!(part.store_kind(store), Some(StoreKind::Windowed(_)))
}

fn aggregates_behind<'a>(graph: &PlanGraph<'a>, regroup: usize) -> Vec<Regrouped<'a>> {
    let (mut open, mut found) = (graph.next(regroup).to_vec(), Vec::new());
    while let Some(at) = open.pop() {
        if let Op::Aggregate(op::Aggregate { store, fold, .. }) = &graph.node(at).op {
            found.push(Regrouped { part: graph.place(at).0, store, fold });
        } else {
            open.extend(graph.next(at));
        }
    }
    found
}
