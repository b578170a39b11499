//! `to`: a sink.

use std::borrow::Cow;

use weir_format::Part;
use weir_plan::{WindowSuffix, op};

use super::Processor;
use crate::builder::{Builder, Built};
use crate::destination::Destination;
use crate::fault::{Result, unless_bad};
use crate::graph::{Needs, Node};
use crate::message::{Coder, Datum, Message};
use crate::run::{Run, record_of};
use crate::store::KeyBuf;
use crate::{Partition, Record, Shape};

#[derive(Debug)]
pub(crate) struct Write {
    to: Destination,
    key: Option<Coder>,
    pub value: Option<Coder>,
    window: Option<WindowSuffix>,
}

impl Processor for Write {
    type Op = op::Write;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            to: builder.destination(&op.topic)?,
            key: op.key.as_ref().map(|key| builder.coder(key, Part::Key)).transpose()?,
            value: op.value.as_ref().map(|value| builder.coder(value, Part::Value)).transpose()?,
            window: op.window,
        })
    }

    fn needs(&mut self, _: &Needs) -> Needs {
        Needs::default()
    }

    #[inline]
    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        if node.takes_rows {
            run.unmetered(|run| run.write_row(node, self, message))
        } else {
            run.write(self, message)
        }
    }
}

impl Run<'_> {
    #[inline]
    fn write(&mut self, write: &Write, message: &Message<'_>) -> Result {
        let written = self.encode_record(write, message)?;
        self.produce(&write.to, written.partition, written.shape, &written.record(message))
    }

    /// A row that the sink cannot take is withdrawn, or the sink would keep the one before it.
    #[inline]
    fn write_row(&mut self, node: &Node, write: &Write, message: &Message<'_>) -> Result {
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
        record_of(message, self.key(), self.value.as_deref())
    }
}
