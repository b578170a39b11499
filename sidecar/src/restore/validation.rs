//! Whether a store's files can be caught up, must be thrown away, or are the last good copy.

use weir_kafka::TopicPartition;
use weir_plan::{
    range::{ChangelogRange, Repair, Tail},
    report::Reason,
};
use weir_supervisor::{Failure, StoreBinding, problem};

use crate::store::{ChangelogPosition, Checkpoint};

/// One partition of a changelog, as the broker has it now.
#[derive(Clone, Debug)]
pub struct LogBounds {
    pub partition: TopicPartition,
    pub start: i64,
    pub high_watermark: i64,
    /// What the task's last commit says that its state needs.
    pub needed: Option<ChangelogRange>,
    /// The store's name, if this is a table's own topic.
    pub table: Option<String>,
}

impl LogBounds {
    /// Fails unless a store can be made from the log alone.
    pub fn prove_whole(&self) -> Result<(), Failure> {
        self.prove_tail()?;
        match (self.lost_head(), &self.table) {
            (Some(head), Some(table)) => {
                Err(Failure::table_trimmed(table, &self.partition, head, self.start))
            }
            (Some(head), None) => Err(Failure::changelog_trimmed(&self.partition, head, self.start)),
            (None, _) => Ok(()),
        }
    }

    pub fn lost_head(&self) -> Option<i64> {
        self.needed.filter(|needed| needed.lacks_head(self.start))?.head
    }

    /// Whether a copy has all that the last commit wrote, whatever markers and aborted records follow.
    pub fn is_held_by(&self, mark: &ChangelogPosition) -> bool {
        self.needed.is_some_and(|needed| needed.tail != Tail::Open && mark.offset >= needed.end)
    }

    fn prove_tail(&self) -> Result<(), Failure> {
        match self.needed {
            Some(ChangelogRange { repair: Repair::Begun(_), .. }) => {
                Err(Failure::changelog_unwritten(&self.partition))
            }
            Some(needed) if self.high_watermark < needed.end => {
                Err(Failure::changelog_truncated(&self.partition, self.high_watermark, needed.end))
            }
            _ => Ok(()),
        }
    }
}

/// A running task's mark stops short of its last commit marker.
pub fn has_all_below(mark: &ChangelogPosition, offset: i64, store: &StoreBinding) -> bool {
    mark.offset + i64::from(store.is_logged) >= offset
}

/// The caller must prove the changelog whole before it acts on a rebuild, which would else destroy records that only
/// these files still have.
pub fn validate(
    store: &StoreBinding,
    files: &Checkpoint,
    extents: &[LogBounds],
    now_ms: i64,
) -> Result<(), Failure> {
    let rebuild = |reason, cause: String| {
        Err(Failure::Rebuild(problem(reason, format!("store {}: {cause}", store.name))))
    };
    if files.topic_id != store.topic_id {
        let cause = format!(
            "its files follow the foreign topic id {}, and the changelog is {}",
            files.topic_id, store.topic_id
        );
        return rebuild(Reason::ForeignStore, cause);
    }
    let marks = || extents.iter().map(|extent| (extent, files.partitions.get(&extent.partition.partition)));
    for (extent, mark) in marks() {
        match mark {
            Some(mark) if extent.needed.is_some_and(|needed| needed.edition != mark.edition) => {
                let cause = format!("its files are from before {} was written anew", extent.partition);
                return rebuild(Reason::ForeignStore, cause);
            }
            Some(ChangelogPosition { cut_at: Some(at), offset, .. }) => {
                let cause = format!("was cut back to offset {at}");
                return match extent.needed.map(|needed| needed.tail) {
                    Some(Tail::Open) => {
                        rebuild(Reason::ForeignStore, format!("{} {cause}", extent.partition))
                    }
                    _ => Err(Failure::changelog_differs(&extent.partition, &cause, *offset)),
                };
            }
            Some(mark) if extent.high_watermark < mark.seen_end => {
                return Err(Failure::changelog_truncated(
                    &extent.partition,
                    extent.high_watermark,
                    mark.seen_end,
                ));
            }
            Some(_) => extent.prove_tail()?,
            None => extent.prove_whole()?,
        }
    }
    for (extent @ LogBounds { partition, start, high_watermark, needed, .. }, mark) in marks() {
        let Some(mark) = mark else { continue };
        let has_last_commit = extent.is_held_by(mark);
        let misses_only_marker =
            has_all_below(mark, *start, store) && needed.is_none_or(|it| mark.offset >= it.end);
        if mark.offset < *start && !has_last_commit && !misses_only_marker {
            return rebuild(
                Reason::StoreTooOld,
                format!("its files end at offset {}, and {partition} starts at {start}", mark.offset),
            );
        }
        // Compaction may have removed deletes that this copy never saw, and their keys would come back.
        let age_ms = now_ms.saturating_sub(mark.current_at);
        let is_stale = store.max_staleness_ms.is_some_and(|limit| age_ms > limit);
        if is_stale && !has_last_commit && !has_all_below(mark, *high_watermark, store) {
            let cause = format!(
                "its files were last current {} s ago, over half of {partition}'s delete.retention.ms",
                age_ms / 1000
            );
            return rebuild(Reason::StoreTooOld, cause);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use weir_plan::TopicId;

    use super::*;

    const NOW: i64 = 10_000;

    fn mark(offset: i64, seen_end: i64, age_ms: i64) -> Option<ChangelogPosition> {
        Some(ChangelogPosition { seen_end, ..ChangelogPosition::at_end(offset, NOW - age_ms) })
    }

    /// The changelog holds offsets 10 to 100.
    fn verdict(topic: u128, mark: Option<ChangelogPosition>, needed: Option<ChangelogRange>) -> String {
        let (partition, id) = (TopicPartition::new("changelog", 3), |id| TopicId(uuid::Uuid::from_u128(id)));
        let store = StoreBinding {
            kind: weir_plan::StoreKind::KeyValue { ttl: None },
            name: "counts".into(),
            topic_id: id(1),
            changelog: vec![partition.clone()],
            ends_at_commit: false,
            is_logged: true,
            is_expired_by_broker: false,
            table_starts: None,
            max_staleness_ms: Some(500),
        };
        let mut files = Checkpoint::new(id(topic));
        files.partitions.extend(mark.map(|mark| (3, mark)));
        match validate(
            &store,
            &files,
            &[LogBounds { partition, start: 10, high_watermark: 100, needed, table: None }],
            NOW,
        ) {
            Ok(()) => "resume".to_owned(),
            Err(Failure::Rebuild(problem)) => format!("rebuild {}", problem.reason),
            Err(Failure::Halt(problem)) => format!("halt {}", problem.reason),
            Err(other) => panic!("{other:?}"),
        }
    }

    #[rstest]
    #[case::an_empty_store_is_restored(1, None, "resume")]
    #[case::a_recent_copy_is_caught_up(1, mark(10, 100, 500), "resume")]
    #[case::a_copy_of_another_topic_is_rebuilt(2, mark(500, 500, 0), "rebuild ForeignStore")]
    #[case::a_copy_below_the_start_is_rebuilt(1, mark(8, 8, 0), "rebuild StoreTooOld")]
    #[case::a_copy_that_lacks_only_a_deleted_marker_is_kept(1, mark(9, 9, 0), "resume")]
    #[case::a_copy_that_may_have_missed_deletes_is_rebuilt(1, mark(98, 98, 501), "rebuild StoreTooOld")]
    #[case::an_old_copy_that_missed_only_its_marker_is_kept(1, mark(99, 99, 9000), "resume")]
    #[case::a_copy_past_the_end_halts(1, mark(101, 101, 0), "halt ChangelogTruncated")]
    #[case::a_restore_whose_target_is_gone_halts_however_old(
        1,
        mark(5, 101, 9000),
        "halt ChangelogTruncated"
    )]
    fn files_are_trusted_only_on_proof(
        #[case] topic: u128,
        #[case] mark: Option<ChangelogPosition>,
        #[case] want: &str,
    ) {
        assert_eq!(verdict(topic, mark, None), want);
    }

    #[rstest]
    #[case::a_whole_log_is_restored(None, 10, 100, "resume")]
    #[case::a_lost_head_halts(None, 9, 100, "halt ChangelogTrimmed")]
    #[case::a_lost_head_that_held_nothing_is_no_loss(None, 4, 4, "resume")]
    #[case::a_lost_tail_halts(None, 10, 101, "halt ChangelogTruncated")]
    #[case::a_lost_tail_halts_a_copy_that_never_saw_it(mark(50, 50, 0), 10, 101, "halt ChangelogTruncated")]
    #[case::files_that_hold_the_lost_head_go_on(mark(50, 50, 0), 0, 100, "resume")]
    #[case::files_that_hold_all_of_an_emptied_log_go_on(mark(9, 9, 0), 0, 9, "resume")]
    #[case::a_copy_that_lacks_one_lost_record_is_not_trusted(mark(9, 9, 0), 0, 100, "rebuild StoreTooOld")]
    #[case::a_copy_that_may_have_missed_trimmed_deletes_is_rebuilt(
        mark(2, 2, 0),
        10,
        100,
        "rebuild StoreTooOld"
    )]
    #[case::an_old_copy_of_the_last_commit_goes_on(mark(5, 5, 9000), 0, 5, "resume")]
    fn the_log_must_have_what_the_last_commit_needs(
        #[case] mark: Option<ChangelogPosition>,
        #[case] head: i64,
        #[case] end: i64,
        #[case] want: &str,
    ) {
        assert_eq!(verdict(1, mark, Some(ChangelogRange::new(Some(head), end, Tail::Record))), want);
    }

    #[test]
    fn a_cut_that_the_files_have_noted_halts_until_a_reset_accepts_it() {
        let cut = Some(ChangelogPosition { cut_at: Some(50), ..ChangelogPosition::at_end(90, NOW) });
        let verdicts = [Tail::Closed, Tail::Open]
            .map(|tail| verdict(1, cut, Some(ChangelogRange::new(Some(10), 90, tail))));
        assert_eq!(verdicts, ["halt ChangelogDiffers", "rebuild ForeignStore"]);
    }

    #[test]
    fn no_copy_follows_a_changelog_through_a_rewrite() {
        let mut range = ChangelogRange::new(Some(10), 100, Tail::Record);
        range.edition = 1;
        assert_eq!(verdict(1, mark(200, 200, 0), Some(range)), "rebuild ForeignStore");
        (range.edition, range.repair) = (0, Repair::Begun(TopicId(uuid::Uuid::nil()).into()));
        assert_eq!(
            [None, mark(100, 100, 0)].map(|mark| verdict(1, mark, Some(range))),
            ["halt ChangelogLost"; 2]
        );
    }
}
