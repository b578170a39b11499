//! A pod: the real supervisor, and a driver that takes one small step at a time.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use weir_engine::{Store, Task};
use weir_plan::{
    Ordinal, TaskId,
    commit::{CommitGuard, ProducerEpoch},
    control::{ControlState, GrantNumber, Standing, standing},
    report::{Problem, Reason},
};

use super::{
    FILES_UNSHARED, Flaw, Outside, PROGRAM, RETIRED_STAYS_OUT, UNRECORDED_WAITS,
    committer::{Committer, Finishing, Member, Shared},
    jobs::{Held, Job},
    volume::Volume,
};
use crate::{
    CommitErrorKind, Effect, End, Event, Failure, Launch, SessionEffect, StartEffect, Supervisor, TaskEffect,
    problem,
    tests::{IDENTITY, TIMERS, config},
};

pub struct Pod {
    pub ordinal: Ordinal,
    pub uid: String,
    pub volume: Volume,
    pub process: Option<Process>,
    /// It is frozen, or not started again, until then.
    pub sleeps_until: Instant,
}

pub struct Process {
    supervisor: Supervisor,
    last_event: Instant,
    pub is_terminated: bool,
    guard: CommitGuard,
    last_initialised: Option<Instant>,
    /// Why the last session's committer stopped.
    last_end: Option<End>,
    suspects: BTreeSet<TaskId>,
    pub problems: BTreeMap<TaskId, Problem>,
    pub session: Session,
}

#[derive(Default)]
pub struct Session {
    /// The last transaction of the control topic that it has read.
    control: usize,
    /// Once its threads have started. Until then it is cut off from that topic.
    pub follows_control_from: Option<Instant>,
    pub inbox: VecDeque<Event>,
    grants: BTreeMap<TaskId, GrantNumber>,
    pub jobs: Vec<Job>,
    pub held: BTreeMap<TaskId, Held>,
    pub committer: Option<Committer>,
}

#[derive(Clone, Copy)]
pub enum Thread {
    Supervisor,
    Control,
    Job,
    Worker,
    Committer,
}

impl Pod {
    pub fn new(ordinal: Ordinal, uid: String, now: Instant) -> Self {
        Self { ordinal, uid, volume: Volume::default(), process: None, sleeps_until: now }
    }

    /// What its report says of a commit that has had no answer.
    pub fn offer_commit(&mut self) -> Option<ProducerEpoch> {
        self.process.as_mut()?.guard.promise()
    }

    pub fn step(&mut self, thread: Thread, outside: &mut Outside, is_only_pod: bool) {
        if outside.now < self.sleeps_until {
            return;
        }
        let process = self.process.get_or_insert_with(|| Process::start(self.ordinal, &self.uid, outside));
        let Process { session, guard, suspects, .. } = process;
        let mut sent = VecDeque::new();
        let mut shared = Shared { volume: &mut self.volume, guard, suspects, inbox: &mut sent, is_only_pod };
        match (thread, &mut session.committer) {
            (Thread::Supervisor, _) => return self.drive(outside),
            (Thread::Control, _)
                if session.follows_control_from.is_some_and(|from| from <= outside.now)
                    && session.control + 1 < outside.kafka.control.len() =>
            {
                session.control = outside.random.usize(session.control + 1..outside.kafka.control.len());
                session.inbox.push_back(Event::Control(session.view(outside)));
            }
            (Thread::Job, _) if !session.jobs.is_empty() => {
                let job = session.jobs.swap_remove(outside.random.usize(..session.jobs.len()));
                session.jobs.extend(job.step(
                    &mut session.held,
                    &mut session.inbox,
                    &mut self.volume,
                    outside,
                ));
            }
            (Thread::Worker, Some(committer)) if !committer.members.is_empty() => {
                let (index, is_idle) = (outside.random.usize(..committer.members.len()), committer.is_idle());
                let (task, member) = committer.members.iter_mut().nth(index).unwrap();
                member.process(outside);
                if member.next.is_some() && outside.strikes(60) {
                    let failure = [Failure::Park, Failure::Rebuild][outside.random.usize(..2)](problem(
                        Reason::KafkaUnavailable,
                        "",
                    ));
                    shared.inbox.push_back(Event::Failed(session.held[task].attempt.clone(), failure));
                    member.next = None;
                } else if is_idle && committer.end.is_none() && !member.engine.has_uncommitted() {
                    let task = task.clone();
                    committer.clear_suspect(&task, &mut shared);
                }
            }
            (Thread::Committer, Some(committer)) => {
                if let Some(answer) = committer.step(outside, &mut shared) {
                    process.supervisor.handle(answer, outside.now);
                }
            }
            _ => {}
        }
        session.inbox.extend(sent);
    }

    fn drive(&mut self, outside: &mut Outside) {
        let Some(process) = &mut self.process else { return };
        if process.session.committer.as_ref().is_some_and(|committer| committer.finishing.is_some()) {
            return;
        }
        let event = match process.supervisor.poll() {
            Some(Effect::Exit(outcome)) => {
                assert_eq!(outcome, Ok(()));
                outside.note("a drained pod");
                self.process = None;
                return;
            }
            Some(effect) => {
                outside.trace(format_args!("pod {}: {effect:?}", self.uid));
                // The worst moment to be slow is between the first read of the control topic and the initialisation.
                if matches!(effect, Effect::DescribeTopics(..)) && outside.strikes(4) {
                    self.sleeps_until = outside.later();
                }
                process.carry_out(effect, (self.ordinal, &self.uid), &mut self.volume, outside)
            }
            None if std::mem::take(&mut process.is_terminated) => Some(Event::Terminate),
            None => {
                let is_due = outside.now >= process.last_event + process.supervisor.timeout();
                process.session.inbox.pop_front().or(is_due.then_some(Event::Tick))
            }
        };
        if let Some(event) = event {
            process.last_event = outside.now;
            process.supervisor.handle(event, outside.now);
        }
    }
}

impl Process {
    fn start(ordinal: Ordinal, uid: &str, outside: &Outside) -> Self {
        let mut config = config(ordinal, uid);
        if outside.flaw == Some(Flaw::NoWaitForTheUnrecorded) {
            config.timers.unrecorded_init_interval = Duration::ZERO;
        }
        Self {
            supervisor: Supervisor::new(config, IDENTITY, outside.now),
            last_event: outside.now,
            is_terminated: false,
            guard: CommitGuard::default(),
            last_initialised: None,
            last_end: None,
            suspects: BTreeSet::new(),
            problems: BTreeMap::new(),
            session: Session::default(),
        }
    }

    fn carry_out(
        &mut self,
        effect: Effect,
        pod: (Ordinal, &str),
        volume: &mut Volume,
        outside: &mut Outside,
    ) -> Option<Event> {
        match effect {
            Effect::Start(effect) => return self.start_session(effect, pod, volume, outside),
            Effect::Session(effect) => return self.session.carry_out(effect, volume, outside),
            Effect::Task(effect) => self.carry_out_for_task(effect, volume, outside),
            Effect::DescribeTopics(purpose, topics) => self.session.jobs.push(Job::Describe(purpose, topics)),
            Effect::CloseSession => {
                self.last_end = self.session.committer.take().and_then(|committer| committer.end);
                let cleared =
                    std::mem::take(&mut self.session).inbox.into_iter().filter_map(|event| match event {
                        Event::SuspectCleared(task) => Some(task),
                        _ => None,
                    });
                self.problems.clear();
                return Some(Event::SessionClosed(cleared.collect()));
            }
            // A commit that fails while its session ends for another cause makes no suspects.
            Effect::ShowProblem(Some(problem)) if problem.reason == Reason::TransactionFailed => {
                if let Some(End::CommitFailed(error)) = self.last_end.take()
                    && error.kind != CommitErrorKind::Fenced
                {
                    self.suspects.extend(error.tasks);
                }
            }
            Effect::Connect | Effect::ShowProblem(_) => {}
            Effect::SaveIdentity { .. } | Effect::Exit(_) => unreachable!(),
        }
        None
    }

    fn start_session(
        &mut self,
        effect: StartEffect,
        (ordinal, uid): (Ordinal, &str),
        volume: &mut Volume,
        outside: &mut Outside,
    ) -> Option<Event> {
        let session = &mut self.session;
        match effect {
            StartEffect::FinishLastCommit if outside.flaw == Some(Flaw::NoFinishingOfACommit) => {}
            StartEffect::FinishLastCommit => {
                let _ = outside.kafka.commit(ordinal, self.guard.promise().or(volume.pending_commit)?);
                self.guard.confirm();
            }
            StartEffect::OpenControl | StartEffect::PollControl | StartEffect::ReadControl => {
                if session.committer.is_none() || outside.flaw != Some(Flaw::NoReadAfterTheInitialisation) {
                    session.control = outside.kafka.control.len() - 1;
                }
                return Some(Event::Control(session.view(outside)));
            }
            StartEffect::Initialise { .. } => {
                let standing = standing(outside.kafka.control[session.control].pods.get(&ordinal), uid);
                // A frozen pod may act long after it has decided.
                let last = self.last_initialised.replace(self.last_event);
                let is_soon = last.is_some_and(|last| outside.now < last + TIMERS.unrecorded_init_interval);
                outside.require(RETIRED_STAYS_OUT, standing != Standing::Retired);
                outside.require(UNRECORDED_WAITS, standing != Standing::Unrecorded || !is_soon);
                session.committer = Some(Committer::new(ordinal, outside.kafka.initialise(ordinal)));
                volume.pending_commit = None;
            }
            StartEffect::StartThreads { .. } => {
                session.follows_control_from =
                    Some(if outside.strikes(2) { outside.later() } else { outside.now });
            }
            StartEffect::Deploy | StartEffect::RemoveAllState => unreachable!(),
        }
        None
    }

    fn carry_out_for_task(&mut self, effect: TaskEffect, volume: &Volume, outside: &mut Outside) {
        let session = &mut self.session;
        match effect {
            TaskEffect::Show { task, grant, .. } => session.grants.extend(grant.map(|grant| (task, grant))),
            TaskEffect::ShowState(task, _, Some(problem)) => drop(self.problems.insert(task, problem)),
            TaskEffect::ShowState(task, _, None) => drop(self.problems.remove(&task)),
            TaskEffect::Hide(task) => drop((self.problems.remove(&task), self.suspects.remove(&task))),
            TaskEffect::Prepare { attempt, source, last_failure } => {
                let task = attempt.unit.task().unwrap().clone();
                outside.require(FILES_UNSHARED, !session.uses_files(&task));
                session.held.insert(task, Held::new(attempt.clone(), source.binding.clone()));
                session.jobs.push(Job::Prepare(
                    attempt,
                    source,
                    matches!(last_failure, Some(Failure::Rebuild(_))),
                ));
            }
            TaskEffect::Restore { attempt, follows, .. } => {
                session.jobs.push(Job::Restore { attempt, follows, is_reported: false });
            }
            TaskEffect::Launch(Launch { task, binding, suspicion, .. }) => {
                let positions = session.held[&task].positions.clone();
                let next = Some(positions[0].as_ref().unwrap().offset as usize);
                let stores =
                    binding.stores.iter().map(|_| volume.tasks[&task].store.clone() as Arc<dyn Store>);
                let engine = Task::new(
                    PROGRAM.clone(),
                    task.clone(),
                    stores.collect(),
                    Vec::new(),
                    positions,
                    &|_| 1,
                    1,
                );
                let input = binding.processing.as_ref().unwrap().inputs[0].clone().unwrap();
                let is_suspect = suspicion.is_some() && outside.flaw != Some(Flaw::SuspectsTogether);
                let member = Member {
                    engine: engine.unwrap(),
                    binding,
                    grant: session.grants[&task],
                    input,
                    next,
                    is_suspect,
                };
                session.committer().members.insert(task, member);
            }
            TaskEffect::Detach(unit) => {
                let task = unit.task().unwrap();
                session.held.remove(task);
                session
                    .jobs
                    .retain(|job| !matches!(job, Job::Restore { attempt, .. } if attempt.unit == unit));
                session.committer().members.get_mut(task).into_iter().for_each(|member| member.next = None);
            }
            TaskEffect::Close(unit, files) => {
                outside.require(FILES_UNSHARED, !session.uses_files(unit.task().unwrap()));
                session.jobs.push(Job::Close(unit, files));
            }
            TaskEffect::Inspect(_) => unreachable!(),
        }
    }
}

impl Session {
    fn carry_out(&mut self, effect: SessionEffect, volume: &Volume, outside: &mut Outside) -> Option<Event> {
        let finishing = |last, is_revoked, has_begun| Some(Finishing { last, is_revoked, has_begun });
        match effect {
            SessionEffect::FinalCommit(last) => self.committer().finishing = finishing(last, false, false),
            SessionEffect::CommitRevoked(last) => {
                self.committer().finishing =
                    finishing(last, true, outside.flaw == Some(Flaw::ReleaseWithoutCommit));
            }
            SessionEffect::ReadOffsets(inputs) => self.jobs.push(Job::ReadOffsets(inputs)),
            SessionEffect::WriteReleases(releases) => self.jobs.push(Job::WriteReleases(releases)),
            SessionEffect::TakeSnapshot(request) => self.jobs.push(Job::Snapshot(request)),
            SessionEffect::Tidy => return Some(Event::StoredTasks(volume.tasks.keys().cloned().collect())),
            SessionEffect::LoadPlan(..)
            | SessionEffect::SetQueries { .. }
            | SessionEffect::FollowTopologies => {}
            SessionEffect::Publish(..) | SessionEffect::WriteCertificate(_) => unreachable!(),
        }
        None
    }

    fn committer(&mut self) -> &mut Committer {
        self.committer.as_mut().unwrap()
    }

    fn uses_files(&mut self, task: &TaskId) -> bool {
        self.committer().members.contains_key(task) || self.jobs.iter().any(|job| job.task() == Some(task))
    }

    fn view(&self, outside: &Outside) -> Arc<ControlState> {
        let mut control = outside.kafka.control[self.control].clone();
        if outside.flaw == Some(Flaw::NoRetirement) {
            Arc::make_mut(&mut control).pods.values_mut().for_each(|pod| pod.retired.clear());
        }
        control
    }
}
