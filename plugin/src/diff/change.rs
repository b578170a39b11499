//! One line of a diff.

use serde::Serialize;

use crate::output::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    Add,
    Change,
    Remove,
    Clear,
    Keep,
}

/// What a line's words say of records and tasks, for scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Fate {
    Stopped,
    Drained,
    Recomputed,
    Withdrawn,
    Replayed,
    CountedTwice,
    Missed,
    Stranded,
    Skipped,
    Discarded,
    Deleted,
    Dropped,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub action: Action,
    pub kind: &'static str,
    pub name: String,
    pub effect: String,
    pub fates: Vec<Fate>,
    /// Absent if the line has no figure, or if that cannot be had.
    pub max_records: Option<u64>,
    pub loses_data: bool,
}

pub fn change(action: Action, kind: &'static str, name: impl ToString, effect: impl ToString) -> Change {
    let (name, effect) = (name.to_string(), effect.to_string());
    Change { action, kind, name, effect, fates: Vec::new(), max_records: None, loses_data: false }
}

impl Change {
    pub fn with(mut self, fate: Fate) -> Self {
        self.loses_data |= matches!(fate, Fate::Skipped | Fate::Discarded | Fate::Deleted | Fate::Dropped);
        self.fates.push(fate);
        self
    }

    /// Every figure comes from offsets, and so is an upper bound.
    pub fn counting(self, max_records: Option<u64>, noun: &str) -> Self {
        let figure = match max_records {
            None => format!("an unknown number of {noun}s"),
            Some(0) => format!("no {noun}s now"),
            Some(most) => format!("up to {}", count(most, noun)),
        };
        Self { effect: format!("{} ({figure})", self.effect), max_records, ..self }
    }
}
