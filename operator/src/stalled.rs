//! The `Stalled` condition, by which Flux, Helm and Argo CD tell a failure from a wait.

use weir_crds::Reason;
use weir_crds::condition::{self, Condition, READY};

const STALLED: &str = "Stalled";

fn needs_a_person(reason: &Reason) -> bool {
    use weir_crds::reason::Class::*;
    match reason.class() {
        NeedsPerson | EditRefused => true,
        Normal | Deploying | TopicChanging | RequestFailed | Awaited | Obstructed | MayPass
        | DeletionDelayed | TopicReturned => false,
    }
}

/// Call it after setting `Ready`. By convention `Stalled` is absent unless it is true.
pub fn follow_ready(conditions: &mut Vec<Condition>, now: jiff::Timestamp) {
    let ready = condition::find(conditions, READY);
    match ready.filter(|ready| needs_a_person(&condition::reason(ready))) {
        Some(ready) => {
            let stalled = condition::new(
                STALLED,
                true,
                condition::reason(ready),
                &ready.message,
                ready.observed_generation,
                now,
            );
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
        assert_eq!(stalled_by(Reason::InputMissing), None);
        let want = condition::new(STALLED, true, Reason::UnsafeEdit, "why", Some(2), Timestamp::UNIX_EPOCH);
        assert_eq!(stalled_by(Reason::UnsafeEdit), Some(want));
        assert_eq!(stalled_by(Reason::Restoring), None);
    }
}
