//! The way from a query's outputs to its topic.

use std::collections::{BTreeMap, HashMap};

use weir_engine::{Outputs, Partition};
use weir_kafka::{Destination, ErrorKind, KafkaError, Outgoing};
use weir_plan::TopicRef;
use weir_supervisor::FIRST_QUERY_DESTINATION;

use super::producers::Producers;

/// By destination: a topic and its partition count.
pub type QueryTopics = BTreeMap<usize, (TopicRef, u32)>;

pub struct QueryRoutes {
    routes: HashMap<usize, Route>,
    /// Each topic's first record is awaited alone. Some errors, such as a missing ACL, name no topic.
    probes: bool,
}

struct Route {
    topic: TopicRef,
    destination: Destination,
    partitions: u32,
    unproven: bool,
}

impl QueryRoutes {
    pub fn new(probes: bool) -> Self {
        Self { routes: HashMap::new(), probes }
    }

    pub fn add(&mut self, producers: &mut Producers, topics: &QueryTopics) -> Result<(), KafkaError> {
        for (number, (topic, partitions)) in topics {
            if !self.routes.contains_key(number) {
                let destination = match &topic.connection {
                    Some(connection) => producers.remote(connection)?.destination(&topic.name)?,
                    None => producers.own.destination(&topic.name)?,
                };
                let route = Route {
                    topic: topic.clone(),
                    destination,
                    partitions: *partitions,
                    unproven: self.probes,
                };
                self.routes.insert(*number, route);
            }
        }
        Ok(())
    }

    pub fn keep(&mut self, topics: &QueryTopics) {
        self.routes.retain(|number, _| topics.contains_key(number));
    }

    /// It must come before the transaction's other records, whose acknowledgements a probe would use up.
    pub fn send(&mut self, producers: &mut Producers, outputs: &Outputs) -> Result<u64, KafkaError> {
        if self.routes.is_empty() {
            return Ok(0);
        }
        let (mut headers, mut sent) = (Vec::new(), 0);
        for output in outputs.iter().filter(|output| output.destination >= FIRST_QUERY_DESTINATION) {
            let route = self.routes.get_mut(&output.destination);
            let route = route
                .ok_or_else(|| KafkaError::new(ErrorKind::Invalid, "a query wrote after it was removed"))?;
            headers.clear();
            headers.extend(output.headers());
            let record = Outgoing {
                partition: match output.partition {
                    Partition::Hashed(hash) => hash.checked_rem(route.partitions),
                    Partition::Exact(_) | Partition::Any => None,
                },
                timestamp: Some(output.timestamp),
                key: output.key,
                value: output.value,
                headers: &headers,
                tag: None,
            };
            match &route.topic.connection {
                Some(connection) => {
                    producers
                        .remote(connection)?
                        .send(route.destination, &record)
                        .map_err(|error| error.on_connection(connection))?;
                }
                None if std::mem::take(&mut route.unproven) => {
                    let probe = producers
                        .own
                        .send(route.destination, &record)
                        .and_then(|()| producers.own.flush().map(drop));
                    probe.map_err(|error| error.writing_to(&route.topic.name))?;
                }
                None => producers.own.send(route.destination, &record)?,
            }
            sent += 1;
        }
        Ok(sent)
    }
}
