use rstest::rstest;
use serde_json::{Value, json};
use weir_crds::Reason;
use weir_kafka::admin::ConfigEntry;

use super::{repair::next_repair, verdict::shortfall, *};

fn brokers(live: i32, away: i32) -> Brokers {
    Brokers { live: (1..=live).map(|id| (id, None)).collect(), away: (live + 1..=live + away).collect() }
}

fn policy(spec: Value) -> Policy {
    Policy::of(&serde_json::from_value(spec).unwrap(), REPLICAS)
}

fn configs(pairs: &[(&str, &str)], source: ConfigSource) -> Configs {
    let entry = |value: &str| ConfigEntry { value: Some(value.to_owned()), source, synonyms: Vec::new() };
    pairs.iter().map(|(key, value)| ((*key).to_owned(), entry(value))).collect()
}

/// One partition on the first brokers, with the brokers' `min.insync.replicas`.
fn topic(replicas: i32, in_sync: i32, min_in_sync: &str) -> Replication {
    let partition = PartitionInfo {
        leader: Some(1),
        replicas: (1..=replicas).collect(),
        in_sync: (1..=in_sync).collect(),
    };
    let safeguards = Safeguards::read(&configs(&[(MIN_IN_SYNC_KEY, min_in_sync)], ConfigSource::Default));
    Replication { partitions: vec![partition], safeguards }
}

fn with(topic: Replication, overrides: &[(&str, &str)]) -> Replication {
    Replication { safeguards: Safeguards::read(&configs(overrides, ConfigSource::Topic)), ..topic }
}

fn unclean(topic: Replication) -> Replication {
    with(topic, &[(MIN_IN_SYNC_KEY, "2"), (UNCLEAN_ELECTION_KEY, "true")])
}

#[rstest]
#[case::three_brokers(json!({}), brokers(3, 0), "1", 3, Some("2"))]
#[case::one_is_away(json!({}), brokers(2, 1), "1", 3, Some("2"))]
#[case::two_are_away_and_writes_must_go_on(json!({}), brokers(1, 2), "1", 3, None)]
#[case::a_laptop(json!({}), brokers(1, 0), "1", 1, None)]
#[case::two_replicas_need_a_spare(json!({"replicationFactor": 2}), brokers(3, 0), "1", 2, None)]
#[case::the_brokers_ask_for_more(json!({"replicationFactor": 5}), brokers(5, 0), "3", 5, None)]
#[case::the_spec_wins(json!({"config": {MIN_IN_SYNC_KEY: 1}}), brokers(3, 0), "1", 3, Some("1"))]
fn a_new_topic_is_as_durable_as_the_whole_cluster_allows(
    #[case] spec: Value,
    #[case] brokers: Brokers,
    #[case] brokers_minimum: &str,
    #[case] replicas: u32,
    #[case] min_in_sync: Option<&str>,
) {
    let mut config =
        weir_crds::topic::declared_config(&serde_json::from_value(spec.clone()).unwrap()).unwrap();
    let policy = policy(spec);
    policy.complete(
        &mut config,
        &brokers,
        &configs(&[(MIN_IN_SYNC_KEY, brokers_minimum)], ConfigSource::Default),
    );
    assert_eq!(policy.replicas(&brokers), replicas);
    assert_eq!(config.get(MIN_IN_SYNC_KEY).map(String::as_str), min_in_sync);
}

#[rstest]
#[case(json!({}), topic(3, 3, "2"), brokers(3, 0), None)]
#[case(json!({}), topic(1, 1, "1"), brokers(1, 0), Some(Reason::TooFewBrokers))]
#[case(json!({}), topic(2, 2, "1"), brokers(2, 1), Some(Reason::TooFewReplicas))]
#[case(json!({}), topic(3, 3, "1"), brokers(3, 0), Some(Reason::MinInSyncTooLow))]
#[case(json!({}), topic(3, 2, "2"), brokers(2, 1), Some(Reason::UnderReplicated))]
#[case(json!({}), unclean(topic(3, 3, "2")), brokers(3, 0), Some(Reason::UncleanElection))]
#[case(json!({"replicationFactor": 1}), topic(1, 1, "1"), brokers(3, 0), Some(Reason::LoweredBySpec))]
#[case(json!({"config": {MIN_IN_SYNC_KEY: 1}}), topic(3, 3, "1"), brokers(3, 0), Some(Reason::LoweredBySpec))]
#[case(json!({"replicationFactor": 2}), topic(2, 1, "1"), brokers(3, 0), Some(Reason::UnderReplicated))]
fn the_gravest_shortfall_is_named(
    #[case] spec: Value,
    #[case] topic: Replication,
    #[case] brokers: Brokers,
    #[case] want: Option<Reason>,
) {
    assert_eq!(shortfall(&policy(spec), &topic, &brokers).map(|shortfall| shortfall.reason), want);
}

fn adds(list: &[i32]) -> Option<Repair> {
    Some(Repair::AddReplicas([(0, list.to_vec())].into()))
}

#[rstest]
#[case::thin(json!({}), topic(1, 1, "1"), brokers(3, 0), adds(&[1, 2, 3]))]
#[case::only_live_brokers_get_copies(json!({}), topic(1, 1, "1"), brokers(2, 1), adds(&[1, 2]))]
#[case::no_broker_is_free(json!({}), topic(2, 2, "1"), brokers(2, 1), None)]
#[case::declared_factor(json!({"replicationFactor": 3}), topic(1, 1, "1"), brokers(3, 0), None)]
#[case::adopted(json!({"adopt": true}), topic(1, 1, "1"), brokers(3, 0), None)]
#[case::low_minimum(json!({}), topic(3, 3, "1"), brokers(3, 0), Some(Repair::RaiseMinInSync))]
#[case::still_copying(json!({}), topic(3, 1, "1"), brokers(3, 0), None)]
#[case::two_replicas(json!({}), topic(2, 2, "1"), brokers(2, 0), None)]
#[case::declared_minimum(json!({"config": {MIN_IN_SYNC_KEY: 1}}), topic(3, 3, "1"), brokers(3, 0), None)]
#[case::set_by_hand(json!({}), with(topic(3, 3, "1"), &[(MIN_IN_SYNC_KEY, "1")]), brokers(3, 0), None)]
fn only_what_was_left_to_weir_is_repaired(
    #[case] spec: Value,
    #[case] topic: Replication,
    #[case] brokers: Brokers,
    #[case] want: Option<Repair>,
) {
    assert_eq!(next_repair(&policy(spec), &topic, &brokers), want);
}

#[test]
fn new_replicas_go_to_other_racks() {
    let racks = (1..).zip(["a", "a", "b", "b", "c"]).map(|(id, rack)| (id, Some(rack.to_owned())));
    let brokers = Brokers { live: racks.collect(), ..Default::default() };
    assert_eq!(next_repair(&policy(json!({})), &topic(1, 1, "1"), &brokers), adds(&[1, 3, 5]));
}
