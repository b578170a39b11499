//! Why a spec gives no plan.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("{path}: {cause}")]
    Invalid { path: String, cause: String },
    #[error("{path}: {cause}")]
    Expression { path: String, cause: String },
    #[error("{path}: {cause}; undo the edit, or add spec.reset with a higher sequence and state: Clear")]
    UnsafeEdit { path: String, cause: String },
    /// The cause names its own way out.
    #[error("{cause}")]
    Refused { reason: &'static str, cause: String },
    #[error(
        "records of {left} ({left_count} partitions) and {right} ({right_count} partitions) meet by key, so \
         the counts must be equal; add the step `groupBy: {{key: key}}` to a stream to repartition it"
    )]
    NotCopartitioned { left: String, left_count: u32, right: String, right_count: u32 },
    #[error("the input topic {0} does not exist; create it, or correct from.topic")]
    InputMissing(String),
    #[error(
        "spec.from.pipeline: the app runs no attachable pipeline {0:?}; correct the name, or set attachable: true on it"
    )]
    NotAttachable(String),
}

impl PlanError {
    /// The reason of the condition that reports it.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid { .. } => "InvalidPipeline",
            Self::Expression { .. } => "InvalidExpression",
            Self::UnsafeEdit { .. } => "UnsafeEdit",
            Self::Refused { reason, .. } => reason,
            Self::NotCopartitioned { .. } => "NotCopartitioned",
            Self::InputMissing(_) => "InputMissing",
            Self::NotAttachable(_) => "NotAttachable",
        }
    }
}

pub(super) type Result<T, E = PlanError> = std::result::Result<T, E>;

/// A field of the spec.
#[derive(Clone, Debug)]
pub(super) struct Path {
    pub pipeline: usize,
    /// The pipeline's own field, such as `steps[1]`.
    pub place: String,
    inner: String,
    in_query: bool,
}

impl Path {
    pub fn new(pipeline: usize, place: impl Into<String>) -> Self {
        Self { pipeline, place: place.into(), inner: String::new(), in_query: false }
    }

    /// A field of a `StreamQuery`, which has no pipelines.
    pub fn of_query(place: impl Into<String>) -> Self {
        Self { in_query: true, ..Self::new(0, place) }
    }

    pub fn field(&self, name: &str) -> Self {
        Self { inner: format!("{}.{name}", self.inner), ..self.clone() }
    }

    pub fn invalid(&self, cause: impl Into<String>) -> PlanError {
        PlanError::Invalid { path: self.to_string(), cause: cause.into() }
    }

    pub fn unsafe_edit(&self, cause: impl Into<String>) -> PlanError {
        PlanError::UnsafeEdit { path: self.to_string(), cause: cause.into() }
    }

    /// Refuses the first of these fields that is set.
    pub fn forbid(&self, fields: &[(&str, bool)], cause: &str) -> Result<()> {
        fields.iter().find(|(_, set)| *set).map_or(Ok(()), |(name, _)| Err(self.field(name).invalid(cause)))
    }

    /// Checks a name that is, or becomes part of, a topic's.
    pub fn check_name(&self, name: &str) -> Result<()> {
        let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        if matches!(name, "" | "." | "..") || name.len() > 249 || !name.chars().all(legal) {
            let rule = "use up to 249 letters, digits, dots, underscores and hyphens";
            return Err(self.invalid(format!("{name:?} is not a valid name; {rule}")));
        }
        Ok(())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.in_query {
            return write!(f, "spec.{}{}", self.place, self.inner);
        }
        write!(f, "spec.pipelines[{}].{}{}", self.pipeline, self.place, self.inner)
    }
}
