//! What the operator and the sidecar agree on. Nothing here does I/O or reads a clock.

pub mod commit;
mod compile;
mod components;
pub mod control;
pub mod edit;
pub mod handover;
mod ids;
pub mod metadata;
mod partition;
mod plan;
pub mod range;
pub mod report;

pub use compile::{PlanError, check_against, compile, compile_gathering, compile_query, outline};
pub use ids::{AppNames, Ordinal, ParseIdError, ProcessId, QueryId, SubTopologyId, TaskId, TopicId};
pub use partition::{CommittedOffset, TopicPartition};
pub use plan::*;
