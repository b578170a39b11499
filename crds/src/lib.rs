//! Weir's Kubernetes API: the types of `weir.dev/v1alpha1`, from which the CRDs are generated.

pub mod app;
mod common;
pub mod condition;
pub mod connection;
mod duration;
pub mod manifest;
pub mod pipeline;
pub mod query;
pub mod reaper;
mod scalar;
mod size;
pub mod topic;

pub use common::{DeletionPolicy, SecretKeyRef};
pub use duration::{Duration, InvalidDuration};
pub use scalar::Scalar;
pub use size::{InvalidSize, Size};
