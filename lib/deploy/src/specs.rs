//! The settings of the topics that an app makes.

use std::collections::BTreeMap;

use weir_crds::{Scalar, app::InternalTopics, topic::ManagedTopicSpec};
use weir_plan::{PlannedTopic, TopicRole};

/// It may be made again if it is lost: the plan is in the spec, and the grants can be given anew.
pub fn control(internal: &InternalTopics) -> ManagedTopicSpec {
    let mut config = BTreeMap::from([
        ("cleanup.policy".to_owned(), Scalar::from("compact")),
        // Every pod start reads the whole topic, and compaction spares the newest segment.
        ("segment.bytes".to_owned(), Scalar::from("1048576")),
        // A grant that an unclean election took back could be given twice.
        ("unclean.leader.election.enable".to_owned(), Scalar::from("false")),
    ]);
    config.extend(internal.config.clone().into_iter().filter(|(key, _)| key == "min.insync.replicas"));
    ManagedTopicSpec {
        partitions: Some(1),
        replication_factor: internal.replication_factor,
        config,
        ..Default::default()
    }
}

/// A changelog or a repartition topic. An empty one would pass for the real one, so it is made once.
pub fn internal(internal: &InternalTopics, planned: &PlannedTopic, partitions: u32) -> ManagedTopicSpec {
    let mut config = internal.config.clone();
    config.extend(planned.config.iter().map(|(key, value)| (key.clone(), Scalar::from(value))));
    if planned.role == TopicRole::Changelog && planned.config.contains_key("retention.ms") {
        // A trim frees only whole segments, and by default one spans a week.
        config.entry("segment.ms".to_owned()).or_insert_with(|| "86400000".into());
    }
    if planned.role == TopicRole::Repartition {
        // Its reader trims it. The broker's `log.retention.bytes` would delete unread records.
        config.insert("retention.bytes".to_owned(), "-1".into());
    }
    ManagedTopicSpec {
        partitions: Some(partitions),
        replication_factor: internal.replication_factor,
        config,
        create_once: true,
        ..Default::default()
    }
}

/// A sink or a dead-letter topic with `create`.
pub fn created(planned: &PlannedTopic) -> ManagedTopicSpec {
    let create = planned.create.clone().unwrap_or_default();
    ManagedTopicSpec {
        partitions: create.partitions,
        replication_factor: create.replication_factor,
        retention: create.retention,
        roll: create.roll,
        config: create.config,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use weir_crds::{app::StreamAppSpec, topic::declared_config};

    use super::*;

    #[test]
    fn the_broker_expires_nothing_of_a_repartition_topic() {
        let steps = json!([{"map": {"key": "value"}}, {"count": {"store": "s"}}]);
        let pipeline = json!({"name": "p", "from": {"topic": "in"}, "steps": steps, "to": {"topic": "out"}});
        let spec: StreamAppSpec = from_value(json!({"pipelines": [pipeline]})).unwrap();
        let plan = weir_plan::compile(&spec, "app", None).unwrap();
        let planned = plan.topics.iter().find(|planned| planned.role == TopicRole::Repartition).unwrap();
        let config = declared_config(&internal(&spec.internal_topics, planned, 1)).unwrap();
        assert_eq!([&config["retention.ms"], &config["retention.bytes"]], ["-1", "-1"]);
    }
}
