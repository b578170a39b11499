//! What the ledger says, as one installation reads it. Pure.
//!
//! Invariant: reading the log and reading any compaction of it give the same answers. So a record is judged by
//! its own offset and `since`, never by a record that it has replaced.

use std::collections::{BTreeSet, HashMap};

use weir_plan::TopicId;

use super::record::{Breaker, Claim, ClaimState, Deletion, DeletionState, Entry, Intent, Owner, Record};

#[derive(Clone, Debug, PartialEq)]
pub struct Stored<T> {
    pub installation: String,
    pub at: i64,
    pub offset: i64,
    pub record: T,
}

impl Stored<Claim> {
    fn since(&self) -> i64 {
        self.record.since.unwrap_or(self.offset)
    }
}

/// Each installation's latest word on one topic id.
#[derive(Clone, Debug, Default, PartialEq)]
struct History {
    claims: Vec<Stored<Claim>>,
    deletions: Vec<Stored<Deletion>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LedgerState {
    installation: String,
    topics: HashMap<TopicId, History>,
    /// This installation's open intents, by topic name.
    intents: HashMap<String, Stored<Intent>>,
    /// The names that this installation deleted and nobody has claimed since, with the deleted id.
    deleted_names: HashMap<String, TopicId>,
    breakers: HashMap<String, Stored<Breaker>>,
    unreadable_keys: BTreeSet<String>,
    last_own_offset: Option<i64>,
}

impl LedgerState {
    pub fn new(installation: &str) -> Self {
        Self {
            installation: installation.to_owned(),
            topics: HashMap::new(),
            intents: HashMap::new(),
            deleted_names: HashMap::new(),
            breakers: HashMap::new(),
            unreadable_keys: BTreeSet::new(),
            last_own_offset: None,
        }
    }

    pub fn read(&mut self, offset: i64, key: &[u8], value: &[u8]) {
        let key = String::from_utf8_lossy(key);
        match Entry::decode(value) {
            Ok(entry) => {
                self.unreadable_keys.remove(key.as_ref());
                self.apply(offset, entry);
            }
            Err(error) => {
                tracing::warn!(offset, ?key, %error, "a ledger record cannot be read; its topic is left alone");
                self.unreadable_keys.insert(key.into_owned());
            }
        }
    }

    pub fn apply(&mut self, offset: i64, Entry { installation, at, record }: Entry) {
        let own = installation == self.installation;
        if own {
            self.last_own_offset = Some(offset);
        }
        match record {
            Record::Claim(record) => self.apply_claim(Stored { installation, at, offset, record }),
            Record::Deletion(record) => self.apply_deletion(Stored { installation, at, offset, record }),
            Record::Intent(record) if own && record.open => {
                self.intents.insert(record.topic.clone(), Stored { installation, at, offset, record });
            }
            Record::Intent(record) if own => {
                self.intents.remove(&record.topic);
            }
            Record::Breaker(record) if own => {
                self.breakers.insert(record.connection.clone(), Stored { installation, at, offset, record });
            }
            Record::Intent(_) | Record::Breaker(_) => {}
        }
    }

    fn apply_claim(&mut self, mut claim: Stored<Claim>) {
        let (since, name) = (claim.since(), &claim.record.topic);
        if self.intents.get(name).is_some_and(|intent| intent.offset < since) {
            self.intents.remove(name);
        }
        if self.deleted_name(name).is_some_and(|deletion| deletion.offset < since) {
            self.deleted_names.remove(name);
        }
        claim.record.since = Some(since);
        replace(&mut self.topics.entry(claim.record.topic_id).or_default().claims, claim);
    }

    fn apply_deletion(&mut self, deletion: Stored<Deletion>) {
        let history = self.topics.entry(deletion.record.topic_id).or_default();
        if deletion.record.state == DeletionState::Deleted {
            history.claims = Vec::new();
            if deletion.installation == self.installation {
                self.deleted_names.insert(deletion.record.topic.clone(), deletion.record.topic_id);
            }
        }
        replace(&mut history.deletions, deletion);
    }

    /// Drops from memory the topics that were deleted before `horizon`.
    pub fn forget_deletions_before(&mut self, horizon: i64) {
        let old = |deletion: &Stored<Deletion>| {
            deletion.record.state == DeletionState::Deleted && deletion.at < horizon
        };
        self.topics.retain(|_, history| !history.claims.is_empty() || !history.deletions.iter().any(old));
        self.deleted_names.retain(|_, id| self.topics.contains_key(id));
    }

    fn claims(&self, topic_id: TopicId) -> impl Iterator<Item = &Stored<Claim>> {
        let claims = self.topics.get(&topic_id).into_iter().flat_map(|history| &history.claims);
        claims.filter(|claim| claim.record.state != ClaimState::Withdrawn)
    }

    fn deletions(&self, topic_id: TopicId) -> impl Iterator<Item = &Stored<Deletion>> {
        self.topics.get(&topic_id).into_iter().flat_map(|history| &history.deletions)
    }

    pub fn own_claim(&self, topic_id: TopicId) -> Option<&Stored<Claim>> {
        self.claims(topic_id).find(|claim| claim.installation == self.installation)
    }

    pub fn own_claims(&self) -> impl Iterator<Item = &Stored<Claim>> {
        self.topics.keys().filter_map(|topic_id| self.own_claim(*topic_id))
    }

    /// The oldest live claim of any installation.
    pub fn holder(&self, topic_id: TopicId) -> Option<&Stored<Claim>> {
        let live = self.claims(topic_id).filter(|claim| claim.record.state == ClaimState::Claimed);
        live.min_by_key(|claim| claim.since())
    }

    /// Whoever holds the topic, or else gave it up last in any installation, or else set out to make it.
    pub fn last_owner(&self, topic_id: TopicId, topic: &str) -> Option<&Owner> {
        let claim = self.holder(topic_id).or_else(|| self.claims(topic_id).max_by_key(|claim| claim.offset));
        claim.map(|claim| &claim.record.owner).or(self.intent(topic).map(|intent| &intent.owner))
    }

    /// Another installation's record that keeps this one from treating the topic as its own. What the other
    /// gave up before this one adopted the topic does not count.
    pub fn rival(&self, topic_id: TopicId) -> Option<&Stored<Claim>> {
        let own_since = self.own_claim(topic_id).map(Stored::since);
        self.claims(topic_id).filter(|claim| claim.installation != self.installation).find(
            |claim| match claim.record.state {
                ClaimState::Claimed => true,
                ClaimState::Retained => Some(claim.offset) > own_since,
                ClaimState::Released | ClaimState::Cleared | ClaimState::Withdrawn => {
                    Some(claim.since()) > own_since
                }
            },
        )
    }

    /// Whether a record about this topic could not be read. It may be a claim by a newer Weir.
    pub fn has_unreadable_record(&self, topic_id: TopicId) -> bool {
        let prefix = format!("{topic_id}/");
        self.unreadable_keys.range(prefix.clone()..).next().is_some_and(|key| key.starts_with(&prefix))
    }

    /// Whether a record that could not be read might forbid the topic's deletion. One of this installation's
    /// that is no claim and no deletion, such as the breaker, might forbid any.
    pub fn is_in_doubt(&self, topic_id: TopicId) -> bool {
        let is_general = |key: &String| {
            let parts = key.split_once('/').and_then(|(_, rest)| rest.split_once('/'));
            parts.is_some_and(|(kind, whose)| {
                whose == self.installation && !matches!(kind, "claim" | "deletion")
            })
        };
        self.has_unreadable_record(topic_id) || self.unreadable_keys.iter().any(is_general)
    }

    /// Any installation's deletion of this topic that is in `state`.
    pub fn deletion(&self, topic_id: TopicId, state: DeletionState) -> Option<&Stored<Deletion>> {
        self.deletions(topic_id).find(|deletion| deletion.record.state == state)
    }

    pub fn own_deletions<'a>(&'a self, connection: &'a str) -> impl Iterator<Item = &'a Stored<Deletion>> {
        let all = self.topics.values().flat_map(|history| &history.deletions);
        all.filter(move |deletion| {
            deletion.installation == self.installation && deletion.record.connection == connection
        })
    }

    /// This installation's deletion of a topic of this name, if that is the last word on the name.
    pub fn deleted_name(&self, topic: &str) -> Option<&Stored<Deletion>> {
        self.deletions(*self.deleted_names.get(topic)?)
            .find(|deletion| deletion.installation == self.installation)
    }

    pub fn intent(&self, topic: &str) -> Option<&Intent> {
        self.intents.get(topic).map(|intent| &intent.record)
    }

    pub fn breaker(&self, connection: &str) -> Option<&Stored<Breaker>> {
        self.breakers.get(connection)
    }

    pub fn installation(&self) -> &str {
        &self.installation
    }

    pub fn last_own_offset(&self) -> Option<i64> {
        self.last_own_offset
    }
}

fn replace<T>(records: &mut Vec<Stored<T>>, record: Stored<T>) {
    records.retain(|old| old.installation != record.installation);
    // Nearly every topic has one writer, and there are thousands of topics.
    records.reserve_exact(1);
    records.push(record);
}
