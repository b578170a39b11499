//! Checks that a changelog's committed records end where the task's committed offsets say.
//!
//! They do not after a transaction that Kafka committed only in part, after a cut in a log that has grown
//! again, and after another program has written there. Only an owner can tell: nobody else is writing.

use weir_kafka::TopicPartition;
use weir_plan::range::{ChangelogRange, Tail};
use weir_supervisor::Failure;

use super::validation::LogBounds;

#[derive(Debug)]
pub struct TailCheck {
    partition: TopicPartition,
    /// All below this has been checked.
    position: i64,
    /// A committed record that has to come.
    awaited: Option<i64>,
    end: i64,
    high_watermark: i64,
}

impl TailCheck {
    /// `max_staleness_ms` is for how long a delete is sure to be readable.
    pub fn new(extent: &LogBounds, max_staleness_ms: Option<i64>, now_ms: i64) -> Option<Self> {
        let ChangelogRange { end, tail, .. } = extent.needed?;
        let has_record = match tail {
            Tail::Open => return None,
            Tail::Closed => false,
            Tail::Record => true,
            Tail::Delete(second) => {
                max_staleness_ms.is_none_or(|life| now_ms - i64::from(second) * 1000 < life)
            }
        };
        let awaited = (has_record && extent.start < end).then_some(end - 1);
        let (partition, position) = (extent.partition.clone(), awaited.unwrap_or(end).max(extent.start));
        Some(Self { partition, position, awaited, end, high_watermark: extent.high_watermark })
    }

    /// The offset to read from, until it is done.
    pub fn wanted(&self) -> Option<i64> {
        Some(self.position).filter(|position| *position < self.high_watermark)
    }

    /// Takes the offset of each committed record, in order.
    pub fn see(&mut self, offset: i64) -> Result<(), Failure> {
        self.awaited.take_if(|awaited| *awaited == offset);
        self.pass(offset + 1)?;
        if (self.end..self.high_watermark).contains(&offset) {
            let cause = format!("has a committed record at offset {offset}");
            return Err(Failure::changelog_differs(&self.partition, &cause, self.end));
        }
        Ok(())
    }

    /// Every committed record below `position` has been seen.
    pub fn pass(&mut self, position: i64) -> Result<(), Failure> {
        self.position = self.position.max(position);
        match self.awaited.filter(|awaited| *awaited < position) {
            Some(offset) => {
                let cause = format!("has no committed record at offset {offset}");
                Err(Failure::changelog_differs(&self.partition, &cause, self.end))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// The last commit ended at offset 10 of a log that reaches 15. It is second 100, and deletes last for 5 s.
    #[rstest]
    #[case::the_last_record_is_there(Tail::Record, 0, &[8, 9], true)]
    #[case::a_later_owner_writes_on(Tail::Record, 0, &[9, 15], true)]
    #[case::the_last_record_is_missing(Tail::Record, 0, &[8], false)]
    #[case::the_last_record_is_missing_behind_a_later_one(Tail::Record, 0, &[8, 15], false)]
    #[case::the_last_record_was_trimmed(Tail::Record, 10, &[], true)]
    #[case::a_record_follows_the_last(Tail::Record, 0, &[9, 10], false)]
    #[case::a_record_follows_a_takeover(Tail::Closed, 0, &[14], false)]
    #[case::a_takeover_ended_in_a_marker(Tail::Closed, 0, &[8], true)]
    #[case::a_recent_delete_is_missing(Tail::Delete(96), 0, &[], false)]
    #[case::an_old_delete_was_compacted(Tail::Delete(94), 0, &[], true)]
    #[case::another_program_has_committed(Tail::Open, 0, &[12], true)]
    fn a_log_must_end_as_its_last_commit_did(
        #[case] tail: Tail,
        #[case] start: i64,
        #[case] records: &[i64],
        #[case] agrees: bool,
    ) {
        let (partition, needed) = (TopicPartition::new("log", 0), Some(ChangelogRange::new(None, 10, tail)));
        let extent = LogBounds { partition, start, high_watermark: 15, needed, table: None };
        let outcome = TailCheck::new(&extent, Some(5_000), 100_000).map_or(Ok(()), |mut tail_check| {
            let from = tail_check.wanted().unwrap();
            records
                .iter()
                .filter(|offset| **offset >= from)
                .try_for_each(|offset| tail_check.see(*offset))?;
            tail_check.pass(15).inspect(|()| assert_eq!(tail_check.wanted(), None))
        });
        assert_eq!(outcome.is_ok(), agrees, "{outcome:?}");
    }
}
