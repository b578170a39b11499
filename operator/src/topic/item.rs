//! One resource during a pass: what was found, what was tried, and what is kept for the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;
use weir_crds::{
    Reason,
    topic::{Drift, ManagedTopic},
};
use weir_deploy::durability::Review;

use super::ANNOTATIONS;
use super::config::Config;
use super::forecast::{PartitionLog, RateMeter};
use super::observe::Seen;
use super::problem::Problem;
use super::repairs::Repairs;
use crate::ledger::Claim;

#[derive(Debug)]
pub enum Finding {
    /// Nothing new is known about the topic, so the status keeps what it says.
    Unknown(Problem),
    NotOwned(Problem),
    Owned(Box<Owned>),
    /// The resource is being deleted, and may go.
    Released,
}

#[derive(Debug)]
pub struct Owned {
    pub seen: Seen,
    pub claim: Claim,
    pub drift: Vec<Drift>,
    pub problems: Vec<Problem>,
    pub disk: Option<Disk>,
    pub review: Option<Review>,
}

#[derive(Debug)]
pub struct Disk {
    pub bytes: u64,
    pub logs: Vec<PartitionLog>,
    pub rates: Vec<f64>,
}

/// An event about something that this pass did.
pub struct Note {
    pub reason: Reason,
    pub message: String,
    pub warning: bool,
}

/// One resource during one pass.
pub struct Item {
    pub resource: Arc<ManagedTopic>,
    pub memory: Memory,
    pub declared: Config,
    pub finding: Finding,
    pub settled: bool,
    pub notes: Vec<Note>,
    pub attempts: Attempts,
}

/// What this pass has asked of Kafka, so that it asks only once. An answer is `Ok` if the request was taken.
#[derive(Default)]
pub struct Attempts {
    pub created: bool,
    pub growth: Option<Result<(), Problem>>,
    pub keys: BTreeMap<String, Result<(), Problem>>,
}

impl Item {
    pub fn new(resource: Arc<ManagedTopic>, memory: Memory) -> Self {
        let (finding, attempts) = (Finding::Unknown(pending()), Attempts::default());
        Self {
            resource,
            memory,
            declared: Config::new(),
            finding,
            settled: false,
            notes: Vec::new(),
            attempts,
        }
    }

    pub fn settle(&mut self, finding: Finding) {
        (self.finding, self.settled) = (finding, true);
    }

    pub fn note(&mut self, reason: Reason, message: impl Into<String>) {
        self.notes.push(Note { reason, message: message.into(), warning: false });
    }

    pub fn warn(&mut self, reason: Reason, message: impl Into<String>) {
        self.notes.push(Note { reason, message: message.into(), warning: true });
    }

    /// Whether another pass may find something new, without a change that the operator would hear of.
    pub fn is_worth_retrying(&self) -> bool {
        let is_changing = |owned: &Owned| owned.review.as_ref().is_some_and(|review| review.is_changing);
        self.problem().is_some_and(Problem::is_worth_retrying)
            || matches!(&self.finding, Finding::Owned(owned) if is_changing(owned))
    }

    pub fn problem(&self) -> Option<&Problem> {
        match &self.finding {
            Finding::Unknown(problem) | Finding::NotOwned(problem) => Some(problem),
            Finding::Owned(owned) => owned.problems.first(),
            Finding::Released => None,
        }
    }
}

pub fn pending() -> Problem {
    Problem::new(Reason::Pending, "Kafka does not show the change yet")
}

/// What is kept of a resource between passes. Losing it costs time only.
#[derive(Default)]
pub struct Memory {
    pub repairs: Repairs,
    pub meter: Option<Box<RateMeter>>,
    pub release_blocked_since: Option<Instant>,
    pub handled: Trigger,
}

/// The parts of a resource whose change calls for a pass. Its status is not among them.
#[derive(Default, PartialEq)]
pub struct Trigger {
    pub uid: Option<String>,
    generation: Option<i64>,
    deleting: bool,
    annotations: [Option<String>; ANNOTATIONS.len()],
}

impl Trigger {
    pub fn of(resource: &ManagedTopic) -> Self {
        Self {
            uid: resource.uid(),
            generation: resource.metadata.generation,
            deleting: resource.metadata.deletion_timestamp.is_some(),
            annotations: ANNOTATIONS.map(|key| resource.annotations().get(key).cloned()),
        }
    }
}
