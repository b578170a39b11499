//! Names, partitions and replicas: what Weir creates, what it grows, and what it will not do. Pure.

use weir_crds::Reason;
use weir_crds::connection::{KafkaConnectionSpec, Limits};
use weir_crds::topic::ManagedTopicSpec;
use weir_deploy::durability::Policy;
use weir_kafka::admin::Brokers;

use super::problem::Problem;
use crate::ledger::LEDGER_TOPIC;

const MAX_NAME_LENGTH: usize = 249;

pub fn check_name(connection: &KafkaConnectionSpec, namespace: &str, topic: &str) -> Result<(), Problem> {
    if topic.len() > MAX_NAME_LENGTH || matches!(topic, "." | "..") {
        let message = format!(
            "Kafka does not allow this name; set spec.topicName to one of at most {MAX_NAME_LENGTH} characters"
        );
        return Err(Problem::new(Reason::InvalidSpec, message));
    }
    if topic == LEDGER_TOPIC || topic.starts_with("__") {
        let message =
            format!("the name {topic} is reserved for Kafka's and Weir's own topics; choose another");
        return Err(Problem::new(Reason::NameNotAllowed, message));
    }
    let Some(rules) = &connection.namespaces else { return Ok(()) };
    let rules: Vec<_> = rules.iter().filter(|rule| rule.name == namespace).collect();
    let prefixes: Vec<_> = rules.iter().flat_map(|rule| &rule.prefixes).map(String::as_str).collect();
    if rules.iter().any(|rule| rule.prefixes.is_empty())
        || prefixes.iter().any(|prefix| topic.starts_with(prefix))
    {
        return Ok(());
    }
    let allowed = match prefixes.as_slice() {
        [] => "no topics".to_owned(),
        prefixes => format!("only names that start with {}", prefixes.join(" or ")),
    };
    Err(Problem::new(
        Reason::NameNotAllowed,
        format!("spec.namespaces of the KafkaConnection gives {namespace} {allowed}"),
    ))
}

/// Such names are by custom those of a cluster's services, as `_schemas` is. A rule that allows every name does not
/// cover them.
pub fn is_reserved(connection: &KafkaConnectionSpec, namespace: &str, topic: &str) -> bool {
    let rules = connection.namespaces.iter().flatten().filter(|rule| rule.name == namespace);
    let mut prefixes = rules.flat_map(|rule| &rule.prefixes);
    topic.starts_with('_') && !prefixes.any(|prefix| prefix.starts_with('_') && topic.starts_with(prefix))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub partitions: u32,
    pub replicas: u32,
}

pub fn for_creation(
    spec: &ManagedTopicSpec,
    connection: &KafkaConnectionSpec,
    brokers: &Brokers,
) -> Result<Shape, Problem> {
    let defaults = &connection.topic_defaults;
    let replicas = Policy::of(spec, defaults.replication_factor).replicas(brokers);
    if replicas > brokers.count() {
        return Err(not_enough_brokers(replicas, brokers.count()));
    }
    Ok(Shape { partitions: spec.partitions.unwrap_or(defaults.partitions), replicas })
}

/// The partition count to grow to, if any. `stateful_reader` names an app whose state follows the partitions.
pub fn growth(
    spec: &ManagedTopicSpec,
    partitions: u32,
    stateful_reader: Option<&str>,
) -> Result<Option<u32>, Problem> {
    let Some(wanted) = spec.partitions.filter(|wanted| *wanted != partitions) else { return Ok(None) };
    if wanted < partitions {
        let message = format!(
            "spec.partitions is {wanted}, but the topic has {partitions} and Kafka cannot remove any; set it to {partitions}"
        );
        return Err(Problem::new(Reason::FewerPartitions, message));
    }
    if let Some(app) = stateful_reader {
        let message = format!(
            "spec.partitions is {wanted}, but StreamApp {app} keeps state for the {partitions} that there are, and keys \
             would move away from it; set it to {partitions}, or move the app to a new topic"
        );
        return Err(Problem::new(Reason::StatefulReader, message));
    }
    Ok(Some(wanted))
}

/// `replicas` holds each partition's count.
pub fn replication_mismatch(spec: &ManagedTopicSpec, replicas: &[u32], brokers: u32) -> Option<Problem> {
    let wanted = spec.replication_factor?;
    let actual = replicas.iter().find(|count| **count != wanted)?;
    if wanted > brokers {
        return Some(not_enough_brokers(wanted, brokers));
    }
    let message = format!(
        "spec.replicationFactor is {wanted}, but a partition has {actual} replicas, and Weir moves none; \
         reassign the partitions, or change the field"
    );
    Some(Problem::new(Reason::ReplicationFactorDiffers, message))
}

fn not_enough_brokers(wanted: u32, brokers: u32) -> Problem {
    let message = format!(
        "spec.replicationFactor is {wanted}, but the number of brokers is {brokers}; lower it, or add brokers"
    );
    Problem::new(Reason::NotEnoughBrokers, message)
}

/// What this installation holds through one connection, orphans included, since they weigh on Kafka alike.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub topics: u32,
    pub partitions: u32,
}

impl Usage {
    /// Adds `more`, unless that goes over a limit.
    pub fn reserve(&mut self, more: Self, limits: &Limits) -> Result<(), Problem> {
        let budgets = [
            ("topics", self.topics, more.topics, limits.topics),
            ("partitions", self.partitions, more.partitions, limits.partitions),
        ];
        for (what, used, more, limit) in budgets {
            if let Some(limit) = limit.filter(|limit| more > 0 && used.saturating_add(more) > *limit) {
                let message = format!(
                    "{more} more would exceed spec.limits.{what} of the KafkaConnection, which is {limit}; \
                     raise it, or delete topics, orphans included"
                );
                return Err(Problem::new(Reason::LimitExceeded, message));
            }
        }
        self.topics = self.topics.saturating_add(more.topics);
        self.partitions = self.partitions.saturating_add(more.partitions);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn connection() -> KafkaConnectionSpec {
        let namespaces = json!([{"name": "shop", "prefixes": ["shop-"]}, {"name": "admin"}]);
        serde_json::from_value(json!({"bootstrapServers": [], "namespaces": namespaces})).unwrap()
    }

    #[rstest]
    #[case("shop", "shop-orders", true)]
    #[case("shop", "orders", false)]
    #[case("admin", "orders", true)]
    #[case("stranger", "shop-orders", false)]
    #[case("admin", "_weir-topics", false)]
    #[case("admin", "__consumer_offsets", false)]
    fn a_namespace_owns_only_its_own_names(
        #[case] namespace: &str,
        #[case] topic: &str,
        #[case] allowed: bool,
    ) {
        assert_eq!(check_name(&connection(), namespace, topic).is_ok(), allowed);
    }

    #[test]
    fn only_the_default_replication_factor_is_capped_by_the_brokers() {
        let mut spec = ManagedTopicSpec::default();
        let brokers = Brokers { live: [(1, None)].into(), away: [2].into() };
        assert_eq!(for_creation(&spec, &connection(), &brokers), Ok(Shape { partitions: 8, replicas: 2 }));
        spec.replication_factor = Some(3);
        assert_eq!(
            for_creation(&spec, &connection(), &brokers).unwrap_err().reason,
            Reason::NotEnoughBrokers
        );
    }

    #[rstest]
    #[case(None, None, Ok(None))]
    #[case(Some(4), Some("app"), Ok(None))]
    #[case(Some(6), None, Ok(Some(6)))]
    #[case(Some(6), Some("app"), Err(Reason::StatefulReader))]
    #[case(Some(2), None, Err(Reason::FewerPartitions))]
    fn partitions_only_grow_and_not_under_state(
        #[case] partitions: Option<u32>,
        #[case] reader: Option<&str>,
        #[case] want: Result<Option<u32>, Reason>,
    ) {
        let spec = ManagedTopicSpec { partitions, ..Default::default() };
        assert_eq!(growth(&spec, 4, reader).map_err(|problem| problem.reason), want);
    }

    #[test]
    fn a_full_topic_budget_still_lets_partitions_grow() {
        let limits = Limits { topics: Some(1), partitions: Some(10) };
        let mut usage = Usage { topics: 2, partitions: 8 };
        assert!(usage.reserve(Usage { topics: 1, partitions: 1 }, &limits).is_err());
        assert!(usage.reserve(Usage { topics: 0, partitions: 2 }, &limits).is_ok());
        assert!(usage.reserve(Usage { topics: 0, partitions: 1 }, &limits).is_err());
    }
}
