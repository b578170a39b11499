//! The offsets of logs.

use std::collections::BTreeMap;

use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode as Code;
use sys::rd_kafka_IsolationLevel_t as Isolation;

use super::client::Operation;
use super::topics::on_topic;
use super::{Admin, Each, all, in_chunks, unanswered};
use crate::TopicPartition;
use crate::error::{KafkaError, Result};
use crate::ffi::{self, Owned, PartitionEntry};
use crate::retry::Deadline;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetSpec {
    Start,
    /// The end of the log, past any open transaction.
    HighWatermark,
    /// Where a `read_committed` reader stops for now.
    LastStable,
    /// The first record at or after this time, in epoch ms; the high watermark if there is none.
    Time(i64),
}

impl Admin {
    /// Fails if any partition does.
    pub fn list_offsets(
        &self,
        partitions: &[TopicPartition],
        spec: OffsetSpec,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        all(self.list_offsets_each(partitions, spec)?)
    }

    /// Waits, up to the timeout, for partitions that are between leaders.
    pub fn list_offsets_each(
        &self,
        partitions: &[TopicPartition],
        spec: OffsetSpec,
    ) -> Result<Each<TopicPartition, i64>> {
        let (query, isolation) = match spec {
            OffsetSpec::Start => (EARLIEST, Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
            OffsetSpec::HighWatermark => (LATEST, Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
            OffsetSpec::LastStable => (LATEST, Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED),
            OffsetSpec::Time(time) => (time.max(0), Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
        };
        // The end is read first. Read second, it could lie past a record that arrived in between.
        let ends = match spec {
            OffsetSpec::Time(_) => self.list_offsets_each(partitions, OffsetSpec::HighWatermark)?,
            _ => Each::new(),
        };
        let deadline = Deadline::after(self.timeout);
        let (mut answers, mut open) = (Each::new(), partitions.to_vec());
        loop {
            let admin = self.with_timeout(deadline.left());
            let asked = open.drain(..).map(|partition| (partition, ()));
            match in_chunks(asked, |chunk| admin.ask_leaders(chunk, query, isolation)) {
                Ok(found) => answers.extend(found),
                Err(error) if answers.is_empty() => return Err(error),
                Err(_) => break,
            }
            let unsettled =
                answers.iter().filter(|(_, answer)| answer.as_ref().is_err_and(KafkaError::is_transient));
            open.extend(unsettled.map(|(partition, _)| partition.clone()));
            if open.is_empty() || !deadline.pause() {
                break;
            }
        }
        for (partition, answer) in &mut answers {
            if answer.as_ref().is_ok_and(|offset| *offset < 0) {
                *answer = ends.get(partition).cloned().unwrap_or_else(|| Err(unanswered()));
            }
        }
        Ok(answers)
    }

    /// Deletes the records below each offset.
    pub fn delete_records(&self, below: &BTreeMap<TopicPartition, i64>) -> Result<Each<TopicPartition, ()>> {
        in_chunks(below.clone(), |chunk| {
            let (leaders, mut answers) = self.leaders(chunk.iter().map(|(partition, _)| partition))?;
            let led = chunk.iter().filter(|(partition, _)| leaders.contains_key(partition));
            // To Kafka, -1 means everything.
            let list = ffi::partition_list(led.map(|(partition, offset)| (partition, (*offset).max(0))))?;
            if leaders.is_empty() {
                return Ok(answers);
            }
            let event =
                self.client.call(Operation::RD_KAFKA_ADMIN_OP_DELETERECORDS, self.timeout, |request| {
                    // SAFETY: the arguments are live, and librdkafka copies them; the new object is ours.
                    unsafe {
                        let records = sys::rd_kafka_DeleteRecords_new(list.ptr());
                        let records = Owned::new(records, sys::rd_kafka_DeleteRecords_destroy);
                        let records = records.ok_or_else(|| ffi::rejected("the partition list"))?;
                        sys::rd_kafka_DeleteRecords(
                            request.client,
                            &mut records.ptr(),
                            1,
                            request.options,
                            request.queue,
                        );
                    }
                    Ok(())
                })?;
            // SAFETY: the event is this operation's result, and owns the list.
            let entries = unsafe {
                let result = sys::rd_kafka_event_DeleteRecords_result(event.ptr());
                ffi::partition_entries(sys::rd_kafka_DeleteRecords_result_offsets(result))
            };
            for PartitionEntry { partition, outcome, .. } in entries {
                let outcome =
                    outcome.map_err(|error| on_topic(error.context(&partition), "Delete", &partition.topic));
                answers.insert(partition, outcome);
            }
            Ok(answers)
        })
    }

    /// The leader of each partition that has one, and an error for each of the others.
    ///
    /// It also fills librdkafka's cache of leaders, which the calls that go to leaders neither
    /// refresh when it is stale nor retry in under three seconds when it is empty.
    pub(super) fn leaders<'a, V>(
        &self,
        partitions: impl Iterator<Item = &'a TopicPartition> + Clone,
    ) -> Result<(BTreeMap<TopicPartition, i32>, Each<TopicPartition, V>)> {
        let topics =
            self.describe_topics(&partitions.clone().map(|partition| &partition.topic).collect::<Vec<_>>())?;
        let leader = |partition: &TopicPartition| -> Result<i32> {
            let topic =
                topics.get(&partition.topic).ok_or_else(unanswered)?.as_ref().map_err(Clone::clone)?;
            let info = topic.as_ref().and_then(|topic| topic.partitions.get(partition.partition as usize));
            Ok(info.ok_or(Code::UnknownTopicOrPartition)?.leader.ok_or(Code::LeaderNotAvailable)?)
        };
        let (mut leaders, mut failed) = (BTreeMap::new(), Each::new());
        for partition in partitions {
            match leader(partition) {
                Ok(leader) => {
                    leaders.insert(partition.clone(), leader);
                }
                Err(error) => {
                    failed.insert(partition.clone(), Err(error.context(partition)));
                }
            }
        }
        Ok((leaders, failed))
    }

    fn ask_leaders(
        &self,
        chunk: &[(TopicPartition, ())],
        query: i64,
        isolation: Isolation,
    ) -> Result<Each<TopicPartition, i64>> {
        let (leaders, mut answers) = self.leaders(chunk.iter().map(|(partition, ())| partition))?;
        if leaders.is_empty() {
            return Ok(answers);
        }
        let list = ffi::partition_list(leaders.keys().map(|partition| (partition, query)))?;
        let event = self.client.call(Operation::RD_KAFKA_ADMIN_OP_LISTOFFSETS, self.timeout, |request| {
            // SAFETY: the arguments are live, and librdkafka copies them; an error that comes back is ours.
            unsafe {
                ffi::check_owned(sys::rd_kafka_AdminOptions_set_isolation_level(request.options, isolation))?;
                sys::rd_kafka_ListOffsets(request.client, list.ptr(), request.options, request.queue);
            }
            Ok(())
        })?;
        // SAFETY: the event is this operation's result, and owns all that is read here.
        let entries: Vec<_> = unsafe {
            let result = sys::rd_kafka_event_ListOffsets_result(event.ptr());
            ffi::children(sys::rd_kafka_ListOffsets_result_infos, result)
                .filter_map(|info| sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info).as_ref())
                .map(|entry| ffi::partition_entry(entry))
                .collect()
        };
        for PartitionEntry { partition, offset, outcome, .. } in entries {
            let answer = match outcome {
                Ok(()) => Ok(offset),
                // The metadata has the partition, so its leader has only not heard of it yet.
                Err(error) if error.is_not_found() => Err(Code::LeaderNotAvailable.into()),
                Err(error) => Err(on_topic(error, "Describe", &partition.topic)),
            };
            let answer = answer.map_err(|error| error.context(&partition));
            answers.insert(partition, answer);
        }
        Ok(answers)
    }
}
