//! docs/operations.md has a row for every reason that the code can give, and for no other.
//!
//! Reasons are plain words, so this reads the source: a capitalised word in quotes counts as one
//! unless it is listed here.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result};
use weir_e2e::repository;

const SOURCES: &[&str] = &[
    "operator/src",
    "sidecar/src/standalone",
    "lib/deploy/src",
    "lib/kafka/src/error.rs",
    "lib/plan/src/compile/error.rs",
    "lib/plan/src/edit",
    "lib/plan/src/report.rs",
];

/// Their variants are reasons. An edit's phase is that of `Ready` while it lasts.
const ENUMS: &[&str] = &["enum Reason {", "enum Phase {"];

/// They hold tests, headings of flags, or only Kubernetes' own words.
const SKIPPED: &[&str] =
    &["tests.rs", "tests", "simulation", "settings.rs", "app/objects.rs", "app/pods.rs", "app/template.rs"];

const NOT_REASONS: &[&str] = &[
    "Bound",
    "False",
    "KafkaConnection",
    "ManagedTopic",
    "Reconcile",
    "Stalled",
    "StreamApp",
    "StreamQuery",
    "True",
    "Unknown",
    "Upgraded",
    "VolumesReleased",
    "VolumesSized",
];

/// The reaper puts these together from an orphan's kind.
const COMPOSED: &[&str] = &["TopicAbandoned", "TopicResurrected", "TopicUnmanaged"];

fn is_word(text: &&str) -> bool {
    let mut letters = text.chars();
    letters.next().is_some_and(|first| first.is_ascii_uppercase())
        && letters.next().is_some_and(|second| second.is_ascii_lowercase())
        && letters.all(|letter| letter.is_ascii_alphabetic())
}

fn words_in(source: &str) -> BTreeSet<String> {
    let code = source.split("mod tests {").next().unwrap_or_default();
    let variants = ENUMS.iter().flat_map(|start| code.split(start).skip(1));
    let variants = variants.filter_map(|rest| rest.split('}').next());
    let variants = variants.flat_map(|variants| variants.split([',', '\n'])).map(str::trim);
    code.split('"').chain(variants).filter(is_word).map(str::to_owned).collect()
}

fn collect(path: &Path, words: &mut BTreeSet<String>) -> Result<()> {
    if SKIPPED.iter().any(|skipped| path.ends_with(skipped)) {
        return Ok(());
    }
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| collect(&entry?.path(), words));
    }
    words.extend(words_in(&fs::read_to_string(path).with_context(|| path.display().to_string())?));
    Ok(())
}

/// Those in the first column of a table.
fn documented(page: &str) -> BTreeSet<String> {
    let tables = page.split("| Reason |").skip(1).filter_map(|rest| rest.split("\n\n").next());
    let cells = tables.flat_map(|table| table.lines().skip(2)).filter_map(|row| row.split('|').nth(1));
    cells.flat_map(|cell| cell.split('`')).filter(is_word).map(str::to_owned).collect()
}

#[test]
fn the_operations_page_has_exactly_the_reasons_of_the_code() -> Result<()> {
    let mut in_code = BTreeSet::from_iter(COMPOSED.iter().map(|reason| reason.to_string()));
    SOURCES.iter().try_for_each(|source| collect(&repository().join(source), &mut in_code))?;
    in_code.retain(|word| !NOT_REASONS.contains(&word.as_str()));
    let on_page = documented(&fs::read_to_string(repository().join("docs/operations.md"))?);

    let missing: Vec<_> = in_code.difference(&on_page).collect();
    assert!(missing.is_empty(), "give {missing:?} a row in docs/operations.md, or list them in NOT_REASONS");
    let stale: Vec<_> = on_page.difference(&in_code).collect();
    assert!(stale.is_empty(), "docs/operations.md has {stale:?}, which the code never gives");
    Ok(())
}

#[test]
fn a_reason_is_found_as_text_or_as_a_variant_but_not_in_a_test() {
    let source = r#"
        pub enum Reason { Pending, TopicLost }
        fn check() { not("PodFailing", "The pod fails"); }
        mod tests { const MADE_UP: &str = "MadeUp"; }"#;
    assert_eq!(words_in(source), ["Pending", "PodFailing", "TopicLost"].map(str::to_owned).into());
}
