//! The changes of settings by which the broker would drop records that it now holds. No I/O.

use std::collections::BTreeMap;

use weir_crds::{
    app::StreamApp,
    topic::{self, KEEPING_KEYS, ManagedTopicSpec, declared_config},
};
use weir_plan::{PlannedTopic, TopicRole};

use super::change::{Action, Change, Fate, change};

pub type Config = BTreeMap<String, String>;

/// `present` is in force, `before` was declared so far, and `after` would be.
pub fn line(name: &str, present: &Config, before: &Config, after: &Config) -> Option<Change> {
    let mut drops = topic::drops(present, after);
    let reset = KEEPING_KEYS.into_iter().filter(|key| before.contains_key(*key) && !after.contains_key(*key));
    drops.extend(reset.map(|key| format!("{key} goes back to the broker's value, which may keep less")));
    let effect = format!("drops records: {}", drops.join("; "));
    (!drops.is_empty()).then(|| change(Action::Clear, "topic", name, effect).with(Fate::Dropped))
}

/// What the app's `ManagedTopic` for this topic declares, as far as it decides what is kept.
pub fn declared_by(app: &StreamApp, planned: &PlannedTopic) -> Config {
    if planned.role == TopicRole::Created {
        let create = planned.create.clone().unwrap_or_default();
        let spec =
            ManagedTopicSpec { retention: create.retention, config: create.config, ..Default::default() };
        return declared_config(&spec).unwrap_or_default();
    }
    let shared = app.spec.internal_topics.config.iter().map(|(key, value)| (key.clone(), value.to_string()));
    shared.chain(planned.config.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_is_shortened_or_taken_out_loses_data_and_a_longer_one_does_not() {
        let time = |millis: &str| Config::from([("retention.ms".to_owned(), millis.to_owned())]);
        let loses = |after: Config| line("t", &time("2000"), &time("2000"), &after).map(|it| it.loses_data);
        assert_eq!([time("1000"), Config::new(), time("3000")].map(loses), [Some(true), Some(true), None]);
    }
}
