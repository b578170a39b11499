//! Reads part of a changelog on the calling thread, for a check or a repair that no restorer makes.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use weir_kafka::{BatchConsumer, ClientSettings, ConsumerOptions, Message, Notice, TopicPartition};
use weir_supervisor::Failure;

use crate::topology::Topology;

const OPTIONS: ConsumerOptions =
    ConsumerOptions { prefetch_bytes: 2 << 20, fetch_wait: Duration::from_millis(100) };
const POLL_RECORDS: usize = 4096;

/// Gives `visit` the committed records, some at a time, and perhaps some past the end.
pub fn scan(
    topology: &Topology,
    settings: &ClientSettings,
    partition: &TopicPartition,
    mut offsets: Range<i64>,
    mut visit: impl FnMut(&[&Message]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut consumer =
        BatchConsumer::new(settings, &format!("{}-scan", topology.transactional_id()), OPTIONS)
            .map_err(Failure::kafka)?;
    consumer.start(partition, offsets.start).map_err(Failure::kafka)?;
    let mut moved = Instant::now();
    while !offsets.is_empty() {
        let (batch, before, mut records) =
            (consumer.poll(OPTIONS.fetch_wait, POLL_RECORDS), offsets.start, Vec::new());
        for message in batch.messages() {
            match message.notice() {
                None => {
                    offsets.start = message.offset() + 1;
                    records.push(message);
                }
                Some(Notice::End(offset)) => offsets.start = offset,
                Some(Notice::Failed(error)) if error.is_transient() => {}
                Some(Notice::Failed(error)) => return Err(Failure::kafka(error)),
                Some(Notice::OutOfRange(_)) => return Err(Failure::Recheck),
            }
        }
        visit(&records)?;
        if offsets.start > before {
            moved = Instant::now();
        } else if moved.elapsed() > topology.timers().call_timeout() {
            return Err(Failure::unavailable(format_args!(
                "{partition} cannot be read from offset {before}"
            )));
        }
    }
    Ok(())
}
