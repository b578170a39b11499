//! Gathers the events of one call.

use bytes::Bytes;
use hashbrown::HashMap;
use prost::Message;
use weir_crds::pipeline::Format;

use super::answers::Event;
use super::protocol::{Batch, Clock, Column, EventHeaders, Headers};
use super::spec::Function;
use super::{EVENT_TIME, IncomingEvent, protocol};
use crate::fault::Result;
use crate::state::{Register, Row, State, StoreSpec};

/// With one more event, a batch stays below the 4 MiB that a gRPC server takes by default.
const MAX_BATCH_BYTES: usize = 1 << 20;

pub(crate) struct CallBatch {
    /// Among the graph's functions.
    pub function: usize,
    /// No more may be added.
    pub is_full: bool,
    pub(super) events: Vec<Event>,
    pub(super) key_indexes: Vec<u32>,
    /// For each store, the state of each key.
    pub(super) states: Vec<Vec<Option<Bytes>>>,
    /// Each key's index, by its bytes in the stores.
    known: HashMap<Bytes, u32>,
    batch: Batch,
    keys: Column,
    limit: usize,
    bytes: usize,
}

impl CallBatch {
    pub fn new(stores: &[StoreSpec], step: &Function, state: &State, limit: usize) -> Self {
        let store = |store: &usize| {
            let spec = &stores[*store];
            protocol::Store { name: spec.name.clone(), format: format(spec.value.format()), values: None }
        };
        let batch = Batch {
            handler: step.handler.clone(),
            stream_time: step.timers.map(|timers| state.get(timers, Register::Clock)),
            key_format: format(step.key.format()),
            value_format: format(step.value.format()),
            output_key_format: step.output_key.as_ref().map_or(0, |coder| format(coder.format())),
            output_value_format: format(step.output_value.format()),
            stores: step.stores.iter().map(store).collect(),
            ..Batch::default()
        };
        Self {
            function: step.index,
            is_full: false,
            events: Vec::new(),
            key_indexes: Vec::new(),
            states: vec![Vec::new(); step.stores.len()],
            known: HashMap::new(),
            batch,
            keys: Column::default(),
            limit,
            bytes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// `shown_key` is the key as the function gets it.
    pub fn add(
        &mut self,
        step: &Function,
        state: &State,
        arrival: &IncomingEvent<'_>,
        shown_key: Option<&[u8]>,
        record: Option<(usize, i64)>,
    ) -> Result {
        let known = match arrival.key {
            Some(key) => self.known.get_key_value(key).map(|(key, index)| (Some(key.clone()), *index)),
            None => self.keys.nulls.first().map(|index| (None, *index)),
        };
        // An earlier event of its key may cancel the timer, which the function must then never see.
        self.is_full |= known.is_some() && arrival.timer.is_some();
        if self.is_full {
            return Ok(());
        }
        let (key, key_index) = known.map_or_else(|| self.add_key(step, state, arrival.key, shown_key), Ok)?;
        let index = self.events.len() as u32;
        if !arrival.headers.is_empty() {
            let header = |(name, value): &crate::Header<'_>| protocol::Header {
                name: Bytes::copy_from_slice(name),
                value: value.map(Bytes::copy_from_slice),
            };
            let headers = Headers { items: arrival.headers.iter().map(header).collect() };
            self.bytes += headers.encoded_len();
            self.batch.headers.push(EventHeaders { event: index, headers: Some(headers) });
        }
        if let Some((lane, time)) = arrival.timer {
            let clock = if lane == EVENT_TIME { Clock::EventTime } else { Clock::Wall };
            self.batch.timers.push(protocol::Timer { event: index, clock: clock.into(), time });
        }
        self.batch.timestamps.push(arrival.timestamp);
        self.key_indexes.push(key_index);
        self.events.push(Event::new(arrival, key, record));
        self.bytes += arrival.value.map_or(0, <[u8]>::len);
        self.is_full = self.events.len() >= self.limit || self.bytes >= MAX_BATCH_BYTES;
        Ok(())
    }

    fn add_key(
        &mut self,
        step: &Function,
        state: &State,
        key: Option<&[u8]>,
        shown: Option<&[u8]>,
    ) -> Result<(Option<Bytes>, u32)> {
        let read = |store: &usize| state.store(*store).get(key.unwrap_or_default());
        let rows = step.stores.iter().map(read).collect::<Result<smallvec::SmallVec<[_; 2]>>>()?;
        for (states, row) in self.states.iter_mut().zip(&rows) {
            let value = row.as_ref().map(Row::value);
            self.bytes += value.map_or(0, <[u8]>::len);
            states.push(value.map(Bytes::copy_from_slice));
        }
        let (index, key) = (self.keys.items.len() as u32, key.map(Bytes::copy_from_slice));
        self.bytes += shown.map_or(0, <[u8]>::len);
        self.keys.push(if shown == key.as_deref() { key.clone() } else { shown.map(Bytes::copy_from_slice) });
        self.known.extend(key.clone().map(|key| (key, index)));
        Ok((key, index))
    }

    /// Gives the request, and keeps only what the reply is read with.
    pub fn send(&mut self, task: String, wall_clock: i64) -> Bytes {
        let mut batch = Batch {
            task,
            wall_clock,
            keys: Some(std::mem::take(&mut self.keys)),
            key_indexes: self.key_indexes.clone(),
            values: Some(self.events.iter().map(|event| event.value.clone()).collect()),
            ..std::mem::take(&mut self.batch)
        };
        for (store, states) in batch.stores.iter_mut().zip(&self.states) {
            store.values = Some(states.iter().cloned().collect());
        }
        batch.encode_to_vec().into()
    }
}

impl Column {
    pub(crate) fn push(&mut self, item: Option<Bytes>) {
        if item.is_none() {
            self.nulls.push(self.items.len() as u32);
        }
        self.items.push(item.unwrap_or_default());
    }
}

impl FromIterator<Option<Bytes>> for Column {
    fn from_iter<I: IntoIterator<Item = Option<Bytes>>>(items: I) -> Self {
        let items = items.into_iter();
        let mut column = Self { items: Vec::with_capacity(items.size_hint().0), nulls: Vec::new() };
        items.for_each(|item| column.push(item));
        column
    }
}

fn format(format: Format) -> i32 {
    i32::from(match format {
        Format::String => protocol::Format::String,
        Format::Long => protocol::Format::Long,
        Format::Int => protocol::Format::Int,
        Format::Double => protocol::Format::Double,
        Format::Bytes | Format::Avro => protocol::Format::Bytes,
        Format::Json => protocol::Format::Json,
    })
}
