//! The `function` step.

use weir_crds::app::StreamAppSpec;
use weir_crds::pipeline::{Call, Format};

use super::Compiler;
use super::facts::{Facts, RowRule, RowTarget, StoreKeys, StoreRole};
use crate::builder::flow::{Data, Flow, Kind, Placement, RequestedFormat};
use crate::builder::graph::NewStore;
use crate::builder::path::{Path, Result};
use crate::{Encoding, FunctionCall, Op, PlanError, StoreKind};

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;

/// What the schema cannot say of `spec.functions`.
pub(crate) fn check_functions(spec: &StreamAppSpec) -> Result<()> {
    for (index, function) in spec.functions.iter().enumerate() {
        let name = function.name.as_str();
        let is_taken = name == "weir"
            || spec.functions[..index].iter().any(|earlier| earlier.name == name)
            || spec.pod.containers.iter().any(|own| own.0.get("name").is_some_and(|own| own == name));
        let (field, cause) = if is_taken {
            ("name", format!("another container of the pod is named {name:?}; choose another name"))
        } else if function.timeout.is_some_and(|timeout| !(1..=MAX_TIMEOUT_MS).contains(&timeout.as_millis()))
        {
            ("timeout", "this must be between 1ms and 1h".to_owned())
        } else {
            continue;
        };
        return Err(PlanError::Invalid { path: format!("spec.functions[{index}].{field}"), cause });
    }
    Ok(())
}

impl Compiler<'_> {
    pub(super) fn function(&mut self, path: &Path, call: &Call, flow: Flow) -> Result<Flow> {
        let function = self.graph.spec.functions.iter().find(|function| function.name == call.name);
        let function = function.ok_or_else(|| {
            path.field("name").invalid(format!("spec.functions has no {:?}; add it there", call.name))
        })?;
        let stores: Vec<_> = call.stores.iter().map(|store| store.store.clone()).collect();
        let timers = call.timers.as_ref().map(|timers| timers.store.clone());

        let mut flow = flow.into_stream(path)?;
        if let Some(name) = self.repartition_name(stores.iter().chain(&timers)) {
            flow = self.graph.by_key(path, flow, name, None)?;
        }
        for (index, store) in call.stores.iter().enumerate() {
            let path = path.field(&format!("stores[{index}]"));
            let value = Data::Encoded(written(&path.field("valueFormat"), store.value_format)?);
            let new = NewStore::of(&store.store, StoreKind::KeyValue { ttl: None }, &flow);
            self.graph.store(&path.field("store"), NewStore { value: &value, ..new }, None)?;
        }
        if let Some(store) = &timers {
            let value = Data::Encoded(Encoding::new(Format::Bytes, store));
            let new = NewStore { value: &value, ..NewStore::of(store, StoreKind::Timers, &flow) };
            self.graph.store(&path.field("timers.store"), new, None)?;
        }

        let new_key = call.key_format.map(|format| written(&path.field("keyFormat"), Some(format)));
        let call = FunctionCall {
            function: call.name.clone(),
            handler: call.handler.clone().unwrap_or_else(|| call.name.clone()),
            timeout_ms: function.timeout.map_or(DEFAULT_TIMEOUT_MS, |timeout| timeout.as_millis()),
            key: read(&flow.key),
            value: read(&flow.value),
            output_key: new_key.transpose()?,
            output_value: written(&path.field("valueFormat"), call.value_format)?,
            stores,
            timers,
        };
        if let Some(key) = &call.output_key {
            (flow.key, flow.placement) =
                (Data::Encoded(key.clone()), Placement::Scattered(Default::default()));
        }
        let value = Data::Encoded(call.output_value.clone());
        let flow = Flow { kind: Kind::Stream, value, windowed: false, suffix: None, ..flow };
        self.graph.append(path, flow, Op::Function(call))
    }

    /// The first store's, unless another's is in use: the records in that topic must still be read.
    fn repartition_name<'n>(&self, stores: impl Iterator<Item = &'n String>) -> Option<&'n String> {
        let is_in_use = |store: &String| {
            let topic = self.graph.repartition_topic(store);
            self.graph.previous.is_some_and(|plan| plan.channels().any(|channel| channel.topic == topic))
        };
        stores.min_by_key(|store| !is_in_use(store))
    }
}

/// How a function gets a key or a value.
fn read(data: &Data) -> Encoding {
    let own = data.encoding(RequestedFormat::default(), "").filter(|own| own.format != Format::Avro);
    own.unwrap_or_else(|| Encoding::new(Format::Json, ""))
}

fn written(path: &Path, format: Option<Format>) -> Result<Encoding> {
    if format == Some(Format::Avro) {
        return Err(path.invalid("a function cannot write avro; use json, which a sink can convert"));
    }
    Ok(Encoding::new(format.unwrap_or(Format::Json), ""))
}

impl FunctionCall {
    pub(super) fn facts(&self) -> Facts<'_> {
        let stores = self.stores.iter().chain(&self.timers);
        Facts {
            stores: stores.map(|name| StoreRole::State.of(name, StoreKeys::OfRecords)).collect(),
            rows: RowRule::None,
            target: RowTarget::None,
            features: Vec::new(),
            filters: true,
            sets_any_time: true,
            emits_at_commit: false,
            waits_before_expiry: false,
            takes_null_keys: false,
            needs_every_update: true,
            runs_in_query: false,
        }
    }
}
