//! The tasks that were in a transaction that failed. They commit alone, and one that keeps failing alone is parked.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use weir_plan::{
    TaskId,
    report::{Problem, Reason},
};

use crate::{
    config::Config,
    end::{CommitError, CommitErrorKind},
    failure::problem,
};

#[derive(Default)]
pub struct Suspects(BTreeMap<TaskId, Suspicion>);

pub struct Suspicion {
    pub problem: Problem,
    pub parked_until: Instant,
    failures_alone: u32,
}

impl Suspects {
    /// Says whether the failure is put down to the tasks. Being fenced is no task's fault.
    pub fn record(&mut self, error: &CommitError, config: &Config, now: Instant) -> bool {
        if error.kind == CommitErrorKind::Fenced || error.tasks.is_empty() {
            return false;
        }
        let alone = error.tasks.len() == 1;
        for task in &error.tasks {
            let failures_alone =
                self.get(task).map_or(0, |earlier| earlier.failures_alone) + u32::from(alone);
            // Each retry that fails restarts the other tasks too, so these waits grow fast.
            let wait =
                if failures_alone > 1 { 4 * config.backoff(2 * failures_alone) } else { Duration::ZERO };
            let message = format!("{}; the task tries again by itself", error.message);
            let problem = problem(Reason::WriteFailed, message);
            self.0.insert(task.clone(), Suspicion { problem, failures_alone, parked_until: now + wait });
        }
        true
    }

    pub fn get(&self, task: &TaskId) -> Option<&Suspicion> {
        self.0.get(task)
    }

    pub fn clear(&mut self, task: &TaskId) {
        self.0.remove(task);
    }
}
