//! `table`, of a task or global.

use weir_crds::pipeline::{Format, KeyHandling, Step, Table};

use super::Compiler;
use super::facts::{Facts, RowRule, RowTarget, StoreKeys, StoreRole};
use super::read::{encodings, start_at};
use crate::builder::flow::{Data, Flow, Kind, RequestedFormat};
use crate::builder::graph::NewStore;
use crate::builder::path::{Path, Result, positive};
use crate::{FailureAction, Op, StartAt, StoreKind, TopicRef, View, op};

impl Compiler<'_> {
    pub(super) fn table(&mut self, path: &Path, table: &Table, flow: Flow) -> Result<Flow> {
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
        if source.is_some() && self.graph.policies[&flow.policy].on_error != FailureAction::Stop {
            let cause = "a restore would bring back the records that onError dropped; use onError: Stop";
            return Err(path.field("sourceAsChangelog").invalid(cause));
        }
        let flow = self.graph.by_key(path, flow.into_stream(path)?, &table.store, None)?;
        let kind = StoreKind::KeyValue { ttl: positive(&path.field("ttl"), table.ttl)? };
        let asked = RequestedFormat::new(
            &path.field("valueSchema"),
            table.value_format,
            table.value_schema.as_deref(),
        )?;
        let new = NewStore { asked, ..NewStore::of(&table.store, kind, &flow) };
        let store = self.graph.store(&path.field("store"), new, source.as_deref())?;
        let flow = Flow { value: Data::Encoded(store.value), windowed: false, suffix: None, ..flow };
        self.materialize(path, flow, &table.store, Op::Table(op::Table { store: table.store.clone() }))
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
        let (key, value) = encodings(&Path::new(index, "from"), &pipeline.from, &topic)?;
        let new = NewStore {
            name: &table.store,
            kind: StoreKind::KeyValue { ttl: None },
            key: &Data::Encoded(key),
            value: &Data::Encoded(value),
            asked: RequestedFormat::default(),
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
            from.start.as_ref().map(|start| start_at(&from_path.field("start"), start)).transpose()?;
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

impl op::Table {
    pub(super) fn facts(&self) -> Facts<'_> {
        Facts {
            stores: vec![StoreRole::Table.of(&self.store, StoreKeys::OfRecords)],
            rows: RowRule::OfOwnTable,
            target: RowTarget::Table(&self.store),
            features: Vec::new(),
            filters: false,
            sets_any_time: false,
            emits_at_commit: false,
            waits_before_expiry: false,
            takes_null_keys: false,
            needs_every_update: false,
            runs_in_query: false,
        }
    }
}
