//! A sub-topology, ready to run: expressions are compiled, and names have become indexes.

pub(crate) mod clocks;
mod needs;
pub(crate) mod orders;
mod view;

use weir_plan::InputTiming;

use crate::destination::Destination;
use crate::fault::Result;
use crate::filter_index::FilterIndex;
use crate::function::Function;
use crate::keys::CopartitionGroup;
use crate::message::Coder;
use crate::state::{StoreSpec, Timer};
use crate::{Partition, Step};
use clocks::Clocks;
use orders::Orders;

pub(crate) use needs::{Needs, RIGHT_SLOT};
pub(crate) use view::{View, ViewStep};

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
    pub copartition_groups: Vec<CopartitionGroup>,
    pub orders: Orders,
}

impl Graph {
    #[inline]
    pub fn functions(&self) -> impl Iterator<Item = (&Node, &Function)> {
        let nodes = self.calling.iter().map(|index| &self.nodes[*index]);
        nodes.filter_map(
            |node| if let Step::Function(step) = &node.step { Some((node, &**step)) } else { None },
        )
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

#[derive(Debug)]
pub(crate) struct Node {
    pub index: usize,
    /// Its pipeline and step, for messages.
    pub place: String,
    pub policy: usize,
    pub step: Step,
    pub next: Vec<usize>,
    /// Of the positions in `next`, if there are many.
    pub branches: Option<FilterIndex>,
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
pub(crate) struct Policy {
    pub on_error: FailureAction,
    pub on_late: FailureAction,
}

#[derive(Debug)]
pub(crate) enum FailureAction {
    Stop,
    Skip,
    DeadLetter(Destination),
}

/// Of a node that may be the first to give a record's key to a store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keyed {
    pub group: usize,
    /// No look-up comes before it, which would have seen where the key was placed.
    pub is_first: bool,
}
