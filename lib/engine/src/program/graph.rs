//! A sub-topology, ready to run: expressions are compiled, and names have become indexes.

use weir_crds::pipeline::{JoinKind, TimeUnit};
use weir_expr::Usage;
use weir_plan::{InputTiming, JoinWindow, Side, WindowSuffix, Windows};

use super::clocks::Clocks;
use super::meetings::{Keyed, Meeting};
use super::orders::Orders;
use crate::fault::{Fault, Result};
use crate::formula::Formula;
use crate::message::Coder;
use crate::query::Index;
use crate::state::{StoreCodec, Timer};
use crate::{Cause, Header, Partition, Shape};

#[derive(Debug)]
pub(crate) struct Graph {
    /// What its offsets' metadata must leave free for the changelogs' ranges.
    pub range_room: usize,
    pub inputs: Vec<Input>,
    pub nodes: Vec<Node>,
    pub stores: Vec<StoreSpec>,
    pub globals: Vec<StoreSpec>,
    pub policies: Vec<Policy>,
    /// The nodes that call a function.
    pub calling: Vec<usize>,
    pub clocks: Clocks,
    /// A record of some input may have to wait for a repartition.
    pub has_waits: bool,
    /// For the keys and the values of a sink whose format follows the data.
    pub json: [Coder; 2],
    pub meetings: Vec<Meeting>,
    pub orders: Orders,
}

impl Graph {
    #[inline]
    pub fn functions(&self) -> impl Iterator<Item = (&Node, &Function)> {
        self.calling.iter().filter_map(|index| match &self.nodes[*index] {
            node @ Node { step: Step::Function(step), .. } => Some((node, &**step)),
            _ => None,
        })
    }

    /// Whether a step can have work to do while no record comes.
    pub fn may_follow_clock(&self) -> bool {
        !self.calling.is_empty()
            || self.nodes.iter().any(|node| node.timer.is_some())
            || self.inputs.iter().any(|input| input.timing.is_watched)
    }

    #[inline]
    pub fn topic(&self, input: usize) -> &str {
        self.inputs.get(input).map_or("", |input| &input.topic)
    }
}

#[derive(Debug)]
pub(crate) struct Input {
    pub topic: String,
    pub decoders: Vec<Decoder>,
    /// Its records can change a table that a stream looks up, so they win a tie in time.
    pub feeds_lookup: bool,
    pub timing: InputTiming,
    pub is_held: bool,
    /// Set if that is not the task's own.
    pub partition: Option<u32>,
    /// By partition: the records below this have been read before.
    pub replay_until: Vec<i64>,
}

/// One parse of each record, for all pipelines that read a topic in the same formats.
#[derive(Debug)]
pub(crate) struct Decoder {
    pub key: Coder,
    pub value: Coder,
    pub changes: bool,
    pub is_internal: bool,
    pub needs: Needs,
    pub readers: Vec<usize>,
}

/// What steps read of the messages that reach them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    pub key: Usage,
    pub value: Usage,
    pub old: bool,
}

#[derive(Debug)]
pub(crate) struct Node {
    pub index: usize,
    /// Its pipeline and step, for messages.
    pub place: String,
    pub policy: usize,
    pub step: Step,
    pub next: Vec<usize>,
    /// Of the positions in `next`, if there are many.
    pub branches: Option<Index>,
    /// What the nodes in `next` need.
    pub wanted: Needs,
    pub timer: Option<Timer>,
    pub keyed: Option<Keyed>,
    /// It gets the rows of a table, and leaves out one that fails.
    pub takes_rows: bool,
    /// A failure of one of the nodes in `next` undoes nothing before that node.
    pub guards_next: bool,
    /// Among the scans.
    pub filled_by: Option<usize>,
    /// The scans that visit its store for a target with older rows.
    pub withdraws_for: Vec<usize>,
    /// It leads to a store that a replay fills.
    pub takes_replay: bool,
    /// It passes replayed records only to nodes that do.
    pub gates_replay: bool,
}

#[derive(Debug)]
pub(crate) enum Step {
    Read(Read),
    Enter,
    Filter(Formula),
    TableFilter(Formula),
    Map(Map),
    FlatMap { items: Formula, key: Option<Formula>, value: Formula },
    Repartition { channel: Channel, by: Option<(Formula, Coder)>, keep_null_keys: bool },
    Regroup { channel: Channel, key: Formula, value: Option<Formula> },
    Table { store: usize },
    Aggregate(Aggregate),
    Dedupe(Dedupe),
    Lookup(Lookup),
    TableJoin(TableJoin),
    StreamJoin(StreamJoin),
    Function(Box<Function>),
    Write(Write),
    Attach { pipeline: String, store: usize, needs: Needs },
}

#[derive(Debug)]
pub(crate) struct Read {
    pub timestamp: Option<Formula>,
    /// For messages.
    pub timestamp_text: String,
    pub unit: Option<TimeUnit>,
    pub max_ahead: Option<i64>,
    /// Among those of the graph's clocks, if one follows it.
    pub source: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Map {
    pub key: Option<Formula>,
    pub value: Option<Formula>,
    pub headers: Option<Formula>,
    pub table: bool,
}

#[derive(Debug)]
pub(crate) struct Function {
    /// Among the graph's functions.
    pub index: usize,
    pub name: String,
    pub handler: String,
    pub timeout_ms: u64,
    pub key: Coder,
    pub value: Coder,
    pub output_key: Option<Coder>,
    pub output_value: Coder,
    pub stores: Vec<usize>,
    pub timers: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Channel {
    /// Among those of the graph's clocks, if its readers follow this task's progress.
    pub writer: Option<usize>,
    pub to: Destination,
    pub key: Coder,
    pub value: Coder,
    pub by_value: bool,
}

impl Channel {
    /// For a key, or what stands in for it, that `coder` has written.
    #[inline]
    pub fn partition(&self, coder: &Coder, key: Option<&[u8]>) -> Result<Partition> {
        match key.filter(|_| self.by_value) {
            Some(key) => Ok(Partition::of(Some(&coder.codec.identity(key)?))),
            None => Ok(Partition::of(key)),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Write {
    pub to: Destination,
    pub key: Option<Coder>,
    pub value: Option<Coder>,
    pub window: Option<WindowSuffix>,
}

#[derive(Debug)]
pub(crate) struct Aggregate {
    pub store: usize,
    pub windows: Option<Windows>,
    /// Its input is a table's old and new rows.
    pub regrouped: bool,
    /// Among the scans.
    pub swapped_by: Option<usize>,
    pub fold: Fold,
    pub emit: Emit,
}

#[derive(Debug)]
pub(crate) enum Fold {
    Count,
    Formulas(Box<Formulas>),
}

#[derive(Debug)]
pub(crate) struct Formulas {
    pub initial: Option<Formula>,
    pub add: Formula,
    pub subtract: Option<Formula>,
    pub merge: Option<Formula>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Emit {
    Every,
    Latest,
    Final { store: usize },
}

#[derive(Debug)]
pub(crate) struct Dedupe {
    pub store: usize,
    pub by: Option<(Formula, Coder)>,
    /// Set if the key is part of a record's identity, beside `by`.
    pub per_key: bool,
    pub by_value: bool,
}

#[derive(Debug)]
pub(crate) struct Lookup {
    /// An index into the global stores, if `global`.
    pub store: usize,
    pub global: bool,
    pub optional: bool,
    pub lookup: Option<Formula>,
    pub value: Formula,
}

#[derive(Debug)]
pub(crate) struct TableJoin {
    pub side: Side,
    pub kind: JoinKind,
    pub other: View,
    pub value: Formula,
}

#[derive(Debug)]
pub(crate) struct View {
    pub store: usize,
    pub steps: Vec<ViewStep>,
}

#[derive(Debug)]
pub(crate) enum ViewStep {
    Filter(Formula),
    Map(Formula),
    Headers(Formula),
    Join { store: usize, kind: JoinKind, value: Formula },
}

#[derive(Debug)]
pub(crate) struct StreamJoin {
    pub side: Side,
    pub kind: JoinKind,
    pub window: JoinWindow,
    pub left: JoinSide,
    pub right: JoinSide,
    pub unmatched: Option<usize>,
    pub value: Formula,
    pub key_usage: Usage,
}

#[derive(Debug)]
pub(crate) struct JoinSide {
    pub store: usize,
    pub usage: Usage,
}

impl StreamJoin {
    pub fn of(&self, side: Side) -> &JoinSide {
        if side == Side::Left { &self.left } else { &self.right }
    }
}

#[derive(Debug)]
pub(crate) struct StoreSpec {
    pub name: String,
    pub codec: StoreCodec,
    pub key: Coder,
    pub value: Coder,
    /// None if it is restored from an input.
    pub changelog: Option<Destination>,
}

impl StoreSpec {
    pub fn shape(&self) -> Shape {
        Shape { key: self.key.format(), value: self.value.format(), window: None }
    }

    /// For messages.
    pub fn row_name(&self) -> String {
        format!("the row of the store {:?}", self.name)
    }
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub on_error: Remedy,
    pub on_late: Remedy,
}

#[derive(Debug)]
pub(crate) enum Remedy {
    Stop,
    Skip,
    DeadLetter(Destination),
}

#[derive(Debug)]
pub(crate) struct Destination {
    pub index: usize,
    pub topic: String,
    pub max_bytes: usize,
    pub max_ahead: i64,
    pub max_behind: i64,
    pub needs_key: bool,
}

impl Destination {
    /// Gives the size that the record takes.
    #[inline]
    pub fn check_size(&self, payload: usize, headers: &[Header<'_>]) -> Result<usize> {
        let (size, topic, limit) = (Self::framed_size(payload, headers), &self.topic, self.max_bytes);
        if size > limit {
            return Err(Fault::bad(Cause::public(format_args!(
                "a record of {size} bytes is too large for {topic}, which takes {limit}; raise its max.message.bytes"
            ))));
        }
        Ok(size)
    }

    /// The timestamp that is closest to this one among those that the topic takes.
    pub fn nearest_time(&self, timestamp: i64, now: i64) -> i64 {
        timestamp.max(now.saturating_sub(self.max_behind)).min(now.saturating_add(self.max_ahead))
    }

    /// At least what a record takes in a batch of its own.
    pub fn framed_size(payload: usize, headers: &[Header<'_>]) -> usize {
        const BATCH_AND_RECORD: usize = 100;
        const HEADER: usize = 10;
        let header = |(name, value): &Header<'_>| HEADER + name.len() + value.map_or(0, <[u8]>::len);
        BATCH_AND_RECORD + payload + headers.iter().map(header).sum::<usize>()
    }
}
