//! Brings a topic up to what Weir would make today. It only ever adds, and changes nothing that a person chose.

use std::collections::{BTreeMap, BTreeSet};

use super::verdict::{Shortfall, shortfall};
use weir_crds::Reason;
use weir_kafka::admin::{Brokers, ConfigChanges, all};
use weir_kafka::{Admin, Result};

use super::{MIN_IN_SYNC, MIN_IN_SYNC_KEY, Policy, REPLICAS, Replication};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Repair {
    /// The new list of each partition that has too few.
    AddReplicas(BTreeMap<i32, Vec<i32>>),
    RaiseMinInSync,
}

impl Repair {
    /// For an event.
    pub fn reason(&self) -> Reason {
        match self {
            Self::AddReplicas(_) => Reason::ReplicasAdded,
            Self::RaiseMinInSync => Reason::Configured,
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::AddReplicas(lists) => format!("began to add replicas to {} partitions", lists.len()),
            Self::RaiseMinInSync => format!("set {MIN_IN_SYNC_KEY} to {MIN_IN_SYNC}"),
        }
    }
}

/// Nothing is repaired while a replica is behind: more copying would slow it, and a higher minimum could stop writes.
pub fn next_repair(policy: &Policy, topic: &Replication, brokers: &Brokers) -> Option<Repair> {
    if policy.adopted || topic.behind().next().is_some() {
        return None;
    }
    let (has, wanted) = (topic.fewest_replicas(), policy.replicas(brokers));
    if has < wanted.min(REPLICAS) && !policy.declares_replicas {
        let lists = (0..).zip(&topic.partitions).filter_map(|(index, partition)| {
            let list = widened(&partition.replicas, index, wanted, brokers);
            (list != partition.replicas).then_some((index, list))
        });
        let lists: BTreeMap<_, _> = lists.collect();
        return (!lists.is_empty()).then_some(Repair::AddReplicas(lists));
    }
    let is_chosen = policy.declares_min_in_sync || topic.safeguards.min_in_sync_is_chosen;
    (has.min(wanted) >= REPLICAS && topic.safeguards.one_replica_acknowledges() && !is_chosen)
        .then_some(Repair::RaiseMinInSync)
}

/// Keeps the replicas that there are, and so the leader. New ones go to the racks that have the fewest.
fn widened(replicas: &[i32], partition: i32, wanted: u32, brokers: &Brokers) -> Vec<i32> {
    let mut list = replicas.to_vec();
    let mut candidates = Vec::from_iter(brokers.live.keys().copied());
    // Each partition starts at another broker, so that the first few do not get all the copies.
    let start = partition.saturating_add(replicas.first().copied().unwrap_or(0)).unsigned_abs() as usize;
    let start = start.checked_rem(candidates.len()).unwrap_or(0);
    candidates.rotate_left(start);
    while list.len() < wanted as usize {
        let in_its_rack = |broker: &i32| {
            list.iter().filter(|other| brokers.live.get(other) == brokers.live.get(broker)).count()
        };
        let free = candidates.iter().copied().filter(|broker| !list.contains(broker));
        let Some(next) = free.min_by_key(in_its_rack) else { break };
        list.push(next);
    }
    list
}

#[derive(Clone, Debug)]
pub struct Review {
    pub shortfall: Option<Shortfall>,
    pub repaired: Option<Repair>,
    /// It will soon be different, with no change of a spec or of the brokers.
    pub is_changing: bool,
}

/// Reviews a batch of topics.
pub struct Repairer<'a> {
    admin: &'a Admin,
    brokers: &'a Brokers,
    /// No replica is added while so many of the cluster's topics are being reassigned, by whomever.
    max_moving: usize,
    moving: Option<BTreeSet<String>>,
}

impl<'a> Repairer<'a> {
    pub fn new(admin: &'a Admin, brokers: &'a Brokers, max_moving: usize) -> Self {
        Self { admin, brokers, max_moving, moving: None }
    }

    /// Makes the repair that is due, if any. One that Kafka refuses becomes part of the shortfall.
    pub fn review(&mut self, name: &str, policy: &Policy, topic: &Replication) -> Review {
        let (mut topic, mut repaired, mut refusal) = (topic.clone(), None, None);
        let mut is_changing = topic.behind().any(|broker| self.brokers.live.contains_key(&broker));
        let due = next_repair(policy, &topic, self.brokers);
        if let Some(repair) = due.filter(|repair| *repair == Repair::RaiseMinInSync || self.max_moving > 0) {
            match self.start(name, &repair) {
                Ok(true) if repair == Repair::RaiseMinInSync => {
                    (topic.safeguards.min_in_sync, repaired) = (Some(MIN_IN_SYNC), Some(repair));
                }
                Ok(started) => (is_changing, repaired) = (true, started.then_some(repair)),
                Err(error) if error.is_transient() => is_changing = true,
                Err(error) => refusal = Some(error),
            }
        }
        let mut shortfall = shortfall(policy, &topic, self.brokers);
        if let (Some(shortfall), Some(refusal)) = (&mut shortfall, refusal) {
            shortfall.message = format!("{}. Kafka refuses the repair: {refusal}", shortfall.message);
        }
        Review { shortfall, repaired, is_changing }
    }

    /// False if it has to wait its turn.
    fn start(&mut self, name: &str, repair: &Repair) -> Result<bool> {
        let moving = self.moving.take().map_or_else(|| self.admin.reassigning_topics(), Ok)?;
        let moving = self.moving.insert(moving);
        // A partition that moves lists its old and new replicas together, and may end with fewer.
        if moving.contains(name) {
            return Ok(false);
        }
        match repair {
            Repair::AddReplicas(_) if moving.len() >= self.max_moving => return Ok(false),
            Repair::AddReplicas(lists) => {
                self.admin.reassign(name, lists)?;
                moving.insert(name.to_owned());
            }
            Repair::RaiseMinInSync => {
                let change =
                    ConfigChanges::from([(MIN_IN_SYNC_KEY.to_owned(), Some(MIN_IN_SYNC.to_string()))]);
                all(self.admin.alter_topic_configs(&[(name.to_owned(), change)].into())?)?;
            }
        }
        Ok(true)
    }
}
