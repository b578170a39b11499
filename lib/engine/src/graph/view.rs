//! How to find a row of a table that has no store of its own.

use weir_crds::pipeline::JoinKind;

use crate::formula::Formula;

#[derive(Debug)]
pub(crate) struct View {
    pub store: usize,
    pub steps: Vec<ViewStep>,
}

#[derive(Debug)]
pub(crate) enum ViewStep {
    Filter(Formula),
    Map(Formula),
    Headers(Formula),
    Join { store: usize, kind: JoinKind, value: Formula },
}
