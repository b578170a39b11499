use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;
use rstest::rstest;
use serde_json::json;

use super::*;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

/// The capitalised words within each match of `pattern`.
fn words_in<'a>(text: &'a str, pattern: &str) -> BTreeSet<&'a str> {
    let (pattern, word) = (Regex::new(pattern).unwrap(), Regex::new(r"\b[A-Z][A-Za-z]+\b").unwrap());
    let places = pattern.find_iter(text);
    places.flat_map(|place| word.find_iter(place.as_str())).map(|word| word.as_str()).collect()
}

fn known() -> BTreeSet<&'static str> {
    Reason::KNOWN.iter().map(Reason::as_str).collect()
}

#[test]
fn the_operations_page_has_exactly_the_known_reasons() {
    let page = read("docs/operations.md");
    let tables = page.split("| Reason |").skip(1).filter_map(|rest| rest.split("\n\n").next());
    let cells = tables.flat_map(|table| table.lines().skip(2)).filter_map(|row| row.split('|').nth(1));
    let on_page: BTreeSet<_> = cells.flat_map(|cell| words_in(cell, "`[^`]+`")).collect();

    let (missing, stale) = (&known() - &on_page, &on_page - &known());
    assert!(missing.is_empty(), "give {missing:?} a row in docs/operations.md");
    assert!(stale.is_empty(), "docs/operations.md has {stale:?}, which are no reasons");
}

/// Each selector or comparison of a reason, and each key of a Lua set.
const NAMES_A_REASON: &str = r#"reason ?[=!~]+ ?\\?"[^"]*"|\w+ = true"#;

#[rstest]
#[case::alerts("charts/weir/files/alerts.yaml", Some("VolumeKept"))]
#[case::dashboard("charts/weir/files/dashboard.json", None)]
#[case::argo_cd("examples/argocd/health.yaml", Some("DiskFull"))]
fn what_is_shipped_names_only_known_reasons(#[case] path: &str, #[case] example: Option<&str>) {
    let text = read(path);
    let named = words_in(&text, NAMES_A_REASON);
    assert!(example.is_none_or(|example| named.contains(example)), "the pattern finds only {named:?}");
    let unknown = &named - &known();
    assert!(unknown.is_empty(), "{path} names {unknown:?}, which are no reasons");
}

#[test]
fn a_reason_is_written_as_its_name_and_read_back() {
    assert_eq!(json!(Reason::BadRecord), "BadRecord");
    for reason in Reason::KNOWN {
        assert_eq!(serde_json::from_value::<Reason>(json!(reason)).unwrap(), *reason);
    }
}

#[rstest]
fn an_unknown_word_is_passed_on_as_a_fault_that_may_pass(
    #[values("FromANewerRelease", "Unknown", "badrecord", "not a word", "")] word: &str,
) {
    let reason: Reason = serde_json::from_value(json!(word)).unwrap();
    assert_eq!((json!(reason), reason.to_string()), (json!(word), word.to_owned()));
    assert!(reason.class() == Class::MayPass && reason.is_fault());
}
