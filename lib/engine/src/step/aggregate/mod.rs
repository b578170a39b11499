//! Aggregates by key, and by tumbling or hopping window.

mod emit;
mod fold;
mod regrouped;
mod sessions;
mod sliding;

use weir_expr::Usage;
use weir_plan::{Emission, StoreKind, WindowKind, Windows, op};

use super::{Processor, Timed};
use crate::builder::{Builder, Built};
use crate::fault::{Fault, Result, unless_bad};
use crate::graph::{Needs, Node};
use crate::message::{Coder, Message, Window};
use crate::run::{OnExpiry, Run, Update};
use crate::state::{Due, Row, Timer, keys};
use crate::{Cause, Header};
use fold::{Fold, Folded};

const WINDOWS_CLOSED: &str = "its windows have closed";

#[derive(Debug)]
pub(crate) struct Aggregate {
    pub store: usize,
    pub windows: Option<Windows>,
    /// Its input is a table's old and new rows.
    pub regrouped: bool,
    /// Among the scans.
    pub swapped_by: Option<usize>,
    fold: Fold,
    emit: Emit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Emit {
    Every,
    Latest,
    Final { store: usize, close_after_idle: Option<i64> },
}

impl Processor for Aggregate {
    type Op = op::Aggregate;

    fn new(op: &Self::Op, builder: &Builder<'_>, index: usize) -> Built<Self> {
        let (store, fold) = (builder.store(&op.store)?, Fold::new(&op.fold, builder)?);
        let emit = match &op.emit {
            Emission::Every => Emit::Every,
            Emission::Latest => Emit::Latest,
            Emission::Final { store, close_after_idle } => {
                Emit::Final { store: builder.store(store)?, close_after_idle: *close_after_idle }
            }
        };
        let windows =
            if let StoreKind::Windowed(windows) = builder.kind(store) { Some(windows) } else { None };
        Ok(Self { store, windows, regrouped: builder.gets_changes(index), swapped_by: None, fold, emit })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        let needs = Needs { key: wanted.key.clone(), value: Usage::Unused, old: self.regrouped };
        let (Fold::Formulas(fold), bytes) = (&self.fold, &Usage::Unused) else { return needs };
        needs
            .and(&fold.initial, &Usage::Whole)
            .and(&fold.add, bytes)
            .and(&fold.subtract, bytes)
            .and(&fold.merge, bytes)
    }

    #[inline]
    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let spec = &run.graph.stores[self.store];
        let Some(key) = spec.key.encode(message.key)? else { return run.drop_keyless() };
        let input = AggregateInput { node, step: self, results: &spec.value, message, key: &key };
        let is_null = message.value.is_null();
        // As in Kafka Streams, a null value counts in some kinds of window, and nowhere else.
        match self.windows {
            None if self.regrouped => run.aggregate_change(&input)?,
            None if is_null => return run.drop_record(),
            None => run.aggregate_key(&input)?,
            Some(Windows { kind: WindowKind::Hopping { size, advance }, grace, .. }) => {
                run.hop(&input, size, advance, grace)?
            }
            Some(Windows { kind: WindowKind::Sliding { .. }, .. }) if is_null => return run.drop_record(),
            Some(Windows { kind: WindowKind::Sliding { size }, grace, .. }) => {
                run.slide(&input, size, grace)?
            }
            Some(Windows { kind: WindowKind::Session { gap }, grace, .. }) => {
                run.join_session(&input, gap, grace)?
            }
        }
        run.release_due(node, &[])
    }
}

impl Timed for Aggregate {
    fn timer(&self, builder: &Builder<'_>) -> Option<Timer> {
        let (queue, idle) = match self.emit {
            Emit::Final { store, close_after_idle } => (store, close_after_idle),
            Emit::Every | Emit::Latest => (self.store, None),
        };
        Timer::new(builder.kind(queue), queue, self.store, idle)
    }

    fn release(&self, run: &mut Run<'_>, node: &Node, due: &Due, _: &[Header<'_>]) -> Result<bool> {
        match self.emit {
            Emit::Final { .. } => run.release_result(node, self, due.rest(), due.row.value()).map(|()| true),
            Emit::Every | Emit::Latest => run.expire_due(self.store, due, self.on_expiry(node)),
        }
    }
}

impl Aggregate {
    fn on_expiry(&self, node: &Node) -> impl OnExpiry {
        move |run: &mut Run<'_>, key: &[u8], update: &Update<'_>| run.publish_stored(node, self, key, update)
    }
}

/// A record at an aggregate.
struct AggregateInput<'a> {
    pub node: &'a Node,
    pub step: &'a Aggregate,
    pub results: &'a Coder,
    pub message: &'a Message<'a>,
    pub key: &'a [u8],
}

impl AggregateInput<'_> {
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
    fn aggregate_key(&mut self, input: &AggregateInput<'_>) -> Result {
        let AggregateInput { node, step, message, key, .. } = *input;
        // An earlier record would have kept the row alive, and the result would differ.
        let before = self.live_row(step.store, key, (message.timestamp, true), step.on_expiry(node))?;
        let old = before.as_ref().map(Row::value);
        let new = input.add(old)?;
        let timestamp = result_time(before.as_ref(), message);
        self.put_row(step.store, key, before.as_ref(), timestamp, new.as_deref())?;
        self.publish(input, &Update { window: None, new: new.as_deref(), old, timestamp })
    }

    fn hop(&mut self, input: &AggregateInput<'_>, size: i64, advance: i64, grace: i64) -> Result {
        let (store, time) = (input.step.store, input.message.timestamp);
        self.advance_clock(store, time);
        let closed_until = self.effects.state.closed(store, grace);
        // The first window that ends after both the record and the time up to which windows have closed.
        let mut start = (time.max(closed_until) - size + advance).max(0) / advance * advance;
        if start > time {
            return self.late(input.node, WINDOWS_CLOSED);
        }
        while start <= time {
            let key = keys::by_start(start, input.key);
            let before = self.effects.state.store(store).get(&key)?;
            let old = before.as_ref().map(Row::value);
            let new = input.add(old)?;
            let timestamp = result_time(before.as_ref(), input.message);
            self.put(store, &key, timestamp, new.as_deref())?;
            let window = Some(Window { start, end: start + size });
            self.publish(input, &Update { window, new: new.as_deref(), old, timestamp })?;
            start += advance;
        }
        Ok(())
    }
}

/// A result is as recent as the latest record in it.
#[inline]
fn result_time(before: Option<&Row>, message: &Message<'_>) -> i64 {
    before.map_or(message.timestamp, |row| row.timestamp().max(message.timestamp))
}
