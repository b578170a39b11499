//! What Kafka shows of the topics that a plan's tasks read.

use std::collections::BTreeMap;

use crate::metadata::Metadata;
use crate::{SubTopology, answer};

/// One partition. Its end must have been read after every offset, so that it covers all that those had caused.
#[derive(Clone, Debug, Default)]
pub struct PartitionOffsets {
    /// The committed one.
    pub offset: i64,
    pub end: i64,
    numbers: BTreeMap<String, i64>,
}

impl PartitionOffsets {
    pub fn new(offset: i64, metadata: &str, end: i64) -> Self {
        Self { offset, end, numbers: Metadata::parse(metadata).numbers }
    }
}

/// By topic and partition.
#[derive(Clone, Debug, Default)]
pub struct OffsetSnapshot(pub BTreeMap<String, Vec<PartitionOffsets>>);

impl OffsetSnapshot {
    pub(super) fn partitions(&self, topic: &str) -> &[PartitionOffsets] {
        self.0.get(topic).map_or(&[], Vec::as_slice)
    }

    pub(super) fn ends(&self, topic: &str) -> Vec<i64> {
        self.partitions(topic).iter().map(|seen| seen.end).collect()
    }

    pub(super) fn lag(&self, topic: &str) -> u64 {
        self.unread(topic, &self.ends(topic))
    }

    /// How many offsets are still to be read below `until`.
    pub(super) fn unread(&self, topic: &str, until: &[i64]) -> u64 {
        let left = |(seen, until): (&PartitionOffsets, &i64)| {
            u64::try_from(until.saturating_sub(seen.offset)).unwrap_or(0)
        };
        self.partitions(topic).iter().zip(until).map(left).sum()
    }

    /// What each task of a sub-topology has committed under this name. It commits the same with all its inputs, so
    /// one that lacks it has not been committed since.
    pub(super) fn answers(&self, part: &SubTopology, name: &str) -> Vec<Option<i64>> {
        let inputs = || part.sources.iter().map(|source| self.partitions(&source.topic));
        let tasks =
            if part.orders.merge_until.is_some() { 1 } else { inputs().map(<[_]>::len).max().unwrap_or(1) };
        let of_task = |task: usize| {
            inputs()
                .filter_map(|input| input.get(task))
                .map(|seen| seen.numbers.get(name).copied())
                .min()
                .flatten()
        };
        (0..tasks.max(1)).map(of_task).collect()
    }

    /// How many of its tasks have yet to say that they keep their hold.
    pub(super) fn tasks_not_held(&self, part: &SubTopology) -> usize {
        let number = part.orders.hold.as_ref().map(|hold| hold.number.cast_signed());
        self.answers(part, answer::HELD)
            .into_iter()
            .filter(|answer| number.is_none() || *answer != number)
            .count()
    }

    /// How many of its tasks have done fewer scans than this.
    pub(super) fn tasks_short_of(&self, part: &SubTopology, number: u64, scans: usize) -> usize {
        let done =
            |answer: &Option<i64>| answer.and_then(|answer| answer::scans_done(number, answer)).unwrap_or(0);
        self.answers(part, answer::SCANNED).iter().filter(|answer| done(answer) < scans).count()
    }
}
