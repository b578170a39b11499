//! The names of what the supervisor starts and stops.

use std::fmt;

use weir_plan::TaskId;

/// What is opened, restored and stopped as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// A global store, by name.
    Global(String),
    Task(TaskId),
}

impl Unit {
    pub fn task(&self) -> Option<&TaskId> {
        match self {
            Self::Global(_) => None,
            Self::Task(task) => Some(task),
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global(store) => write!(f, "global/{store}"),
            Self::Task(task) => task.fmt(f),
        }
    }
}

/// One attempt to start a unit, so that news of an earlier attempt is not taken for this one's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub unit: Unit,
    pub(crate) number: u64,
}
