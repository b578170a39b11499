//! Drives Weir's built artefacts from outside. It shares no code with them, so that a bug in the
//! product cannot hide in its own check.
//!
//! Everything here blocks, and every wait has a deadline.

pub mod broker;
pub mod check;
pub mod cluster;
pub mod footprint;
pub mod function;
pub mod java;
pub mod kafka;
pub mod load;
mod places;
pub mod process;
pub mod proxy;
pub mod report;
pub mod secured;
pub mod sidecar;
pub mod stores;
pub mod wait;

pub use kafka::{Kafka, Record};
pub use places::{binary, files_under, free_port, release, repository, unique};
pub use wait::{eventually, holds_for, wait_until};
