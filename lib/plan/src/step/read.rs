//! `from`, and the policies that a pipeline sets there.

use weir_crds::pipeline::{Action, Handling, KeyHandling, Pipeline, Source, Start, StartPosition};

use super::Compiler;
use super::facts::Facts;
use crate::builder::flow::{Data, Flow, Placement, RequestedFormat};
use crate::builder::path::{Path, Result, millis};
use crate::plan::features::{IDLE_AFTER, TIMESTAMP_UNIT, VALUES_FEATURE};
use crate::{Encoding, FailureAction, Op, Policy, Read, StartAt, TopicRef};

impl Compiler<'_> {
    pub(super) fn read_topic(&mut self, path: &Path, topic: &str, from: &Source) -> Result<Flow> {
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
            idle_after: from.idle_after.map(|idle| millis(&path.field("idleAfter"), idle)).transpose()?,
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

    pub(super) fn read_pipelines(&mut self, path: &Path, pipeline: &Pipeline) -> Result<Flow> {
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
        let defaults =
            Policy { on_error: FailureAction::Stop, on_late: FailureAction::DeadLetter(late_topic.clone()) };
        let mut policy = parent.map_or(defaults, |parent| self.graph.policies[parent].clone());
        if let Some(handling) = &pipeline.on_error {
            policy.on_error = self.action(&Path::new(index, "onError"), handling)?;
        }
        let is_late_by_default = match &pipeline.on_late {
            None => parent.is_none_or(|parent| self.graph.late_by_default.contains(parent)),
            Some(Handling { action: Action::DeadLetter, topic: None, create: None }) => {
                policy.on_late = FailureAction::DeadLetter(late_topic);
                true
            }
            Some(given) => {
                let implied = (given.action == Action::DeadLetter).then_some(late_topic);
                let handling = Handling { topic: given.topic.clone().or(implied), ..given.clone() };
                policy.on_late = self.action(&Path::new(index, "onLate"), &handling)?;
                false
            }
        };
        self.graph.late_by_default.extend(is_late_by_default.then(|| pipeline.name.clone()));
        self.graph.policies.insert(pipeline.name.clone(), policy);
        Ok(pipeline.name.clone())
    }

    fn action(
        &mut self,
        path: &Path,
        Handling { action, topic, create }: &Handling,
    ) -> Result<FailureAction> {
        Ok(match (action, topic, create) {
            (Action::Stop, None, None) => FailureAction::Stop,
            (Action::Skip, None, None) => FailureAction::Skip,
            (Action::DeadLetter, Some(topic), _) => {
                self.graph.topics.sink(&path.field("topic"), TopicRef::local(topic), create.as_ref())?;
                FailureAction::DeadLetter(topic.clone())
            }
            _ => return Err(path.invalid("DeadLetter needs a topic, and no other action takes one")),
        })
    }
}

impl Read {
    pub(super) fn facts(&self) -> Facts<'_> {
        let needs_values = self.trusts_keys || self.key.reader.is_some() || self.value.reader.is_some();
        let features = vec![
            (VALUES_FEATURE, needs_values),
            (IDLE_AFTER, self.idle_after.is_some()),
            (TIMESTAMP_UNIT, self.timestamp_unit.is_some()),
        ];
        Facts { features, ..Facts::stateless() }
    }
}

/// Of an input's keys and values.
pub(super) fn encodings(path: &Path, from: &Source, topic: &str) -> Result<(Encoding, Encoding)> {
    let key = RequestedFormat::new(&path.field("keySchema"), from.key_format, from.key_schema.as_deref())?;
    let value =
        RequestedFormat::new(&path.field("valueSchema"), from.value_format, from.value_schema.as_deref())?;
    Ok((key.to_read(topic), value.to_read(topic)))
}

pub(super) fn start_at(path: &Path, start: &Start) -> Result<StartAt> {
    match (start.position, &start.time) {
        (Some(StartPosition::Earliest), None) => Ok(StartAt::Earliest),
        (Some(StartPosition::Latest), None) => Ok(StartAt::Latest),
        // Kafka reads a negative time as "earliest" or "latest".
        (None, Some(time)) => Ok(StartAt::Time(time.0.as_millisecond().max(0))),
        _ => Err(path.invalid("give exactly one of position and time")),
    }
}
