//! Takes one record through the steps, depth first.

mod aggregate;
mod dedupe;
mod due;
mod emit;
mod event_time;
mod failure;
mod fold;
mod function;
mod keyed;
mod query;
mod recompute;
mod regroup;
mod sessions;
mod sliding;
mod source;
mod stateless;
mod stream_join;
mod table;
mod table_join;
mod time;
mod view;

use std::sync::Arc;

pub(crate) use recompute::is_closed;
pub(crate) use source::{Decoded, ordering_time};
pub(crate) use time::Horizon;

use crate::fault::{Fault, Result};
use crate::function::Calls;
use crate::keys::KeyWatch;
use crate::message::Message;
use crate::outputs::Envelope;
use crate::program::graph::{Destination, Graph, Node, Step};
use crate::query::Rolls;
use crate::state::values::Origin;
use crate::state::{Cursor, Row, State};
use crate::{Cause, Header, Outputs, Partition, Record, Shape, Store};

/// What one record may cause. A fan-out beyond these would stall the task or exhaust its memory.
const MAX_STEPS_PER_RECORD: usize = 2_000_000;
const MAX_BYTES_PER_RECORD: usize = 64 << 20;

/// The most that a changelog record has beyond an entry's key and value.
const CHANGELOG_EXTRA: usize = 12;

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
    pub queries: Rolls,
    pub calls: Calls,
    pub cursor: Cursor,
    /// For each meeting. What it learns from a record that is taken back stays true.
    pub keys: Vec<KeyWatch>,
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
    pub horizon: Horizon<'a>,
    /// The work is on something that a store has kept.
    pub is_releasing: bool,
    /// The record has been read before, and is only for the stores that were cleared since.
    pub is_replaying: bool,
    pub spent: Spent,
}

#[derive(Default)]
pub(crate) struct Spent {
    steps: usize,
    bytes: usize,
}

impl Run<'_> {
    #[inline]
    fn forward(&mut self, node: &Node, message: &Message<'_>) -> Result {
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
        let spent = if node.takes_rows { Ok(()) } else { self.spend_step() };
        let result = spent.and_then(|()| match node.keyed {
            Some(keyed) => self.keyed_step(node, keyed, message),
            None => self.run_step(node, message),
        });
        result.map_err(|fault| fault.at(&node.place))
    }

    #[inline]
    fn run_step(&mut self, node: &Node, message: &Message<'_>) -> Result {
        match &node.step {
            Step::Read(_) | Step::Enter => self.forward(node, message),
            Step::Filter(condition) => self.filter(node, condition, message),
            Step::TableFilter(condition) => self.filter_table(node, condition, message),
            Step::Map(map) => self.map(node, map, message),
            Step::FlatMap { items, key, value } => self.flat_map(node, items, key, value, message),
            Step::Repartition { channel, by, keep_null_keys } => {
                self.repartition(channel, by, *keep_null_keys, message)
            }
            Step::Regroup { channel, key, value } => self.regroup(node, channel, (key, value), message),
            Step::Table { store } => self.table(node, *store, message),
            Step::Aggregate(aggregate) => self.aggregate(node, aggregate, message),
            Step::Dedupe(dedupe) => self.dedupe(node, dedupe, message),
            Step::Lookup(join) => self.look_up(node, join, message, message.key),
            Step::TableJoin(join) => self.join_tables(node, join, message),
            Step::StreamJoin(join) => self.join_streams(node, join, message),
            Step::Function(function) => self.function(node, function, message),
            // What a query notes of a failure cannot be taken back.
            Step::Attach { .. } if self.effects.calls.is_rehearsing => Ok(()),
            Step::Attach { store, .. } => self.attach(*store, message),
            Step::Write(write) if node.takes_rows => {
                self.unmetered(|run| run.write_row(node, write, message))
            }
            Step::Write(write) => self.write(write, message),
        }
    }

    /// What `work` writes counts towards the record's limit, but does not fail by it.
    #[inline]
    fn unmetered(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result {
        let before = std::mem::take(&mut self.spent.bytes);
        let result = work(self);
        self.spent.bytes += before;
        result
    }

    #[inline]
    fn spend_step(&mut self) -> Result {
        self.spent.steps += 1;
        if self.spent.steps > MAX_STEPS_PER_RECORD {
            return Err(Fault::bad(Cause::public(format_args!(
                "one record fans out into more than {MAX_STEPS_PER_RECORD} steps"
            ))));
        }
        Ok(())
    }

    /// A record that a broker would refuse must fail here, where it can still be taken back. In the
    /// transaction it would fail every other record with it, again and again.
    #[inline]
    fn admit(&mut self, to: &Destination, timestamp: i64, payload: usize, headers: &[Header<'_>]) -> Result {
        if timestamp.saturating_sub(self.horizon.now) > to.max_ahead {
            return Err(Fault::bad(Cause::new(
                "the timestamp {} is too far ahead of the clock for {}; raise its message.timestamp.after.max.ms",
                [Cause::private(timestamp), Cause::public(&to.topic)],
            )));
        }
        if self.horizon.now.saturating_sub(timestamp) > to.max_behind {
            return Err(Fault::bad(Cause::new(
                "the timestamp {} is too far behind the clock for {}; raise its message.timestamp.before.max.ms",
                [Cause::private(timestamp), Cause::public(&to.topic)],
            )));
        }
        self.spent.bytes += to.check_size(payload, headers)?;
        if self.spent.bytes > MAX_BYTES_PER_RECORD {
            return Err(Fault::bad(Cause::public(format_args!(
                "one record fans out into more than {} MiB",
                MAX_BYTES_PER_RECORD >> 20
            ))));
        }
        Ok(())
    }

    #[inline]
    fn produce(
        &mut self,
        to: &Destination,
        partition: Partition,
        shape: Shape,
        record: &Record<'_>,
    ) -> Result {
        let Record { timestamp, key, value, headers, .. } = *record;
        if key.is_none() && to.needs_key {
            return Err(Fault::bad(Cause::public(format_args!(
                "the key is null, and {} is compacted, so it needs one",
                to.topic
            ))));
        }
        self.admit(to, timestamp, key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len), headers)?;
        self.effects.outputs.push(
            Envelope { destination: to.index, partition, timestamp, shape },
            key,
            value,
            headers,
        );
        Ok(())
    }

    /// Writes an entry of a store, or deletes it.
    #[inline]
    fn put(&mut self, store: usize, key: &[u8], timestamp: i64, value: Option<&[u8]>) -> Result {
        let graph = self.graph;
        if let Some(changelog) = &graph.stores[store].changelog {
            self.admit(
                changelog,
                timestamp,
                key.len() + value.map_or(0, <[u8]>::len) + CHANGELOG_EXTRA,
                &[],
            )?;
        }
        self.effects.state.write(store, key, value.map(|value| Row::new(timestamp, value)));
        Ok(())
    }

    fn drop_record(&mut self) -> Result {
        self.effects.stats.dropped += 1;
        Ok(())
    }

    fn drop_keyless(&mut self) -> Result {
        self.effects.stats.null_keys += 1;
        self.drop_record()
    }
}
