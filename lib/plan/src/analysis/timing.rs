//! What the tasks of a plan must know of each other's progress, and which inputs wait for which.

use std::collections::{BTreeMap, BTreeSet};

use super::time_flow::TimeFlow;
use crate::{Facts, Op, Plan, StoreKind, StoreRole, SubTopology, SubTopologyId};

const DEFAULT_IDLE_AFTER_MS: i64 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    pub tasks: BTreeMap<SubTopologyId, TaskTiming>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskTiming {
    /// In the order of the sub-topology's sources.
    pub inputs: Vec<InputTiming>,
    /// The repartition topics whose readers need this task's progress, with what leads to each.
    pub published: BTreeMap<String, TimeFlow>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputTiming {
    pub topic: String,
    pub is_repartition: bool,
    /// Its task must be told how far its writers have come, or when it is idle.
    pub is_watched: bool,
    pub idle_after: i64,
    /// The repartitions that fill the tables which its records look up.
    pub awaits: BTreeSet<usize>,
    /// A record that would find its aggregate expired waits for earlier ones that are still on their way.
    pub awaits_itself: bool,
    /// Records somewhere wait for what comes of this input, so it must never wait behind one of those.
    pub is_awaited_upstream: bool,
}

impl TaskTiming {
    pub fn is_watching(&self) -> bool {
        self.inputs.iter().any(|input| input.is_watched)
    }
}

impl Timing {
    pub fn input(&self, topic: &str) -> Option<&InputTiming> {
        self.tasks.values().flat_map(|task| &task.inputs).find(|input| input.topic == topic)
    }
}

impl Plan {
    pub fn timing(&self) -> Timing {
        let time_flows: Vec<_> = self.subtopologies.iter().map(SubTopology::time_flows).collect();
        let mut inputs = Inputs::default();
        for (subtopology, time_flows) in self.subtopologies.iter().zip(&time_flows) {
            for (node, time_flow) in subtopology.nodes.iter().zip(time_flows) {
                inputs.writers.extend(node.op.channel().map(|channel| (channel.topic.as_str(), time_flow)));
                if let Op::Read(read) = &node.op {
                    let longest = inputs.idle_after.entry(&read.topic).or_default();
                    *longest = read.idle_after.max(*longest);
                }
            }
        }
        for (subtopology, time_flows) in self.subtopologies.iter().zip(&time_flows) {
            inputs.add_waits(subtopology, time_flows);
            for (store, time_flow) in subtopology.clock_flows(time_flows) {
                inputs.watch_clock(subtopology, store, &time_flow);
            }
        }
        let upstream =
            inputs.waits.values().flatten().flat_map(|awaited| inputs.upstream_of(awaited)).collect();
        let task = |subtopology: &SubTopology| (subtopology.id.clone(), inputs.task(subtopology, &upstream));
        Timing { tasks: self.subtopologies.iter().map(task).collect() }
    }
}

/// By topic. Each is read by one sub-topology, so its name stands for that input.
#[derive(Default)]
struct Inputs<'a> {
    writers: BTreeMap<&'a str, &'a TimeFlow>,
    idle_after: BTreeMap<&'a str, Option<i64>>,
    watched: BTreeSet<String>,
    waits: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Inputs<'a> {
    fn add_waits(&mut self, subtopology: &SubTopology, time_flows: &[TimeFlow]) {
        let nodes = Vec::from_iter(subtopology.nodes.iter().map(|node| node.op.facts()).zip(time_flows));
        for (step, stream) in &nodes {
            let Some(wanted) = step.store(StoreRole::Lookup) else { continue };
            let tables = nodes.iter().filter(|(step, _)| step.table() == Some(wanted));
            for rows in tables.flat_map(|(_, table)| table.topics()) {
                for waiter in stream.topics().into_iter().filter(|waiter| *waiter != rows) {
                    self.wait(waiter, rows);
                }
            }
        }
    }

    /// A wait for something that needs the waiter to go on would never end, and so is left out.
    fn wait(&mut self, waiter: &str, awaited: &str) {
        let needed = if waiter == awaited { self.feeding(awaited) } else { [awaited].into() };
        if self.writers.contains_key(awaited) && !self.closure(needed, true).contains(waiter) {
            self.waits.entry(waiter.to_owned()).or_default().insert(awaited.to_owned());
            self.watch(awaited);
        }
    }

    fn watch_clock(&mut self, subtopology: &SubTopology, store: &str, time_flow: &TimeFlow) {
        self.watch_inputs(time_flow, false);
        let waits = |step: Facts<'_>| step.waits_before_expiry && step.state().any(|own| own == store);
        if matches!(subtopology.store_kind(store), Some(StoreKind::KeyValue { .. }))
            && subtopology.nodes.iter().any(|node| waits(node.op.facts()))
        {
            time_flow.topics().into_iter().for_each(|topic| self.wait(topic, topic));
        }
    }

    /// The only input of a step needs no watching, unless it is a repartition: its records tell its time.
    fn watch_inputs(&mut self, time_flow: &TimeFlow, even_alone: bool) {
        let topics = time_flow.topics();
        for topic in &topics {
            if even_alone || topics.len() > 1 || self.writers.contains_key(topic) {
                self.watch(topic);
            }
        }
    }

    /// A writer that keeps records back says itself when it is idle, and so has to be told.
    fn watch(&mut self, topic: &str) {
        if self.watched.insert(topic.to_owned())
            && let Some(writer) = self.writers.get(topic).copied()
        {
            self.watch_inputs(writer, !writer.buffers.is_empty());
        }
    }

    fn feeding(&self, topic: &str) -> BTreeSet<&'a str> {
        self.writers.get(topic).map(|writer| writer.topics()).unwrap_or_default()
    }

    fn upstream_of(&self, topic: &str) -> BTreeSet<String> {
        self.closure(self.feeding(topic), false)
    }

    /// These topics and all that feed them, and if asked, all that any of those waits for.
    fn closure(&self, topics: BTreeSet<&str>, with_waits: bool) -> BTreeSet<String> {
        let (mut open, mut found) = (Vec::from_iter(topics), BTreeSet::new());
        while let Some(topic) = open.pop() {
            if found.insert(topic.to_owned()) {
                open.extend(self.feeding(topic));
                open.extend(
                    self.waits.get(topic).filter(|_| with_waits).into_iter().flatten().map(String::as_str),
                );
            }
        }
        found
    }

    fn task(&self, subtopology: &SubTopology, awaited_upstream: &BTreeSet<String>) -> TaskTiming {
        let topics = || subtopology.sources.iter().map(|source| source.topic.as_str());
        let input = |topic: &str| {
            let awaits = |other: &str| {
                !subtopology.orders.never_waits
                    && self.waits.get(topic).is_some_and(|awaited| awaited.contains(other))
            };
            let origins = self.closure([topic].into(), false);
            let origins = origins.iter().filter(|origin| !self.writers.contains_key(origin.as_str()));
            let idle_after = |origin: &String| self.idle_after.get(origin.as_str()).copied().flatten();
            let others = topics().enumerate().filter(|(_, other)| *other != topic && awaits(other));
            InputTiming {
                topic: topic.to_owned(),
                is_repartition: self.writers.contains_key(topic),
                is_watched: self.watched.contains(topic),
                idle_after: origins
                    .map(|origin| idle_after(origin).unwrap_or(DEFAULT_IDLE_AFTER_MS))
                    .max()
                    .unwrap_or(0),
                awaits: others.map(|(index, _)| index).collect(),
                awaits_itself: awaits(topic),
                is_awaited_upstream: awaited_upstream.contains(topic),
            }
        };
        let written = subtopology.nodes.iter().filter_map(|node| Some(node.op.channel()?.topic.as_str()));
        let published = written.filter(|topic| self.watched.contains(*topic));
        TaskTiming {
            inputs: topics().map(input).collect(),
            published: published.map(|topic| (topic.to_owned(), self.writers[topic].clone())).collect(),
        }
    }
}
