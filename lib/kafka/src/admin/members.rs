//! A group's members, from the answers of each group protocol.

use std::collections::BTreeSet;

use bytes::Buf;
use kafka_protocol::messages::{
    consumer_group_describe_response as consumer, describe_groups_response as classic,
    share_group_describe_response as share,
};

use crate::TopicPartition;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupDescription {
    /// Whether the members' assignments are hidden, as they are while a classic group rebalances.
    pub rebalancing: bool,
    /// Empty if the group is idle or does not exist.
    pub members: Vec<GroupMember>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupMember {
    pub client_id: String,
    pub host: String,
    pub assignment: Vec<TopicPartition>,
    /// The topics that it asks for by name, whether or not they exist.
    pub subscription: BTreeSet<String>,
}

/// Consumer groups and share groups are described alike, in types that share no trait.
macro_rules! assigned_by_broker {
    ($group:expr) => {{
        let members = $group.members.iter().map(|member| {
            let assignment = member.assignment.topic_partitions.iter().flat_map(|topic| {
                let indexes = topic.partitions.iter();
                indexes.map(|index| TopicPartition::new(topic.topic_name.as_str(), index.cast_unsigned()))
            });
            GroupMember {
                client_id: member.client_id.to_string(),
                host: member.client_host.to_string(),
                assignment: assignment.collect(),
                subscription: member.subscribed_topic_names.iter().map(|topic| topic.to_string()).collect(),
            }
        });
        GroupDescription { rebalancing: false, members: members.collect() }
    }};
}

impl GroupDescription {
    /// A group that is known to be live, and no more. One nameless member stands for all.
    pub(super) fn opaque() -> Self {
        let unknown = "unknown".to_owned();
        let member = GroupMember { client_id: unknown.clone(), host: unknown, ..GroupMember::default() };
        Self { rebalancing: true, members: vec![member] }
    }

    pub(super) fn of_classic(group: &classic::DescribedGroup) -> Self {
        let members = group.members.iter().map(|member| GroupMember {
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            assignment: assignment(&member.member_assignment).unwrap_or_default(),
            subscription: subscription(&member.member_metadata).unwrap_or_default(),
        });
        Self { rebalancing: group.group_state.ends_with("Rebalance"), members: members.collect() }
    }

    pub(super) fn of_consumer(group: &consumer::DescribedGroup) -> Self {
        assigned_by_broker!(group)
    }

    pub(super) fn of_share(group: &share::DescribedGroup) -> Self {
        assigned_by_broker!(group)
    }
}

// Any client can write the bytes that the next two read, and the codec's own decoder would
// allocate whatever count they claim.

fn subscription(mut bytes: &[u8]) -> Option<BTreeSet<String>> {
    let _version = bytes.try_get_i16().ok()?;
    let mut topics = BTreeSet::new();
    for _ in 0..bytes.try_get_i32().ok()? {
        topics.insert(topic_name(&mut bytes)?);
    }
    Some(topics)
}

fn assignment(mut bytes: &[u8]) -> Option<Vec<TopicPartition>> {
    let _version = bytes.try_get_i16().ok()?;
    let mut partitions = Vec::new();
    for _ in 0..bytes.try_get_i32().ok()? {
        let topic = topic_name(&mut bytes)?;
        for _ in 0..bytes.try_get_i32().ok()? {
            partitions.push(TopicPartition::new(&topic, bytes.try_get_u32().ok()?));
        }
    }
    Some(partitions)
}

/// No topic's name is longer than 249 bytes.
fn topic_name(bytes: &mut &[u8]) -> Option<String> {
    let length = u8::try_from(bytes.try_get_u16().ok()?).ok()?;
    Some(String::from_utf8_lossy(bytes.split_off(..usize::from(length))?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_bytes_that_claim_more_than_they_hold_are_ignored() {
        assert_eq!(subscription(b"\0\x01\0\0\0\x01\0\x02ab-rest"), Some(["ab".to_owned()].into()));
        assert_eq!(subscription(b"\0\x01\x7f\xff\xff\xff\0\x02ab"), None);
        assert_eq!(subscription(b"\0\x01\0\0\0\x01\0\xf0ab"), None);
        assert_eq!(assignment(b"\0\x01\0\0\0\x01\0\x02ab\x7f\xff\xff\xff\0\0\0\x07"), None);
    }
}
