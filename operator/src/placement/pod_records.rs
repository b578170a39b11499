//! Which pod and which volume stand behind each ordinal.

use std::collections::BTreeMap;

use weir_plan::{Ordinal, ProcessId, control::PodRecord};

use super::pod_tracker::PodTracker;

/// A pod that outlived this many successors would still be held back, as one that is not recorded.
const RETIRED_KEPT: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct PodRecordChanges {
    /// The records that have to be written.
    pub changed: BTreeMap<Ordinal, PodRecord>,
    /// Volumes that went from one ordinal to another.
    pub moved_volumes: BTreeMap<Ordinal, Ordinal>,
}

pub fn changes(recorded: &BTreeMap<Ordinal, PodRecord>, tracker: &PodTracker) -> PodRecordChanges {
    let mut changes = PodRecordChanges::default();
    let shown = |ordinal: Ordinal| Some(tracker.pods.get(&ordinal)?.live_report()?.process_id);
    for &ordinal in recorded.keys().chain(tracker.pods.keys()) {
        let mut record = recorded.get(&ordinal).cloned().unwrap_or_default();
        let facts = tracker.pods.get(&ordinal).and_then(|pod| pod.facts.as_ref());
        record_pod(&mut record, facts.map(|facts| facts.uid.as_str()));

        if let Some(id) = shown(ordinal) {
            let holds =
                |other: Ordinal| recorded.get(&other).is_some_and(|record| record.process_id == Some(id));
            let holder = recorded.keys().copied().find(|other| holds(*other));
            // With no record yet, the lowest ordinal keeps the id.
            let holder =
                holder.or_else(|| tracker.pods.keys().copied().find(|other| shown(*other) == Some(id)));
            match holder.filter(|holder| *holder != ordinal && !holds(ordinal)) {
                None => record_process(&mut record, id),
                Some(holder) if shown(holder) == Some(id) => record.duplicate_process_id = Some(id),
                // Only that pod's answer can tell a copy from a move.
                Some(holder) if shown(holder).is_none() && tracker.pods.contains_key(&holder) => {}
                Some(holder) => {
                    changes.moved_volumes.insert(holder, ordinal);
                    record_process(&mut record, id);
                }
            }
        }
        if recorded.get(&ordinal) != Some(&record) {
            changes.changed.insert(ordinal, record);
        }
    }
    changes
}

/// A force-deleted pod may live on. It is retired as soon as it is no longer the ordinal's pod, so
/// that it and its successor do not fence each other for ever. Nothing takes that back.
fn record_pod(record: &mut PodRecord, uid: Option<&str>) {
    if record.uid.as_deref() == uid || record.retired.iter().any(|retired| Some(retired.as_str()) == uid) {
        return;
    }
    record.retired.extend(std::mem::replace(&mut record.uid, uid.map(str::to_owned)));
    record.retired.drain(..record.retired.len().saturating_sub(RETIRED_KEPT));
}

fn record_process(record: &mut PodRecord, id: ProcessId) {
    (record.process_id, record.duplicate_process_id) = (Some(id), None);
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use uuid::Uuid;

    use super::*;
    use crate::placement::pod_tracker::{Answer, PodFacts, tests::working};

    fn id(number: u128) -> Option<ProcessId> {
        Some(ProcessId(Uuid::from_u128(number)))
    }

    fn recorded() -> BTreeMap<Ordinal, PodRecord> {
        changes(&BTreeMap::new(), &working(&[1, 2], Instant::now())).changed
    }

    #[test]
    fn pods_that_are_recorded_cause_no_write() {
        assert_eq!(changes(&recorded(), &working(&[1, 2], Instant::now())), PodRecordChanges::default());
    }

    #[test]
    fn a_successor_retires_the_pod_before_it_for_good() {
        let (mut tracker, mut records) = (working(&[1, 2], Instant::now()), recorded());
        tracker.set_pod(
            Ordinal(0),
            Some(PodFacts { uid: "next".into(), ..Default::default() }),
            Instant::now(),
        );
        records.extend(changes(&records, &tracker).changed);
        assert_eq!(records[&Ordinal(0)].uid.as_deref(), Some("next"));
        assert_eq!(records[&Ordinal(0)].retired, ["uid-0"]);
        assert_eq!(changes(&records, &working(&[1, 2], Instant::now())), PodRecordChanges::default());
    }

    #[test]
    fn the_copy_of_a_volume_is_the_duplicate_whatever_its_ordinal() {
        let changed = changes(&recorded(), &working(&[2, 2], Instant::now())).changed;
        assert_eq!(changed.keys().collect::<Vec<_>>(), [&Ordinal(0)]);
        assert_eq!(changed[&Ordinal(0)].duplicate_process_id, id(2));
    }

    #[test]
    fn swapped_volumes_are_noticed_once_both_pods_answer() {
        let mut tracker = working(&[2, 1], Instant::now());
        let moved = changes(&recorded(), &tracker).moved_volumes;
        assert_eq!(moved, [(Ordinal(0), Ordinal(1)), (Ordinal(1), Ordinal(0))].into());
        tracker.hear(Ordinal(1), "uid-1", Answer::Refused, Instant::now());
        assert_eq!(changes(&recorded(), &tracker), PodRecordChanges::default());
    }
}
