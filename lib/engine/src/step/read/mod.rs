//! From a record's bytes to the first message of each pipeline that reads it.

mod event_time;

use weir_crds::pipeline::TimeUnit;
use weir_expr::{Usage, Value};
use weir_format::FormatError;
use weir_plan::op;

use super::Processor;
use crate::builder::{Builder, Built};
use crate::fault::{Fault, Result, unless_bad};
use crate::formula::Formula;
use crate::graph::{Decoder, Graph, Input, Needs, Node};
use crate::message::{Datum, Message};
use crate::run::Run;
use crate::wire::Change;
use crate::{Header, Record, Shape, Step};
use event_time::{EventTime, event_time};

#[derive(Debug)]
pub(crate) struct Read {
    timestamp: Option<Formula>,
    /// For messages.
    timestamp_text: String,
    unit: Option<TimeUnit>,
    max_ahead: Option<i64>,
    /// Among those of the graph's clocks, if one follows it.
    source: Option<usize>,
}

impl Processor for Read {
    type Op = op::Read;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            timestamp: builder.optional("timestamp", &op.timestamp, &[])?,
            timestamp_text: op.timestamp.as_deref().map(weir_format::printable).unwrap_or_default(),
            unit: op.timestamp_unit,
            max_ahead: op.max_ahead,
            source: builder.clocks.sources.iter().position(|source| source.rule == op.time_source()),
        })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        wanted.clone().and(&self.timestamp, &Usage::Whole)
    }

    #[inline]
    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        run.forward(node, message)
    }
}

/// Kept from record to record, so that a decoder can use its allocations again.
#[derive(Default)]
pub(crate) struct Decoded {
    key: Value,
    value: Value,
    old: Value,
}

/// A record whose headers had a schema's id, with that id in front of its data, where stores and sinks need it.
struct Framed<'a> {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<Header<'a>>,
}

fn undecodable(part: &'static str) -> impl Fn(FormatError) -> Box<Fault> {
    move |error| Box::<Fault>::from(error).within(part)
}

impl<'a> Framed<'a> {
    #[inline]
    fn of(decoder: &Decoder, record: &Record<'a>) -> Result<Option<Box<Self>>> {
        let (keys, values) = (&decoder.key.codec, &decoder.value.codec);
        let has_id = |(name, _): &Header<'_>| keys.reads_id_from(name) || values.reads_id_from(name);
        if decoder.is_internal || !record.headers.iter().any(has_id) {
            return Ok(None);
        }
        Ok(Some(Box::new(Self {
            key: keys.framed(record.key, record.headers).map_err(undecodable("key"))?,
            value: values.framed(record.value, record.headers).map_err(undecodable("value"))?,
            headers: record.headers.iter().filter(|header| !has_id(header)).copied().collect(),
        })))
    }
}

impl Decoded {
    #[inline]
    fn fill_framed<'a>(
        &'a mut self,
        decoder: &'a Decoder,
        record: &Record<'a>,
        framed: &'a Result<Option<Box<Framed<'a>>>>,
    ) -> Result<Message<'a>> {
        let Some(framed) = framed.as_ref().map_err(Clone::clone)? else { return self.fill(decoder, record) };
        let (key, value) = (framed.key.as_deref().or(record.key), framed.value.as_deref().or(record.value));
        self.fill(decoder, &Record { key, value, headers: &framed.headers, ..*record })
    }

    #[inline]
    fn fill<'a>(&'a mut self, decoder: &'a Decoder, record: &Record<'a>) -> Result<Message<'a>> {
        let Decoder { key: keys, value: values, needs, .. } = decoder;
        let Change { new, old } = match decoder.changes {
            false => Change { new: record.value, old: None },
            true => record
                .value
                .and_then(Change::parse)
                .ok_or_else(|| Fault::bad("this is not a table's update"))?,
        };
        keys.codec.decode_into(record.key, &needs.key, &mut self.key).map_err(undecodable("key"))?;
        values.codec.decode_into(new, &needs.value, &mut self.value).map_err(undecodable("value"))?;
        if old.is_some() {
            values.codec.decode_into(old, &needs.value, &mut self.old).map_err(undecodable("value"))?;
        }
        let (key, value) =
            (Datum::encoded(record.key, keys, &self.key), Datum::encoded(new, values, &self.value));
        let old = Datum::encoded(old, values, &self.old);
        Ok(Message { old, ..Message::new(key, value, record.timestamp, record.headers) })
    }
}

impl Run<'_> {
    /// Returns the largest timestamp that a pipeline accepted as the record's own, unless it is in the future.
    #[inline]
    pub fn read(&mut self, input: &Input, decoded: &mut Decoded) -> Result<Option<i64>> {
        let (graph, record, now) = (self.graph, self.subject.0, self.times.now);
        let (mut latest, mut is_ahead) = (None, false);
        for decoder in &input.decoders {
            self.subject.1 = Shape { key: decoder.key.format(), value: decoder.value.format(), window: None };
            let framed = Framed::of(decoder, record);
            let message = decoded.fill_framed(decoder, record, &framed);
            for (node, read) in readers(graph, decoder) {
                if self.is_replaying && !node.takes_replay {
                    continue;
                }
                self.guard(node, |run| {
                    let message = message.as_ref().map_err(Clone::clone)?;
                    let EventTime { time, is_own } = event_time(read, message, now)?;
                    if let Some(source) = read.source.filter(|_| is_own) {
                        run.note_read(&graph.clocks.sources[source], time);
                        is_ahead |= time > now;
                    }
                    run.forward(node, &Message { timestamp: time, ..*message })?;
                    latest = latest.max(Some(time).filter(|_| is_own && time <= now));
                    Ok(())
                })?;
            }
            if decoder.changes && message.is_err() {
                self.read_either_row(decoder, decoded)?;
            }
        }
        self.effects.stats.processed += 1;
        self.effects.stats.ahead += u64::from(is_ahead);
        Ok(latest)
    }

    /// A row that cannot be decoded counts neither when it comes nor when it goes, but the other one of its change does.
    #[cold]
    fn read_either_row(&mut self, decoder: &Decoder, decoded: &mut Decoded) -> Result {
        let record = self.subject.0;
        let Some(Change { new: new @ Some(_), old: old @ Some(_) }) = record.value.and_then(Change::parse)
        else {
            return Ok(());
        };
        for half in [Change { new: None, old }.to_bytes(), Change { new, old: None }.to_bytes()] {
            let Some(message) = unless_bad(decoded.fill(decoder, &Record { value: Some(&half), ..*record }))?
            else {
                continue;
            };
            readers(self.graph, decoder)
                .try_for_each(|(node, _)| self.guard(node, |run| run.forward(node, &message)))?;
        }
        Ok(())
    }
}

/// The time by which a record takes its turn among the inputs, and whether that shows how far its partition has
/// come. One that has none goes first, to fail.
pub(crate) fn ordering_time(
    graph: &Graph,
    input: &Input,
    record: &Record<'_>,
    now: i64,
) -> Result<(i64, bool)> {
    let first = input.decoders.iter().find_map(|decoder| Some((decoder, readers(graph, decoder).next()?.1)));
    let Some((decoder, read)) = first else { return Ok((record.timestamp, false)) };
    let time = match read.timestamp {
        None => event_time(read, &Message::new(Datum::Null, Datum::Null, record.timestamp, &[]), now),
        Some(_) => {
            let framed = Framed::of(decoder, record);
            Decoded::default()
                .fill_framed(decoder, record, &framed)
                .and_then(|message| event_time(read, &message, now))
        }
    };
    match time {
        Ok(EventTime { time, is_own }) => Ok((time, is_own && time <= now)),
        Err(fault) if matches!(*fault, Fault::Bad { .. }) => Ok((i64::MIN, true)),
        Err(fault) => Err(fault),
    }
}

#[inline]
fn readers<'a>(graph: &'a Graph, decoder: &'a Decoder) -> impl Iterator<Item = (&'a Node, &'a Read)> {
    let nodes = decoder.readers.iter().map(|index| &graph.nodes[*index]);
    nodes.filter_map(|node| if let Step::Read(read) = &node.step { Some((node, read)) } else { None })
}
