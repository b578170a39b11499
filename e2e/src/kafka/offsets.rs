//! Offsets of logs and of groups. Each list is indexed by partition.

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteRecordsRequest, DescribeGroupsRequest, FindCoordinatorRequest, GroupId,
    ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest,
    delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic},
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
    offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
    offset_fetch_request::OffsetFetchRequestTopic,
};

use super::{
    Kafka,
    wire::{TIMEOUT_MS, call, succeeded, text, topic_name},
};
use crate::eventually;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const READ_UNCOMMITTED: i8 = 0;
const READ_COMMITTED: i8 = 1;

impl Kafka {
    pub fn start_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        self.list_offsets(topic, EARLIEST, READ_UNCOMMITTED)
    }

    /// The high watermarks.
    pub fn end_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        self.list_offsets(topic, LATEST, READ_UNCOMMITTED)
    }

    /// Below the high watermark while a transaction is open.
    pub fn stable_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        self.list_offsets(topic, LATEST, READ_COMMITTED)
    }

    fn list_offsets(&self, topic: &str, timestamp: i64, isolation: i8) -> Result<Vec<i64>> {
        let one = |(partition, leader): (i32, Option<String>)| {
            let partition =
                ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
            let wanted =
                ListOffsetsTopic::default().with_name(topic_name(topic)).with_partitions(vec![partition]);
            let request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_isolation_level(isolation)
                .with_topics(vec![wanted]);
            let response = call(&leader.context("a partition has no leader")?, 7, &request)?;
            let found = response.topics.iter().flat_map(|topic| &topic.partitions).next();
            let found = found.context("Kafka listed no offset")?;
            succeeded(found.error_code).with_context(|| format!("listing the offsets of {topic}"))?;
            Ok(found.offset)
        };
        (0..).zip(self.leaders(topic)?).map(one).collect()
    }

    /// Moves the start of a partition up to `offset`.
    pub fn delete_records(&self, topic: &str, partition: usize, offset: i64) -> Result<()> {
        let leader = self.leaders(topic)?.into_iter().nth(partition).flatten();
        let partition =
            DeleteRecordsPartition::default().with_partition_index(partition.try_into()?).with_offset(offset);
        let wanted =
            DeleteRecordsTopic::default().with_name(topic_name(topic)).with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default().with_topics(vec![wanted]).with_timeout_ms(TIMEOUT_MS);
        let response = call(&leader.context("the partition has no leader")?, 2, &request)?;
        response
            .topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .try_for_each(|done| succeeded(done.error_code))
    }

    /// What the group's finished transactions have committed; `None` where it has no offset.
    pub fn committed_offsets(&self, group: &str, topic: &str) -> Result<Vec<Option<i64>>> {
        let partitions = i32::try_from(self.topic(topic)?.partitions)?;
        let wanted = OffsetFetchRequestTopic::default()
            .with_name(topic_name(topic))
            .with_partition_indexes((0..partitions).collect());
        let request =
            OffsetFetchRequest::default().with_group_id(GroupId(text(group))).with_topics(Some(vec![wanted]));
        let response = call(&self.coordinator(group)?, 7, &request)?;
        succeeded(response.error_code).with_context(|| format!("reading the offsets of group {group}"))?;
        let mut found: Vec<_> = response.topics.into_iter().flat_map(|topic| topic.partitions).collect();
        found.sort_by_key(|partition| partition.partition_index);
        found.iter().try_for_each(|partition| succeeded(partition.error_code))?;
        Ok(found
            .iter()
            .map(|partition| Some(partition.committed_offset).filter(|offset| *offset >= 0))
            .collect())
    }

    /// Commits offset 0 for every partition, as an app would that has read nothing yet.
    pub fn commit_start(&self, group: &str, topic: &str) -> Result<()> {
        let partitions = 0..i32::try_from(self.topic(topic)?.partitions)?;
        let partitions =
            partitions.map(|index| OffsetCommitRequestPartition::default().with_partition_index(index));
        let offsets = OffsetCommitRequestTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(partitions.collect());
        let request =
            OffsetCommitRequest::default().with_group_id(GroupId(text(group))).with_topics(vec![offsets]);
        // A new cluster has no coordinator yet.
        eventually(&format!("group {group} to take offsets"), || {
            let response = call(&self.coordinator(group)?, 8, &request)?;
            response
                .topics
                .iter()
                .flat_map(|topic| &topic.partitions)
                .try_for_each(|done| succeeded(done.error_code))
        })
    }

    /// Waits until the group has committed everything that the topic holds now.
    pub fn await_consumed(&self, group: &str, topic: &str) -> Result<()> {
        let ends = eventually(&format!("the end of {topic}"), || self.end_offsets(topic))?;
        eventually(&format!("group {group} to consume {topic}"), || {
            let committed = self.committed_offsets(group, topic)?;
            let done = committed.iter().zip(&ends).all(|(committed, end)| committed.unwrap_or(0) >= *end);
            ensure!(done, "it has committed {committed:?} of {ends:?}");
            Ok(())
        })
    }

    /// The client ids of a classic group's members.
    pub fn members(&self, group: &str) -> Result<Vec<String>> {
        let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(text(group))]);
        let groups = call(&self.coordinator(group)?, 5, &request)?.groups;
        groups.iter().try_for_each(|group| succeeded(group.error_code))?;
        Ok(groups
            .iter()
            .flat_map(|group| &group.members)
            .map(|member| member.client_id.to_string())
            .collect())
    }

    /// Drops the group with its offsets, as their expiry does. It must have no members.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(group))]);
        let response = call(&self.coordinator(group)?, 2, &request)?;
        response.results.iter().try_for_each(|result| succeeded(result.error_code))
    }

    fn coordinator(&self, group: &str) -> Result<String> {
        let found = self.call(3, &FindCoordinatorRequest::default().with_key(text(group)))?;
        succeeded(found.error_code).with_context(|| format!("finding the coordinator of group {group}"))?;
        Ok(format!("{}:{}", found.host, found.port))
    }
}
