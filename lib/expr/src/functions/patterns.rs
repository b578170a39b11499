//! Regular expressions. A pattern written as a literal is compiled once, with the plan.

use std::ops::RangeInclusive;

use regex::{Captures, Regex, RegexBuilder};

use super::{Call, Outcome};
use crate::budget::Budget;
use crate::{CompileError, EvalError, Type, Value};

const SIZE_CLASSES: [usize; 3] = [256 << 10, 2 << 20, 16 << 20];
const MAX_BYTES_PER_EXPRESSION: usize = 64 << 20;
const MAX_COMPUTED_PATTERN_BYTES: usize = 4 << 10;
const TOO_LARGE: &str = r"the regular expressions are too large; repeat less, or write [a-z0-9] for \w";

/// A function of a text, a pattern and perhaps more.
#[derive(Debug)]
pub(crate) struct PatternFunction {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    pub returns: Type,
    /// It gives null for "no match", which the caller sees as an empty optional.
    pub is_optional: bool,
    pub run: Run,
}

type Run = fn(&str, &Regex, &mut Call<'_>) -> Outcome;

const fn function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    returns: Type,
    run: Run,
) -> PatternFunction {
    PatternFunction { name, arity, returns, is_optional: false, run }
}

static FUNCTIONS: &[PatternFunction] = &[
    function("matches", 2..=2, Type::Bool, |text, regex, _| Ok(regex.is_match(text).into())),
    PatternFunction { is_optional: true, ..function("regex.extract", 2..=2, Type::String, extract) },
    function("regex.extractAll", 2..=2, Type::List, extract_all),
    function("regex.replace", 3..=4, Type::String, replace),
    function("regex.split", 2..=2, Type::List, |text, regex, call| {
        regex.split(text).map(|part| call.budget.charge(1).map(|()| Value::from(part))).collect()
    }),
];

pub(crate) fn find_pattern_function(name: &str) -> Option<&'static PatternFunction> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

/// A pattern's size shows only in whether it compiles, so each class is paid for and tried in turn.
fn build<E>(
    pattern: &str,
    mut pay: impl FnMut(usize) -> Result<(), E>,
    refuse: fn(String) -> E,
) -> Result<Regex, E> {
    for bytes in SIZE_CLASSES {
        pay(bytes)?;
        match RegexBuilder::new(pattern).size_limit(bytes).build() {
            Ok(regex) => return Ok(regex),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(error) => {
                // The lines before the last draw the pattern.
                let message = error.to_string();
                let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
                return Err(refuse(format!("invalid regular expression: {cause}")));
            }
        }
    }
    Err(refuse(TOO_LARGE.into()))
}

/// `spent` adds up the sizes of one expression's patterns.
pub(crate) fn literal_regex(pattern: &str, spent: &mut usize) -> Result<Regex, CompileError> {
    let pay = |bytes| {
        *spent += bytes;
        if *spent > MAX_BYTES_PER_EXPRESSION { Err(CompileError(TOO_LARGE.into())) } else { Ok(()) }
    };
    build(pattern, pay, CompileError)
}

pub(crate) fn computed_regex(pattern: &Value, budget: &mut Budget) -> Result<Regex, EvalError> {
    let pattern = pattern.as_str().ok_or_else(|| EvalError::expected("a string as the pattern", pattern))?;
    if pattern.len() > MAX_COMPUTED_PATTERN_BYTES {
        return Err(EvalError::new(format!("the pattern has more than {MAX_COMPUTED_PATTERN_BYTES} bytes")));
    }
    build(pattern, |bytes| budget.charge(bytes / 4), EvalError::new)
}

/// The group that is extracted: the only one, or else the whole match.
fn extracted_group(regex: &Regex) -> Result<usize, EvalError> {
    match regex.captures_len() {
        groups @ (1 | 2) => Ok(groups - 1),
        _ => Err(EvalError::new("the pattern has several groups; write the others as (?:...)")),
    }
}

fn extract(text: &str, regex: &Regex, _: &mut Call<'_>) -> Outcome {
    let group = extracted_group(regex)?;
    let found = regex.captures(text).and_then(|captures| captures.get(group));
    Ok(found.map_or(Value::Null, |found| found.as_str().into()))
}

fn extract_all(text: &str, regex: &Regex, call: &mut Call<'_>) -> Outcome {
    let paid = |found: regex::Match<'_>| call.budget.charge(2).map(|()| Value::from(found.as_str()));
    match extracted_group(regex)? {
        0 => regex.find_iter(text).map(paid).collect(),
        group => regex.captures_iter(text).filter_map(|captures| captures.get(group)).map(paid).collect(),
    }
}

fn replace(text: &str, regex: &Regex, call: &mut Call<'_>) -> Outcome {
    let (template, limit) = (call.text(0)?, call.limit(1)?);
    let (mut out, mut copied) = (String::new(), 0);
    for captures in regex.captures_iter(text).take(limit) {
        let whole = captures.get_match();
        out.push_str(&text[copied..whole.start()]);
        expand(template, &captures, &mut out, call.budget)?;
        copied = whole.end();
    }
    out.push_str(&text[copied..]);
    Ok(out.into())
}

/// `\1` stands for a group, and `\\` for a backslash.
fn expand(
    mut template: &str,
    captures: &Captures<'_>,
    out: &mut String,
    budget: &mut Budget,
) -> Result<(), EvalError> {
    budget.charge(2 + template.len() / 4)?;
    while let Some((before, escape)) = template.split_once('\\') {
        let mut rest = escape.chars();
        let escaped = rest.next();
        let group = escaped.and_then(|digit| digit.to_digit(10)).map(|group| group as usize);
        let piece = match (escaped, group) {
            (Some('\\'), _) => "\\",
            (_, Some(group)) if group < captures.len() => {
                captures.get(group).map_or("", |found| found.as_str())
            }
            _ => {
                return Err(EvalError::new(
                    "a backslash in the replacement needs a group's number or a second backslash",
                ));
            }
        };
        budget.charge_bytes(piece.len())?;
        out.push_str(before);
        out.push_str(piece);
        template = rest.as_str();
    }
    out.push_str(template);
    Ok(())
}
