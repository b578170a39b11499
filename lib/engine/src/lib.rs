//! The stream engine: records in, outputs and state changes out. It does no I/O and reads no clock.
//!
//! A [`Program`] is a plan made ready to run. A [`Task`] runs one partition of it: `offer` it records,
//! `seal` a [`Batch`], commit that in one transaction, apply it to the stores, and `confirm`.

mod fault;
mod formula;
mod function;
mod headers;
mod keys;
mod memory_store;
mod message;
mod outputs;
mod program;
mod progress;
mod query;
mod record;
mod run;
mod simulation;
mod state;
mod store;
mod task;
#[cfg(test)]
mod tests;
mod wire;
mod write_set;

pub use function::Call;
pub use keys::{SourceTable, likely_partitions};
pub use memory_store::MemoryStore;
pub use outputs::{Output, Outputs, Partition, Shape};
pub use program::{Environment, Program, ProgramError};
pub use progress::{Mark, Sighting, Tracker};
pub use query::{Query, QueryOrder, QuerySet};
pub use record::{Header, Position, Record, TaskError};
pub use run::Stats;
pub use simulation::{Cluster, Produced, Simulation};
pub use state::{Found, KeyRange, Keys, Logged, Lookup, RestoreError, StoreChanges, StoreCodec};
pub use store::{Blob, Store, StoreError, Visit};
pub use task::{Batch, QUEUE_ALLOWANCE, Task};
pub use weir_format::{Cause, printable};
use weir_plan::metadata;
pub use write_set::WriteSet;
