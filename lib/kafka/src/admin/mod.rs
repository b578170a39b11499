//! Blocking, batched admin calls. None of them can make a broker create a topic by itself.
//!
//! A batch fails as a whole when the cluster cannot be asked. Otherwise it has an answer for every
//! item asked about, so one bad topic hides nothing about the others.

mod brokers;
mod client;
mod configs;
mod coordinator;
mod deletion;
mod fence;
mod groups;
mod inspection;
#[cfg(test)]
mod integration;
mod members;
mod offsets;
mod share_groups;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use self::brokers::Brokers;
pub use self::configs::{ConfigChanges, ConfigEntry, ConfigSource, Configs, Synonym};
pub use self::inspection::ProducerState;
pub use self::members::{GroupDescription, GroupMember};
pub use self::offsets::OffsetSpec;
pub use self::share_groups::ShareGroup;
pub use self::topics::{Broker, Cluster, NewTopic, PartitionInfo, TopicDescription};
use crate::error::{ErrorKind, KafkaError, Result};
use crate::settings::ClientSettings;
use crate::wire::{CLIENT_ID, Wire};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Items in one request. librdkafka matches answers to questions in quadratic time.
const CHUNK: usize = 500;

/// An answer for each item of a batch.
pub type Each<K, V> = BTreeMap<K, Result<V>>;

/// All the answers, or the first error among them.
pub fn all<K: Ord, V>(answers: Each<K, V>) -> Result<BTreeMap<K, V>> {
    answers.into_iter().map(|(key, answer)| Ok((key, answer?))).collect()
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Admin {
    client: Arc<client::Client>,
    wire: Arc<Wire>,
    timeout: Duration,
    cluster_id: Option<Arc<str>>,
}

impl Admin {
    /// Starts to connect, and returns without waiting for it.
    pub fn new(settings: &ClientSettings) -> Result<Self> {
        Ok(Self {
            client: Arc::new(client::Client::new(settings, CLIENT_ID)?),
            wire: Arc::new(Wire::new(settings)),
            timeout: DEFAULT_TIMEOUT,
            cluster_id: None,
        })
    }

    /// A clone whose requests give up after `timeout`, in place of 10 seconds.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// A clone that checks the cluster's id before each write, and after each look at topics.
    #[must_use]
    pub fn bound_to(&self, cluster_id: &str) -> Self {
        Self { cluster_id: Some(cluster_id.into()), ..self.clone() }
    }

    /// Fails if this client is bound to a cluster and another one answers.
    pub fn check_cluster(&self) -> Result<()> {
        let Some(expected) = &self.cluster_id else { return Ok(()) };
        let found = self.describe_cluster()?.id;
        if found == **expected { Ok(()) } else { Err(KafkaError::wrong_cluster(expected, &found)) }
    }
}

/// Asks about `items` in chunks, each item once. An item that Kafka passes over gets an error,
/// because silence must never read as absence.
fn in_chunks<K: Ord + Clone, I, V>(
    items: impl IntoIterator<Item = (K, I)>,
    mut ask: impl FnMut(&[(K, I)]) -> Result<Each<K, V>>,
) -> Result<Each<K, V>> {
    let items: Vec<_> = items.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect();
    let mut answers = Each::new();
    for chunk in items.chunks(CHUNK) {
        let mut found = ask(chunk)?;
        for (key, _) in chunk {
            answers.insert(key.clone(), found.remove(key).unwrap_or_else(|| Err(unanswered())));
        }
    }
    Ok(answers)
}

fn named(names: &[impl AsRef<str>]) -> impl Iterator<Item = (String, ())> {
    names.iter().map(|name| (name.as_ref().to_owned(), ()))
}

fn only<K: Ord, V>(answers: Each<K, V>) -> Result<V> {
    answers.into_values().next().unwrap_or_else(|| Err(unanswered()))
}

pub(crate) fn unanswered() -> KafkaError {
    KafkaError::new(ErrorKind::Transient, "Kafka left this out of its answer")
}
