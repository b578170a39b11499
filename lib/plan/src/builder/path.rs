//! The fields of a spec, and what is checked of any of them.

use std::fmt;

use weir_crds::Duration;
use weir_crds::pipeline::Expression;

use crate::{MAX_DURATION_MS, PlanError};

pub(crate) type Result<T, E = PlanError> = std::result::Result<T, E>;

/// A field of the spec.
#[derive(Clone, Debug)]
pub(crate) struct Path {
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

pub(crate) fn text(expression: &Option<Expression>) -> Option<String> {
    expression.as_ref().map(|expression| expression.0.clone())
}

pub(crate) fn millis(path: &Path, duration: Duration) -> Result<i64> {
    let millis = Some(duration.as_millis_i64()).filter(|millis| *millis <= MAX_DURATION_MS);
    millis.ok_or_else(|| path.invalid("this is more than 100 years"))
}

pub(crate) fn length(path: &Path, duration: Duration) -> Result<i64> {
    Some(millis(path, duration)?)
        .filter(|millis| *millis > 0)
        .ok_or_else(|| path.invalid("this must be at least 1ms"))
}

pub(crate) fn positive(path: &Path, duration: Option<Duration>) -> Result<Option<i64>> {
    duration.map(|duration| length(path, duration)).transpose()
}
