//! What a pod does next. It does no I/O, starts no thread and reads no clock.
//!
//! A driver gives the [`Supervisor`] an [`Event`] and the time, and then carries out each [`Effect`] that it polls:
//!
//! ```text
//! supervisor.handle(event, now);
//! while let Some(effect) = supervisor.poll() {
//!     if let Some(answer) = carry_out(effect) {
//!         supervisor.handle(answer, now);
//!     }
//! }
//! ```
//!
//! The safety rules rest on three promises of the driver's:
//!
//! - An effect is done, and its answer handled, before the next is polled. One that runs in the background has only begun.
//! - No other event comes until `poll` has nothing left. An effect that fails is answered with [`Event::Abort`].
//! - After [`Effect::CloseSession`], no event of that session comes.
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

mod binding;
mod commits;
mod config;
mod context;
mod effect;
mod end;
mod event;
mod failure;
mod housekeeping;
mod queries;
mod query_failures;
mod session;
mod slots;
mod start;
mod supervisor;
mod suspects;
#[cfg(test)]
mod tests;
mod topics;
mod unit;

pub use binding::{Offsets, Processing, RestoreSource, StoreBinding, TaskBinding, task_inputs};
pub use commits::{spent_epoch, transactions};
pub use config::{Config, Identity, Timers, backoff};
pub use effect::{
    BoundQuery, Effect, FIRST_QUERY_DESTINATION, Files, FinalCommit, Inspection, Launch, LocalCopy, Purpose,
    SessionEffect, SnapshotRequest, StartEffect, TaskEffect,
};
pub use end::{CommitError, CommitErrorKind, End, connecting};
pub use event::{Event, KafkaSnapshot, Prepared};
pub use failure::{Damage, Failure, problem};
pub use supervisor::Supervisor;
pub use topics::{TopicInfo, TopicMetadata, TopicState};
pub use unit::{Attempt, Unit};
