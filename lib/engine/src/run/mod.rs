//! Takes one record through the steps, depth first.

mod cursor;
mod due;
mod failure;
mod keyed;
mod output;
mod recompute;
mod rows;
mod time;
mod view;

use std::sync::Arc;

use crate::fault::{Fault, Result};
use crate::function::Calls;
use crate::graph::{Graph, Node};
use crate::keys::KeyCheck;
use crate::message::Message;
use crate::query::QueryStates;
use crate::state::State;
use crate::state::values::Origin;
use crate::{Cause, Outputs, Record, Shape, Store};

pub(crate) use cursor::Cursor;
pub(crate) use output::record_of;
pub(crate) use recompute::is_closed;
pub(crate) use rows::{OnExpiry, Update};
pub(crate) use time::InputTimes;
pub(crate) use view::{RowKey, datum, join_rows};

/// What one record may cause. A fan-out beyond these would stall the task or exhaust its memory.
const MAX_STEPS_PER_RECORD: usize = 2_000_000;
const MAX_BYTES_PER_RECORD: usize = 64 << 20;

/// The most that a changelog record has beyond an entry's key and value.
pub(crate) const CHANGELOG_EXTRA: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Records taken from the inputs.
    pub processed: u64,
    /// Failures that `onError: Skip` dropped.
    pub skipped: u64,
    pub dead_letters: u64,
    /// Records whose windows had all closed, or that came too late for a join.
    pub late: u64,
    /// Records that a step passed over for a null key or value.
    pub dropped: u64,
    /// Those of them that had a null key.
    pub null_keys: u64,
    /// Records that were ahead of the wall clock, and so moved no stream time.
    pub ahead: u64,
}

/// Everything that running a record changes.
pub(crate) struct Effects {
    pub state: State,
    pub outputs: Outputs,
    /// The updates of steps that emit the `Latest`. Their destination is the node.
    pub held: Outputs,
    pub stats: Stats,
    pub queries: QueryStates,
    pub calls: Calls,
    pub cursor: Cursor,
    /// For each copartition group. What it learns from a record that is taken back stays true.
    pub keys: Vec<KeyCheck>,
    /// A timer has due entries left, or a clock may move. Both come before the next record.
    pub backlog: bool,
    /// The record has failed only so that it waits for earlier ones.
    pub wants_to_wait: bool,
    /// The last failure that a policy dealt with, for the log.
    pub last_handled: Option<String>,
}

pub(crate) struct Savepoint {
    journal: usize,
    outputs: usize,
    held: usize,
    query_outcomes: usize,
    stats: Stats,
}

impl Effects {
    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        Savepoint {
            journal: self.state.savepoint(),
            outputs: self.outputs.len(),
            held: self.held.len(),
            query_outcomes: self.queries.journal.len(),
            stats: self.stats,
        }
    }

    pub fn roll_back(&mut self, savepoint: &Savepoint) {
        self.state.roll_back(savepoint.journal);
        self.outputs.truncate(savepoint.outputs);
        self.held.truncate(savepoint.held);
        self.queries.journal.truncate(savepoint.query_outcomes);
        self.stats = savepoint.stats;
    }

    pub fn bytes(&self) -> usize {
        self.outputs.bytes() + self.held.bytes() + self.state.open_bytes() + self.queries.bytes()
    }
}

pub(crate) struct Run<'a> {
    pub graph: &'a Graph,
    pub globals: &'a [Arc<dyn Store>],
    pub effects: &'a mut Effects,
    pub origin: Origin<'a>,
    /// What a dead letter would hold.
    pub subject: (&'a Record<'a>, Shape),
    pub times: InputTimes<'a>,
    /// The work is on something that a store has kept.
    pub is_releasing: bool,
    /// The record has been read before, and is only for the stores that were cleared since.
    pub is_replaying: bool,
    pub fan_out: FanOut,
}

#[derive(Default)]
pub(crate) struct FanOut {
    steps: usize,
    bytes: usize,
}

impl FanOut {
    /// So that only this much is left.
    pub fn leaving(steps: usize, bytes: usize) -> Self {
        Self { steps: MAX_STEPS_PER_RECORD - steps, bytes: MAX_BYTES_PER_RECORD - bytes }
    }

    pub fn is_over_limit(&self) -> bool {
        self.steps > MAX_STEPS_PER_RECORD || self.bytes > MAX_BYTES_PER_RECORD
    }
}

impl Run<'_> {
    /// For work that has the same effects and origin, and limits of its own.
    #[inline]
    pub fn nested(&mut self) -> Run<'_> {
        Run { effects: self.effects, is_replaying: false, fan_out: FanOut::default(), ..*self }
    }

    #[inline]
    pub fn forward(&mut self, node: &Node, message: &Message<'_>) -> Result {
        let Some(branches) = &node.branches else {
            return node.next.iter().try_for_each(|next| self.forward_to(node, *next, message));
        };
        let mut candidates = Vec::new();
        branches.candidates(message.key.value(), message.value.value(), &mut candidates);
        candidates.sort_unstable();
        candidates.into_iter().try_for_each(|position| self.forward_to(node, node.next[position], message))
    }

    #[inline]
    fn forward_to(&mut self, node: &Node, next: usize, message: &Message<'_>) -> Result {
        let next = &self.graph.nodes[next];
        if self.is_replaying && node.gates_replay && !next.takes_replay {
            return Ok(());
        }
        if let Some(scan) = next.filled_by
            && !self.passes_fill(scan, message)?
        {
            return Ok(());
        }
        if next.policy == node.policy && !node.guards_next {
            self.step(next, message)
        } else {
            self.guard(next, |run| run.step(next, message))
        }
    }

    fn step(&mut self, node: &Node, message: &Message<'_>) -> Result {
        // A table has had the update, so all that derives from it must get it, whatever the record has cost.
        let fan_out = if node.takes_rows { Ok(()) } else { self.spend_step() };
        let result = fan_out.and_then(|()| match node.keyed {
            Some(keyed) => self.keyed_step(node, keyed, message),
            None => node.step.process(self, node, message),
        });
        result.map_err(|fault| fault.at(&node.place))
    }

    /// What `work` writes counts towards the record's limit, but does not fail by it.
    #[inline]
    pub fn unmetered(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result {
        let before = std::mem::take(&mut self.fan_out.bytes);
        let result = work(self);
        self.fan_out.bytes += before;
        result
    }

    #[inline]
    pub fn spend_step(&mut self) -> Result {
        self.fan_out.steps += 1;
        if self.fan_out.steps > MAX_STEPS_PER_RECORD {
            return Err(Fault::bad(Cause::public(format_args!(
                "one record fans out into more than {MAX_STEPS_PER_RECORD} steps"
            ))));
        }
        Ok(())
    }

    pub fn drop_record(&mut self) -> Result {
        self.effects.stats.dropped += 1;
        Ok(())
    }

    pub fn drop_keyless(&mut self) -> Result {
        self.effects.stats.null_keys += 1;
        self.drop_record()
    }
}
