//! Takes an app's spec into its control topic: the claim, the plan, the starting offsets and resets.
//!
//! The operator and `weir-sidecar run -f` both do it this way. They differ only in how topics get
//! made, which an [`Environment`] decides, and in who is granted the tasks afterwards.

mod attempt;
mod bind;
mod deploy;
pub mod durability;
mod edits;
mod environment;
#[cfg(test)]
mod integration;
mod moves;
mod offsets;
mod other_apps;
mod ranges;
mod readded;
mod saved;
pub mod secrets;
mod session;
pub mod specs;
mod tables;
mod takeover;
mod validate;

pub use bind::{Pins, has_stateful_reader, inputs, partitions_of, sources};
pub use deploy::deploy;
pub use edits::is_edit_due;
pub use environment::{Environment, lost};
pub use other_apps::{app_behind, looks_internal, topic_exists};
pub use saved::{restore_offsets, save_offsets};
pub use session::{Claim, Session};
pub use takeover::{check_group_is_idle, group_in_use};
use weir_crds::Reason;
use weir_kafka::KafkaError;
use weir_plan::PlanError;

/// Why something cannot go on: the reason and the message of a condition that is false.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct NotReady {
    pub reason: Reason,
    /// The cause and the way out.
    pub message: String,
}

impl NotReady {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

impl From<KafkaError> for NotReady {
    fn from(error: KafkaError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}

impl From<PlanError> for NotReady {
    fn from(error: PlanError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}
