//! A driver for tests of single decisions. All that it is asked for succeeds at once, unless the test holds it back.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use uuid::Uuid;
use weir_plan::{
    CommittedOffset, Ordinal, ProcessId, TaskId, TopicRef,
    control::{Assignment, ControlState, Grant, GrantNumber},
    report::{Problem, TaskState},
};

use super::{IDENTITY, config, describe, first_control};
use crate::*;

pub struct Driver {
    supervisor: Supervisor,
    pub now: Instant,
    pub control: ControlState,
    pub missing_topics: Vec<TopicRef>,
    /// The tasks that have files on the volume.
    pub stored: Vec<TaskId>,
    /// The answers to these go to `held`.
    pub holds: fn(&Effect) -> bool,
    pub held: VecDeque<Event>,
    /// Since the test last took them.
    pub effects: Vec<Effect>,
}

impl Driver {
    pub fn new(change: impl FnOnce(&mut Config)) -> Self {
        let (mut config, now) = (config(Ordinal(0), "0"), Instant::now());
        change(&mut config);
        let (supervisor, control) = (Supervisor::new(config, IDENTITY, now), first_control());
        let (missing_topics, stored, held, effects) = Default::default();
        Self { supervisor, now, control, missing_topics, stored, holds: |_| false, held, effects }
    }

    /// Its session runs these tasks, under grant 1.
    pub fn running(tasks: &[TaskId]) -> Self {
        let mut driver = Self::new(|_| ());
        driver.send(Event::Tick);
        tasks.iter().for_each(|task| driver.assign(task, 1, 0, false));
        driver
    }

    pub fn assign(&mut self, task: &TaskId, number: u64, owner: u32, revoked: bool) {
        let grant = Grant { number: GrantNumber(number), owner: Ordinal(owner), revoked };
        self.edit(|control| {
            drop(control.assignments.insert(task.clone(), Assignment { grant, standbys: [].into() }))
        });
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut ControlState)) {
        change(&mut self.control);
        self.send(Event::Control(self.control.clone().into()));
    }

    pub fn wait(&mut self, time: Duration) {
        self.now += time;
        self.send(Event::Tick);
    }

    pub fn timeout(&self) -> Duration {
        self.supervisor.timeout()
    }

    pub fn answer_held(&mut self) {
        self.holds = |_| false;
        std::mem::take(&mut self.held).into_iter().for_each(|event| self.send(event));
    }

    pub fn fail_commit(&mut self, kind: CommitErrorKind, topic: Option<TopicRef>, tasks: &[TaskId]) {
        let error = CommitError { kind, topic, message: "refused".into(), tasks: tasks.to_vec() };
        self.send(Event::Abort(End::CommitFailed(error.into())));
        self.wait(self.timeout());
    }

    pub fn send(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            self.supervisor.handle(event, self.now);
            while let Some(effect) = self.supervisor.poll() {
                match self.answer(&effect) {
                    Some((answer, _)) if (self.holds)(&effect) => self.held.push_back(answer),
                    Some((answer, true)) => self.supervisor.handle(answer, self.now),
                    Some((answer, false)) => events.push_back(answer),
                    None => {}
                }
                if effect == Effect::CloseSession {
                    events.clear();
                }
                self.effects.push(effect);
            }
        }
    }

    /// With whether it comes before the next effect.
    fn answer(&self, effect: &Effect) -> Option<(Event, bool)> {
        let (control, at_once, later) =
            (self.control.clone().into(), |it| Some((it, true)), |it| Some((it, false)));
        match effect {
            Effect::Start(StartEffect::Deploy) => at_once(Event::Deployed { control, is_blocked: false }),
            Effect::Start(StartEffect::OpenControl | StartEffect::PollControl | StartEffect::ReadControl) => {
                at_once(Event::Control(control))
            }
            Effect::Session(SessionEffect::Tidy) => at_once(Event::StoredTasks(self.stored.clone())),
            Effect::CloseSession => at_once(Event::SessionClosed(Vec::new())),
            Effect::SaveIdentity { identity, renews } => {
                let process_id = if *renews { ProcessId(Uuid::max()) } else { identity.process_id };
                at_once(Event::IdentitySaved(Identity { process_id, ..*identity }))
            }
            Effect::DescribeTopics(purpose, topics) => {
                later(Event::Described(*purpose, Ok(self.describe(topics))))
            }
            Effect::Session(SessionEffect::TakeSnapshot(request)) => {
                later(Event::Snapshot(Box::new(KafkaSnapshot {
                    deployment: request.deployment.clone(),
                    topics: Some(self.describe(&request.topics)),
                    outage: None,
                    have_connections_changed: false,
                    trimmed: Vec::new(),
                    group_in_use: None,
                    is_edit_due: false,
                })))
            }
            Effect::Session(SessionEffect::CommitRevoked(last)) => {
                at_once(Event::RevokedCommitted(last.commit.clone()))
            }
            Effect::Session(SessionEffect::ReadOffsets(inputs)) => {
                let offset =
                    |input: &_| (Clone::clone(input), CommittedOffset { offset: 7, metadata: String::new() });
                later(Event::OffsetsRead(
                    inputs
                        .iter()
                        .map(|(task, own)| (task.clone(), own.iter().map(offset).collect()))
                        .collect(),
                ))
            }
            Effect::Session(SessionEffect::WriteReleases(releases)) => {
                later(Event::ReleasesWritten(releases.iter().map(|(task, _)| task.clone()).collect()))
            }
            Effect::Task(TaskEffect::Prepare { attempt, .. }) => {
                later(Event::Prepared(attempt.clone(), Ok(Prepared::default())))
            }
            Effect::Task(TaskEffect::Restore { attempt, .. }) => later(Event::Restored(attempt.clone())),
            Effect::Task(TaskEffect::Inspect(Inspection { attempt, .. })) => later(Event::Inspected {
                attempt: attempt.clone(),
                needs_restore: true,
                is_incomplete: false,
            }),
            Effect::Task(TaskEffect::Close(unit, _)) => later(Event::Closed(unit.clone())),
            _ => None,
        }
    }

    fn describe(&self, topics: &[TopicRef]) -> TopicMetadata {
        let mut described = describe(topics);
        let missing = described.0.iter_mut().filter(|(topic, _)| self.missing_topics.contains(topic));
        missing.for_each(|(_, state)| *state = TopicState::Missing);
        described
    }

    /// Takes the effects so far, and gives their names, less those that only show or keep house.
    pub fn steps(&mut self) -> String {
        const ROUTINE: [&str; 9] = [
            "Show",
            "Hide",
            "Follow",
            "Tidy",
            "Publish",
            "TakeSnapshot",
            "SetQueries",
            "Describe",
            "Connect",
        ];
        let name = |effect: Effect| {
            let text = match effect {
                Effect::Start(effect) => format!("{effect:?}"),
                Effect::Session(effect) => format!("{effect:?}"),
                Effect::Task(effect) => format!("{effect:?}"),
                effect => format!("{effect:?}"),
            };
            text.chars().take_while(char::is_ascii_alphabetic).collect::<String>()
        };
        let names =
            self.effects.drain(..).map(name).filter(|name| !ROUTINE.iter().any(|it| name.starts_with(it)));
        names.collect::<Vec<_>>().join(" ")
    }

    pub fn last<'a, T>(&'a self, find: impl FnMut(&'a Effect) -> Option<T>) -> T {
        self.effects.iter().rev().find_map(find).expect("there was no such effect")
    }

    pub fn launch(&self, task: &TaskId) -> &Launch {
        self.last(|effect| match effect {
            Effect::Task(TaskEffect::Launch(launch)) if launch.task == *task => Some(launch),
            _ => None,
        })
    }

    pub fn final_commit(&self) -> &FinalCommit {
        self.last(|effect| match effect {
            Effect::Session(SessionEffect::FinalCommit(last) | SessionEffect::CommitRevoked(last)) => {
                Some(last)
            }
            _ => None,
        })
    }

    pub fn pod_problem(&self) -> Option<&str> {
        self.last(
            |effect| if let Effect::ShowProblem(problem) = effect { Some(reason(problem)) } else { None },
        )
    }

    pub fn state(&self, task: &TaskId) -> (TaskState, Option<&str>) {
        self.last(|effect| match effect {
            Effect::Task(TaskEffect::ShowState(own, state, problem)) if own == task => {
                Some((*state, reason(problem)))
            }
            Effect::Task(TaskEffect::Launch(it)) if it.task == *task => {
                Some((TaskState::Running, reason(&it.suspicion)))
            }
            _ => None,
        })
    }
}

fn reason(problem: &Option<Problem>) -> Option<&str> {
    problem.as_ref().map(|problem| problem.reason.as_str())
}
