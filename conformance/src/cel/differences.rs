//! Where Weir differs on purpose. A rule holds only if Weir's answer is the one that the manual promises.

use std::cmp::Ordering;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use regex::{Captures, Regex};

use super::case::{Case, Outcome};
use super::causes::Cause;
use super::datum::Datum;

pub struct Rule {
    /// From "Differences from standard CEL" in docs/expressions.md.
    pub words: &'static str,
    /// `None` where the case is not of the rule's kind.
    holds: fn(&Case, &Datum) -> Option<bool>,
}

pub const RULES: [Rule; 5] = [
    Rule {
        words: "`int()`, `string()` and `format()` take a timestamp or a duration as its ms",
        holds: gives_millis,
    },
    Rule { words: "`timestamp(int)` takes ms", holds: takes_millis },
    Rule { words: "An int and a double compare by exact value", holds: compares_exactly },
    Rule { words: "Any two timestamps can be subtracted", holds: subtracts_far_times },
    Rule { words: "After `.?`, a field of `null` is missing", holds: null_has_no_fields },
];

/// The manual's words for what Weir has done.
pub fn explain(case: &Case, got: &Outcome) -> Option<&'static str> {
    let got = got.as_ref().ok()?;
    RULES.iter().find(|rule| (rule.holds)(case, got) == Some(true)).map(|rule| rule.words)
}

macro_rules! pattern {
    ($text:literal) => {{
        static COMPILED: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("a valid pattern"));
        &*COMPILED
    }};
}

fn gives_millis(case: &Case, got: &Datum) -> Option<bool> {
    let converted = pattern!(r"(^int\(|string\(|format\(.*)(timestamp|duration)\(").find(&case.source)?;
    match (case.expected.as_ref().ok()?, got) {
        (Datum::Int(seconds), Datum::Int(millis)) if converted.as_str().starts_with("int") => {
            Some(millis.div_euclid(1000) == *seconds)
        }
        (Datum::String(standard), Datum::String(got)) => {
            let times = pattern!(r"\d{4}-\d\d-\d\dT[\d:.]+Z|-?[\d.]+s\b");
            let promised = times.replace_all(standard, |found: &Captures<'_>| {
                millis(&found[0]).map_or_else(|| found[0].into(), |millis| millis.to_string())
            });
            Some(promised == *got)
        }
        _ => None,
    }
}

/// Of the standard's text for a time or a duration.
fn millis(text: &str) -> Option<i128> {
    let Some(time) = text.strip_suffix('Z') else {
        return Some(text.parse::<jiff::SignedDuration>().ok()?.as_millis());
    };
    let since_epoch =
        time.parse::<DateTime>().ok()?.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    Some(since_epoch.as_nanos().div_euclid(1_000_000))
}

/// The number is read as ms, and a thousand times the number gives the standard's answer.
fn takes_millis(case: &Case, _: &Datum) -> Option<bool> {
    let calls = pattern!(r"timestamp\((-?\d+)\)");
    let call = calls.captures(&case.source)?;
    let promised = Datum::Timestamp(i128::from(call[1].parse::<i64>().ok()?) * 1_000_000);
    let scaled = calls.replace_all(&case.source, "timestamp(${1}000)");
    Some(case.evaluate(&call[0]) == Ok(promised) && case.expects(&case.evaluate(&scaled)))
}

/// Only an int of over 53 bits can be rounded, and a double that it rounds to is whole.
fn compares_exactly(case: &Case, got: &Datum) -> Option<bool> {
    let source = case.source.replace("dyn(", "").replace([')', 'u', ' '], "");
    let (_, [left, operator, right]) =
        pattern!(r"^([-+\d.e]+)([<>=!]+)([-+\d.e]+)$").captures(&source)?.extract();
    if left.parse::<f64>().ok()? != right.parse::<f64>().ok()? {
        return None;
    }
    let exact = |number: &str| number.parse().ok().or_else(|| Some(number.parse::<f64>().ok()? as i128));
    let is_true_of = |order: Ordering| match order {
        Ordering::Less => operator.contains(['<', '!']),
        Ordering::Equal => operator.contains('=') && operator != "!=",
        Ordering::Greater => operator.contains(['>', '!']),
    };
    let promised = is_true_of(exact(left)?.cmp(&exact(right)?));
    Some(case.expected == Ok(Datum::Bool(is_true_of(Ordering::Equal))) && *got == Datum::Bool(promised))
}

/// The answer is the time between them, which 64 bits of ns do not hold.
fn subtracts_far_times(case: &Case, got: &Datum) -> Option<bool> {
    let (left, right) = case.source.split_once(" - ")?;
    let (Ok(Datum::Timestamp(left)), Ok(Datum::Timestamp(right))) =
        (case.evaluate(left), case.evaluate(right))
    else {
        return None;
    };
    let is_refused = Cause::of_standard(case.expected.as_ref().err()?) == Some(Cause::Range);
    Some(is_refused && i64::try_from(left - right).is_err() && *got == Datum::Duration(left - right))
}

/// The answer is the same as with an empty map in place of the null.
fn null_has_no_fields(case: &Case, got: &Datum) -> Option<bool> {
    let emptied = pattern!(r"\bnull\b").replace_all(&case.source, "{}");
    let is_of_kind = case.source.contains(".?")
        && emptied != case.source
        && Cause::of_standard(case.expected.as_ref().err()?) == Some(Cause::NoSuchKey);
    Some(is_of_kind && case.evaluate(&emptied).as_ref() == Ok(got))
}
