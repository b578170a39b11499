//! Reads a function's reply. One that breaks the protocol is refused whole, since `onError` would turn a
//! bug in the function into lost records.

use bytes::Bytes;
use prost::Message;
use weir_expr::{Usage, Value};

use super::answers::{Answer, Emitted};
use super::batch::CallBatch;
use super::protocol::output_override::NewKey;
use super::protocol::{Clock, Column, Failure, OutputOverride, Reply, TimerChange, Writes};
use super::spec::Function;
use super::{EVENT_TIME, WALL_CLOCK};
use crate::Cause;
use crate::message::Coder;
use crate::record::MAX_TIMESTAMP;
use crate::state::StoreSpec;

type Result<T = ()> = std::result::Result<T, Cause>;

impl CallBatch {
    /// The answers for the first events, or what is wrong with the reply.
    pub fn answers(mut self, stores: &[StoreSpec], step: &Function, reply: Bytes) -> Result<Vec<Answer>> {
        let reply = Reply::decode(reply)
            .map_err(|error| Cause::new("it is no Reply message: {}", [Cause::private(error)]))?;
        let (handled, asked) = (reply.handled as usize, self.events.len());
        if !(asked.min(1)..=asked).contains(&handled) {
            return Err(Cause::public(format_args!("handled is {handled}, in reply to {asked} events")));
        }
        let blank = |event| Answer {
            event,
            before: Default::default(),
            failure: None,
            writes: Default::default(),
            timers: Vec::new(),
            outputs: Default::default(),
        };
        let mut answers = Answers(self.events.into_iter().take(handled).map(blank).collect());
        for Failure { event, message } in &reply.failures {
            answers.of(*event, "failures")?.failure = Some(Cause::private(message));
        }
        // Writes go first. A timer or an output can fail an event without the function's knowledge, and
        // the later events of its key have then seen what it wrote.
        answers.add_writes(stores, step, reply.writes)?;
        reply.timers.iter().try_for_each(|change| answers.add_timer(step, change))?;
        answers.add_outputs(step, &reply.output_events, reply.output_values, reply.overrides)?;

        for (answer, key) in answers.0.iter_mut().zip(self.key_indexes) {
            answer.before = self.states.iter().map(|states| states[key as usize].clone()).collect();
            for (store, value) in &answer.writes {
                self.states[*store][key as usize].clone_from(value);
            }
        }
        Ok(answers.0)
    }
}

struct Answers(Vec<Answer>);

impl Answers {
    fn of(&mut self, event: u32, field: &str) -> Result<&mut Answer> {
        let handled = self.0.len();
        let answer = self.0.get_mut(event as usize);
        answer.ok_or_else(|| {
            Cause::public(format_args!("{field} names the event {event}, and {handled} were handled"))
        })
    }

    fn add_timer(&mut self, step: &Function, change: &TimerChange) -> Result {
        let (answer, time) = (self.of(change.event, "timers")?, change.time);
        let lane = match change.clock() {
            _ if step.timers.is_none() => {
                return Err("it changes a timer; give the step timers: {store: NAME}".into());
            }
            Clock::Unspecified => return Err("a timer has no clock".into()),
            Clock::EventTime => EVENT_TIME,
            Clock::Wall => WALL_CLOCK,
        };
        let repeats = answer.event.timer.is_some_and(|(own, fired)| own == lane && time <= fired);
        if !(0..MAX_TIMESTAMP).contains(&time) {
            answer.failure.get_or_insert_with(|| {
                Cause::new("the timer at {} is negative or out of range", [Cause::private(time)])
            });
        } else if repeats && !change.cancel {
            // It would fire for ever, and the task would take no more records.
            answer.failure.get_or_insert_with(|| {
                Cause::new("a timer may set only later ones, not {}", [Cause::private(time)])
            });
        }
        answer.timers.push((lane, time, !change.cancel));
        Ok(())
    }

    fn add_outputs(
        &mut self,
        step: &Function,
        events: &[u32],
        values: Option<Column>,
        overrides: Vec<OutputOverride>,
    ) -> Result {
        let values = items(values, events.len(), "output_values")?;
        let mut outputs: Vec<_> = values.into_iter().map(|value| Emitted { value, changes: None }).collect();
        for changes in overrides {
            let output = outputs.get_mut(changes.output as usize);
            let output = output.ok_or_else(|| {
                Cause::new("there is no output {} to override", [Cause::public(changes.output)])
            })?;
            output.changes = Some(Box::new(changes));
        }
        for (event, output) in events.iter().zip(outputs) {
            let answer = self.of(*event, "output_events")?;
            if answer.failure.is_some() {
                continue;
            }
            check(answer, &step.output_value, output.value.as_deref())
                .map_err(|cause| Cause::new("an output does not have the step's valueFormat: {}", [cause]))?;
            let changes = output.changes.as_deref();
            match (changes.and_then(|changes| changes.new_key.as_ref()), &step.output_key) {
                (Some(_), None) => return Err("an output has a new key; give the step a keyFormat".into()),
                (Some(NewKey::Key(key)), Some(coder)) => {
                    check(answer, coder, Some(key)).map_err(|cause| {
                        Cause::new("an output does not have the step's keyFormat: {}", [cause])
                    })?
                }
                _ => {}
            }
            let timestamp = changes.and_then(|changes| changes.timestamp);
            if let Some(time) = timestamp.filter(|time| !(0..MAX_TIMESTAMP).contains(time)) {
                answer.failure =
                    Some(Cause::new("the timestamp {} is negative or out of range", [Cause::private(time)]));
            }
            answer.outputs.push(output);
        }
        Ok(())
    }

    fn add_writes(&mut self, stores: &[StoreSpec], step: &Function, writes: Vec<Writes>) -> Result {
        if writes.len() > step.stores.len() {
            return Err(Cause::public(format_args!(
                "it writes {} stores, and the step has {}",
                writes.len(),
                step.stores.len()
            )));
        }
        for (position, Writes { events, values }) in writes.into_iter().enumerate() {
            let spec = &stores[step.stores[position]];
            for (event, value) in events.iter().zip(items(values, events.len(), "writes")?) {
                let answer = self.of(*event, "writes")?;
                if answer.failure.is_none() {
                    check(answer, &spec.value, value.as_deref()).map_err(|cause| {
                        Cause::new(
                            "a value does not have the valueFormat of the store {}: {}",
                            [Cause::public(&spec.name), cause],
                        )
                    })?;
                    answer.writes.push((position, value));
                }
            }
        }
        Ok(())
    }
}

fn items(column: Option<Column>, count: usize, field: &str) -> Result<Vec<Option<Bytes>>> {
    let Column { items, nulls } = column.unwrap_or_default();
    if items.len() != count {
        return Err(Cause::public(format_args!("{field} has {} items for {count} events", items.len())));
    }
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    for null in nulls {
        *items
            .get_mut(null as usize)
            .ok_or_else(|| Cause::public(format_args!("{field} has no item {null} to be null")))? = None;
    }
    Ok(items)
}

/// A record can lead a correct function past Weir's limits, so that fails the event alone.
fn check(answer: &mut Answer, coder: &Coder, bytes: Option<&[u8]>) -> Result {
    match coder.codec.decode_into(bytes, &Usage::Unused, &mut Value::Null) {
        Err(error) if bytes.is_some_and(|bytes| coder.codec.exceeds_limits(bytes)) => {
            answer.failure.get_or_insert_with(|| Cause::new("it gave {}", [error.into()]));
            Ok(())
        }
        checked => checked.map_err(Cause::from),
    }
}
