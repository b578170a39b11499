//! A table's rows on their way to their groups.
//!
//! Invariant: only what was added is subtracted. Whether a row counts depends on that row alone, so it is the same when
//! the row comes and when it goes, and nothing has to be remembered in between.

use std::borrow::Cow;

use weir_expr::Usage;
use weir_plan::op;

use super::Processor;
use crate::builder::{Builder, Built};
use crate::fault::{Result, unless_bad};
use crate::formula::{Formula, apply_or};
use crate::graph::{Channel, Needs, Node};
use crate::message::{Datum, Message};
use crate::run::Run;
use crate::wire::Change;
use crate::{Record, Shape};

/// The most that a change takes beyond its rows.
const CHANGE_EXTRA: usize = 6;

#[derive(Debug)]
pub(crate) struct Regroup {
    channel: Channel,
    key: Formula,
    value: Option<Formula>,
}

impl Processor for Regroup {
    type Op = op::Regroup;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            channel: builder.channel(&op.channel)?,
            key: builder.formula("key", &op.key, &[])?,
            value: builder.optional("value", &op.value, &[])?,
        })
    }

    fn needs(&mut self, _: &Needs) -> Needs {
        Needs { old: true, ..Needs::default() }
            .and(&self.key, &Usage::Unused)
            .and(&self.value, &Usage::Unused)
    }

    /// A row that stays in its group is one record, so that no result shows it half moved.
    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let Self { channel, key, value } = self;
        let (to, length) = (&channel.to, |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len));
        let encode = |row: Datum<'_>| -> Result<[Option<Vec<u8>>; 2]> {
            if row.is_null() {
                return Ok([None, None]);
            }
            let message = message.with_value(row);
            let key = channel.key.encode(key.apply(&message, &[])?.datum())?.map(Cow::into_owned);
            let value =
                channel.value.encode(apply_or(value, row, &message, &[])?.datum())?.map(Cow::into_owned);
            to.check_size(length(&key) + length(&value) + CHANGE_EXTRA, &[])?;
            channel.partition(&channel.key, key.as_deref()).map(drop)?;
            Ok([key, value])
        };
        let new = run.or_leave_out(node, message, encode(message.value))?;
        if new.as_ref().is_some_and(|[key, _]| key.is_none()) && !message.value.is_null() {
            run.drop_keyless()?;
        }
        let ([new_key, new], [old_key, old]) =
            (new.unwrap_or_default(), unless_bad(encode(message.old))?.unwrap_or_default());
        run.note_sent(channel, message);

        // Neither its time nor its headers may keep a row from its group, since they differ when it goes.
        let timestamp = to.nearest_time(message.timestamp, run.times.now);
        let fit_together =
            to.check_size(length(&new_key) + length(&new) + length(&old) + CHANGE_EXTRA, &[]).is_ok();
        let mut send = |key: &[u8], new: Option<&[u8]>, old: Option<&[u8]>| {
            let change = Change { new, old }.to_bytes();
            let headers =
                to.check_size(key.len() + change.len(), message.headers).map_or(&[][..], |_| message.headers);
            let record = Record { offset: 0, timestamp, key: Some(key), value: Some(&change), headers };
            let partition = channel.partition(&channel.key, Some(key))?;
            run.unmetered(|run| run.produce(to, partition, Shape::OPAQUE, &record))
        };
        match (new_key.zip(new), old_key.zip(old)) {
            (Some((key, new)), Some((old_key, old))) if key == old_key && fit_together => {
                send(&key, Some(&new), Some(&old))
            }
            (new, old) => {
                old.map_or(Ok(()), |(key, old)| send(&key, None, Some(&old)))?;
                new.map_or(Ok(()), |(key, new)| send(&key, Some(&new), None))
            }
        }
    }
}
