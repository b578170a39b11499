//! `to`.

use std::sync::Arc;

use weir_crds::pipeline::{Sink, SubjectStrategy};
use weir_format::{MemoryRegistry, Part, SchemaRegistry};

use super::Compiler;
use super::facts::{Facts, RowTarget};
use crate::builder::flow::{Flow, RequestedFormat};
use crate::builder::path::{Path, Result};
use crate::plan::features::VALUES_FEATURE;
use crate::{Encoding, Op, TopicRef, Write};

impl Compiler<'_> {
    pub(super) fn write(&mut self, path: &Path, sink: &Sink, flow: Flow) -> Result<()> {
        let flow = flow.into_stream(path)?;
        let connection =
            sink.connection.clone().filter(|connection| *connection != self.graph.spec.connection);
        let topic = TopicRef { name: sink.topic.clone(), connection };
        self.graph.topics.sink(&path.field("topic"), topic.clone(), sink.create.as_ref())?;
        let key =
            RequestedFormat::new(&path.field("keySchema"), sink.key_format, sink.key_schema.as_deref())?;
        let value = RequestedFormat::new(
            &path.field("valueSchema"),
            sink.value_format,
            sink.value_schema.as_deref(),
        )?;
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

impl Write {
    pub(super) fn facts(&self) -> Facts<'_> {
        let has_strategy = self.key.iter().chain(&self.value).any(|own| own.strategy.is_some());
        Facts {
            target: RowTarget::Sink(self),
            features: vec![(VALUES_FEATURE, has_strategy)],
            runs_in_query: true,
            ..Facts::stateless()
        }
    }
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
