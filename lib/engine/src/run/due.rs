//! Sends on what a step has kept, once stream time has passed it.
//!
//! One record can close a million windows, which must not all enter one transaction. So only a share leaves
//! with the record, and the task takes no other record until the rest has. The share does not depend on when
//! commits happen, and what is left follows from the store and its clock, so a restart changes nothing.

use super::Run;
use crate::Header;
use crate::fault::Result;
use crate::program::graph::{Aggregate, Emit, Node, Step};

/// About two thousand small entries.
const SHARE: usize = 512 << 10;

impl Run<'_> {
    /// Unmatched records of a join leave with `headers`.
    #[inline]
    pub fn release_due(&mut self, node: &Node, headers: &[Header<'_>]) -> Result {
        let Some(timer) = &node.timer else { return Ok(()) };
        let mut budget = SHARE;
        while self.effects.state.may_be_due(timer, self.effects.state.get(timer.clock, timer.register)) {
            if budget == 0 {
                self.effects.backlog = true;
                break;
            }
            for due in self.effects.state.take_due(timer, budget)? {
                match &node.step {
                    Step::StreamJoin(join) => self.release_unmatched(node, join, &due, headers)?,
                    Step::Aggregate(step @ Aggregate { emit: Emit::Final { .. }, .. }) => {
                        self.release_result(node, step, due.rest(), due.row.value())?;
                    }
                    _ => match self.effects.state.store(timer.queue).row(due.rest())? {
                        Some(row) if row.timestamp() == due.time => {
                            self.expire(node, timer.queue, due.rest(), &row)?
                        }
                        // A restore left this entry behind, so it must not count.
                        _ => continue,
                    },
                }
                budget = budget.saturating_sub(due.weight());
            }
        }
        Ok(())
    }
}
