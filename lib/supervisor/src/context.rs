//! What outlives a session. None of it bears on a result.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use weir_plan::{TaskId, report::Problem};

use crate::{
    config::{Config, Identity},
    effect::Effect,
    end::connecting,
    query_failures::QueryFailures,
    suspects::Suspects,
};

pub struct Context {
    pub config: Config,
    /// Of the last event.
    pub now: Instant,
    pub effects: VecDeque<Effect>,
    pub identity: Identity,
    /// What the pod shows.
    pub problem: Option<Problem>,
    /// Set by SIGTERM: until when the tasks may wait to be handed over.
    pub drain_until: Option<Instant>,
    pub last_initialised: Option<Instant>,
    /// When a standalone deployment last left the plan before it in force.
    pub edit_blocked_at: Option<Instant>,
    pub suspects: Suspects,
    pub query_failures: QueryFailures,
    /// Why each task's files were last thrown away.
    pub rebuilt: BTreeMap<TaskId, Problem>,
    /// Since when each task that has files has been placed elsewhere.
    pub departed: BTreeMap<TaskId, Instant>,
}

impl Context {
    pub fn new(config: Config, identity: Identity, now: Instant) -> Self {
        Self {
            config,
            now,
            effects: VecDeque::new(),
            identity,
            problem: Some(connecting()),
            drain_until: None,
            last_initialised: None,
            edit_blocked_at: None,
            suspects: Suspects::default(),
            query_failures: QueryFailures::default(),
            rebuilt: BTreeMap::new(),
            departed: BTreeMap::new(),
        }
    }

    pub fn emit(&mut self, effect: impl Into<Effect>) {
        self.effects.push_back(effect.into());
    }

    pub fn show_problem(&mut self, problem: Option<Problem>) {
        self.problem.clone_from(&problem);
        self.emit(Effect::ShowProblem(problem));
    }

    pub fn since(&self, then: Instant) -> Duration {
        self.now.saturating_duration_since(then)
    }
}
