//! Why a session is over, or never began.

use std::fmt::Display;

use weir_plan::{
    TaskId, TopicRef,
    report::{Problem, Reason},
};

use crate::failure::problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Terminated,
    /// Something that a session is built on has changed.
    Outdated(&'static str),
    /// With no operator, the start of a session is what takes an edit further.
    EditDue,
    Failed(Problem),
    /// The transaction may have committed all the same.
    CommitFailed(Box<CommitError>),
    /// The last transaction committed, and no other may follow it. See [`crate::spent_epoch`].
    EpochSpent(&'static str),
    /// A later pod holds the ordinal.
    Retired,
    /// Trying again cannot help.
    Fatal(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitError {
    pub kind: CommitErrorKind,
    /// The topic whose write has failed, if the error is known to be of one.
    pub topic: Option<TopicRef>,
    pub message: String,
    /// Those that were in the transaction.
    pub tasks: Vec<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitErrorKind {
    Fenced,
    /// As a timeout, or a broker that is away.
    Transient,
    Refused,
}

impl End {
    pub fn kafka(error: impl Display) -> Self {
        Self::Failed(problem(Reason::KafkaUnavailable, error))
    }

    pub fn disk(error: impl Display) -> Self {
        Self::Failed(problem(Reason::StoreFailed, error))
    }

    pub fn no_thread(error: impl Display) -> Self {
        Self::Failed(problem(Reason::Starting, format_args!("cannot start a thread: {error}")))
    }

    /// Whether the producer may still commit what the tasks have processed.
    pub(crate) fn is_orderly(&self) -> bool {
        matches!(self, Self::Terminated | Self::Outdated(_) | Self::EditDue)
    }
}

/// What a pod shows before its supervisor has said anything.
pub fn connecting() -> Problem {
    problem(Reason::Starting, "connecting to Kafka")
}
