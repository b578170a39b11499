//! Consumer groups.

use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode as Code;
use sys::rd_kafka_consumer_group_state_t as State;

use super::client::Operation;
use super::ffi::{self, Owned};
use super::{Admin, Each, in_chunks, named, unanswered};
use crate::error::{KafkaError, Result};
use crate::partition::TopicPartition;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupDescription {
    /// The assignor that the members agreed on: `stream` in a classic Kafka Streams group.
    pub assignor: String,
    /// While it is, Kafka shows the members of a classic group without their assignments.
    pub rebalancing: bool,
    /// Empty if the group is idle or does not exist.
    pub members: Vec<GroupMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMember {
    pub client_id: String,
    pub host: String,
    pub assignment: Vec<TopicPartition>,
}

impl Admin {
    /// The consumer groups that this login may describe. Fails if any broker does not answer.
    pub fn list_groups(&self) -> Result<Vec<String>> {
        let event =
            self.client.call(Operation::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS, self.timeout, |request| {
                // SAFETY: the request's arguments are live.
                unsafe { sys::rd_kafka_ListConsumerGroups(request.client, request.options, request.queue) };
                Ok(())
            })?;
        // SAFETY: the event is this operation's result, and owns all that is read here.
        unsafe {
            let result = sys::rd_kafka_event_ListConsumerGroups_result(event.ptr());
            for error in ffi::children(sys::rd_kafka_ListConsumerGroups_result_errors, result) {
                ffi::check_borrowed(error).map_err(|error| error.context("listing groups"))?;
            }
            let groups = ffi::children(sys::rd_kafka_ListConsumerGroups_result_valid, result);
            Ok(groups.map(|group| ffi::text(sys::rd_kafka_ConsumerGroupListing_group_id(group))).collect())
        }
    }

    pub fn describe_groups(&self, groups: &[impl AsRef<str>]) -> Result<Each<String, GroupDescription>> {
        in_chunks(named(groups), |chunk| {
            let names = chunk.iter().map(|(name, ())| ffi::c_string(name)).collect::<Result<Vec<_>>>()?;
            let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
            let event = self.client.call(operation, self.timeout, |request| {
                let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
                // SAFETY: the arguments are live, and librdkafka copies them.
                unsafe {
                    sys::rd_kafka_DescribeConsumerGroups(
                        request.client,
                        names.as_mut_ptr(),
                        names.len(),
                        request.options,
                        request.queue,
                    );
                }
                Ok(())
            })?;
            // SAFETY: the event is this operation's result, and owns all that is read here.
            unsafe {
                let result = sys::rd_kafka_event_DescribeConsumerGroups_result(event.ptr());
                let groups = ffi::children(sys::rd_kafka_DescribeConsumerGroups_result_groups, result);
                Ok(groups.map(|group| read_group(group)).collect())
            }
        })
    }

    /// Deletes a group that has no members, with its offsets. One that is gone already counts as deleted.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        self.check_cluster()?;
        let name = ffi::c_string(group)?;
        let event = self.client.call(Operation::RD_KAFKA_ADMIN_OP_DELETEGROUPS, self.timeout, |request| {
            // SAFETY: the arguments are live, and librdkafka copies them; the new object is ours.
            unsafe {
                let group = Owned::new(
                    sys::rd_kafka_DeleteGroup_new(name.as_ptr()),
                    sys::rd_kafka_DeleteGroup_destroy,
                );
                let group = group.ok_or_else(|| ffi::rejected("the group"))?;
                sys::rd_kafka_DeleteGroups(
                    request.client,
                    &mut group.ptr(),
                    1,
                    request.options,
                    request.queue,
                );
            }
            Ok(())
        })?;
        // SAFETY: the event is this operation's result, and owns all that is read here.
        let outcome = unsafe {
            let result = sys::rd_kafka_event_DeleteGroups_result(event.ptr());
            let answer = ffi::children(sys::rd_kafka_DeleteGroups_result_groups, result).next();
            ffi::check_borrowed(sys::rd_kafka_group_result_error(answer.ok_or_else(unanswered)?))
        };
        match outcome {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome.map_err(|error| on_group(error, "Delete", group)),
        }
    }
}

pub(crate) fn on_group(error: KafkaError, operation: &str, group: &str) -> KafkaError {
    match error.code() {
        Some(Code::GroupAuthorizationFailed) => error.needing(format_args!("{operation} on group {group}")),
        _ => error.needing("Describe on the topic"),
    }
}

/// # Safety
/// `group` is live.
unsafe fn read_group(
    group: *const sys::rd_kafka_ConsumerGroupDescription_t,
) -> (String, Result<GroupDescription>) {
    // SAFETY: the caller's promise. Everything that is read belongs to the description.
    unsafe {
        let name = ffi::text(sys::rd_kafka_ConsumerGroupDescription_group_id(group));
        match ffi::check_borrowed(sys::rd_kafka_ConsumerGroupDescription_error(group)) {
            Ok(()) => {}
            Err(error) if error.is_not_found() => return (name, Ok(GroupDescription::default())),
            Err(error) => return (name.clone(), Err(on_group(error, "Describe", &name))),
        }
        let members = (0..sys::rd_kafka_ConsumerGroupDescription_member_count(group)).map(|index| {
            let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
            let assignment =
                sys::rd_kafka_MemberAssignment_partitions(sys::rd_kafka_MemberDescription_assignment(member));
            GroupMember {
                client_id: ffi::text(sys::rd_kafka_MemberDescription_client_id(member)),
                host: ffi::text(sys::rd_kafka_MemberDescription_host(member)),
                assignment: ffi::partition_entries(assignment)
                    .into_iter()
                    .map(|entry| entry.partition)
                    .collect(),
            }
        });
        let assignor = ffi::text(sys::rd_kafka_ConsumerGroupDescription_partition_assignor(group));
        let rebalancing = matches!(
            sys::rd_kafka_ConsumerGroupDescription_state(group),
            State::RD_KAFKA_CONSUMER_GROUP_STATE_PREPARING_REBALANCE
                | State::RD_KAFKA_CONSUMER_GROUP_STATE_COMPLETING_REBALANCE
        );
        (name, Ok(GroupDescription { assignor, rebalancing, members: members.collect() }))
    }
}
