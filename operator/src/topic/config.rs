//! The config keys that a spec declares, and how they differ from Kafka's. Pure.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::{
    Reason,
    topic::{Drift, ManagedTopicSpec, declared_config},
};

use super::problem::Problem;

pub type Config = BTreeMap<String, String>;

pub fn declared(spec: &ManagedTopicSpec) -> Result<Config, Problem> {
    declared_config(spec).map_err(|message| Problem::new(Reason::InvalidSpec, message))
}

/// The keys that are Weir's: the declared ones, and those that it set earlier and has yet to reset. Any other
/// key, such as a reassignment's throttle, is left alone.
pub fn managed_keys(
    declared: &Config,
    recorded: Option<&BTreeSet<String>>,
    overrides: &Config,
) -> BTreeSet<String> {
    let to_reset = recorded.into_iter().flatten().filter(|key| overrides.contains_key(*key));
    declared.keys().chain(to_reset).cloned().collect()
}

/// The managed keys whose override in Kafka is not the declared one. `effective` tells what applies instead.
pub fn drift(
    declared: &Config,
    keys: &BTreeSet<String>,
    overrides: &Config,
    effective: &Config,
) -> Vec<Drift> {
    let differs = |key: &&String| match (declared.get(*key), overrides.get(*key)) {
        (Some(wanted), Some(actual)) => !same_value(wanted, actual),
        (wanted, actual) => wanted != actual,
    };
    let describe = |key: &String| Drift {
        key: key.clone(),
        wanted: declared.get(key).cloned(),
        actual: effective.get(key).cloned(),
    };
    keys.iter().filter(differs).map(describe).collect()
}

/// Kafka prints a value in its own way: `1` as `1.0`, `TRUE` as `true`, and lists without spaces.
fn same_value(wanted: &str, actual: &str) -> bool {
    let (wanted, actual) = (wanted.trim(), actual.trim());
    if let (Ok(wanted), Ok(actual)) = (wanted.parse::<i64>(), actual.parse::<i64>()) {
        return wanted == actual;
    }
    if let (Ok(wanted), Ok(actual)) = (wanted.parse::<f64>(), actual.parse::<f64>()) {
        return wanted == actual;
    }
    let items =
        |list: &str| list.split(',').map(|item| item.trim().to_ascii_lowercase()).collect::<BTreeSet<_>>();
    items(wanted) == items(actual)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn declare(spec: Value) -> Result<Config, Problem> {
        declared(&serde_json::from_value(spec).unwrap())
    }

    fn config(pairs: &[(&str, &str)]) -> Config {
        pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
    }

    #[test]
    fn time_and_size_are_independent() {
        let spec = json!({"retention": {"time": "forever", "size": "1Ki"}, "roll": {"time": "1h"}});
        let want = config(&[("retention.ms", "-1"), ("retention.bytes", "1024"), ("segment.ms", "3600000")]);
        assert_eq!(declare(spec), Ok(want));
    }

    #[test]
    fn forever_is_not_cut_short_by_the_brokers_limit_by_size() {
        let want = config(&[("retention.ms", "-1"), ("retention.bytes", "-1")]);
        assert_eq!(declare(json!({"retention": {"time": "forever"}})), Ok(want));
    }

    #[rstest]
    #[case(json!({"config": {"log.retention.hours": 1}}), "use retention.ms")]
    #[case(json!({"config": {"log.cleanup.policy": "compact"}}), "use cleanup.policy")]
    #[case(json!({"config": {"message.max.bytes": 1}}), "use max.message.bytes")]
    #[case(json!({"config": {"segment.ms": 1}, "roll": {"time": "1s"}}), "spec.roll.time and spec.config")]
    fn a_wrong_key_is_refused_with_the_right_one(#[case] spec: Value, #[case] advice: &str) {
        let message = declare(spec).unwrap_err().message;
        assert!(message.contains(advice), "{message}");
    }

    #[rstest]
    #[case("1", "1.0", true)]
    #[case("0.0001", "1.0E-4", true)]
    #[case("compact, delete", "compact,delete", true)]
    #[case("TRUE", "true", true)]
    #[case("9223372036854775807", "9223372036854775806", false)]
    #[case("compact", "compact,delete", false)]
    fn values_are_compared_as_kafka_reads_them(
        #[case] wanted: &str,
        #[case] actual: &str,
        #[case] same: bool,
    ) {
        assert_eq!(same_value(wanted, actual), same);
    }

    #[test]
    fn only_keys_that_weir_set_are_repaired_or_reset() {
        let declared = config(&[("changed", "1"), ("right", "1")]);
        let overrides = config(&[("changed", "2"), ("right", "1"), ("dropped", "1"), ("foreign", "1")]);
        let recorded = ["dropped", "already-reset"].map(String::from).into();
        let keys = managed_keys(&declared, Some(&recorded), &overrides);
        assert_eq!(keys, ["changed", "dropped", "right"].map(String::from).into());

        let drift = drift(&declared, &keys, &overrides, &overrides);
        let wanted: Vec<_> =
            drift.iter().map(|drift| (drift.key.as_str(), drift.wanted.as_deref())).collect();
        assert_eq!(wanted, [("changed", Some("1")), ("dropped", None)]);
    }
}
