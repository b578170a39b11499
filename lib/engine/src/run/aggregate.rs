//! Aggregates by key, and by tumbling or hopping window.

use weir_plan::{WindowKind, Windows};

use super::Run;
use super::emit::Update;
use crate::fault::Result;
use crate::message::{Coder, Message, Window};
use crate::program::graph::{Aggregate, Node};
use crate::state::{Row, keys};

/// A record at an aggregate.
pub(super) struct Turn<'a> {
    pub node: &'a Node,
    pub step: &'a Aggregate,
    pub results: &'a Coder,
    pub message: &'a Message<'a>,
    pub key: &'a [u8],
}

impl Run<'_> {
    #[inline]
    pub(super) fn aggregate(&mut self, node: &Node, step: &Aggregate, message: &Message<'_>) -> Result {
        let spec = &self.graph.stores[step.store];
        let Some(key) = spec.key.encode(message.key)? else { return self.drop_keyless() };
        let turn = Turn { node, step, results: &spec.value, message, key: &key };
        let is_null = message.value.is_null();
        // As in Kafka Streams, a null value counts in some kinds of window, and nowhere else.
        match step.windows {
            None if is_null && !step.regrouped => return self.drop_record(),
            None => self.aggregate_key(&turn)?,
            Some(Windows { kind: WindowKind::Hopping { size, advance }, grace, .. }) => {
                self.hop(&turn, size, advance, grace)?
            }
            Some(Windows { kind: WindowKind::Sliding { .. }, .. }) if is_null => return self.drop_record(),
            Some(Windows { kind: WindowKind::Sliding { size }, grace, .. }) => {
                self.slide(&turn, size, grace)?
            }
            Some(Windows { kind: WindowKind::Session { gap }, grace, .. }) => {
                self.join_session(&turn, gap, grace)?
            }
        }
        self.release_due(node, &[])
    }

    #[inline]
    fn aggregate_key(&mut self, turn: &Turn<'_>) -> Result {
        let Turn { node, step, results, message, key } = *turn;
        let before = self.live_row(node, step.store, key, message.timestamp)?;
        let old = before.as_ref().map(Row::value);
        let new = match old {
            Some(acc) if step.regrouped && !message.old.is_null() => {
                let rest = step.fold.subtract(results, acc, &message.with_value(message.old))?;
                if message.value.is_null() {
                    rest
                } else {
                    step.fold.add(results, rest.as_deref(), message)?
                }
            }
            _ if message.value.is_null() => None,
            _ => step.fold.add(results, old, message)?,
        };
        let timestamp = result_time(before.as_ref(), message);
        self.put_row(step.store, key, before.as_ref(), timestamp, new.as_deref())?;
        self.publish(turn, &Update { window: None, new: new.as_deref(), old, timestamp })
    }

    fn hop(&mut self, turn: &Turn<'_>, size: i64, advance: i64, grace: i64) -> Result {
        let (store, time) = (turn.step.store, turn.message.timestamp);
        self.advance_clock(store, time);
        let closed_until = self.effects.state.closed(store, grace);
        // The first window that ends after both the record and the time up to which windows have closed.
        let mut start = (time.max(closed_until) - size + advance).max(0) / advance * advance;
        if start > time {
            return self.late(turn.node);
        }
        while start <= time {
            let key = keys::by_start(start, turn.key);
            let before = self.effects.state.store(store).get(&key)?;
            let old = before.as_ref().map(Row::value);
            let new = turn.step.fold.add(turn.results, old, turn.message)?;
            let timestamp = result_time(before.as_ref(), turn.message);
            self.put(store, &key, timestamp, new.as_deref())?;
            let window = Some(Window { start, end: start + size });
            self.publish(turn, &Update { window, new: new.as_deref(), old, timestamp })?;
            start += advance;
        }
        Ok(())
    }
}

/// A result is as recent as the latest record in it.
#[inline]
pub(super) fn result_time(before: Option<&Row>, message: &Message<'_>) -> i64 {
    before.map_or(message.timestamp, |row| row.timestamp().max(message.timestamp))
}
