//! Writes a changelog anew from files that hold exactly the task's last commit.
//!
//! The task does not run meanwhile, and the files do not change, so a rewrite that is cut short starts over.
//! Each batch commits with a range that says how far the log can be trusted.

use std::ops::ControlFlow;

use weir_engine::{Logged, Store, StoreCodec};
use weir_plan::{
    TaskId, TopicId,
    range::{ChangelogRange, Repair, Tail},
};
use weir_supervisor::Failure;

use super::{
    changelogs::{ChangelogReader, ChangelogState, with_ranges},
    scan::scan,
    validation::LogBounds,
};
use crate::{
    changelog_writer::{ChangelogBatch, ChangelogWriter},
    clock::now_ms,
    crash::{self, Point},
    store::{Checkpoint, StateStore},
};

const PAGE_BYTES: usize = 512 << 10;

pub struct Rewrite<'a> {
    pub reader: &'a ChangelogReader,
    pub writer: &'a ChangelogWriter,
    pub task: &'a TaskId,
    pub topic_id: TopicId,
    pub codec: StoreCodec,
    pub files: &'a StateStore,
    pub extent: &'a LogBounds,
    pub logs: &'a ChangelogState,
    pub range: ChangelogRange,
    /// Only the head is lost. What is left is right, so copies that follow the log can go on doing so.
    pub is_tail_sound: bool,
}

/// Whether the files hold what the commit with this range left, no less and no more.
pub fn holds_exactly(files: &Checkpoint, partition: u32, topic: TopicId, range: &ChangelogRange) -> bool {
    let follows = if let Repair::Begun(earlier) = range.repair { earlier } else { topic.into() };
    let mark = files.partitions.get(&partition).filter(|mark| mark.edition == range.edition);
    mark.filter(|_| follows == files.topic_id.into()).is_some_and(|mark| match range.tail {
        Tail::Open => false,
        Tail::Closed => mark.offset >= range.end && mark.records_end <= Some(range.end),
        Tail::Record | Tail::Delete(_) => mark.records_end == Some(range.end),
    })
}

impl Rewrite<'_> {
    pub fn run(mut self) -> Result<(), Failure> {
        tracing::warn!(task = %self.task, "writing the changelog {} anew from the volume", self.extent.partition);
        self.files.flush()?;
        let head = self.extent.high_watermark;
        let mut written = ChangelogRange::new(None, head, Tail::Closed);
        if !self.is_tail_sound {
            self.range.repair = Repair::Begun(self.files.checkpoint().topic_id.into());
            self.delete_strays(&mut written)?;
        }
        let mut from = Some(Vec::new());
        while let Some(key) = from {
            let records;
            (records, from) = self.page_from(&key)?;
            self.write(records, &mut written)?;
        }
        if !self.is_tail_sound {
            (self.range.end, self.range.tail) = (written.end, written.tail);
            self.range.edition = self.range.edition.wrapping_add(1);
        }
        self.range = self.range.rewritten(head);
        self.write(Vec::new(), &mut written)?;
        self.reader.topology.process.metrics.changelog_rewrites.inc();
        tracing::warn!(task = %self.task, changelog = %self.extent.partition, "wrote the changelog anew");
        Ok(())
    }

    /// Some entries, and the key that the next ones begin at.
    fn page_from(&self, from: &[u8]) -> Result<(Vec<Logged>, Option<Vec<u8>>), Failure> {
        let (mut records, mut bytes, mut next) = (Vec::new(), 0, None);
        self.files.scan(from, None, &mut |key, row| {
            if bytes >= PAGE_BYTES {
                next = Some(key.to_vec());
                return ControlFlow::Break(());
            }
            bytes += size_of::<Logged>() + key.len() + row.len();
            records.extend(self.codec.logged(key, row));
            ControlFlow::Continue(())
        })?;
        Ok((records, next))
    }

    /// The log may have keys that the state does not, if it has lost their deletes.
    fn delete_strays(&mut self, written: &mut ChangelogRange) -> Result<(), Failure> {
        let LogBounds { partition, start, high_watermark, .. } = self.extent;
        scan(&self.reader.topology, &self.reader.settings, partition, *start..*high_watermark, |records| {
            let mut deletes = Vec::new();
            for record in records.iter().filter(|record| record.value().is_some()) {
                let Some(key) = record.key() else { continue };
                let entry = self.codec.entry_key(key).map(|key| self.files.get(&key)).transpose()?;
                if entry.is_some_and(|row| row.is_none()) {
                    deletes.push(Logged { key: key.to_vec(), value: None, timestamp: record.timestamp() });
                }
            }
            if deletes.is_empty() && !self.writer.is_dismissed() {
                Ok(())
            } else {
                self.write(deletes, written)
            }
        })
    }

    fn write(&mut self, records: Vec<Logged>, written: &mut ChangelogRange) -> Result<(), Failure> {
        let tail = Tail::written(records.iter().any(|record| record.value.is_none()), now_ms());
        let (range, is_tail_sound) = (self.range, self.is_tail_sound);
        let after =
            move |end: Option<i64>| range.after(end.filter(|_| is_tail_sound).map(|end| (end, tail)), None);
        let (offsets, mut ranges, topic_id) =
            (self.logs.committed.clone(), self.logs.ranges.clone(), self.topic_id);
        let offsets = Box::new(move |end| {
            ranges.set(topic_id, after(end));
            with_ranges(offsets, &ranges)
        });
        let (task, changelog) = (self.task.clone(), self.extent.partition.clone());
        let page =
            ChangelogBatch { task, changelog, records, headers: self.codec.changelog_headers(), offsets };
        let end = self.writer.write(page).ok_or(Failure::Recheck)?;
        crash::point(Point::RewriteCommitted);
        (self.range, *written) = (after(end), written.after(end.map(|end| (end, tail)), None));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::store::ChangelogPosition;

    /// The files follow topic 1, and the last commit ended at offset 10.
    #[rstest]
    #[case::those_of_the_last_commit(1, Tail::Record, 10, Some(10), true)]
    #[case::those_of_another_topic(2, Tail::Record, 10, Some(10), false)]
    #[case::those_that_lag(1, Tail::Record, 9, Some(9), false)]
    #[case::those_that_never_got_the_last_commit(1, Tail::Record, 12, Some(8), false)]
    #[case::those_that_took_later_records(1, Tail::Record, 12, Some(11), false)]
    #[case::those_that_were_taken_over(1, Tail::Closed, 10, Some(8), true)]
    #[case::those_that_lag_a_takeover(1, Tail::Closed, 9, Some(9), false)]
    #[case::those_that_no_commit_vouches_for(1, Tail::Open, 10, Some(10), false)]
    fn only_the_files_of_the_last_commit_may_be_written_out(
        #[case] topic: u128,
        #[case] tail: Tail,
        #[case] offset: i64,
        #[case] records_end: Option<i64>,
        #[case] may: bool,
    ) {
        let id = |number: u128| TopicId(uuid::Uuid::from_u128(number << 96));
        let (mut files, mut range) = (Checkpoint::new(id(1)), ChangelogRange::new(None, 10, tail));
        files.partitions.insert(0, ChangelogPosition { records_end, ..ChangelogPosition::at_end(offset, 0) });
        assert_eq!(holds_exactly(&files, 0, id(topic), &range), may);
        range.repair = Repair::Begun(id(topic).into());
        assert_eq!(holds_exactly(&files, 0, id(3), &range), may);
        range.edition += 1;
        assert!(!holds_exactly(&files, 0, id(3), &range));
    }
}
