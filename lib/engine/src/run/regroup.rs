//! A table's rows on their way to their groups, and the aggregate there.
//!
//! Invariant: only what was added is subtracted. Whether a row counts depends on that row alone, so it is the same when
//! the row comes and when it goes, and nothing has to be remembered in between.

use std::borrow::Cow;

use super::Run;
use super::aggregate::{Turn, result_time};
use super::emit::Update;
use crate::fault::{Result, unless_bad};
use crate::formula::{Formula, apply_or};
use crate::message::{Datum, Message};
use crate::program::graph::{Channel, Node};
use crate::state::{Row, keys};
use crate::wire::Change;
use crate::{Record, Shape};

/// The most that a change takes beyond its rows.
const CHANGE_EXTRA: usize = 6;

impl Run<'_> {
    /// A row that stays in its group is one record, so that no result shows it half moved.
    pub(super) fn regroup(
        &mut self,
        node: &Node,
        channel: &Channel,
        (key, value): (&Formula, &Option<Formula>),
        message: &Message<'_>,
    ) -> Result {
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
        let new = self.or_leave_out(node, message, encode(message.value))?;
        if new.as_ref().is_some_and(|[key, _]| key.is_none()) && !message.value.is_null() {
            self.drop_keyless()?;
        }
        let ([new_key, new], [old_key, old]) =
            (new.unwrap_or_default(), unless_bad(encode(message.old))?.unwrap_or_default());
        self.note_sent(channel, message);

        // Neither its time nor its headers may keep a row from its group, since they differ when it goes.
        let timestamp = to.nearest_time(message.timestamp, self.horizon.now);
        let fit_together =
            to.check_size(length(&new_key) + length(&new) + length(&old) + CHANGE_EXTRA, &[]).is_ok();
        let mut send = |key: &[u8], new: Option<&[u8]>, old: Option<&[u8]>| {
            let change = Change { new, old }.to_bytes();
            let headers =
                to.check_size(key.len() + change.len(), message.headers).map_or(&[][..], |_| message.headers);
            let record = Record { offset: 0, timestamp, key: Some(key), value: Some(&change), headers };
            let partition = channel.partition(&channel.key, Some(key))?;
            self.unmetered(|run| run.produce(to, partition, Shape::OPAQUE, &record))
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

    pub(super) fn aggregate_change(&mut self, turn: &Turn<'_>) -> Result {
        let Turn { node, step, results, message, key } = *turn;
        let old_row = message.with_value(message.old);
        let was_added =
            !message.old.is_null() && unless_bad(step.fold.try_alone(results, &old_row))?.is_some();
        let is_added = !message.value.is_null()
            && match step.fold.try_alone(results, message) {
                Ok(()) => true,
                Err(fault) => self.leave_out(node, message, fault).map(|()| false)?,
            };
        if !was_added && !is_added {
            return Ok(());
        }
        let swap = step.swapped_by.filter(|scan| self.effects.cursor.is_ahead(*scan, key));
        let entry = keys::concat(&[swap.map_or(&[], |_| &self.graph.orders.staged), key]);
        let before = self.effects.state.store(step.store).get(&entry)?;
        let (old, timestamp) = (before.as_ref().map(Row::value), result_time(before.as_ref(), message));

        // To pass over a failure from here on would leave the total wrong for good.
        let update = |run: &mut Self| {
            let rest = old
                .filter(|_| was_added)
                .map(|acc| step.fold.subtract(results, acc, &old_row))
                .transpose()?;
            let acc = rest.as_ref().map_or(old, |rest| rest.as_deref());
            let new = if is_added { step.fold.add(results, acc, message)? } else { rest.flatten() };
            run.put(step.store, &entry, timestamp, new.as_deref()).map(|()| new)
        };
        let new = update(self).map_err(|fault| turn.blame_result(fault))?;
        match swap {
            None => self.publish(turn, &Update { window: None, new: new.as_deref(), old, timestamp }),
            Some(scan) => {
                self.effects.cursor.note(scan, key);
                Ok(())
            }
        }
    }
}
