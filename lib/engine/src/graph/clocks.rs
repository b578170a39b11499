//! What moves each stream time of a sub-topology, with names turned into indexes.

use std::collections::BTreeMap;

use weir_plan::{Op, StoreKind, SubTopology, TaskTiming, TimeFlow, TimeSource};

use crate::function::EVENT_TIME;
use crate::progress::names::ProgressNames;
use crate::state::{Slot, Slots};

#[derive(Debug, Default)]
pub(crate) struct Clocks {
    pub sources: Vec<Source>,
    /// For each store.
    pub of_stores: Vec<Option<Clock>>,
    pub writers: Vec<Writer>,
    pub slots: Slots,
    /// Some of them do.
    pub follows_inputs: bool,
}

/// The time of an input that is no repartition, by one rule for its timestamps.
#[derive(Debug)]
pub(crate) struct Source {
    pub rule: TimeSource,
    pub input: usize,
    pub time: Slot,
    /// Of the records since the last ordinary one that were ahead of the wall clock: the earliest, and the last.
    pub ahead: [Slot; 2],
}

#[derive(Debug)]
pub(crate) struct Clock {
    pub feeds: Vec<Feed>,
    pub buffers: Vec<Buffer>,
    pub is_behind_function: bool,
    pub is_behind_latest: bool,
    /// Its step finds no record late, and gets all from one input in one order. To hold it would only let
    /// records pass the timers and expiries that come before them.
    pub is_immediate: bool,
    /// Other tasks wait for the results that this one keeps back, so it moves with its inputs even if no record
    /// reaches its step, and with their topics while they are idle.
    pub follows_inputs: bool,
}

#[derive(Debug)]
pub(crate) struct Feed {
    pub input: usize,
    /// None for a repartition, whose records do not tell how far it has come.
    pub time: Option<Slot>,
    /// The input's records take their turns by this time.
    pub orders_input: bool,
    pub delay: i64,
    pub is_unfiltered: bool,
}

/// A lane of a queue before the step.
#[derive(Debug)]
pub(crate) struct Buffer {
    pub store: usize,
    pub lane: usize,
    pub delay: i64,
}

/// A repartition whose readers follow this task's progress.
#[derive(Debug)]
pub(crate) struct Writer {
    pub topic: String,
    pub clock: Clock,
    /// The latest time that it has been given.
    pub front: Slot,
    pub names: ProgressNames,
}

impl Clocks {
    pub fn new(subtopology: &SubTopology, timing: &TaskTiming) -> Self {
        let mut first_rules = BTreeMap::new();
        for node in &subtopology.nodes {
            if let Op::Read(read) = &node.op {
                first_rules.entry(read.topic.as_str()).or_insert_with(|| read.time_source());
            }
        }
        let mut builder = ClockBuilder { clocks: Self::default(), subtopology, timing, first_rules };
        let time_flows = subtopology.clock_flows(&subtopology.time_flows());
        let is_awaited = timing.published.values().any(TimeFlow::keeps_results);
        for store in &subtopology.stores {
            let mut clock = time_flows.get(store.name.as_str()).map(|time_flow| builder.clock(time_flow));
            if let Some(clock) = clock.as_mut().filter(|_| store.kind.grace().is_none()) {
                clock.is_immediate = matches!(clock.feeds[..], [Feed { time: Some(_), .. }]);
            }
            if let Some(clock) = clock.as_mut().filter(|_| store.kind.grace().is_some()) {
                clock.follows_inputs = is_awaited && !clock.is_behind_function;
            }
            builder.clocks.of_stores.push(clock);
        }
        for (topic, time_flow) in &timing.published {
            let (clock, front) = (builder.clock(time_flow), builder.clocks.slots.add());
            let clock = Clock { follows_inputs: time_flow.keeps_results(), ..clock };
            let names = ProgressNames::new(topic, time_flow);
            builder.clocks.writers.push(Writer { topic: topic.clone(), clock, front, names });
        }
        Self { follows_inputs: is_awaited, ..builder.clocks }
    }

    /// The queues whose first entries hold a clock back.
    pub fn buffers(&self) -> impl Iterator<Item = usize> {
        let clocks = self.of_stores.iter().flatten().chain(self.writers.iter().map(|writer| &writer.clock));
        clocks.flat_map(|clock| &clock.buffers).map(|buffer| buffer.store)
    }

    pub fn stores(&self) -> impl Iterator<Item = (usize, &Clock)> {
        self.of_stores.iter().enumerate().filter_map(|(store, clock)| Some((store, clock.as_ref()?)))
    }
}

struct ClockBuilder<'a> {
    clocks: Clocks,
    subtopology: &'a SubTopology,
    timing: &'a TaskTiming,
    first_rules: BTreeMap<&'a str, TimeSource>,
}

impl ClockBuilder<'_> {
    fn clock(&mut self, time_flow: &TimeFlow) -> Clock {
        let mut feeds = Vec::new();
        for (rule, route) in &time_flow.sources {
            let Some(input) = self.timing.inputs.iter().position(|input| input.topic == rule.topic) else {
                continue;
            };
            feeds.push(Feed {
                input,
                time: (!self.timing.inputs[input].is_repartition).then(|| self.source(rule, input)),
                orders_input: self.first_rules.get(rule.topic.as_str()) == Some(rule),
                delay: route.delay,
                is_unfiltered: route.is_unfiltered,
            });
        }
        let mut buffers = Vec::new();
        for (store, planned) in self.subtopology.stores.iter().enumerate() {
            let lanes: &[usize] = match planned.kind {
                StoreKind::Unmatched(_) => &[0, 1],
                StoreKind::Timers => &[EVENT_TIME as usize],
                StoreKind::KeyValue { .. }
                | StoreKind::Windowed(_)
                | StoreKind::Final(_)
                | StoreKind::JoinSide(_) => &[0],
            };
            if let Some(delay) = time_flow.buffers.get(&planned.name) {
                buffers.extend(lanes.iter().map(|lane| Buffer { store, lane: *lane, delay: *delay }));
            }
        }
        let TimeFlow { is_behind_function, is_behind_latest, .. } = *time_flow;
        Clock {
            feeds,
            buffers,
            is_behind_function,
            is_behind_latest,
            is_immediate: false,
            follows_inputs: false,
        }
    }

    fn source(&mut self, rule: &TimeSource, input: usize) -> Slot {
        if let Some(known) = self.clocks.sources.iter().find(|source| source.rule == *rule) {
            return known.time;
        }
        let [time, earliest, last] = [(); 3].map(|()| self.clocks.slots.add());
        self.clocks.sources.push(Source { rule: rule.clone(), input, time, ahead: [earliest, last] });
        time
    }
}
