//! Puts a case into its category.

use super::case::{Case, Outcome};
use super::causes::{self, Cause};
use super::differences;
use crate::report::Category;

pub fn judge(case: &Case) -> (Category, String) {
    let got = case.evaluate(&case.source);
    let contrast = format!("expected {}, got {}", shown(&case.expected), shown(&got));
    if agrees(case, &got) {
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

pub fn agrees(case: &Case, got: &Outcome) -> bool {
    match (&case.expected, got) {
        (Ok(expected), Ok(got)) => expected == got,
        (Err(expected), Err(got)) => Cause::of_standard(expected).is_some_and(|cause| {
            cause.is_named_by_weir(got) || (cause == Cause::Types && is_failed_operand(&case.source, got))
        }),
        _ => false,
    }
}

/// The suite also says "no matching overload" of a logical operator whose operand divides by zero.
fn is_failed_operand(source: &str, error: &str) -> bool {
    (source.contains("&&") || source.contains("||"))
        && source.replace(' ', "").contains("/0")
        && Cause::DivisionByZero.is_named_by_weir(error)
}

fn shown(outcome: &Outcome) -> String {
    outcome.as_ref().map_or_else(|error| format!("the error \"{error}\""), ToString::to_string)
}
