//! Ends a transaction so that, if its answer never comes, whoever comes next can finish the commit.
//!
//! A coordinator that crashed may have committed it in some partitions already. An abort would split it.

use std::time::Instant;

use weir_kafka::{Admin, KafkaError, TransactionalProducer};
use weir_plan::commit::ProducerEpoch;
use weir_supervisor::{Offsets, spent_epoch};

use super::pending_file::PendingCommitFile;
use crate::topology::Topology;

pub struct EndTxn {
    epoch: ProducerEpoch,
    file: Option<PendingCommitFile>,
    is_file_stuck: bool,
}

/// Call it before anything fences this pod's id, with no producer alive.
pub fn finish_last_commit(topology: &Topology, admin: &Admin) -> Result<(), KafkaError> {
    let own = topology.status.commit().guard.promise();
    let Some(epoch) = own.or_else(|| PendingCommitFile::find(&topology.state_dir.pending_commit_file()))
    else {
        return Ok(());
    };
    tracing::info!("finishing a commit that got no answer");
    admin.finish_commit(&topology.transactional_id(), epoch)?;
    topology.status.commit().guard.confirm();
    Ok(())
}

impl EndTxn {
    /// For a producer that has just initialised.
    pub fn new(topology: &Topology, admin: &Admin) -> Result<Self, KafkaError> {
        // If this is a successor's epoch, no offsets of ours are taken, and it is never noted.
        let epoch = admin.producer_epoch(&topology.transactional_id())?;
        let file = PendingCommitFile::create(&topology.state_dir.pending_commit_file(), epoch);
        let file = file.inspect_err(|error| tracing::warn!(%error, "cannot note commits on the volume")).ok();
        Ok(Self { epoch, file, is_file_stuck: false })
    }

    pub fn epoch(&self) -> ProducerEpoch {
        self.epoch
    }

    /// The producer's records must have been flushed.
    pub fn commit(
        &mut self,
        topology: &Topology,
        producer: &mut TransactionalProducer,
        offsets: &Offsets,
        offsets_sent: impl FnOnce(),
    ) -> Result<(), KafkaError> {
        if offsets.is_empty() {
            return producer.commit();
        }
        producer.send_offsets(&topology.names().group(), offsets)?;
        offsets_sent();
        let mut asked = topology.status.commit();
        asked.guard.ask(self.epoch);
        asked.doubted_from = Instant::now() + topology.timers().commit_doubt_delay;
        drop(asked);
        // Without the file, the commit is no less safe to make.
        let _ = self.file.as_ref().map(PendingCommitFile::set);
        producer.commit()?;
        topology.status.commit().guard.confirm();
        self.is_file_stuck |= self.file.as_ref().is_some_and(|file| file.clear().is_err());
        Ok(())
    }

    /// Why nothing more may begin under this epoch, if that is so.
    pub fn spent(&self, topology: &Topology, producer: &TransactionalProducer) -> Option<&'static str> {
        let guard = topology.status.commit().guard;
        spent_epoch(self.epoch, &guard, producer.must_initialise_again(), self.is_file_stuck)
    }
}
