//! Aggregates by key, and by tumbling or hopping window.

use weir_plan::{WindowKind, Windows};

use super::Run;
use super::emit::Update;
use super::fold::Folded;
use crate::Cause;
use crate::fault::{Fault, Result, unless_bad};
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

impl Turn<'_> {
    /// If the record would do for a new key, the failure is the stored result's, and the next record would fail too.
    #[inline]
    pub fn add(&self, acc: Option<&[u8]>) -> Result<Folded> {
        let add = |acc: Option<&[u8]>| self.step.fold.add(self.results, acc, self.message);
        add(acc).or_else(|fault| {
            let is_sound = || unless_bad(add(None).and_then(|first| add(first.as_deref())));
            let is_limit = matches!(&*fault, Fault::Bad { is_too_costly: true, .. });
            let is_stored = acc.is_some() && fault.is_bad() && !is_limit && is_sound()?.is_some();
            Err(if is_stored { self.blame_result(fault) } else { fault })
        })
    }

    #[cold]
    pub fn blame_result(&self, fault: Box<Fault>) -> Box<Fault> {
        let Fault::Bad { cause, .. } = &*fault else { return fault };
        Box::new(Fault::Stored(Cause::new(
            "{}: a stored result cannot take a record that is sound by itself ({}), and no onError can make \
             that right; correct the step so that it can, or compute its store again, with a reset of state: Recompute",
            [Cause::public(&self.node.place), cause.clone()],
        )))
    }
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
            None if step.regrouped => self.aggregate_change(&turn)?,
            None if is_null => return self.drop_record(),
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
        let Turn { node, step, message, key, .. } = *turn;
        let before = self.live_row(node, step.store, key, message.timestamp)?;
        let old = before.as_ref().map(Row::value);
        let new = turn.add(old)?;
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
            let new = turn.add(old)?;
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
