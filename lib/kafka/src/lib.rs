//! Kafka for Weir: connections, admin calls and transactions. Every call blocks.
//!
//! This is the only crate with unsafe code, all of it calls into librdkafka.

pub mod admin;
mod connections_file;
mod consumer;
pub mod control;
mod error;
mod ffi;
mod handle;
mod idle_member;
mod log;
mod message;
mod producer;
mod retry;
pub mod settings;
mod wire;

pub use admin::{Admin, NewTopic, OffsetSpec, TopicDescription};
pub use connections_file::{Connections, ConnectionsFile};
pub use consumer::{Batch, BatchConsumer, ConsumerOptions, Waker};
pub use error::{ErrorKind, KafkaError, Result};
pub use idle_member::{IdleGroupMember, MemberState};
pub use log::LogReader;
pub use message::{Header, Message, Notice, PartitionKey};
pub use producer::{Delivered, Destination, Outgoing, Producer, ProducerOptions, TransactionalProducer};
pub use rdkafka::error::RDKafkaErrorCode as ErrorCode;
pub use settings::{ClientSettings, Secret};
pub use weir_plan::{CommittedOffset, TopicPartition};
