//! One error type for every call to Kafka, sorted by what the caller can do about it.

use rdkafka::error::RDKafkaErrorCode as Code;
use weir_crds::Reason;
use weir_plan::TopicRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The same call may succeed later. A write that failed this way may still have happened.
    Transient,
    /// The login or the TLS handshake was refused.
    Authentication,
    /// The login lacks an ACL. This says nothing about whether the resource exists.
    Authorization,
    /// The broker says that the topic, partition or group does not exist.
    NotFound,
    AlreadyExists,
    /// A newer producer holds the transactional id.
    Fenced,
    /// The request or the client's settings are wrong, or a policy forbids them.
    Invalid,
    /// Another cluster than the expected one answers at the address.
    WrongCluster,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct KafkaError {
    kind: ErrorKind,
    code: Option<Code>,
    message: String,
    written_topic: Option<Box<str>>,
    connection: Option<Box<str>>,
}

pub type Result<T, E = KafkaError> = std::result::Result<T, E>;

impl KafkaError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, code: None, message: message.into(), written_topic: None, connection: None }
    }

    /// An error of Kafka's or librdkafka's. An empty `detail` stands for the code's own text.
    pub fn from_code(code: Code, detail: &str) -> Self {
        let message = if detail.is_empty() { code.to_string() } else { detail.to_owned() };
        let kind = match code {
            Code::BrokerTransportFailure if refuses_certificate(detail) => ErrorKind::Authentication,
            // librdkafka blames the login for any connection that breaks in the middle of one.
            Code::Authentication if detail.contains("Broker transport failure") => ErrorKind::Transient,
            code => kind_of(code),
        };
        Self { code: Some(code), ..Self::new(kind, message) }
    }

    pub fn wrong_cluster(expected: &str, found: &str) -> Self {
        let message = format!(
            "cluster {found} answers in place of cluster {expected}, so nothing is written; \
             correct bootstrapServers, or set the connection's spec.clusterId to {found} to accept it"
        );
        Self::new(ErrorKind::WrongCluster, message)
    }

    /// Puts what was being done, as in `describing topic orders`, before the cause.
    #[must_use]
    pub fn context(mut self, doing: impl std::fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }

    /// Says that a write to this topic has failed.
    #[must_use]
    pub fn writing_to(mut self, topic: &str) -> Self {
        self.written_topic = Some(topic.into());
        self.context(format_args!("writing to topic {topic}"))
    }

    /// Says that it comes from this other cluster than the app's own.
    #[must_use]
    pub fn on_connection(mut self, connection: &str) -> Self {
        self.connection = Some(connection.into());
        self.context(format_args!("connection {connection}"))
    }

    /// The topic whose write has failed, if the error is known to be of one.
    pub fn written_topic(&self) -> Option<TopicRef> {
        let connection = self.connection.as_deref().map(str::to_owned);
        Some(TopicRef { name: self.written_topic.as_deref()?.to_owned(), connection })
    }

    /// Names the ACL that is missing, if this is a refusal for want of one.
    #[must_use]
    pub fn needing(mut self, acl: impl std::fmt::Display) -> Self {
        if self.is_authorization() {
            self.message = format!("{}; grant this login {acl}", self.message);
        }
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn code(&self) -> Option<Code> {
        self.code
    }

    pub fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Transient
    }

    pub fn is_authentication(&self) -> bool {
        self.kind == ErrorKind::Authentication
    }

    pub fn is_authorization(&self) -> bool {
        self.kind == ErrorKind::Authorization
    }

    pub fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }

    /// A reason for a Kubernetes condition.
    pub fn reason(&self) -> Reason {
        match self.kind {
            ErrorKind::Transient => Reason::KafkaUnreachable,
            ErrorKind::Authentication => Reason::AuthenticationFailed,
            ErrorKind::Authorization => Reason::NotAuthorized,
            ErrorKind::Invalid => Reason::KafkaRefused,
            ErrorKind::WrongCluster => Reason::ClusterIdMismatch,
            ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::Fenced | ErrorKind::Other => {
                Reason::KafkaError
            }
        }
    }
}

impl From<Code> for KafkaError {
    fn from(code: Code) -> Self {
        Self::from_code(code, "")
    }
}

impl From<rdkafka::error::KafkaError> for KafkaError {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        use rdkafka::error::KafkaError as Native;
        match &error {
            // The crate's own text quotes the value, which may be a secret.
            Native::ClientConfig(_, cause, key, _) => {
                Self::new(ErrorKind::Invalid, format!("client setting {key}: {cause}"))
            }
            Native::ClientCreation(_) | Native::Nul(_) => Self::new(ErrorKind::Invalid, error.to_string()),
            _ => match error.rdkafka_error_code() {
                Some(code) => Self::from_code(code, &error.to_string()),
                None => Self::new(ErrorKind::Other, error.to_string()),
            },
        }
    }
}

/// Under TLS 1.3 a refusal of the client's certificate comes after the handshake, as a failed read.
fn refuses_certificate(detail: &str) -> bool {
    ["alert certificate", "alert bad certificate", "alert unknown ca"]
        .iter()
        .any(|alert| detail.contains(alert))
}

fn kind_of(code: Code) -> ErrorKind {
    match code {
        Code::Authentication
        | Code::SSL
        | Code::SaslAuthenticationFailed
        | Code::UnsupportedSASLMechanism
        | Code::IllegalSASLState => ErrorKind::Authentication,
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => ErrorKind::Authorization,
        Code::UnknownTopicOrPartition
        | Code::UnknownTopic
        | Code::UnknownPartition
        | Code::UnknownTopicId
        | Code::GroupIdNotFound => ErrorKind::NotFound,
        Code::TopicAlreadyExists => ErrorKind::AlreadyExists,
        Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch => ErrorKind::Fenced,
        Code::InvalidArgument
        | Code::InvalidTopic
        | Code::InvalidConfig
        | Code::InvalidPartitions
        | Code::InvalidReplicationFactor
        | Code::InvalidReplicaAssignment
        | Code::InvalidRequest
        | Code::InvalidTransactionTimeout
        | Code::PolicyViolation
        | Code::TopicDeletionDisabled => ErrorKind::Invalid,
        Code::AllBrokersDown
        | Code::BrokerTransportFailure
        | Code::BrokerDestroy
        | Code::BrokerNotAvailable
        | Code::ConcurrentTransactions
        | Code::CoordinatorLoadInProgress
        | Code::CoordinatorNotAvailable
        | Code::FencedLeaderEpoch
        | Code::KafkaStorageError
        | Code::LeaderNotAvailable
        | Code::MessageTimedOut
        | Code::NetworkException
        | Code::NoEnt
        | Code::NotController
        | Code::NotCoordinator
        | Code::NotEnoughReplicas
        | Code::NotEnoughReplicasAfterAppend
        | Code::NotLeaderForPartition
        | Code::OffsetNotAvailable
        | Code::OperationTimedOut
        | Code::QueueFull
        | Code::ReassignmentInProgress
        | Code::RebalanceInProgress
        | Code::ReplicaNotAvailable
        | Code::RequestTimedOut
        | Code::Resolve
        | Code::ThrottlingQuotaExceeded
        | Code::TimedOutQueue
        | Code::UnknownLeaderEpoch
        | Code::UnstableOffsetCommit
        | Code::WaitingForCoordinator => ErrorKind::Transient,
        _ => ErrorKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// The details are in the words of librdkafka and OpenSSL, which have no codes for them.
    #[rstest]
    #[case(Code::BrokerTransportFailure, "SSL routines::tlsv13 alert certificate required", true)]
    #[case(Code::BrokerTransportFailure, "SSL routines::sslv3 alert bad certificate", true)]
    #[case(Code::BrokerTransportFailure, "SSL routines::tlsv1 alert unknown ca", true)]
    #[case(Code::BrokerTransportFailure, "Connection refused", false)]
    #[case(Code::Authentication, "SASL authentication error: Invalid username or password", true)]
    #[case(Code::Authentication, &format!("SASL handshake failed: {}", Code::BrokerTransportFailure), false)]
    fn a_refused_login_is_told_from_a_broken_connection(
        #[case] code: Code,
        #[case] detail: &str,
        #[case] is_refused: bool,
    ) {
        let want = if is_refused { Reason::AuthenticationFailed } else { Reason::KafkaUnreachable };
        assert_eq!(KafkaError::from_code(code, detail).reason(), want);
    }
}
