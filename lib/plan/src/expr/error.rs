//! Errors name types and fields but never quote a record's data, since they reach logs and status.

use super::Value;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(pub(super) String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(Box<str>);

impl EvalError {
    #[cold]
    pub(super) fn new(message: impl Into<Box<str>>) -> Self {
        Self(message.into())
    }

    #[cold]
    pub(super) fn expected(wanted: &str, found: &Value) -> Self {
        Self::new(format!("expected {wanted}, found {}", found.type_of()))
    }

    #[cold]
    pub(super) fn overflow() -> Self {
        Self::new("integer overflow: the result does not fit in 64 bits; convert with double() first")
    }

    #[cold]
    pub(super) fn within(self, function: &str) -> Self {
        Self::new(format!("{function}(): {self}"))
    }
}
