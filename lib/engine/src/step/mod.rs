//! A module for each step: what it holds, how it is built from the plan, and what it does with records and time.
//!
//! [`Step`](crate::Step) lists them.

pub(crate) mod aggregate;
pub(crate) mod attach;
pub(crate) mod dedupe;
pub(crate) mod filter;
pub(crate) mod flat_map;
pub(crate) mod function;
pub(crate) mod lookup;
pub(crate) mod map;
pub(crate) mod read;
pub(crate) mod regroup;
pub(crate) mod repartition;
pub(crate) mod stream_join;
pub(crate) mod table;
pub(crate) mod table_join;
pub(crate) mod write;

use weir_expr::Condition;

use crate::Header;
use crate::builder::{Builder, Built};
use crate::fault::Result;
use crate::graph::{Needs, Node};
use crate::message::{Datum, Message};
use crate::run::Run;
use crate::state::{Due, State, Timer};

pub(crate) trait Processor: Sized {
    type Op;

    /// `index` is that of its node.
    fn new(op: &Self::Op, builder: &Builder<'_>, index: usize) -> Built<Self>;

    /// What it reads of its input, when the steps after it read `wanted`. To encode a datum needs none of it decoded.
    fn needs(&mut self, wanted: &Needs) -> Needs;

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result;

    /// For a message whose key the stores spell as `key`.
    fn process_respelled(
        &self,
        run: &mut Run<'_>,
        node: &Node,
        message: &Message<'_>,
        key: Datum<'_>,
    ) -> Result {
        self.process(run, node, &Message { key, ..*message })
    }

    /// What a record must meet for the step to have any effect. It only spares work.
    fn conditions(&self) -> Vec<Condition> {
        Vec::new()
    }
}

/// A step whose store has entries that fall due as stream time passes. Its `process` calls [`Run::release_due`].
pub(crate) trait Timed {
    fn timer(&self, builder: &Builder<'_>) -> Option<Timer>;

    /// Acts on an entry that has fallen due. False if there was nothing to it, so that it must not count as work.
    fn release(&self, run: &mut Run<'_>, node: &Node, due: &Due, headers: &[Header<'_>]) -> Result<bool>;

    /// A task has loaded its stores' clocks.
    fn resume(&self, _state: &mut State) {}
}
