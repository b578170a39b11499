//! A module for each step: how it is compiled, and the [`Facts`] by which the rest of the plan and its edits go.
//!
//! The matches here are the only lists of steps. None has a catch-all arm, so the compiler tells what a new step lacks.

mod aggregate;
mod attach;
mod dedupe;
mod facts;
mod filter;
mod flat_map;
mod function;
mod group_by;
mod join;
mod map;
mod read;
mod table;
mod write;

use std::collections::BTreeMap;

use weir_crds::pipeline::{Pipeline, Step};

use crate::Op;
use crate::builder::flow::{Flow, Kind};
use crate::builder::graph::Graph;
use crate::builder::path::{Path, Result};

pub use facts::{Facts, RowRule, RowTarget, StoreKeys, StoreRole, StoreUse};
pub(crate) use function::check_functions;

const MAX_STEPS: usize = 64;

/// Walks pipelines, and lets each step add its nodes.
pub(crate) struct Compiler<'a> {
    pipelines: &'a [Pipeline],
    pub graph: Graph<'a>,
    progress: BTreeMap<usize, Progress>,
    /// The flow out of each store that a join can name.
    tables: BTreeMap<String, Flow>,
}

enum Progress {
    Started,
    /// A pipeline that fills a global table has no flow.
    Done(Option<Box<Flow>>),
}

impl<'a> Compiler<'a> {
    pub fn new(graph: Graph<'a>) -> Self {
        Self { pipelines: &graph.spec.pipelines, graph, progress: BTreeMap::new(), tables: BTreeMap::new() }
    }

    /// Compiles a pipeline, unless that is done. `asker` is the field that needs it.
    pub fn pipeline(&mut self, index: usize, asker: &Path) -> Result<Option<Flow>> {
        let pipeline = &self.pipelines[index];
        if pipeline.topology.as_deref() != self.graph.topology {
            return Err(asker.invalid(format!(
                "pipeline {:?} is in another topology; pass its results through a topic",
                pipeline.name
            )));
        }
        match self.progress.get(&index) {
            Some(Progress::Done(flow)) => return Ok(flow.as_deref().cloned()),
            Some(Progress::Started) => {
                let cause =
                    format!("pipeline {:?} needs its own results; pass them through a topic", pipeline.name);
                return Err(asker.invalid(cause));
            }
            None => self.progress.insert(index, Progress::Started),
        };
        if pipeline.steps.len() > MAX_STEPS {
            return Err(
                Path::new(index, "steps").invalid(format!("a pipeline has at most {MAX_STEPS} steps"))
            );
        }
        let flow = if self.global_table(index)? { None } else { Some(self.walk(index)?) };
        self.progress.insert(index, Progress::Done(flow.clone().map(Box::new)));
        Ok(flow)
    }

    fn walk(&mut self, index: usize) -> Result<Flow> {
        let pipeline = &self.pipelines[index];
        let path = Path::new(index, "from");
        let mut flow = match (&pipeline.from.topic, pipeline.from.pipelines.is_empty()) {
            (Some(topic), true) => self.read_topic(&path, topic, &pipeline.from)?,
            (None, false) => self.read_pipelines(&path, pipeline)?,
            _ => return Err(path.invalid("give exactly one of topic and pipelines")),
        };
        for (position, step) in pipeline.steps.iter().enumerate() {
            flow = self.step(&Path::new(index, format!("steps[{position}]")), step, flow)?;
        }
        if let Some(sink) = &pipeline.to {
            self.write(&Path::new(index, "to"), sink, flow.clone())?;
        }
        if pipeline.attachable {
            self.attach(&Path::new(index, "attachable"), flow.clone())?;
        }
        Ok(flow)
    }

    fn named_pipeline(&mut self, path: &Path, name: &str) -> Result<Flow> {
        let index = self.pipelines.iter().position(|pipeline| pipeline.name == name);
        let index = index.ok_or_else(|| path.invalid(format!("no pipeline is named {name:?}")))?;
        let flow = self.pipeline(index, path)?;
        flow.ok_or_else(|| {
            path.invalid(format!("{name:?} is a global table, which only join.table can read"))
        })
    }

    fn step(&mut self, path: &Path, step: &Step, flow: Flow) -> Result<Flow> {
        match step {
            Step::Filter(condition) => self.filter(&path.field("filter"), condition, flow),
            Step::Map(map) => self.map(&path.field("map"), map, flow),
            Step::FlatMap(flat_map) => self.flat_map(&path.field("flatMap"), flat_map, flow),
            Step::GroupBy(group_by) => self.group_by(&path.field("groupBy"), group_by, flow),
            Step::Count(count) => self.aggregate(&path.field("count"), count.into(), flow),
            Step::Reduce(reduce) => self.aggregate(&path.field("reduce"), reduce.into(), flow),
            Step::Aggregate(aggregate) => self.aggregate(&path.field("aggregate"), aggregate.into(), flow),
            Step::Dedupe(dedupe) => self.dedupe(&path.field("dedupe"), dedupe, flow),
            Step::Table(table) => self.table(&path.field("table"), table, flow),
            Step::Join(join) => self.join(&path.field("join"), join, flow),
            Step::Function(call) => self.function(&path.field("function"), call, flow),
            Step::ToStream(_) => {
                Ok(Flow { kind: Kind::Stream, ..flow.into_stream(&path.field("toStream"))? })
            }
        }
    }
}

/// The store by which a join can name the step.
fn table_of(step: &Step) -> Option<&str> {
    match step {
        Step::Table(step) => Some(&step.store),
        Step::Count(step) => Some(&step.store),
        Step::Reduce(step) => Some(&step.store),
        Step::Aggregate(step) => Some(&step.store),
        Step::Filter(_)
        | Step::Map(_)
        | Step::FlatMap(_)
        | Step::GroupBy(_)
        | Step::Dedupe(_)
        | Step::Join(_)
        | Step::ToStream(_)
        | Step::Function(_) => None,
    }
}

impl Op {
    pub fn facts(&self) -> Facts<'_> {
        match self {
            Self::Enter => Facts { rows: RowRule::Then(Vec::new()), ..Facts::stateless() },
            Self::Read(op) => op.facts(),
            Self::Filter(op) => op.facts(),
            Self::Map(op) => op.facts(),
            Self::FlatMap(op) => op.facts(),
            Self::Repartition(op) => op.facts(),
            Self::Regroup(op) => op.facts(),
            Self::Table(op) => op.facts(),
            Self::Aggregate(op) => op.facts(),
            Self::Dedupe(op) => op.facts(),
            Self::Lookup(op) => op.facts(),
            Self::TableJoin(op) => op.facts(),
            Self::StreamJoin(op) => op.facts(),
            Self::Function(op) => op.facts(),
            Self::Write(op) => op.facts(),
            Self::Attach(op) => op.facts(),
        }
    }

    /// The stores in which it keeps what follows from its records.
    pub fn stores(&self) -> Vec<&String> {
        self.facts().state().collect()
    }
}
