//! Takes an app's spec into its control topic: the claim, the plan, the starting offsets and resets.
//!
//! The operator and `weir-sidecar run -f` both do it this way. They differ only in how topics get
//! made, which a [`Host`] decides, and in who is granted the tasks afterwards.

mod attempt;
mod bind;
mod draft;
pub mod durability;
mod edits;
mod host;
#[cfg(test)]
mod integration;
mod moves;
mod neighbours;
mod offsets;
mod ranges;
mod returns;
mod saved;
pub mod secrets;
mod session;
pub mod specs;
mod tables;
mod takeover;

pub use attempt::deploy;
pub use bind::{Pins, has_stateful_reader, inputs, sources};
pub use edits::is_edit_due;
pub use host::{Host, lost};
pub use neighbours::{app_behind, looks_internal, topic_exists};
pub use saved::{restore_offsets, save_offsets};
pub use session::{Claim, Session};
pub use takeover::{check_group_is_idle, group_in_use};
use weir_plan::PlanError;

use weir_kafka::KafkaError;

/// Why an app cannot go on, in the terms of a condition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Blocker {
    pub reason: String,
    /// The cause and the way out.
    pub message: String,
}

impl Blocker {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

impl From<KafkaError> for Blocker {
    fn from(error: KafkaError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}

impl From<PlanError> for Blocker {
    fn from(error: PlanError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}
