//! Ends a transaction so that, if its answer never comes, whoever comes next can finish the commit.
//!
//! A coordinator that crashed may have committed it in some partitions already. An abort would split it.

use std::time::Instant;

use weir_kafka::{Admin, KafkaError, TransactionalProducer};
use weir_plan::commit::ProducerEpoch;

use super::{Offsets, note::Note};
use crate::process::Process;

pub struct Closer {
    epoch: ProducerEpoch,
    note: Option<Note>,
    is_note_stuck: bool,
}

/// Call it before anything fences this pod's id, with no producer alive.
pub fn finish_last_commit(process: &Process, admin: &Admin) -> Result<(), KafkaError> {
    let own = process.status.commit().guard.promise();
    let Some(epoch) = own.or_else(|| Note::find(&process.state_dir.commit_note())) else { return Ok(()) };
    tracing::info!("finishing a commit that got no answer");
    admin.finish_commit(&process.transactional_id(), epoch)?;
    process.status.commit().guard.confirm();
    Ok(())
}

impl Closer {
    /// For a producer that has just initialised.
    pub fn new(process: &Process, admin: &Admin) -> Result<Self, KafkaError> {
        // If this is a successor's epoch, no offsets of ours are taken, and it is never noted.
        let epoch = admin.producer_epoch(&process.transactional_id())?;
        let note = Note::create(&process.state_dir.commit_note(), epoch);
        let note = note.inspect_err(|error| tracing::warn!(%error, "cannot note commits on the volume")).ok();
        Ok(Self { epoch, note, is_note_stuck: false })
    }

    pub fn epoch(&self) -> ProducerEpoch {
        self.epoch
    }

    /// The producer's records must have been flushed.
    pub fn commit(
        &mut self,
        process: &Process,
        producer: &mut TransactionalProducer,
        offsets: &Offsets,
        offsets_sent: impl FnOnce(),
    ) -> Result<(), KafkaError> {
        if offsets.is_empty() {
            return producer.commit();
        }
        producer.send_offsets(&process.names().group(), offsets)?;
        offsets_sent();
        let mut asked = process.status.commit();
        asked.guard.ask(self.epoch);
        asked.doubted_from = Instant::now() + process.settings.timers.commit_doubt_delay;
        drop(asked);
        // Without the note, the commit is no less safe to make.
        let _ = self.note.as_ref().map(Note::set);
        producer.commit()?;
        process.status.commit().guard.confirm();
        self.is_note_stuck |= self.note.as_ref().is_some_and(|note| note.clear().is_err());
        Ok(())
    }

    /// Why nothing more may begin under this epoch, if that is so.
    pub fn spent(&self, process: &Process, producer: &TransactionalProducer) -> Option<&'static str> {
        let causes = [
            (producer.must_initialise_again(), "a commit request was sent twice"),
            (
                !process.status.commit().guard.may_begin(self.epoch),
                "the operator may send a slow commit again",
            ),
            (self.is_note_stuck, "the note of the last commit cannot be cleared"),
        ];
        causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
    }
}
