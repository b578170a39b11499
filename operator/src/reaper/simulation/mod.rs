//! Runs the real reaper and the real ownership rules through seeded histories: two installations, crashes, stale
//! lists, late requests, stale clients, strangers and a second namespace, all on a few topic names.

mod clusters;
mod neighbour;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use regex::RegexSet;
use serde_json::json;
use weir_crds::reaper::{OrphanKind, ReaperSpec};
use weir_plan::TopicId;

use self::clusters::{CONNECTION, GRACE_MS, SETTLE_MS, SimulatedClusters, UNMANAGED};
use self::neighbour::Reached;
use super::backend::Backend;
use super::inputs::Inputs;
use super::orphans::{self, Candidate, Wanted};
use super::round::Reaper;
use super::verdict::Rules;
use super::watch::{Failure, Sample};
use crate::ledger::{LedgerState, Owner, Record};

static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| orphans::patterns(&[UNMANAGED.to_owned()]).unwrap());

/// One installation's reaper. Before each of its calls the others get a turn, and the call may fail.
struct Simulated<'a> {
    clusters: &'a mut SimulatedClusters,
    me: usize,
}

impl Simulated<'_> {
    fn interleave(&mut self) -> Result<()> {
        while self.clusters.chance(0.4) {
            self.clusters.step();
        }
        ensure!(!self.clusters.chance(0.02), "a fault");
        Ok(())
    }
}

impl Backend for Simulated<'_> {
    fn now(&self) -> i64 {
        self.clusters.now
    }

    fn ledger<T>(&self, read: impl FnOnce(&LedgerState) -> T) -> Result<T> {
        Ok(read(&self.clusters.installations[self.me].ledger))
    }

    fn record(&mut self, decide: impl FnOnce(&LedgerState) -> Vec<Record>) -> Result<()> {
        self.interleave()?;
        for record in decide(&self.clusters.installations[self.me].ledger) {
            self.clusters.append(self.me, record);
        }
        let interleaved = self.interleave();
        self.clusters.read_to_end(self.me);
        interleaved
    }

    fn list_topics(&mut self) -> Result<Vec<String>> {
        self.interleave()?;
        let names: Vec<_> = self.clusters.topics.keys().cloned().collect();
        Ok(names.into_iter().filter(|_| !self.clusters.chance(0.02)).collect())
    }

    fn identify(&mut self, names: &[String]) -> Result<BTreeMap<String, Option<TopicId>>> {
        let ids = names
            .iter()
            .map(|name| (name.clone(), self.clusters.topics.get(name).map(|topic| topic.id)))
            .collect();
        self.interleave()?;
        Ok(ids)
    }

    fn sample(&mut self, candidates: &[&Candidate]) -> Result<BTreeMap<TopicId, Result<Sample, String>>> {
        self.interleave()?;
        let topics = candidates.iter().filter_map(|candidate| {
            self.clusters.topics.get_mut(&candidate.topic).map(|topic| topic.sample())
        });
        Ok(topics.map(|(id, sample)| (id, Ok(sample))).collect())
    }

    fn is_wanted(&mut self, owner: &Owner, topic: &str) -> Result<bool> {
        self.interleave()?;
        let resource = self.clusters.installations[self.me].resources.get(&owner.to_string());
        Ok(resource.is_some_and(|resource| {
            resource.metadata.deletion_timestamp.is_none() && resource.topic_name() == topic
        }))
    }

    fn delete(&mut self, ids: &[TopicId]) -> Result<BTreeMap<TopicId, Result<(), Failure>>> {
        let mut answers = BTreeMap::new();
        for id in ids {
            if self.clusters.request_deletion(*id) {
                answers.insert(*id, Ok(()));
            }
        }
        self.interleave()?;
        Ok(answers)
    }
}

#[derive(Default)]
struct Leader {
    reaper: Reaper,
    wanted: Wanted,
    last_round: Option<i64>,
}

fn run_round(
    clusters: &mut SimulatedClusters,
    me: usize,
    leader: &mut Leader,
    spec: &ReaperSpec,
) -> Vec<OrphanKind> {
    if clusters.chance(0.01) {
        *leader = Leader::default();
        clusters.restart(me);
    }
    // Otherwise the list stays as it was, however old.
    match clusters.rng.u8(..10) {
        0 => leader.wanted = Wanted::default(),
        1..5 => leader.wanted = Wanted::of(clusters.installations[me].resources.values(), CONNECTION),
        _ => {}
    }
    let inputs = Inputs {
        connection: CONNECTION,
        rules: Rules { spec, cluster_uid: "cluster", keep_list: &HashSet::new(), planned: &HashMap::new() },
        wanted: &leader.wanted,
        unmanaged: &PATTERNS,
        elapsed: Duration::from_millis(leader.last_round.map_or(0, |last| clusters.now.abs_diff(last))),
        full_scan: clusters.chance(0.2),
        rate_window: Duration::from_secs(60),
        settle_time: Duration::from_millis(SETTLE_MS.unsigned_abs()),
    };
    clusters.begin_round();
    let outcome = leader.reaper.round(&mut Simulated { clusters, me }, &inputs);
    leader.last_round = outcome.is_ok().then_some(clusters.now);
    outcome.into_iter().flat_map(|outcome| outcome.deleted).map(|deleted| deleted.kind).collect()
}

/// `WEIR_SIMULATION_SEEDS` sets the number of histories. The simulated clusters check each deletion.
fn run_histories(has_neighbour: bool) -> (BTreeMap<OrphanKind, usize>, Reached) {
    let seeds = std::env::var("WEIR_SIMULATION_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let grace = format!("{GRACE_MS}ms");
    let unmanaged = json!({"mode": "Delete", "match": [UNMANAGED], "idleFor": grace});
    let spec =
        serde_json::from_value(json!({"grace": grace, "abandonedGrace": grace, "unmanaged": unmanaged}))
            .unwrap();
    let mut deleted = BTreeMap::<OrphanKind, usize>::new();
    let mut reached = Reached::default();
    for seed in 0..seeds {
        let (mut clusters, mut leaders) =
            (SimulatedClusters::new(seed, has_neighbour), <[Leader; 2]>::default());
        for _ in 0..300 {
            clusters.step();
            clusters.advance(GRACE_MS / 2);
            let me = clusters.rng.usize(..2);
            for kind in run_round(&mut clusters, me, &mut leaders[me], &spec) {
                *deleted.entry(kind).or_default() += 1;
            }
        }
        reached.unguarded_topics += clusters.reached.unguarded_topics;
        reached.topics_of_its_own += clusters.reached.topics_of_its_own;
    }
    eprintln!("{deleted:?}");
    (deleted, reached)
}

#[test]
fn the_reaper_never_deletes_a_topic_that_is_claimed_retained_in_use_or_someone_elses() {
    let (deleted, _) = run_histories(false);
    // A reaper that deletes nothing would be safe too.
    let kinds: Vec<_> = OrphanKind::ALL.into_iter().filter(|kind| *kind != OrphanKind::Retained).collect();
    assert!(deleted.keys().eq(&kinds), "{deleted:?}");
}

#[test]
fn a_second_namespace_never_loses_a_record_of_the_first_or_changes_its_settings() {
    let (deleted, reached) = run_histories(true);
    let kinds = [OrphanKind::Cleared, OrphanKind::Released, OrphanKind::Abandoned];
    assert!(kinds.iter().all(|kind| deleted.contains_key(kind)), "{deleted:?}");
    assert!(reached.unguarded_topics > 0 && reached.topics_of_its_own > 0, "{reached:?}");
}
