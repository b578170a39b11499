//! Finding coordinators, and reading offsets from them.
//!
//! librdkafka has calls for groups, but in 2.16 they cannot be trusted through an outage. After it
//! has lost all brokers, they wait on a cached coordinator that it has discarded. One that timed
//! out in that wait fails an assertion when the coordinator returns, which aborts the process.

use std::collections::BTreeMap;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, GroupId, OffsetFetchRequest};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::inspection::by_topic;
use super::{Admin, Each, only, unanswered};
use crate::error::{KafkaError, Result};
use crate::retry::Deadline;
use crate::wire::{Address, check, text};
use crate::{CommittedOffset, TopicPartition};

#[derive(Clone, Copy)]
pub(super) enum CoordinatorType {
    Group = 0,
    Transaction = 1,
}

impl Admin {
    /// Waits, up to the timeout, until no open transaction holds an offset of these partitions.
    /// A partition that has no offset is left out.
    pub fn committed_offsets(
        &self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let topics = by_topic(partitions).map(|(topic, indexes)| {
            OffsetFetchRequestTopic::default().with_name(topic).with_partition_indexes(indexes)
        });
        self.fetch_offsets(
            group,
            OffsetFetchRequest::default().with_topics(Some(topics.collect())).with_require_stable(true),
        )
    }

    /// Every offset that the group has on topics that this login may describe, without waiting for transactions.
    pub fn group_offsets(&self, group: &str) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
        self.fetch_offsets(group, OffsetFetchRequest::default().with_topics(None))
    }

    fn fetch_offsets(
        &self,
        group: &str,
        request: OffsetFetchRequest,
    ) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
        let request = request.with_group_id(GroupId(text(group)));
        let deadline = Deadline::after(self.timeout);
        let offsets = deadline.retry(|| {
            let coordinator = self.coordinator(CoordinatorType::Group, group, &deadline)?;
            let response = self.wire.call(&coordinator, 7, &request, &deadline)?;
            check(response.error_code, None)?;
            let mut offsets = BTreeMap::new();
            for topic in response.topics {
                for entry in topic.partitions {
                    let partition =
                        TopicPartition::new(topic.name.as_str(), entry.partition_index.cast_unsigned());
                    check(entry.error_code, None).map_err(|error| error.context(&partition))?;
                    if entry.committed_offset >= 0 {
                        let metadata = entry.metadata.unwrap_or_default().to_string();
                        offsets
                            .insert(partition, CommittedOffset { offset: entry.committed_offset, metadata });
                    }
                }
            }
            Ok(offsets)
        });
        offsets.map_err(|error| {
            on_group(error, "Describe", group).context(format_args!("reading the offsets of {group}"))
        })
    }

    pub(super) fn coordinator(
        &self,
        kind: CoordinatorType,
        key: &str,
        deadline: &Deadline,
    ) -> Result<Address> {
        only(self.coordinators(kind, [key], deadline)?)
    }

    pub(super) fn coordinators<'a>(
        &self,
        kind: CoordinatorType,
        keys: impl IntoIterator<Item = &'a str>,
        deadline: &Deadline,
    ) -> Result<Each<String, Address>> {
        let keys = keys.into_iter().map(text).collect();
        let request = FindCoordinatorRequest::default().with_key_type(kind as i8).with_coordinator_keys(keys);
        let answers = self.wire.call_any(4, &request, deadline)?.coordinators.into_iter().map(|found| {
            let address = check(found.error_code, None).and_then(|()| {
                Ok(Address {
                    host: found.host.to_string(),
                    port: u16::try_from(found.port).map_err(|_| unanswered())?,
                })
            });
            (found.key.to_string(), address)
        });
        Ok(answers.collect())
    }
}

pub(super) fn on_group(error: KafkaError, operation: &str, group: &str) -> KafkaError {
    match error.code() {
        Some(Code::GroupAuthorizationFailed) => error.needing(format_args!("{operation} on group {group}")),
        _ => error.needing("Describe on the topic"),
    }
}
