//! What goes into a task, and what comes out when it fails.

pub(crate) use weir_plan::metadata::MAX_TIMESTAMP;

use crate::{Cause, StoreError};
pub use weir_format::Header;
use weir_format::Pending;

#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
}

/// A committed offset. Its metadata is laid out as in Kafka Streams, and holds the task's clocks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub offset: i64,
    pub metadata: String,
}

/// Its text quotes no data. See [`Cause`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaskError {
    #[error(
        "the record at offset {offset} of {topic} partition {partition} failed in {cause}; \
         correct the pipeline, or set its onError to Skip or DeadLetter"
    )]
    Record { topic: String, partition: u32, offset: i64, cause: Cause },
    /// A value in a store is at fault, and no record.
    #[error("{0}")]
    Stored(Cause),
    /// Equal keys would not meet.
    #[error("{0}")]
    KeysApart(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Nothing is wrong with the record. Offer it again later.
    #[error("{0}")]
    Unavailable(String),
    /// A task waits for a schema by itself. It gives this only where a new task has to take its place.
    #[error(transparent)]
    Pending(Pending),
    /// A function has given no usable reply.
    #[error("{0}")]
    Function(Cause),
    /// The task was given other stores or inputs than its plan has.
    #[error("{0}")]
    Mismatch(String),
}

impl TaskError {
    /// The whole text, if `Display` leaves a part out.
    pub fn withheld(&self) -> Option<String> {
        let mut whole = self.clone();
        let (Self::Record { cause, .. } | Self::Stored(cause) | Self::Function(cause)) = &mut whole else {
            return None;
        };
        *cause = Cause::public(cause.withheld()?);
        Some(whole.to_string())
    }
}
