//! A sidecar's `/v1/tasks`, as a client reads it.

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub process_id: String,
    pub ready: bool,
    pub draining: bool,
    pub problem: Option<Problem>,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub name: String,
    pub state: State,
    pub grant: Option<u64>,
    pub restore: Option<Restore>,
    pub problem: Option<Problem>,
    pub rebuilt: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum State {
    Restoring,
    Running,
    Standby,
    Parked,
    Halted,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub restored: u64,
    pub remaining: u64,
    pub estimated_ms_left: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

impl Report {
    pub fn task(&self, name: &str) -> Result<&Task> {
        let task = self.tasks.iter().find(|task| task.name == name);
        task.with_context(|| format!("there is no task {name} in {self:?}"))
    }

    /// The pod's own problem, then those of its tasks.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problem.iter().chain(self.tasks.iter().filter_map(|task| task.problem.as_ref()))
    }
}
