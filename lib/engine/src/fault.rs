//! A failure on its way from a step to the policy that deals with it.

use weir_expr::{ErrorKind, EvalError};

use crate::{Cause, StoreError};
use weir_format::{FormatError, Pending};

/// Boxed, so that the result of a step is as small as a pointer.
pub(crate) type Result<T = ()> = std::result::Result<T, Box<Fault>>;

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The record is at fault. `placed` says that the cause names its step already.
    Bad {
        cause: Cause,
        placed: bool,
        /// An expression has met its cost limit.
        is_too_costly: bool,
    },
    /// A policy has decided to stop, and no policy further out may overrule it.
    Stop(Cause),
    /// A value in a store is at fault, and the task stops. The text has the way out.
    Stored(Cause),
    /// Equal keys would not meet, and the task stops. The text has the way out.
    KeysApart(String),
    Store(StoreError),
    Unavailable(String),
    Pending(Pending),
}

impl Fault {
    #[cold]
    pub fn bad(cause: impl Into<Cause>) -> Box<Self> {
        Box::new(Self::Bad { cause: cause.into(), placed: false, is_too_costly: false })
    }

    #[cold]
    pub fn corrupt(what: &str) -> Box<Self> {
        StoreError::Corrupt(format!("{what} does not have its layout")).into()
    }

    /// A table's row has failed under `onError: Stop`.
    #[cold]
    pub fn stored_row(cause: Cause) -> Box<Self> {
        let remedy = "correct the pipeline, or set its onError to Skip, or to DeadLetter to get the row";
        Box::new(Self::Stored(Cause::new("a stored row has failed in {}; {}", [cause, remedy.into()])))
    }

    pub fn is_bad(&self) -> bool {
        matches!(self, Self::Bad { .. })
    }

    /// Names the part of a step that failed.
    #[cold]
    pub fn within(mut self: Box<Self>, part: impl Into<Cause>) -> Box<Self> {
        if let Self::Bad { cause, placed: false, .. } = &mut *self {
            *cause = Cause::new("{}: {}", [part.into(), cause.clone()]);
        }
        self
    }

    /// Names the step that failed. The steps that fed it add nothing more.
    #[cold]
    pub fn at(self: Box<Self>, place: &str) -> Box<Self> {
        let mut fault = self.within(Cause::public(place));
        if let Self::Bad { placed, .. } = &mut *fault {
            *placed = true;
        }
        fault
    }
}

/// For a row that has been dealt with before. If it fails, it was left out then.
#[inline]
pub(crate) fn unless_bad<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(fault) if fault.is_bad() => Ok(None),
        other => other.map(Some),
    }
}

impl From<StoreError> for Box<Fault> {
    fn from(error: StoreError) -> Self {
        Box::new(Fault::Store(error))
    }
}

impl From<EvalError> for Box<Fault> {
    fn from(error: EvalError) -> Self {
        let is_too_costly = error.kind() == ErrorKind::Cost;
        Box::new(Fault::Bad { cause: Cause::public(error), placed: false, is_too_costly })
    }
}

impl From<FormatError> for Box<Fault> {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Invalid(cause) => Fault::bad(cause),
            FormatError::Unavailable(cause) => Box::new(Fault::Unavailable(cause)),
            FormatError::Pending(pending) => Box::new(Fault::Pending(pending)),
        }
    }
}
