//! Why a topic is not as declared. Scripts match the reason, and people read the message.

use weir_kafka::KafkaError;

use crate::connection::Unavailable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    BeingDeleted,
    ConfigContested,
    ConfigRefused,
    Conflict,
    ConnectionUnavailable,
    CreationRefused,
    FewerPartitions,
    GrowthRefused,
    IncarnationRefused,
    InvalidSpec,
    LimitExceeded,
    NameNotAllowed,
    NotAuthorized,
    NotEnoughBrokers,
    Pending,
    Recreating,
    ReleaseBlocked,
    ReplicationFactorDiffers,
    StatefulReader,
    TopicExists,
    TopicLost,
    WouldDropRecords,
}

impl Reason {
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// Whether the operator is already at work on it, so that it deserves no warning.
    pub fn is_progress(self) -> bool {
        matches!(self, Self::Pending | Self::Recreating)
    }

    /// Whether it may pass without a change that the operator would hear of.
    pub fn is_worth_retrying(self) -> bool {
        use Reason::*;
        self.is_progress()
            || matches!(
                self,
                BeingDeleted
                    | Conflict
                    | ConnectionUnavailable
                    | IncarnationRefused
                    | NotAuthorized
                    | NotEnoughBrokers
                    | ReleaseBlocked
            )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

impl From<KafkaError> for Problem {
    fn from(error: KafkaError) -> Self {
        let reason =
            if error.is_authorization() { Reason::NotAuthorized } else { Reason::ConnectionUnavailable };
        Self::new(reason, error.to_string())
    }
}

impl From<Unavailable> for Problem {
    fn from(unavailable: Unavailable) -> Self {
        Self::new(Reason::ConnectionUnavailable, unavailable.message)
    }
}
