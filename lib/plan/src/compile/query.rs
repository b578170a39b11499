//! Attachable pipelines, and the queries that read them.

use weir_crds::pipeline::{Expression, FlatMap, Format, Map, Repartition};
use weir_crds::query::{QueryStep, StreamQuerySpec};

use super::Compiler;
use super::error::{Path, PlanError, Result};
use super::flow::{Asked, Data, Flow, Placement};
use super::graph::NewStore;
use super::steps::text;
use crate::{Attachment, Encoding, Op, Plan, QueryPlan, StoreKind, TopicRef, Write};
use weir_expr::Type;

impl Compiler<'_> {
    pub(super) fn attach(&mut self, path: &Path, flow: Flow) -> Result<()> {
        let flow = flow.into_stream(path)?;
        let store = format!("weir-queries-{}", self.pipelines[path.pipeline].name);
        let bytes = Data::Encoded(Encoding::new(Format::Bytes, &store));
        let new = NewStore::of(&store, StoreKind::KeyValue { ttl: None }, &flow);
        self.graph.store(path, NewStore { key: &bytes, value: &bytes, rekeyed: false, ..new }, None)?;
        let [key, value] = [&flow.key, &flow.value].map(|data| data.encoding(Asked::default(), &store));
        let attachment = Attachment { store, key, value, windowed: flow.windowed, suffix: flow.suffix };
        self.graph.append(path, flow, Op::Attach(attachment)).map(drop)
    }
}

/// Compiles a query against the plan that runs. `connection` is that of its topic, unless it is the app's.
pub fn compile_query(spec: &StreamQuerySpec, plan: &Plan, connection: Option<&str>) -> Result<QueryPlan> {
    let pipeline = &spec.from.pipeline;
    let (_, attachment) =
        plan.attachment(pipeline).ok_or_else(|| PlanError::NotAttachable(pipeline.clone()))?;
    let topic = TopicRef { name: spec.to.topic.clone(), connection: connection.map(str::to_owned) };
    let path = Path::of_query("to");
    path.field("topic").check_name(&topic.name)?;
    if plan.topics.iter().any(|planned| planned.topic == topic) {
        return Err(path.field("topic").invalid("the app uses this topic itself; choose another name"));
    }

    let data = |encoding: &Option<Encoding>| encoding.clone().map_or(Data::of(Type::Any), Data::Encoded);
    let scattered = Placement::Scattered(Repartition::default());
    let mut flow = Flow {
        windowed: attachment.windowed,
        suffix: attachment.suffix,
        ..Flow::new(
            data(&attachment.key),
            data(&attachment.value),
            scattered,
            String::new(),
            Default::default(),
        )
    };
    let mut steps = Vec::new();
    for (position, asked) in spec.steps.iter().enumerate() {
        steps.push(step(&Path::of_query(format!("steps[{position}]")), asked, &mut flow)?);
    }
    let encoding = |data: &Data, format| Ok(data.encoding(Asked::new(&path, format, None)?, &topic.name));
    let (key, value) =
        (encoding(&flow.key, spec.to.key_format)?, encoding(&flow.value, spec.to.value_format)?);
    steps.push(Op::Write(Write { topic: topic.clone(), key, value, window: flow.suffix }));
    Ok(QueryPlan { pipeline: pipeline.clone(), steps, topic })
}

fn step(path: &Path, step: &QueryStep, flow: &mut Flow) -> Result<Op> {
    Ok(match step {
        QueryStep::Filter(condition) => {
            flow.expect(&path.field("filter"), condition, Type::Bool)?;
            Op::Filter { condition: condition.0.clone(), table: false }
        }
        QueryStep::Map(Map { key, value, headers }) => {
            let path = path.field("map");
            if let Some(headers) = headers {
                flow.expect(&path.field("headers"), headers, Type::Map)?;
            }
            *flow = flow.assign(&path, key.as_ref(), value.as_ref(), None)?;
            Op::Map { key: text(key), value: text(value), headers: text(headers), table: false }
        }
        QueryStep::FlatMap(FlatMap { items, key, value }) => {
            let path = path.field("flatMap");
            let item = flow.expect(&path.field("items"), items, Type::List)?.item();
            let value = value.clone().unwrap_or_else(|| Expression("item".into()));
            *flow = flow.assign(&path, key.as_ref(), Some(&value), Some(item))?;
            Op::FlatMap { items: items.0.clone(), key: text(key), value: value.0 }
        }
    })
}
