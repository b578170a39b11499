//! Runs the real supervisor and the real engine in several pods, against models of Kafka and the operator.
//!
//! A seed fixes the order of all threads' steps, and the faults. The safety rules are checked after every step. Then the
//! faults stop, and the app has to catch up. `WEIR_SEEDS=N` runs more seeds, and `WEIR_SEED=N` prints the effects of one.

mod committer;
mod jobs;
mod kafka;
mod operator;
mod pod;
mod volume;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use kafka::{Entry, Kafka};
use operator::{Operator, record_newest};
use pod::{Pod, Thread};
use rstest::rstest;
use volume::Volume;
use weir_engine::{Environment, Program};
use weir_plan::{CommittedOffset, Ordinal, TaskId, TopicPartition, report::Reason};

use super::{COPY, COPY_SINK, DEPLOYMENT, first_control};
use crate::task_inputs;

const ONE_COMMITTER: &str =
    "at most one process can commit for a task, and none under a grant that is released";
const EXACTLY_ONCE: &str = "the committed outputs are those of the input below the committed offset";
const RETIRED_STAYS_OUT: &str = "a pod that has read of its retirement does not initialise";
const UNRECORDED_WAITS: &str = "a pod that is not recorded seldom initialises";
const SUSPECTS_ALONE: &str = "a task whose failed transaction has ended a session commits alone";
const FILES_UNSHARED: &str = "files are opened or closed only while no thread has them";
const OTHERS_GO_ON: &str = "a sink that refuses its records stops no other task";
const CATCHES_UP: &str = "once the faults stop, every task catches up, or shows that its offsets are lost";

const FAULTY_STEPS: usize = 1_500;
const HEALTHY_ROUNDS: usize = 2_000;
const THREADS: [Thread; 5] =
    [Thread::Supervisor, Thread::Control, Thread::Job, Thread::Worker, Thread::Committer];

static PROGRAM: LazyLock<Arc<Program>> =
    LazyLock::new(|| Program::new(&DEPLOYMENT.plan, Environment::default()).unwrap().into());

/// A rule to break, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    NoReadAfterTheInitialisation,
    RunningBeforeTheRestoreEnds,
    GoingOnAfterAnError,
    NoFence,
    ReleaseWithoutCommit,
    NoRetirement,
    NoWaitForTheUnrecorded,
    KeepingASpentEpoch,
    SuspectsTogether,
    LostOffsetTakenForNew,
    NoFinishingOfACommit,
}

/// All that is no pod and no operator.
struct Outside {
    kafka: Kafka,
    now: Instant,
    random: fastrand::Rng,
    flaw: Option<Flaw>,
    /// The higher, the rarer are faults. There are none without it.
    calm: Option<u32>,
    refuses_sink: bool,
    broken: Option<&'static str>,
    seen: BTreeSet<&'static str>,
    traces: bool,
}

impl Outside {
    fn strikes(&mut self, one_in: u32) -> bool {
        self.calm.is_some_and(|calm| self.random.u32(..one_in * calm) == 0)
    }

    fn later(&mut self) -> Instant {
        self.now + Duration::from_millis(self.random.u64(..4_000))
    }

    fn require(&mut self, rule: &'static str, holds: bool) {
        self.broken = self.broken.or((!holds).then_some(rule));
    }

    fn note(&mut self, what: &'static str) {
        self.trace(format_args!("{what}"));
        self.seen.insert(what);
    }

    fn trace(&self, line: std::fmt::Arguments<'_>) {
        if self.traces {
            println!("{:.200}", line.to_string());
        }
    }
}

struct World {
    outside: Outside,
    operator: Operator,
    pods: Vec<Pod>,
    /// Each with its input.
    tasks: Vec<(TaskId, TopicPartition)>,
    replacements: u32,
}

impl World {
    fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let (mut random, now, mut kafka) = (fastrand::Rng::with_seed(seed), Instant::now(), Kafka::default());
        let with_input = |task| (task_inputs(&DEPLOYMENT, &task).remove(0), task);
        let tasks: Vec<_> =
            DEPLOYMENT.task_ids().map(with_input).map(|(input, task)| (task, input)).collect();
        let start = CommittedOffset { offset: 0, metadata: String::new() };
        kafka.offsets = tasks.iter().map(|(_, input)| (input.clone(), start.clone())).collect();
        kafka.control.push(first_control().into());
        let pods = (0..random.u32(2..=3)).map(|it| Pod::new(Ordinal(it), it.to_string(), now)).collect();
        let (calm, seen) = (Some(1 << random.u32(..3)), BTreeSet::new());
        let outside = Outside {
            kafka,
            now,
            random,
            flaw,
            calm,
            refuses_sink: false,
            broken: None,
            seen,
            traces: false,
        };
        let mut world = Self { outside, operator: Operator::default(), pods, tasks, replacements: 0 };
        (0..world.tasks.len()).for_each(|task| world.place(task));
        world
    }

    fn run(&mut self) -> Result<(), &'static str> {
        for _ in 0..FAULTY_STEPS {
            self.step();
            self.check()?;
        }
        self.outside.calm = None;
        (0..self.tasks.len()).for_each(|task| self.send(task));
        if self.outside.refuses_sink {
            self.catch_up(OTHERS_GO_ON, |task| *task != COPY)?;
            self.outside.refuses_sink = false;
        }
        self.catch_up(CATCHES_UP, |_| true)
    }

    fn step(&mut self) {
        let random = &mut self.outside.random;
        let (task, pod) = (random.usize(..self.tasks.len()), random.usize(..self.pods.len()));
        self.outside.now += Duration::from_millis(random.u64(..20));
        match random.u8(..100) {
            0..6 => self.send(task),
            6..10 => self.operator.step(&mut self.outside, &mut self.pods),
            10..12 => {
                let late = &mut self.outside.kafka.late_commits;
                if let Some((id, epoch)) = (!late.is_empty()).then(|| late.swap_remove(task % late.len())) {
                    let _ = self.outside.kafka.commit(id, epoch);
                }
            }
            12..15 if self.outside.strikes(1) => self.fault(task, pod),
            15..45 => (0..=task * 3).for_each(|_| self.step_pod(pod, Thread::Supervisor)),
            choice => self.step_pod(pod, THREADS[[1, 2, 2, 3, 4, 4][usize::from(choice) % 6]]),
        }
    }

    fn step_pod(&mut self, pod: usize, thread: Thread) {
        let is_only_pod =
            self.pods.iter().filter(|other| other.ordinal == self.pods[pod].ordinal).count() == 1;
        self.pods[pod].step(thread, &mut self.outside, is_only_pod);
    }

    fn send(&mut self, task: usize) {
        let log = self.outside.kafka.logs.entry(self.tasks[task].1.clone()).or_default();
        let (key, value) = (vec![self.outside.random.u8(b'a'..=b'c')], log.len().to_string().into_bytes());
        log.push(Entry { key, value, is_committed: Some(true) });
    }

    fn place(&mut self, task: usize) {
        let mut any = || self.pods[self.outside.random.usize(..self.pods.len())].ordinal;
        let (owner, standby, other) = (any(), any(), any());
        let standbys = [standby].into_iter().filter(|_| other != owner).collect();
        self.operator.wanted.insert(self.tasks[task].0.clone(), (owner, standbys));
    }

    fn fault(&mut self, task: usize, index: usize) {
        let (outside, ordinal, has_room) = (&mut self.outside, self.pods[index].ordinal, self.pods.len() < 5);
        // Only the volume, or the living pod, can finish such a commit.
        let is_splittable = outside.kafka.is_half_committed(ordinal);
        let (pod, later) = (&mut self.pods[index], outside.later());
        match outside.random.u8(..26) {
            0..10 => self.place(task),
            10..12 => {
                outside.note("a kill");
                pod.process = None;
            }
            12 if !is_splittable => {
                (pod.process, pod.volume, pod.sleeps_until) = (None, Volume::default(), later)
            }
            13..16 => pod.sleeps_until = later,
            16 => pod.process.iter_mut().for_each(|process| process.is_terminated = true),
            17..19 if !is_splittable && has_room => {
                outside.note("a pod that is replaced and lives on");
                self.replacements += 1;
                self.pods.push(Pod::new(ordinal, format!("{ordinal}.{}", self.replacements), outside.now));
            }
            19 => record_newest(outside, &self.pods, ordinal),
            20 => outside.refuses_sink ^= true,
            21 => outside.kafka.time_out(ordinal),
            22 if outside.random.u8(..4) == 0 => drop(outside.kafka.lost.insert(self.tasks[task].1.clone())),
            23..26 => {
                let sessions = pod.process.iter_mut().map(|process| &mut process.session);
                sessions.flat_map(|session| &mut session.follows_control_from).for_each(|from| *from = later);
            }
            _ => {}
        }
    }

    fn catch_up(&mut self, rule: &'static str, chosen: impl Fn(&TaskId) -> bool) -> Result<(), &'static str> {
        let ordinals: BTreeSet<_> = self.pods.iter().map(|pod| pod.ordinal).collect();
        ordinals.iter().for_each(|ordinal| record_newest(&mut self.outside, &self.pods, *ordinal));
        for round in 1..HEALTHY_ROUNDS {
            if self
                .tasks
                .iter()
                .filter(|(task, _)| chosen(task))
                .all(|(task, input)| self.is_done(task, input))
            {
                return Ok(());
            }
            self.outside.now += Duration::from_millis(50);
            // A retired pod may have left a transaction open. It holds up restores until the broker ends it, after 30 s.
            for ordinal in ordinals.iter().filter(|_| round % 600 == 0) {
                self.outside.kafka.time_out(*ordinal);
            }
            self.operator.step(&mut self.outside, &mut self.pods);
            for pod in 0..self.pods.len() {
                for thread in [Thread::Supervisor; 8].into_iter().chain(THREADS) {
                    self.step_pod(pod, thread);
                    self.check()?;
                }
            }
        }
        Err(rule)
    }

    fn is_done(&self, task: &TaskId, input: &TopicPartition) -> bool {
        let mut problems = self.pods.iter().filter_map(|pod| pod.process.as_ref()?.problems.get(task));
        let kafka = &self.outside.kafka;
        kafka.offsets[input].offset as usize == kafka.log(input).len()
            || kafka.lost.contains(input) && problems.any(|problem| problem.reason == Reason::OffsetsLost)
    }

    fn check(&mut self) -> Result<(), &'static str> {
        let Outside { kafka, broken, .. } = &mut self.outside;
        broken.map_or(Ok(()), Err)?;
        let committers = self.pods.iter().filter_map(|pod| pod.process.as_ref()?.session.committer.as_ref());
        let mut owned = 0;
        for committer in committers.filter(|it| it.end.is_none() && kafka.is_current(it.id, it.epoch)) {
            for (task, member) in &committer.members {
                let bit = 1 << (task.subtopology * 8 + task.partition);
                if owned & bit != 0 || kafka.latest_control().releases.get(task) >= Some(&member.grant) {
                    return Err(ONE_COMMITTER);
                }
                owned |= bit;
            }
        }
        let is_exact = !std::mem::take(&mut kafka.is_changed)
            || self.tasks.iter().all(|it| is_exact(kafka, &it.0, &it.1));
        if is_exact { Ok(()) } else { Err(EXACTLY_ONCE) }
    }
}

fn is_exact(kafka: &Kafka, task: &TaskId, input: &TopicPartition) -> bool {
    let inputs = &kafka.log(input)[..kafka.decided_offset(input)];
    let sink = TopicPartition::new(if *task == COPY { COPY_SINK } else { "counts" }, task.partition);
    let mut outputs = kafka.log(&sink).iter().filter(|entry| entry.is_committed == Some(true));
    if *task == COPY {
        return outputs.map(|entry| &entry.value).eq(inputs.iter().map(|entry| &entry.value));
    }
    let (mut wanted, mut counts) = (BTreeMap::new(), BTreeMap::new());
    inputs.iter().for_each(|entry| *wanted.entry(&entry.key).or_insert(0) += 1);
    let rises = outputs.all(|Entry { key, value, .. }| {
        let count = i64::from_be_bytes(value.as_slice().try_into().unwrap());
        counts.insert(key, count) < Some(count)
    });
    rises && counts == wanted
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

#[test]
fn the_safety_rules_hold_through_random_faults() {
    let (only, mut seen) = (number("WEIR_SEED"), BTreeMap::new());
    let seeds = number("WEIR_SEEDS").unwrap_or(if cfg!(debug_assertions) { 300 } else { 3_000 });
    for seed in only.map_or(0..seeds, |seed| seed..seed + 1) {
        let mut world = World::new(seed, None);
        world.outside.traces = only.is_some();
        assert_eq!(world.run(), Ok(()), "run it again with WEIR_SEED={seed}");
        world.outside.seen.into_iter().for_each(|what| *seen.entry(what).or_insert(0) += 1);
    }
    println!("seeds that had each: {seen:#?}");
    assert!(only.is_some() || seen.len() == 13, "some cases never arose: {seen:#?}");
}

#[rstest]
#[case(Flaw::NoReadAfterTheInitialisation, ONE_COMMITTER)]
#[case(Flaw::RunningBeforeTheRestoreEnds, EXACTLY_ONCE)]
#[case(Flaw::GoingOnAfterAnError, EXACTLY_ONCE)]
#[case(Flaw::NoFence, ONE_COMMITTER)]
#[case(Flaw::ReleaseWithoutCommit, ONE_COMMITTER)]
#[case(Flaw::NoRetirement, RETIRED_STAYS_OUT)]
#[case(Flaw::NoWaitForTheUnrecorded, UNRECORDED_WAITS)]
#[case(Flaw::KeepingASpentEpoch, EXACTLY_ONCE)]
#[case(Flaw::SuspectsTogether, SUSPECTS_ALONE)]
#[case(Flaw::LostOffsetTakenForNew, EXACTLY_ONCE)]
#[case(Flaw::NoFinishingOfACommit, EXACTLY_ONCE)]
fn a_check_fails_without_its_rule(#[case] flaw: Flaw, #[case] check: &str) {
    let seed = (0..2_000).find(|seed| World::new(*seed, Some(flaw)).run() == Err(check));
    println!("{flaw:?} shows at seed {}", seed.expect("no seed has noticed"));
}
