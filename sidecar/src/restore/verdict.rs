//! Whether a store's files can be caught up, must be thrown away, or are the last good copy.

use weir_kafka::TopicPartition;
use weir_plan::report::reason;

use crate::{
    blueprint::StoreBlueprint,
    failure::{Failure, problem},
    store::Checkpoint,
};

/// One partition of a changelog, as the broker has it now.
#[derive(Clone, Debug)]
pub struct Extent {
    pub partition: TopicPartition,
    pub start: i64,
    pub high_watermark: i64,
}

/// A halt goes before any rebuild that the same changelog calls for: a rebuild would destroy records
/// that only these files still have.
pub fn judge(
    store: &StoreBlueprint,
    files: &Checkpoint,
    extents: &[Extent],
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
        return rebuild(reason::FOREIGN_STORE, cause);
    }
    let marks = || {
        extents.iter().filter_map(|extent| Some((extent, files.partitions.get(&extent.partition.partition)?)))
    };
    if let Some((extent, mark)) = marks().find(|(extent, mark)| extent.high_watermark < mark.seen_end) {
        return Err(Failure::changelog_truncated(&extent.partition, extent.high_watermark, mark.seen_end));
    }
    for (Extent { partition, start, high_watermark }, mark) in marks() {
        if mark.offset < *start {
            return rebuild(
                reason::STORE_TOO_OLD,
                format!("its files end at offset {}, and {partition} starts at {start}", mark.offset),
            );
        }
        // Compaction may have removed deletes that this copy never saw, and their keys would come back.
        let age_ms = now_ms.saturating_sub(mark.current_at);
        if mark.offset < *high_watermark && store.max_staleness_ms.is_some_and(|limit| age_ms > limit) {
            let cause = format!(
                "its files were last current {} s ago, over half of {partition}'s delete.retention.ms",
                age_ms / 1000
            );
            return rebuild(reason::STORE_TOO_OLD, cause);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use weir_plan::TopicId;

    use super::*;
    use crate::store::Mark;

    const NOW: i64 = 10_000;

    fn mark(offset: i64, seen_end: i64, age_ms: i64) -> Option<Mark> {
        Some(Mark { offset, seen_end, current_at: NOW - age_ms })
    }

    /// The changelog holds offsets 10 to 100.
    #[rstest]
    #[case::an_empty_store_is_restored(1, None, "resume")]
    #[case::a_recent_copy_is_caught_up(1, mark(10, 100, 500), "resume")]
    #[case::a_copy_of_another_topic_is_rebuilt(2, mark(500, 500, 0), "rebuild ForeignStore")]
    #[case::a_copy_below_the_start_is_rebuilt(1, mark(9, 9, 0), "rebuild StoreTooOld")]
    #[case::a_copy_that_may_have_missed_deletes_is_rebuilt(1, mark(99, 99, 501), "rebuild StoreTooOld")]
    #[case::an_old_copy_that_missed_nothing_is_kept(1, mark(100, 100, 9000), "resume")]
    #[case::a_copy_past_the_end_halts(1, mark(101, 101, 0), "halt ChangelogTruncated")]
    #[case::a_restore_whose_target_is_gone_halts_however_old(
        1,
        mark(5, 101, 9000),
        "halt ChangelogTruncated"
    )]
    fn files_are_trusted_only_on_proof(#[case] topic: u128, #[case] mark: Option<Mark>, #[case] want: &str) {
        let (partition, id) = (TopicPartition::new("changelog", 3), |id| TopicId(uuid::Uuid::from_u128(id)));
        let store = StoreBlueprint {
            kind: weir_plan::StoreKind::KeyValue { ttl: None },
            name: "counts".into(),
            topic_id: id(1),
            changelog: vec![partition.clone()],
            ends_at_commit: false,
            max_staleness_ms: Some(500),
        };
        let mut files = Checkpoint::new(id(topic));
        files.partitions.extend(mark.map(|mark| (3, mark)));
        let verdict =
            match judge(&store, &files, &[Extent { partition, start: 10, high_watermark: 100 }], NOW) {
                Ok(()) => "resume".to_owned(),
                Err(Failure::Rebuild(problem)) => format!("rebuild {}", problem.reason),
                Err(Failure::Halt(problem)) => format!("halt {}", problem.reason),
                Err(other) => panic!("{other:?}"),
            };
        assert_eq!(verdict, want);
    }
}
