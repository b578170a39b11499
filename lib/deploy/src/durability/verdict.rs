//! Whether a topic is durable, and why not. Pure.

use std::collections::BTreeSet;

use super::{MIN_IN_SYNC, MIN_IN_SYNC_KEY, Policy, REPLICAS, Replication, UNCLEAN_ELECTION_KEY};
use weir_kafka::admin::Brokers;

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    TooFewReplicas,
    MinInSyncTooLow,
    UncleanElection,
    UnderReplicated,
    LoweredBySpec,
    TooFewBrokers,
}

impl Reason {
    pub const ALL: [Self; 6] = [
        Self::TooFewReplicas,
        Self::MinInSyncTooLow,
        Self::UncleanElection,
        Self::UnderReplicated,
        Self::LoweredBySpec,
        Self::TooFewBrokers,
    ];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name() == name)
    }

    /// False if the topic is all that was asked for, or all that a small cluster allows.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::LoweredBySpec | Self::TooFewBrokers)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub reason: Reason,
    pub message: String,
}

/// The gravest one, so that a weakness that was asked for hides no fault.
pub fn shortfall(policy: &Policy, topic: &Replication, brokers: &Brokers) -> Option<Shortfall> {
    let (has, wanted) = (topic.fewest_replicas(), policy.replicas(brokers));
    let unless_declared = |declared, reason| if declared { Reason::LoweredBySpec } else { reason };
    let mut found = Vec::new();
    if has < wanted.min(REPLICAS) {
        found.push((Reason::TooFewReplicas, format!("a partition has {has} of {wanted} replicas")));
    } else if has < REPLICAS && policy.replicas < REPLICAS {
        let message = format!("replicationFactor is {}, and it takes {REPLICAS}", policy.replicas);
        found.push((Reason::LoweredBySpec, message));
    } else if has < REPLICAS {
        let message = format!("it takes {REPLICAS} brokers, and the cluster has {}", brokers.count());
        found.push((Reason::TooFewBrokers, message));
    } else if topic.safeguards.one_replica_acknowledges() {
        let message =
            format!("one replica alone may acknowledge a write; set {MIN_IN_SYNC_KEY} to {MIN_IN_SYNC}");
        found.push((unless_declared(policy.declares_min_in_sync, Reason::MinInSyncTooLow), message));
    }
    if has > 1 && topic.safeguards.unclean_election {
        let message =
            format!("a replica that lacks records may become leader; set {UNCLEAN_ELECTION_KEY} to false");
        found.push((unless_declared(policy.declares_election, Reason::UncleanElection), message));
    }
    let behind = Vec::from_iter(topic.behind().collect::<BTreeSet<_>>());
    if !behind.is_empty() {
        found.push((Reason::UnderReplicated, format!("the replicas on brokers {behind:?} are not in sync")));
    }
    found.into_iter().min().map(|(reason, message)| Shortfall { reason, message })
}
