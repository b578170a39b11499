//! The way from a query's outputs to its topic.

use std::collections::{BTreeMap, HashMap};

use weir_engine::{Outputs, Partition};
use weir_kafka::{Destination, ErrorKind, KafkaError, Outgoing};
use weir_plan::TopicRef;

use super::outlet::{Outlets, on};

/// Queries are numbered from here, far above the destinations of any program.
pub const FIRST_QUERY_DESTINATION: usize = 1 << 30;

/// By destination: a topic and its partition count.
pub type QueryTopics = BTreeMap<usize, (TopicRef, u32)>;

#[derive(Default)]
pub struct QueryRoutes {
    routes: HashMap<usize, Route>,
    /// Each topic's first record is awaited alone. Some errors, such as a missing ACL, name no topic.
    pub probes: bool,
}

struct Route {
    topic: TopicRef,
    destination: Destination,
    partitions: u32,
    unproven: bool,
}

impl Outlets {
    pub(super) fn add_query_routes(&mut self, topics: &QueryTopics) -> Result<(), KafkaError> {
        for (number, (topic, partitions)) in topics {
            if !self.queries.routes.contains_key(number) {
                let destination = match &topic.connection {
                    Some(connection) => self.remote(connection)?.destination(&topic.name)?,
                    None => self.own.destination(&topic.name)?,
                };
                let route = Route {
                    topic: topic.clone(),
                    destination,
                    partitions: *partitions,
                    unproven: self.queries.probes,
                };
                self.queries.routes.insert(*number, route);
            }
        }
        Ok(())
    }

    pub(super) fn keep_query_routes(&mut self, topics: &QueryTopics) {
        self.queries.routes.retain(|number, _| topics.contains_key(number));
    }

    /// It must come before the transaction's other records, whose acknowledgements a probe would use up.
    pub(super) fn send_to_queries(&mut self, outputs: &Outputs) -> Result<u64, KafkaError> {
        if self.queries.routes.is_empty() {
            return Ok(0);
        }
        let mut routes = std::mem::take(&mut self.queries.routes);
        let (mut headers, mut sent) = (Vec::new(), 0);
        for output in outputs.iter().filter(|output| output.destination >= FIRST_QUERY_DESTINATION) {
            let route = routes.get_mut(&output.destination);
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
                    self.remote(connection)?
                        .send(route.destination, &record)
                        .map_err(|error| on(connection, error))?;
                }
                None if std::mem::take(&mut route.unproven) => {
                    let probe =
                        self.own.send(route.destination, &record).and_then(|()| self.own.flush().map(drop));
                    probe.map_err(|error| {
                        error.context(format_args!("writing to topic {}", route.topic.name))
                    })?;
                }
                None => self.own.send(route.destination, &record)?,
            }
            sent += 1;
        }
        self.queries.routes = routes;
        Ok(sent)
    }
}
