//! One partition of a changelog, on its way into one store.

use std::{sync::Arc, time::Duration};

use weir_engine::{Record, SourceTable, StoreCodec};
use weir_format::{FormatError, Pending};
use weir_kafka::{Message, TopicPartition};
use weir_plan::report::Reason;
use weir_supervisor::{Damage, Failure, problem};

use super::tail_check::TailCheck;
use crate::store::{ChangelogPosition, StateStore};

const SCHEMA_POLL: Duration = Duration::from_millis(5);

pub struct PartitionRestore {
    pub store: Arc<StateStore>,
    pub codec: StoreCodec,
    pub table: Option<Arc<SourceTable>>,
    pub partition: TopicPartition,
    /// The offset at which this restore began.
    pub start: i64,
    /// It began empty, and has yet to catch up.
    pub is_cold: bool,
    pub mark: ChangelogPosition,
    /// The store is usable once it has every committed record below this.
    pub target: i64,
    pub stops_at_target: bool,
    pub max_staleness_ms: Option<i64>,
    /// An end of the log that the store has yet to reach, and when it was seen. A busy log is always ahead.
    pub sighting: Option<(i64, i64)>,
    pub tail_check: Option<TailCheck>,
    /// The store's name, if a reset allows its changelog to be rewritten.
    pub may_rewrite: Option<String>,
}

impl PartitionRestore {
    pub fn reached_target(&self) -> bool {
        self.mark.offset >= self.target && self.tail_check.as_ref().and_then(TailCheck::wanted).is_none()
    }

    /// The offset to read from.
    pub fn wanted(&self) -> i64 {
        self.mark.offset.min(self.tail_check.as_ref().and_then(TailCheck::wanted).unwrap_or(i64::MAX))
    }

    /// A copy that has been behind for long must not carry on as if it had seen every delete.
    fn check_pace(&mut self, now_ms: i64) -> Result<(), Failure> {
        let (Some(half_life), age) = (self.max_staleness_ms, now_ms - self.mark.current_at) else {
            return Ok(());
        };
        if !self.is_cold {
            return if age > half_life { Err(Failure::Recheck) } else { Ok(()) };
        }
        // Starting over would be no faster. The last tenth of a delete's life is left for slow cleaning.
        if age / 9 > half_life / 5 {
            // So that the files stay too old, whatever the topic's retention becomes.
            self.store.load(self.partition.partition, |_| ChangelogPosition {
                current_at: i64::MIN,
                ..self.mark
            })?;
            self.store.flush()?;
            return Err(Failure::restore_too_slow(&self.partition, age / 1000));
        }
        Ok(())
    }

    fn or_rewrite(&self, failure: Failure) -> Failure {
        match (failure, self.may_rewrite.clone()) {
            (Failure::Halt(halt), Some(store)) => Failure::Rewrite(Damage { store, halt: Some(halt) }),
            (failure, _) => failure,
        }
    }

    /// Takes records only. Those that the store has already are passed over.
    pub fn apply(&mut self, records: &[Message], now_ms: i64) -> Result<(), Failure> {
        self.check_pace(now_ms)?;
        self.await_schemas(records);
        // The store takes nothing that the last commit does not vouch for.
        let mut offsets = records.iter().map(Message::offset);
        let fault = self
            .tail_check
            .as_mut()
            .and_then(|tail_check| offsets.find_map(|at| Some((at, tail_check.see(at).err()?))));
        let (wanted, mut headers) =
            (self.mark.offset..fault.as_ref().map_or(self.limit(), |(at, _)| *at), Vec::new());
        let mut outcome = fault.map_or(Ok(()), |(_, failure)| Err(self.or_rewrite(failure)));
        self.store.expire_for_load(&self.codec, records.last().map_or(0, Message::timestamp));
        self.store.load(self.partition.partition, |writes| {
            for message in records.iter().filter(|message| wanted.contains(&message.offset())) {
                if self.codec.reads_headers() || self.table.is_some() {
                    message.headers(&mut headers);
                }
                let (offset, timestamp) = (message.offset(), message.timestamp());
                let record = Record { offset, timestamp, key: message.key(), value: message.value(), headers: &headers };
                let mut restore = |record: &Record<'_>| self.codec.restore(record, writes);
                let restored = match self.table.as_ref().map(|table| table.with_stored(&record, &mut restore)) {
                    Some(Ok(restored)) => restored,
                    Some(Err(cause)) => {
                        outcome = Err(Failure::unavailable(cause));
                        break;
                    }
                    None => restore(&record),
                };
                if let Err(cause) = restored {
                    let message = format!(
                        "the changelog {} has a record at offset {offset} that does not fit its store: {cause}; \
                         correct the step, or raise spec.reset.sequence with state: Clear",
                        self.partition
                    );
                    outcome = Err(Failure::Halt(problem(Reason::BadRecord, message)));
                    break;
                }
                (self.mark.offset, self.mark.records_end) = (offset + 1, Some(offset + 1));
            }
            self.mark.seen_end = self.mark.seen_end.max(self.mark.offset);
            self.mark
        })?;
        outcome
    }

    /// Tasks read the store meanwhile, so no schema is waited for under its lock. A registry that is overdue parks the unit.
    fn await_schemas(&self, records: &[Message]) {
        let (Some(table), mut headers) =
            (self.table.as_ref().filter(|table| table.needs_schemas()), Vec::new())
        else {
            return;
        };
        for message in records {
            message.headers(&mut headers);
            let record =
                Record { key: message.key(), value: message.value(), headers: &headers, ..Record::default() };
            loop {
                match table.with_stored(&record, |_| ()) {
                    Ok(()) => break,
                    Err(FormatError::Pending(Pending { is_overdue: false, .. })) => {
                        std::thread::sleep(SCHEMA_POLL)
                    }
                    Err(_) => return,
                }
            }
        }
    }

    /// Moves past markers, aborted batches and compacted gaps, which no record stands for.
    pub fn pass(&mut self, position: i64, high_watermark: Option<i64>, now_ms: i64) -> Result<(), Failure> {
        let checked = self.tail_check.as_mut().map_or(Ok(()), |tail_check| tail_check.pass(position));
        checked.map_err(|failure| self.or_rewrite(failure))?;
        if position.min(self.limit()) > self.mark.offset {
            self.check_pace(now_ms)?;
        }
        self.advance(position, high_watermark, now_ms)
    }

    /// Notes how far the store and the log have come.
    pub fn advance(
        &mut self,
        position: i64,
        high_watermark: Option<i64>,
        now_ms: i64,
    ) -> Result<(), Failure> {
        let offset = self.mark.offset.max(position.min(self.limit()));
        let end = high_watermark.map_or(self.target, |end| end.max(self.target)).min(self.limit());
        let reached = self.sighting.take_if(|(end, _)| offset >= *end).map(|(_, seen_at)| seen_at);
        let current_at = if offset >= end { now_ms } else { reached.unwrap_or(self.mark.current_at) };
        self.sighting = self.sighting.or(Some((end, now_ms))).filter(|_| offset < end);
        self.mark = ChangelogPosition {
            offset,
            seen_end: self.mark.seen_end.max(offset).max(end),
            current_at,
            ..self.mark
        };
        self.is_cold &= offset < self.target || self.max_staleness_ms < Some(now_ms - current_at);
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
