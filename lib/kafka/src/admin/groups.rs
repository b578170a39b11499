//! Consumer groups, of the classic, the consumer and the streams protocol.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest,
};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::coordinator::{CoordinatorType, on_group};
use super::{Admin, Each, GroupDescription, in_chunks, named, unanswered};
use crate::error::Result;
use crate::retry::Deadline;
use crate::wire::{Address, check, text};

/// A group that only commits offsets has no protocol.
const READING_PROTOCOLS: [&str; 3] = ["", "consumer", "streams"];
pub(super) const IDLE_STATES: [&str; 2] = ["Empty", "Dead"];

impl Admin {
    /// The consumer groups that this login may describe. Fails if any broker does not answer.
    pub fn list_groups(&self) -> Result<Vec<String>> {
        let groups = self.all_groups()?.into_iter();
        let readers = groups.filter(|group| READING_PROTOCOLS.contains(&group.protocol_type.as_str()));
        Ok(readers.map(|group| group.group_id.to_string()).collect())
    }

    pub(super) fn all_groups(&self) -> Result<Vec<ListedGroup>> {
        let mut groups = Vec::new();
        for broker in self.describe_cluster()?.brokers {
            let response = self.ask_broker(&broker, 4, &ListGroupsRequest::default())?;
            check(response.error_code, None).map_err(|error| error.context("listing groups"))?;
            groups.extend(response.groups);
        }
        Ok(groups)
    }

    pub fn describe_groups(&self, groups: &[impl AsRef<str>]) -> Result<Each<String, GroupDescription>> {
        in_chunks(named(groups), |chunk| {
            let deadline = Deadline::after(self.timeout);
            deadline.retry(|| {
                let (mut answers, mut by_coordinator) = (Each::new(), BTreeMap::<_, Vec<_>>::new());
                let names = chunk.iter().map(|(name, ())| name.as_str());
                for (name, coordinator) in self.coordinators(CoordinatorType::Group, names, &deadline)? {
                    match coordinator {
                        Ok(address) => by_coordinator.entry(address).or_default().push(GroupId(text(&name))),
                        Err(error) => {
                            answers.insert(name, Err(error));
                        }
                    }
                }
                for (coordinator, groups) in by_coordinator {
                    answers.extend(self.describe_at(&coordinator, groups, &deadline)?);
                }
                let answers = answers.into_iter().map(|(name, answer)| match answer {
                    Err(error) if error.is_transient() => {
                        Err(error.context(format_args!("describing group {name}")))
                    }
                    answer => Ok((name.clone(), answer.map_err(|error| on_group(error, "Describe", &name)))),
                });
                answers.collect()
            })
        })
    }

    /// What the members of each group subscribe to.
    pub fn group_subscriptions(&self, groups: &[impl AsRef<str>]) -> Result<Each<String, BTreeSet<String>>> {
        let topics = |group: GroupDescription| {
            group.members.into_iter().flat_map(|member| member.subscription).collect()
        };
        Ok(self.describe_groups(groups)?.into_iter().map(|(name, group)| (name, group.map(topics))).collect())
    }

    /// Deletes a group that has no members, with its offsets. One that is gone already counts as deleted.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        self.check_cluster()?;
        let request = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(group))]);
        let deadline = Deadline::after(self.timeout);
        let outcome = deadline.retry(|| {
            let coordinator = self.coordinator(CoordinatorType::Group, group, &deadline)?;
            let response = self.wire.call(&coordinator, 2, &request, &deadline)?;
            check(response.results.first().ok_or_else(unanswered)?.error_code, None)
        });
        match outcome {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome.map_err(|error| on_group(error, "Delete", group)),
        }
    }

    /// The classic request calls a group of any newer protocol dead, so those get a second look.
    fn describe_at(
        &self,
        coordinator: &Address,
        groups: Vec<GroupId>,
        deadline: &Deadline,
    ) -> Result<Each<String, GroupDescription>> {
        let (mut answers, mut dead) = (Each::new(), Vec::new());
        for group in self
            .wire
            .call(coordinator, 5, &DescribeGroupsRequest::default().with_groups(groups), deadline)?
            .groups
        {
            let answer = check(group.error_code, None).map(|()| GroupDescription::of_classic(&group));
            answers.insert(group.group_id.to_string(), answer);
            if group.group_state.as_str() == "Dead" {
                dead.push(group.group_id);
            }
        }
        if dead.is_empty() {
            return Ok(answers);
        }
        let listed = self.wire.call(coordinator, 4, &ListGroupsRequest::default(), deadline)?;
        check(listed.error_code, None)?;
        let live =
            listed.groups.into_iter().filter(|group| !IDLE_STATES.contains(&group.group_state.as_str()));
        let live: Vec<_> = live.map(|group| group.group_id).filter(|group| dead.contains(group)).collect();
        if live.is_empty() {
            return Ok(answers);
        }
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(live);
        for group in self.wire.call(coordinator, 0, &request, deadline)?.groups {
            let answer = match check(group.error_code, None) {
                Ok(()) => Ok(GroupDescription::of_consumer(&group)),
                // It is a streams group, or it reads a topic that this login may not see.
                Err(error)
                    if matches!(
                        error.code(),
                        Some(Code::GroupIdNotFound | Code::TopicAuthorizationFailed)
                    ) =>
                {
                    Ok(GroupDescription::opaque())
                }
                Err(error) => Err(error),
            };
            answers.insert(group.group_id.to_string(), answer);
        }
        Ok(answers)
    }
}
