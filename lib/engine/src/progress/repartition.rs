//! How far the writers of one repartition topic have come.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::app::Holder;
use weir_plan::{InputTiming, SubTopologyId, TimeFlow, TimePath, TimeSource, Timing};

use super::ProgressMark;
use super::names::ProgressNames;
use super::partition::{Partition, Topics};
use super::slowest::{GroupProgress, TopicTimes};
use crate::state::UNSET;

type Ends = BTreeMap<String, Vec<Option<i64>>>;

pub(super) struct Repartition {
    pub topic: String,
    subtopology: SubTopologyId,
    names: ProgressNames,
    feeds: Vec<Feed>,
    /// Its writers go on releasing results while they are idle, and so their progress counts even then.
    keeps_results: bool,
    /// They do, or some task before them does.
    is_keeping: bool,
    /// The topics that lead here: first the app's inputs, then the repartitions of each further hop.
    stages: Vec<BTreeSet<String>>,
    /// By partition.
    writers: BTreeMap<usize, Writer>,
    time: i64,
    front: i64,
    is_drained: bool,
    slowest: GroupProgress,
    sweep: Option<Sweep>,
    /// The ends of all inputs when the last sweep that has finished began.
    swept: Ends,
}

/// An input of the writers.
struct Feed {
    topic: String,
    idle_after: i64,
    /// Among the earlier ones.
    repartition: Option<usize>,
    route: TimePath,
}

/// Follows all that the sources held at one moment through each stage.
struct Sweep {
    began_with: Ends,
    stage: usize,
    targets: Ends,
}

#[derive(Default)]
struct Writer {
    /// When it last committed anything new.
    moved_at: i64,
    /// The times that it follows, as they were then.
    upstream: Vec<Option<i64>>,
    /// The input on which it has had work since then, and from when on.
    behind: Option<(String, i64)>,
}

/// One writer as it is now.
struct WriterSnapshot<'a> {
    progress: i64,
    front: i64,
    moved_at: i64,
    is_idle: bool,
    unread: Option<&'a Feed>,
}

impl Repartition {
    pub fn new(
        timing: &Timing,
        writers: &SubTopologyId,
        topic: &str,
        time_flow: &TimeFlow,
        earlier: &[Self],
    ) -> Self {
        let idle_after = |topic: &str| timing.input(topic).map_or(0, |input| input.idle_after);
        let feed = |(TimeSource { topic, .. }, route): (&TimeSource, &TimePath)| Feed {
            topic: topic.clone(),
            idle_after: idle_after(topic),
            repartition: earlier.iter().position(|repartition| repartition.topic == *topic),
            route: *route,
        };
        let feeds: Vec<_> = time_flow.sources.iter().map(feed).collect();
        let mut stages = Vec::<BTreeSet<_>>::new();
        for feed in &feeds {
            let before = feed.repartition.map_or(&[][..], |index| &earlier[index].stages);
            stages.resize(stages.len().max(before.len() + 1), BTreeSet::new());
            stages.iter_mut().zip(before).for_each(|(stage, topics)| stage.extend(topics.iter().cloned()));
            stages[before.len()].insert(feed.topic.clone());
        }
        let mut upstream = feeds.iter().filter_map(|feed| Some(&earlier[feed.repartition?]));
        Self {
            keeps_results: time_flow.keeps_results(),
            is_keeping: time_flow.keeps_results() || upstream.any(|repartition| repartition.is_keeping),
            topic: topic.to_owned(),
            subtopology: writers.clone(),
            names: ProgressNames::new(topic, time_flow),
            feeds,
            stages,
            writers: BTreeMap::new(),
            time: UNSET,
            front: UNSET,
            is_drained: false,
            slowest: GroupProgress::new(idle_after(topic)),
            sweep: None,
            swept: Ends::new(),
        }
    }

    pub fn feeding(&self) -> impl Iterator<Item = &str> {
        self.feeds.iter().map(|feed| feed.topic.as_str())
    }

    pub fn observe(&mut self, topics: &Topics, inputs: &TopicTimes, earlier: &[Self], now: i64) {
        let upstream = || self.feeds.iter().filter_map(|feed| Some(&earlier[feed.repartition?]));
        let followed = |feed: &Feed| match feed.repartition {
            Some(index) => Some(earlier[index].time),
            None => Some(inputs.get(&feed.topic).filter(|_| self.keeps_results)?.time),
        };
        let times: Vec<_> = self.feeds.iter().map(followed).collect();
        let count = self.feeds.iter().map(|feed| topics[&feed.topic].len()).max().unwrap_or(0);
        let seen: Vec<_> = (0..count)
            .map(|writer| look_at(&self.feeds, &self.names, writer, (topics, earlier, &times), now))
            .collect();
        let least = self.slowest.among(seen.iter().map(|writer| (writer.progress, writer.is_idle)), now);

        for (index, seen) in seen.iter().enumerate() {
            let writer = self.writers.entry(index).or_default();
            if seen.moved_at != writer.moved_at || seen.is_idle || writer.upstream.is_empty() {
                *writer = Writer { moved_at: seen.moved_at, upstream: times.clone(), behind: None };
            }
            let mut feeds = self.feeds.iter().zip(writer.upstream.iter().zip(&times));
            let passed = feeds.find(|(_, (then, now))| then < now).map(|(feed, _)| feed);
            let since = writer.behind.take().map_or(now, |(_, since)| since);
            writer.behind = seen.unread.or(passed).map(|feed| (feed.topic.clone(), since));
        }
        let is_drained =
            seen.iter().all(|writer| writer.unread.is_none()) && upstream().all(|it| it.is_drained);
        let unfiltered =
            self.feeds.iter().filter(|feed| feed.route.is_unfiltered && self.names.idle_at.is_none());
        let passed_on = unfiltered.filter_map(|feed| Some(earlier[feed.repartition?].front));
        let front = seen.iter().map(|writer| writer.front).chain(passed_on).fold(UNSET, i64::max);
        let time = match self.keeps_results {
            true => seen.iter().map(|writer| writer.progress).min().unwrap_or(UNSET),
            false => least.unwrap_or_else(|| self.idle_time(&seen, front, earlier)),
        };
        (self.time, self.front, self.is_drained) = (time, front, is_drained);
        self.sweep(topics);
    }

    /// With all writers idle, the furthest counts. It must not rise later, when a writer notices that it is idle:
    /// its readers would then send on what the tasks behind them have stopped waiting for.
    fn idle_time(&self, writers: &[WriterSnapshot<'_>], front: i64, earlier: &[Self]) -> i64 {
        if self.names.idle_at.is_some() {
            return writers.iter().map(|writer| writer.progress).fold(UNSET, i64::max);
        }
        let limit =
            |feed: &Feed| feed.repartition.map_or(front, |index| earlier[index].time - feed.route.delay);
        let is_keeping = |feed: &&Feed| {
            feed.repartition.is_some_and(|at| earlier[at].is_keeping && earlier[at].time != UNSET)
        };
        let furthest = self.feeds.iter().map(limit).fold(UNSET, i64::max).min(front);
        self.feeds.iter().filter(is_keeping).map(limit).fold(furthest, i64::min)
    }

    /// A stage's ends are taken only once the stage before it is done, since that has added to them.
    fn sweep(&mut self, topics: &Topics) {
        let ends = || -> Ends {
            let of_topic =
                |partitions: &[Partition]| partitions.iter().map(|partition| partition.end).collect();
            topics.iter().map(|(topic, partitions)| (topic.clone(), of_topic(partitions))).collect()
        };
        let is_done = |sweep: &Sweep, topic: &String| {
            let mut partitions = topics[topic].iter().zip(&sweep.targets[topic]);
            partitions.all(|(partition, target)| partition.has_committed(*target) || partition.is_drained())
        };
        let mut is_new = false;
        loop {
            is_new |= self.sweep.is_none();
            let sweep =
                self.sweep.get_or_insert_with(|| Sweep { began_with: ends(), stage: 0, targets: ends() });
            // An end that could not be read then is no earlier now.
            for (topic, targets) in &mut sweep.targets {
                targets.iter_mut().zip(&topics[topic]).for_each(|(target, now)| *target = target.or(now.end));
            }
            while self
                .stages
                .get(sweep.stage)
                .is_some_and(|stage| stage.iter().all(|topic| is_done(sweep, topic)))
            {
                (sweep.stage, sweep.targets) = (sweep.stage + 1, ends());
            }
            let Some(done) = self.sweep.take_if(|sweep| sweep.stage == self.stages.len()) else { return };
            self.swept = done.began_with;
            if is_new {
                return;
            }
        }
    }

    /// `inputs` are those of the task that reads it.
    pub fn mark(&self, inputs: &[InputTiming], partition: u32, unknown: ProgressMark) -> ProgressMark {
        let covered = |input: &InputTiming| *self.swept.get(&input.topic)?.get(partition as usize)?;
        let Self { time, front, is_drained, is_keeping, slowest: GroupProgress { is_idle, .. }, .. } = *self;
        let covers = inputs.iter().map(|input| covered(input).unwrap_or(0)).collect();
        ProgressMark { time, front, is_drained, is_idle, is_keeping, covers, ..unknown }
    }

    /// A task that only waits for one further up is not named.
    pub fn holders(&self, all: &[Self], since: i64) -> Vec<Holder> {
        let upstream = self.feeds.iter().filter_map(|feed| Some(&all[feed.repartition?]));
        let upstream: Vec<_> = upstream.flat_map(|repartition| repartition.holders(all, since)).collect();
        let holder = |(partition, writer): (&usize, &Writer)| {
            let (topic, _) = writer.behind.clone().filter(|(_, from)| *from <= since)?;
            let partition = *partition as u32;
            Some(Holder { task: self.subtopology.task(partition).to_string(), topic, partition })
        };
        if upstream.is_empty() { self.writers.iter().filter_map(holder).collect() } else { upstream }
    }
}

/// `followed` has, for each feed, the time up to which a writer must have released its results to be idle.
fn look_at<'a>(
    feeds: &'a [Feed],
    names: &ProgressNames,
    writer: usize,
    (topics, earlier, followed): (&Topics, &[Repartition], &[Option<i64>]),
    now: i64,
) -> WriterSnapshot<'a> {
    let inputs = || feeds.iter().filter_map(|feed| Some((feed, topics[&feed.topic].get(writer)?)));
    // An input that an edit has just added lacks the number, and the others' does not speak for it.
    let number = |name: &String| {
        inputs().map(|(_, input)| input.numbers.get(name).copied().unwrap_or(UNSET)).min().unwrap_or(UNSET)
    };
    let is_idle = |(feed, input): (&Feed, &Partition)| match feed.repartition {
        Some(index) => earlier[index].slowest.is_idle && input.is_drained(),
        None => input.is_idle(feed.idle_after, now),
    };
    let present = feeds.iter().zip(followed).filter(|(feed, _)| writer < topics[&feed.topic].len());
    let upstream = present.filter_map(|(_, time)| *time).fold(0, i64::max);
    WriterSnapshot {
        progress: number(&names.progress),
        front: number(&names.front),
        moved_at: inputs().map(|(_, input)| input.moved_at).max().unwrap_or(0),
        is_idle: inputs().all(is_idle) && names.idle_at.as_ref().is_none_or(|name| number(name) >= upstream),
        unread: inputs().find(|(_, input)| !input.is_drained()).map(|(feed, _)| feed),
    }
}
