//! What moves each stream time of a sub-topology, with names turned into indexes.

use std::collections::BTreeMap;

use weir_plan::{Lineage, Op, StoreKind, SubTopology, TaskTiming, TimeSource};

use crate::function::EVENT_TIME;
use crate::progress::names::Published;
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
    pub names: Published,
}

impl Clocks {
    pub fn new(subtopology: &SubTopology, timing: &TaskTiming) -> Self {
        let mut first_rules = BTreeMap::new();
        for node in &subtopology.nodes {
            if let Op::Read(read) = &node.op {
                first_rules.entry(read.topic.as_str()).or_insert_with(|| read.time_source());
            }
        }
        let mut builder = Builder { clocks: Self::default(), subtopology, timing, first_rules };
        let lineages = subtopology.clock_lineages(&subtopology.lineages());
        let is_awaited = timing.published.values().any(Lineage::keeps_results);
        for store in &subtopology.stores {
            let mut clock = lineages.get(store.name.as_str()).map(|lineage| builder.clock(lineage));
            if let Some(clock) = clock.as_mut().filter(|_| store.kind.grace().is_none()) {
                clock.is_immediate = matches!(clock.feeds[..], [Feed { time: Some(_), .. }]);
            }
            if let Some(clock) = clock.as_mut().filter(|_| store.kind.grace().is_some()) {
                clock.follows_inputs = is_awaited && !clock.is_behind_function;
            }
            builder.clocks.of_stores.push(clock);
        }
        for (topic, lineage) in &timing.published {
            let (clock, front) = (builder.clock(lineage), builder.clocks.slots.add());
            let clock = Clock { follows_inputs: lineage.keeps_results(), ..clock };
            let names = Published::new(topic, lineage);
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

struct Builder<'a> {
    clocks: Clocks,
    subtopology: &'a SubTopology,
    timing: &'a TaskTiming,
    first_rules: BTreeMap<&'a str, TimeSource>,
}

impl Builder<'_> {
    fn clock(&mut self, lineage: &Lineage) -> Clock {
        let mut feeds = Vec::new();
        for (rule, route) in &lineage.sources {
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
                _ => &[0],
            };
            if let Some(delay) = lineage.buffers.get(&planned.name) {
                buffers.extend(lanes.iter().map(|lane| Buffer { store, lane: *lane, delay: *delay }));
            }
        }
        let Lineage { is_behind_function, is_behind_latest, .. } = *lineage;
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
