//! How much of a message the steps that get it read. Only that is decoded.

use weir_expr::Usage;
use weir_plan::{ADDED_SLOT, KEY_SLOT, VALUE_SLOT};

use crate::formula::Formula;

const LEFT_SLOT: usize = ADDED_SLOT;

pub(crate) const RIGHT_SLOT: usize = ADDED_SLOT + 1;

/// What steps read of the messages that reach them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    pub key: Usage,
    pub value: Usage,
    pub old: bool,
}

impl Needs {
    pub fn merge(&mut self, other: &Self) {
        self.key.merge(&other.key);
        self.value.merge(&other.value);
        self.old |= other.old;
    }

    /// Adds what a formula reads, when `result` is read of what it gives.
    pub fn and<'a>(mut self, formula: impl Into<Option<&'a Formula>>, result: &Usage) -> Self {
        if let Some(formula) = formula.into() {
            self.key.merge(formula.reads(KEY_SLOT, result));
            self.value.merge(formula.reads(VALUE_SLOT, result));
        }
        self
    }

    /// What is left for a step's input when its formulas give the key, the value, or both.
    pub fn through(&self, key: Option<&Formula>, value: Option<&Formula>) -> Self {
        let unless = |set: Option<_>, usage: &Usage| set.map_or_else(|| usage.clone(), |_| Usage::Unused);
        let kept = Self { key: unless(key, &self.key), value: unless(value, &self.value), old: self.old };
        kept.and(key, &self.key).and(value, &self.value)
    }

    /// For a step whose formula gives the value from `left`, which is also `value`, and `right`.
    pub fn through_join(&self, value: &Formula) -> Self {
        let mut needs = self.through(None, Some(value));
        needs.value.merge(value.reads(LEFT_SLOT, &self.value));
        needs
    }
}
