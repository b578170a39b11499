//! What a step writes to a topic or to a store, within the limits of both.

use std::borrow::Cow;

use weir_crds::pipeline::Format;
use weir_expr::{Note, Value};
use weir_format::Part;

use super::{CHANGELOG_EXTRA, MAX_BYTES_PER_RECORD, Run};
use crate::destination::Destination;
use crate::fault::{Fault, Result};
use crate::message::{Coder, Datum, Message};
use crate::outputs::Envelope;
use crate::state::Row;
use crate::{Cause, Header, Partition, Record, Shape};

impl Run<'_> {
    /// A record that a broker would refuse must fail here, where it can still be taken back. In the
    /// transaction it would fail every other record with it, again and again.
    #[inline]
    fn admit(&mut self, to: &Destination, timestamp: i64, payload: usize, headers: &[Header<'_>]) -> Result {
        if timestamp.saturating_sub(self.times.now) > to.max_ahead {
            return Err(Fault::bad(Cause::new(
                "the timestamp {} is too far ahead of the clock for {}; raise its message.timestamp.after.max.ms",
                [Cause::private(timestamp), Cause::public(&to.topic)],
            )));
        }
        if self.times.now.saturating_sub(timestamp) > to.max_behind {
            return Err(Fault::bad(Cause::new(
                "the timestamp {} is too far behind the clock for {}; raise its message.timestamp.before.max.ms",
                [Cause::private(timestamp), Cause::public(&to.topic)],
            )));
        }
        self.fan_out.bytes += to.check_size(payload, headers)?;
        if self.fan_out.bytes > MAX_BYTES_PER_RECORD {
            return Err(Fault::bad(Cause::public(format_args!(
                "one record fans out into more than {} MiB",
                MAX_BYTES_PER_RECORD >> 20
            ))));
        }
        Ok(())
    }

    #[inline]
    pub fn produce(
        &mut self,
        to: &Destination,
        partition: Partition,
        shape: Shape,
        record: &Record<'_>,
    ) -> Result {
        let Record { timestamp, key, value, headers, .. } = *record;
        if key.is_none() && to.needs_key {
            return Err(Fault::bad(Cause::public(format_args!(
                "the key is null, and {} is compacted, so it needs one",
                to.topic
            ))));
        }
        self.admit(to, timestamp, key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len), headers)?;
        self.effects.outputs.push(
            Envelope { destination: to.index, partition, timestamp, shape },
            key,
            value,
            headers,
        );
        Ok(())
    }

    /// Writes an entry of a store, or deletes it.
    #[inline]
    pub fn put(&mut self, store: usize, key: &[u8], timestamp: i64, value: Option<&[u8]>) -> Result {
        let graph = self.graph;
        if let Some(changelog) = &graph.stores[store].changelog {
            self.admit(
                changelog,
                timestamp,
                key.len() + value.map_or(0, <[u8]>::len) + CHANGELOG_EXTRA,
                &[],
            )?;
        }
        self.effects.state.write(store, key, value.map(|value| Row::new(timestamp, value)));
        Ok(())
    }

    /// With no fixed format, text and bytes are written as they are, and all else as JSON. So no two kinds
    /// of binary number end up in one topic.
    #[inline]
    pub fn encode_for_sink<'d>(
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

#[inline]
pub(crate) fn record_of<'a>(
    message: &Message<'a>,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
) -> Record<'a> {
    Record { offset: 0, timestamp: message.timestamp, key, value, headers: message.headers }
}
