//! Where the records at each step of a sub-topology come from, and what can delay them on the way.

use std::collections::{BTreeMap, BTreeSet};

use super::{Emission, Op, Read, StoreKind, SubTopology, WindowKind, Windows};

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
pub struct Route {
    /// How far behind its source's time a punctual record can be when it arrives.
    pub delay: i64,
    /// No step picks among the records. One that does may pick a kind that is always behind the others.
    pub is_unfiltered: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lineage {
    pub sources: BTreeMap<TimeSource, Route>,
    /// Stores whose entries will yet arrive, each with how far behind an entry's time its record can be.
    pub buffers: BTreeMap<String, i64>,
    /// A function can give its outputs any time.
    pub is_behind_function: bool,
    /// Updates arrive only at a commit.
    pub is_behind_latest: bool,
}

impl Lineage {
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
    fn pass(&mut self, op: &Op, subtopology: &SubTopology) {
        match op {
            Op::Filter { .. } | Op::FlatMap { .. } => self.filter(),
            Op::Function(call) => {
                self.filter();
                self.is_behind_function = true;
                self.buffers.extend(call.timers.iter().map(|store| (store.clone(), 0)));
            }
            Op::StreamJoin(join) => {
                self.buffers.extend(join.unmatched.iter().map(|store| (store.clone(), 0)))
            }
            Op::Aggregate { store, emit, .. } => {
                self.is_behind_latest |= *emit == Emission::Latest;
                if let Some(StoreKind::Windowed(windows)) = subtopology.store_kind(store) {
                    self.pass_windows(windows, emit);
                }
            }
            Op::Read(_)
            | Op::Enter
            | Op::Map { .. }
            | Op::Repartition { .. }
            | Op::Regroup { .. }
            | Op::Table { .. }
            | Op::Dedupe { .. }
            | Op::Lookup { .. }
            | Op::TableJoin { .. }
            | Op::Write(_)
            | Op::Attach(_) => {}
        }
    }

    fn pass_windows(&mut self, windows: Windows, emit: &Emission) {
        // How far a result's time can lie before its window's end, and that end before the window's last record.
        let (before_end, after_end) = match windows.kind {
            WindowKind::Hopping { size, .. } | WindowKind::Sliding { size } => (size, 0),
            WindowKind::Session { gap } => (0, gap),
        };
        self.delay(after_end);
        if let Emission::Final { store, .. } = emit {
            self.delay(before_end.saturating_add(windows.grace));
            self.buffers.insert(store.clone(), before_end);
        }
    }
}

impl SubTopology {
    /// For each node, of the records that reach it.
    pub fn lineages(&self) -> Vec<Lineage> {
        let mut lineages = vec![Lineage::default(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let Op::Read(read) = &node.op {
                lineages[index].sources.insert(read.time_source(), Route { delay: 0, is_unfiltered: true });
            }
            let mut results = lineages[index].clone();
            results.pass(&node.op, self);
            for next in node.next.iter().filter(|next| (index + 1..self.nodes.len()).contains(next)) {
                lineages[*next].merge(&results);
            }
        }
        lineages
    }

    /// For each store that has a stream time, what moves it. Each side of a join waits for the other's inputs too.
    pub fn clock_lineages(&self, lineages: &[Lineage]) -> BTreeMap<&str, Lineage> {
        let mut clocks = BTreeMap::<_, Lineage>::new();
        for (node, lineage) in self.nodes.iter().zip(lineages) {
            let stores: Vec<_> = match &node.op {
                Op::Table { store } | Op::Aggregate { store, .. } | Op::Dedupe { store, .. } => vec![store],
                Op::Function(call) => call.timers.iter().collect(),
                Op::StreamJoin(join) => {
                    let mut opposite = lineage.clone();
                    opposite.filter();
                    clocks.entry(join.other.as_str()).or_default().merge(&opposite);
                    [&join.own].into_iter().chain(&join.unmatched).collect()
                }
                _ => Vec::new(),
            };
            for store in
                stores.into_iter().filter(|store| self.store_kind(store).is_some_and(StoreKind::has_clock))
            {
                clocks.entry(store.as_str()).or_default().merge(lineage);
            }
        }
        clocks
    }

    pub fn store_kind(&self, name: &str) -> Option<StoreKind> {
        self.stores.iter().find(|store| store.name == name).map(|store| store.kind)
    }
}
