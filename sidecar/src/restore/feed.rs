//! One partition of a changelog, on its way into one store.

use std::sync::Arc;

use weir_engine::{Record, StoreCodec};
use weir_kafka::{Message, TopicPartition};
use weir_plan::report::reason;

use crate::{
    failure::{Failure, problem},
    store::{Mark, StateStore},
};

pub struct Feed {
    pub store: Arc<StateStore>,
    pub codec: StoreCodec,
    pub partition: TopicPartition,
    /// The offset at which this restore began.
    pub start: i64,
    pub began_empty: bool,
    pub mark: Mark,
    /// The store is usable once it has every committed record below this.
    pub target: i64,
    pub stops_at_target: bool,
    pub max_staleness_ms: Option<i64>,
}

impl Feed {
    pub fn reached_target(&self) -> bool {
        self.mark.offset >= self.target
    }

    /// Takes records only. Those that the store has already are passed over.
    pub fn apply(&mut self, records: &[Message], now_ms: i64) -> Result<(), Failure> {
        // A copy that has been behind for long must not carry on as if it had seen every delete.
        // Only a restore from nothing may, since starting it again would not make it any faster.
        if (self.reached_target() || !self.began_empty)
            && self.max_staleness_ms.is_some_and(|limit| now_ms - self.mark.current_at > limit)
        {
            return Err(Failure::Recheck);
        }
        let (wanted, mut headers, mut outcome) = (self.mark.offset..self.limit(), Vec::new(), Ok(()));
        self.store.expire_for_load(&self.codec, records.last().map_or(0, Message::timestamp));
        self.store.load(self.partition.partition, |writes| {
            for message in records.iter().filter(|message| wanted.contains(&message.offset())) {
                if self.codec.reads_headers() {
                    message.headers(&mut headers);
                }
                let (offset, timestamp) = (message.offset(), message.timestamp());
                let record = Record { offset, timestamp, key: message.key(), value: message.value(), headers: &headers };
                if let Err(cause) = self.codec.restore(&record, writes) {
                    let message = format!(
                        "the changelog {} has a record at offset {offset} that does not fit its store: {cause}; \
                         correct the step, or raise spec.reset.sequence with state: Clear",
                        self.partition
                    );
                    outcome = Err(Failure::Halt(problem(reason::BAD_RECORD, message)));
                    break;
                }
                self.mark.offset = offset + 1;
            }
            self.mark.seen_end = self.mark.seen_end.max(self.mark.offset);
            self.mark
        })?;
        outcome
    }

    /// Moves past markers, aborted batches and compacted gaps, which no record stands for.
    pub fn advance(
        &mut self,
        position: i64,
        high_watermark: Option<i64>,
        now_ms: i64,
    ) -> Result<(), Failure> {
        let offset = self.mark.offset.max(position.min(self.limit()));
        let end = high_watermark.map_or(self.target, |end| end.max(self.target)).min(self.limit());
        let current_at = if offset >= end { now_ms } else { self.mark.current_at };
        self.mark = Mark { offset, seen_end: self.mark.seen_end.max(offset).max(end), current_at };
        Ok(self.store.load(self.partition.partition, |_| self.mark)?)
    }

    /// Notes that a quiet changelog still ended at `end`, at that time. It does so seldom, since each
    /// note is a write to disk.
    pub fn confirm_end(&mut self, end: i64, at_ms: i64) -> Result<(), Failure> {
        let is_due = self.max_staleness_ms.is_some_and(|limit| at_ms - self.mark.current_at > limit / 8);
        if is_due { self.advance(self.mark.offset, Some(end), at_ms) } else { Ok(()) }
    }

    pub fn remaining(&self) -> u64 {
        (self.mark.seen_end.min(self.limit()) - self.mark.offset).try_into().unwrap_or(0)
    }

    fn limit(&self) -> i64 {
        if self.stops_at_target { self.target } else { i64::MAX }
    }
}
