//! Weir's Kubernetes API: the types of `weir.dev/v1alpha1`, from which the CRDs are generated.
//!
//! The resources, their statuses and the reading of manifests need the feature `kube`. The specs do not.

pub mod app;
mod common;
#[cfg(feature = "kube")]
pub mod condition;
pub mod connection;
mod duration;
#[cfg(feature = "kube")]
pub mod manifest;
pub mod pipeline;
pub mod query;
pub mod reaper;
pub mod reason;
mod scalar;
mod size;
mod time;
pub mod topic;

pub use common::{DeletionPolicy, SecretKeyRef};
pub use duration::{Duration, InvalidDuration};
pub use reason::Reason;
pub use scalar::Scalar;
pub use size::{InvalidSize, Size};
pub use time::Time;
