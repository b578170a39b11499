//! The join of two streams within a window of time.

use weir_plan::Side;

use super::Run;
use crate::fault::{Fault, Result};
use crate::message::{Datum, Message};
use crate::program::graph::{Node, StreamJoin};
use crate::state::values::{lane, unmatched_list, unmatched_values};
use crate::state::{Due, Register, keys};
use crate::{Header, Record};

impl Run<'_> {
    pub(super) fn join_streams(&mut self, node: &Node, join: &StreamJoin, message: &Message<'_>) -> Result {
        let (side, time) = (join.side, message.timestamp);
        let (own, other) = (join.of(side), join.of(side.other()));
        let stores = &self.graph.stores;
        let clock_before = join.unmatched.map(|store| self.effects.state.get(store, Register::Clock));
        let clock = join.unmatched.map(|store| self.advance_clock(store, time));
        let key = stores[own.store].key.encode(message.key)?;
        let bytes = stores[own.store].value.encode(message.value).map_err(|fault| fault.within("value"))?;
        let value = stores[own.store].value.as_stored(message.value, bytes.as_deref(), &own.usage)?;
        let message = &Message { window: None, ..message.with_value(value.datum()) };
        let (key, bytes) = match (&key, &bytes) {
            (Some(key), Some(bytes)) => (key, bytes),
            (None, Some(_)) if side.is_preserved(join.kind) => {
                return self.forward_pair(node, join, side, message, Datum::Null);
            }
            (Some(_), None) => {
                // Kafka Streams spends a sequence number on it.
                self.next_sequence(own.store);
                return self.drop_record();
            }
            (None, _) => return self.drop_keyless(),
        };
        self.remember(own.store, key, time, bytes)?;
        if let Some((unmatched, clock)) =
            join.unmatched.zip(clock).filter(|_| Some(time) >= clock || clock > clock_before)
        {
            self.effects.state.raise(unmatched, Register::Counter, clock);
            self.release_due(node, message.headers)?;
        }

        let window = join.window;
        let (back, ahead) =
            if side == Side::Left { (window.before, window.after) } else { (window.after, window.before) };
        let state = &self.effects.state;
        let (first, last) = (time - back, (time + ahead).min(state.get(other.store, Register::Extent)));
        let closed = state.closed(other.store, window.grace);
        let open_from = if time >= closed { first } else { first.max(closed - window.span() + 1) };
        let near =
            if open_from <= last { state.store(other.store).between(key, first, last)? } else { Vec::new() };
        let (missed, matches) = near.split_at(near.partition_point(|found| found.time < open_from));
        for found in matches {
            self.forget_unmatched(join, side.other(), key, found.time)?;
            let partner = stores[other.store].value.decode(Some(found.row.value()), &other.usage)?;
            let message = Message { timestamp: time.max(found.time), ..*message };
            self.forward_pair(node, join, side, &message, partner.datum())?;
        }
        if !missed.is_empty() || (matches.is_empty() && first < open_from) {
            return self.late(node);
        }
        match join.unmatched.filter(|_| matches.is_empty() && side.is_preserved(join.kind)) {
            None => Ok(()),
            Some(unmatched) if time + ahead < self.effects.state.closed(unmatched, window.grace) => {
                self.forward_pair(node, join, side, message, Datum::Null)
            }
            Some(unmatched) => self.await_match(unmatched, side, key, time, bytes),
        }
    }

    /// `message` is that of `side`.
    fn forward_pair(
        &mut self,
        node: &Node,
        join: &StreamJoin,
        side: Side,
        message: &Message<'_>,
        partner: Datum<'_>,
    ) -> Result {
        let sides = if side == Side::Left { [message.value, partner] } else { [partner, message.value] };
        let value = join.value.apply(&message.with_value(sides[0]), &sides)?;
        self.forward(node, &message.with_value(value.datum()))
    }

    fn remember(&mut self, store: usize, key: &[u8], time: i64, value: &[u8]) -> Result {
        let codec = self.graph.stores[store].codec;
        let is_newest = time > self.effects.state.get(store, Register::Clock);
        self.advance_clock(store, time);
        self.effects.state.raise(store, Register::Extent, time);
        loop {
            let entry = codec.segmented(key, time, &self.next_sequence(store));
            // Kafka Streams starts its numbers over at each restart, so one that it wrote may be in the way.
            if is_newest || self.effects.state.store(store).get(&entry)?.is_none() {
                return self.put(store, &entry, time, Some(value));
            }
        }
    }

    fn next_sequence(&mut self, store: usize) -> [u8; 4] {
        let state = &mut self.effects.state;
        let sequence = state.raise(store, Register::Counter, state.get(store, Register::Counter).max(0) + 1);
        (sequence as u32 & 0x7fff_ffff).to_be_bytes()
    }

    fn await_match(&mut self, store: usize, side: Side, key: &[u8], time: i64, value: &[u8]) -> Result {
        let entry = keys::queued(lane(side), time, key);
        let before = self.effects.state.store(store).get(&entry)?;
        let mut values = before.as_ref().map_or(Ok(Vec::new()), |row| waiting_values(row.value()))?;
        values.push(value);
        self.effects.state.enqueued(store, lane(side), &entry);
        self.put(store, &entry, time, Some(&unmatched_list(side, &values)))
    }

    fn forget_unmatched(&mut self, join: &StreamJoin, side: Side, key: &[u8], time: i64) -> Result {
        let Some(store) = join.unmatched.filter(|_| side.is_preserved(join.kind)) else { return Ok(()) };
        let entry = keys::queued(lane(side), time, key);
        if self.effects.state.store(store).get(&entry)?.is_some() {
            self.put(store, &entry, time, None)
        } else {
            Ok(())
        }
    }

    /// Sends on the records whose window has closed with no match.
    pub(super) fn release_unmatched(
        &mut self,
        node: &Node,
        join: &StreamJoin,
        due: &Due,
        headers: &[Header<'_>],
    ) -> Result {
        let side = if due.lane == lane(Side::Left) { Side::Left } else { Side::Right };
        let spec = &self.graph.stores[join.of(side).store];
        for value in waiting_values(due.row.value())? {
            let record =
                Record { offset: 0, timestamp: due.time, key: Some(due.rest()), value: Some(value), headers };
            self.guard_stored(node, (&record, spec.shape()), |run| {
                let key = spec.key.decode(record.key, &join.key_usage)?;
                let value = spec.value.decode(record.value, &join.of(side).usage)?;
                run.forward_pair(
                    node,
                    join,
                    side,
                    &Message::new(key.datum(), value.datum(), due.time, headers),
                    Datum::Null,
                )
            })?;
        }
        Ok(())
    }
}

fn waiting_values(list: &[u8]) -> Result<Vec<&[u8]>> {
    unmatched_values(list).ok_or_else(|| Fault::corrupt("a list of unmatched records"))
}
