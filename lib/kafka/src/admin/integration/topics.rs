use std::collections::BTreeMap;
use std::net::TcpListener;

use super::*;
use crate::admin::{ConfigChanges, ConfigSource, all};
use crate::{ErrorKind, OffsetSpec};

#[test]
fn no_question_about_a_missing_topic_creates_it() {
    let (admin, name) = (admin(), unique());
    let partition = TopicPartition::new(&name, 0);
    let partitions = [partition.clone()];

    assert_eq!(admin.describe_topic(&name), Ok(None));
    assert!(admin.list_offsets(&partitions, OffsetSpec::Start).unwrap_err().is_not_found());
    assert!(all(admin.describe_topic_configs(&[&name]).unwrap()).unwrap_err().is_not_found());
    assert!(all(admin.describe_producers(&partitions).unwrap()).unwrap_err().is_not_found());
    assert!(all(admin.delete_records(&[(partition, 1)].into()).unwrap()).unwrap_err().is_not_found());
    assert_eq!(admin.log_sizes(&partitions), Ok(BTreeMap::new()));
    assert_eq!(admin.committed_offsets(&name, &partitions), Ok(BTreeMap::new()));

    // This fails if the topic exists.
    create(&admin, &name);
    assert!(admin.list_topics().unwrap().contains(&name));
}

#[test]
fn a_bad_topic_fails_alone_in_its_batch() {
    let (admin, good, taken, wide) = (admin(), unique(), unique(), unique());
    create(&admin, &taken);
    let topic = |name: &str| NewTopic { name: name.to_owned(), ..NewTopic::default() };
    let too_wide = NewTopic { replication_factor: Some(99), ..topic(&wide) };

    let answers = admin
        .create_topics(&[topic(&good), topic(&good), topic(&taken), too_wide, topic("a\0b"), topic("a b")])
        .unwrap();

    let kind = |name: &str| answers[name].as_ref().err().map(crate::KafkaError::kind);
    assert_eq!(kind(&good), None);
    assert_eq!(kind(&taken), Some(ErrorKind::AlreadyExists));
    assert_eq!([&wide, "a\0b", "a b"].map(kind), [Some(ErrorKind::Invalid); 3]);
}

#[test]
fn a_topic_grows_and_does_not_shrink() {
    let (admin, name) = (admin(), unique());
    create(&admin, &name);
    let grow = |total| all(admin.create_partitions(&[(name.clone(), total)].into()).unwrap());

    grow(3).unwrap();
    let topic = eventually("growth", || {
        admin.describe_topic(&name).unwrap().filter(|topic| topic.partition_count() == 3)
    });

    let broker = admin.describe_cluster().unwrap().brokers[0].id;
    assert!(topic.partitions.iter().all(|partition| partition.replicas == [broker]));
    assert_eq!(grow(2).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(!admin.reassigning_topics().unwrap().contains(&name));
}

#[test]
fn a_config_change_leaves_other_keys_alone_and_a_reset_shows_the_brokers_value() {
    let (admin, name) = (admin(), unique());
    create(&admin, &name);
    let alter = |key: &str, value: Option<&str>| {
        let changes = ConfigChanges::from([(key.to_owned(), value.map(str::to_owned))]);
        all(admin.alter_topic_configs(&[(name.clone(), changes)].into()).unwrap())
    };
    alter("retention.ms", Some("60000")).unwrap();
    alter("segment.ms", Some("70000")).unwrap();
    alter("retention.ms", None).unwrap();

    let configs = eventually("the changes", || {
        let configs = all(admin.describe_topic_configs(&[&name]).unwrap()).unwrap().remove(&name)?;
        let sources = ["segment.ms", "retention.ms"].map(|key| configs[key].source);
        (sources == [ConfigSource::Topic, ConfigSource::Default]).then_some(configs)
    });
    assert_eq!(configs["segment.ms"].value.as_deref(), Some("70000"));
    assert_eq!(configs["segment.ms"].synonyms[0].name, "segment.ms");
    assert_eq!(alter("retention.ms", Some("soon")).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn deleting_an_old_id_spares_the_new_topic_of_that_name() {
    let (admin, name) = (admin(), unique());
    let (_, old) = create(&admin, &name);
    all(admin.delete_topics(&[old.id]).unwrap()).unwrap();
    eventually("the deletion", || admin.describe_topic(&name).unwrap().is_none().then_some(()));
    let (_, new) = create(&admin, &name);

    assert!(all(admin.delete_topics(&[old.id]).unwrap()).unwrap_err().is_not_found());
    assert_eq!(admin.describe_topic(&name).unwrap().map(|topic| topic.id), Some(new.id));
}

#[test]
fn a_client_bound_to_another_cluster_writes_nothing_and_reports_nothing_missing() {
    let (admin, name) = (admin(), unique());
    let (partition, topic) = create(&admin, &name);
    let astray = admin.bound_to("another");

    let errors = [
        astray.create_topics(&[NewTopic { name: unique(), ..NewTopic::default() }]).err(),
        astray.create_partitions(&[(name.clone(), 2)].into()).err(),
        astray.alter_topic_configs(&[(name.clone(), ConfigChanges::new())].into()).err(),
        astray.delete_records(&[(partition, 0)].into()).err(),
        astray.delete_topics(&[topic.id]).err(),
        astray.delete_group(&name).err(),
        astray.fence(&name).err(),
        astray.describe_topic(&unique()).err(),
        astray.list_topics().err(),
    ];

    assert_eq!(errors.map(|error| error.map(|error| error.kind())), [Some(ErrorKind::WrongCluster); 9]);
    let at_home = admin.bound_to(&admin.describe_cluster().unwrap().id);
    assert_eq!(
        at_home.describe_topic(&name).unwrap().map(|found| (found.id, found.partition_count())),
        Some((topic.id, 1))
    );
}

#[test]
fn a_broker_that_says_nothing_gives_transient_errors_and_never_a_missing_topic() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = ClientSettings::plaintext(&silent.local_addr().unwrap().to_string());
    let admin = Admin::new(&settings).unwrap().with_timeout(Duration::from_millis(200));

    assert!(admin.describe_topic("orders").unwrap_err().is_transient());
    assert!(admin.list_topics().unwrap_err().is_transient());
    assert!(admin.fence("orders-0").unwrap_err().is_transient());
}
