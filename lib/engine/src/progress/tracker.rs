//! Turns an app's committed offsets, and the ends of its inputs, into marks.

use std::collections::BTreeSet;

use weir_crds::app::Holder;
use weir_plan::{TaskId, TaskTiming, Timing};

use super::partition::{ObservedOffsets, Partition, Topics};
use super::repartition::Repartition;
use super::slowest::{TopicTime, TopicTimes};
use super::{ProgressMark, names};

pub struct ProgressTracker {
    timing: Timing,
    topics: Topics,
    times: TopicTimes,
    /// Each comes after those that feed it.
    repartitions: Vec<Repartition>,
    now: i64,
}

impl ProgressTracker {
    /// `partitions` gives the count of each topic that tasks read.
    pub fn new(timing: Timing, partitions: impl Fn(&str) -> u32) -> Self {
        let mut open: Vec<_> = (timing.tasks.iter())
            .flat_map(|(id, task)| {
                task.published.iter().map(move |(topic, time_flow)| (id, topic, time_flow))
            })
            .collect();
        let mut repartitions = Vec::<Repartition>::new();
        loop {
            let unbuilt: BTreeSet<_> = open.iter().map(|(_, topic, _)| topic.as_str()).collect();
            let Some(next) = open.iter().position(|(.., time_flow)| time_flow.topics().is_disjoint(&unbuilt))
            else {
                break;
            };
            let (writers, topic, time_flow) = open.remove(next);
            repartitions.push(Repartition::new(&timing, writers, topic, time_flow, &repartitions));
        }
        let mut times = TopicTimes::new();
        let keeping =
            timing.tasks.values().flat_map(|task| task.published.values()).filter(|it| it.keeps_results());
        for source in keeping.flat_map(|time_flow| time_flow.sources.keys()) {
            if let Some(input) = timing.input(&source.topic).filter(|input| !input.is_repartition) {
                let time = times.entry(source.topic.clone()).or_insert(TopicTime::new(input.idle_after));
                time.names.insert(names::source_time(source));
            }
        }
        let watching = timing.tasks.values().filter(|task| task.is_watching());
        let own = watching.flat_map(|task| &task.inputs).map(|input| input.topic.as_str());
        let topics = own.chain(repartitions.iter().flat_map(Repartition::feeding));
        let unseen = |topic: &str| (topic.to_owned(), vec![Partition::default(); partitions(topic) as usize]);
        Self { topics: topics.map(unseen).collect(), times, timing, repartitions, now: 0 }
    }

    /// Those that `observe` asks about.
    pub fn partitions(&self) -> impl Iterator<Item = (&str, u32)> {
        self.topics
            .iter()
            .flat_map(|(topic, all)| (0..all.len() as u32).map(move |index| (topic.as_str(), index)))
    }

    /// `now_ms` is of any clock that never goes back. Tells whether anything has changed.
    pub fn observe<'a>(&mut self, look: impl Fn(&str, u32) -> ObservedOffsets<'a>, now_ms: i64) -> bool {
        let mut has_changed = false;
        for (topic, partitions) in &mut self.topics {
            for (index, partition) in (0..).zip(partitions) {
                has_changed |= partition.update(look(topic, index), now_ms);
            }
        }
        self.times.iter_mut().for_each(|(topic, time)| time.observe(&self.topics[topic], now_ms));
        for index in 0..self.repartitions.len() {
            if let Some((repartition, earlier)) = self.repartitions[..=index].split_last_mut() {
                repartition.observe(&self.topics, &self.times, earlier, now_ms);
            }
        }
        self.now = now_ms;
        has_changed
    }

    pub fn timing(&self, task: &TaskId) -> Option<&TaskTiming> {
        self.timing.tasks.get(&task.subtopology_id())
    }

    /// By input. They hold only for a task that had read its offsets before the last observation began.
    pub fn marks(&self, task: &TaskId) -> Vec<(usize, ProgressMark)> {
        let inputs = self.timing(task).map_or(&[][..], |timing| &timing.inputs);
        let marks =
            inputs.iter().enumerate().filter(|(_, input)| input.is_watched).filter_map(|(index, input)| {
                let partition = self.topics.get(&input.topic)?.get(task.partition as usize)?;
                let unknown = ProgressMark {
                    observed_at: self.now,
                    end: partition.end.unwrap_or(i64::MAX),
                    ..ProgressMark::default()
                };
                let mark = match self.repartition(&input.topic) {
                    Some(repartition) => repartition.mark(inputs, task.partition, unknown),
                    None => ProgressMark {
                        is_idle: partition.is_idle(input.idle_after, self.now),
                        time: self.times.get(&input.topic).map_or(unknown.time, |topic| topic.time),
                        ..unknown
                    },
                };
                Some((index, mark))
            });
        marks.collect()
    }

    /// The tasks before this one that have had work for `patience_ms`, and have made no progress.
    pub fn holders(&self, task: &TaskId, patience_ms: i64) -> BTreeSet<Holder> {
        let inputs = self.timing(task).into_iter().flat_map(|timing| &timing.inputs);
        let repartitions = inputs.filter_map(|input| self.repartition(&input.topic));
        repartitions.flat_map(|own| own.holders(&self.repartitions, self.now - patience_ms)).collect()
    }

    fn repartition(&self, topic: &str) -> Option<&Repartition> {
        self.repartitions.iter().find(|repartition| repartition.topic == topic)
    }
}
