//! Whether a topic is durable, and why not. Pure.

use std::collections::BTreeSet;

use weir_crds::Reason;
use weir_kafka::admin::Brokers;

use super::{MIN_IN_SYNC, MIN_IN_SYNC_KEY, Policy, REPLICAS, Replication, UNCLEAN_ELECTION_KEY};

/// Why a topic may not be durable. The gravest comes first.
pub const SHORTFALLS: [Reason; 6] = [
    Reason::TooFewReplicas,
    Reason::MinInSyncTooLow,
    Reason::UncleanElection,
    Reason::UnderReplicated,
    Reason::LoweredBySpec,
    Reason::TooFewBrokers,
];

/// The lower, the graver. A newer release's reason counts as the gravest.
pub fn rank(reason: &Reason) -> Option<usize> {
    SHORTFALLS.iter().position(|known| known == reason)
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
    let gravest = found.into_iter().min_by(|a, b| (rank(&a.0), &a.1).cmp(&(rank(&b.0), &b.1)));
    gravest.map(|(reason, message)| Shortfall { reason, message })
}
