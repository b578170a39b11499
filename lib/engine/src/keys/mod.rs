//! Sees to it that equal keys meet, or says why they cannot.
//!
//! A task has only its own partitions, so it cannot see that an equal key went elsewhere. It can see that keys were placed
//! or spelled in two ways, which comes to the same. Nothing of this is committed: a task that starts learns from its stores.

mod check;
mod group;
mod partitioner;
mod placement;
mod source_table;

pub(crate) use check::KeyCheck;
pub(crate) use group::{CopartitionGroup, Member};
pub use partitioner::likely_partitions;
pub use source_table::SourceTable;
