//! The producers, and the way from an engine's output to a partition of a topic.

use std::collections::{BTreeMap, btree_map::Entry};

use weir_engine::{Outputs, Partition};
use weir_kafka::{
    ClientSettings, Destination, ErrorKind, KafkaError, Outgoing, Producer, ProducerOptions,
    TransactionalProducer,
};
use weir_supervisor::FIRST_QUERY_DESTINATION;

use super::end_txn::EndTxn;
use crate::running::RunningTask;

pub struct Producers {
    pub own: TransactionalProducer,
    pub end_txn: EndTxn,
    client_id: String,
    options: ProducerOptions,
    remote_settings: BTreeMap<String, ClientSettings>,
    remotes: BTreeMap<String, Producer>,
}

/// Where one of the program's destinations leads, for one task.
pub struct Route {
    connection: Option<String>,
    destination: Destination,
    partitions: u32,
    /// The task's store whose changelog this is.
    store: Option<usize>,
}

impl Producers {
    pub fn new(
        own: TransactionalProducer,
        end_txn: EndTxn,
        client_id: String,
        options: ProducerOptions,
        remote_settings: BTreeMap<String, ClientSettings>,
    ) -> Self {
        Self { own, end_txn, client_id, options, remote_settings, remotes: BTreeMap::new() }
    }

    /// Indexed as the program's destinations; `None` for those that the task does not write.
    pub(super) fn routes(&mut self, task: &RunningTask) -> Result<Vec<Option<Route>>, KafkaError> {
        let mut routes = Vec::new();
        for topic in task.program.destinations() {
            let Some(info) = task.processing.outputs.get(topic) else {
                routes.push(None);
                continue;
            };
            let (destination, store) = match &topic.connection {
                Some(connection) => (self.remote(connection)?.destination(&topic.name)?, None),
                None => {
                    let logs_here = |changelog: &[weir_kafka::TopicPartition]| {
                        changelog.iter().any(|partition| partition.topic == topic.name)
                    };
                    let store = task
                        .stores
                        .iter()
                        .position(|(store, _)| !store.ends_at_commit && logs_here(&store.changelog));
                    (self.own.destination(&topic.name)?, store)
                }
            };
            routes.push(Some(Route {
                connection: topic.connection.clone(),
                destination,
                partitions: info.partitions,
                store,
            }));
        }
        Ok(routes)
    }

    /// The records of the task's store `i` are tagged `first_tag + i`. Returns how many were sent.
    pub(super) fn send(
        &mut self,
        outputs: &Outputs,
        routes: &[Option<Route>],
        first_tag: usize,
    ) -> Result<u64, KafkaError> {
        let (mut headers, mut sent) = (Vec::new(), 0);
        for output in outputs.iter().filter(|output| output.destination < FIRST_QUERY_DESTINATION) {
            let route = routes.get(output.destination).and_then(Option::as_ref);
            let route = route.ok_or_else(|| {
                KafkaError::new(ErrorKind::Invalid, "a task wrote to a topic that its plan does not list")
            })?;
            headers.clear();
            headers.extend(output.headers());
            let record = Outgoing {
                partition: match output.partition {
                    Partition::Exact(partition) => Some(partition),
                    Partition::Hashed(hash) => hash.checked_rem(route.partitions),
                    Partition::Any => None,
                },
                timestamp: Some(output.timestamp),
                key: output.key,
                value: output.value,
                headers: &headers,
                tag: route.store.map(|store| first_tag + store),
            };
            match &route.connection {
                None => self.own.send(route.destination, &record)?,
                Some(connection) => self
                    .remote(connection)?
                    .send(route.destination, &record)
                    .map_err(|error| error.on_connection(connection))?,
            }
            sent += 1;
        }
        Ok(sent)
    }

    /// Another cluster cannot join the transaction. Its records are acknowledged before the offsets
    /// commit, so they may repeat and are never lost.
    pub(super) fn flush_remotes(&mut self) -> Result<(), KafkaError> {
        self.remotes.iter_mut().try_for_each(|(connection, producer)| {
            producer.flush().map(drop).map_err(|error| error.on_connection(connection))
        })
    }

    pub(super) fn remote(&mut self, connection: &str) -> Result<&mut Producer, KafkaError> {
        match self.remotes.entry(connection.to_owned()) {
            Entry::Occupied(producer) => Ok(producer.into_mut()),
            Entry::Vacant(room) => {
                let settings = self.remote_settings.get(connection);
                let settings = settings.ok_or_else(|| {
                    KafkaError::new(ErrorKind::Invalid, "it is not in the --connections file")
                        .on_connection(connection)
                })?;
                Ok(room.insert(Producer::new(settings, &self.client_id, self.options)?))
            }
        }
    }
}
