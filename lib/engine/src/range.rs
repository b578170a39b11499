//! Which offsets of its changelog a store's state needs. Each commit says so in its offsets' metadata.
//!
//! Invariant: every entry that has not expired by the committed stream time has its last record in `head..end`.

use weir_plan::TopicId;

use crate::StoreChanges;
use crate::metadata::Metadata;
use crate::task::is_from_kafka_streams;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangelogRange {
    /// Unknown while the broker's clock still deletes from the topic.
    pub head: Option<i64>,
    pub end: i64,
    next_head: Option<NextHead>,
}

/// The head moves to `offset` once the entries up to `extent` have expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct NextHead {
    offset: i64,
    extent: i64,
}

/// By the topic's id, so that they say nothing of a changelog that was made anew.
fn names(topic: TopicId) -> [String; 4] {
    let id = topic.0.as_fields().0;
    ['H', 'E', 'N', 'X'].map(|letter| format!("{letter}:{id:08x}"))
}

impl ChangelogRange {
    pub fn new(head: Option<i64>, end: i64) -> Self {
        Self { head, end, next_head: None }
    }

    /// What the offsets of a task's inputs say. `expires` is for a store that stream time expires.
    pub fn committed<'a>(
        topic: TopicId,
        expires: bool,
        metadata: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let (inputs, names): (Vec<_>, _) = (metadata.map(Metadata::parse).collect(), names(topic));
        let read = |input: &Metadata| {
            let [head, end, offset, extent] = names.each_ref().map(|name| input.numbers.get(name).copied());
            let next_head = offset.zip(extent).map(|(offset, extent)| NextHead { offset, extent });
            Some(Self { head, end: end?, next_head })
        };
        // An input that was away for a while has older numbers than the others.
        let range = inputs.iter().filter_map(read).max_by_key(|range| (range.end, range.head))?;
        // Under Kafka Streams it is for the broker to expire such a changelog.
        Some(if expires && is_from_kafka_streams(&inputs) { Self::new(None, range.end) } else { range })
    }

    /// Adds each range for which the metadata has room.
    pub fn add_to(metadata: &str, ranges: impl Iterator<Item = (TopicId, Self)>) -> String {
        let mut metadata = Metadata::parse(metadata);
        for (topic, Self { head, end, next_head: next }) in ranges {
            let numbers = [head, Some(end), next.map(|it| it.offset), next.map(|it| it.extent)];
            let named = names(topic).into_iter().zip(numbers);
            metadata.add_if_room(named.filter_map(|(name, number)| Some((name, number?))).collect());
        }
        metadata.into_text()
    }

    /// The range after a batch, whose changelog records ended at `end` if it had any.
    #[must_use]
    pub fn after(mut self, changes: &StoreChanges, end: Option<i64>) -> Self {
        self.end = end.unwrap_or(self.end);
        let (Some(life), Some(_)) = (changes.lifetimes, self.head) else { return self };
        if let Some(next) = self.next_head.take_if(|next| next.extent < life.expired_below) {
            self.head = self.head.max(Some(next.offset));
        }
        if self.head < Some(self.end) {
            self.next_head.get_or_insert(NextHead { offset: self.end, extent: life.extent });
        }
        self
    }

    /// Whether a log that begins at `start` has lost records that the state needs.
    pub fn lacks_head(&self, start: i64) -> bool {
        self.head.is_some_and(|head| head < start.min(self.end))
    }
}
