//! The steps that keep nothing: filter, map, flatMap, and the writers of topics.

use std::borrow::Cow;

use weir_crds::pipeline::Format;
use weir_expr::{Note, Value};
use weir_format::Part;

use super::Run;
use crate::fault::{Fault, Result, unless_bad};
use crate::formula::{Formula, apply_or};
use crate::headers::{self, borrowed};
use crate::message::{Coder, Datum, Held, Message};
use crate::program::graph::{Channel, Map, Node, Write};
use crate::state::KeyBuf;
use crate::{Cause, Partition, Record, Shape};

impl Run<'_> {
    #[inline]
    pub(super) fn filter(&mut self, node: &Node, condition: &Formula, message: &Message<'_>) -> Result {
        if condition.test(message)? { self.forward(node, message) } else { Ok(()) }
    }

    /// A row that stops passing is deleted.
    pub(super) fn filter_table(&mut self, node: &Node, condition: &Formula, message: &Message<'_>) -> Result {
        let passes =
            |row: Datum<'_>| if row.is_null() { Ok(false) } else { condition.test(&message.with_value(row)) };
        let kept = |row, passes| if passes == Some(true) { row } else { Datum::Null };
        let value = kept(message.value, self.or_leave_out(node, message, passes(message.value))?);
        let old = kept(message.old, unless_bad(passes(message.old))?);
        if value.is_null() && old.is_null() {
            Ok(())
        } else {
            self.forward(node, &Message { value, old, ..*message })
        }
    }

    pub(super) fn map(&mut self, node: &Node, map: &Map, message: &Message<'_>) -> Result {
        if map.table && message.value.is_null() && !node.wanted.old {
            return self.forward(node, message);
        }
        let row = |row| match row {
            Datum::Null if map.table => Ok(Held::NULL),
            row => apply_or(&map.value, row, &message.with_value(row), &[]),
        };
        let (key, value) = (apply_or(&map.key, message.key, message, &[])?, row(message.value));
        let value = if map.table { self.or_leave_out(node, message, value)? } else { Some(value?) };
        let headers =
            map.headers.as_ref().filter(|_| !map.table || (value.is_some() && !message.value.is_null()));
        let old = if map.table && node.wanted.old { unless_bad(row(message.old))? } else { None };
        let (value, old) = (value.unwrap_or(Held::NULL), old.unwrap_or(Held::NULL));
        let mapped = Message { key: key.datum(), value: value.datum(), old: old.datum(), ..*message };
        let Some(formula) = headers else { return self.forward(node, &mapped) };
        let built = formula.value(message).and_then(|built| headers::from_value(&built, message.headers));
        // Headers are no part of a row, so it goes on without them.
        let built =
            if map.table { self.or_leave_out(node, message, built)?.unwrap_or_default() } else { built? };
        self.forward(node, &Message { headers: &borrowed(&built), ..mapped })
    }

    pub(super) fn flat_map(
        &mut self,
        node: &Node,
        items: &Formula,
        key: &Option<Formula>,
        value: &Formula,
        message: &Message<'_>,
    ) -> Result {
        let items = items.value(message)?;
        let items = match items.plain() {
            Value::List(items) => items,
            Value::Null => return Ok(()),
            other => {
                return Err(Fault::bad(Cause::public(format_args!(
                    "items: expected a list, found {}",
                    other.type_of()
                ))));
            }
        };
        for item in items.iter() {
            self.spend_step()?;
            let item = [Datum::computed(item)];
            let (key, value) = (apply_or(key, message.key, message, &item)?, value.apply(message, &item)?);
            self.forward(node, &Message { key: key.datum(), value: value.datum(), ..*message })?;
        }
        Ok(())
    }

    pub(super) fn repartition(
        &mut self,
        channel: &Channel,
        by: &Option<(Formula, Coder)>,
        keep_null_keys: bool,
        message: &Message<'_>,
    ) -> Result {
        let key = channel.key.encode(message.key).map_err(|fault| fault.within("key"))?;
        if key.is_none() && !keep_null_keys {
            return self.drop_keyless();
        }
        self.note_sent(channel, message);
        let value = channel.value.encode(message.value).map_err(|fault| fault.within("value"))?;
        let partition = match by {
            None => channel.partition(&channel.key, key.as_deref())?,
            Some((by, coder)) => {
                channel.partition(coder, coder.encode(by.apply(message, &[])?.datum())?.as_deref())?
            }
        };
        self.produce(
            &channel.to,
            partition,
            Shape::OPAQUE,
            &record(message, key.as_deref(), value.as_deref()),
        )
    }

    #[inline]
    pub(super) fn write(&mut self, write: &Write, message: &Message<'_>) -> Result {
        let written = self.encode_record(write, message)?;
        self.produce(&write.to, written.partition, written.shape, &written.record(message))
    }

    /// A row that the sink cannot take is withdrawn, or the sink would keep the one before it.
    #[inline]
    pub(super) fn write_row(&mut self, node: &Node, write: &Write, message: &Message<'_>) -> Result {
        let written = self
            .encode_record(write, message)
            .and_then(|written| write.to.check_size(written.payload(), message.headers).map(|_| written));
        match self.or_leave_out(node, message, written)? {
            Some(written) => {
                self.produce(&write.to, written.partition, written.shape, &written.record(message))
            }
            None => unless_bad(self.write(write, &Message { value: Datum::Null, headers: &[], ..*message }))
                .map(drop),
        }
    }

    #[inline]
    fn encode_record<'d>(&self, write: &Write, message: &Message<'d>) -> Result<Written<'d>> {
        let (key, key_format) =
            self.encode_for_sink(&write.key, Part::Key, message.key).map_err(|fault| fault.within("key"))?;
        let (value, value_format) = self
            .encode_for_sink(&write.value, Part::Value, message.value)
            .map_err(|fault| fault.within("value"))?;
        let shape = Shape { key: key_format, value: value_format, window: write.window };
        // All windows of a key go to that key's partition.
        let partition = Partition::of(key.as_deref());
        let windowed = match (&key, message.window, write.window) {
            (Some(key), Some(window), Some(suffix)) => Some(window.key(key, suffix)),
            _ => None,
        };
        Ok(Written { key, windowed, value, partition, shape })
    }

    /// With no fixed format, text and bytes are written as they are, and all else as JSON. So no two kinds
    /// of binary number end up in one topic.
    #[inline]
    pub(super) fn encode_for_sink<'d>(
        &self,
        coder: &Option<Coder>,
        part: Part,
        datum: Datum<'d>,
    ) -> Result<(Option<Cow<'d, [u8]>>, Format)> {
        Ok(match (coder, datum) {
            (Some(coder), _) => (coder.encode(datum)?, coder.format()),
            (None, Datum::Encoded { bytes, coder, .. }) => (Some(coder.for_others(bytes)), coder.format()),
            (None, _) => match datum.value().plain() {
                Value::String(text) => (Some(text.as_bytes().into()), Format::String),
                Value::Bytes(bytes) => (Some(Cow::Borrowed(&**bytes)), Format::Bytes),
                // It is text in JSON, and so it is text alone.
                Value::Decimal(number) if datum.value().notes().any(|note| matches!(note, Note::Quoted)) => {
                    (Some(number.to_string().into_bytes().into()), Format::String)
                }
                _ => (self.graph.json[part as usize].encode(datum)?, Format::Json),
            },
        })
    }
}

/// A record for a sink.
struct Written<'a> {
    key: Option<Cow<'a, [u8]>>,
    /// In the key's place.
    windowed: Option<KeyBuf>,
    value: Option<Cow<'a, [u8]>>,
    partition: Partition,
    shape: Shape,
}

impl Written<'_> {
    #[inline]
    fn key(&self) -> Option<&[u8]> {
        self.windowed.as_deref().or(self.key.as_deref())
    }

    #[inline]
    fn payload(&self) -> usize {
        self.key().map_or(0, <[u8]>::len) + self.value.as_deref().map_or(0, <[u8]>::len)
    }

    #[inline]
    fn record<'a>(&'a self, message: &Message<'a>) -> Record<'a> {
        record(message, self.key(), self.value.as_deref())
    }
}

#[inline]
pub(super) fn record<'a>(
    message: &Message<'a>,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
) -> Record<'a> {
    Record { offset: 0, timestamp: message.timestamp, key, value, headers: message.headers }
}
