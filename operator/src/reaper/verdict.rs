//! Whether an orphan may be deleted, and if not, why. Pure.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use weir_crds::reaper::{OrphanKind, ReaperSpec, UnmanagedMode};

use super::orphans::Candidate;
use super::watch::{Failure, Watch};
use crate::ledger::{DeletionState, LedgerState};

/// Two samples that are closer than this say little about use.
pub const MIN_QUIET: Duration = Duration::from_secs(1);
/// After this many returns, deleting the topic again only makes work for the brokers.
pub const MAX_RETURNS: u32 = 6;

pub struct Rules<'a> {
    pub spec: &'a ReaperSpec,
    pub cluster_uid: &'a str,
    pub keep_list: &'a HashSet<String>,
    /// The topics that a running plan names, each with one such app.
    pub planned: &'a HashMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It is not known to be an orphan yet. The watch goes on for this long.
    Unlisted(Option<Duration>),
    /// It stays until something or somebody changes that.
    Held(Hold),
    /// It goes after this much more watching, unless it is used.
    Waiting(Duration),
    /// A request about it failed, or is unanswered. It is tried again.
    Retrying,
    /// Its time is up. It goes if one more sample shows no use.
    Due,
    /// A person has asked for its deletion.
    Ordered,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Kept,
    UnreadableRecord,
    NamedByPlan(String),
    OtherCluster,
    Retained,
    NotAutoCreated,
    HasRecords,
    KeepsReturning,
    Compacted,
    ReportOnly,
}

pub struct JudgedOrphan {
    pub candidate: Candidate,
    pub watch: Watch,
    pub verdict: Verdict,
}

impl Verdict {
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Waiting(_) | Self::Retrying | Self::Due | Self::Ordered)
    }
}

pub fn verdict(candidate: &Candidate, watch: &Watch, ledger: &LedgerState, rules: &Rules) -> Verdict {
    let Candidate { id, topic, kind, .. } = candidate;
    let foreign = candidate.unreleased_claim().is_some_and(|claim| claim.cluster_uid != rules.cluster_uid);
    let ordered = candidate.goes_at_once() || rules.spec.delete.contains(&id.to_string());
    // An empty or stale cache must not make orphans.
    if candidate.unreleased_claim().is_some() && !foreign && !watch.owner_gone {
        return Verdict::Unlisted(None);
    }
    if rules.spec.keep.contains(topic) || rules.keep_list.contains(topic) {
        return if *kind == OrphanKind::Unmanaged {
            Verdict::Unlisted(None)
        } else {
            Verdict::Held(Hold::Kept)
        };
    }
    if ledger.is_in_doubt(*id) {
        return Verdict::Held(Hold::UnreadableRecord);
    }
    let failed = watch
        .failure
        .as_ref()
        .is_some_and(|(failure, _)| !ordered || !matches!(failure, Failure::Sampling(_)));
    let retrying = failed || ledger.deletion(*id, DeletionState::Deleting).is_some();
    if ordered {
        return if retrying { Verdict::Retrying } else { Verdict::Ordered };
    }
    // A rebuilt or cloned Kubernetes cluster has not seen the resources yet that it would take for gone.
    if foreign {
        return Verdict::Held(Hold::OtherCluster);
    }
    if *kind == OrphanKind::Retained {
        return Verdict::Held(Hold::Retained);
    }
    if let Some(app) = rules.planned.get(topic) {
        let unmanaged = *kind == OrphanKind::Unmanaged;
        return if unmanaged {
            Verdict::Unlisted(None)
        } else {
            Verdict::Held(Hold::NamedByPlan(app.clone()))
        };
    }
    let (watched, quiet) = periods(candidate, rules.spec);
    let quiet_left = if watch.sample.is_some() { quiet.saturating_sub(watch.quiet) } else { quiet };
    let left = watched.saturating_sub(watch.watched).max(quiet_left);
    if *kind == OrphanKind::Unmanaged && !left.is_zero() {
        return Verdict::Unlisted(Some(left));
    }
    match hold_by_looks(candidate, watch, rules.spec) {
        Some(hold) => Verdict::Held(hold),
        None if retrying => Verdict::Retrying,
        None if left.is_zero() => Verdict::Due,
        None => Verdict::Waiting(left),
    }
}

fn hold_by_looks(candidate: &Candidate, watch: &Watch, spec: &ReaperSpec) -> Option<Hold> {
    let sample = watch.sample.as_ref()?;
    let reports_only =
        spec.unmanaged.as_ref().is_none_or(|unmanaged| unmanaged.mode == UnmanagedMode::Report);
    match candidate.kind {
        // Another team may have made a topic of the same name on purpose.
        OrphanKind::Resurrected if !sample.looks_auto_created => Some(Hold::NotAutoCreated),
        // Nothing tells such a topic with the broker's defaults from one that a stale producer brought back.
        OrphanKind::Resurrected if sample.written => Some(Hold::HasRecords),
        OrphanKind::Resurrected if candidate.returns > MAX_RETURNS => Some(Hold::KeepsReturning),
        OrphanKind::Unmanaged if sample.compacted => Some(Hold::Compacted),
        OrphanKind::Unmanaged if reports_only => Some(Hold::ReportOnly),
        _ => None,
    }
}

/// How long the orphan has to be watched, and for how long at the end of that it has to be unused.
pub fn periods(candidate: &Candidate, spec: &ReaperSpec) -> (Duration, Duration) {
    let grace = spec.grace.to_std().max(MIN_QUIET);
    match (candidate.kind, &spec.unmanaged) {
        (OrphanKind::Abandoned, _) => (spec.abandoned_grace.to_std().max(grace), grace),
        (OrphanKind::Resurrected, _) => {
            let doublings = candidate.returns.saturating_sub(1).min(MAX_RETURNS);
            (grace.saturating_mul(1 << doublings), grace)
        }
        (OrphanKind::Unmanaged, Some(unmanaged)) => {
            let idle_for = unmanaged.idle_for.to_std().max(MIN_QUIET);
            (idle_for, idle_for)
        }
        _ => (grace, grace),
    }
}
