//! Kafka for Weir: connections, admin calls and transactions. Every call blocks.
//!
//! This is the only crate with unsafe code, all of it calls into librdkafka.

pub mod admin;
mod connections_file;
mod error;
mod keeper;
mod partition;
mod retry;
pub mod settings;
mod wire;

pub use admin::{Admin, CommittedOffset, NewTopic, OffsetSpec, TopicDescription};
pub use connections_file::{Connections, ConnectionsFile};
pub use error::{ErrorKind, KafkaError, Result};
pub use keeper::{GroupKeeper, KeeperState};
pub use partition::TopicPartition;
pub use rdkafka::error::RDKafkaErrorCode as ErrorCode;
pub use settings::{ClientSettings, Secret};
