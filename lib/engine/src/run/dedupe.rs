//! Drops a record that repeats one which was let through at about the same time.
//!
//! An identity's row has the time of the latest that was let through. Behind a repartition a much later record can
//! come before the repeat of an earlier one, so the earlier times are kept as well, each in a row of its own.

use std::borrow::Cow;

use super::Run;
use crate::fault::Result;
use crate::message::{Datum, Held, Message};
use crate::program::graph::{Dedupe, Node};
use crate::state::{Row, keys};

impl Run<'_> {
    pub(super) fn dedupe(&mut self, node: &Node, step: &Dedupe, message: &Message<'_>) -> Result {
        let spec = &self.graph.stores[step.store];
        let by = step.by.as_ref().map_or(Ok(Held::Kept(message.key)), |(by, _)| by.apply(message, &[]))?;
        let coder = step.by.as_ref().map_or(&spec.key, |(_, coder)| coder);
        let Some(identity) = coder.encode(by.datum())? else { return self.forward(node, message) };
        let identity =
            if step.by_value { coder.codec.identity(&identity)? } else { Cow::Borrowed(&*identity) };
        let identity = match message.key {
            _ if !step.per_key || step.by.is_none() => keys::concat(&[&identity]),
            Datum::Encoded { bytes: key, .. } => {
                keys::concat(&[&(key.len() as u32).to_be_bytes(), key, &identity])
            }
            // Records with no key are spread over the tasks, so they cannot be compared.
            Datum::Null | Datum::Computed(_) => return self.forward(node, message),
        };
        if self.remember_if_new(step.store, &identity, message.timestamp)? {
            self.forward(node, message)?;
        }
        self.release_due(node, &[])
    }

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
