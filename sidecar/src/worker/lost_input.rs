//! Says what an input has lost, once a fetch was out of its range. The broker's refusal does not tell.

use weir_kafka::{Admin, KafkaError, TopicPartition, admin::OffsetSpec};
use weir_supervisor::Failure;

pub struct LostInput {
    pub partition: TopicPartition,
    /// The first offset that the task has not processed, and so the one that it commits.
    pub unread: i64,
    /// The one that was refused. Records in between were fetched, and wait in the task's queue.
    pub wanted: i64,
}

impl LostInput {
    /// Calls the broker.
    pub fn failure(&self, admin: &Admin) -> Failure {
        let offset = |spec| -> Result<_, KafkaError> {
            Ok(admin.list_offsets(std::slice::from_ref(&self.partition), spec)?.remove(&self.partition))
        };
        let start = offset(OffsetSpec::Start).ok().flatten();
        let end = start.and_then(|_| offset(OffsetSpec::HighWatermark).ok().flatten());
        Failure::offsets_lost(self.cause(start, end))
    }

    pub fn cause(&self, start: Option<i64>, end: Option<i64>) -> String {
        let Self { partition, unread, wanted } = self;
        match (start, end) {
            (Some(start), _) if start > *unread => format!(
                "the input {partition} lost offsets {unread} to {} before they were read, and starts at {start}",
                start - 1
            ),
            (_, Some(end)) if end < *wanted => {
                format!("the input {partition} ends at offset {end}, before the task's offset {wanted}")
            }
            _ => format!("offset {wanted} is no longer in the input {partition}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::its_head_was_deleted(Some(50), Some(60), "in-0 lost offsets 10 to 49 before they were read")]
    #[case::its_tail_was_cut(Some(0), Some(5), "in-0 ends at offset 5, before the task's offset 12")]
    #[case::it_was_cut_and_has_grown(Some(0), Some(60), "offset 12 is no longer in")]
    #[case::the_broker_does_not_say(None, None, "offset 12 is no longer in")]
    fn the_halt_names_what_was_lost(
        #[case] start: Option<i64>,
        #[case] end: Option<i64>,
        #[case] want: &str,
    ) {
        let cause =
            LostInput { partition: TopicPartition::new("in", 0), unread: 10, wanted: 12 }.cause(start, end);
        assert!(cause.contains(want), "{cause}");
    }
}
