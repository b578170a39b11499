//! The rows of a step's store: their time to live, and the way of their updates.

use super::Run;
use crate::fault::{Result, unless_bad};
use crate::graph::Node;
use crate::message::{Datum, Message, OwnedDatum, Window};
use crate::state::{Due, Register, Row, keys};
use crate::{Header, Record};

/// A change to one row of a store.
pub(crate) struct Update<'a> {
    pub window: Option<Window>,
    pub new: Option<&'a [u8]>,
    pub old: Option<&'a [u8]>,
    pub timestamp: i64,
}

/// Gets the key and the delete of a row whose time is up.
pub(crate) trait OnExpiry: FnOnce(&mut Run<'_>, &[u8], &Update<'_>) -> Result {}

impl<F: FnOnce(&mut Run<'_>, &[u8], &Update<'_>) -> Result> OnExpiry for F {}

impl Run<'_> {
    #[inline]
    pub fn forward_update(
        &mut self,
        node: &Node,
        store: usize,
        key: Datum<'_>,
        update: &Update<'_>,
        headers: &[Header<'_>],
    ) -> Result {
        let coder = &self.graph.stores[store].value;
        let value = coder.decode(update.new, &node.wanted.value)?;
        let old = unless_bad(coder.decode(update.old.filter(|_| node.wanted.old), &node.wanted.value))?;
        let old = old.unwrap_or(OwnedDatum::NULL);
        let Update { timestamp, window, .. } = *update;
        self.forward_row(
            node,
            &Message { key, value: value.datum(), old: old.datum(), timestamp, headers, window },
        )
    }

    /// Sends on an update whose record has long passed.
    pub fn forward_stored(
        &mut self,
        node: &Node,
        store: usize,
        key: &[u8],
        update: &Update<'_>,
        headers: &[Header<'_>],
    ) -> Result {
        let spec = &self.graph.stores[store];
        let subject =
            Record { offset: 0, timestamp: update.timestamp, key: Some(key), value: update.new, headers };
        self.guard_stored(node, (&subject, spec.shape()), |run| {
            run.forward_update(
                node,
                store,
                spec.key.decode(Some(key), &node.wanted.key)?.datum(),
                update,
                headers,
            )
        })
    }

    /// Sends on an update of the node's store.
    #[inline]
    pub fn forward_row(&mut self, node: &Node, message: &Message<'_>) -> Result {
        if !node.withdraws_for.is_empty() {
            self.withdraw(node, message)?;
        }
        self.forward(node, message)
    }

    /// The row of `key`, as a record of that time finds it. With `may_wait`, see [`Self::has_passed`].
    #[inline]
    pub fn live_row(
        &mut self,
        store: usize,
        key: &[u8],
        (time, may_wait): (i64, bool),
        on_expiry: impl OnExpiry,
    ) -> Result<Option<Row>> {
        let row = self.effects.state.store(store).row(key)?;
        let Some(ttl) = self.graph.stores[store].codec.ttl() else { return Ok(row) };
        let clock = self.advance_clock(store, time);
        let Some(row) = row else { return Ok(None) };
        let deadline = row.timestamp() + ttl;
        if deadline <= clock || self.has_passed(store, deadline, time, may_wait)? {
            return self.expire(store, key, &row, on_expiry).map(|()| None);
        }
        Ok(Some(row))
    }

    /// `before` must be given for a store with a time to live.
    #[inline]
    pub fn put_row(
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

    /// False for an entry that a restore has left behind.
    pub fn expire_due(&mut self, store: usize, due: &Due, on_expiry: impl OnExpiry) -> Result<bool> {
        let row = self.effects.state.store(store).row(due.rest())?.filter(|row| row.timestamp() == due.time);
        row.map_or(Ok(false), |row| self.expire(store, due.rest(), &row, on_expiry).map(|()| true))
    }

    fn expire(&mut self, store: usize, key: &[u8], row: &Row, on_expiry: impl OnExpiry) -> Result {
        let state = &mut self.effects.state;
        state.write(store, &keys::queued(0, row.timestamp(), key), None);
        state.write(store, &keys::concat(&[&[keys::ROWS], key]), None);
        let deadline = row.timestamp() + self.graph.stores[store].codec.ttl().unwrap_or_default();
        let timestamp = state.get(store, Register::Clock).max(deadline);
        let update = Update { window: None, new: None, old: Some(row.value()), timestamp };
        on_expiry(self, key, &update)
    }
}
