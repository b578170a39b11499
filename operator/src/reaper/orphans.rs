//! Finds the topics that have no resource, and says how each came to be so. Pure.
//!
//! An orphan is always a topic that was seen, by id. Nothing follows from a topic's absence, which may be a
//! missing ACL or a lagging broker.

use std::collections::{BTreeMap, HashSet};

use regex::RegexSet;
use weir_crds::DeletionPolicy;
use weir_crds::reaper::OrphanKind;
use weir_crds::topic::ManagedTopic;
use weir_plan::TopicId;

use crate::ledger::{Claim, ClaimState, DeletionState, LedgerState, Owner};

/// Topics that hold some other system's state, which is idle by nature.
const STATE_SUFFIXES: [&str; 6] = [
    "-changelog",
    "-repartition",
    "-subscription-registration-topic",
    "-subscription-response-topic",
    "-weir-control",
    ".internal",
];

/// What the cached resources lay claim to. The cache may be stale or empty, so it can only protect a topic.
#[derive(Debug, Default)]
pub struct Wanted {
    /// The UIDs of the resources that are there, even if they are being deleted.
    pub owners: HashSet<String>,
    /// The topic names of this connection's live resources, and the ids in any live resource's status.
    pub names: HashSet<String>,
    pub ids: HashSet<TopicId>,
}

impl Wanted {
    pub fn of<'a>(resources: impl Iterator<Item = &'a ManagedTopic>, connection: &str) -> Self {
        let mut wanted = Self::default();
        for resource in resources {
            wanted.owners.extend(resource.metadata.uid.clone());
            wanted.ids.extend(resource.owned().and_then(|(id, _)| id.parse::<TopicId>().ok()));
            if resource.metadata.deletion_timestamp.is_none() && resource.spec.connection == connection {
                wanted.names.insert(resource.topic_name().to_owned());
            }
        }
        wanted
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub id: TopicId,
    pub topic: String,
    pub kind: OrphanKind,
    /// This installation's claim, and the offset that it has.
    pub claim: Option<(Claim, i64)>,
    /// For a resurrected topic, how many times in a row the name has come back.
    pub returns: u32,
}

impl Candidate {
    pub fn owner(&self) -> Option<&Owner> {
        self.claim.as_ref().map(|(claim, _)| &claim.owner)
    }

    /// An app's internal topic that its reset has cleared. The reset has stopped its writers, and waits for it.
    pub fn goes_at_once(&self) -> bool {
        self.kind == OrphanKind::Cleared && self.claim.as_ref().is_some_and(|(claim, _)| !claim.when_unused)
    }

    /// Changes whenever this installation records anything new about its claim.
    pub fn basis(&self) -> Option<i64> {
        self.claim.as_ref().map(|(_, offset)| *offset)
    }

    /// The claim, if its owner has left the cache without a word in the ledger.
    pub fn unreleased_claim(&self) -> Option<&Claim> {
        self.claim.as_ref().map(|(claim, _)| claim).filter(|claim| claim.state == ClaimState::Claimed)
    }
}

pub struct Search<'a> {
    pub ledger: &'a LedgerState,
    pub connection: &'a str,
    pub wanted: &'a Wanted,
    pub unmanaged: &'a RegexSet,
}

impl Search<'_> {
    /// Those of the listed names that are worth asking Kafka about. With many topics, they are a small part.
    pub fn suspects(&self, listed: Vec<String>) -> Vec<String> {
        let claims = self.ledger.own_claims().map(|claim| &claim.record);
        let ownerless = claims.filter(|claim| !self.is_held(claim));
        let ownerless: HashSet<_> = ownerless.map(|claim| claim.topic.as_str()).collect();
        let is_stray = |name: &str| {
            self.ledger.deleted_name(name).is_some()
                || self.ledger.intent(name).is_some()
                || self.matches(name)
        };
        let suspect = |name: &String| {
            ownerless.contains(name.as_str()) || (!self.wanted.names.contains(name) && is_stray(name))
        };
        listed.into_iter().filter(suspect).collect()
    }

    /// `topics` maps names to ids.
    pub fn candidates(&self, topics: &BTreeMap<String, Option<TopicId>>) -> Vec<Candidate> {
        topics.iter().filter_map(|(topic, id)| self.classify(topic, (*id)?)).collect()
    }

    fn classify(&self, topic: &str, id: TopicId) -> Option<Candidate> {
        let ledger = self.ledger;
        if ledger.rival(id).is_some() || ledger.deletion(id, DeletionState::Deleted).is_some() {
            return None;
        }
        let own = ledger.own_claim(id);
        let claim = own.map(|own| (own.record.clone(), own.offset));
        let kind = match own.map(|own| &own.record) {
            Some(own) if own.connection != self.connection || self.is_held(own) => return None,
            Some(own) => match own.state {
                ClaimState::Cleared => OrphanKind::Cleared,
                ClaimState::Released => OrphanKind::Released,
                ClaimState::Claimed if own.policy == DeletionPolicy::Delete => OrphanKind::Abandoned,
                ClaimState::Claimed | ClaimState::Retained | ClaimState::Withdrawn => OrphanKind::Retained,
            },
            // The operator stopped between creating the topic and claiming it, and then the resource went.
            None if ledger.intent(topic).is_some() => OrphanKind::Retained,
            None if self.returns(topic).is_some() => OrphanKind::Resurrected,
            None if self.matches(topic) => OrphanKind::Unmanaged,
            None => return None,
        };
        let wanted = self.wanted.names.contains(topic) || self.wanted.ids.contains(&id);
        let returns = self.returns(topic).filter(|_| kind == OrphanKind::Resurrected).unwrap_or(0);
        (kind == OrphanKind::Cleared || !wanted).then(|| Candidate {
            id,
            topic: topic.to_owned(),
            kind,
            claim,
            returns,
        })
    }

    fn is_held(&self, claim: &Claim) -> bool {
        claim.state == ClaimState::Claimed && self.wanted.owners.contains(&claim.owner.uid)
    }

    fn returns(&self, topic: &str) -> Option<u32> {
        let deletion = &self.ledger.deleted_name(topic)?.record;
        (deletion.connection == self.connection).then(|| deletion.returns.saturating_add(1))
    }

    fn matches(&self, topic: &str) -> bool {
        let holds_state =
            topic.starts_with('_') || STATE_SUFFIXES.iter().any(|suffix| topic.ends_with(suffix));
        !holds_state && self.unmanaged.is_match(topic)
    }
}

/// Each pattern has to match a whole name, so that `query-1` does not take in `old-query-12`.
pub fn patterns(patterns: &[String]) -> Result<RegexSet, regex::Error> {
    // Alone first, since a stray bracket could otherwise break out of the anchors.
    RegexSet::new(patterns)?;
    RegexSet::new(patterns.iter().map(|pattern| format!("^(?:{pattern})$")))
}
