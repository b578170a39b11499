//! Status conditions, kept so that an unchanged status compares equal and is not written again.

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::Reason;

pub const READY: &str = "Ready";
/// Of a topic, or of all the topics of an app: the loss of one broker loses no acknowledged record.
pub const DURABLE: &str = "Durable";

/// Messages can quote outside text of any length, and status has to stay small.
const MAX_MESSAGE_BYTES: usize = 2_048;

/// A condition that changed at `now`. Pass it to [`set`], which keeps an earlier time if it did not.
pub fn new(
    kind: &str,
    holds: bool,
    reason: Reason,
    message: impl Into<String>,
    generation: Option<i64>,
    now: Timestamp,
) -> Condition {
    let mut message = message.into();
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    Condition {
        type_: kind.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.to_string(),
        message,
        observed_generation: generation,
        // The API server keeps whole seconds.
        last_transition_time: Time(Timestamp::from_second(now.as_second()).unwrap_or(now)),
    }
}

/// Adds `condition`, or replaces the one of its type. The transition time moves only with the status.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition) {
    match conditions.iter_mut().find(|old| old.type_ == condition.type_) {
        Some(old) => {
            if old.status == condition.status {
                condition.last_transition_time = old.last_transition_time.clone();
            }
            *old = condition;
        }
        None => conditions.push(condition),
    }
}

pub fn remove(conditions: &mut Vec<Condition>, kind: &str) {
    conditions.retain(|condition| condition.type_ != kind);
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

pub fn reason(condition: &Condition) -> Reason {
    condition.reason.as_str().into()
}

pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(|condition| condition.status == "True")
}

/// Whether `Ready` is true of this very generation, and not of an earlier spec.
pub fn is_ready(conditions: &[Condition], generation: Option<i64>) -> bool {
    find(conditions, READY)
        .is_some_and(|ready| ready.status == "True" && ready.observed_generation == generation)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ready(holds: bool, generation: i64, second: i64) -> Condition {
        new(READY, holds, Reason::Running, "", Some(generation), Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = vec![ready(true, 1, 10)];
        set(&mut conditions, ready(true, 2, 20));
        assert_eq!(conditions, [ready(true, 2, 10)]);
        set(&mut conditions, ready(false, 2, 30));
        assert_eq!(conditions, [ready(false, 2, 30)]);
    }

    #[test]
    fn ready_for_an_earlier_generation_does_not_count() {
        assert!(is_ready(&[ready(true, 1, 0)], Some(1)));
        assert!(!is_ready(&[ready(true, 1, 0)], Some(2)));
    }
}
