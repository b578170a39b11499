//! Why a task stops, what happens next, and the words that tell a person the way out.

use std::fmt::Display;

use weir_engine::{StoreError, TaskError};
use weir_plan::{
    TopicPartition,
    report::{Problem, Reason},
};

const CLEAR_RESET: &str = "raise spec.reset.sequence with state: Clear";
const REWRITE_RESET: &str =
    "if the volume holds the task's last commit, raise spec.reset.sequence with state: Rewrite";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Going on could give a wrong result. The files stay, and a person has to act.
    Halt(Problem),
    /// The cause may pass, so the task tries again after a wait.
    Park(Problem),
    /// The files cannot be trusted, and the changelog can.
    Rebuild(Problem),
    /// The changelog is not as it was when the restore began. Look at it again.
    Recheck,
    /// The changelog cannot be trusted, and the files may be.
    Rewrite(Damage),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub store: String,
    /// The halt that stands if the files do not hold the last commit. There is none where only the head
    /// is lost, and the files have been caught up.
    pub halt: Option<Problem>,
}

pub fn problem(reason: Reason, message: impl Display) -> Problem {
    Problem { reason, message: message.to_string() }
}

impl Failure {
    pub fn internal_topic_lost(topic: &str, fate: &str) -> Self {
        let message = format!(
            "the internal topic {topic} {fate}, and the local files are kept; \
             for a changelog, {REWRITE_RESET}; to start again from empty state, {CLEAR_RESET}"
        );
        Self::Halt(problem(Reason::ChangelogLost, message))
    }

    pub fn changelog_truncated(changelog: &TopicPartition, end: i64, seen_end: i64) -> Self {
        let message = format!(
            "the changelog {changelog} lost offsets {end} to {seen_end}, and the local files are kept; \
             bring the broker that has those records back and restart the pod; or, {REWRITE_RESET}; or {CLEAR_RESET}"
        );
        Self::Halt(problem(Reason::ChangelogTruncated, message))
    }

    pub fn changelog_trimmed(changelog: &TopicPartition, head: i64, start: i64) -> Self {
        let message = format!(
            "the changelog {changelog} lost offsets {head} to {start}, which its state needs, and no local files have \
             them; run the task on a volume that does, or {CLEAR_RESET}"
        );
        Self::Halt(problem(Reason::ChangelogTrimmed, message))
    }

    pub fn changelog_differs(changelog: &TopicPartition, cause: &str, end: i64) -> Self {
        let message = format!(
            "the changelog {changelog} {cause}, and the task's last commit ended at {end}: Kafka has lost records \
             or committed part of a transaction, or another program wrote there. Sinks may lack or repeat results. \
             The local files are kept; {REWRITE_RESET}; or accept the changelog as it is, with a reset that says in \
             spec.reset.to where to go on, with state: CountTwice if that is further back; or {CLEAR_RESET}"
        );
        Self::Halt(problem(Reason::ChangelogDiffers, message))
    }

    pub fn changelog_unwritten(changelog: &TopicPartition) -> Self {
        let message = format!(
            "the changelog {changelog} has yet to be written anew, from a volume that holds the task's last commit; \
             run the task on such a volume, or {CLEAR_RESET}"
        );
        Self::Halt(problem(Reason::ChangelogLost, message))
    }

    pub fn table_trimmed(table: &str, topic: &TopicPartition, head: i64, start: i64) -> Self {
        let message = format!(
            "the table {table} is restored from {topic}, which lost offsets {head} to {start}, and no local files have \
             them; to go on with the rows that are left, rename the table's store, or {CLEAR_RESET}"
        );
        Self::Halt(problem(Reason::TableTrimmed, message))
    }

    pub fn restore_too_slow(changelog: &TopicPartition, seconds: i64) -> Self {
        let message = format!(
            "the restore from {changelog} has taken {seconds} s, so compaction may have removed deletes that it has \
             not read; raise that topic's delete.retention.ms well above this, and the restore starts over"
        );
        Self::Halt(problem(Reason::RestoreTooSlow, message))
    }

    /// The task's owner may mend it.
    pub(crate) fn is_of_the_changelog(&self) -> bool {
        let reasons = [Reason::ChangelogLost, Reason::ChangelogTrimmed, Reason::ChangelogTruncated];
        matches!(self, Self::Halt(problem) if reasons.contains(&problem.reason))
    }

    pub fn offsets_lost(cause: impl Display) -> Self {
        let message = format!("{cause}; raise spec.reset.sequence, and say in spec.reset.to where to go on");
        Self::Halt(problem(Reason::OffsetsLost, message))
    }

    pub fn partitions_changed(topic: &str, planned: u32, actual: u32) -> Self {
        let message = format!(
            "the input {topic} went from {planned} to {actual} partitions, which parts keys from their state; \
             to process it again, {CLEAR_RESET}"
        );
        Self::Halt(problem(Reason::PartitionsChanged, message))
    }

    pub(crate) fn is_of_the_disk(&self) -> bool {
        matches!(self, Self::Park(problem) if [Reason::DiskFull, Reason::StoreFailed].contains(&problem.reason))
    }

    pub(crate) fn log(&self, task: &impl Display) {
        match self {
            Self::Halt(Problem { reason, message }) => {
                tracing::error!(%task, reason = reason.as_str(), "halted: {message}")
            }
            Self::Park(Problem { reason, message }) => {
                tracing::warn!(%task, reason = reason.as_str(), "parked: {message}")
            }
            // The next start says what it finds.
            Self::Rebuild(_) | Self::Recheck | Self::Rewrite(_) => {}
        }
    }

    pub fn kafka(error: impl Display) -> Self {
        Self::Park(problem(Reason::KafkaUnavailable, error))
    }

    pub fn unavailable(cause: impl Display) -> Self {
        Self::Park(problem(Reason::DependencyUnavailable, cause))
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Corrupt(_) => Self::Rebuild(problem(Reason::StoreCorrupt, error)),
            StoreError::DiskFull(_) => Self::Park(problem(
                Reason::DiskFull,
                format!("{error}; raise spec.storage.size, and the task goes on by itself"),
            )),
            StoreError::Other(_) => Self::Park(problem(Reason::StoreFailed, error)),
        }
    }
}

impl From<TaskError> for Failure {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Record { topic, partition, offset, cause } => {
                let message = format!(
                    "topic {topic}, partition {partition}, offset {offset}: {cause}; correct the pipeline, set its onError, \
                     or step over the record: raise spec.reset.sequence with to.offsets at {}",
                    offset.saturating_add(1)
                );
                Self::Halt(problem(Reason::BadRecord, message))
            }
            TaskError::Stored(cause) => Self::Halt(problem(Reason::BadStoredValue, cause)),
            TaskError::KeysApart(cause) => Self::Halt(problem(Reason::KeysDoNotMeet, cause)),
            TaskError::Mismatch(cause) => Self::Park(problem(Reason::PlanUnreadable, cause)),
            TaskError::Function(cause) => Self::Park(problem(Reason::FunctionFailed, cause)),
            TaskError::Store(error) => error.into(),
            TaskError::Unavailable(cause) => Self::unavailable(cause),
            TaskError::Pending(cause) => Self::unavailable(cause),
        }
    }
}
