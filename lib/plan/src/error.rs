//! Why a spec gives no plan.

use weir_crds::Reason;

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
    Refused { reason: Reason, cause: String },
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
    pub fn reason(&self) -> Reason {
        match self {
            Self::Invalid { .. } => Reason::InvalidPipeline,
            Self::Expression { .. } => Reason::InvalidExpression,
            Self::UnsafeEdit { .. } => Reason::UnsafeEdit,
            Self::Refused { reason, .. } => reason.clone(),
            Self::NotCopartitioned { .. } => Reason::NotCopartitioned,
            Self::InputMissing(_) => Reason::InputMissing,
            Self::NotAttachable(_) => Reason::NotAttachable,
        }
    }
}
