//! No volume goes without proof, and nothing is given up while many nodes are down.

use rstest::rstest;

use super::*;
use crate::placement::PodFacts;

impl Seen {
    /// The pod has no tasks, and cannot be scheduled because its volume's node is lost.
    fn stranded(mut self, ordinal: u32) -> Self {
        let facts = PodFacts { uid: "uid".into(), ..Default::default() };
        let engine = PodPlacement { uid: Some(facts.uid.clone()), ..Default::default() };
        self.driver().pods.insert(Ordinal(ordinal), engine);
        self.pods.insert(Ordinal(ordinal), PodSeen { facts, volume_lost: true, ..Default::default() });
        self
    }

    fn says(&self, kind: &str) -> Option<String> {
        let status = status(self, &self.plan(), &Default::default(), &Default::default());
        condition::find(&status.conditions, kind).map(|it| format!("{}: {}", it.reason, it.message))
    }
}

fn suspend_a_topology(seen: &mut Seen) {
    let spec = &mut Arc::make_mut(&mut seen.app).spec;
    spec.pipelines[0].topology = Some("side".into());
    spec.suspended_topologies = ["side".to_owned()].into();
}

#[rstest]
#[case::no_report(|seen: &mut Seen| seen.driver().tasks.running = 0, "3 of 3 tasks do not run")]
#[case::a_halt(|seen: &mut Seen| seen.driver().tasks = TaskCounts { total: 3, running: 2, halted: 1, ..Default::default() }, "1 of 3 tasks have halted")]
#[case::a_new_leader(|seen: &mut Seen| *seen.driver() = PlacementStatus::default(), "not known")]
#[case::an_unknown_topology(|seen: &mut Seen| seen.driver().lacks_a_plan = true, "not known")]
#[case::a_suspended_topology(suspend_a_topology, "side is suspended")]
#[case::a_blocker(|seen: &mut Seen| seen.driver().not_ready = Some(NotReady::new(Reason::TopicLost, "")), "TopicLost")]
#[case::its_own_reports(|seen: &mut Seen| seen.driver().pods.entry(Ordinal(2)).or_default().has_tasks = true, "still has tasks")]
fn no_volume_goes_without_proof(#[case] spoil: fn(&mut Seen), #[case] lack: &str) {
    let mut scaled_down = seen(json!({"replicas": 2}));
    scaled_down.shrink_to(2);
    for mut seen in [scaled_down, seen(json!({"replicas": 3})).stranded(2)] {
        assert_eq!(seen.plan().delete_claims, [Ordinal(2)]);
        assert_eq!(seen.says("VolumesReleased"), None);
        spoil(&mut seen);
        assert_eq!((seen.plan().delete_claims, seen.plan().rollout.delete), (vec![], [].into()));
        let said = seen.says("VolumesReleased").unwrap();
        assert!(said.contains(lack) && said.contains("kubectl delete pvc"), "{said}");
    }
}

#[test]
fn a_spare_pod_comes_only_when_every_pod_has_lost_its_volume() {
    let of = |replicas: u32, lost: &[u32]| {
        let mut seen = seen(json!({"replicas": replicas}));
        seen.shrink_to(replicas);
        lost.iter().fold(seen, |seen, ordinal| seen.stranded(*ordinal)).set_replicas()
    };
    assert_eq!([of(1, &[]), of(1, &[0]), of(1, &[0, 1])], [1, 2, 3]);
    assert_eq!([of(2, &[0]), of(2, &[1]), of(2, &[0, 1]), of(0, &[0])], [2, 2, 3, 0]);
}

#[test]
fn nothing_is_given_up_while_many_nodes_are_down() {
    let mut seen = seen(json!({"replicas": 3})).stranded(2);
    seen.pods.get_mut(&Ordinal(0)).unwrap().node_lost_for = Some(Duration::from_secs(300));
    assert_eq!(
        seen.plan().rollout.delete,
        [(Ordinal(0), ReplaceCause::NodeLost), (Ordinal(2), ReplaceCause::VolumeLost)].into()
    );
    seen.outage = Some(NotReady::new(Reason::NodesDown, "why"));
    assert_eq!((seen.plan().delete_claims, seen.plan().rollout.delete), (vec![], [].into()));
    assert_eq!(seen.says("Ready").unwrap(), "NodesDown: why");
}
