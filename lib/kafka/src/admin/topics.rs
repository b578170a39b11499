//! The cluster and its topics.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;

use rdkafka::bindings as sys;
use uuid::Uuid;
use weir_plan::TopicId;

use super::client::Operation;
use super::{Admin, Each, in_chunks, named, only};
use crate::error::{KafkaError, Result};
use crate::ffi::{self, ErrorText, Owned};
use crate::retry::Deadline;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub id: String,
    /// The live ones, by ascending id.
    pub brokers: Vec<Broker>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: i32,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicDescription {
    pub id: TopicId,
    /// One of Kafka's own, such as `__consumer_offsets`.
    pub internal: bool,
    /// Indexed by partition.
    pub partitions: Vec<PartitionInfo>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionInfo {
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

impl TopicDescription {
    pub fn partition_count(&self) -> u32 {
        u32::try_from(self.partitions.len()).unwrap_or(u32::MAX)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewTopic {
    pub name: String,
    /// `None` leaves it to the broker.
    pub partitions: Option<u32>,
    /// `None` leaves it to the broker.
    pub replication_factor: Option<u32>,
    pub config: BTreeMap<String, String>,
}

impl Admin {
    /// Always asks a broker, so it shows a cluster that was swapped behind its address.
    pub fn describe_cluster(&self) -> Result<Cluster> {
        let deadline = Deadline::after(self.timeout);
        let event = deadline.retry(|| {
            self.client.call(Operation::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER, deadline.left(), |request| {
                // SAFETY: the request's arguments are live.
                unsafe { sys::rd_kafka_DescribeCluster(request.client, request.options, request.queue) };
                Ok(())
            })
        })?;
        // SAFETY: the event is this operation's result, and owns all that is read here.
        unsafe {
            let result = sys::rd_kafka_event_DescribeCluster_result(event.ptr());
            let brokers =
                ffi::children(sys::rd_kafka_DescribeCluster_result_nodes, result).map(|node| Broker {
                    id: sys::rd_kafka_Node_id(node),
                    host: ffi::text(sys::rd_kafka_Node_host(node)),
                    port: sys::rd_kafka_Node_port(node),
                    rack: Some(ffi::text(sys::rd_kafka_Node_rack(node))).filter(|rack| !rack.is_empty()),
                });
            let mut brokers: Vec<_> = brokers.collect();
            brokers.sort_by_key(|broker| broker.id);
            Ok(Cluster { id: ffi::text(sys::rd_kafka_DescribeCluster_result_cluster_id(result)), brokers })
        }
    }

    /// The topics that this login may describe. One that is not listed may still exist.
    pub fn list_topics(&self) -> Result<Vec<String>> {
        let mut metadata = ptr::null();
        // SAFETY: the handle is live. On success the metadata is ours, and is read before it is freed.
        unsafe {
            let timeout = ffi::millis(self.timeout);
            let code =
                sys::rd_kafka_metadata(self.client.ptr(), 1, ptr::null_mut(), &raw mut metadata, timeout);
            self.client.explain(ffi::check(code, "")).map_err(|error| error.context("listing topics"))?;
            let topics = ffi::slice((*metadata).topics, (*metadata).topic_cnt);
            let names = topics.iter().map(|topic| ffi::text(topic.topic)).collect();
            sys::rd_kafka_metadata_destroy(metadata);
            self.check_cluster().map(|()| names)
        }
    }

    /// `None` only where the broker says that there is no such topic. One that this login may not
    /// see is an error. A broker can lag a creation or deletion by a moment.
    pub fn describe_topics(
        &self,
        names: &[impl AsRef<str>],
    ) -> Result<Each<String, Option<TopicDescription>>> {
        in_chunks(named(names), |chunk| {
            let names = chunk.iter().map(|(name, ())| ffi::c_string(name)).collect::<Result<Vec<_>>>()?;
            let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
            // SAFETY: the names are live and are copied; the collection is ours.
            let topics = unsafe {
                let topics = sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
                Owned::new(topics, sys::rd_kafka_TopicCollection_destroy)
            };
            let topics = topics.ok_or_else(|| ffi::rejected("a topic name"))?;
            let deadline = Deadline::after(self.timeout);
            let event = deadline.retry(|| {
                self.client.call(Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, deadline.left(), |request| {
                    // SAFETY: the arguments are live, and librdkafka copies them.
                    unsafe {
                        sys::rd_kafka_DescribeTopics(
                            request.client,
                            topics.ptr(),
                            request.options,
                            request.queue,
                        )
                    };
                    Ok(())
                })
            })?;
            self.check_cluster()?;
            // SAFETY: the event is this operation's result, and owns all that is read here.
            unsafe {
                let result = sys::rd_kafka_event_DescribeTopics_result(event.ptr());
                let topics = ffi::children(sys::rd_kafka_DescribeTopics_result_topics, result);
                Ok(topics.map(|topic| read_topic(topic)).collect())
            }
        })
    }

    pub fn describe_topic(&self, name: &str) -> Result<Option<TopicDescription>> {
        only(self.describe_topics(&[name])?)
    }

    pub fn create_topics(&self, topics: &[NewTopic]) -> Result<Each<String, ()>> {
        in_chunks(topics.iter().map(|topic| (topic.name.clone(), topic)), |chunk| {
            self.check_cluster()?;
            let (topics, mut answers) = build_each(chunk, |_, topic| new_topic(topic));
            if topics.is_empty() {
                return Ok(answers);
            }
            // SAFETY: the functions are this operation's, and its event owns all that is read here.
            unsafe {
                let operation = Operation::RD_KAFKA_ADMIN_OP_CREATETOPICS;
                let event =
                    self.client.call_on(operation, sys::rd_kafka_CreateTopics, &topics, self.timeout)?;
                let result = sys::rd_kafka_event_CreateTopics_result(event.ptr());
                let topics = ffi::children(sys::rd_kafka_CreateTopics_result_topics, result);
                answers.extend(topics.map(|topic| read_outcome(topic, "Create")));
            }
            Ok(answers)
        })
    }

    /// Raises each topic to the given total.
    pub fn create_partitions(&self, totals: &BTreeMap<String, u32>) -> Result<Each<String, ()>> {
        in_chunks(totals.clone(), |chunk| {
            self.check_cluster()?;
            let (topics, mut answers) = build_each(chunk, |name, total| new_partitions(name, *total));
            if topics.is_empty() {
                return Ok(answers);
            }
            // SAFETY: the functions are this operation's, and its event owns all that is read here.
            unsafe {
                let operation = Operation::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS;
                let event =
                    self.client.call_on(operation, sys::rd_kafka_CreatePartitions, &topics, self.timeout)?;
                let result = sys::rd_kafka_event_CreatePartitions_result(event.ptr());
                let topics = ffi::children(sys::rd_kafka_CreatePartitions_result_topics, result);
                answers.extend(topics.map(|topic| read_outcome(topic, "Alter")));
            }
            Ok(answers)
        })
    }
}

/// Builds a C object for each item. An item that librdkafka rejects fails alone.
pub(super) fn build_each<I, T, V>(
    items: &[(String, I)],
    build: impl Fn(&str, &I) -> Result<Owned<T>>,
) -> (Vec<Owned<T>>, Each<String, V>) {
    let (mut built, mut rejected) = (Vec::new(), Each::new());
    for (name, item) in items {
        match build(name, item) {
            Ok(object) => built.push(object),
            Err(error) => {
                rejected.insert(name.clone(), Err(error));
            }
        }
    }
    (built, rejected)
}

fn new_topic(topic: &NewTopic) -> Result<Owned<sys::rd_kafka_NewTopic_t>> {
    let count = |count: Option<u32>| count.map_or(-1, |count| c_int::try_from(count).unwrap_or(c_int::MAX));
    let (name, mut cause) = (ffi::c_string(&topic.name)?, ErrorText::new());
    let (partitions, replicas) = (count(topic.partitions), count(topic.replication_factor));
    // SAFETY: the strings are live and are copied; the new object is ours.
    unsafe {
        let new =
            sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, cause.ptr(), ErrorText::SIZE);
        let new = Owned::new(new, sys::rd_kafka_NewTopic_destroy).ok_or_else(|| cause.error())?;
        for (key, value) in &topic.config {
            let (key, value) = (ffi::c_string(key)?, ffi::c_string(value)?);
            ffi::check(sys::rd_kafka_NewTopic_set_config(new.ptr(), key.as_ptr(), value.as_ptr()), "")?;
        }
        Ok(new)
    }
}

fn new_partitions(topic: &str, total: u32) -> Result<Owned<sys::rd_kafka_NewPartitions_t>> {
    let (name, mut cause) = (ffi::c_string(topic)?, ErrorText::new());
    // SAFETY: the name is live and is copied; the new object is ours.
    unsafe {
        let new =
            sys::rd_kafka_NewPartitions_new(name.as_ptr(), total as usize, cause.ptr(), ErrorText::SIZE);
        Owned::new(new, sys::rd_kafka_NewPartitions_destroy).ok_or_else(|| cause.error())
    }
}

pub(crate) fn on_topic(error: KafkaError, operation: &str, topic: &str) -> KafkaError {
    error.needing(format_args!("{operation} on topic {topic}"))
}

/// # Safety
/// `result` is live.
unsafe fn read_outcome(result: *const sys::rd_kafka_topic_result_t, operation: &str) -> (String, Result<()>) {
    // SAFETY: the caller's promise.
    unsafe {
        let name = ffi::text(sys::rd_kafka_topic_result_name(result));
        let detail = ffi::text(sys::rd_kafka_topic_result_error_string(result));
        let outcome = ffi::check(sys::rd_kafka_topic_result_error(result), &detail);
        let outcome = outcome.map_err(|error| on_topic(error, operation, &name));
        (name, outcome)
    }
}

/// # Safety
/// `topic` is live.
unsafe fn read_topic(
    topic: *const sys::rd_kafka_TopicDescription_t,
) -> (String, Result<Option<TopicDescription>>) {
    // SAFETY: the caller's promise. Everything that is read belongs to the description.
    unsafe {
        let name = ffi::text(sys::rd_kafka_TopicDescription_name(topic));
        match ffi::check_borrowed(sys::rd_kafka_TopicDescription_error(topic)) {
            Ok(()) => {}
            Err(error) if error.is_not_found() => return (name, Ok(None)),
            Err(error) => return (name.clone(), Err(on_topic(error, "Describe", &name))),
        }
        let id = sys::rd_kafka_TopicDescription_topic_id(topic);
        let id = Uuid::from_u64_pair(
            sys::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned(),
            sys::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned(),
        );
        let mut partitions = BTreeMap::new();
        for partition in ffi::children(sys::rd_kafka_TopicDescription_partitions, topic) {
            let nodes = |get| ffi::children(get, partition).map(|node| sys::rd_kafka_Node_id(node)).collect();
            let leader = sys::rd_kafka_TopicPartitionInfo_leader(partition).as_ref();
            let info = PartitionInfo {
                leader: leader.map(|node| sys::rd_kafka_Node_id(node)).filter(|id| *id >= 0),
                replicas: nodes(sys::rd_kafka_TopicPartitionInfo_replicas),
                in_sync: nodes(sys::rd_kafka_TopicPartitionInfo_isr),
            };
            partitions.insert(sys::rd_kafka_TopicPartitionInfo_partition(partition), info);
        }
        let internal = sys::rd_kafka_TopicDescription_is_internal(topic) != 0;
        let partitions = partitions.into_values().collect();
        (name, Ok(Some(TopicDescription { id: TopicId(id), internal, partitions })))
    }
}
