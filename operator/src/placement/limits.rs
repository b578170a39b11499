//! Cuts what pods report down to what the API server takes.

use weir_crds::Reason;
use weir_plan::report::Problem;

pub const MAX_MESSAGE_BYTES: usize = 768;
const MAX_REASON_BYTES: usize = 64;

/// The API server takes only signed 64-bit integers.
pub fn sum(a: u64, b: u64) -> u64 {
    a.saturating_add(b).min(i64::MAX.cast_unsigned())
}

/// A pod's word, if it has the form of a condition's reason.
pub fn condition_reason(problem: &Problem) -> Reason {
    let reason = problem.reason.as_str();
    let fits =
        (1..=MAX_REASON_BYTES).contains(&reason.len()) && reason.chars().all(|c| c.is_ascii_alphabetic());
    if fits { problem.reason.clone() } else { Reason::EngineProblem }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case("BadRecord", "BadRecord")]
    #[case("FromANewerRelease", "FromANewerRelease")]
    #[case("not a word", "EngineProblem")]
    #[case("", "EngineProblem")]
    fn the_word_of_a_pod_is_passed_on_if_a_condition_can_hold_it(#[case] said: &str, #[case] want: &str) {
        let problem = serde_json::from_value(json!({"reason": said, "message": ""})).unwrap();
        assert_eq!(condition_reason(&problem).as_str(), want);
    }
}
