//! What follows from a plan as a whole, given the facts of each step.

mod copartition;
mod features;
mod graph;
mod layout;
mod rows;
mod time_flow;
mod timing;

pub use copartition::CopartitionGroup;
pub use graph::PlanGraph;
pub use layout::Layout;
pub use rows::Rows;
pub use time_flow::{TimeFlow, TimePath, TimeSource};
pub use timing::{InputTiming, TaskTiming, Timing};
