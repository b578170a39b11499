//! The way of an aggregate's updates: on at once, held until the commit, or held until their window closes.

use hashbrown::HashMap;
use weir_plan::{WindowKind, WindowSuffix, Windows};

use super::{Aggregate, AggregateInput, Emit};
use crate::fault::{Fault, Result};
use crate::graph::Node;
use crate::message::Window;
use crate::outputs::Envelope;
use crate::run::{Run, Update};
use crate::state::values::BufferedResult;
use crate::state::{keys, split_windowed};
use crate::store::KeyBuf;
use crate::wire::{Reader, put_sized};
use crate::{Header, Output, Outputs, Partition, Shape, Step};

impl Run<'_> {
    #[inline]
    pub(super) fn publish(&mut self, input: &AggregateInput<'_>, update: &Update<'_>) -> Result {
        let AggregateInput { node, step, message, key, .. } = *input;
        match step.emit {
            Emit::Every => self.forward_update(node, step.store, message.key, update, message.headers),
            Emit::Latest => {
                self.hold(node, step, key, update, message.headers);
                Ok(())
            }
            Emit::Final { store, .. } => {
                let (end, timestamp) = (update.window.map_or(0, |window| window.end), update.timestamp);
                let key = keys::queued(0, end, &sink_key(step, key, update.window));
                let waiting =
                    BufferedResult { timestamp, headers: message.headers.to_vec(), value: update.new };
                let value = update.new.map(|_| waiting.to_bytes(self.origin, update.old, end));
                self.effects.state.enqueued(store, 0, &key);
                self.put(store, &key, timestamp, value.as_deref())
            }
        }
    }

    /// For an update that no record has caused.
    pub(super) fn publish_stored(
        &mut self,
        node: &Node,
        step: &Aggregate,
        key: &[u8],
        update: &Update<'_>,
    ) -> Result {
        if step.emit == Emit::Latest {
            self.hold(node, step, key, update, &[]);
            return Ok(());
        }
        self.forward_stored(node, step.store, key, update, &[])
    }

    /// Sends on the result of a window that has closed.
    pub(super) fn release_result(
        &mut self,
        node: &Node,
        step: &Aggregate,
        key: &[u8],
        waiting: &[u8],
    ) -> Result {
        let ((key, window), waiting) = split_key(step, key)
            .zip(BufferedResult::parse(waiting))
            .ok_or_else(|| Fault::corrupt("a waiting result"))?;
        if waiting.value.is_none() {
            return Ok(());
        }
        let update = Update { window, new: waiting.value, old: None, timestamp: waiting.timestamp };
        self.forward_stored(node, step.store, key, &update, &waiting.headers)
    }

    fn hold(
        &mut self,
        node: &Node,
        step: &Aggregate,
        key: &[u8],
        update: &Update<'_>,
        headers: &[Header<'_>],
    ) {
        let rows = |out: &mut Vec<u8>| {
            put_sized(out, update.new);
            put_sized(out, update.old);
        };
        let envelope = held_envelope(node.index, update.timestamp);
        self.effects.held.push_with(envelope, Some(&sink_key(step, key, update.window)), Some(rows), headers);
    }

    /// Sends on the last held update of each key, as one change from what was sent before the first.
    pub fn release_held(&mut self, held: &Outputs) -> Result {
        self.release_first_node(held)?;
        while !self.effects.held.is_empty() {
            let rest = std::mem::take(&mut self.effects.held);
            self.release_first_node(&rest)?;
        }
        Ok(())
    }

    /// A node's updates can add to those of a later one, so all others are held again.
    fn release_first_node(&mut self, held: &Outputs) -> Result {
        let Some(first) = held.iter().map(|update| update.destination).min() else { return Ok(()) };
        let mut spans: HashMap<&[u8], (usize, usize)> = HashMap::new();
        for (position, update) in held.iter().enumerate() {
            if update.destination == first {
                spans.entry(update.key.unwrap_or_default()).or_insert((position, position)).1 = position;
            } else {
                let (envelope, headers) =
                    (held_envelope(update.destination, update.timestamp), update.headers());
                self.effects.held.push(envelope, update.key, update.value, &headers.collect::<Vec<_>>());
            }
        }
        let node = &self.graph.nodes[first];
        let mut spans: Vec<_> = spans.into_values().collect();
        spans.sort_unstable_by_key(|(_, last)| *last);
        spans
            .into_iter()
            .try_for_each(|(earliest, last)| self.release_span(node, &held.at(earliest), &held.at(last)))
    }

    fn release_span(&mut self, node: &Node, first: &Output<'_>, last: &Output<'_>) -> Result {
        let parts = || {
            let Step::Aggregate(step) = &node.step else { return None };
            let (mut earliest, mut latest) = (Reader(first.value?), Reader(last.value?));
            let (_, old, new) = (earliest.sized()?, earliest.sized()?, latest.sized()?);
            let (key, window) = split_key(step, last.key?)?;
            Some((step.store, key, Update { window, new, old, timestamp: last.timestamp }))
        };
        match parts().ok_or_else(|| Fault::corrupt("a held update"))? {
            (_, _, Update { new: None, old: None, .. }) => Ok(()),
            (store, key, update) => {
                self.forward_stored(node, store, key, &update, &last.headers().collect::<Vec<_>>())
            }
        }
    }
}

fn held_envelope(node: usize, timestamp: i64) -> Envelope {
    Envelope { destination: node, partition: Partition::Any, timestamp, shape: Shape::OPAQUE }
}

fn sink_key(step: &Aggregate, key: &[u8], window: Option<Window>) -> KeyBuf {
    match (step.windows, window) {
        (Some(Windows { kind: WindowKind::Session { .. }, .. }), Some(window)) => {
            window.key(key, WindowSuffix::EndAndStart)
        }
        (_, Some(window)) => window.key(key, WindowSuffix::Start),
        (_, None) => KeyBuf::from_slice(key),
    }
}

fn split_key<'a>(step: &Aggregate, key: &'a [u8]) -> Option<(&'a [u8], Option<Window>)> {
    let Some(windows) = step.windows else { return Some((key, None)) };
    split_windowed(windows, key).map(|(key, window)| (key, Some(window)))
}
