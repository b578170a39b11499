//! How many records a topic or a store has at most, by Kafka's offsets. No I/O.
//!
//! Commit markers take offsets too, and a changelog has one for each update of a row.

use std::collections::BTreeMap;

use weir_plan::StartAt;

use crate::cluster::Offsets;

/// By topic and partition, with the committed offsets of one topology's group. A topic that it lacks has no figure.
#[derive(Debug, Default)]
pub struct KafkaOffsets(pub BTreeMap<String, Vec<Offsets>>);

impl KafkaOffsets {
    pub fn partitions(&self, topic: &str) -> Option<&[Offsets]> {
        self.0.get(topic).map(Vec::as_slice)
    }

    pub fn held(&self, topic: &str) -> Option<u64> {
        self.sum(topic, |at| span(at.start, at.end))
    }

    pub fn unread(&self, topic: &str) -> Option<u64> {
        self.sum(topic, |at| span(at.committed.unwrap_or(0).max(at.start), at.end))
    }

    /// Those that the topic still holds.
    pub fn read(&self, topic: &str) -> Option<u64> {
        self.sum(topic, |at| span(at.start, at.committed.unwrap_or(0)))
    }

    fn sum(&self, topic: &str, of_partition: impl Fn(&Offsets) -> u64) -> Option<u64> {
        Some(self.partitions(topic)?.iter().map(of_partition).fold(0, u64::saturating_add))
    }
}

pub fn offset_at(offsets: &Offsets, start: &StartAt) -> Option<i64> {
    match start {
        StartAt::Earliest => Some(offsets.start),
        StartAt::Latest => Some(offsets.end),
        StartAt::Time(time) => offsets.times.get(time).copied(),
    }
}

pub fn span(from: i64, to: i64) -> u64 {
    u64::try_from(to.saturating_sub(from)).unwrap_or(0)
}
