//! The stream engine: records in, outputs and state changes out. It does no I/O and reads no clock.

pub mod format;
mod store;
mod write_set;

pub use store::{Blob, Store, StoreError, Visit};
pub use write_set::WriteSet;
