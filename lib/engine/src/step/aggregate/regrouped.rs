//! The aggregate of a table's old and new rows, and the swap that ends its recomputation.

use super::{AggregateInput, result_time};
use crate::Step;
use crate::fault::{Result, unless_bad};
use crate::graph::Node;
use crate::run::{Run, Update};
use crate::state::{Row, keys};

impl Run<'_> {
    pub(super) fn aggregate_change(&mut self, input: &AggregateInput<'_>) -> Result {
        let AggregateInput { node, step, results, message, key } = *input;
        let old_row = message.with_value(message.old);
        let was_added =
            !message.old.is_null() && unless_bad(step.fold.try_alone(results, &old_row))?.is_some();
        let is_added = !message.value.is_null()
            && match step.fold.try_alone(results, message) {
                Ok(()) => true,
                Err(fault) => self.leave_out(node, message, fault).map(|()| false)?,
            };
        if !was_added && !is_added {
            return Ok(());
        }
        let swap = step.swapped_by.filter(|scan| self.effects.cursor.is_ahead(*scan, key));
        let entry = keys::concat(&[swap.map_or(&[], |_| &self.graph.orders.staged), key]);
        let before = self.effects.state.store(step.store).get(&entry)?;
        let (old, timestamp) = (before.as_ref().map(Row::value), result_time(before.as_ref(), message));

        // To pass over a failure from here on would leave the total wrong for good.
        let update = |run: &mut Self| {
            let rest = old
                .filter(|_| was_added)
                .map(|acc| step.fold.subtract(results, acc, &old_row))
                .transpose()?;
            let acc = rest.as_ref().map_or(old, |rest| rest.as_deref());
            let new = if is_added { step.fold.add(results, acc, message)? } else { rest.flatten() };
            run.put(step.store, &entry, timestamp, new.as_deref()).map(|()| new)
        };
        let new = update(self).map_err(|fault| input.blame_result(fault))?;
        match swap {
            None => self.publish(input, &Update { window: None, new: new.as_deref(), old, timestamp }),
            Some(scan) => {
                self.effects.cursor.note(scan, key);
                Ok(())
            }
        }
    }

    /// Puts the staged result of a group in the place of its old one.
    pub fn swap(&mut self, node: &Node, key: &[u8]) -> Result {
        let Step::Aggregate(step) = &node.step else { return Ok(()) };
        if key.starts_with(keys::STAGED) {
            self.effects.state.write(step.store, key, None);
            return Ok(());
        }
        let (entry, store) =
            (keys::concat(&[&self.graph.orders.staged, key]), self.effects.state.store(step.store));
        let (before, staged) = (store.get(key)?, store.get(&entry)?);
        if staged.is_some() {
            self.effects.state.write(step.store, &entry, None);
        }
        let (old, new) = (before.as_ref().map(Row::value), staged.as_ref().map(Row::value));
        if old == new {
            return Ok(());
        }
        let timestamp = before.iter().chain(&staged).map(Row::timestamp).fold(0, i64::max);
        self.put(step.store, key, timestamp, new)?;
        self.publish_stored(node, step, key, &Update { window: None, new, old, timestamp })
    }
}
