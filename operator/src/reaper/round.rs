//! One round of the reaper: look, judge, delete. All I/O goes through [`World`], so that a simulation can
//! interleave it with rivals and crashes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use regex::RegexSet;
use weir_crds::reaper::OrphanKind;
use weir_plan::TopicId;

use super::brakes::{self, Load};
use super::orphans::{Candidate, Search, Wanted};
use super::verdict::{self, MIN_QUIET, Rules, Verdict};
use super::watch::{Failure, Sample, Watch};
use crate::ledger::{Claim, ClaimState, LedgerState, Owner, Record, Trip};

pub trait World {
    /// Epoch ms.
    fn now(&self) -> i64;
    /// The ledger as it was last read.
    fn ledger<T>(&self, read: impl FnOnce(&LedgerState) -> T) -> Result<T>;
    /// Writes the records that `decide` gives, if any, and then reads the ledger to its end.
    fn record(&mut self, decide: impl FnOnce(&LedgerState) -> Vec<Record>) -> Result<()>;
    fn list_topics(&mut self) -> Result<Vec<String>>;
    /// Each name's id, or `None` if Kafka says that there is no such topic. A name with no answer is left out.
    fn identify(&mut self, names: &[String]) -> Result<BTreeMap<String, Option<TopicId>>>;
    fn sample(&mut self, candidates: &[&Candidate]) -> Result<BTreeMap<TopicId, Result<Sample, String>>>;
    /// Asks the API server, not a cache, whether a resource of this name wants the topic.
    fn is_wanted(&mut self, owner: &Owner, topic: &str) -> Result<bool>;
    /// A topic that is left out of the answer may or may not have been deleted.
    fn delete(&mut self, ids: &[TopicId]) -> Result<BTreeMap<TopicId, Result<(), Failure>>>;
}

pub struct Inputs<'a> {
    pub connection: &'a str,
    pub rules: Rules<'a>,
    pub wanted: &'a Wanted,
    pub unmanaged: &'a RegexSet,
    /// The time since the last round, if that one and this one could both see Kafka and the API server.
    pub elapsed: Duration,
    /// Whether to sample every orphan, and not just the new and the due.
    pub full_scan: bool,
    pub rate_window: Duration,
    pub settle_time: Duration,
}

pub struct Judged {
    pub candidate: Candidate,
    pub watch: Watch,
    pub verdict: Verdict,
}

pub struct Outcome {
    pub orphans: Vec<Judged>,
    pub deleted: Vec<Candidate>,
    pub breaker: Option<(Trip, String)>,
    /// When there is next something to do, if before the next scan.
    pub next_round: Option<Duration>,
}

#[derive(Default)]
pub struct Reaper {
    watches: HashMap<TopicId, Watch>,
    /// How long each unanswered deletion has been seen to stand, by its record's offset.
    pub(super) unsettled: HashMap<i64, Duration>,
}

impl Reaper {
    pub fn round(&mut self, world: &mut impl World, inputs: &Inputs) -> Result<Outcome> {
        world.record(|_| Vec::new())?;
        self.settle_deletions(world, inputs)?;
        let (candidates, held) = find_candidates(world, inputs)?;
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
            orphans.push(Judged { candidate, watch, verdict: Verdict::Unlisted(None) });
        }
        let acted = act(world, inputs, &mut orphans, held);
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
fn find_candidates(world: &mut impl World, inputs: &Inputs) -> Result<(Vec<Candidate>, usize)> {
    let Inputs { connection, wanted, unmanaged, .. } = *inputs;
    let listed = world.list_topics()?;
    let (held, suspects) = world.ledger(|ledger| {
        let claims = ledger.own_claims().filter(|claim| claim.record.connection == connection);
        let claimed: HashSet<_> = claims.map(|claim| &claim.record.topic).collect();
        let held = listed.iter().filter(|name| claimed.contains(name)).count();
        (held, Search { ledger, connection, wanted, unmanaged }.suspects(listed))
    })?;
    let topics = world.identify(&suspects)?;
    Ok((world.ledger(|ledger| Search { ledger, connection, wanted, unmanaged }.candidates(&topics))?, held))
}

fn act(world: &mut impl World, inputs: &Inputs, orphans: &mut [Judged], held: usize) -> Result<Outcome> {
    let (connection, spec) = (inputs.connection, inputs.rules.spec);
    confirm_absences(world, inputs, orphans)?;
    judge(world, inputs, orphans)?;

    let inferred = orphans.iter().filter(|orphan| brakes::is_inferred(orphan.candidate.kind));
    let pending = inferred.filter(|orphan| orphan.verdict.is_pending() && orphan.verdict != Verdict::Ordered);
    let pending: BTreeSet<_> = pending.map(|orphan| orphan.candidate.id).collect();
    let unclaimed = orphans.iter().filter(|orphan| orphan.candidate.claim.is_none()).count();
    let (load, now) = (Load { connection, pending: &pending, topics: held + unclaimed }, world.now());
    if let Some(change) =
        world.ledger(|ledger| brakes::breaker_change(ledger, &load, spec.confirm.as_deref(), now))?
    {
        world.record(|_| vec![Record::Breaker(change)])?;
    }
    let (breaker, allowance) = world.ledger(|ledger| {
        let allowance =
            brakes::allowance(ledger, connection, spec.deletes_per_minute, inputs.rate_window, now);
        (brakes::open_breaker(ledger, &load), allowance)
    })?;

    let may_go = |orphan: &Judged| match orphan.verdict {
        Verdict::Ordered => true,
        Verdict::Due => breaker.as_ref().is_none_or(|(trip, _)| !brakes::holds(*trip, &orphan.candidate)),
        _ => false,
    };
    let mut queue: Vec<_> = orphans.iter().filter(|orphan| !spec.paused && may_go(orphan)).collect();
    queue.sort_by_key(|orphan| (orphan.verdict != Verdict::Ordered, orphan.candidate.kind));
    let backlog = queue.len() > allowance.deletions;
    let chosen: HashSet<_> =
        queue.iter().take(allowance.deletions).map(|orphan| orphan.candidate.id).collect();

    take_samples(world, inputs, orphans, &chosen)?;
    judge(world, inputs, orphans)?;
    let doomed = orphans.iter_mut().filter(|orphan| chosen.contains(&orphan.candidate.id) && may_go(orphan));
    let deleted = super::deletion::delete(world, inputs, doomed.collect())?;
    judge(world, inputs, orphans)?;

    let unspent = deleted.len() < allowance.deletions;
    let next_turn = if unspent { MIN_QUIET } else { allowance.grows_in.unwrap_or(inputs.rate_window) };
    Ok(Outcome { orphans: Vec::new(), deleted, breaker, next_round: backlog.then_some(next_turn) })
}

fn judge(world: &impl World, inputs: &Inputs, orphans: &mut [Judged]) -> Result<()> {
    world.ledger(|ledger| {
        for orphan in orphans {
            orphan.verdict = verdict::verdict(&orphan.candidate, &orphan.watch, ledger, &inputs.rules);
        }
    })
}

/// Asks the API server about each owner that left the cache without a release. A resource under `Retain` has no
/// finalizer, so this is also where the ledger learns that its topic is free.
fn confirm_absences(world: &mut impl World, inputs: &Inputs, orphans: &mut [Judged]) -> Result<()> {
    let mut retained = Vec::new();
    for Judged { candidate, watch, .. } in orphans {
        let local =
            candidate.unreleased_claim().filter(|claim| claim.cluster_uid == inputs.rules.cluster_uid);
        let Some(claim) = local else { continue };
        if !watch.owner_gone && world.is_wanted(&claim.owner, &claim.topic)? {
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
    world.record(|ledger| {
        retained.retain(|(claim, basis)| ledger.own_claim(claim.topic_id).map(|own| own.offset) == *basis);
        retained.into_iter().map(|(claim, _)| Record::Claim(claim)).collect()
    })
}

/// Looking at every group is dear, so it is done when a watch starts, when it ends, and at a full scan.
fn take_samples(
    world: &mut impl World,
    inputs: &Inputs,
    orphans: &mut [Judged],
    chosen: &HashSet<TopicId>,
) -> Result<()> {
    let needs_sample = |orphan: &Judged| match orphan.verdict {
        Verdict::Unlisted(None) | Verdict::Ordered | Verdict::Retrying => false,
        _ if orphan.candidate.kind == OrphanKind::Retained || orphan.watch.failure.is_some() => false,
        _ => inputs.full_scan || orphan.watch.sample.is_none() || chosen.contains(&orphan.candidate.id),
    };
    let mut needy: Vec<_> = orphans.iter_mut().filter(|orphan| needs_sample(orphan)).collect();
    if needy.is_empty() {
        return Ok(());
    }
    let mut samples = world.sample(&needy.iter().map(|orphan| &orphan.candidate).collect::<Vec<_>>())?;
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
fn next_look(orphan: &Judged, inputs: &Inputs) -> Option<Duration> {
    let (period, _) = verdict::periods(&orphan.candidate, inputs.rules.spec);
    let probe = (period / 10).max(MIN_QUIET);
    match orphan.verdict {
        Verdict::Waiting(left) | Verdict::Unlisted(Some(left)) => Some(left.min(probe)),
        Verdict::Retrying => Some(orphan.watch.failure.as_ref().map_or(MIN_QUIET * 5, |(_, left)| *left)),
        Verdict::Unlisted(None) | Verdict::Held(_) | Verdict::Due | Verdict::Ordered => None,
    }
}
