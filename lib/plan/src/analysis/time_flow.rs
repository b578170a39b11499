//! Where the records at each step of a sub-topology come from, and what can delay them on the way.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Facts, Op, Read, StoreKind, StoreRole, SubTopology, WindowKind, Windows};

/// What tells the time of a topic's records. Pipelines that read one topic can each have their own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeSource {
    pub topic: String,
    /// The expression and its unit. It is empty for Kafka's timestamp.
    pub rule: String,
}

impl Read {
    pub fn time_source(&self) -> TimeSource {
        let unit = self.timestamp_unit.map(|unit| format!(" in {unit}")).unwrap_or_default();
        TimeSource { topic: self.topic.clone(), rule: self.timestamp.clone().unwrap_or_default() + &unit }
    }
}

/// The ways from a source to a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimePath {
    /// How far behind its source's time a punctual record can be when it arrives.
    pub delay: i64,
    /// No step picks among the records. One that does may pick a kind that is always behind the others.
    pub is_unfiltered: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimeFlow {
    pub sources: BTreeMap<TimeSource, TimePath>,
    /// Stores whose entries will yet arrive, each with how far behind an entry's time its record can be.
    pub buffers: BTreeMap<String, i64>,
    /// A function can give its outputs any time.
    pub is_behind_function: bool,
    /// Updates arrive only at a commit.
    pub is_behind_latest: bool,
}

impl TimeFlow {
    pub fn topics(&self) -> BTreeSet<&str> {
        self.sources.keys().map(|source| source.topic.as_str()).collect()
    }

    /// Results wait on the way for a clock that can follow the inputs' progress. Behind a function none can, since
    /// its outputs may be of any time.
    pub fn keeps_results(&self) -> bool {
        !self.buffers.is_empty() && !self.is_behind_function
    }

    /// Equal for lineages that make the same progress. Committed offsets hold names that are made from it.
    pub fn signature(&self) -> String {
        let sources = self.sources.iter().map(|(from, route)| (&from.topic, &*from.rule, route.delay));
        let buffers = self.buffers.iter().map(|(store, delay)| (store, "", *delay));
        sources.chain(buffers).map(|(name, rule, delay)| format!("{name} {rule} {delay};")).collect()
    }

    fn merge(&mut self, other: &Self) {
        for (source, route) in &other.sources {
            let own = self.sources.entry(source.clone()).or_default();
            (own.delay, own.is_unfiltered) =
                (own.delay.max(route.delay), own.is_unfiltered || route.is_unfiltered);
        }
        for (store, delay) in &other.buffers {
            let own = self.buffers.entry(store.clone()).or_default();
            *own = *delay.max(own);
        }
        self.is_behind_function |= other.is_behind_function;
        self.is_behind_latest |= other.is_behind_latest;
    }

    fn delay(&mut self, by: i64) {
        let delays = self.sources.values_mut().map(|route| &mut route.delay).chain(self.buffers.values_mut());
        delays.for_each(|delay| *delay = delay.saturating_add(by));
    }

    fn filter(&mut self) {
        self.sources.values_mut().for_each(|route| route.is_unfiltered = false);
    }

    /// What is true of a step's results, given this of its input.
    fn pass(&mut self, step: &Facts<'_>, subtopology: &SubTopology) {
        if step.filters {
            self.filter();
        }
        self.is_behind_function |= step.sets_any_time;
        self.is_behind_latest |= step.emits_at_commit;
        for store in step.state() {
            match subtopology.store_kind(store) {
                Some(StoreKind::Windowed(windows)) => self.delay(result_offsets(windows).1),
                Some(StoreKind::Final(windows)) => {
                    let (before_end, _) = result_offsets(windows);
                    self.delay(before_end.saturating_add(windows.grace));
                    self.buffers.insert(store.clone(), before_end);
                }
                Some(StoreKind::Unmatched(_) | StoreKind::Timers) => {
                    self.buffers.extend([(store.clone(), 0)])
                }
                Some(StoreKind::KeyValue { .. } | StoreKind::JoinSide(_)) | None => {}
            }
        }
    }
}

/// How far a result's time can lie before its window's end, and that end before the window's last record.
fn result_offsets(windows: Windows) -> (i64, i64) {
    match windows.kind {
        WindowKind::Hopping { size, .. } | WindowKind::Sliding { size } => (size, 0),
        WindowKind::Session { gap } => (0, gap),
    }
}

impl SubTopology {
    /// For each node, of the records that reach it.
    pub fn time_flows(&self) -> Vec<TimeFlow> {
        let mut time_flows = vec![TimeFlow::default(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let Op::Read(read) = &node.op {
                time_flows[index]
                    .sources
                    .insert(read.time_source(), TimePath { delay: 0, is_unfiltered: true });
            }
            let mut results = time_flows[index].clone();
            results.pass(&node.op.facts(), self);
            for next in node.next.iter().filter(|next| (index + 1..self.nodes.len()).contains(next)) {
                time_flows[*next].merge(&results);
            }
        }
        time_flows
    }

    /// For each store that has a stream time, what moves it. Each side of a join waits for the other's inputs too.
    pub fn clock_flows(&self, time_flows: &[TimeFlow]) -> BTreeMap<&str, TimeFlow> {
        let mut clocks = BTreeMap::<_, TimeFlow>::new();
        for (node, time_flow) in self.nodes.iter().zip(time_flows) {
            for store in node.op.facts().stores {
                if store.role.is_state() && self.store_kind(store.name).is_some_and(StoreKind::has_clock) {
                    let mut feeding = time_flow.clone();
                    if store.role == StoreRole::OtherSide {
                        feeding.filter();
                    }
                    clocks.entry(store.name.as_str()).or_default().merge(&feeding);
                }
            }
        }
        clocks
    }

    pub fn store_kind(&self, name: &str) -> Option<StoreKind> {
        self.stores.iter().find(|store| store.name == name).map(|store| store.kind)
    }
}
