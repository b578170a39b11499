//! Puts a case into its category.

use super::case::{Case, Outcome};
use super::causes::{self, Cause};
use super::differences;
use crate::report::Category;

pub fn judge(case: &Case) -> (Category, String) {
    let got = case.evaluate(&case.source);
    let contrast = format!("expected {}, got {}", shown(&case.expected), shown(&got));
    if case.expects(&got) {
        return (Category::Passed, contrast);
    }
    if let Err(error) = &got
        && causes::is_refusal(error)
    {
        return (Category::Refused, error.clone());
    }
    if let Some(words) = differences::explain(case, &got) {
        return (Category::Different, format!("{contrast}; the manual says: {words}"));
    }
    match (&case.expected, &got) {
        // A value in place of any other error, such as an overflow, is a wrong answer.
        (Err(error), Ok(_)) if Cause::of_standard(error) == Some(Cause::Types) => {
            (Category::Different, format!("{contrast}; Weir takes types that the standard refuses"))
        }
        _ => (Category::Wrong, contrast),
    }
}

fn shown(outcome: &Outcome) -> String {
    outcome.as_ref().map_or_else(|error| format!("the error \"{error}\""), ToString::to_string)
}
