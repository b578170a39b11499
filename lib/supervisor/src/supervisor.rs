//! Runs one session after another. A session lasts from one initialisation of the transactional id to the first
//! transaction error.
//!
//! Nothing of a failed session is reused but the stores' files: no producer, buffer, position or clock. A commit that
//! reported an error may have succeeded, and a task may have left and come back.

use std::{
    mem,
    time::{Duration, Instant},
};

use weir_plan::report::Reason;

use crate::{
    config::{Config, Identity, STEADY},
    context::Context,
    effect::Effect,
    end::End,
    event::Event,
    failure::problem,
    session::Session,
    start::Start,
};

const TICK: Duration = Duration::from_millis(250);

pub struct Supervisor {
    cx: Context,
    stage: Stage,
    /// When the present session began to start.
    began: Instant,
    /// Of sessions, in a row.
    failures: u32,
    /// An event has come, and what follows from it has yet to be worked out.
    has_news: bool,
}

enum Stage {
    /// The next session starts at this time.
    BackingOff(Instant),
    Starting(Start),
    Running(Box<Session>),
    /// Its last commit is under way, if it may make one.
    Ending(End),
    Closing(End),
    /// It only waits for SIGTERM. Exiting would have kubelet start it again.
    Retired,
    Exited,
}

impl Supervisor {
    /// The state directory must be locked. The first session starts with the first `Tick`.
    pub fn new(config: Config, identity: Identity, now: Instant) -> Self {
        let cx = Context::new(config, identity, now);
        Self { cx, stage: Stage::BackingOff(now), began: now, failures: 0, has_news: false }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        self.cx.now = now;
        // A list of the directory changes no task, and taking it for news could ask for another without end.
        self.has_news |= !matches!(event, Event::StoredTasks(_));
        match event {
            Event::Terminate => self.terminate(),
            Event::Abort(end) => {
                // They count on the one that has failed.
                self.cx.effects.clear();
                self.end(end);
            }
            Event::SessionClosed(cleared) => {
                cleared.iter().for_each(|task| self.cx.suspects.clear(task));
                if let Stage::Closing(end) = &self.stage {
                    self.stage = self.after(end.clone());
                }
            }
            Event::IdentitySaved(identity) => self.cx.identity = identity,
            Event::SuspectCleared(task) => self.cx.suspects.clear(&task),
            event => self.pass_on(event).unwrap_or_else(|end| self.end(end)),
        }
    }

    /// Nothing more is decided until the effects so far are done, so each decision rests on their answers.
    pub fn poll(&mut self) -> Option<Effect> {
        while self.cx.effects.is_empty() && mem::take(&mut self.has_news) {
            match &mut self.stage {
                Stage::Running(session) => session.settle(&mut self.cx).unwrap_or_else(|end| self.end(end)),
                Stage::Ending(end) => {
                    self.stage = Stage::Closing(end.clone());
                    let stopping = || problem(Reason::Starting, "stopping its tasks");
                    let shown = self.cx.problem.take().unwrap_or_else(stopping);
                    self.cx.show_problem(Some(shown));
                    self.cx.emit(Effect::CloseSession);
                }
                Stage::BackingOff(_)
                | Stage::Starting(_)
                | Stage::Closing(_)
                | Stage::Retired
                | Stage::Exited => {}
            }
        }
        self.cx.effects.pop_front()
    }

    /// How long the driver may wait for an event before it sends a `Tick`.
    pub fn timeout(&self) -> Duration {
        match &self.stage {
            Stage::BackingOff(until) => until.saturating_duration_since(self.cx.now),
            Stage::Starting(start) => start.timeout(),
            Stage::Running(_) if self.cx.drain_until.is_some() => TICK / 10,
            Stage::Running(_) | Stage::Ending(_) | Stage::Closing(_) | Stage::Retired | Stage::Exited => TICK,
        }
    }

    fn pass_on(&mut self, event: Event) -> Result<(), End> {
        match &mut self.stage {
            Stage::BackingOff(until) if matches!(event, Event::Tick) && *until <= self.cx.now => {
                (self.began, self.stage) = (self.cx.now, Stage::Starting(Start::begin(&mut self.cx)));
            }
            Stage::Starting(start) => {
                if let Some(session) = start.handle(&mut self.cx, event)? {
                    self.stage = Stage::Running(session.into());
                }
            }
            Stage::Running(session) => session.handle(&mut self.cx, event)?,
            Stage::BackingOff(_) | Stage::Ending(_) | Stage::Closing(_) | Stage::Retired | Stage::Exited => {}
        }
        Ok(())
    }

    fn terminate(&mut self) {
        self.cx.drain_until.get_or_insert(self.cx.now + self.cx.config.timers.drain_timeout);
        match self.stage {
            Stage::BackingOff(_) | Stage::Retired => self.stage = self.exit(Ok(())),
            Stage::Starting(_) => self.end(End::Terminated),
            Stage::Running(_) | Stage::Ending(_) | Stage::Closing(_) | Stage::Exited => {}
        }
    }

    fn end(&mut self, end: End) {
        match &mut self.stage {
            Stage::Running(session) if end.is_orderly() => session.commit_all(&mut self.cx),
            Stage::Running(_) | Stage::Starting(_) => {}
            // What was processed will be processed again, so this loses nothing.
            Stage::Ending(_) => return tracing::warn!(?end, "the last commit failed"),
            Stage::BackingOff(_) | Stage::Closing(_) | Stage::Retired | Stage::Exited => return,
        }
        (self.stage, self.has_news) = (Stage::Ending(end), true);
    }

    /// What follows a session that is closed.
    fn after(&mut self, end: End) -> Stage {
        let Context { config, now, suspects, query_failures, .. } = &mut self.cx;
        let mut failures = if *now > self.began + STEADY { 1 } else { self.failures.saturating_add(1) };
        let problem = match end {
            End::Terminated => return self.exit(Ok(())),
            End::Fatal(error) => return self.exit(Err(error)),
            End::Retired => return self.retire(),
            End::EditDue => {
                tracing::info!("the edit goes on to its next step");
                return self.back_off(0);
            }
            End::Failed(problem) => problem,
            End::Outdated(why) | End::EpochSpent(why) => {
                failures = 0;
                problem(Reason::Starting, why)
            }
            End::CommitFailed(error) => {
                if query_failures.record(&error, config.timers.query_retry_interval, *now)
                    || suspects.record(&error, config, *now)
                {
                    // The query or the task waits, so the pod need not.
                    failures = 0;
                }
                problem(Reason::TransactionFailed, error.message)
            }
        };
        tracing::warn!(reason = problem.reason.as_str(), "starting over: {}", problem.message);
        self.cx.show_problem(Some(problem));
        self.back_off(failures)
    }

    fn back_off(&mut self, failures: u32) -> Stage {
        self.failures = failures;
        match self.cx.drain_until {
            Some(_) => self.exit(Ok(())),
            None => Stage::BackingOff(self.cx.now + self.cx.config.backoff(failures.min(6))),
        }
    }

    /// A retired pod never initialises again, or it and its successor would fence each other for ever.
    fn retire(&mut self) -> Stage {
        let Config { is_standalone, application_id, .. } = &self.cx.config;
        if *is_standalone {
            return self
                .exit(Err(format!("another process has taken over the application {application_id}")));
        }
        let problem =
            problem(Reason::Retired, "a later pod holds this ordinal; this one will process nothing more");
        tracing::warn!(reason = problem.reason.as_str(), "{}", problem.message);
        self.cx.show_problem(Some(problem));
        if self.cx.drain_until.is_some() { self.exit(Ok(())) } else { Stage::Retired }
    }

    fn exit(&mut self, outcome: Result<(), String>) -> Stage {
        if outcome.is_ok() {
            tracing::info!("stopped");
        }
        self.cx.emit(Effect::Exit(outcome));
        Stage::Exited
    }
}
