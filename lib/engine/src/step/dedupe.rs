//! Drops a record that repeats one which was let through at about the same time.
//!
//! An identity's row has the time of the latest that was let through. Behind a repartition a much later record can
//! come before the repeat of an earlier one, so the earlier times are kept as well, each in a row of its own.

use std::borrow::Cow;

use weir_expr::Usage;
use weir_plan::op;

use super::{Processor, Timed};
use crate::Header;
use crate::builder::{Builder, Built};
use crate::fault::Result;
use crate::formula::Formula;
use crate::graph::{Needs, Node};
use crate::message::{Coder, Datum, Message, OwnedDatum};
use crate::run::{Run, Update};
use crate::state::{Due, Row, Timer, keys};

#[derive(Debug)]
pub(crate) struct Dedupe {
    store: usize,
    by: Option<(Formula, Coder)>,
    /// Set if the key is part of a record's identity, beside `by`.
    per_key: bool,
    by_value: bool,
}

impl Processor for Dedupe {
    type Op = op::Dedupe;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            store: builder.store(&op.store)?,
            by: builder.identity(&op.by)?,
            per_key: op.per_key,
            by_value: op.by_value,
        })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        wanted.clone().and(self.by.as_ref().map(|(by, _)| by), &Usage::Unused)
    }

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let spec = &run.graph.stores[self.store];
        let by =
            self.by.as_ref().map_or(Ok(OwnedDatum::Kept(message.key)), |(by, _)| by.apply(message, &[]))?;
        let coder = self.by.as_ref().map_or(&spec.key, |(_, coder)| coder);
        let Some(identity) = coder.encode(by.datum())? else { return run.forward(node, message) };
        let identity =
            if self.by_value { coder.codec.identity(&identity)? } else { Cow::Borrowed(&*identity) };
        let identity = match message.key {
            _ if !self.per_key || self.by.is_none() => keys::concat(&[&identity]),
            Datum::Encoded { bytes: key, .. } => {
                keys::concat(&[&(key.len() as u32).to_be_bytes(), key, &identity])
            }
            // Records with no key are spread over the tasks, so they cannot be compared.
            Datum::Null | Datum::Computed(_) => return run.forward(node, message),
        };
        if run.remember_if_new(self.store, &identity, message.timestamp)? {
            run.forward(node, message)?;
        }
        run.release_due(node, &[])
    }
}

impl Timed for Dedupe {
    fn timer(&self, builder: &Builder<'_>) -> Option<Timer> {
        Timer::new(builder.kind(self.store), self.store, self.store, None)
    }

    fn release(&self, run: &mut Run<'_>, _: &Node, due: &Due, _: &[Header<'_>]) -> Result<bool> {
        run.expire_due(self.store, due, |_: &mut Run<'_>, _: &[u8], _: &Update<'_>| Ok(()))
    }
}

impl Run<'_> {
    fn remember_if_new(&mut self, store: usize, identity: &[u8], time: i64) -> Result<bool> {
        let ttl = self.graph.stores[store].codec.ttl().unwrap_or(1);
        let clock = self.advance_clock(store, time);
        let is_live = |seen: i64| seen + ttl > clock;
        let repeats = |row: &Row| is_live(row.timestamp()) && (time - row.timestamp()).abs() < ttl;

        let latest = self.effects.state.store(store).row(identity)?;
        let earlier = match latest.as_ref().filter(|row| is_live(row.timestamp())) {
            Some(row) if repeats(row) => return Ok(false),
            Some(row) if time < row.timestamp() => {
                for period in time / ttl - 1..=time / ttl + 1 {
                    if self
                        .effects
                        .state
                        .store(store)
                        .row(&keys::earlier(identity, period))?
                        .is_some_and(|row| repeats(&row))
                    {
                        return Ok(false);
                    }
                }
                time
            }
            _ => {
                self.put_row(store, identity, latest.as_ref(), time, Some(&[]))?;
                let Some(replaced) = latest else { return Ok(true) };
                replaced.timestamp()
            }
        };
        if is_live(earlier) {
            self.put_row(store, &keys::earlier(identity, earlier / ttl), None, earlier, Some(&[]))?;
        }
        Ok(true)
    }
}
