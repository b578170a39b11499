//! A worker's or a restorer's consumer, which fetches no further ahead than its topology's share of memory allows.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use weir_kafka::{BatchConsumer, ClientSettings, ConsumerOptions, KafkaError};

use crate::{budget::TopologyShare, topology::Topology};

pub struct Consumer {
    client: BatchConsumer,
    settings: ClientSettings,
    client_id: String,
    options: ConsumerOptions,
    share: Arc<TopologyShare>,
    /// The share goes in equal parts to workers' consumers, their tasks' queues, and restorers.
    parts: usize,
}

impl Consumer {
    pub fn connect(topology: &Topology, settings: &ClientSettings, role: &str) -> Result<Self, KafkaError> {
        let (share, parts) = (topology.process.share.clone(), 3 * topology.process.settings.workers());
        let options = ConsumerOptions {
            prefetch_bytes: share.prefetch() / parts,
            fetch_wait: topology.timers().fetch_wait,
        };
        let client_id = format!("{}-{role}", topology.transactional_id());
        let client = BatchConsumer::new(settings, &client_id, options)?;
        Ok(Self { client, settings: settings.clone(), client_id, options, share, parts })
    }

    pub fn prefetch_bytes(&self) -> usize {
        self.options.prefetch_bytes
    }

    /// librdkafka's limits are fixed, so a new share takes a new client. Says whether it has made one.
    pub fn follow_share(&mut self) -> bool {
        let bytes = self.share.prefetch() / self.parts;
        if std::mem::replace(&mut self.options.prefetch_bytes, bytes) == bytes {
            return false;
        }
        BatchConsumer::new(&self.settings, &self.client_id, self.options)
            .map(|client| self.client.replace_client(client))
            .inspect_err(|error| tracing::warn!(%error, "a consumer keeps its former share of memory"))
            .is_ok()
    }
}

impl Deref for Consumer {
    type Target = BatchConsumer;

    fn deref(&self) -> &BatchConsumer {
        &self.client
    }
}

impl DerefMut for Consumer {
    fn deref_mut(&mut self) -> &mut BatchConsumer {
        &mut self.client
    }
}
