//! The Schema Registry: a client that blocks, and in front of it one that never does, for tasks.

mod background;
mod cache;
mod client;

use std::fmt;

pub use background::Background;
pub use client::Client;
use uuid::Uuid;
use weir_engine::Cause;
use weir_format::{FormatError, RegisteredSchema};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Request {
    ById { id: u32, subject: String },
    ByGuid { guid: Uuid, subject: String },
    Latest { subject: String },
    Register { subject: String, schema: String },
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ById { subject, .. } | Self::ByGuid { subject, .. } => {
                write!(f, "read the schema of a record of {subject}")
            }
            Self::Latest { subject } => write!(f, "read the subject {subject}"),
            Self::Register { subject, .. } => write!(f, "register a schema for {subject}"),
        }
    }
}

/// Why a call has given no schema.
#[derive(Clone, Debug, PartialEq, Eq)]
enum RequestError {
    /// The registry lacks the id. A replica that is behind says so too.
    UnknownId(String),
    NotAvro(String),
    /// Nothing follows from this about any record.
    Failed(String),
}

type Reply = Result<RegisteredSchema, RequestError>;

impl From<RequestError> for FormatError {
    fn from(miss: RequestError) -> Self {
        match miss {
            // The id is four bytes of a record that may not be Avro.
            RequestError::UnknownId(cause) => Self::Invalid(Cause::new(
                "the Schema Registry has no schema with the record's id: {}",
                [Cause::private(cause)],
            )),
            RequestError::NotAvro(cause) => Self::Invalid(Cause::public(cause)),
            RequestError::Failed(cause) => Self::Unavailable(cause),
        }
    }
}
