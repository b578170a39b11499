//! Which changes of a topic's settings make the broker drop records that it would have kept.

use std::collections::BTreeMap;

use crate::{Duration, Size};

type Config = BTreeMap<String, String>;

const POLICY: &str = "cleanup.policy";
const TIME: &str = "retention.ms";
const SIZE: &str = "retention.bytes";

/// The settings that decide which records a topic keeps.
pub const KEEPING_KEYS: [&str; 3] = [POLICY, TIME, SIZE];

/// Each such change, in words. `present` has the values in force, and a limit that it lacks counts as none.
pub fn drops(present: &Config, declared: &Config) -> Vec<String> {
    let before = present.get(POLICY).map_or("delete", String::as_str);
    let after = declared.get(POLICY).map_or(before, String::as_str);
    let has = |policy: &str, word| policy.split(',').any(|it| it.trim().eq_ignore_ascii_case(word));
    let mut drops = Vec::new();
    if has(after, "compact") && !has(before, "compact") {
        drops
            .push(format!("{POLICY} goes from {before} to {after}, which keeps only each key's last record"));
    }
    // Kafka takes a negative number for no limit.
    let limit = |value: Option<&String>| value?.trim().parse::<u64>().ok();
    for key in [TIME, SIZE].into_iter().filter(|_| has(after, "delete")) {
        let Some(new) = limit(declared.get(key).or(present.get(key))) else { continue };
        let show = |amount| match key {
            TIME => Duration::from_millis(amount).to_string(),
            _ => Size::from_bytes(amount).to_string(),
        };
        let old = limit(present.get(key));
        if !has(before, "delete") {
            drops.push(format!("{POLICY} goes from {before} to {after}, so {key} of {} applies", show(new)));
        } else if old.is_none_or(|old| new < old) {
            drops.push(format!(
                "{key} goes from {} to {}",
                old.map_or("forever".to_owned(), show),
                show(new)
            ));
        }
    }
    drops
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Config {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    #[test]
    fn only_a_change_that_keeps_less_is_named() {
        let cases = [
            ("delete", "", 0),
            ("delete", "retention.ms=7200000", 0),
            ("delete", "retention.ms=-1", 0),
            ("delete", "retention.ms=3600000", 1),
            ("delete", "retention.ms=0 retention.bytes=1024", 2),
            ("delete", "cleanup.policy=compact retention.ms=1", 1),
            ("compact", "retention.ms=1", 0),
            ("compact", "cleanup.policy=delete", 1),
            ("compact", "cleanup.policy=compact,delete retention.ms=-1", 0),
            ("compact,delete", "cleanup.policy=compact", 0),
        ];
        for (policy, declared, count) in cases {
            let present = config(&format!("cleanup.policy={policy} retention.ms=7200000 retention.bytes=-1"));
            let found = drops(&present, &config(declared));
            assert_eq!(found.len(), count, "{policy} and {declared}: {found:?}");
        }
    }
}
