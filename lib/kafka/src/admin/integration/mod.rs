//! Admin calls and the idle group member, against the broker that `WEIR_TEST_KAFKA` names.

mod groups;
mod offsets;
mod topics;

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use uuid::Uuid;

use crate::{Admin, ClientSettings, NewTopic, TopicDescription, TopicPartition};

const PATIENCE: Duration = Duration::from_secs(60);

fn settings() -> ClientSettings {
    ClientSettings::plaintext(
        &std::env::var("WEIR_TEST_KAFKA").unwrap_or_else(|_| "127.0.0.1:9092".to_owned()),
    )
}

fn admin() -> Admin {
    Admin::new(&settings()).unwrap().with_timeout(PATIENCE)
}

fn unique() -> String {
    format!("admin-{}", Uuid::new_v4())
}

fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Creates a topic of one partition.
fn create(admin: &Admin, name: &str) -> (TopicPartition, TopicDescription) {
    let topic = NewTopic { name: name.to_owned(), partitions: Some(1), ..NewTopic::default() };
    super::all(admin.create_topics(&[topic]).unwrap()).unwrap();
    (TopicPartition::new(name, 0), eventually("the topic", || admin.describe_topic(name).unwrap()))
}

/// Writes a record for each time, and the offset 7 for the group `id`, in a transaction that it leaves open.
fn open_transaction(id: &str, topic: &str, times: &[i64]) -> BaseProducer {
    let producer: BaseProducer =
        settings().client_config("test").set("transactional.id", id).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    for time in times {
        producer.send(BaseRecord::to(topic).key("key").payload("value").timestamp(*time)).unwrap();
    }
    let mut offsets = TopicPartitionList::new();
    let mut offset = offsets.add_partition(topic, 0);
    offset.set_offset(Offset::Offset(7)).unwrap();
    offset.set_metadata("clock");
    let consumer: BaseConsumer = settings().client_config("test").set("group.id", id).create().unwrap();
    producer.send_offsets_to_transaction(&offsets, &consumer.group_metadata().unwrap(), PATIENCE).unwrap();
    producer.flush(PATIENCE).unwrap();
    producer
}
