//! The steps that are neither aggregates nor joins.

use weir_crds::Duration;
use weir_crds::pipeline::{
    Dedupe, Expression, FlatMap, Format, GroupBy, KeyHandling, Map, Repartition, Step, Table,
};

use super::Compiler;
use super::error::{Path, Result};
use super::flow::{Asked, Data, Flow, Kind, Placement};
use super::graph::NewStore;
use crate::{
    Channel, Encoding, KEY_SLOT, MAX_DURATION_MS, Op, Remedy, StartAt, StoreKind, TopicRef, View, ViewStep,
};
use weir_expr::Type;

impl Compiler<'_> {
    pub(super) fn step(&mut self, path: &Path, step: &Step, flow: Flow) -> Result<Flow> {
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

    fn filter(&mut self, path: &Path, condition: &Expression, flow: Flow) -> Result<Flow> {
        flow.expect(path, condition, Type::Bool)?;
        let (flow, table) = extend_view(path, flow, Some(ViewStep::Filter(condition.0.clone())))?;
        self.graph.append(path, flow, Op::Filter { condition: condition.0.clone(), table })
    }

    fn map(&mut self, path: &Path, map: &Map, flow: Flow) -> Result<Flow> {
        let Map { key, value, headers } = map;
        if key.is_none() && value.is_none() && headers.is_none() {
            return Err(path.invalid("set key, value or headers; for a null, write \"null\" in quotes"));
        }
        if let Some(headers) = headers {
            flow.expect(&path.field("headers"), headers, Type::Map)?;
        }
        let flow = if key.is_some() { flow.into_stream(path)? } else { flow };
        let (flow, table) = extend_view(path, flow, text(value).map(ViewStep::Map))?;
        let flow = flow.assign(path, key.as_ref(), value.as_ref(), None)?;
        self.graph.append(
            path,
            flow,
            Op::Map { key: text(key), value: text(value), headers: text(headers), table },
        )
    }

    fn flat_map(&mut self, path: &Path, flat_map: &FlatMap, flow: Flow) -> Result<Flow> {
        let FlatMap { items, key, value } = flat_map;
        let item = flow.expect(&path.field("items"), items, Type::List)?.item();
        let value = value.clone().unwrap_or_else(|| Expression("item".into()));
        let flow = flow.into_stream(path)?.assign(path, key.as_ref(), Some(&value), Some(item))?;
        self.graph.append(path, flow, Op::FlatMap { items: items.0.clone(), key: text(key), value: value.0 })
    }

    fn group_by(&mut self, path: &Path, group_by: &GroupBy, flow: Flow) -> Result<Flow> {
        let GroupBy { key, value, repartition } = group_by;
        let asked = repartition.clone().unwrap_or_default();
        let name = asked.name.clone();
        if matches!(flow.kind, Kind::Table(_)) {
            flow.assign(path, Some(key), value.as_ref(), None)?;
            return match name {
                Some(name) => self.regroup(path, group_by, flow, &name),
                None => Ok(Flow { kind: Kind::Grouped(Box::new(group_by.clone())), ..flow }),
            };
        }
        let mut flow = flow.into_stream(path)?.assign(path, Some(key), value.as_ref(), None)?;
        flow.placement = Placement::Scattered(asked);
        let op = Op::Map { key: Some(key.0.clone()), value: text(value), headers: None, table: false };
        let flow = self.graph.append(path, flow, op)?;
        match name {
            Some(name) => self.graph.by_key(path, flow, &name, None),
            None => Ok(flow),
        }
    }

    pub(super) fn regroup(
        &mut self,
        path: &Path,
        group_by: &GroupBy,
        flow: Flow,
        name: &str,
    ) -> Result<Flow> {
        let GroupBy { key, value, repartition } = group_by;
        let flow = flow.assign(path, Some(key), value.as_ref(), None)?;
        let channel = self.graph.channel(path, &flow, &repartition.clone().unwrap_or_default(), name)?;
        let writer = Op::Regroup { channel: channel.clone(), key: key.0.clone(), value: text(value) };
        self.graph.pass_through(path, Flow { kind: Kind::Changes, ..flow }, channel, writer)
    }

    fn dedupe(&mut self, path: &Path, dedupe: &Dedupe, flow: Flow) -> Result<Flow> {
        let Dedupe { store, by, per_key, within } = dedupe;
        let flow = flow.into_stream(path)?;
        let (mut by, mut by_value) = (by.as_ref(), false);
        if let Some(expression) = by {
            // A repartition does not carry the window.
            let after = Flow { windowed: false, ..flow.clone() };
            let expr = after.compile(&path.field("by"), expression, &[])?;
            by = by.filter(|_| expr.as_variable() != Some(KEY_SLOT));
            let has_spellings = after.infer(&path.field("by"), expression, &[], &[])?.has_spellings();
            let was_so = self.graph.previous_store(store).is_some();
            by_value = by.is_some() && (has_spellings || was_so) && self.graph.dedupes_by_value(store);
        }
        let flow = match by {
            Some(by) if !per_key => self.gather_by(path, flow, (by, by_value), store)?,
            _ => self.graph.by_key(path, flow, store, None)?,
        };
        let encoded = |format| Data::Encoded(Encoding::new(format, store));
        let (bytes, json) = (encoded(Format::Bytes), encoded(Format::Json));
        let key = match (by, per_key) {
            (None, _) => &flow.key,
            (Some(_), true) => &bytes,
            (Some(_), false) => &json,
        };
        // Both ends of `within` count, and an entry is gone once its time to live has fully passed.
        let kind = StoreKind::KeyValue { ttl: Some(millis(&path.field("within"), *within)? + 1) };
        let new = NewStore { key, value: &bytes, ..NewStore::of(store, kind, &flow) };
        self.graph.store(&path.field("store"), new, None)?;
        let op =
            Op::Dedupe { store: store.clone(), by: by.map(|by| by.0.clone()), per_key: *per_key, by_value };
        self.graph.append(path, flow, op)
    }

    /// Brings records with the same `by` to one task. They keep their keys.
    fn gather_by(
        &mut self,
        path: &Path,
        flow: Flow,
        (by, by_value): (&Expression, bool),
        name: &str,
    ) -> Result<Flow> {
        let channel = Channel { by_value, ..self.graph.channel(path, &flow, &Repartition::default(), name)? };
        let writer =
            Op::Repartition { channel: channel.clone(), by: Some(by.0.clone()), keep_null_keys: true };
        let placement = match &flow.placement {
            Placement::Scattered(asked) => Placement::Scattered(asked.clone()),
            Placement::ByKey { .. } => Placement::Scattered(Repartition::default()),
        };
        Ok(Flow { placement, ..self.graph.pass_through(path, flow, channel, writer)? })
    }

    fn table(&mut self, path: &Path, table: &Table, flow: Flow) -> Result<Flow> {
        path.forbid(
            &[("global", table.global)],
            "a global table is the only step of a pipeline that reads a topic",
        )?;
        if matches!(flow.kind, Kind::Table(_)) && flow.suffix.is_some() {
            return Err(
                path.invalid("this would keep one window of each key; put a map that sets the key before it")
            );
        }
        let source = table.source_as_changelog.then(|| self.restorable_source(path, table)).transpose()?;
        if let Some(topic) = source.as_ref().filter(|topic| self.graph.gathered.contains(*topic)) {
            let cause = format!(
                "{topic} has gained partitions, so none of them has all of a key's records; remove this"
            );
            return Err(path.field("sourceAsChangelog").invalid(cause));
        }
        if source.is_some() && self.graph.policies[&flow.policy].on_error != Remedy::Stop {
            let cause = "a restore would bring back the records that onError dropped; use onError: Stop";
            return Err(path.field("sourceAsChangelog").invalid(cause));
        }
        let flow = self.graph.by_key(path, flow.into_stream(path)?, &table.store, None)?;
        let kind = StoreKind::KeyValue { ttl: positive(&path.field("ttl"), table.ttl)? };
        let asked =
            Asked::new(&path.field("valueSchema"), table.value_format, table.value_schema.as_deref())?;
        let new = NewStore { asked, ..NewStore::of(&table.store, kind, &flow) };
        let store = self.graph.store(&path.field("store"), new, source.as_deref())?;
        let flow = Flow { value: Data::Encoded(store.value), windowed: false, suffix: None, ..flow };
        self.materialize(path, flow, &table.store, Op::Table { store: table.store.clone() })
    }

    /// Adds a step whose results are the rows of `store`.
    pub(super) fn materialize(&mut self, path: &Path, flow: Flow, store: &str, op: Op) -> Result<Flow> {
        let kind = Kind::Table(View { store: store.to_owned(), steps: Vec::new() });
        let flow = self.graph.append(path, Flow { kind, ..flow }, op)?;
        self.tables.insert(store.to_owned(), flow.clone());
        Ok(flow)
    }

    /// Adds the pipeline's global table, if that is what it is.
    pub(super) fn global_table(&mut self, index: usize) -> Result<bool> {
        let pipeline = &self.pipelines[index];
        let [Step::Table(table @ Table { global: true, .. })] = pipeline.steps.as_slice() else {
            return Ok(false);
        };
        let unused = [
            ("to", pipeline.to.is_some()),
            ("attachable", pipeline.attachable),
            ("onError", pipeline.on_error.is_some()),
            ("onLate", pipeline.on_late.is_some()),
        ];
        if let Some((field, _)) = unused.iter().find(|(_, set)| *set) {
            return Err(
                Path::new(index, *field).invalid("no record flows through a global table; remove this")
            );
        }
        let path = Path::new(index, "steps[0]").field("table");
        let topic = self.restorable_source(&path, table)?;
        self.graph.topics.external(
            &Path::new(index, "from").field("topic"),
            TopicRef::local(&topic),
            None,
        )?;
        let (key, value) = super::encodings(&Path::new(index, "from"), &pipeline.from, &topic)?;
        let new = NewStore {
            name: &table.store,
            kind: StoreKind::KeyValue { ttl: None },
            key: &Data::Encoded(key),
            value: &Data::Encoded(value),
            asked: Asked::default(),
            rekeyed: false,
        };
        self.graph.store(&path.field("store"), new, Some(&topic))?;
        self.graph.globals.insert(table.store.clone());
        Ok(true)
    }

    /// The topic that a table is restored from, which must give the very rows that processing it gives.
    fn restorable_source(&self, path: &Path, table: &Table) -> Result<String> {
        let from = &self.pipelines[path.pipeline].from;
        let cause = "a table that is restored from its topic takes all of it, just as it is; remove this";
        let read_as =
            from.value_format.or(from.value_schema.as_ref().map(|_| Format::Avro)).unwrap_or_default();
        let reformats = table.value_format.is_some_and(|format| format != read_as);
        path.forbid(
            &[
                ("ttl", table.ttl.is_some()),
                ("valueFormat", reformats),
                ("valueSchema", table.value_schema.is_some()),
            ],
            cause,
        )?;
        let from_path = Path::new(path.pipeline, "from");
        let start =
            from.start.as_ref().map(|start| super::start_at(&from_path.field("start"), start)).transpose()?;
        let filters = [
            ("pipelines", !from.pipelines.is_empty()),
            ("timestamp", from.timestamp.is_some()),
            ("maxAhead", from.max_ahead.is_some()),
            ("keys", from.keys == Some(KeyHandling::Repartition) || (table.global && from.keys.is_some())),
            ("start", start.is_some_and(|start| start != StartAt::Earliest)),
        ];
        from_path.forbid(&filters, cause)?;
        let topic = from.topic.clone().filter(|_| path.place == "steps[0]");
        topic
            .ok_or_else(|| path.invalid("a table that is restored from its topic is the first step after it"))
    }
}

/// On a table, adds the step to the way its rows are found. Tells whether it is one.
fn extend_view(path: &Path, mut flow: Flow, step: Option<ViewStep>) -> Result<(Flow, bool)> {
    let Kind::Table(view) = &mut flow.kind else { return Ok((flow.into_stream(path)?, false)) };
    view.steps.extend(step);
    Ok((flow, true))
}

pub(super) fn text(expression: &Option<Expression>) -> Option<String> {
    expression.as_ref().map(|expression| expression.0.clone())
}

pub(super) fn millis(path: &Path, duration: Duration) -> Result<i64> {
    let millis = Some(duration.as_millis_i64()).filter(|millis| *millis <= MAX_DURATION_MS);
    millis.ok_or_else(|| path.invalid("this is more than 100 years"))
}

pub(super) fn length(path: &Path, duration: Duration) -> Result<i64> {
    Some(millis(path, duration)?)
        .filter(|millis| *millis > 0)
        .ok_or_else(|| path.invalid("this must be at least 1ms"))
}

pub(super) fn positive(path: &Path, duration: Option<Duration>) -> Result<Option<i64>> {
    duration.map(|duration| length(path, duration)).transpose()
}
