//! The `function` step: plays an event's answer, or notes that it needs one.

use weir_format::Part;
use weir_plan::{Op, StoreKind, op};

use super::Processor;
use crate::builder::{Builder, Built, lacks};
use crate::fault::{Fault, Result};
use crate::function::protocol::output_override::NewKey;
use crate::function::{Answer, CallBatch, EVENT_TIME, Emitted, Function, IncomingEvent};
use crate::graph::{Needs, Node};
use crate::message::{Datum, Message, OwnedDatum};
use crate::run::Run;
use crate::state::{Register, Row, UNSET, keys};
use crate::{Cause, Header, Record};

const MAX_HOPS: u8 = 100;

impl Processor for Box<Function> {
    type Op = op::FunctionCall;

    fn new(op: &Self::Op, builder: &Builder<'_>, index: usize) -> Built<Self> {
        let store = |name: &String, kind| {
            Some(builder.store(name)?).filter(|store| builder.kind(*store) == kind).ok_or_else(|| lacks(name))
        };
        let stores = op.stores.iter().map(|name| store(name, StoreKind::KeyValue { ttl: None }));
        Ok(Box::new(Function {
            index: builder.subtopology.nodes[..index]
                .iter()
                .filter(|node| matches!(node.op, Op::Function(_)))
                .count(),
            name: op.function.clone(),
            handler: op.handler.clone(),
            timeout_ms: op.timeout_ms,
            key: builder.coder(&op.key, Part::Key)?,
            value: builder.coder(&op.value, Part::Value)?,
            output_key: op.output_key.as_ref().map(|key| builder.coder(key, Part::Key)).transpose()?,
            output_value: builder.coder(&op.output_value, Part::Value)?,
            stores: stores.collect::<Built<_>>()?,
            timers: op.timers.as_ref().map(|name| store(name, StoreKind::Timers)).transpose()?,
        }))
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        Needs { key: wanted.key.clone(), ..Needs::default() }
    }

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let graph = run.graph;
        let stored = self.stores.first().or(self.timers.as_ref()).map(|store| &graph.stores[*store].key);
        let key = stored.unwrap_or(&self.key).encode(message.key).map_err(|fault| fault.within("key"))?;
        if key.is_none() && stored.is_some() {
            return run.drop_keyless();
        }
        let value = self.value.encode(message.value).map_err(|fault| fault.within("value"))?;
        let Message { timestamp, headers, .. } = *message;
        let arrival = IncomingEvent {
            key: key.as_deref(),
            value: value.as_deref(),
            timestamp,
            headers,
            timer: None,
            hops: 0,
        };
        run.arrive(node, self, &arrival, message.key)?;
        if let Some(timers) = self.timers {
            run.advance_clock(timers, timestamp);
        }
        Ok(())
    }
}

impl Run<'_> {
    /// Fires the first timer of a lane, if it is due at `now`.
    pub fn fire_timer(&mut self, node: &Node, step: &Function, lane: u8, now: i64) -> Result {
        let (Some(store), state) = (step.timers, &mut self.effects.state) else { return Ok(()) };
        let Some(due) = state.take_first(store, lane, now)? else { return Ok(()) };
        // The wall clock must not move the stream time of the steps that follow.
        let timestamp = match state.get(store, Register::Clock) {
            _ if lane == EVENT_TIME => due.time,
            UNSET => due.row.timestamp(),
            stream_time => stream_time,
        };
        let (spec, key) = (&self.graph.stores[store], Some(due.rest()));
        let (timer, hops) = (Some((lane, due.time)), due.row.value().first().copied().unwrap_or(0));
        let arrival = IncomingEvent { key, value: None, timestamp, headers: &[], timer, hops };
        self.guard_stored(node, (&Record { timestamp, key, ..Record::default() }, spec.shape()), |run| {
            let key = spec.key.decode(key, &node.wanted.key)?;
            run.arrive(node, step, &arrival, key.datum())
                .map_err(|fault| fault.within(Cause::new("the timer at {}", [Cause::private(due.time)])))
        })
    }

    fn arrive(
        &mut self,
        node: &Node,
        step: &Function,
        arrival: &IncomingEvent<'_>,
        key: Datum<'_>,
    ) -> Result {
        let shown_key = step.key.encode(key).map_err(|fault| fault.within("key"))?;
        let calls = &self.effects.calls;
        let is_asking = calls.batch.as_ref().is_some_and(|asked| asked.function == step.index);
        if !is_asking {
            let (answers, next) = calls.answers[step.index].peek();
            if let Some(answer) = answers.get(next)
                && self.fits(step, answer, arrival)?
            {
                self.effects.calls.answers[step.index].advance();
                return self.play(node, step, answer, arrival, key);
            }
        }
        let (calls, state) = (&mut self.effects.calls, &self.effects.state);
        if !calls.is_rehearsing {
            calls.is_waiting = true;
            return Err(Box::new(Fault::Unavailable(String::new())));
        }
        let begin = || CallBatch::new(&self.graph.stores, step, state, calls.answers[step.index].cut());
        let batch = calls.batch.get_or_insert_with(begin);
        if batch.function != step.index {
            return Ok(());
        }
        batch.add(step, state, arrival, shown_key.as_deref(), calls.record)
    }

    fn fits(&self, step: &Function, answer: &Answer, arrival: &IncomingEvent<'_>) -> Result<bool> {
        if !answer.event.is(arrival) {
            return Ok(false);
        }
        for (store, seen) in step.stores.iter().zip(&answer.before) {
            let row = self.effects.state.store(*store).get(arrival.key.unwrap_or_default())?;
            if row.as_ref().map(Row::value) != seen.as_deref() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn play(
        &mut self,
        node: &Node,
        step: &Function,
        answer: &Answer,
        arrival: &IncomingEvent<'_>,
        key: Datum<'_>,
    ) -> Result {
        if let Some(failure) = &answer.failure {
            return Err(Fault::bad(Cause::new(
                "function {}: {}",
                [Cause::public(&step.name), failure.clone()],
            )));
        }
        let IncomingEvent { timestamp, headers, .. } = *arrival;
        let stored_key = arrival.key.unwrap_or_default();
        for (position, value) in &answer.writes {
            self.put(step.stores[*position], stored_key, timestamp, value.as_deref())?;
        }
        if let Some(store) = step.timers {
            for (lane, time, is_set) in &answer.timers {
                let entry = keys::queued(*lane, *time, stored_key);
                if !*is_set {
                    self.put(store, &entry, timestamp, None)?;
                    continue;
                }
                let hops = Some(self.hops(step, store, arrival, (*lane, *time))?).filter(|hops| *hops > 0);
                self.effects.state.enqueued(store, *lane, &entry);
                self.put(store, &entry, timestamp, Some(hops.as_slice()))?;
            }
        }
        let event = Message::new(key, Datum::Null, timestamp, headers);
        answer.outputs.iter().try_for_each(|output| self.emit(node, step, output, &event))
    }

    /// A timer that is due when it is set fires before the next record, so a chain of them must end. On one clock
    /// it does, since each must be later than the last.
    fn hops(
        &self,
        step: &Function,
        store: usize,
        arrival: &IncomingEvent<'_>,
        (lane, time): (u8, i64),
    ) -> Result<u8> {
        let now =
            if lane == EVENT_TIME { self.effects.state.get(store, Register::Clock) } else { self.times.now };
        match arrival.timer.filter(|_| time <= now) {
            None => Ok(0),
            Some((fired, _)) if fired == lane => Ok(arrival.hops),
            Some(_) if arrival.hops < MAX_HOPS => Ok(arrival.hops + 1),
            Some(_) => Err(Fault::bad(Cause::public(format_args!(
                "function {}: its timers on the two clocks have set each other {MAX_HOPS} times in a row, each at \
                 a time that had passed; set one of them in the future",
                step.name
            )))),
        }
    }

    fn emit(&mut self, node: &Node, step: &Function, output: &Emitted, event: &Message<'_>) -> Result {
        let value = step.output_value.decode(output.value.as_deref(), &node.wanted.value)?;
        let Some(changes) = &output.changes else {
            return self.forward(node, &event.with_value(value.datum()));
        };
        let key = match (&changes.new_key, &step.output_key) {
            (Some(NewKey::Key(key)), Some(coder)) => coder.decode(Some(key), &node.wanted.key)?,
            (Some(_), _) => OwnedDatum::NULL,
            (None, _) => OwnedDatum::Kept(event.key),
        };
        let headers: Option<Vec<Header<'_>>> = (changes.headers.as_ref())
            .map(|headers| headers.items.iter().map(|own| (&*own.name, own.value.as_deref())).collect());
        let timestamp = changes.timestamp.unwrap_or(event.timestamp);
        let headers = headers.as_deref().unwrap_or(event.headers);
        self.forward(node, &Message::new(key.datum(), value.datum(), timestamp, headers))
    }
}
