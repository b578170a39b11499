//! Compiles a query against an attachable pipeline.

use weir_crds::pipeline::{Expression, FlatMap, Map, Repartition};
use weir_crds::query::{QueryStep, StreamQuerySpec};
use weir_expr::Type;

use crate::builder::flow::{Data, Flow, Placement, RequestedFormat};
use crate::builder::path::{Path, Result, text};
use crate::{Encoding, Op, Plan, PlanError, QueryPlan, TopicRef, Write, op};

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
    let encoding =
        |data: &Data, format| Ok(data.encoding(RequestedFormat::new(&path, format, None)?, &topic.name));
    let (key, value) =
        (encoding(&flow.key, spec.to.key_format)?, encoding(&flow.value, spec.to.value_format)?);
    steps.push(Op::Write(Write { topic: topic.clone(), key, value, window: flow.suffix }));
    Ok(QueryPlan { pipeline: pipeline.clone(), steps, topic })
}

fn step(path: &Path, step: &QueryStep, flow: &mut Flow) -> Result<Op> {
    Ok(match step {
        QueryStep::Filter(condition) => {
            flow.expect(&path.field("filter"), condition, Type::Bool)?;
            Op::Filter(op::Filter { condition: condition.0.clone(), table: false })
        }
        QueryStep::Map(Map { key, value, headers }) => {
            let path = path.field("map");
            if let Some(headers) = headers {
                flow.expect(&path.field("headers"), headers, Type::Map)?;
            }
            *flow = flow.assign(&path, key.as_ref(), value.as_ref(), None)?;
            Op::Map(op::Map { key: text(key), value: text(value), headers: text(headers), table: false })
        }
        QueryStep::FlatMap(FlatMap { items, key, value }) => {
            let path = path.field("flatMap");
            let item = flow.expect(&path.field("items"), items, Type::List)?.item();
            let value = value.clone().unwrap_or_else(|| Expression("item".into()));
            *flow = flow.assign(&path, key.as_ref(), Some(&value), Some(item))?;
            Op::FlatMap(op::FlatMap { items: items.0.clone(), key: text(key), value: value.0 })
        }
    })
}
