//! Key-value stores: tables, dedupe, and the time to live that they share with aggregates.

use super::Run;
use super::emit::Update;
use crate::fault::Result;
use crate::message::{Datum, Held, Message};
use crate::program::graph::{Dedupe, Emit, Node, Step};
use crate::state::{Register, Row, keys};

impl Run<'_> {
    pub(super) fn table(&mut self, node: &Node, store: usize, message: &Message<'_>) -> Result {
        let spec = &self.graph.stores[store];
        let Some(key) = spec.key.encode(message.key)? else { return self.drop_record() };
        let needs_before = node.wanted.old || node.timer.is_some();
        let before = if needs_before { self.live_row(node, store, &key, message.timestamp)? } else { None };
        let bytes = spec.value.encode(message.value).map_err(|fault| fault.within("value"))?;
        self.put_row(store, &key, before.as_ref(), message.timestamp, bytes.as_deref())?;

        let value = spec.value.as_stored(message.value, bytes.as_deref(), &node.wanted.value)?;
        let old = spec
            .value
            .decode(before.as_ref().filter(|_| node.wanted.old).map(Row::value), &node.wanted.value)?;
        self.forward(node, &Message { value: value.datum(), old: old.datum(), window: None, ..*message })?;
        self.release_due(node, &[])
    }

    pub(super) fn dedupe(&mut self, node: &Node, step: &Dedupe, message: &Message<'_>) -> Result {
        let spec = &self.graph.stores[step.store];
        let by = step.by.as_ref().map_or(Ok(Held::Kept(message.key)), |(by, _)| by.apply(message, &[]))?;
        let coder = step.by.as_ref().map_or(&spec.key, |(_, coder)| coder);
        let Some(identity) = coder.encode(by.datum())? else { return self.forward(node, message) };
        let identity = match message.key {
            _ if !step.per_key || step.by.is_none() => keys::concat(&[&identity]),
            Datum::Encoded { bytes: key, .. } => {
                keys::concat(&[&(key.len() as u32).to_be_bytes(), key, &identity])
            }
            // Records with no key are spread over the tasks, so they cannot be compared.
            Datum::Null | Datum::Computed(_) => return self.forward(node, message),
        };

        let time = message.timestamp;
        let before = self.live_row(node, step.store, &identity, time)?;
        match before.as_ref().map(Row::timestamp) {
            Some(seen) if (time - seen).abs() < spec.codec.ttl().unwrap_or_default() => {}
            // It is far older than the record that is remembered, and must not take its place.
            Some(_) => self.forward(node, message)?,
            None => {
                self.put_row(step.store, &identity, None, time, Some(&[]))?;
                self.forward(node, message)?;
            }
        }
        self.release_due(node, &[])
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
        let clock = self.effects.state.raise(store, Register::Clock, time);
        match row {
            Some(row) if row.timestamp() + ttl <= clock => self.expire(node, store, key, &row).map(|()| None),
            row => Ok(row),
        }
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
        let update = Update {
            window: None,
            new: None,
            old: Some(row.value()),
            timestamp: state.get(store, Register::Clock),
        };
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
