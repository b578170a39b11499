//! The `Stalled` condition, by which Flux, Helm and Argo CD tell a failure from a wait.

use weir_crds::condition::{self, Condition, READY};

const STALLED: &str = "Stalled";

/// Reasons of `Ready=False` that last until a person acts. A missing input, app or Secret is not
/// among them: it may be the next object of the same apply.
const NEEDS_A_PERSON: [&str; 38] = [
    "AccessNotAllowed",
    "ApplicationIdTaken",
    "BadRecord",
    "BadStoredValue",
    "ChangelogDiffers",
    "ChangelogLost",
    "ChangelogTrimmed",
    "ChangelogTruncated",
    "ClusterIdMismatch",
    "ConfigRefused",
    "CreationRefused",
    "FewerPartitions",
    "GrowthRefused",
    "IncarnationRefused",
    "InvalidCredentials",
    "InvalidExpression",
    "InvalidPipeline",
    "InvalidReset",
    "InvalidSpec",
    "KeysDoNotMeet",
    "NameTaken",
    "NotCopartitioned",
    "ObjectRefused",
    "OffsetsExist",
    "OffsetsLost",
    "PartitionsChanged",
    "PartitionsDiffer",
    "ReplicationFactorDiffers",
    "RestoreTooSlow",
    "StateOutOfStep",
    "StatefulReader",
    "TableTrimmed",
    "TakeoverRefused",
    "TooCostly",
    "TopicExists",
    "TopicLost",
    "UnsafeEdit",
    "WouldDropRecords",
];

/// Call it after setting `Ready`. By convention `Stalled` is absent unless it is true.
pub fn follow_ready(conditions: &mut Vec<Condition>, now: jiff::Timestamp) {
    let ready = condition::find(conditions, READY);
    match ready.filter(|ready| NEEDS_A_PERSON.contains(&ready.reason.as_str())) {
        Some(Condition { reason, message, observed_generation, .. }) => {
            let stalled = condition::new(STALLED, true, reason, message, *observed_generation, now);
            condition::set(conditions, stalled);
        }
        None => condition::remove(conditions, STALLED),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn it_stands_only_while_ready_waits_for_a_person() {
        let mut conditions = Vec::new();
        let mut stalled_by = |reason| {
            let now = Timestamp::UNIX_EPOCH;
            condition::set(&mut conditions, condition::new(READY, false, reason, "why", Some(2), now));
            follow_ready(&mut conditions, now);
            condition::find(&conditions, STALLED).cloned()
        };
        assert_eq!(stalled_by("InputMissing"), None);
        let want = condition::new(STALLED, true, "UnsafeEdit", "why", Some(2), Timestamp::UNIX_EPOCH);
        assert_eq!(stalled_by("UnsafeEdit"), Some(want));
        assert_eq!(stalled_by("Restoring"), None);
    }
}
