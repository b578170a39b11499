use weir_expr::EvalError;

use crate::Cause;

/// Its text quotes no data, since it reaches status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// The record is at fault, and trying again will not help.
    #[error("{0}")]
    Invalid(Cause),
    /// The record may be fine, so it must be tried again and never skipped.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Pending(Pending),
}

/// A schema is being fetched. The work that needs it is kept, and tried again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Pending {
    pub cause: String,
    /// It takes longer than a registry that works would.
    pub is_overdue: bool,
}

impl From<EvalError> for FormatError {
    fn from(error: EvalError) -> Self {
        Self::Invalid(Cause::public(error))
    }
}

impl From<FormatError> for Cause {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Invalid(cause) => cause,
            other => Self::public(other),
        }
    }
}
