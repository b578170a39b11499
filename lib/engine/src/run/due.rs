//! Sends on what a step has kept, once stream time has passed it.
//!
//! One record can close a million windows, which must not all enter one transaction. So only a share leaves
//! with the record, and the task takes no other record until the rest has. The share does not depend on when
//! commits happen, and what is left follows from the store and its clock, so a restart changes nothing.

use super::Run;
use crate::Header;
use crate::fault::Result;
use crate::graph::Node;
use crate::state::Timer;

/// About two thousand small entries.
const SHARE: usize = 512 << 10;

impl Run<'_> {
    /// Unmatched records of a join leave with `headers`.
    #[inline]
    pub fn release_due(&mut self, node: &Node, headers: &[Header<'_>]) -> Result {
        let Some(timer) = &node.timer else { return Ok(()) };
        let mut budget = SHARE;
        let now = |run: &Self| run.effects.state.get(timer.clock, timer.register);
        while self.effects.state.may_be_due(timer, now(self)) {
            if budget == 0 {
                self.effects.backlog = true;
                break;
            }
            budget = self.release_share(node, timer, (now(self), budget), headers)?;
        }
        Ok(())
    }

    /// Sends on a share of what the node has kept, whether or not that is due.
    pub fn flush(&mut self, node: &Node) -> Result {
        let share = |timer| self.release_share(node, timer, (i64::MAX, SHARE), &[]).map(drop);
        node.timer.as_ref().map_or(Ok(()), share)
    }

    /// Returns what is left of the budget.
    fn release_share(
        &mut self,
        node: &Node,
        timer: &Timer,
        (now, mut budget): (i64, usize),
        headers: &[Header<'_>],
    ) -> Result<usize> {
        for due in self.effects.state.take_due(timer, now, budget)? {
            if let Some(step) = node.step.timed()
                && step.release(self, node, &due, headers)?
            {
                budget = budget.saturating_sub(due.weight());
            }
        }
        Ok(budget)
    }
}
