//! The control topic: every order that reaches a sidecar, and what a sidecar writes back.
//!
//! The operator writes it in transactions. Pods write only plain `Release` and `Certificate` records.

mod duty;
mod record;
mod state;

pub use duty::{Duty, Standing, duty, standing};
pub use record::{
    Assignment, ControlError, ControlRecord, Deployment, FORMAT_VERSION, Grant, GrantNumber, Owner,
    PodCertificate, PodRecord, QueryRecord, ResetRecord, SavedOffset, TaskCount,
};
pub use state::ControlState;

pub use crate::ids::PinnedTopic;
