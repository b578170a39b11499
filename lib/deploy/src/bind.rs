//! Binds a plan to the topics that it runs on. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use weir_kafka::TopicPartition;
use weir_plan::{
    Layout, Plan, Source,
    control::{PinnedTopic, TaskCount},
};

use super::NotReady;

pub type Pins = BTreeMap<String, PinnedTopic>;

pub fn partitions_of(topic: &str, count: u32) -> impl Iterator<Item = TopicPartition> {
    (0..count).map(move |partition| TopicPartition::new(topic, partition))
}

pub fn sources(plan: &Plan) -> impl Iterator<Item = &Source> {
    plan.sources()
}

pub fn is_internal(plan: &Plan, topic: &str) -> bool {
    plan.is_internal(topic)
}

/// The topics that the app reads, but for its internal ones.
pub fn inputs(plan: &Plan) -> BTreeSet<&str> {
    let globals = plan.globals.iter().map(|store| store.changelog.as_str());
    let read = sources(plan).map(|source| source.topic.as_str()).chain(globals);
    read.filter(|topic| !is_internal(plan, topic)).collect()
}

/// The pins of the inputs.
///
/// An input keeps its id, so that the pods notice when it is replaced. It also keeps its partition
/// count if state depends on that: its keys would otherwise go to tasks that know nothing of them.
/// The pods halt in both cases. `rebound` names the inputs whose offsets a reset is about to move.
pub fn pin_inputs(plan: &Plan, found: &Pins, pinned: &Pins, rebound: impl Fn(&str) -> bool) -> Pins {
    let pin = |(topic, found): (&String, &PinnedTopic)| {
        let read_by_tasks = sources(plan).any(|source| source.topic == *topic);
        let Some(pinned) = pinned.get(topic).filter(|_| read_by_tasks) else {
            return (topic.clone(), *found);
        };
        let id = if rebound(topic) { found.id } else { pinned.id };
        let follows = id == found.id && !has_stateful_reader(plan, topic);
        (
            topic.clone(),
            PinnedTopic { id, partitions: if follows { found.partitions } else { pinned.partitions } },
        )
    };
    found.iter().map(pin).collect()
}

pub fn has_stateful_reader(plan: &Plan, topic: &str) -> bool {
    let mut stateful = plan.subtopologies.iter().filter(|subtopology| !subtopology.stores.is_empty());
    stateful.any(|subtopology| subtopology.sources.iter().any(|source| source.topic == topic))
}

/// A repartition topic keeps the partitions that it was made with, even when a stateless input
/// ahead of it has grown.
pub fn layout(plan: &Plan, inputs: &Pins, pinned: &Pins) -> Result<Layout, NotReady> {
    let known = pinned.iter().filter(|(topic, _)| is_internal(plan, topic)).chain(inputs);
    Ok(plan.layout(&known.map(|(topic, pin)| (topic.clone(), pin.partitions)).collect())?)
}

pub fn task_counts(layout: &Layout) -> Vec<TaskCount> {
    layout.tasks.iter().map(|(id, count)| TaskCount { subtopology: id.clone(), count: *count }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use uuid::Uuid;
    use weir_plan::TopicId;

    use super::*;

    fn plan(steps: &Value) -> Plan {
        let pipeline = json!({"name": "p", "from": {"topic": "in"}, "steps": steps, "to": {"topic": "out"}});
        weir_plan::compile(&serde_json::from_value(json!({"pipelines": [pipeline]})).unwrap(), "app", None)
            .unwrap()
    }

    fn pins(topics: &[(&str, u128, u32)]) -> Pins {
        let pin = |id, partitions| PinnedTopic { id: TopicId(Uuid::from_u128(id)), partitions };
        topics.iter().map(|(name, id, partitions)| ((*name).to_owned(), pin(*id, *partitions))).collect()
    }

    #[test]
    fn only_a_stateless_input_follows_new_partitions() {
        let (before, grown) = (pins(&[("in", 1, 4)]), pins(&[("in", 1, 6)]));
        assert_eq!(pin_inputs(&plan(&json!([{"filter": "true"}])), &grown, &before, |_| false), grown);
        assert_eq!(pin_inputs(&plan(&json!([{"count": {"store": "s"}}])), &grown, &before, |_| true), before);
    }

    #[test]
    fn a_replaced_input_keeps_its_pin_until_a_reset_moves_its_offsets() {
        let (plan, before, replaced) = (plan(&json!([])), pins(&[("in", 1, 4)]), pins(&[("in", 2, 4)]));
        assert_eq!(pin_inputs(&plan, &replaced, &before, |_| false), before);
        assert_eq!(pin_inputs(&plan, &replaced, &before, |_| true), replaced);
    }

    #[test]
    fn state_behind_a_repartition_keeps_its_partitions_when_the_input_grows() {
        let plan = plan(&json!([{"map": {"key": "value"}}, {"count": {"store": "s"}}]));
        let pinned = pins(&[("in", 1, 4), ("app-s-repartition", 2, 4), ("app-s-changelog", 3, 4)]);
        let layout = layout(&plan, &pins(&[("in", 1, 6)]), &pinned).unwrap();
        assert_eq!(layout.tasks.into_values().collect::<Vec<_>>(), [6, 4]);
        assert_eq!(layout.internal_partitions.into_values().collect::<Vec<_>>(), [4, 4]);
    }
}
