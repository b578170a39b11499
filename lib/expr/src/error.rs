//! Errors name types and fields but never quote a record's data, since they reach logs and status.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(pub(crate) String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.1)]
pub struct EvalError(Box<(ErrorKind, String)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No values of these types would do.
    Type,
    /// Other values of these types would.
    Value,
    Cost,
}

impl EvalError {
    #[cold]
    pub(crate) fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    #[cold]
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Value, message)
    }

    #[cold]
    pub(crate) fn overflow() -> Self {
        Self::new(
            "integer overflow: the result does not fit in 64 bits; convert with decimal() or double() first",
        )
    }

    #[cold]
    pub(crate) fn division_by_zero() -> Self {
        Self::new("division by zero")
    }

    #[cold]
    pub(crate) fn key_is_no_string() -> Self {
        Self::of(ErrorKind::Type, "in a record, a map's key must be a string; use string()")
    }

    #[cold]
    pub(crate) fn within(self, function: &str) -> Self {
        Self::of(self.kind(), format!("{function}(): {self}"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}
