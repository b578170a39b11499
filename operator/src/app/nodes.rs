//! Which nodes are down, and whether a volume is lost with them. No I/O, and no clock.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, Time},
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

pub fn age(time: &Time, now: Timestamp) -> Duration {
    now.duration_since(time.0).try_into().unwrap_or_default()
}

/// How long the node has not been ready.
pub fn down_for(node: &Node, now: Timestamp) -> Option<Duration> {
    let ready =
        node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")?;
    ready.last_transition_time.as_ref().filter(|_| ready.status != "True").map(|since| age(since, now))
}

/// Every node that reaches the volume is gone, or has been down for `timeout`. One that is merely full,
/// tainted or cordoned still has the volume.
pub fn all_lost(affinity: &NodeSelector, nodes: &[Arc<Node>], timeout: Duration, now: Timestamp) -> bool {
    let reaches = |node: &Node| affinity.node_selector_terms.iter().any(|term| may_match(term, node));
    nodes.iter().filter(|node| reaches(node)).all(|node| down_for(node, now) >= Some(timeout))
}

fn may_match(term: &NodeSelectorTerm, node: &Node) -> bool {
    let fields = BTreeMap::from([("metadata.name".to_owned(), node.name_any())]);
    term.match_expressions.iter().flatten().all(|rule| may_hold(rule, node.labels()))
        && term.match_fields.iter().flatten().all(|rule| may_hold(rule, &fields))
}

/// A rule that no label selector can express, such as a comparison, rules no node out.
fn may_hold(rule: &NodeSelectorRequirement, labels: &BTreeMap<String, String>) -> bool {
    let NodeSelectorRequirement { key, operator, values } = rule.clone();
    let rules = vec![LabelSelectorRequirement { key, operator, values }];
    let selector = Selector::try_from(LabelSelector { match_expressions: Some(rules), match_labels: None });
    selector.map_or(true, |selector| selector.matches(labels))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, zone: &str, ready: &str, since: i64) -> Arc<Node> {
        let since = Timestamp::from_second(since).unwrap();
        let node = json!({
            "metadata": {"name": name, "labels": {"host": name, "zone": zone}},
            "spec": {"unschedulable": name == "cordoned"},
            "status": {"conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}]},
        });
        Arc::new(serde_json::from_value(node).unwrap())
    }

    fn on(key: &str, value: &str) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]})
    }

    fn named(name: &str) -> Value {
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]})
    }

    #[rstest]
    #[case::its_node_is_cordoned(json!([on("host", "cordoned")]), false)]
    #[case::its_node_is_only_just_down(json!([on("host", "fresh")]), false)]
    #[case::its_node_is_long_down(json!([on("host", "dead")]), true)]
    #[case::its_node_is_gone(json!([on("host", "gone")]), true)]
    #[case::its_zone_has_a_node_left(json!([on("zone", "a")]), false)]
    #[case::another_term_has_a_node(json!([on("host", "dead"), on("host", "cordoned")]), false)]
    #[case::a_live_node_by_name(json!([named("cordoned")]), false)]
    #[case::a_dead_node_by_name(json!([named("dead")]), true)]
    #[case::a_comparison(json!([{"matchExpressions": [{"key": "n", "operator": "Gt", "values": ["1"]}]}]), false)]
    fn a_volume_is_lost_only_with_every_node_that_reaches_it(#[case] terms: Value, #[case] lost: bool) {
        let nodes = [
            node("cordoned", "a", "True", 0),
            node("dead", "a", "Unknown", 700),
            node("fresh", "b", "False", 701),
        ];
        let affinity = serde_json::from_value(json!({"nodeSelectorTerms": terms})).unwrap();
        let now = Timestamp::from_second(1000).unwrap();
        assert_eq!(all_lost(&affinity, &nodes, Duration::from_secs(300), now), lost);
    }
}
