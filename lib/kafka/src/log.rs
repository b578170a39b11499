//! Reads a one-partition topic from its start to a known end, and then follows it.

use std::time::{Duration, Instant};

use crate::{
    Admin, BatchConsumer, ClientSettings, ConsumerOptions, ErrorKind, KafkaError, Message, Notice,
    OffsetSpec, Result, TopicPartition, Waker, consumer::FROM_START,
};

const OPTIONS: ConsumerOptions =
    ConsumerOptions { prefetch_bytes: 4 << 20, fetch_wait: Duration::from_millis(500) };

/// A transaction marker wakes no poll, so the position is looked at this often.
const MARKER_WAIT: Duration = Duration::from_millis(2);

/// It sees committed records only. After an error of kind `NotFound` the topic is gone or is
/// another one, and what was read from it no longer holds.
pub struct LogReader {
    consumer: BatchConsumer,
    partition: TopicPartition,
    position: i64,
    /// It holds for a compacted topic, unless records were deleted from it.
    assumes_start_at_zero: bool,
}

impl LogReader {
    pub fn new(settings: &ClientSettings, topic: &str) -> Result<Self> {
        let (mut consumer, partition) =
            (BatchConsumer::new(settings, topic, OPTIONS)?, TopicPartition::new(topic, 0));
        // Asked for the start before it knows the leader, librdkafka waits half a second.
        consumer.start(&partition, 0)?;
        Ok(Self { consumer, partition, position: 0, assumes_start_at_zero: true })
    }

    /// Every committed record below it has been visited.
    pub fn position(&self) -> i64 {
        self.position
    }

    pub fn waker(&self) -> Waker {
        self.consumer.waker()
    }

    /// Returns as soon as there are records, and says whether there were any.
    pub fn poll(&mut self, timeout: Duration, mut visit: impl FnMut(&Message)) -> Result<bool> {
        let (mut any, mut starts_later, mut outcome) = (false, false, Ok(()));
        for message in self.consumer.poll(timeout, 1000).messages() {
            match message.notice() {
                None => {
                    visit(message);
                    any = true;
                }
                Some(Notice::End(offset)) => self.position = self.position.max(offset),
                Some(Notice::OutOfRange(_)) if self.assumes_start_at_zero && self.position == 0 && !any => {
                    starts_later = true
                }
                Some(Notice::OutOfRange(cause)) => outcome = Err(KafkaError::new(ErrorKind::NotFound, cause)),
                Some(Notice::Failed(error)) => outcome = outcome.and(Err(error)),
            }
        }
        if starts_later {
            self.assumes_start_at_zero = false;
            self.consumer.start(&self.partition, FROM_START)?;
        }
        self.position = self.position.max(self.consumer.position(&self.partition).unwrap_or(0));
        outcome
            .map(|()| any)
            .map_err(|error| error.context(format_args!("reading topic {}", self.partition.topic)))
    }

    /// Says whether it got to `end` in time.
    pub fn read_to(&mut self, end: i64, timeout: Duration, mut visit: impl FnMut(&Message)) -> Result<bool> {
        let started = Instant::now();
        while self.position < end && started.elapsed() < timeout {
            self.poll(MARKER_WAIT.max(started.elapsed() / 16), &mut visit)?;
        }
        Ok(self.position >= end)
    }

    pub fn offset(&self, admin: &Admin, spec: OffsetSpec) -> Result<i64> {
        let offsets = admin.list_offsets(std::slice::from_ref(&self.partition), spec)?;
        offsets
            .into_values()
            .next()
            .ok_or_else(|| KafkaError::new(ErrorKind::Other, format!("{} has no offsets", self.partition)))
    }

    /// Reads all that was written before this call, and waits out any open transaction among it.
    pub fn read_to_end(
        &mut self,
        admin: &Admin,
        timeout: Duration,
        visit: impl FnMut(&Message),
    ) -> Result<()> {
        let end = self.offset(admin, OffsetSpec::HighWatermark)?;
        if self.read_to(end, timeout, visit)? {
            return Ok(());
        }
        let message = format!("reading {} stopped at offset {} of {end}", self.partition, self.position);
        Err(KafkaError::new(ErrorKind::Transient, message))
    }
}
