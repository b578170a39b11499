//! What the operator and the sidecar agree on. Nothing here does I/O or reads a clock.
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]
#![cfg_attr(not(test), deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants))]

mod analysis;
mod builder;
pub mod commit;
mod compile;
#[allow(clippy::wildcard_enum_match_arm, reason = "it has no match on steps")]
pub mod control;
pub mod edit;
mod error;
pub mod handover;
mod ids;
pub mod metadata;
mod partition;
mod plan;
pub mod range;
pub mod report;
mod step;
mod union_find;

pub use analysis::*;
pub use compile::{check_against, compile, compile_gathering, compile_query, outline};
pub use error::PlanError;
pub use ids::{AppNames, Ordinal, ParseIdError, ProcessId, QueryId, SubTopologyId, TaskId, TopicId};
pub use partition::{CommittedOffset, TopicPartition};
pub use plan::*;
pub use step::{Facts, RowRule, RowTarget, StoreKeys, StoreRole, StoreUse};
