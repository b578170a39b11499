//! The `Complete` condition, which remembers a gap after the query has gone on. No I/O, and no clock.

use jiff::Timestamp;
use weir_crds::{
    Reason,
    app::PartitionOffset,
    condition,
    query::{COMPLETE, StreamQueryStatus},
};

/// `status` has the new generation, and still the last starting offsets. `progress` has the present ones, and
/// the number of skipped records.
pub fn follow(status: &mut StreamQueryStatus, progress: Option<(&[PartitionOffset], u64)>, now: Timestamp) {
    let generation = status.observed_generation;
    status.conditions.retain(|old| old.type_ != COMPLETE || old.observed_generation == generation);
    let Some((starts, failed)) = progress else { return };
    let before = condition::find(&status.conditions, COMPLETE);
    // Without the condition, the last offsets are those of an earlier spec.
    let moved = before.and_then(|_| status.starting_offsets.iter().find(|old| !starts.contains(old)));
    let (holds, reason, message) = match (before, moved) {
        (Some(before), _) if before.reason == Reason::RecordsMissed => return,
        (_, Some(PartitionOffset { topic, partition, offset })) => {
            let message = format!(
                "the query had started at offset {offset} of {topic}, partition {partition}, and has had to start anew; \
                 matches from before status.startingOffsets may be missing"
            );
            (false, Reason::RecordsMissed, message)
        }
        (Some(before), None) if before.status == "False" => return,
        _ if failed > 0 => (
            false,
            Reason::RecordsSkipped,
            "a step has failed on some records; see status.failed and status.failure".to_owned(),
        ),
        _ => (true, Reason::NoneMissed, String::new()),
    };
    condition::set(&mut status.conditions, condition::new(COMPLETE, holds, reason, message, generation, now));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reason after each look, which is a generation, a starting offset and a count of failures.
    fn reasons(looks: &[(i64, i64, u64)]) -> Vec<String> {
        let mut status = StreamQueryStatus::default();
        let look = |&(generation, offset, failed): &(i64, i64, u64)| {
            let starts = vec![PartitionOffset { topic: "in".to_owned(), partition: 0, offset }];
            status.observed_generation = Some(generation);
            follow(&mut status, None, Timestamp::UNIX_EPOCH);
            follow(&mut status, Some((&starts, failed)), Timestamp::UNIX_EPOCH);
            status.starting_offsets = starts;
            status.conditions[0].reason.clone()
        };
        looks.iter().map(look).collect()
    }

    #[test]
    fn a_gap_is_remembered_until_an_edit() {
        let looks = [(1, 0, 0), (1, 5, 0), (1, 5, 1), (2, 9, 0)];
        assert_eq!(reasons(&looks), ["NoneMissed", "RecordsMissed", "RecordsMissed", "NoneMissed"]);
    }

    #[test]
    fn a_skipped_record_is_remembered_and_hides_no_gap() {
        assert_eq!(
            reasons(&[(1, 0, 1), (1, 0, 0), (1, 5, 0)]),
            ["RecordsSkipped", "RecordsSkipped", "RecordsMissed"]
        );
    }
}
