//! Checks an edit that brings back a store or an input: the two come back together, or not at all.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::{Reason, app::Reset};
use weir_plan::{Layout, Plan, StorePlan, control::Deployment, edit::derived_stores};

use super::{
    NotReady,
    bind::{self, Pins},
    offsets::{covers, partitions},
    session::Session,
    takeover::has_records,
};

pub fn past_inputs(kept: &Deployment, plan: &Plan) -> BTreeMap<String, BTreeSet<String>> {
    let fed = |topic| stores_behind(&kept.plan, topic).into_iter().map(|store| store.name.clone()).collect();
    let mut past = kept.past_inputs.clone();
    past.extend(bind::sources(&kept.plan).map(|source| (source.topic.clone(), fed(&source.topic))));
    past.retain(|topic, fed| !fed.is_empty() && bind::sources(plan).all(|source| source.topic != *topic));
    past
}

/// Call it before any changelog is made.
pub fn check(
    session: &Session,
    kept: &Deployment,
    plan: &Plan,
    pins: &Pins,
    layout: &Layout,
    reset: Option<&Reset>,
    cleared: &BTreeSet<String>,
) -> Result<(), NotReady> {
    let computed = &derived_stores(plan) | cleared;
    let is_new = |topic: &&String| bind::sources(&kept.plan).all(|old| old.topic != **topic);
    for topic in bind::sources(plan).map(|source| &source.topic).filter(is_new) {
        let mut inputs = match layout.internal_partitions.get(topic) {
            Some(count) => bind::partitions_of(topic, *count).collect(),
            None => partitions(pins, topic),
        };
        inputs.retain(|input| reset.is_none_or(|reset| !covers(reset, input)));
        let offsets = session.admin.committed_offsets(&session.names().group(), &inputs)?.len();
        for StorePlan { name, changelog, .. } in
            stores_behind(plan, topic).into_iter().filter(|it| !computed.contains(&it.name))
        {
            let is_running = kept.plan.stores().any(|old| old.name == *name);
            let is_retired = kept.plan.retired_stores.iter().any(|old| old.name == *name);
            // A store that runs may take a new input, and a repartition has nothing to read twice.
            let is_repartition = layout.internal_partitions.contains_key(topic);
            let has_read = !is_repartition
                && (!is_running || kept.past_inputs.get(topic).is_some_and(|fed| fed.contains(name)));
            let misfit = match session.admin.describe_topic(changelog)? {
                Some(found)
                    if has_read
                        && offsets < inputs.len()
                        && has_records(session, changelog, found.partition_count())? =>
                {
                    format!("the store {name} holds state, but the group has lost its offsets for {topic}")
                }
                None if is_retired && offsets > 0 => {
                    format!(
                        "the group still has offsets for {topic}, but the store {name} has lost {changelog}"
                    )
                }
                _ => continue,
            };
            let remedy = "say where each partition goes on, with a higher reset.sequence and reset.to, or rename the store";
            return Err(NotReady::new(Reason::StateOutOfStep, format!("{misfit}; {remedy}")));
        }
    }
    Ok(())
}

/// The logged stores that the topic's records reach, through repartitions too.
fn stores_behind<'a>(plan: &'a Plan, topic: &'a str) -> Vec<&'a StorePlan> {
    let (mut topics, mut seen, mut stores) = (vec![topic], BTreeSet::new(), Vec::new());
    while let Some(topic) = topics.pop() {
        let readers =
            plan.subtopologies.iter().filter(|it| it.sources.iter().any(|source| source.topic == topic));
        for reader in readers.filter(|reader| seen.insert(&reader.id)) {
            stores.extend(reader.stores.iter().filter(|store| !store.changelog_is_source));
            let outputs = reader.outputs.iter().map(|output| output.name.as_str());
            topics.extend(outputs.filter(|output| bind::is_internal(plan, output)));
        }
    }
    stores
}
