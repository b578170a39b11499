//! The floor for `make bench`: its filter, written by hand on librdkafka's batch call, exactly once.
//!
//! Usage: `bare-filter BOOTSTRAP GROUP INPUT PARTITIONS OUTPUT`

use std::{
    collections::{BTreeMap, HashMap},
    error::Error,
    time::{Duration, Instant},
};

use weir_kafka::{
    Admin, BatchConsumer, ClientSettings, CommittedOffset, ConsumerOptions, Outgoing, ProducerOptions,
    TopicPartition, TransactionalProducer,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(serde::Deserialize)]
struct Order<'a> {
    country: &'a str,
    total: i64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [bootstrap, group, input, partitions, output] = &arguments[..] else {
        return Err("usage: bare-filter BOOTSTRAP GROUP INPUT PARTITIONS OUTPUT".into());
    };
    let settings = ClientSettings::plaintext(bootstrap);
    let mut producer = TransactionalProducer::initialise(
        &settings,
        &Admin::new(&settings)?,
        group,
        ProducerOptions::default(),
    )?;
    let output = producer.destination(output)?;
    let options = ConsumerOptions { prefetch_bytes: 16 << 20, fetch_wait: COMMIT_INTERVAL };
    let (mut consumer, mut inputs) = (BatchConsumer::new(&settings, group, options)?, HashMap::new());
    for partition in 0..partitions.parse()? {
        let partition = TopicPartition::new(input, partition);
        inputs.insert(consumer.start(&partition, 0)?, partition);
    }
    loop {
        let (began, mut offsets) = (Instant::now(), BTreeMap::new());
        producer.begin()?;
        while began.elapsed() < COMMIT_INTERVAL {
            for (key, run) in consumer.poll(COMMIT_INTERVAL, 1024).runs() {
                let (from, mut next) = (&inputs[&key], None);
                for message in run.iter().filter(|message| message.notice().is_none()) {
                    let order: Order = serde_json::from_slice(message.value().unwrap_or_default())?;
                    if order.country == "DE" && order.total > 100 {
                        let (key, value, timestamp) = (message.key(), message.value(), message.timestamp());
                        let partition = Some(from.partition);
                        producer.send(
                            output,
                            &Outgoing {
                                partition,
                                timestamp: Some(timestamp),
                                key,
                                value,
                                ..Default::default()
                            },
                        )?;
                    }
                    next = Some(message.offset() + 1);
                }
                offsets.extend(
                    next.map(|offset| (from.clone(), CommittedOffset { offset, metadata: String::new() })),
                );
            }
        }
        producer.flush()?;
        producer.send_offsets(group, &offsets)?;
        producer.commit()?;
    }
}
