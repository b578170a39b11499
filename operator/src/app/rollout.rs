//! Which pods have to go, and when. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use weir_plan::Ordinal;

use super::pods::PodSeen;
use crate::placement::{PlacementStatus, PodPlacement};

/// An engine that ran this long before it failed is not in a crash loop that needs slowing.
const HEALTHY_RUN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplaceCause {
    Outdated,
    Killed,
    Retired,
    NodeLost,
    VolumeLost,
}

impl ReplaceCause {
    pub const ALL: [Self; 5] =
        [Self::Outdated, Self::Killed, Self::Retired, Self::NodeLost, Self::VolumeLost];

    pub fn label(self) -> &'static str {
        match self {
            Self::Outdated => "outdated",
            Self::Killed => "killed",
            Self::Retired => "retired",
            Self::NodeLost => "node_lost",
            Self::VolumeLost => "volume_lost",
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Outdated => "it has an earlier revision",
            Self::Killed => "its engine was healthy until it stopped, and kubelet would delay the restart",
            Self::Retired => "it is retired, and may not commit",
            Self::NodeLost => "its node is lost",
            Self::VolumeLost => {
                "its volume is on a lost node and every task runs elsewhere, so it gets a new one"
            }
        }
    }

    /// `None` leaves it to the pod.
    pub fn grace_seconds(self) -> Option<u32> {
        match self {
            Self::Outdated | Self::VolumeLost => None,
            Self::Killed | Self::Retired => Some(1),
            // If it lives on, it is retired and fenced.
            Self::NodeLost => Some(0),
        }
    }
}

pub struct RolloutPlanner<'a> {
    pub pods: &'a BTreeMap<Ordinal, PodSeen>,
    pub placement: &'a PlacementStatus,
    pub replicas: u32,
    /// The revision that a new pod would have; absent until the StatefulSet has taken it up.
    pub revision: Option<&'a str>,
    pub lost_node_timeout: Duration,
    /// The pods whose volumes are proven to hold nothing that is needed.
    pub dispensable: BTreeSet<Ordinal>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Rollout {
    /// The UID of the pod that should give its tasks away.
    pub replace: Option<String>,
    pub delete: BTreeMap<Ordinal, ReplaceCause>,
}

impl RolloutPlanner<'_> {
    pub fn rollout(&self) -> Rollout {
        let stuck = |(ordinal, pod): (&Ordinal, &PodSeen)| Some((*ordinal, self.stuck(*ordinal, pod)?));
        let mut rollout = Rollout { replace: None, delete: self.pods.iter().filter_map(stuck).collect() };
        if let Some((ordinal, pod)) = self.next_to_replace().filter(|_| rollout.delete.is_empty()) {
            rollout.replace = Some(pod.facts.uid.clone());
            if self.engine(ordinal).is_some_and(|engine| engine.may_stop || engine.failed) {
                rollout.delete.insert(ordinal, ReplaceCause::Outdated);
            }
        }
        rollout
    }

    /// What the driver knows of this very pod.
    fn engine(&self, ordinal: Ordinal) -> Option<&PodPlacement> {
        let uid = &self.pods.get(&ordinal)?.facts.uid;
        self.placement.pods.get(&ordinal).filter(|engine| engine.uid.as_ref() == Some(uid))
    }

    fn is_updated(&self, pod: &PodSeen) -> bool {
        pod.revision.as_deref() == self.revision
    }

    fn wanted(&self) -> impl Iterator<Item = (Ordinal, &PodSeen)> {
        self.pods.range(..Ordinal(self.replicas)).map(|(ordinal, pod)| (*ordinal, pod))
    }

    /// Every pod that has the new revision works, so that another may get it. A bad image thus
    /// stops at the first pod.
    fn revision_is_safe(&self) -> bool {
        let proven = |ordinal| self.engine(ordinal).is_some_and(|engine| engine.works && engine.was_ready);
        let mut updated = self.wanted().filter(|(_, pod)| self.is_updated(pod));
        self.revision.is_some() && updated.all(|(ordinal, pod)| proven(ordinal) && pod.own_containers_work)
    }

    fn next_to_replace(&self) -> Option<(Ordinal, &PodSeen)> {
        let all_there =
            self.wanted().filter(|(_, pod)| !pod.facts.terminating).count() == self.replicas as usize;
        let outdated = self.wanted().filter(|(_, pod)| !self.is_updated(pod));
        // One that is broken goes first, which is how a corrected spec heals a stopped rollout.
        let next = outdated.max_by_key(|(ordinal, pod)| {
            pod.trouble.is_some() || self.engine(*ordinal).is_some_and(|engine| engine.failed)
        });
        next.filter(|_| all_there && self.revision_is_safe())
    }

    fn stuck(&self, ordinal: Ordinal, pod: &PodSeen) -> Option<ReplaceCause> {
        if pod.node_lost_for >= Some(self.lost_node_timeout) {
            return Some(ReplaceCause::NodeLost);
        }
        let engine = self.engine(ordinal).filter(|_| !pod.facts.terminating)?;
        let was_healthy =
            pod.crash.is_some_and(|crash| crash.killed && engine.was_ready || crash.ran_for >= HEALTHY_RUN);
        if engine.retired {
            Some(ReplaceCause::Retired)
        } else if pod.volume_lost && self.dispensable.contains(&ordinal) {
            Some(ReplaceCause::VolumeLost)
        } else if was_healthy
            && !engine.works
            && (self.is_updated(pod) || self.revision.is_none() || self.revision_is_safe())
        {
            Some(ReplaceCause::Killed)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{app::pods::Crash, placement::PodFacts};

    struct Case {
        pods: BTreeMap<Ordinal, PodSeen>,
        placement: PlacementStatus,
    }

    impl Case {
        /// Working pods with these revisions. The wanted one is `new`.
        fn new(revisions: &[&str]) -> Self {
            let mut case = Self { pods: BTreeMap::new(), placement: PlacementStatus::default() };
            for (n, revision) in (0..).zip(revisions) {
                let facts = PodFacts { uid: format!("uid-{n}"), ..Default::default() };
                let engine = PodPlacement {
                    uid: Some(facts.uid.clone()),
                    works: true,
                    was_ready: true,
                    ..Default::default()
                };
                let pod = PodSeen {
                    facts,
                    revision: Some((*revision).into()),
                    own_containers_work: true,
                    ..Default::default()
                };
                case.placement.pods.insert(Ordinal(n), engine);
                case.pods.insert(Ordinal(n), pod);
            }
            case
        }

        fn with(mut self, n: u32, change: impl FnOnce(&mut PodSeen, &mut PodPlacement)) -> Self {
            change(
                self.pods.get_mut(&Ordinal(n)).unwrap(),
                self.placement.pods.get_mut(&Ordinal(n)).unwrap(),
            );
            self
        }

        fn broken(self, n: u32) -> Self {
            self.with(n, |_, engine| (engine.works, engine.was_ready, engine.failed) = (false, false, true))
        }

        fn rollout(&self) -> Rollout {
            let (replicas, lost_node_timeout) = (self.pods.len() as u32, Duration::from_secs(300));
            RolloutPlanner {
                pods: &self.pods,
                placement: &self.placement,
                replicas,
                revision: Some("new"),
                lost_node_timeout,
                dispensable: BTreeSet::new(),
            }
            .rollout()
        }
    }

    #[test]
    fn a_pod_is_replaced_only_once_its_tasks_are_safe() {
        let case = Case::new(&["old", "old", "new"]);
        assert_eq!(case.rollout(), Rollout { replace: Some("uid-1".into()), delete: [].into() });
        let case = case.with(1, |_, engine| engine.may_stop = true);
        assert_eq!(case.rollout().delete, [(Ordinal(1), ReplaceCause::Outdated)].into());
    }

    #[rstest]
    #[case::the_new_engine_fails(Case::new(&["old", "new"]).broken(1))]
    #[case::a_new_own_container_fails(Case::new(&["old", "new"]).with(1, |pod, _| pod.own_containers_work = false))]
    #[case::another_pod_is_going(Case::new(&["old", "old"]).with(1, |pod, _| pod.facts.terminating = true))]
    fn a_rollout_waits(#[case] case: Case) {
        assert_eq!(case.rollout(), Rollout::default());
    }

    #[test]
    fn a_corrected_spec_replaces_the_broken_pod_first() {
        assert_eq!(
            Case::new(&["bad", "old"]).broken(0).rollout().delete,
            [(Ordinal(0), ReplaceCause::Outdated)].into()
        );
    }

    #[rstest]
    #[case::killed_while_healthy(true, true, 2, true)]
    #[case::killed_before_it_ever_worked(true, false, 2, false)]
    #[case::in_a_crash_loop(false, true, 2, false)]
    #[case::crashed_after_a_long_run(false, true, 90, true)]
    fn only_a_healthy_engine_is_spared_the_back_off(
        #[case] killed: bool,
        #[case] was_ready: bool,
        #[case] seconds: u64,
        #[case] replaced: bool,
    ) {
        let case = Case::new(&["new"]).with(0, |pod, engine| {
            pod.crash = Some(Crash { killed, ran_for: Duration::from_secs(seconds) });
            (engine.works, engine.was_ready) = (false, was_ready);
        });
        assert_eq!(case.rollout().delete.get(&Ordinal(0)), replaced.then_some(&ReplaceCause::Killed));
    }

    #[test]
    fn a_killed_pod_does_not_get_a_revision_that_is_failing() {
        let case = Case::new(&["old", "new"]).broken(1).with(0, |pod, engine| {
            (pod.crash, engine.works) = (Some(Crash { killed: true, ran_for: HEALTHY_RUN }), false);
        });
        assert_eq!(case.rollout(), Rollout::default());
    }
}
