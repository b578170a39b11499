//! The cost limit. It counts work, not time, so a record fails or passes alike on every machine.

use crate::{ErrorKind, EvalError};

/// What one evaluation may spend. A node or an item costs 1, and so do 16 bytes of text.
pub const MAX_COST: usize = 5_000_000;

const BYTES_PER_UNIT: usize = 16;

pub(super) struct Budget {
    spent: usize,
    limit: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self::of(MAX_COST)
    }

    pub fn of(limit: usize) -> Self {
        Self { spent: 0, limit }
    }

    /// Charge before the work is done, so that nothing large is allocated first.
    #[inline]
    pub fn charge(&mut self, units: usize) -> Result<(), EvalError> {
        self.spent = self.spent.saturating_add(units);
        if self.is_exhausted() { Err(exhausted(self.limit)) } else { Ok(()) }
    }

    #[inline]
    pub fn charge_bytes(&mut self, bytes: usize) -> Result<(), EvalError> {
        self.charge(bytes / BYTES_PER_UNIT)
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.spent > self.limit
    }
}

#[cold]
fn exhausted(limit: usize) -> EvalError {
    EvalError::of(
        ErrorKind::Cost,
        format!(
            "the expression exceeds its cost limit of {limit} steps for one record; avoid nested loops over long lists"
        ),
    )
}
