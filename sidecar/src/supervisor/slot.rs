//! Where one task or global store stands in this session.

use std::{sync::Arc, time::Instant};

use weir_plan::{
    control::GrantNumber,
    report::{Problem, TaskState},
};

use super::{Ticket, stopped::Readable};
use crate::{
    blueprint::Blueprint, commit::Permit, failure::Failure, restore::Outset, running::RunningTask,
    status::TaskView, store::StateStore,
};

pub struct Slot {
    /// The grant that this session took up. A standby and a global store have none.
    pub grant: Option<GrantNumber>,
    /// What it runs on, or why it cannot.
    pub blueprint: Result<Arc<Blueprint>, Failure>,
    /// The number of the basis that the blueprint was made from.
    pub bound_to: u64,
    pub phase: Phase,
    pub ticket: Option<Ticket>,
    /// From the end of `Preparing` until it is stopped.
    pub stores: Vec<Arc<StateStore>>,
    /// Only while it is stopped.
    pub readable: Option<Readable>,
    /// Which worker and which restorer it uses.
    pub lane: usize,
    pub view: Option<TaskView>,
    /// In a row.
    pub failures: u32,
    pub last_failure: Option<(Instant, Failure)>,
}

pub enum Phase {
    /// It starts once this time has come.
    Waiting(Instant),
    Preparing {
        _permit: Permit,
    },
    /// An active task, with the offsets that it will start from.
    Restoring(Outset),
    /// A standby or a global store; since when it has been at its target.
    Following(Option<Instant>),
    Running(Arc<RunningTask>),
    /// Until its grant or its blueprint changes.
    Halted,
}

impl Slot {
    pub fn show(&self, state: TaskState, problem: Option<Problem>) {
        if let Some(view) = &self.view {
            let mut report = view.lock();
            (report.state, report.grant, report.problem) = (state, self.grant, problem);
            (report.idle_since, report.held_by) = (None, Vec::new());
            if state != TaskState::Standby {
                report.restore = None;
            }
        }
    }

    pub fn show_failure(&self, failure: &Failure) {
        match failure {
            Failure::Halt(problem) => self.show(TaskState::Halted, Some(problem.clone())),
            Failure::Park(problem) => self.show(TaskState::Parked, Some(problem.clone())),
            Failure::Rebuild(_) | Failure::Recheck | Failure::Rewrite(_) => self.show_starting(),
        }
    }

    pub fn show_starting(&self) {
        self.show(if self.grant.is_some() { TaskState::Restoring } else { TaskState::Standby }, None);
    }

    pub fn running(&self) -> Option<&Arc<RunningTask>> {
        match &self.phase {
            Phase::Running(task) => Some(task),
            _ => None,
        }
    }

    pub fn is_current(&self) -> bool {
        matches!(self.phase, Phase::Following(Some(_)))
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Waiting(_) | Phase::Halted)
    }
}
