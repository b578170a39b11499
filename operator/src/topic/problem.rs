//! Why a topic is not as declared. Scripts match the reason, and people read the message.

use weir_crds::Reason;
use weir_deploy::NotReady;
use weir_kafka::KafkaError;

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

    /// Whether the operator is already at work on it, so that it deserves no warning.
    pub fn is_progress(&self) -> bool {
        use weir_crds::reason::Class::*;
        match self.reason.class() {
            TopicChanging => true,
            Normal | Deploying | RequestFailed | Awaited | Obstructed | MayPass | NeedsPerson
            | EditRefused | DeletionDelayed | TopicReturned => false,
        }
    }

    /// Whether it may pass without a change that the operator would hear of.
    pub fn is_worth_retrying(&self) -> bool {
        use weir_crds::reason::Class::*;
        match self.reason.class() {
            TopicChanging | Awaited | Obstructed => true,
            // An app's driver may yet say that the topic is internal.
            NeedsPerson => self.reason == Reason::IncarnationRefused,
            Normal | Deploying | RequestFailed | MayPass | EditRefused | DeletionDelayed | TopicReturned => {
                false
            }
        }
    }
}

impl From<KafkaError> for Problem {
    fn from(error: KafkaError) -> Self {
        let reason =
            if error.is_authorization() { Reason::NotAuthorized } else { Reason::ConnectionUnavailable };
        Self::new(reason, error.to_string())
    }
}

/// Of the connection, whose own status has the reason.
impl From<NotReady> for Problem {
    fn from(unavailable: NotReady) -> Self {
        Self::new(Reason::ConnectionUnavailable, unavailable.message)
    }
}
