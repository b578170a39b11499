//! The steps that keep nothing: filter, map, flatMap, and the writers of topics.

use std::borrow::Cow;

use weir_crds::pipeline::Format;
use weir_plan::expr::{Value, write_text};

use super::Run;
use crate::fault::{Fault, Result};
use crate::formula::{Formula, apply_or};
use crate::message::{Coder, Datum, Held, Message};
use crate::program::graph::{Channel, Map, Node, Write};
use crate::wire::Change;
use crate::{Header, Partition, Record, Shape};

impl Run<'_> {
    #[inline]
    pub(super) fn filter(&mut self, node: &Node, condition: &Formula, message: &Message<'_>) -> Result {
        if condition.test(message)? { self.forward(node, message) } else { Ok(()) }
    }

    /// A row that stops passing is deleted.
    pub(super) fn filter_table(&mut self, node: &Node, condition: &Formula, message: &Message<'_>) -> Result {
        let mut rows = [message.value, message.old];
        for row in &mut rows {
            if !row.is_null() && !condition.test(&message.with_value(*row))? {
                *row = Datum::Null;
            }
        }
        let [value, old] = rows;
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
        let (key, value) = (apply_or(&map.key, message.key, message, &[])?, row(message.value)?);
        let old = if map.table && node.wanted.old { row(message.old)? } else { Held::NULL };
        let mapped = Message { key: key.datum(), value: value.datum(), old: old.datum(), ..*message };
        match map.headers.as_ref().filter(|_| !(map.table && message.value.is_null())) {
            None => self.forward(node, &mapped),
            Some(formula) => {
                let built = build_headers(&formula.value(message)?)?;
                let headers: Vec<Header<'_>> =
                    built.iter().map(|(name, value)| (name.as_slice(), value.as_deref())).collect();
                self.forward(node, &Message { headers: &headers, ..mapped })
            }
        }
    }

    pub(super) fn flat_map(
        &mut self,
        node: &Node,
        items: &Formula,
        key: &Option<Formula>,
        value: &Formula,
        message: &Message<'_>,
    ) -> Result {
        let items = match items.value(message)? {
            Value::List(items) => items,
            Value::Null => return Ok(()),
            other => return Err(Fault::bad(format!("items: expected a list, found {}", other.type_of()))),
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
            None => Partition::of(key.as_deref()),
            Some((by, coder)) => Partition::of(coder.encode(by.apply(message, &[])?.datum())?.as_deref()),
        };
        self.produce(
            &channel.to,
            partition,
            Shape::OPAQUE,
            &record(message, key.as_deref(), value.as_deref()),
        )
    }

    /// A row that stays in its group is one record, so that no result shows it half moved.
    pub(super) fn regroup(
        &mut self,
        channel: &Channel,
        key: &Formula,
        value: &Option<Formula>,
        message: &Message<'_>,
    ) -> Result {
        let encode = |row: Datum<'_>| -> Result<[Option<Vec<u8>>; 2]> {
            if row.is_null() {
                return Ok([None, None]);
            }
            let message = message.with_value(row);
            let key = channel.key.encode(key.apply(&message, &[])?.datum())?.map(Cow::into_owned);
            Ok([
                key,
                channel.value.encode(apply_or(value, row, &message, &[])?.datum())?.map(Cow::into_owned),
            ])
        };
        let ([new_key, new], [old_key, old]) = (encode(message.value)?, encode(message.old)?);
        if new_key.is_none() && !message.value.is_null() {
            self.drop_keyless()?;
        }
        self.note_sent(channel, message);
        let mut send = |key: &[u8], new: Option<&[u8]>, old: Option<&[u8]>| {
            let change = Change { new, old }.to_bytes();
            self.produce(
                &channel.to,
                Partition::of(Some(key)),
                Shape::OPAQUE,
                &record(message, Some(key), Some(&change)),
            )
        };
        match (new_key.zip(new), old_key.zip(old)) {
            (Some((key, new)), Some((old_key, old))) if key == old_key => send(&key, Some(&new), Some(&old)),
            (new, old) => {
                old.map_or(Ok(()), |(key, old)| send(&key, None, Some(&old)))?;
                new.map_or(Ok(()), |(key, new)| send(&key, Some(&new), None))
            }
        }
    }

    #[inline]
    pub(super) fn write(&mut self, write: &Write, message: &Message<'_>) -> Result {
        let (key, key_format) =
            self.encode_for_sink(&write.key, message.key).map_err(|fault| fault.within("key"))?;
        let (value, value_format) =
            self.encode_for_sink(&write.value, message.value).map_err(|fault| fault.within("value"))?;
        let shape = Shape { key: key_format, value: value_format, window: write.window };
        // All windows of a key go to that key's partition.
        let partition = Partition::of(key.as_deref());
        let windowed = match (&key, message.window, write.window) {
            (Some(key), Some(window), Some(suffix)) => Some(window.key(key, suffix)),
            _ => None,
        };
        self.produce(
            &write.to,
            partition,
            shape,
            &record(message, windowed.as_deref().or(key.as_deref()), value.as_deref()),
        )
    }

    /// With no fixed format, text and bytes are written as they are, and all else as JSON. So no two kinds
    /// of binary number end up in one topic.
    #[inline]
    fn encode_for_sink<'d>(
        &self,
        coder: &Option<Coder>,
        datum: Datum<'d>,
    ) -> Result<(Option<Cow<'d, [u8]>>, Format)> {
        Ok(match (coder, datum) {
            (Some(coder), _) => (coder.encode(datum)?, coder.format()),
            (None, Datum::Encoded { bytes, coder, .. }) => (Some(bytes.into()), coder.format()),
            (None, Datum::Computed(Value::String(text))) => (Some(text.as_bytes().into()), Format::String),
            (None, Datum::Computed(Value::Bytes(bytes))) => (Some(Cow::Borrowed(&**bytes)), Format::Bytes),
            (None, _) => (self.graph.json.encode(datum)?, Format::Json),
        })
    }
}

#[inline]
fn record<'a>(message: &Message<'a>, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Record<'a> {
    Record { offset: 0, timestamp: message.timestamp, key, value, headers: message.headers }
}

type OwnedHeader = (Vec<u8>, Option<Vec<u8>>);

fn build_headers(headers: &Value) -> Result<Vec<OwnedHeader>> {
    let bytes = |value: &Value| -> Result<_> {
        let mut bytes = Vec::new();
        match value {
            Value::Null => return Ok(None),
            Value::Bytes(own) => bytes.extend_from_slice(own),
            _ => write_text(value, &mut bytes)?,
        }
        Ok(Some(bytes))
    };
    match headers {
        Value::Null => Ok(Vec::new()),
        Value::Map(map) => {
            map.iter().map(|(name, value)| Ok((name.as_bytes().to_vec(), bytes(value)?))).collect()
        }
        other => Err(Fault::bad(format!("headers: expected a map, found {}", other.type_of()))),
    }
}
