//! Checks every interleaving of the real hand-over code, for one task.
//!
//! Two leaders and three pods act on what they last read, however old. Two of the pods share an
//! ordinal. Anyone can crash or pause at any step, and a release or a fence can arrive late. Kafka
//! promises one thing: only the last to initialise a transactional id can commit under it.

use rstest::rstest;
use stateright::{Checker, Model, Property};

use super::{Fence, awaiting_release, next_grant, tests::state};
use crate::{
    Ordinal, TaskId,
    control::{Assignment, ControlRecord, ControlState, Duty, Grant, GrantNumber, duty},
};

const TASK: TaskId = TaskId { topology: None, subtopology: 0, partition: 0 };
const ORDINALS: [Ordinal; 3] = [Ordinal(0), Ordinal(0), Ordinal(1)];
/// Enough for a task to leave and come back, with the first release still under way.
const LAST_GRANT: GrantNumber = GrantNumber(3);

const ONE_OWNER: &str = "at most one process can commit for the task";
const NOTHING_MISSED: &str = "whoever can commit has read every committed write";

/// A rule to break, to show that the check notices.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    NoFence,
    FenceBeforeRevocation,
    ReleaseWithoutCommit,
    ReadBeforeInit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Control {
    grant: Option<Grant>,
    released: Option<GrantNumber>,
}

impl Control {
    fn state(self) -> ControlState {
        state(self.grant, self.released)
    }

    fn release(&mut self, grant: GrantNumber) {
        let mut state = self.state();
        state.apply(ControlRecord::Release { task: TASK, grant });
        self.released = state.releases.get(&TASK).copied();
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Pod {
    /// Kafka knows this, and the pod does not.
    can_commit: bool,
    read: Option<Grant>,
    held: Option<GrantNumber>,
    has_every_write: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Leader {
    can_commit: bool,
    read: Option<Control>,
    /// A fence that has succeeded, and is not yet recorded.
    fence: Option<Fence>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    control: Control,
    pods: [Pod; 3],
    leaders: [Leader; 2],
    release_under_way: Option<GrantNumber>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// A first start, or one after a crash or an error.
    PodStarts(usize),
    PodReads(usize),
    PodActs(usize),
    ReleaseArrives,
    LeaderStarts(usize),
    LeaderReads(usize),
    LeaderMoves(usize, Ordinal),
    LeaderFences(usize, Ordinal),
    LeaderRecordsFence(usize),
    /// Its sender has crashed or given up.
    LateFence(Ordinal),
}

impl World {
    fn fence(&mut self, ordinal: Ordinal) {
        for (pod, _) in self.pods.iter_mut().zip(ORDINALS).filter(|(_, own)| *own == ordinal) {
            // All that a fenced pod could still do to others is release what it holds.
            *pod = Pod { held: pod.held, ..Pod::default() };
        }
    }

    fn owners(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.can_commit && pod.held.is_some())
    }

    fn commit(&mut self, committer: usize) {
        for (index, pod) in self.pods.iter_mut().enumerate() {
            pod.has_every_write &= index == committer;
        }
    }
}

struct Handover {
    flaw: Option<Flaw>,
}

impl Handover {
    fn pod_acts(&self, world: &mut World, index: usize) -> Option<()> {
        let pod = world.pods[index];
        let assignment = pod.read.map(|grant| Assignment { grant, standbys: [].into() });
        match duty(assignment.as_ref(), ORDINALS[index], pod.held) {
            Duty::Run(grant) if pod.held.is_none() => {
                world.pods[index] = Pod { held: Some(grant), has_every_write: true, ..pod };
            }
            Duty::Run(_) if pod.can_commit => world.commit(index),
            Duty::Release(grant) if pod.can_commit || self.flaw == Some(Flaw::ReleaseWithoutCommit) => {
                world.commit(index);
                world.pods[index] = Pod { held: None, has_every_write: false, ..pod };
                world.release_under_way = Some(grant);
            }
            Duty::Abandon => world.pods[index] = Pod { held: None, has_every_write: false, ..pod },
            _ => return None,
        }
        Some(())
    }

    fn leader_fences(&self, world: &mut World, index: usize, ordinal: Ordinal) -> Option<()> {
        let mut read = world.leaders[index].read?;
        if self.flaw == Some(Flaw::FenceBeforeRevocation) {
            read.grant.as_mut()?.revoked = true;
        }
        awaiting_release(&read.state(), &TASK).filter(|grant| grant.owner == ordinal)?;
        world.leaders[index].fence = Some(Fence::begin(&read.state(), ordinal));
        if self.flaw != Some(Flaw::NoFence) {
            world.fence(ordinal);
        }
        Some(())
    }
}

impl Model for Handover {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::default()]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        let ordinals = [Ordinal(0), Ordinal(1)];
        for (index, pod) in world.pods.iter().enumerate() {
            steps.push(Step::PodStarts(index));
            if pod.can_commit || pod.held.is_some() {
                steps.extend([Step::PodReads(index), Step::PodActs(index)]);
            }
        }
        for (index, leader) in world.leaders.iter().enumerate() {
            steps.push(Step::LeaderStarts(index));
            // Kafka refuses a deposed leader's writes, and its fences are the late ones.
            if leader.can_commit {
                steps.extend([Step::LeaderReads(index), Step::LeaderRecordsFence(index)]);
                steps.extend(ordinals.map(|ordinal| Step::LeaderMoves(index, ordinal)));
                steps.extend(ordinals.map(|ordinal| Step::LeaderFences(index, ordinal)));
            }
        }
        steps.extend(ordinals.map(Step::LateFence));
        steps.push(Step::ReleaseArrives);
    }

    fn next_state(&self, last: &World, step: Step) -> Option<World> {
        let mut world = last.clone();
        match step {
            Step::PodStarts(index) => {
                let read = world.pods[index].read.filter(|_| self.flaw == Some(Flaw::ReadBeforeInit));
                world.fence(ORDINALS[index]);
                world.pods[index] = Pod { can_commit: true, read, ..Pod::default() };
            }
            Step::PodReads(index) => {
                world.pods[index].read = world.control.grant.filter(|grant| grant.owner == ORDINALS[index]);
            }
            Step::PodActs(index) => self.pod_acts(&mut world, index)?,
            Step::ReleaseArrives => world.control.release(world.release_under_way.take()?),
            Step::LeaderStarts(index) => {
                world.leaders = Default::default();
                world.leaders[index].can_commit = true;
            }
            Step::LeaderReads(index) => world.leaders[index].read = Some(world.control),
            Step::LeaderMoves(index, to) => {
                let read = world.leaders[index].read.as_mut()?;
                let next =
                    next_grant(&read.state(), &TASK, Some(to)).filter(|next| Some(*next) != read.grant)?;
                (read.grant, world.control.grant) = (Some(next), Some(next));
            }
            Step::LeaderFences(index, ordinal) => self.leader_fences(&mut world, index, ordinal)?,
            Step::LeaderRecordsFence(index) => {
                for record in world.leaders[index].fence.take()?.succeeded() {
                    if let ControlRecord::Release { grant, .. } = record {
                        world.control.release(grant);
                    }
                }
            }
            Step::LateFence(ordinal) => world.fence(ordinal),
        }
        (world != *last).then_some(world)
    }

    fn within_boundary(&self, world: &World) -> bool {
        world
            .control
            .grant
            .is_none_or(|grant| grant.number < LAST_GRANT || grant.number == LAST_GRANT && !grant.revoked)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(ONE_OWNER, |_, world: &World| world.owners().count() <= 1),
            Property::always(NOTHING_MISSED, |_, world: &World| {
                world.owners().all(|pod| pod.has_every_write)
            }),
            Property::sometimes("the task runs under the last grant", |_, world: &World| {
                world.owners().any(|pod| pod.held == Some(LAST_GRANT))
            }),
        ]
    }
}

#[test]
fn a_task_never_has_two_owners_and_none_misses_a_write() {
    let checked = Handover { flaw: None }.checker().spawn_dfs().join();
    checked.assert_properties();
    println!("{} states", checked.unique_state_count());
}

#[rstest]
#[case::without_the_fence(Flaw::NoFence)]
#[case::with_a_fence_from_before_the_revocation(Flaw::FenceBeforeRevocation)]
#[case::with_a_release_that_commits_nothing(Flaw::ReleaseWithoutCommit)]
#[case::with_control_read_before_the_init(Flaw::ReadBeforeInit)]
fn the_check_fails(#[case] flaw: Flaw) {
    let checked = Handover { flaw: Some(flaw) }.checker().spawn_bfs().join();
    checked.assert_any_discovery(ONE_OWNER);
    checked.assert_any_discovery(NOTHING_MISSED);
}
