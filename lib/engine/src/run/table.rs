//! Key-value stores: tables, and the time to live that they share with aggregates and dedupe.

use super::emit::Update;
use super::{CHANGELOG_EXTRA, Run};
use crate::fault::{Result, unless_bad};
use crate::message::{Datum, Held, Message};
use crate::program::graph::{Emit, Node, Step};
use crate::state::{Register, Row, keys};

impl Run<'_> {
    pub(super) fn table(&mut self, node: &Node, store: usize, message: &Message<'_>) -> Result {
        let spec = &self.graph.stores[store];
        let Some(key) = spec.key.encode(message.key)? else { return self.drop_keyless() };
        let needs_before = node.wanted.old || node.timer.is_some();
        let before = if needs_before { self.live_row(node, store, &key, message.timestamp)? } else { None };
        let mut bytes = spec.value.encode(message.value).map_err(|fault| fault.within("value"));
        if let (Ok(Some(value)), Some(changelog), true) = (&bytes, &spec.changelog, node.takes_rows) {
            let fits = changelog.check_size(1 + key.len() + value.len() + CHANGELOG_EXTRA, &[]);
            bytes = fits.and(bytes);
        }
        let bytes = self.or_leave_out(node, message, bytes)?.flatten();
        self.put_row(store, &key, before.as_ref(), message.timestamp, bytes.as_deref())?;

        let value = bytes.as_ref().map_or(Datum::Null, |_| message.value);
        let value = spec.value.as_stored(value, bytes.as_deref(), &node.wanted.value)?;
        let old = before.as_ref().filter(|_| node.wanted.old).map(Row::value);
        let old = unless_bad(spec.value.decode(old, &node.wanted.value))?.unwrap_or(Held::NULL);
        self.forward_row(
            node,
            &Message { value: value.datum(), old: old.datum(), window: None, ..*message },
        )?;
        self.release_due(node, &[])
    }

    /// Sends on an update of the node's store.
    #[inline]
    pub(super) fn forward_row(&mut self, node: &Node, message: &Message<'_>) -> Result {
        if !node.withdraws_for.is_empty() {
            self.withdraw(node, message)?;
        }
        self.forward(node, message)
    }

    /// The row of `key`, as a record of that time finds it.
    #[inline]
    pub(super) fn live_row(
        &mut self,
        node: &Node,
        store: usize,
        key: &[u8],
        time: i64,
    ) -> Result<Option<Row>> {
        let row = self.effects.state.store(store).row(key)?;
        let Some(ttl) = self.graph.stores[store].codec.ttl() else { return Ok(row) };
        let clock = self.advance_clock(store, time);
        let Some(row) = row else { return Ok(None) };
        // A table ends up the same either way, and an aggregate does not.
        let (deadline, matters) = (row.timestamp() + ttl, matches!(node.step, Step::Aggregate(_)));
        if deadline <= clock || self.has_passed(store, deadline, time, matters)? {
            return self.expire(node, store, key, &row).map(|()| None);
        }
        Ok(Some(row))
    }

    /// `before` must be given for a store with a time to live.
    #[inline]
    pub(super) fn put_row(
        &mut self,
        store: usize,
        key: &[u8],
        before: Option<&Row>,
        timestamp: i64,
        value: Option<&[u8]>,
    ) -> Result {
        if self.graph.stores[store].codec.ttl().is_none() {
            return self.put(store, key, timestamp, value);
        }
        let state = &mut self.effects.state;
        if let Some(before) = before {
            state.write(store, &keys::queued(0, before.timestamp(), key), None);
        }
        if value.is_some() {
            let entry = keys::queued(0, timestamp, key);
            state.write(store, &entry, Some(Row::new(timestamp, &[])));
            state.enqueued(store, 0, &entry);
        }
        self.put(store, &keys::concat(&[&[keys::ROWS], key]), timestamp, value)
    }

    /// Deletes a row whose time is up, and tells the steps that follow, as any delete does.
    pub(super) fn expire(&mut self, node: &Node, store: usize, key: &[u8], row: &Row) -> Result {
        let state = &mut self.effects.state;
        state.write(store, &keys::queued(0, row.timestamp(), key), None);
        state.write(store, &keys::concat(&[&[keys::ROWS], key]), None);
        let deadline = row.timestamp() + self.graph.stores[store].codec.ttl().unwrap_or_default();
        let timestamp = state.get(store, Register::Clock).max(deadline);
        let update = Update { window: None, new: None, old: Some(row.value()), timestamp };
        match &node.step {
            Step::Dedupe(_) => Ok(()),
            Step::Aggregate(step) if step.emit == Emit::Latest => {
                self.hold(node, step, key, &update, &[]);
                Ok(())
            }
            _ => self.forward_stored(node, store, key, &update, &[]),
        }
    }
}
