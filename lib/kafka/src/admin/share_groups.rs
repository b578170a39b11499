//! Share groups, which have requests of their own. A cluster that lists no such group is sent none of them.

use std::collections::BTreeMap;

use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::{DescribeShareGroupOffsetsRequest, GroupId, ShareGroupDescribeRequest};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::coordinator::{CoordinatorType, on_group};
use super::groups::IDLE_STATES;
use super::{Admin, Each, GroupDescription, unanswered};
use crate::TopicPartition;
use crate::error::Result;
use crate::retry::Deadline;
use crate::wire::{Address, check};

const PROTOCOL: &str = "share";

#[derive(Clone, Debug)]
pub struct ShareGroup {
    pub description: GroupDescription,
    /// The first record that the group has not finished, or -1 before its first fetch. Topics that this login
    /// may not describe are left out.
    pub start_offsets: Each<TopicPartition, i64>,
}

impl Admin {
    /// Every share group that this login may list. Fails if one cannot be read.
    pub fn share_groups(&self) -> Result<BTreeMap<String, ShareGroup>> {
        let mut groups = BTreeMap::new();
        for listed in self.all_groups()? {
            if listed.protocol_type.as_str() != PROTOCOL {
                continue;
            }
            let (name, idle) =
                (listed.group_id.to_string(), IDLE_STATES.contains(&listed.group_state.as_str()));
            match self.share_group(&listed.group_id) {
                Ok(group) => {
                    groups.insert(name, group);
                }
                Err(error) if error.is_not_found() => {}
                // Share groups have been switched off since, so nobody can join it.
                Err(error) if idle && error.code() == Some(Code::UnsupportedVersion) => {}
                Err(error) => {
                    let error = on_group(error, "Describe", &name);
                    return Err(error.context(format_args!("describing share group {name}")));
                }
            }
        }
        Ok(groups)
    }

    fn share_group(&self, group: &GroupId) -> Result<ShareGroup> {
        let deadline = Deadline::after(self.timeout);
        deadline.retry(|| {
            let coordinator = self.coordinator(CoordinatorType::Group, group.as_str(), &deadline)?;
            Ok(ShareGroup {
                description: self.share_members(&coordinator, group, &deadline)?,
                start_offsets: self.share_offsets(&coordinator, group, &deadline)?,
            })
        })
    }

    fn share_members(&self, at: &Address, group: &GroupId, deadline: &Deadline) -> Result<GroupDescription> {
        let request = ShareGroupDescribeRequest::default().with_group_ids(vec![group.clone()]);
        let group = self.wire.call(at, 1, &request, deadline)?.groups.pop().ok_or_else(unanswered)?;
        match check(group.error_code, group.error_message.as_ref()) {
            Ok(()) => Ok(GroupDescription::of_share(&group)),
            // A member is assigned a topic that this login may not see.
            Err(error) if error.code() == Some(Code::TopicAuthorizationFailed) => {
                Ok(GroupDescription::opaque())
            }
            Err(error) => Err(error),
        }
    }

    fn share_offsets(
        &self,
        at: &Address,
        group: &GroupId,
        deadline: &Deadline,
    ) -> Result<Each<TopicPartition, i64>> {
        let all_topics =
            DescribeShareGroupOffsetsRequestGroup::default().with_group_id(group.clone()).with_topics(None);
        let request = DescribeShareGroupOffsetsRequest::default().with_groups(vec![all_topics]);
        let group = self.wire.call(at, 0, &request, deadline)?.groups.pop().ok_or_else(unanswered)?;
        check(group.error_code, group.error_message.as_ref())?;
        let mut offsets = Each::new();
        for topic in &group.topics {
            for entry in &topic.partitions {
                let partition =
                    TopicPartition::new(topic.topic_name.as_str(), entry.partition_index.cast_unsigned());
                let outcome = check(entry.error_code, entry.error_message.as_ref());
                offsets.insert(partition, outcome.map(|()| entry.start_offset));
            }
        }
        Ok(offsets)
    }
}
