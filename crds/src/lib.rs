mod common;
pub mod condition;
mod duration;
mod scalar;
mod size;

pub use common::{DeletionPolicy, SecretKeyRef};
pub use duration::{Duration, InvalidDuration};
pub use scalar::Scalar;
pub use size::{InvalidSize, Size};
