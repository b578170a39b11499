//! Producers, consumers and the control topic, against the broker that `WEIR_TEST_KAFKA` names.

use std::{collections::BTreeMap, time::Duration};

use weir_plan::{
    AppNames,
    control::{ControlRecord, Owner},
};

use crate::{
    Admin, ClientSettings, ErrorKind, LogReader, NewTopic, Outgoing, Producer, TransactionalProducer,
    admin::all,
    control::{ControlReader, ControlWriter, with_bytes},
};

const PATIENCE: Duration = Duration::from_secs(40);

/// An app id of its own, whose control topic exists.
struct Fixture {
    settings: ClientSettings,
    admin: Admin,
    app: String,
    topic: String,
}

impl Fixture {
    fn new() -> Self {
        let settings =
            ClientSettings::plaintext(&std::env::var("WEIR_TEST_KAFKA").unwrap_or("127.0.0.1:9092".into()));
        let (admin, app) = (Admin::new(&settings).unwrap(), format!("producer-{}", uuid::Uuid::new_v4()));
        let topic = AppNames(&app).control_topic();
        let new = NewTopic {
            name: topic.clone(),
            partitions: Some(1),
            replication_factor: None,
            config: [].into(),
        };
        all(admin.create_topics(&[new]).unwrap()).unwrap();
        let started = std::time::Instant::now();
        while admin.describe_topic(&topic).unwrap().is_none() {
            assert!(started.elapsed() < PATIENCE, "waiting for {topic} to appear");
        }
        Self { settings, admin, app, topic }
    }

    fn open_transaction(&self, id: &str, record: &ControlRecord) -> TransactionalProducer {
        let options = crate::ProducerOptions { timeout: 2 * PATIENCE, ..Default::default() };
        let mut producer =
            TransactionalProducer::initialise(&self.settings, &self.admin, id, options).unwrap();
        let topic = producer.destination(&self.topic).unwrap();
        producer.begin().unwrap();
        with_bytes(record, |record| producer.send(topic, record)).unwrap();
        producer.flush().unwrap();
        producer
    }
}

#[test]
fn null_and_empty_stay_apart_in_keys_values_and_headers() {
    let kafka = Fixture::new();
    let sent = [
        Outgoing { timestamp: Some(1), key: Some(b""), value: None, tag: Some(2), ..Default::default() },
        Outgoing {
            timestamp: Some(2),
            value: Some(b""),
            headers: &[(b"a", None), (b"", Some(b"")), (b"a", Some(b"\0"))],
            ..Default::default()
        },
    ];
    let mut producer = Producer::new(&kafka.settings, "test", Default::default()).unwrap();
    let topic = producer.destination(&kafka.topic).unwrap();
    sent.iter().for_each(|record| producer.send(topic, record).unwrap());
    let delivered = producer.flush().unwrap();
    assert_eq!([0, 2].map(|tag| delivered.end(tag)), [None, Some(1)]);

    let mut expected = sent.iter();
    let mut reader = LogReader::new(&kafka.settings, &kafka.topic).unwrap();
    let check = |message: &crate::Message| {
        let (want, mut headers) = (expected.next().unwrap(), Vec::new());
        message.headers(&mut headers);
        assert_eq!(
            (Some(message.timestamp()), message.key(), message.value()),
            (want.timestamp, want.key, want.value)
        );
        assert_eq!(headers, want.headers);
    };
    reader.read_to_end(&kafka.admin, PATIENCE, check).unwrap();
    assert_eq!(expected.len(), 0);
}

#[test]
fn a_log_whose_first_records_were_deleted_is_read_from_its_start() {
    let kafka = Fixture::new();
    let mut producer = Producer::new(&kafka.settings, "test", Default::default()).unwrap();
    let topic = producer.destination(&kafka.topic).unwrap();
    (0..3).for_each(|_| producer.send(topic, &Outgoing::default()).unwrap());
    producer.flush().unwrap();
    all(kafka.admin.delete_records(&[(crate::TopicPartition::new(&kafka.topic, 0), 2)].into()).unwrap())
        .unwrap();

    let (mut reader, mut offsets) = (LogReader::new(&kafka.settings, &kafka.topic).unwrap(), Vec::new());
    reader.read_to_end(&kafka.admin, PATIENCE, |message| offsets.push(message.offset())).unwrap();
    assert_eq!(offsets, [2]);
}

#[test]
fn only_the_newest_writer_commits() {
    let kafka = Fixture::new();
    let (app, owner) = (AppNames(&kafka.app), [ControlRecord::Owner(Owner::Standalone)]);
    let mut old = ControlWriter::initialise(&kafka.settings, &kafka.admin, app).unwrap();
    let mut new = ControlWriter::initialise(&kafka.settings, &kafka.admin, app).unwrap();
    assert_eq!(old.commit(&owner, &BTreeMap::new()).unwrap_err().kind(), ErrorKind::Fenced);

    let mut reader = ControlReader::new(&kafka.settings, app).unwrap();
    assert_eq!(reader.catch_up(&kafka.admin, PATIENCE).unwrap().owner, None);
    new.commit(&owner, &BTreeMap::new()).unwrap();
    assert_eq!(reader.catch_up(&kafka.admin, PATIENCE).unwrap().owner, Some(Owner::Standalone));
}

#[test]
fn a_reader_ends_the_transaction_of_a_dead_writer() {
    let kafka = Fixture::new();
    let app = AppNames(&kafka.app);
    let mut dead = kafka.open_transaction(&app.control_writer(), &ControlRecord::Owner(Owner::Standalone));
    let mut reader = ControlReader::new(&kafka.settings, app).unwrap();
    assert_eq!(reader.catch_up(&kafka.admin, PATIENCE).unwrap().owner, None);
    assert_eq!(dead.commit().unwrap_err().kind(), ErrorKind::Fenced);
}
