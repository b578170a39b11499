//! The last steps of a deletion.
//!
//! Invariant: no topic is deleted under a resource that has been told that it owns it. The reaper writes
//! `Deleting` and then reads the ledger to its end. A claimer writes its claim and then does the same. Whichever
//! wrote second sees the other: the reaper yields, or the claimer waits. Reading first would let both miss.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use weir_crds::reaper::OrphanKind;

use super::backend::Backend;
use super::inputs::Inputs;
use super::orphans::Candidate;
use super::verdict::JudgedOrphan;
use super::watch::{Failure, Watch};
use crate::ledger::{Deletion, DeletionState, LedgerState, Record};

/// A broker that refuses a deletion will refuse the next one too.
const SETTLE_TIMES_AFTER_REFUSAL: u32 = 10;

/// Returns the topics that are now gone.
pub fn delete(
    backend: &mut impl Backend,
    inputs: &Inputs,
    chosen: Vec<&mut JudgedOrphan>,
) -> Result<Vec<Candidate>> {
    let mut doomed = Vec::new();
    for orphan in chosen {
        // Grace ends with a read that no cache can get wrong.
        let owner = orphan.candidate.owner().filter(|_| orphan.candidate.kind != OrphanKind::Cleared);
        if owner.map(|owner| backend.is_wanted(owner, &orphan.candidate.topic)).transpose()? == Some(true) {
            orphan.watch = Watch::new(&orphan.candidate);
        } else {
            doomed.push(orphan);
        }
    }
    if doomed.is_empty() {
        return Ok(Vec::new());
    }
    let record = |candidate: &Candidate, state| {
        Record::Deletion(Deletion {
            topic_id: candidate.id,
            topic: candidate.topic.clone(),
            state,
            connection: inputs.connection.to_owned(),
            orphan: candidate.kind,
            returns: candidate.returns,
        })
    };

    let started = backend.now();
    backend.record(|_| {
        doomed.iter().map(|orphan| record(&orphan.candidate, DeletionState::Deleting)).collect()
    })?;
    // The next leader withdraws a `Deleting` after the settle time, so an old one must not be acted on.
    let too_late = Duration::from_millis(backend.now().abs_diff(started)) > inputs.settle_time / 2;
    let (yielded, doomed): (Vec<_>, Vec<_>) = backend.ledger(|ledger| {
        doomed.into_iter().partition(|orphan| too_late || must_yield(ledger, &orphan.candidate))
    })?;
    let mut records = Vec::new();
    for orphan in yielded {
        records.push(record(&orphan.candidate, DeletionState::Withdrawn));
        orphan.watch.failure = Some((Failure::Deletion("it was called off".to_owned()), Duration::ZERO));
    }

    // By id: a topic that was made again under the same name is out of this request's reach.
    let ids: Vec<_> = doomed.iter().map(|orphan| orphan.candidate.id).collect();
    let mut answers = if ids.is_empty() { Default::default() } else { backend.delete(&ids)? };
    let mut deleted = Vec::new();
    for orphan in doomed {
        match answers.remove(&orphan.candidate.id) {
            Some(Ok(())) => {
                records.push(record(&orphan.candidate, DeletionState::Deleted));
                deleted.push(orphan.candidate.clone());
            }
            Some(Err(failure)) => {
                records.push(record(&orphan.candidate, DeletionState::Withdrawn));
                orphan.watch.failure = Some((failure, inputs.settle_time * SETTLE_TIMES_AFTER_REFUSAL));
            }
            None => {}
        }
    }
    backend.record(|_| records)?;
    Ok(deleted)
}

fn must_yield(ledger: &LedgerState, candidate: &Candidate) -> bool {
    ledger.own_claim(candidate.id).map(|claim| claim.offset) != candidate.basis()
        || ledger.rival(candidate.id).is_some()
        || ledger.is_in_doubt(candidate.id)
}

/// Closes each `Deleting` that a crash or a lost answer has left standing. If the topic is still there, the
/// request may yet arrive, so the record is withdrawn only after the settle time.
pub fn settle(
    backend: &mut impl Backend,
    inputs: &Inputs,
    unsettled: &mut HashMap<i64, Duration>,
) -> Result<()> {
    let standing: Vec<_> = backend.ledger(|ledger| {
        let own = ledger.own_deletions(inputs.connection);
        own.filter(|deletion| deletion.record.state == DeletionState::Deleting).cloned().collect()
    })?;
    let earlier = std::mem::take(unsettled);
    if standing.is_empty() {
        return Ok(());
    }
    let topics = backend
        .identify(&standing.iter().map(|deletion| deletion.record.topic.clone()).collect::<Vec<_>>())?;
    let mut records = Vec::new();
    for deletion in standing {
        let seen = earlier.get(&deletion.offset).map_or(Duration::ZERO, |seen| *seen + inputs.elapsed);
        let state = match topics.get(&deletion.record.topic) {
            Some(id) if *id != Some(deletion.record.topic_id) => DeletionState::Deleted,
            _ if seen >= inputs.settle_time => DeletionState::Withdrawn,
            _ => {
                unsettled.insert(deletion.offset, seen);
                continue;
            }
        };
        records.push(Record::Deletion(Deletion { state, ..deletion.record }));
    }
    backend.record(|_| records)
}
