//! Which input's record a task takes next.
//!
//! Invariant: a record that waits never keeps the task from what it waits for. The plan has no circle of waits, an
//! awaited input goes ahead before its queue stops its fetches, and so does whatever leads to one.

use super::Task;
use crate::state::UNSET;
use crate::step::read::ordering_time;
use crate::{Record, TaskError};

impl Task {
    /// The time by which a record takes its turn, and whether that is timely.
    #[inline]
    pub(super) fn turn(&self, input: usize, record: &Record<'_>) -> Result<(i64, bool), TaskError> {
        let spec = &self.graph.inputs[input];
        if self.inputs.len() == 1 && !spec.timing.awaits_itself && spec.timing.awaits.is_empty() {
            return Ok((UNSET, true));
        }
        ordering_time(&self.graph, spec, record, self.now)
            .map_err(|fault| self.error(*fault, (input, record.offset)))
    }

    pub(super) fn next_input(&self) -> Option<usize> {
        let earliest = self.earliest_input()?;
        if self.is_eager || !self.graph.has_waits {
            return Some(earliest);
        }
        self.way_on_for(earliest).or_else(|| {
            let inputs = self.graph.inputs.iter().enumerate();
            inputs
                .filter(|(_, input)| input.timing.is_awaited_upstream)
                .find_map(|(index, _)| self.way_on_for(index))
        })
    }

    /// None while an input that has no record could still bring an earlier one.
    fn earliest_input(&self) -> Option<usize> {
        let mut earliest = None;
        for (index, input) in self.inputs.iter().enumerate() {
            let Some(input) = input.as_ref().filter(|input| !input.is_drained()) else { continue };
            let turn = (input.turn()?, !self.graph.inputs[index].feeds_lookup, index);
            earliest = Some(earliest.map_or(turn, |earliest| turn.min(earliest)));
        }
        earliest.map(|(_, _, index)| index)
    }

    /// The input itself, or one with rows that its next record must see first.
    fn way_on_for(&self, index: usize) -> Option<usize> {
        let input = self.inputs[index].as_ref().filter(|input| !input.is_stalled)?;
        let (head, mut may_go) = (input.head()?, true);
        for awaited in &self.graph.inputs[index].timing.awaits {
            let Some(table) = self.inputs.get(*awaited).and_then(Option::as_ref) else { continue };
            let has_all = table.has_fetched_all(head.turn, index, head.offset);
            if table.may_hold_below(head.turn.saturating_add(1)) || (!has_all && table.is_crowded()) {
                return self.way_on_for(*awaited);
            }
            may_go &= has_all;
        }
        may_go.then_some(index)
    }
}
