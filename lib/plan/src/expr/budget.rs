//! The cost limit. It counts work, not time, so a record fails or passes alike on every machine.

use super::EvalError;

/// What one evaluation may spend. A node or an item costs 1, and so do 16 bytes of text.
pub const MAX_COST: usize = 5_000_000;

const BYTES_PER_UNIT: usize = 16;

pub(super) struct Budget {
    spent: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self { spent: 0 }
    }

    /// Charge before the work is done, so that nothing large is allocated first.
    #[inline]
    pub fn charge(&mut self, units: usize) -> Result<(), EvalError> {
        self.spent = self.spent.saturating_add(units);
        if self.is_exhausted() { Err(exhausted()) } else { Ok(()) }
    }

    #[inline]
    pub fn charge_bytes(&mut self, bytes: usize) -> Result<(), EvalError> {
        self.charge(bytes / BYTES_PER_UNIT)
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.spent > MAX_COST
    }
}

#[cold]
fn exhausted() -> EvalError {
    EvalError::new(format!(
        "the expression exceeds its cost limit of {MAX_COST} steps for one record; avoid nested loops over long lists"
    ))
}
