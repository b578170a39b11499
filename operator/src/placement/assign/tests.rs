use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::placement::view::Member;

/// Pods that do as they are told, and whose copies catch up in one round.
#[derive(Clone, Debug)]
struct World {
    tasks: Vec<Task>,
    members: Members,
    policy: Policy,
    moves: usize,
}

impl World {
    fn new(partitions: &[u32], pods: u32, standbys: usize) -> Self {
        let ids =
            (0..).zip(partitions).flat_map(|(sub, count)| (0..*count).map(move |p| TaskId::new(sub, p)));
        let task =
            |id| Task { id, stateful: true, owner: None, revoked: false, heir: None, standbys: [].into() };
        let policy = Policy { standbys, warm_ups: 2 };
        let mut world = Self { tasks: ids.map(task).collect(), members: Members::new(), policy, moves: 0 };
        world.scale(pods);
        world.settle();
        world
    }

    /// Two pods share a node, and two nodes share a zone.
    fn scale(&mut self, pods: u32) {
        for ordinal in 0..pods {
            self.members.entry(Ordinal(ordinal)).or_insert(Member {
                health: Health::Up,
                wanted: true,
                evacuate: false,
                node: Some(format!("node-{}", ordinal / 2)),
                zone: Some(format!("zone-{}", ordinal / 4)),
                copies: BTreeMap::new(),
            });
        }
        self.members.iter_mut().for_each(|(ordinal, member)| member.wanted = ordinal.0 < pods);
    }

    fn pod(&mut self, ordinal: u32) -> &mut Member {
        self.members.get_mut(&Ordinal(ordinal)).unwrap()
    }

    fn places(&self) -> BTreeMap<TaskId, Place> {
        place(&self.tasks, &self.members, self.policy)
    }

    /// Runs rounds until nothing changes, and fails if a task moves to a pod that lacks its state.
    fn settle(&mut self) {
        for _ in 0..200 {
            let (places, mut changed) = (self.places(), false);
            for task in &mut self.tasks {
                let place = &places[&task.id];
                let last = task.owner.map(|owner| &self.members[&owner]);
                if place.moved.is_some() && last.is_some_and(|last| last.health != Health::Lost) {
                    let copy = task.distance(place.owner, &self.members[&place.owner]).0;
                    assert_eq!(copy, Freshness::CaughtUp, "{} moved cold", task.id);
                }
                self.moves += usize::from(place.moved.is_some());
                changed |= task.owner != Some(place.owner) || task.standbys != place.standbys;
                (task.owner, task.standbys) = (Some(place.owner), place.standbys.clone());
            }
            for (ordinal, member) in &mut self.members {
                let works = matches!(member.health, Health::Up | Health::Leaving);
                let holds = |task: &&Task| task.owner == Some(*ordinal) || task.standbys.contains(ordinal);
                let held = self.tasks.iter().filter(|_| works).filter(holds);
                let copies = held.map(|task| (task.id.clone(), Freshness::CaughtUp)).collect();
                changed |= member.copies != copies;
                member.copies = copies;
            }
            if !changed {
                return;
            }
        }
        panic!("placement never settles: {self:#?}");
    }

    fn loads(&self, counts: impl Fn(&Task) -> bool) -> Vec<usize> {
        let load =
            |ordinal| self.tasks.iter().filter(|task| task.owner == Some(ordinal) && counts(task)).count();
        self.members.iter().filter(|(_, member)| member.wanted).map(|(ordinal, _)| load(*ordinal)).collect()
    }

    fn owners(&self) -> Vec<u32> {
        self.tasks.iter().map(|task| task.owner.unwrap().0).collect()
    }
}

fn spread(loads: &[usize]) -> usize {
    loads.iter().max().unwrap() - loads.iter().min().unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_scaling_ends_balanced_in_all_and_in_each_subtopology(
        partitions in prop::collection::vec(1..12u32, 1..4),
        sizes in prop::collection::vec(1..8u32, 1..4),
        standbys in 0..3usize,
    ) {
        let mut world = World::new(&partitions, 3, standbys);
        for pods in sizes {
            world.scale(pods);
            world.settle();
            let loads = world.loads(|_| true);
            prop_assert_eq!(loads.iter().sum::<usize>(), world.tasks.len());
            prop_assert!(spread(&loads) <= 1, "{:?}", loads);
            for (sub, _) in (0..).zip(&partitions) {
                prop_assert!(spread(&world.loads(|task| task.id.subtopology == sub)) <= 1);
            }
            prop_assert!(world.places().values().all(|place| place.settled));
        }
    }

    #[test]
    fn scaling_makes_the_fewest_moves(tasks in 1..30u32, from in 1..8u32, to in 1..8u32, standbys in 0..3usize) {
        let mut world = World::new(&[tasks], from, standbys);
        world.scale(to);
        let (share, remainder) = ((tasks / to) as usize, (tasks % to) as usize);
        let loads = world.loads(|_| true);
        let larger = loads.iter().filter(|load| **load > share).count().min(remainder);
        let can_stay = loads.iter().map(|load| share.min(*load)).sum::<usize>() + larger;
        world.settle();
        prop_assert_eq!(world.moves, tasks as usize - can_stay);
    }

    #[test]
    fn standbys_avoid_the_owners_node_and_zone_where_they_can(
        tasks in 1..20u32, from in 1..9u32, pods in 1..9u32, standbys in 1..3usize,
    ) {
        let mut world = World::new(&[tasks], from, standbys);
        world.scale(pods);
        world.settle();
        for task in &world.tasks {
            let holders = || task.standbys.iter().chain(&task.owner).map(|ordinal| &world.members[ordinal]);
            let copies = (standbys + 1).min(pods as usize);
            prop_assert!(!task.standbys.contains(&task.owner.unwrap()));
            prop_assert_eq!(holders().count(), copies);
            let nodes: BTreeSet<_> = holders().map(|member| &member.node).collect();
            let zones: BTreeSet<_> = holders().map(|member| &member.zone).collect();
            prop_assert_eq!(nodes.len(), copies.min(pods.div_ceil(2) as usize));
            prop_assert_eq!(zones.len(), copies.min(pods.div_ceil(4) as usize));
        }
    }

    #[test]
    fn the_same_history_gives_the_same_placement(tasks in 1..20u32, from in 1..6u32, to in 1..6u32) {
        let run = || {
            let mut world = World::new(&[tasks, 3], from, 1);
            world.scale(to);
            world.settle();
            world.places()
        };
        prop_assert_eq!(run(), run());
    }

    #[test]
    fn a_pod_that_fails_and_returns_moves_only_as_many_tasks_as_it_had(
        tasks in 1..24u32, pods in 2..6u32, failed in 0..2u32,
    ) {
        let mut world = World::new(&[tasks], pods, 1);
        let had = world.loads(|_| true)[failed as usize];
        world.pod(failed).health = Health::Down;
        world.settle();
        prop_assert_eq!((world.loads(|_| true)[failed as usize], world.moves), (0, had));
        world.pod(failed).health = Health::Up;
        world.settle();
        prop_assert!(world.moves <= 2 * had && spread(&world.loads(|_| true)) <= 1);
    }
}

#[test]
fn without_a_standby_only_stateless_tasks_leave_a_failed_pod_before_it_is_lost() {
    let mut world = World::new(&[2, 2], 2, 0);
    world.tasks[2..].iter_mut().for_each(|task| task.stateful = false);
    for (health, owners) in
        [(Health::Unsure, [0, 1, 0, 1]), (Health::Down, [0, 1, 0, 0]), (Health::Lost, [0; 4])]
    {
        world.pod(1).health = health;
        world.settle();
        assert_eq!(world.owners(), owners, "{health:?}");
    }
}

#[test]
fn a_leaving_pod_keeps_its_stateful_tasks_unless_it_has_to_evacuate() {
    let mut world = World::new(&[2], 2, 0);
    world.pod(1).health = Health::Leaving;
    world.settle();
    assert_eq!(world.owners(), [0, 1]);
    world.pod(1).evacuate = true;
    world.settle();
    assert_eq!(world.owners(), [0, 0]);
}

#[test]
fn a_new_pod_warms_up_a_few_tasks_at_a_time() {
    let mut world = World::new(&[12], 1, 0);
    world.scale(2);
    assert_eq!(world.places().values().filter(|place| !place.standbys.is_empty()).count(), 2);
}

#[test]
fn an_owner_that_lost_its_volume_yields_to_a_standby() {
    let mut world = World::new(&[1], 2, 1);
    world.pod(0).copies.insert(TaskId::new(0, 0), Freshness::Behind);
    let place = &world.places()[&TaskId::new(0, 0)];
    assert_eq!((place.owner, place.moved), (Ordinal(1), Some(Cause::StateElsewhere)));
}

#[test]
fn tasks_follow_swapped_volumes() {
    let mut world = World::new(&[4], 2, 0);
    world.tasks.iter_mut().for_each(|task| task.heir = task.owner.map(|owner| Ordinal(1 - owner.0)));
    assert_eq!(world.places().values().map(|place| place.owner.0).collect::<Vec<_>>(), [1, 0, 1, 0]);
}
