//! Turns an app's pipelines into a plan.
//!
//! Each pipeline is walked once, adding nodes to one graph. The graph is then cut into sub-topologies,
//! which keep the numbers that they had in the previous plan.

mod aggregate;
mod circles;
mod error;
mod flow;
mod function;
mod graph;
mod join;
mod keys;
mod query;
mod scope;
mod split;
mod steps;
#[cfg(test)]
mod tests;
mod time;
mod topics;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

pub use error::PlanError;
use error::{Path, Result};
use flow::{Asked, Data, Flow, Placement};
use graph::Graph;
pub use query::compile_query;
use scope::Scope;

use weir_crds::app::StreamAppSpec;
use weir_crds::pipeline::{
    Action, Handling, KeyHandling, Pipeline, Sink, Source, Start, StartPosition, SubjectStrategy,
};

use weir_format::{MemoryRegistry, Part, SchemaRegistry};

use crate::{Encoding, Op, Plan, Policy, Read, Remedy, StartAt, TopicRef, Write};

const MAX_PIPELINES: usize = 256;
const MAX_STEPS: usize = 64;

/// With a `previous` plan, ids stay as they are in it, and an edit that its state does not fit is refused.
/// Pass none when a reset clears the state. It covers the topology that the spec selects, and no other.
pub fn compile(spec: &StreamAppSpec, application_id: &str, previous: Option<&Plan>) -> Result<Plan> {
    compile_selected(spec, application_id, Past::Plan(previous))
}

/// For a reset that clears the state, and reads these inputs again after they have gained partitions.
pub fn compile_gathering(
    spec: &StreamAppSpec,
    application_id: &str,
    inputs: &BTreeSet<String>,
) -> Result<Plan> {
    compile_selected(spec, application_id, Past::Grown(inputs))
}

/// Compiles a spec whose running plan is not at hand, to check it or to learn its names. It refuses nothing
/// that such a plan could allow, and so its result must not be deployed.
pub fn outline(spec: &StreamAppSpec, application_id: &str) -> Result<Plan> {
    compile_selected(spec, application_id, Past::Unknown)
}

/// Checks the expressions of a new app against the Avro schemas that these subjects have.
pub fn check_against(
    spec: &StreamAppSpec,
    application_id: &str,
    subjects: &BTreeMap<String, String>,
) -> Result<()> {
    compile_selected(spec, application_id, Past::Registered(subjects)).map(drop)
}

/// What came before the plan that is compiled.
#[derive(Clone, Copy)]
enum Past<'a> {
    Plan(Option<&'a Plan>),
    Grown(&'a BTreeSet<String>),
    /// No plan, and these schemas.
    Registered(&'a BTreeMap<String, String>),
    Unknown,
}

fn compile_selected(spec: &StreamAppSpec, application_id: &str, past: Past<'_>) -> Result<Plan> {
    let topology = spec.selected_topology.as_deref();
    let mut plan = compile_part(spec, topology, spec.outer_id(application_id), past)?;
    plan.application_id = application_id.to_owned();
    if topology.is_none() {
        plan.topologies = spec.topologies().into_iter().map(str::to_owned).collect();
    }
    topology::check(spec, &plan).map(|()| plan)
}

fn compile_part(
    spec: &StreamAppSpec,
    topology: Option<&str>,
    outer_id: &str,
    past: Past<'_>,
) -> Result<Plan> {
    let pipelines = spec.pipelines.as_slice();
    if !(1..=MAX_PIPELINES).contains(&pipelines.len()) {
        let cause = format!("an app has 1 to {MAX_PIPELINES} pipelines");
        return Err(PlanError::Invalid { path: "spec.pipelines".into(), cause });
    }
    for (index, pipeline) in pipelines.iter().enumerate() {
        let path = Path::new(index, "name");
        path.check_name(&pipeline.name)?;
        if pipelines.iter().take(index).any(|earlier| earlier.name == pipeline.name) {
            return Err(path.invalid(format!("another pipeline is named {:?} too", pipeline.name)));
        }
    }
    function::check(spec)?;
    let prefix = topology.map_or_else(|| outer_id.to_owned(), |name| format!("{outer_id}-{name}"));
    let after = |previous| Graph::new(spec, &prefix, topology, previous);
    let graph = match past {
        Past::Plan(previous) => after(previous),
        Past::Grown(inputs) => Graph { gathered: inputs.clone(), ..after(None) },
        Past::Registered(subjects) => {
            let scope =
                Scope { secrets: spec.secret_names(), subjects: subjects.clone(), ..Scope::default() };
            Graph { scope: Rc::new(scope), ..after(None) }
        }
        Past::Unknown => Graph { may_be_running: true, ..after(None) },
    };
    let mut compiler = Compiler { pipelines, graph, progress: BTreeMap::new(), tables: BTreeMap::new() };
    for index in (0..pipelines.len()).filter(|index| pipelines[*index].topology.as_deref() == topology) {
        compiler.pipeline(index, &Path::new(index, "from"))?;
    }
    compiler.graph.into_plan()
}

struct Compiler<'a> {
    pipelines: &'a [Pipeline],
    graph: Graph<'a>,
    progress: BTreeMap<usize, Progress>,
    /// The flow out of each store that a join can name.
    tables: BTreeMap<String, Flow>,
}

enum Progress {
    Started,
    /// A pipeline that fills a global table has no flow.
    Done(Option<Box<Flow>>),
}

impl Compiler<'_> {
    /// Compiles a pipeline, unless that is done. `asker` is the field that needs it.
    fn pipeline(&mut self, index: usize, asker: &Path) -> Result<Option<Flow>> {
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

    fn read_topic(&mut self, path: &Path, topic: &str, from: &Source) -> Result<Flow> {
        self.graph.topics.external(&path.field("topic"), TopicRef::local(topic), None)?;
        if let Some(start) = &from.start {
            let path = path.field("start");
            self.graph.topics.start(&path, topic, start_at(&path, start)?)?;
        }
        let lacks_timestamp = from.timestamp_unit.is_some() && from.timestamp.is_none();
        path.forbid(
            &[("timestampUnit", lacks_timestamp)],
            "this is the unit of what timestamp gives; set that too",
        )?;
        let (key, value) = encodings(path, from, topic)?;
        let read = Read {
            topic: topic.to_owned(),
            key,
            value,
            trusts_keys: from.keys == Some(KeyHandling::Trust),
            timestamp: from.timestamp.as_ref().map(|timestamp| timestamp.0.clone()),
            timestamp_unit: from.timestamp_unit,
            max_ahead: from.max_ahead.map(|ahead| ahead.as_millis_i64()),
            idle_after: from
                .idle_after
                .map(|idle| steps::millis(&path.field("idleAfter"), idle))
                .transpose()?,
            changes: false,
        };
        let [key, value] = [&read.key, &read.value].map(|encoding| Data::Encoded(encoding.clone()));
        let placement = Placement::ByKey { topics: [topic.to_owned()].into(), rekeyed: false };
        let flow = Flow::new(
            key,
            value,
            placement,
            self.declare_policy(path.pipeline, None)?,
            self.graph.scope.clone(),
        );
        let flow = Flow { trusts_keys: read.trusts_keys, ..flow };
        if let Some(timestamp) = &from.timestamp {
            flow.infer(&path.field("timestamp"), timestamp, &[], &[])?;
        }
        let flow = self.graph.append(path, flow, Op::Read(read))?;
        let is_gathered = from.keys == Some(KeyHandling::Repartition) || self.graph.gathered.contains(topic);
        if is_gathered { self.graph.gather(path, flow) } else { Ok(flow) }
    }

    fn read_pipelines(&mut self, path: &Path, pipeline: &Pipeline) -> Result<Flow> {
        let from = &pipeline.from;
        let topic_only = [
            ("keyFormat", from.key_format.is_some()),
            ("valueFormat", from.value_format.is_some()),
            ("keySchema", from.key_schema.is_some()),
            ("valueSchema", from.value_schema.is_some()),
            ("keys", from.keys.is_some()),
            ("timestamp", from.timestamp.is_some()),
            ("timestampUnit", from.timestamp_unit.is_some()),
            ("maxAhead", from.max_ahead.is_some()),
            ("idleAfter", from.idle_after.is_some()),
            ("start", from.start.is_some()),
        ];
        path.forbid(&topic_only, "this applies to a topic; set it in the pipeline that reads one")?;

        let mut merged: Option<Flow> = None;
        for (position, name) in from.pipelines.iter().enumerate() {
            let path = path.field(&format!("pipelines[{position}]"));
            if from.pipelines.iter().take(position).any(|earlier| earlier == name) {
                return Err(path.invalid(format!("{name:?} is listed twice")));
            }
            let flow = self.named_pipeline(&path, name)?;
            merged = Some(match merged {
                None => flow,
                Some(merged) => merged.into_stream(&path)?.merge(flow.into_stream(&path)?),
            });
        }
        let mut flow = merged.ok_or_else(|| path.invalid("name a pipeline"))?;
        let declares = pipeline.on_error.is_some() || pipeline.on_late.is_some();
        if declares {
            flow.policy = self.declare_policy(path.pipeline, Some(&flow.policy))?;
        }
        if declares || flow.tails.len() > 1 { self.graph.append(path, flow, Op::Enter) } else { Ok(flow) }
    }

    /// Returns the policy's name, which is the pipeline's. What it leaves out comes from the policy `parent`.
    fn declare_policy(&mut self, index: usize, parent: Option<&str>) -> Result<String> {
        let (pipeline, late_topic) = (&self.pipelines[index], self.graph.late_topic());
        let defaults = Policy { on_error: Remedy::Stop, on_late: Remedy::DeadLetter(late_topic.clone()) };
        let mut policy = parent.map_or(defaults, |parent| self.graph.policies[parent].clone());
        if let Some(handling) = &pipeline.on_error {
            policy.on_error = self.remedy(&Path::new(index, "onError"), handling)?;
        }
        let is_late_by_default = match &pipeline.on_late {
            None => parent.is_none_or(|parent| self.graph.late_by_default.contains(parent)),
            Some(Handling { action: Action::DeadLetter, topic: None, create: None }) => {
                policy.on_late = Remedy::DeadLetter(late_topic);
                true
            }
            Some(given) => {
                let implied = (given.action == Action::DeadLetter).then_some(late_topic);
                let handling = Handling { topic: given.topic.clone().or(implied), ..given.clone() };
                policy.on_late = self.remedy(&Path::new(index, "onLate"), &handling)?;
                false
            }
        };
        self.graph.late_by_default.extend(is_late_by_default.then(|| pipeline.name.clone()));
        self.graph.policies.insert(pipeline.name.clone(), policy);
        Ok(pipeline.name.clone())
    }

    fn remedy(&mut self, path: &Path, Handling { action, topic, create }: &Handling) -> Result<Remedy> {
        Ok(match (action, topic, create) {
            (Action::Stop, None, None) => Remedy::Stop,
            (Action::Skip, None, None) => Remedy::Skip,
            (Action::DeadLetter, Some(topic), _) => {
                self.graph.topics.sink(&path.field("topic"), TopicRef::local(topic), create.as_ref())?;
                Remedy::DeadLetter(topic.clone())
            }
            _ => return Err(path.invalid("DeadLetter needs a topic, and no other action takes one")),
        })
    }

    fn write(&mut self, path: &Path, sink: &Sink, flow: Flow) -> Result<()> {
        let flow = flow.into_stream(path)?;
        let connection =
            sink.connection.clone().filter(|connection| *connection != self.graph.spec.connection);
        let topic = TopicRef { name: sink.topic.clone(), connection };
        self.graph.topics.sink(&path.field("topic"), topic.clone(), sink.create.as_ref())?;
        let key = Asked::new(&path.field("keySchema"), sink.key_format, sink.key_schema.as_deref())?;
        let value = Asked::new(&path.field("valueSchema"), sink.value_format, sink.value_schema.as_deref())?;
        let (key, value) = (flow.key.encoding(key, &sink.topic), flow.value.encoding(value, &sink.topic));
        let key = named(&path.field("keySubjectStrategy"), key, sink.key_subject_strategy, &sink.key_schema)?;
        let value = named(
            &path.field("valueSubjectStrategy"),
            value,
            sink.value_subject_strategy,
            &sink.value_schema,
        )?;
        let write = Write { topic, key, value, window: flow.suffix };
        self.graph.append(path, flow, Op::Write(write)).map(drop)
    }
}

/// Of an input's keys and values.
fn encodings(path: &Path, from: &Source, topic: &str) -> Result<(Encoding, Encoding)> {
    let key = Asked::new(&path.field("keySchema"), from.key_format, from.key_schema.as_deref())?;
    let value = Asked::new(&path.field("valueSchema"), from.value_format, from.value_schema.as_deref())?;
    Ok((key.to_read(topic), value.to_read(topic)))
}

/// A sink's encoding, with the way in which its subject is named.
fn named(
    path: &Path,
    encoding: Option<Encoding>,
    strategy: Option<SubjectStrategy>,
    schema: &Option<String>,
) -> Result<Option<Encoding>> {
    let Some(strategy) = strategy.filter(|strategy| *strategy != SubjectStrategy::TopicName) else {
        return Ok(encoding);
    };
    let Some(encoding) = encoding.filter(|_| schema.is_some()) else {
        return Err(path.invalid("the record's name comes from its schema; give that beside this"));
    };
    let encoding = Encoding { strategy: Some(strategy), ..encoding };
    let registry: Arc<dyn SchemaRegistry> = Arc::new(MemoryRegistry::default());
    encoding.codec(Part::Value, Some(&registry)).map_err(|error| path.invalid(error.to_string()))?;
    Ok(Some(encoding))
}

fn start_at(path: &Path, start: &Start) -> Result<StartAt> {
    match (start.position, &start.time) {
        (Some(StartPosition::Earliest), None) => Ok(StartAt::Earliest),
        (Some(StartPosition::Latest), None) => Ok(StartAt::Latest),
        // Kafka reads a negative time as "earliest" or "latest".
        (None, Some(time)) => Ok(StartAt::Time(time.0.as_millisecond().max(0))),
        _ => Err(path.invalid("give exactly one of position and time")),
    }
}
