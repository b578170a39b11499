//! What the safety rules take Kafka to do: only the last to initialise a transactional id can write under it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use weir_plan::{
    Ordinal, TopicPartition,
    commit::ProducerEpoch,
    control::{ControlRecord, ControlState},
};

use crate::Offsets;

#[derive(Default)]
pub struct Kafka {
    pub logs: BTreeMap<TopicPartition, Vec<Entry>>,
    pub offsets: Offsets,
    /// The group has lost their offsets. Only the checks still see those.
    pub lost: BTreeSet<TopicPartition>,
    /// The control topic, after each of its transactions.
    pub control: Vec<Arc<ControlState>>,
    /// Requests to commit that are still on their way.
    pub late_commits: Vec<(Ordinal, ProducerEpoch)>,
    /// A transaction has ended since the last check.
    pub is_changed: bool,
    ids: BTreeMap<Ordinal, TransactionalId>,
}

#[derive(Clone, Default)]
pub struct Entry {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// Absent while its transaction is open.
    pub is_committed: Option<bool>,
}

#[derive(Default)]
struct TransactionalId {
    epoch: i16,
    records: Vec<(TopicPartition, usize)>,
    offsets: Offsets,
    /// A coordinator has committed the records and crashed. Its successor has the transaction as open.
    is_half_committed: bool,
}

pub struct Fenced;

impl Kafka {
    pub fn log(&self, partition: &TopicPartition) -> &[Entry] {
        self.logs.get(partition).map_or(&[], Vec::as_slice)
    }

    pub fn latest_control(&self) -> &Arc<ControlState> {
        self.control.last().unwrap()
    }

    pub fn write_control(&mut self, records: impl IntoIterator<Item = ControlRecord>) {
        let mut state = ControlState::clone(self.latest_control());
        records.into_iter().for_each(|record| state.apply(record));
        self.control.push(state.into());
    }

    pub fn initialise(&mut self, id: Ordinal) -> ProducerEpoch {
        self.end(id, false);
        let own = self.ids.entry(id).or_default();
        own.epoch += 1;
        ProducerEpoch { producer_id: id.0.into(), epoch: own.epoch }
    }

    pub fn is_current(&self, id: Ordinal, epoch: ProducerEpoch) -> bool {
        self.ids.get(&id).is_some_and(|own| own.epoch == epoch.epoch)
    }

    /// Aborts an open transaction, and fences its writer. A failover that outlasts the timeout is a stated limit.
    pub fn time_out(&mut self, id: Ordinal) {
        let is_open = self.ids.get(&id).is_some_and(|own| !own.records.is_empty() || !own.offsets.is_empty());
        if is_open && !self.is_half_committed(id) {
            self.initialise(id);
        }
    }

    pub fn is_half_committed(&self, id: Ordinal) -> bool {
        self.ids.get(&id).is_some_and(|own| own.is_half_committed)
    }

    /// Gives the offset after the record.
    pub fn produce(
        &mut self,
        id: Ordinal,
        epoch: ProducerEpoch,
        to: TopicPartition,
        entry: Entry,
    ) -> Result<usize, Fenced> {
        let offset = self.log(&to).len();
        self.writer(id, epoch)?.records.push((to.clone(), offset));
        self.logs.entry(to).or_default().push(entry);
        Ok(offset + 1)
    }

    pub fn send_offsets(
        &mut self,
        id: Ordinal,
        epoch: ProducerEpoch,
        offsets: Offsets,
    ) -> Result<(), Fenced> {
        self.writer(id, epoch).map(|own| own.offsets.extend(offsets))
    }

    /// It commits whatever is open under the epoch.
    pub fn commit(&mut self, id: Ordinal, epoch: ProducerEpoch) -> Result<(), Fenced> {
        self.writer(id, epoch)?;
        self.end(id, true);
        Ok(())
    }

    pub fn commit_half(&mut self, id: Ordinal, epoch: ProducerEpoch) -> Result<(), Fenced> {
        let own = self.writer(id, epoch)?;
        own.is_half_committed = true;
        let records = std::mem::take(&mut own.records);
        self.mark(records, true);
        Ok(())
    }

    /// Absent while an open transaction holds one of them.
    pub fn stable_offsets(&self, inputs: &[TopicPartition]) -> Option<Offsets> {
        let is_pending = |input| self.ids.values().any(|own| own.offsets.contains_key(input));
        let known = inputs.iter().filter(|input| !self.lost.contains(input));
        (!inputs.iter().any(is_pending))
            .then(|| known.map(|input| (input.clone(), self.offsets[input].clone())).collect())
    }

    /// The offset that goes with the committed records, once every commit that was decided is finished.
    pub fn decided_offset(&self, input: &TopicPartition) -> usize {
        let decided =
            self.ids.values().filter(|own| own.is_half_committed).find_map(|own| own.offsets.get(input));
        decided.unwrap_or(&self.offsets[input]).offset as usize
    }

    fn writer(&mut self, id: Ordinal, epoch: ProducerEpoch) -> Result<&mut TransactionalId, Fenced> {
        self.ids.get_mut(&id).filter(|own| own.epoch == epoch.epoch).ok_or(Fenced)
    }

    fn end(&mut self, id: Ordinal, commits: bool) {
        let own = self.ids.entry(id).or_default();
        let TransactionalId { records, offsets, .. } =
            std::mem::replace(own, TransactionalId { epoch: own.epoch, ..Default::default() });
        self.mark(records, commits);
        if commits {
            self.lost.retain(|input| !offsets.contains_key(input));
            self.offsets.extend(offsets);
        }
    }

    fn mark(&mut self, records: Vec<(TopicPartition, usize)>, commits: bool) {
        self.is_changed = true;
        for (partition, offset) in records {
            self.logs.get_mut(&partition).unwrap()[offset].is_committed = Some(commits);
        }
    }
}
