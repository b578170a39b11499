//! Who may finish a commit whose outcome is unknown.
//!
//! A coordinator can die having decided a commit that its successor sees as open. An abort would
//! then split the transaction, so the commit is sent again before anyone fences the writer.
//!
//! Invariant: whatever is open under a promised epoch is a whole transaction. Kafka commits what
//! is open under a producer id and epoch, and librdkafka keeps one epoch across transactions. So a
//! writer that has invited another to commit begins nothing more under that epoch, because the
//! other's request may arrive at any later time.

#[cfg(test)]
mod model;

use serde::{Deserialize, Serialize};

/// What an `EndTxn` request needs, beside the transactional id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProducerEpoch {
    pub producer_id: i64,
    pub epoch: i16,
}

/// Keeps a writer from beginning a transaction that someone else could commit half done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CommitGuard {
    unconfirmed: Option<ProducerEpoch>,
    /// The last is enough, as a writer never goes back to an earlier epoch.
    promised: Option<ProducerEpoch>,
}

impl CommitGuard {
    /// All records and offsets of the open transaction are acknowledged, and `EndTxn` is about to be sent.
    pub fn ask(&mut self, epoch: ProducerEpoch) {
        self.unconfirmed = Some(epoch);
    }

    /// The epoch of a commit that is asked for and not confirmed. Nothing more may begin under it.
    pub fn promise(&mut self) -> Option<ProducerEpoch> {
        self.promised = Some(self.unconfirmed?);
        self.promised
    }

    /// The broker confirmed the commit.
    pub fn confirm(&mut self) {
        self.unconfirmed = None;
    }

    /// False under an epoch that was promised, or whose commit is unconfirmed.
    pub fn may_begin(&self, epoch: ProducerEpoch) -> bool {
        self.promised != Some(epoch) && self.unconfirmed != Some(epoch)
    }
}
