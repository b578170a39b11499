//! One round of the reaper: look, judge, delete.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;

use weir_crds::reaper::OrphanKind;
use weir_plan::TopicId;

use super::backend::Backend;
use super::deletion;
use super::inputs::Inputs;
use super::limits::{self, Load};
use super::orphans::{Candidate, Search};
use super::verdict::{self, JudgedOrphan, MIN_QUIET, Verdict};
use super::watch::{Failure, Watch};
use crate::ledger::{Claim, ClaimState, Record, Trip};

pub struct Outcome {
    pub orphans: Vec<JudgedOrphan>,
    pub deleted: Vec<Candidate>,
    pub breaker: Option<(Trip, String)>,
    /// When there is next something to do, if before the next scan.
    pub next_round: Option<Duration>,
}

#[derive(Default)]
pub struct Reaper {
    watches: HashMap<TopicId, Watch>,
    /// How long each unanswered deletion has been seen to stand, by its record's offset.
    unsettled: HashMap<i64, Duration>,
}

impl Reaper {
    pub fn round(&mut self, backend: &mut impl Backend, inputs: &Inputs) -> Result<Outcome> {
        backend.record(|_| Vec::new())?;
        deletion::settle(backend, inputs, &mut self.unsettled)?;
        let (candidates, held) = find_candidates(backend, inputs)?;
        let mut orphans = Vec::with_capacity(candidates.len());
        for candidate in candidates {
            let known = self.watches.get(&candidate.id).filter(|watch| watch.is_of(&candidate)).cloned();
            let watch = known.map_or_else(
                || Watch::new(&candidate),
                |mut watch| {
                    watch.advance(inputs.elapsed);
                    watch
                },
            );
            orphans.push(JudgedOrphan { candidate, watch, verdict: Verdict::Unlisted(None) });
        }
        let acted = act(backend, inputs, &mut orphans, held);
        self.watches = orphans.iter().map(|orphan| (orphan.candidate.id, orphan.watch.clone())).collect();
        let mut outcome = acted?;

        let deleted: HashSet<_> = outcome.deleted.iter().map(|candidate| candidate.id).collect();
        orphans.retain(|orphan| !deleted.contains(&orphan.candidate.id));
        let settling =
            self.unsettled.values().map(|seen| inputs.settle_time.saturating_sub(*seen).min(MIN_QUIET * 5));
        let looks = orphans.iter().filter_map(|orphan| next_look(orphan, inputs));
        outcome.next_round = looks.chain(settling).chain(outcome.next_round).min();
        Ok(Outcome { orphans, ..outcome })
    }
}

/// Also returns how many topics this installation has a claim on.
fn find_candidates(backend: &mut impl Backend, inputs: &Inputs) -> Result<(Vec<Candidate>, usize)> {
    let Inputs { connection, wanted, unmanaged, .. } = *inputs;
    let listed = backend.list_topics()?;
    let (held, suspects) = backend.ledger(|ledger| {
        let claims = ledger.own_claims().filter(|claim| claim.record.connection == connection);
        let claimed: HashSet<_> = claims.map(|claim| &claim.record.topic).collect();
        let held = listed.iter().filter(|name| claimed.contains(name)).count();
        (held, Search { ledger, connection, wanted, unmanaged }.suspects(listed))
    })?;
    let topics = backend.identify(&suspects)?;
    Ok((backend.ledger(|ledger| Search { ledger, connection, wanted, unmanaged }.candidates(&topics))?, held))
}

fn act(
    backend: &mut impl Backend,
    inputs: &Inputs,
    orphans: &mut [JudgedOrphan],
    held: usize,
) -> Result<Outcome> {
    let (connection, spec) = (inputs.connection, inputs.rules.spec);
    confirm_absences(backend, inputs, orphans)?;
    judge(backend, inputs, orphans)?;

    let inferred = orphans.iter().filter(|orphan| limits::is_inferred(orphan.candidate.kind));
    let pending = inferred.filter(|orphan| orphan.verdict.is_pending() && orphan.verdict != Verdict::Ordered);
    let pending: BTreeSet<_> = pending.map(|orphan| orphan.candidate.id).collect();
    let unclaimed = orphans.iter().filter(|orphan| orphan.candidate.claim.is_none()).count();
    let (load, now) = (Load { connection, pending: &pending, topics: held + unclaimed }, backend.now());
    if let Some(change) =
        backend.ledger(|ledger| limits::breaker_change(ledger, &load, spec.confirm.as_deref(), now))?
    {
        backend.record(|_| vec![Record::Breaker(change)])?;
    }
    let (breaker, allowance) = backend.ledger(|ledger| {
        let allowance =
            limits::allowance(ledger, connection, spec.deletes_per_minute, inputs.rate_window, now);
        (limits::open_breaker(ledger, &load), allowance)
    })?;

    let may_go = |orphan: &JudgedOrphan| match orphan.verdict {
        Verdict::Ordered => true,
        Verdict::Due => breaker.as_ref().is_none_or(|(trip, _)| !limits::holds(*trip, &orphan.candidate)),
        _ => false,
    };
    let mut queue: Vec<_> = orphans.iter().filter(|orphan| !spec.paused && may_go(orphan)).collect();
    queue.sort_by_key(|orphan| (orphan.verdict != Verdict::Ordered, orphan.candidate.kind));
    let backlog = queue.len() > allowance.deletions;
    let chosen: HashSet<_> =
        queue.iter().take(allowance.deletions).map(|orphan| orphan.candidate.id).collect();

    take_samples(backend, inputs, orphans, &chosen)?;
    judge(backend, inputs, orphans)?;
    let doomed = orphans.iter_mut().filter(|orphan| chosen.contains(&orphan.candidate.id) && may_go(orphan));
    let deleted = deletion::delete(backend, inputs, doomed.collect())?;
    judge(backend, inputs, orphans)?;

    let unspent = deleted.len() < allowance.deletions;
    let next_turn = if unspent { MIN_QUIET } else { allowance.grows_in.unwrap_or(inputs.rate_window) };
    Ok(Outcome { orphans: Vec::new(), deleted, breaker, next_round: backlog.then_some(next_turn) })
}

fn judge(backend: &impl Backend, inputs: &Inputs, orphans: &mut [JudgedOrphan]) -> Result<()> {
    backend.ledger(|ledger| {
        for orphan in orphans {
            orphan.verdict = verdict::verdict(&orphan.candidate, &orphan.watch, ledger, &inputs.rules);
        }
    })
}

/// Asks the API server about each owner that left the cache without a release. A resource under `Retain` has no
/// finalizer, so this is also where the ledger learns that its topic is free.
fn confirm_absences(backend: &mut impl Backend, inputs: &Inputs, orphans: &mut [JudgedOrphan]) -> Result<()> {
    let mut retained = Vec::new();
    for JudgedOrphan { candidate, watch, .. } in orphans {
        let local =
            candidate.unreleased_claim().filter(|claim| claim.cluster_uid == inputs.rules.cluster_uid);
        let Some(claim) = local else { continue };
        if !watch.owner_gone && backend.is_wanted(&claim.owner, &claim.topic)? {
            *watch = Watch::new(candidate);
            continue;
        }
        watch.owner_gone = true;
        if candidate.kind == OrphanKind::Retained {
            retained.push((Claim { state: ClaimState::Retained, ..claim.clone() }, candidate.basis()));
        }
    }
    if retained.is_empty() {
        return Ok(());
    }
    backend.record(|ledger| {
        retained.retain(|(claim, basis)| ledger.own_claim(claim.topic_id).map(|own| own.offset) == *basis);
        retained.into_iter().map(|(claim, _)| Record::Claim(claim)).collect()
    })
}

/// Looking at every group is dear, so it is done when a watch starts, when it ends, and at a full scan.
fn take_samples(
    backend: &mut impl Backend,
    inputs: &Inputs,
    orphans: &mut [JudgedOrphan],
    chosen: &HashSet<TopicId>,
) -> Result<()> {
    let needs_sample = |orphan: &JudgedOrphan| match orphan.verdict {
        Verdict::Unlisted(None) | Verdict::Ordered | Verdict::Retrying => false,
        _ if orphan.candidate.kind == OrphanKind::Retained || orphan.watch.failure.is_some() => false,
        _ => inputs.full_scan || orphan.watch.sample.is_none() || chosen.contains(&orphan.candidate.id),
    };
    let mut needy: Vec<_> = orphans.iter_mut().filter(|orphan| needs_sample(orphan)).collect();
    if needy.is_empty() {
        return Ok(());
    }
    let mut samples = backend.sample(&needy.iter().map(|orphan| &orphan.candidate).collect::<Vec<_>>())?;
    for orphan in &mut needy {
        match samples.remove(&orphan.candidate.id).unwrap_or_else(|| Err("Kafka gave no answer".to_owned())) {
            Ok(sample) => orphan.watch.observe(sample),
            Err(cause) => orphan.watch.failure = Some((Failure::Sampling(cause), inputs.settle_time)),
        }
    }
    Ok(())
}

/// A watch counts only the time between two rounds that both succeeded. With ten rounds in each period, an outage
/// that slips between two takes at most a tenth of it.
fn next_look(orphan: &JudgedOrphan, inputs: &Inputs) -> Option<Duration> {
    let (period, _) = verdict::periods(&orphan.candidate, inputs.rules.spec);
    let probe = (period / 10).max(MIN_QUIET);
    match orphan.verdict {
        Verdict::Waiting(left) | Verdict::Unlisted(Some(left)) => Some(left.min(probe)),
        Verdict::Retrying => Some(orphan.watch.failure.as_ref().map_or(MIN_QUIET * 5, |(_, left)| *left)),
        Verdict::Unlisted(None) | Verdict::Held(_) | Verdict::Due | Verdict::Ordered => None,
    }
}
