//! Finds the app, of any namespace or installation, that keeps its state in a topic.

use weir_kafka::{Admin, ClientSettings, admin::all, control::ControlReader};
use weir_plan::AppNames;

use super::{NotReady, session::READ_TIMEOUT};

const SUFFIXES: [&str; 2] = ["-changelog", "-repartition"];

pub fn looks_internal(topic: &str) -> bool {
    SUFFIXES.iter().any(|suffix| topic.ends_with(suffix))
}

pub fn topic_exists(admin: &Admin, topic: &str) -> Result<bool, NotReady> {
    Ok(all(admin.describe_topics(&[topic])?)?.into_values().any(|found| found.is_some()))
}

/// The application id whose plan has `topic` as a changelog or a repartition topic, or had it as a changelog.
pub fn app_behind(settings: &ClientSettings, admin: &Admin, topic: &str) -> Result<Option<String>, NotReady> {
    let mut ids: Vec<_> = possible_ids(topic).map(str::to_owned).collect();
    while let Some(id) = ids.pop() {
        let names = AppNames(&id);
        let found = match admin.describe_topics(&[names.control_topic()])?.into_values().next() {
            // The ACLs let an operator describe the control topics of all its apps.
            Some(Err(error)) if error.is_authorization() => None,
            answer => answer.transpose()?.flatten(),
        };
        if found.is_none() {
            continue;
        }
        let mut reader = ControlReader::new(settings, names)?;
        let Some(deployment) = &reader.catch_up(admin, READ_TIMEOUT)?.deployment else { continue };
        let plan = &deployment.plan;
        let mut retired = plan.retired_stores.iter().filter(|store| !store.changelog_is_source);
        if plan.is_internal(topic) || retired.any(|store| store.changelog == topic) {
            return Ok(Some(id));
        }
        let named = plan.topologies.iter().filter(|name| topic.starts_with(&format!("{id}-{name}-")));
        ids.extend(named.map(|name| format!("{id}__{name}")));
    }
    Ok(None)
}

/// Both ids and the names of stores may hold hyphens.
fn possible_ids(topic: &str) -> impl Iterator<Item = &str> {
    let stem = SUFFIXES.iter().find_map(|suffix| topic.strip_suffix(suffix)).unwrap_or_default();
    stem.match_indices('-').filter_map(move |(at, _)| stem.get(..at)).filter(|id| !id.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_internal_topic_may_belong_to_the_id_before_any_hyphen() {
        assert_eq!(Vec::from_iter(possible_ids("a-b-c-changelog")), ["a", "a-b"]);
        assert_eq!(Vec::from_iter(possible_ids("a-b-repartition")), ["a"]);
        assert_eq!(possible_ids("a-changelog").chain(possible_ids("a-b-c")).count(), 0);
    }
}
