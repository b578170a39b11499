//! Keeps a deleted app's offsets in its control topic, since those of an empty group expire.
//!
//! The copy fits the state only while nobody else has run under the app's id, as Kafka Streams does after a
//! hand-back. So it never replaces an offset that the group has, and is void once a changelog, or a sink that
//! the app made, has grown.

use std::collections::{BTreeMap, BTreeSet};

use weir_kafka::{Admin, CommittedOffset, OffsetSpec, TopicPartition, admin::all};
use weir_plan::{
    TopicRole,
    control::{ControlRecord, SavedOffset},
};

use super::{
    NotReady, bind,
    session::{Offsets, Session},
};

/// An entry with this partition, which no topic has, holds the sum of a changelog's or a sink's end offsets.
const WHOLE_CHANGELOG: u32 = u32::MAX;

/// No task may be granted. The group stays as it is.
pub fn save_offsets(session: &mut Session) -> Result<(), NotReady> {
    // No task runs while a copy stands, and the group may have expired or been deleted since it was made.
    if !session.state.saved_offsets.is_empty() {
        return Ok(());
    }
    // A fence returns once the pod's last transaction has its markers, after which the changelogs stand still.
    for ordinal in session.state.pods.keys() {
        session.fence(*ordinal)?;
    }
    let (admin, group) = (&session.admin, session.names().group());
    let known: Vec<_> = admin.group_offsets(&group)?.into_keys().collect();
    let offsets = admin.committed_offsets(&group, &known)?;
    if offsets.is_empty() {
        return Ok(());
    }
    let mut changelogs = Vec::new();
    if let Some(deployment) = &session.state.deployment {
        let plan = &deployment.plan;
        // Topologies stop and start one by one, so a sink that they share grows without any other application.
        let is_alone =
            plan.topologies.is_empty() && plan.subtopologies.iter().all(|part| part.id.topology.is_none());
        // Others may write a sink too, so it counts only where no changelog can tell.
        let has_changelog = plan.topics.iter().any(|planned| planned.role == TopicRole::Changelog);
        let planned = plan.topics.iter().filter(|planned| match planned.role {
            TopicRole::Changelog => true,
            TopicRole::Created => is_alone && !has_changelog && planned.topic.connection.is_none(),
            TopicRole::External | TopicRole::Repartition => false,
        });
        let names = planned.map(|planned| planned.topic.name.as_str());
        changelogs.extend(names.filter(|name| !bind::sources(plan).any(|source| source.topic == *name)));
    }
    let ends = summed_ends(admin, &existing_partitions(admin, &changelogs)?)?;
    session.commit(&[ControlRecord::SavedOffsets(to_save(offsets, ends))])
}

/// Gives the group the saved offsets that it has lost, and drops the copy. The group must be idle.
pub fn restore_offsets(session: &mut Session) -> Result<(), NotReady> {
    let (admin, saved) = (&session.admin, &session.state.saved_offsets);
    if saved.is_empty() {
        return Ok(());
    }
    let is_changelog =
        |topic: &str| saved.iter().any(|saved| saved.partition == WHOLE_CHANGELOG && saved.topic == topic);
    let topics: BTreeSet<_> = saved.iter().map(|saved| saved.topic.as_str()).collect();
    let (changelogs, inputs): (Vec<_>, Vec<_>) = topics.into_iter().partition(|topic| is_changelog(topic));
    let mut lost = existing_partitions(admin, &inputs)?;
    let kept = admin.committed_offsets(&session.names().group(), &lost)?;
    lost.retain(|partition| !kept.contains_key(partition));

    let ends = summed_ends(admin, &existing_partitions(admin, &changelogs)?)?;
    let offsets = to_restore(saved, &lost.into_iter().collect(), &ends);
    session.commit_with_offsets(&[ControlRecord::SavedOffsets(Vec::new())], &offsets)
}

fn existing_partitions(admin: &Admin, topics: &[&str]) -> Result<Vec<TopicPartition>, NotReady> {
    let mut partitions = Vec::new();
    for (name, topic) in all(admin.describe_topics(topics)?)? {
        let count = topic.map_or(0, |topic| topic.partition_count());
        partitions.extend(bind::partitions_of(&name, count));
    }
    Ok(partitions)
}

fn summed_ends(admin: &Admin, partitions: &[TopicPartition]) -> Result<BTreeMap<String, i64>, NotReady> {
    let mut sums = BTreeMap::<_, i64>::new();
    for (partition, end) in admin.list_offsets(partitions, OffsetSpec::HighWatermark)? {
        let sum = sums.entry(partition.topic).or_default();
        *sum = sum.saturating_add(end);
    }
    Ok(sums)
}

fn to_save(offsets: Offsets, changelog_ends: BTreeMap<String, i64>) -> Vec<SavedOffset> {
    let offsets = offsets.into_iter().map(|(at, CommittedOffset { offset, metadata })| SavedOffset {
        topic: at.topic,
        partition: at.partition,
        offset,
        metadata,
    });
    let ends = changelog_ends.into_iter().map(|(topic, offset)| SavedOffset {
        topic,
        partition: WHOLE_CHANGELOG,
        offset,
        metadata: String::new(),
    });
    offsets.chain(ends).collect()
}

/// Nothing if the state has moved on: the tasks then halt for their lost offsets, and count nothing twice.
fn to_restore(
    saved: &[SavedOffset],
    lost: &BTreeSet<TopicPartition>,
    changelog_ends: &BTreeMap<String, i64>,
) -> Offsets {
    let has_grown = |saved: &SavedOffset| {
        saved.partition == WHOLE_CHANGELOG && changelog_ends.get(&saved.topic) > Some(&saved.offset)
    };
    if saved.iter().any(has_grown) {
        return Offsets::new();
    }
    let offsets = saved.iter().map(|saved| {
        let offset = CommittedOffset { offset: saved.offset, metadata: saved.metadata.clone() };
        (TopicPartition::new(&saved.topic, saved.partition), offset)
    });
    offsets.filter(|(partition, _)| lost.contains(partition)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(partitions: &[u32]) -> Offsets {
        let offset = || CommittedOffset { offset: 7, metadata: "clock".to_owned() };
        partitions.iter().map(|partition| (TopicPartition::new("in", *partition), offset())).collect()
    }

    fn restored(lost: &[u32], changelog_end: i64) -> Offsets {
        let ends = |end| BTreeMap::from([("changelog".to_owned(), end)]);
        let saved = to_save(offsets(&[0, 1]), ends(10));
        to_restore(&saved, &offsets(lost).into_keys().collect(), &ends(changelog_end))
    }

    #[test]
    fn only_offsets_that_the_group_has_lost_come_back() {
        assert_eq!(restored(&[0, 1], 10), offsets(&[0, 1]));
        assert_eq!(restored(&[1], 10), offsets(&[1]));
    }

    #[test]
    fn none_comes_back_once_a_changelog_has_grown() {
        assert_eq!(restored(&[0, 1], 11), Offsets::new());
    }
}
