//! Joins: a stream with a table, a table with a table, and a stream with a stream.

use weir_crds::pipeline::{Join, JoinKind, JoinStoreNames, Step, Within};

use super::facts::{Facts, RowRule, RowTarget, StoreKeys, StoreRole};
use super::{Compiler, table_of};
use crate::builder::flow::{Data, Flow, Kind, Placement};
use crate::builder::graph::NewStore;
use crate::builder::path::{Path, Result, millis, positive, text};
use crate::{Encoding, JoinWindow, KEY_SLOT, Op, SIDES, Side, StoreKind, StreamJoin, View, ViewStep, op};

impl Compiler<'_> {
    pub(super) fn join(&mut self, path: &Path, join: &Join, flow: Flow) -> Result<Flow> {
        let table = match (&join.table, &join.stream) {
            (Some(table), None) => table,
            (None, Some(stream)) => return self.join_stream(path, join, stream, flow),
            _ => return Err(path.invalid("give exactly one of table and stream")),
        };
        let stream_only = [
            ("within", join.within.is_some()),
            ("store", join.store.is_some()),
            ("storeNames", join.store_names.is_some()),
        ];
        path.forbid(&stream_only, "only a join with a stream takes this; remove it")?;
        let right = self.named_table(&path.field("table"), table)?;
        if let (Some(lookup), Some(_)) = (&join.lookup, &right) {
            let path = path.field("lookup");
            if flow.compile(&path, lookup, &[])?.as_variable() != Some(KEY_SLOT) {
                return Err(path.invalid(match flow.kind {
                    Kind::Table(_) => "tables join by key, and foreign-key joins are not supported",
                    Kind::Stream | Kind::Updates | Kind::Grouped(_) | Kind::Changes =>
                        "a task holds only its own keys of this table; set the key with groupBy, or make the table global",
                }));
            }
        }
        match (flow.kind.clone(), right) {
            (Kind::Table(view), Some(right)) => self.join_tables(path, join, table, (flow, view), right),
            (Kind::Table(_), None) => {
                Err(path.invalid("only a stream joins a global table; put toStream before this"))
            }
            (_, right) => self.look_up(path, join, table, flow.into_stream(path)?, right),
        }
    }

    /// The flow out of a store. A global one has none.
    fn named_table(&mut self, path: &Path, store: &str) -> Result<Option<Flow>> {
        if !self.tables.contains_key(store) {
            let fills = |step: &Step| table_of(step) == Some(store);
            let index = self.pipelines.iter().position(|pipeline| pipeline.steps.iter().any(fills));
            let unknown =
                || path.invalid(format!("no table, count, reduce or aggregate has a store named {store:?}"));
            self.pipeline(index.ok_or_else(unknown)?, path)?;
        }
        match self.tables.get(store) {
            Some(table) if table.windowed => Err(path.invalid("a windowed table cannot be joined by key")),
            table => Ok(table.cloned()),
        }
    }

    fn look_up(
        &mut self,
        path: &Path,
        join: &Join,
        table: &str,
        flow: Flow,
        right: Option<Flow>,
    ) -> Result<Flow> {
        let outer = join.kind == JoinKind::Outer;
        path.forbid(&[("type", outer)], "a table's updates give no results here; use Inner or Left")?;
        let store = self.graph.stores[table].clone();
        let mut flow = flow;
        if let Some(right) = &right {
            let name = format!("{}-{table}", self.pipelines[path.pipeline].name);
            flow = self.graph.by_key(path, flow, &name, Some(&store.key))?;
            self.meet_by_key(path, &flow, right)?;
        }
        if let Some(lookup) = &join.lookup {
            flow.infer(&path.field("lookup"), lookup, &[], &[])?;
        }
        flow.value = flow.infer(
            &path.field("value"),
            &join.value,
            SIDES,
            &[&flow.value, &Data::Encoded(store.value)],
        )?;
        let op = Op::Lookup(op::Lookup {
            store: store.name,
            global: right.is_none(),
            optional: join.kind == JoinKind::Left,
            lookup: text(&join.lookup),
            value: join.value.0.clone(),
        });
        self.graph.append(path, flow, op)
    }

    fn join_tables(
        &mut self,
        path: &Path,
        join: &Join,
        table: &str,
        left: (Flow, View),
        right: Flow,
    ) -> Result<Flow> {
        let (left, mut view) = left;
        if left.windowed {
            return Err(path.invalid("a windowed table cannot be joined by key; put toStream before this"));
        }
        if view.stores().any(|store| store == table) {
            // Both sides would change at once, and each would report an old row that never was.
            return Err(path
                .field("table")
                .invalid("this table is already part of the left side; use a map"));
        }
        self.meet_by_key(path, &left, &right)?;
        let (kind, value) = (join.kind, join.value.0.clone());
        let side = |side, other| Op::TableJoin(op::TableJoin { side, kind, other, value: value.clone() });
        let ops = [
            side(Side::Left, View { store: table.to_owned(), steps: Vec::new() }),
            side(Side::Right, view.clone()),
        ];
        view.steps.push(ViewStep::Join { store: table.to_owned(), kind, value });
        Ok(Flow { kind: Kind::Table(view), ..self.append_sides(path, join, left, right, ops)? })
    }

    fn join_stream(&mut self, path: &Path, join: &Join, stream: &str, left: Flow) -> Result<Flow> {
        path.forbid(&[("lookup", join.lookup.is_some())], "streams join by key; set it with groupBy")?;
        let within = join
            .within
            .as_ref()
            .ok_or_else(|| path.field("within").invalid("a join with a stream needs this"))?;
        let name = join
            .store
            .as_deref()
            .ok_or_else(|| path.field("store").invalid("a join with a stream needs this"))?;
        let close_after_idle = positive(&path.field("within.closeAfterIdle"), within.close_after_idle)?;
        let closes_in_vain = join.kind == JoinKind::Inner && close_after_idle.is_some();
        path.forbid(
            &[("within.closeAfterIdle", closes_in_vain)],
            "no record waits in an Inner join; remove this",
        )?;

        let left = left.into_stream(path)?;
        let right = self.named_pipeline(&path.field("stream"), stream)?.into_stream(path)?;
        let left = self.graph.by_key(path, left, &format!("{name}-left"), settled_key(&right))?;
        let right = self.graph.by_key(path, right, &format!("{name}-right"), settled_key(&left))?;
        self.meet_by_key(path, &left, &right)?;

        let names = self.join_store_names(path, join, name)?;
        let window = self.join_window(&path.field("within"), within, names.unmatched.as_deref())?;
        let store_path = path.field("store");
        let [left, right] = [(left, &names.left), (right, &names.right)].map(|(flow, name)| {
            let store = self.graph.store(
                &store_path,
                NewStore::of(name, StoreKind::JoinSide(window), &flow),
                None,
            )?;
            Ok(Flow { value: Data::Encoded(store.value), windowed: false, suffix: None, ..flow })
        });
        let (left, right) = (left?, right?);
        if let Some(name) = &names.unmatched {
            self.graph.store(&store_path, NewStore::of(name, StoreKind::Unmatched(window), &left), None)?;
        }
        let sides = [(Side::Left, &names.left, &names.right), (Side::Right, &names.right, &names.left)];
        let ops = sides.map(|(side, own, other)| {
            Op::StreamJoin(StreamJoin {
                side,
                kind: join.kind,
                own: own.clone(),
                other: other.clone(),
                unmatched: names.unmatched.clone(),
                value: join.value.0.clone(),
                close_after_idle,
            })
        });
        Ok(Flow { kind: Kind::Stream, ..self.append_sides(path, join, left, right, ops)? })
    }

    fn join_window(&self, path: &Path, within: &Within, unmatched: Option<&str>) -> Result<JoinWindow> {
        Ok(JoinWindow {
            before: millis(&path.field("before"), within.before.unwrap_or_default())?,
            after: millis(&path.field("after"), within.after.unwrap_or_default())?,
            grace: self.graph.grace(path, within.grace, unmatched)?,
            earlier: None,
        })
    }

    fn join_store_names(&self, path: &Path, join: &Join, name: &str) -> Result<JoinStoreNames> {
        if let Some(names) = &join.store_names {
            let misfit = names.unmatched.is_some() == (join.kind == JoinKind::Inner);
            path.forbid(
                &[("storeNames.unmatched", misfit)],
                "Left and Outer joins have this store, and Inner has not",
            )?;
            return Ok(names.clone());
        }
        let ran_as = |kind| {
            let names = default_store_names(name, kind);
            let mut stores = self.graph.previous.into_iter().flat_map(|plan| plan.stores());
            stores.any(|store| store.name == *names.unmatched.as_ref().unwrap_or(&names.right))
        };
        if [JoinKind::Inner, JoinKind::Left, JoinKind::Outer]
            .into_iter()
            .any(|kind| kind != join.kind && ran_as(kind))
        {
            return Err(path
                .field("type")
                .unsafe_edit("another type of join has other stores, which would start empty"));
        }
        Ok(default_store_names(name, join.kind))
    }

    fn meet_by_key(&mut self, path: &Path, left: &Flow, right: &Flow) -> Result<()> {
        if let (Some(left), Some(right)) = (settled_key(left), settled_key(right))
            && left.format != right.format
        {
            let (left, right) = (left.format, right.format);
            let cause = format!(
                "keys are {left} on the left and {right} on the right, and never match; give both one keyFormat"
            );
            return Err(path.invalid(cause));
        }
        self.graph.meet(&[left, right]);
        Ok(())
    }

    /// Adds a node for each side. Both are under the policy of the pipeline that joins.
    fn append_sides(
        &mut self,
        path: &Path,
        join: &Join,
        left: Flow,
        right: Flow,
        ops: [Op; 2],
    ) -> Result<Flow> {
        let left = Flow { is_mixed: left.is_mixed || right.is_mixed, ..left };
        let value = left.infer(&path.field("value"), &join.value, SIDES, &[&left.value, &right.value])?;
        let [left_op, right_op] = ops;
        let right = Flow { policy: left.policy.clone(), ..right };
        let mut joined = self.graph.append(path, left, left_op)?;
        joined.tails.extend(self.graph.append(path, right, right_op)?.tails);
        Ok(Flow { value, ..joined })
    }
}

/// The encoding of the keys by which the flow is partitioned.
fn settled_key(flow: &Flow) -> Option<&Encoding> {
    match (&flow.placement, &flow.key) {
        (Placement::ByKey { .. }, Data::Encoded(encoding)) => Some(encoding),
        _ => None,
    }
}

/// The names that Kafka Streams gives with `StreamJoined.withStoreName`.
fn default_store_names(name: &str, kind: JoinKind) -> JoinStoreNames {
    let (left, right, unmatched) = match kind {
        JoinKind::Inner => ("this", "other", None),
        JoinKind::Left => ("this", "outer-other", Some("left-shared")),
        JoinKind::Outer => ("outer-this", "outer-other", Some("outer-shared")),
    };
    let store = |part| format!("{name}-{part}-join-store");
    JoinStoreNames { left: store(left), right: store(right), unmatched: unmatched.map(store) }
}

impl op::Lookup {
    pub(super) fn facts(&self) -> Facts<'_> {
        let table = match self.global {
            true => StoreRole::Global.of(&self.store, StoreKeys::Unrelated),
            false => StoreRole::Lookup.of(&self.store, StoreKeys::Copartitioned),
        };
        Facts { stores: vec![table], takes_null_keys: self.optional, ..Facts::stateless() }
    }
}

impl op::TableJoin {
    pub(super) fn facts(&self) -> Facts<'_> {
        let stores = self.other.stores().map(|name| StoreRole::Joined.of(name, StoreKeys::Copartitioned));
        let (store, kind, value) = (self.other.store.clone(), self.kind, self.value.clone());
        let rows = match self.side {
            Side::Left => RowRule::Joined(ViewStep::Join { store, kind, value }),
            Side::Right => RowRule::AsLeftSide,
        };
        Facts { stores: stores.collect(), rows, needs_every_update: true, ..Facts::stateless() }
    }
}

impl StreamJoin {
    pub(super) fn facts(&self) -> Facts<'_> {
        let sides = [
            StoreRole::State.of(&self.own, StoreKeys::OfRecords),
            StoreRole::OtherSide.of(&self.other, StoreKeys::Copartitioned),
        ];
        let buffer = self.unmatched.as_ref().map(|name| StoreRole::Buffer.of(name, StoreKeys::Copartitioned));
        Facts {
            stores: sides.into_iter().chain(buffer).collect(),
            rows: RowRule::None,
            target: RowTarget::None,
            features: Vec::new(),
            filters: false,
            sets_any_time: false,
            emits_at_commit: false,
            waits_before_expiry: false,
            takes_null_keys: self.unmatched.is_some(),
            needs_every_update: false,
            runs_in_query: false,
        }
    }
}
