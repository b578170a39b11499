//! Which offsets of its changelog a store's state needs. Each commit says so in its offsets' metadata.
//!
//! Invariant: every entry that has not expired by the committed stream time has its last record in `head..end`.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::{StorePlan, TopicId, metadata::Metadata};

/// Begins the name that holds a task's ranges. Its number is the offset that they were committed with.
const PREFIX: &str = "weir:ranges:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangelogRange {
    /// Unknown while the broker's clock still deletes from the topic.
    pub head: Option<i64>,
    pub end: i64,
    pub tail: Tail,
    /// Rises when a rewrite replaces records, so that older copies no longer follow this log.
    pub edition: u16,
    pub repair: Repair,
    next_head: Option<NextHead>,
}

/// What a reader must find around the range's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tail {
    /// Another program may have written more.
    Open,
    /// No committed record lies at or past the end.
    Closed,
    /// As `Closed`, and a committed record lies just below it.
    Record,
    /// As `Record`, but compaction may take that one in time. It was written at this epoch second.
    Delete(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Repair {
    None,
    /// A reset allows a rewrite, if the log turns out not to be whole.
    Allowed,
    /// The log counts for nothing until it is rewritten. The range describes the files, which follow this topic.
    Begun(TopicTag),
}

/// Enough of a topic's id to tell it from one that was made anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TopicTag([u8; 4]);

impl From<TopicId> for TopicTag {
    fn from(topic: TopicId) -> Self {
        Self(topic.0.as_fields().0.to_be_bytes())
    }
}

/// The head moves to `offset` once the entries up to `extent` have expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct NextHead {
    offset: i64,
    extent: i64,
}

/// Of a store whose keys begin with a time, by which they expire.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    pub expired_below: i64,
    /// No key begins with a later time.
    pub extent: i64,
}

impl Tail {
    pub fn written(has_deletes: bool, now_ms: i64) -> Self {
        if has_deletes { Self::Delete(u32::try_from(now_ms / 1000).unwrap_or(0)) } else { Self::Record }
    }
}

impl ChangelogRange {
    pub fn new(head: Option<i64>, end: i64, tail: Tail) -> Self {
        Self { head, end, tail, edition: 0, repair: Repair::None, next_head: None }
    }

    /// The range of a task that starts on this log. What no commit has settled is as the log has it now.
    #[must_use]
    pub fn resumed(mut self, head: Option<i64>, high_watermark: i64) -> Self {
        if self.tail == Tail::Open {
            (self.end, self.tail) = (high_watermark, Tail::Closed);
        }
        Self { head: self.head.or(head), repair: Repair::None, ..self }
    }

    /// The range after a batch, with the end of its changelog records if it had any.
    #[must_use]
    pub fn after(mut self, written: Option<(i64, Tail)>, lifetimes: Option<Lifetimes>) -> Self {
        (self.end, self.tail) = written.unwrap_or((self.end, self.tail));
        let (Some(life), Some(_)) = (lifetimes, self.head) else { return self };
        if let Some(next) = self.next_head.take_if(|next| next.extent < life.expired_below) {
            self.head = self.head.max(Some(next.offset));
        }
        if self.head < Some(self.end) {
            self.next_head.get_or_insert(NextHead { offset: self.end, extent: life.extent });
        }
        self
    }

    /// The range once every entry has been written again, from `head` on.
    #[must_use]
    pub fn rewritten(self, head: i64) -> Self {
        Self { head: self.head.and(Some(head)), repair: Repair::None, next_head: None, ..self }
    }

    /// Whether a log that begins at `start` has lost records that the state needs.
    pub fn lacks_head(&self, start: i64) -> bool {
        self.head.is_some_and(|head| head < start.min(self.end))
    }
}

/// Those of one task. They go by the topic's id, so that they say nothing of a changelog that was made anew.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(pub BTreeMap<TopicTag, ChangelogRange>);

impl Ranges {
    /// What the offsets of a task's inputs say, each with its metadata.
    pub fn committed<'a>(inputs: impl Iterator<Item = (i64, &'a str)>) -> Self {
        let (mut all, mut is_foreign) = (Vec::new(), false);
        for (offset, metadata) in inputs {
            for (name, committed_with) in Metadata::parse(metadata).numbers {
                let Some(ranges) = name.strip_prefix(PREFIX).and_then(decode) else { continue };
                // Kafka Streams carries along the names that it does not know.
                is_foreign |= committed_with != offset;
                all.extend(ranges);
            }
        }
        // An input that was away for a while has older ranges than the others. Of two alike, the later counts.
        all.sort_by_key(|(_, range)| (range.edition, range.end, range.head));
        for (_, range) in all.iter_mut().filter(|_| is_foreign) {
            (range.head, range.next_head, range.tail) = (None, None, Tail::Open);
        }
        Self(all.into_iter().collect())
    }

    pub fn get(&self, topic: TopicId) -> Option<ChangelogRange> {
        self.0.get(&topic.into()).copied()
    }

    pub fn set(&mut self, topic: TopicId, range: ChangelogRange) {
        self.0.insert(topic.into(), range);
    }

    /// The metadata to commit with `offset`: `metadata`, with these ranges in place of any others.
    pub fn written_into(&self, offset: i64, metadata: &str) -> String {
        let mut metadata = Metadata::parse(metadata);
        metadata.numbers.retain(|name, _| !name.starts_with(PREFIX));
        if let Some(bytes) = postcard::to_allocvec(&self.0).ok().filter(|_| !self.0.is_empty()) {
            metadata.numbers.insert(format!("{PREFIX}{}", STANDARD_NO_PAD.encode(bytes)), offset);
        }
        metadata.into_text()
    }

    /// The most that the ranges of these stores take in the metadata, at offsets below 2^48.
    pub fn room<'a>(stores: impl IntoIterator<Item = &'a StorePlan>) -> usize {
        let logged = stores.into_iter().filter(|store| !store.changelog_is_source);
        let bytes: usize = logged.map(|store| if store.kind.retention().is_some() { 51 } else { 34 }).sum();
        if bytes == 0 { 0 } else { Metadata::size(PREFIX) + (bytes + 2).div_ceil(3) * 4 }
    }
}

fn decode(text: &str) -> Option<BTreeMap<TopicTag, ChangelogRange>> {
    postcard::from_bytes(&STANDARD_NO_PAD.decode(text).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(number: u32) -> TopicId {
        TopicId(uuid::Uuid::from_u128(u128::from(number) << 96))
    }

    fn one(range: ChangelogRange) -> Ranges {
        Ranges([(topic(1).into(), range)].into())
    }

    #[test]
    fn ranges_have_fixed_bytes() {
        let ranges = one(ChangelogRange::new(Some(3), 7, Tail::Record));
        let name = "weir:ranges:AQAAAAEBBg4CAAAA".to_owned();
        assert_eq!(Metadata::parse(&ranges.written_into(5, "")).numbers, [(name, 5)].into());
    }

    #[test]
    fn the_newest_range_of_a_topic_counts() {
        let [old, new] = [7, 9].map(|end| one(ChangelogRange::new(Some(3), end, Tail::Record)));
        let (old_text, new_text) = (old.written_into(1, ""), new.written_into(2, &old.written_into(1, "")));
        let read = Ranges::committed([(2, &*new_text), (1, &*old_text), (0, "")].into_iter());
        assert_eq!((read.get(topic(1)), read.get(topic(2))), (new.get(topic(1)), None));
    }

    #[test]
    fn after_another_programs_commit_only_the_least_end_is_known() {
        let text = one(ChangelogRange::new(Some(3), 7, Tail::Record)).written_into(5, "");
        assert_eq!(
            Ranges::committed([(6, &*text)].into_iter()),
            one(ChangelogRange::new(None, 7, Tail::Open))
        );
    }

    #[test]
    fn the_largest_ranges_fit_their_room() {
        let count = |window: &str| {
            let steps = format!("[{{count: {{store: s{window}}}}}]");
            let spec = format!("pipelines: [{{name: p, from: {{topic: a}}, steps: {steps}}}]");
            let plan = crate::compile(&serde_saphyr::from_str(&spec).unwrap(), "app", None).unwrap();
            plan.subtopologies[0].stores[0].clone()
        };
        let offset = (1 << 48) - 1;
        let next_head = NextHead { offset, extent: 1 << 62 };
        for (store, next_head) in
            [(count(""), None), (count(", window: {tumbling: {size: 1m}, grace: 0s}"), Some(next_head))]
        {
            let range = ChangelogRange {
                edition: u16::MAX,
                repair: Repair::Begun(topic(0).into()),
                next_head,
                ..ChangelogRange::new(Some(offset), offset, Tail::Delete(u32::MAX))
            };
            let ranges = Ranges((0..40).map(|number| (topic(number).into(), range)).collect());
            let used: usize =
                Metadata::parse(&ranges.written_into(0, "")).numbers.keys().map(Metadata::size).sum();
            let room = Ranges::room(std::iter::repeat_n(&store, 40));
            assert!((room - 4..=room).contains(&used), "{used} of {room}");
        }
    }
}
