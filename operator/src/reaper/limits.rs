//! The rate limit and the breaker. Both are read from the ledger, so a restart evades neither. Pure.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use weir_crds::reaper::OrphanKind;
use weir_plan::TopicId;

use super::orphans::Candidate;
use crate::ledger::{Breaker, DeletionState, LedgerState, Trip};

const BREAKER_MEMORY_MS: u64 = 24 * 3_600_000;
const BREAKER_MINIMUM: usize = 10;

pub struct Allowance {
    pub deletions: usize,
    /// When the oldest deletion leaves the window.
    pub grows_in: Option<Duration>,
}

/// A deletion is dated after Kafka's answer, and one that is unanswered counts until it is settled. So no
/// window holds more requests than the limit.
pub fn allowance(
    ledger: &LedgerState,
    connection: &str,
    limit: u32,
    window: Duration,
    now: i64,
) -> Allowance {
    let time_left = ledger.own_deletions(connection).filter_map(|deletion| match deletion.record.state {
        DeletionState::Deleting => Some(window),
        DeletionState::Deleted => window.checked_sub(Duration::from_millis(now.abs_diff(deletion.at))),
        DeletionState::Withdrawn => None,
    });
    let time_left: Vec<_> = time_left.collect();
    Allowance {
        deletions: (limit as usize).saturating_sub(time_left.len()),
        grows_in: time_left.into_iter().min(),
    }
}

/// Nobody asked for these deletions: Weir infers them, and so it can be wrong about many at once.
pub fn is_inferred(kind: OrphanKind) -> bool {
    matches!(kind, OrphanKind::Abandoned | OrphanKind::Unmanaged)
}

pub fn holds(trip: Trip, candidate: &Candidate) -> bool {
    match trip {
        Trip::TooManyDeletions => is_inferred(candidate.kind),
        Trip::LedgerRestored => !candidate.goes_at_once(),
    }
}

pub struct Load<'a> {
    pub connection: &'a str,
    /// The inferred deletions that are pending.
    pub pending: &'a BTreeSet<TopicId>,
    /// The topics that this installation holds or watches.
    pub topics: usize,
}

/// The record that opens or closes the breaker, if it has to change.
pub fn breaker_change(ledger: &LedgerState, load: &Load, confirm: Option<&str>, now: i64) -> Option<Breaker> {
    let recent = ledger.own_deletions(load.connection).filter(|deletion| {
        deletion.record.state != DeletionState::Withdrawn
            && is_inferred(deletion.record.orphan)
            && now.abs_diff(deletion.at) < BREAKER_MEMORY_MS
    });
    let counted: BTreeSet<_> =
        recent.map(|deletion| deletion.record.topic_id).chain(load.pending.iter().copied()).collect();
    let connection = load.connection.to_owned();
    if let Some((_, token)) = open_breaker(ledger, load) {
        return (confirm == Some(&token)).then_some(Breaker { connection, open: None, confirmed: counted });
    }
    let confirmed = ledger.breaker(load.connection).map(|breaker| &breaker.record.confirmed);
    let unconfirmed =
        counted.iter().filter(|id| confirmed.is_none_or(|confirmed| !confirmed.contains(id))).count();
    let topics = load.topics + (counted.len() - load.pending.len());
    (unconfirmed > BREAKER_MINIMUM && unconfirmed * 10 > topics).then(|| Breaker {
        connection,
        open: Some(Trip::TooManyDeletions),
        confirmed: BTreeSet::new(),
    })
}

/// Why the breaker is open, and the token that closes it. The token changes with each opening and with what is
/// pending, so one that is left in the spec confirms nothing that its author did not see.
pub fn open_breaker(ledger: &LedgerState, load: &Load) -> Option<(Trip, String)> {
    let breaker = ledger.breaker(load.connection)?;
    let trip = breaker.record.open?;
    let mut hasher = DefaultHasher::new();
    (breaker.offset, breaker.at, load.pending).hash(&mut hasher);
    // The letters keep YAML from reading it as a number.
    Some((trip, format!("ok-{:08x}", hasher.finish() >> 32)))
}
