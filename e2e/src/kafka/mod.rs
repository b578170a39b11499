//! A test's own view of a Kafka cluster. Nothing here triggers auto-creation.

mod offsets;
mod reader;
mod record;
mod topics;
pub(crate) mod wire;
mod writer;

use std::env;

use rdkafka::{ClientConfig, config::RDKafkaLogLevel};
pub use reader::Reader;
pub use record::Record;
pub use topics::Topic;
pub use writer::Writer;

#[derive(Clone, Debug)]
pub struct Kafka {
    bootstrap: String,
}

impl Kafka {
    /// The broker that all tests share: `WEIR_TEST_KAFKA`, or else `127.0.0.1:9092`.
    pub fn shared() -> Self {
        Self::at(env::var("WEIR_TEST_KAFKA").unwrap_or_else(|_| "127.0.0.1:9092".to_owned()))
    }

    pub fn at(bootstrap: impl Into<String>) -> Self {
        Self { bootstrap: bootstrap.into() }
    }

    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// The start of any rdkafka client that a test makes for itself.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.bootstrap)
            .set("client.id", "weir-e2e")
            .set("allow.auto.create.topics", "false")
            .set("enable.sparse.connections", "false")
            .set("retry.backoff.ms", "20")
            .set_log_level(RDKafkaLogLevel::Emerg);
        config
    }
}
