//! The stream engine: records in, outputs and state changes out. It does no I/O and reads no clock.
//!
//! A [`Program`] is a plan made ready to run. A [`Task`] runs one partition of it: `offer` it records,
//! `seal` a [`Batch`], commit that in one transaction, apply it to the stores, and `confirm`.
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
mod builder;
mod destination;
mod fault;
mod filter_index;
mod formula;
mod function;
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
mod graph;
mod headers;
mod input;
mod keys;
mod memory_store;
mod message;
mod outputs;
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
mod program;
mod progress;
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
mod query;
mod record;
mod run;
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
mod saved_clocks;
mod simulation;
mod state;
mod step;
mod store;
mod task;
#[cfg(test)]
mod tests;
mod wire;
mod write_set;

pub use builder::{Environment, ProgramError};
pub use function::Call;
pub use input::QUEUE_ALLOWANCE;
pub use keys::{SourceTable, likely_partitions};
pub use memory_store::MemoryStore;
pub use outputs::{Output, Outputs, Partition, Shape};
pub use program::Program;
pub use progress::{ObservedOffsets, ProgressMark, ProgressTracker};
pub use query::{Query, QueryOrder, QuerySet};
pub use record::{Header, Position, Record, TaskError};
pub use run::Stats;
pub use simulation::{Cluster, Produced, Simulation};
pub use state::{Found, KeyRange, Keys, Logged, Lookup, RestoreError, StoreChanges, StoreCodec};
pub use store::{Blob, Store, StoreError, Visit};
pub use task::{Batch, Task};
pub use weir_format::{Cause, printable};
use weir_plan::metadata;
pub use write_set::WriteSet;

use weir_plan::Op;

use crate::builder::{Builder, Built};
use crate::graph::{Needs, Node};
use crate::message::{Datum, Message};
use crate::run::Run;
use crate::step::{Processor, Timed};

macro_rules! steps {
    (untimed { $($untimed:ident($a:ty),)* } timed { $($timed:ident($b:ty),)* }) => {
        steps!($($untimed($a))* $($timed($b))*);

        impl Step {
            fn timed(&self) -> Option<&dyn Timed> {
                match self {
                    Self::Enter $(| Self::$untimed(_))* => None,
                    $(Self::$timed(step) => Some(step),)*
                }
            }
        }
    };
    ($($name:ident($step:ty))*) => {
        /// Any step, with static dispatch. A graph holds steps and a step runs the rest of its graph, so this stands
        /// above both.
        #[derive(Debug)]
        enum Step {
            /// Where records come under a pipeline's own policy.
            Enter,
            $($name($step),)*
        }

        impl Step {
            fn new(op: &Op, builder: &Builder<'_>, index: usize) -> Built<Self> {
                match op {
                    Op::Enter => Ok(Self::Enter),
                    $(Op::$name(op) => Processor::new(op, builder, index).map(Self::$name),)*
                }
            }

            fn needs(&mut self, wanted: &Needs) -> Needs {
                match self {
                    Self::Enter => wanted.clone(),
                    $(Self::$name(step) => step.needs(wanted),)*
                }
            }

            #[inline]
            fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> fault::Result {
                match self {
                    Self::Enter => run.forward(node, message),
                    $(Self::$name(step) => step.process(run, node, message),)*
                }
            }

            fn process_respelled(
                &self,
                run: &mut Run<'_>,
                node: &Node,
                message: &Message<'_>,
                key: Datum<'_>,
            ) -> fault::Result {
                match self {
                    Self::Enter => run.forward(node, message),
                    $(Self::$name(step) => step.process_respelled(run, node, message, key),)*
                }
            }

            fn conditions(&self) -> Vec<weir_expr::Condition> {
                match self {
                    Self::Enter => Vec::new(),
                    $(Self::$name(step) => step.conditions(),)*
                }
            }
        }
    };
}

// Each has the name of its `Op`, and is a `Processor`. The timed ones are `Timed` too.
steps! {
    untimed {
        Read(step::read::Read),
        Filter(step::filter::Filter),
        Map(step::map::Map),
        FlatMap(step::flat_map::FlatMap),
        Repartition(step::repartition::Repartition),
        Regroup(step::regroup::Regroup),
        Lookup(step::lookup::Lookup),
        TableJoin(step::table_join::TableJoin),
        Function(Box<function::Function>),
        Write(step::write::Write),
        Attach(step::attach::Attach),
    }
    timed {
        Table(step::table::Table),
        Aggregate(step::aggregate::Aggregate),
        Dedupe(step::dedupe::Dedupe),
        StreamJoin(step::stream_join::StreamJoin),
    }
}
