//! What a step is compiled with: the graph that it adds to, and what is known of the records that reach it.

pub(crate) mod flow;
pub(crate) mod graph;
pub(crate) mod path;
pub(crate) mod scope;
pub(crate) mod topics;
