//! The join of two streams within a window of time.

use weir_crds::pipeline::JoinKind;
use weir_expr::Usage;
use weir_plan::{JoinWindow, SIDES, Side, StoreKind, op};

use super::{Processor, Timed};
use crate::builder::{Builder, Built, lacks};
use crate::fault::{Fault, Result};
use crate::formula::Formula;
use crate::graph::{Needs, Node, RIGHT_SLOT};
use crate::message::{Datum, Message};
use crate::run::Run;
use crate::state::values::{lane, unmatched_list, unmatched_values};
use crate::state::{Due, Register, State, Timer, keys};
use crate::{Header, ProgramError, Record};

#[derive(Debug)]
pub(crate) struct StreamJoin {
    side: Side,
    kind: JoinKind,
    window: JoinWindow,
    left: JoinSide,
    right: JoinSide,
    unmatched: Option<usize>,
    value: Formula,
    close_after_idle: Option<i64>,
    key_usage: Usage,
}

#[derive(Debug)]
struct JoinSide {
    store: usize,
    usage: Usage,
}

impl StreamJoin {
    fn of(&self, side: Side) -> &JoinSide {
        if side == Side::Left { &self.left } else { &self.right }
    }
}

impl Processor for StreamJoin {
    type Op = op::StreamJoin;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        let side = |name: &str| {
            Ok::<_, ProgramError>(JoinSide { store: builder.store(name)?, usage: Usage::Unused })
        };
        let (own, other) = (side(&op.own)?, side(&op.other)?);
        let StoreKind::JoinSide(window) = builder.kind(own.store) else {
            return Err(lacks("a join's window"));
        };
        let (left, right) = if op.side == Side::Left { (own, other) } else { (other, own) };
        Ok(Self {
            close_after_idle: op.close_after_idle,
            side: op.side,
            kind: op.kind,
            window,
            left,
            right,
            unmatched: op.unmatched.as_ref().map(|name| builder.store(name)).transpose()?,
            value: builder.formula("value", &op.value, SIDES)?,
            key_usage: Usage::Unused,
        })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        let left = wanted.through_join(&self.value);
        (self.key_usage, self.left.usage) = (left.key.clone(), left.value.clone());
        self.right.usage = self.value.reads(RIGHT_SLOT, &wanted.value).clone();
        if self.side == Side::Left { left } else { Needs { value: self.right.usage.clone(), ..left } }
    }

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let (side, time) = (self.side, message.timestamp);
        let (own, other) = (self.of(side), self.of(side.other()));
        let stores = &run.graph.stores;
        let clock_before = self.unmatched.map(|store| run.effects.state.get(store, Register::Clock));
        let clock = self.unmatched.map(|store| run.advance_clock(store, time));
        let key = stores[own.store].key.encode(message.key)?;
        let bytes = stores[own.store].value.encode(message.value).map_err(|fault| fault.within("value"))?;
        let value = stores[own.store].value.as_stored(message.value, bytes.as_deref(), &own.usage)?;
        let message = &Message { window: None, ..message.with_value(value.datum()) };
        let (key, bytes) = match (&key, &bytes) {
            (Some(key), Some(bytes)) => (key, bytes),
            (None, Some(_)) if side.is_preserved(self.kind) => {
                return run.forward_pair(node, self, side, message, Datum::Null);
            }
            (Some(_), None) => {
                // Kafka Streams spends a sequence number on it.
                run.next_sequence(own.store);
                return run.drop_record();
            }
            (None, _) => return run.drop_keyless(),
        };
        run.remember(own.store, key, time, bytes)?;
        if let Some((unmatched, clock)) =
            self.unmatched.zip(clock).filter(|_| Some(time) >= clock || clock > clock_before)
        {
            run.effects.state.raise(unmatched, Register::Counter, clock);
            run.release_due(node, message.headers)?;
        }

        let window = self.window;
        let (back, ahead) =
            if side == Side::Left { (window.before, window.after) } else { (window.after, window.before) };
        let state = &run.effects.state;
        let (first, last) = (time - back, (time + ahead).min(state.get(other.store, Register::Extent)));
        let closed = state.closed(other.store, window.grace);
        let open_from = if time >= closed { first } else { first.max(closed - window.span() + 1) };
        let near =
            if open_from <= last { state.store(other.store).between(key, first, last)? } else { Vec::new() };
        let (missed, matches) = near.split_at(near.partition_point(|found| found.time < open_from));
        for found in matches {
            run.forget_unmatched(self, side.other(), key, found.time)?;
            let partner = stores[other.store].value.decode(Some(found.row.value()), &other.usage)?;
            let message = Message { timestamp: time.max(found.time), ..*message };
            run.forward_pair(node, self, side, &message, partner.datum())?;
        }
        if !missed.is_empty() || (matches.is_empty() && first < open_from) {
            return run.late(node, "records that it could match have stopped waiting");
        }
        match self.unmatched.filter(|_| matches.is_empty() && side.is_preserved(self.kind)) {
            None => Ok(()),
            Some(unmatched) if time + ahead < run.effects.state.closed(unmatched, window.grace) => {
                run.forward_pair(node, self, side, message, Datum::Null)
            }
            Some(unmatched) => run.await_match(unmatched, side, key, time, bytes),
        }
    }
}

impl Timed for StreamJoin {
    fn timer(&self, builder: &Builder<'_>) -> Option<Timer> {
        // Both sides share one clock, and one of them is enough to move it.
        let (store, idle) = (self.unmatched?, self.close_after_idle.filter(|_| self.side == Side::Left));
        Timer::new(builder.kind(store), store, store, idle)
    }

    fn release(&self, run: &mut Run<'_>, node: &Node, due: &Due, headers: &[Header<'_>]) -> Result<bool> {
        run.release_unmatched(node, self, due, headers).map(|()| true)
    }

    fn resume(&self, state: &mut State) {
        if let Some(unmatched) = self.unmatched {
            state.raise(unmatched, Register::Clock, state.get(self.of(self.side).store, Register::Clock));
        }
    }
}

impl Run<'_> {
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
    fn release_unmatched(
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
