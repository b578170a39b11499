//! Where one task or global store stands in this session.

use std::{sync::Arc, time::Instant};

use weir_plan::{
    control::GrantNumber,
    report::{Problem, TaskState},
};

use crate::{
    binding::TaskBinding,
    context::Context,
    effect::TaskEffect,
    failure::{Damage, Failure},
    unit::{Attempt, Unit},
};

pub struct Slot {
    pub unit: Unit,
    /// The grant that this session took up. A standby and a global store have none.
    pub grant: Option<GrantNumber>,
    /// What it runs on, or why it cannot.
    pub binding: Result<Arc<TaskBinding>, Failure>,
    /// The number of the plan that it was last bound to. Absent once it was released or dismissed.
    pub bound_to: Option<u64>,
    pub phase: Phase,
    /// From the start of `Preparing` until it is stopped.
    pub attempt: Option<Attempt>,
    /// Only while it is stopped.
    pub inspection: Option<InspectionState>,
    /// Which worker and which restorer it uses.
    pub worker: usize,
    /// Why its status says that it is halted or parked.
    pub problem: Option<Problem>,
    /// In a row.
    pub failures: u32,
    pub last_failure: Option<(Instant, Failure)>,
}

#[derive(PartialEq)]
pub enum Phase {
    /// It starts once this time has come.
    Waiting(Instant),
    Preparing,
    /// An active task.
    Restoring(Option<Damage>),
    /// A standby or a global store; since when it has been at its target.
    Following(Option<Instant>),
    Running,
    /// Until its grant or its binding changes.
    Halted,
    /// Its grant is revoked. Nothing else happens to it until that has ended.
    Releasing(Release),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    ReadingOffsets,
    /// `has_offsets` if the transaction is sure to hold them.
    Committing {
        has_offsets: bool,
    },
    Writing,
}

/// What readers get of a task that has stopped.
pub struct InspectionState {
    pub attempt: Attempt,
    /// The number of the plan that it was made from.
    pub bound_to: u64,
    pub is_restoring: bool,
    pub retry_at: Option<Instant>,
}

impl Slot {
    pub fn show(&mut self, cx: &mut Context, state: TaskState, problem: Option<Problem>) {
        if let Unit::Task(task) = &self.unit {
            self.problem.clone_from(&problem);
            cx.emit(TaskEffect::ShowState(task.clone(), state, problem));
        }
    }

    pub fn show_failure(&mut self, cx: &mut Context, failure: &Failure) {
        match failure {
            Failure::Halt(problem) => self.show(cx, TaskState::Halted, Some(problem.clone())),
            Failure::Park(problem) => self.show(cx, TaskState::Parked, Some(problem.clone())),
            Failure::Rebuild(_) | Failure::Recheck | Failure::Rewrite(_) => self.show_starting(cx),
        }
    }

    pub fn show_starting(&mut self, cx: &mut Context) {
        self.show(cx, if self.grant.is_some() { TaskState::Restoring } else { TaskState::Standby }, None);
    }

    pub fn globals(&self) -> &[String] {
        self.binding.as_ref().map_or(&[], |binding| binding.globals())
    }

    pub fn is_current(&self) -> bool {
        matches!(self.phase, Phase::Following(Some(_)))
    }

    /// No thread has it, but for its readers.
    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Waiting(_) | Phase::Halted | Phase::Releasing(_))
    }

    pub fn is_releasing(&self) -> bool {
        matches!(self.phase, Phase::Releasing(_))
    }

    pub fn has_disk_failed(&self) -> bool {
        self.last_failure.as_ref().is_some_and(|(_, failure)| failure.is_of_the_disk())
    }
}
