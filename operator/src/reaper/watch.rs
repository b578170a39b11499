//! What this leader has seen of one orphan. Pure.
//!
//! It lives in memory on purpose. Grace is a chance to undo, and an outage or a restart must not use it up.

use std::time::Duration;

use weir_crds::reaper::OrphanKind;

use super::orphans::Candidate;

/// One look at a topic and at who uses it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// Changes when an end offset or a committed offset moves.
    pub offsets: u64,
    pub has_live_reader: bool,
    /// The groups, clients, hosts and producers that Kafka reveals.
    pub users: Vec<String>,
    /// It has the broker's default number of partitions, and no config of its own.
    pub looks_auto_created: bool,
    /// It has held a record, even if retention has removed that since.
    pub written: bool,
    pub compacted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    subject: (OrphanKind, Option<i64>),
    pub watched: Duration,
    /// The part of `watched` since the topic was last seen in use, or first sampled.
    pub quiet: Duration,
    pub sample: Option<Sample>,
    /// As of the last sample.
    pub in_use: bool,
    /// The API server itself, and not a cache, has said that the owner is gone.
    pub owner_gone: bool,
    /// Why the last look or deletion failed, and how much longer to leave it.
    pub failure: Option<(Failure, Duration)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Sampling(String),
    DeletionDisabled,
    Deletion(String),
}

impl Watch {
    pub fn new(candidate: &Candidate) -> Self {
        Self {
            subject: (candidate.kind, candidate.basis()),
            watched: Duration::ZERO,
            quiet: Duration::ZERO,
            sample: None,
            in_use: false,
            owner_gone: false,
            failure: None,
        }
    }

    /// False if the topic has been claimed and given up again since, which starts a new grace period.
    pub fn is_of(&self, candidate: &Candidate) -> bool {
        self.subject == (candidate.kind, candidate.basis())
    }

    pub fn advance(&mut self, elapsed: Duration) {
        self.watched += elapsed;
        self.quiet += elapsed;
        self.failure =
            self.failure.take().and_then(|(failure, left)| Some((failure, left.checked_sub(elapsed)?)));
    }

    /// Readers that assign their own partitions join no group, so moving offsets count as use too.
    pub fn observe(&mut self, sample: Sample) {
        let moved = self.sample.as_ref().is_some_and(|last| last.offsets != sample.offsets);
        let in_use = moved || sample.has_live_reader;
        if in_use || self.sample.is_none() {
            self.quiet = Duration::ZERO;
        }
        self.in_use = in_use;
        self.sample = Some(sample);
    }
}
