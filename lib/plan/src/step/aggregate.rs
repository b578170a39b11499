//! `count`, `reduce` and `aggregate`.

use weir_crds::Duration;
use weir_crds::pipeline::{Aggregate, Count, Emit, Expression, Format, GroupBy, Reduce, Window};
use weir_expr::{Shape, Type};
use weir_format::Part;

use super::Compiler;
use super::facts::{Facts, RowRule, RowTarget, StoreKeys, StoreRole};
use crate::builder::flow::{Data, Flow, Kind, RequestedFormat};
use crate::builder::graph::NewStore;
use crate::builder::path::{Path, Result, length, positive};
use crate::{ACC, Emission, Fold, Op, SIDES, StoreKind, WindowKind, WindowSuffix, Windows, op};

const MAX_WINDOWS_PER_RECORD: i64 = 10_000;

/// The three steps in one shape. A count has no `add`, and a reduce no `initial`.
#[derive(Default)]
pub(super) struct Aggregation<'a> {
    store: &'a str,
    window: Option<&'a Window>,
    emit: Emit,
    ttl: Option<Duration>,
    initial: Option<&'a Expression>,
    add: Option<&'a Expression>,
    subtract: Option<&'a Expression>,
    merge: Option<&'a Expression>,
    value_format: Option<Format>,
    value_schema: Option<&'a str>,
}

impl<'a> Aggregation<'a> {
    fn new(store: &'a str, window: &'a Option<Window>, emit: Option<Emit>, ttl: Option<Duration>) -> Self {
        Self { store, window: window.as_ref(), emit: emit.unwrap_or_default(), ttl, ..Self::default() }
    }
}

impl<'a> From<&'a Count> for Aggregation<'a> {
    fn from(step: &'a Count) -> Self {
        Self { value_format: Some(Format::Long), ..Self::new(&step.store, &step.window, step.emit, step.ttl) }
    }
}

impl<'a> From<&'a Reduce> for Aggregation<'a> {
    fn from(step: &'a Reduce) -> Self {
        let common = Self::new(&step.store, &step.window, step.emit, step.ttl);
        Self { add: Some(&step.add), subtract: step.subtract.as_ref(), ..common }
    }
}

impl<'a> From<&'a Aggregate> for Aggregation<'a> {
    fn from(step: &'a Aggregate) -> Self {
        Self {
            initial: Some(&step.initial),
            add: Some(&step.add),
            subtract: step.subtract.as_ref(),
            merge: step.merge.as_ref(),
            value_format: step.value_format,
            value_schema: step.value_schema.as_deref(),
            ..Self::new(&step.store, &step.window, step.emit, step.ttl)
        }
    }
}

impl Compiler<'_> {
    pub(super) fn aggregate(&mut self, path: &Path, step: Aggregation<'_>, flow: Flow) -> Result<Flow> {
        let flow = Flow { windowed: false, suffix: None, ..self.group(path, step.store, flow)? };
        let regrouped = matches!(flow.kind, Kind::Changes);
        let windows =
            step.window.map(|window| self.windows(&path.field("window"), &step, window)).transpose()?;
        let sessions = windows.is_some_and(|windows| matches!(windows.kind, WindowKind::Session { .. }));
        step.check(path, regrouped, sessions)?;

        let kind = match windows {
            Some(windows) => StoreKind::Windowed(windows),
            None => StoreKind::KeyValue { ttl: positive(&path.field("ttl"), step.ttl)? },
        };
        let result = step.result(path, &flow)?;
        let asked = RequestedFormat::new(&path.field("valueSchema"), step.value_format, step.value_schema)?;
        let new = NewStore { value: &result, asked, ..NewStore::of(step.store, kind, &flow) };
        let store = self.graph.store(&path.field("store"), new, None)?;
        let suffix = windows.map(|_| if sessions { WindowSuffix::EndAndStart } else { WindowSuffix::Start });
        let flow = Flow { value: Data::Encoded(store.value), windowed: windows.is_some(), suffix, ..flow };

        let emit = self.emission(path, &step, step.window.zip(windows), &flow)?;
        self.materialize(
            path,
            flow,
            step.store,
            Op::Aggregate(op::Aggregate { store: store.name, fold: step.fold(), emit }),
        )
    }

    fn windows(&self, path: &Path, step: &Aggregation<'_>, window: &Window) -> Result<Windows> {
        let buffer = (step.emit == Emit::Final).then(|| step.final_store(window));
        let kind = window_kind(path, window)?;
        Ok(Windows { kind, grace: self.graph.grace(path, window.grace, buffer.as_deref())?, earlier: None })
    }

    fn group(&mut self, path: &Path, store: &str, flow: Flow) -> Result<Flow> {
        match flow.kind.clone() {
            Kind::Stream => self.graph.by_key(path, flow, store, None),
            Kind::Changes => Ok(flow),
            Kind::Grouped(group_by) => self.regroup(path, &group_by, flow, store),
            Kind::Table(_) => {
                let same_key = GroupBy { key: Expression("key".into()), value: None, repartition: None };
                self.regroup(path, &same_key, flow, store)
            }
            Kind::Updates => Err(path.invalid(
                "this would take every update of a table as a new record; \
                 to aggregate its rows, set the key with groupBy, and otherwise put toStream after the table",
            )),
        }
    }

    fn emission(
        &mut self,
        path: &Path,
        step: &Aggregation<'_>,
        window: Option<(&Window, Windows)>,
        results: &Flow,
    ) -> Result<Emission> {
        let window_path = path.field("window");
        if let (Some((window, _)), Emit::Every | Emit::Latest) = (window, step.emit) {
            let fields = [
                ("closeAfterIdle", window.close_after_idle.is_some()),
                ("finalStore", window.final_store.is_some()),
            ];
            window_path.forbid(&fields, "this needs emit: Final")?;
        }
        match (step.emit, window) {
            (Emit::Every, _) => Ok(Emission::Every),
            (Emit::Latest, _) => Ok(Emission::Latest),
            (Emit::Final, None) => {
                Err(path.field("emit").invalid("only a window has a final result; add one"))
            }
            (Emit::Final, Some((window, windows))) => {
                let store = step.final_store(window);
                let new = NewStore::of(&store, StoreKind::Final(windows), results);
                self.graph.store(&window_path.field("finalStore"), new, None)?;
                let close_after_idle =
                    positive(&window_path.field("closeAfterIdle"), window.close_after_idle)?;
                Ok(Emission::Final { store, close_after_idle })
            }
        }
    }
}

impl Aggregation<'_> {
    fn check(&self, path: &Path, regrouped: bool, sessions: bool) -> Result<()> {
        let (windowed, ttl) = (self.window.is_some(), self.ttl.is_some());
        path.forbid(&[("ttl", windowed && ttl)], "windows expire by themselves; remove this")?;
        path.forbid(&[("merge", !sessions && self.merge.is_some())], "only sessions merge; remove this")?;
        let lacks_merge = sessions && self.initial.is_some() && self.merge.is_none();
        path.forbid(&[("merge", lacks_merge)], "sessions need an expression that combines left and right")?;
        if !regrouped {
            return path.forbid(
                &[("subtract", self.subtract.is_some())],
                "only a table's rows are subtracted; remove this",
            );
        }
        let cause = "a table's rows have no time to go by; remove this, or put toStream after the table";
        path.forbid(&[("window", windowed), ("ttl", ttl)], cause)?;
        let lacks_subtract = self.add.is_some() && self.subtract.is_none();
        path.forbid(
            &[("subtract", lacks_subtract)],
            "a table needs an expression that takes a row's old value out of acc",
        )
    }

    /// Checks the expressions, and tells what the results are.
    fn result(&self, path: &Path, flow: &Flow) -> Result<Data> {
        let Some(add) = self.add else { return Ok(Data::of(Type::Int)) };
        let first = match self.initial {
            Some(initial) => flow.infer(&path.field("initial"), initial, &[], &[])?,
            None => flow.value.clone(),
        };
        let mut result = first.type_of();
        let keeps_schema =
            self.initial.is_none() && self.value_format.is_none() && self.value_schema.is_none();
        let shape = if keeps_schema && matches!(first, Data::Encoded(_)) {
            flow.shape(&first, Part::Value)
        } else {
            Shape::Unknown
        };
        // A second round sees what the first made of acc.
        for _ in 0..2 {
            let acc = Data::Computed(result, shape.clone());
            let updates =
                [("add", Some(add), ACC), ("subtract", self.subtract, ACC), ("merge", self.merge, SIDES)];
            for (field, expression, names) in updates {
                let Some(expression) = expression else { continue };
                let update = flow.infer(&path.field(field), expression, names, &vec![&acc; names.len()])?;
                result = match (result, update.type_of()) {
                    (Type::Int, Type::Double) | (Type::Double, Type::Int) => Type::Double,
                    (result, update) => result.or(update),
                };
            }
        }
        // A reduce's results are values, and keep their format.
        Ok(if self.initial.is_none() && matches!(first, Data::Encoded(_)) { first } else { Data::of(result) })
    }

    fn final_store(&self, window: &Window) -> String {
        window.final_store.clone().unwrap_or_else(|| format!("{}-final-store", self.store))
    }

    fn fold(&self) -> Fold {
        let text = |expression: Option<&Expression>| expression.map(|expression| expression.0.clone());
        let (initial, subtract, merge) = (text(self.initial), text(self.subtract), text(self.merge));
        text(self.add).map_or(Fold::Count, |add| Fold::Expressions { initial, add, subtract, merge })
    }
}

fn window_kind(path: &Path, window: &Window) -> Result<WindowKind> {
    Ok(match (&window.tumbling, &window.hopping, &window.sliding, &window.session) {
        (Some(tumbling), None, None, None) => {
            let size = length(&path.field("tumbling.size"), tumbling.size)?;
            WindowKind::Hopping { size, advance: size }
        }
        (None, Some(hopping), None, None) => {
            let size = length(&path.field("hopping.size"), hopping.size)?;
            let path = path.field("hopping.advance");
            let advance = length(&path, hopping.advance)?;
            if advance > size {
                return Err(path.invalid("this is longer than size, so records would fall between windows"));
            }
            if (size - 1) / advance >= MAX_WINDOWS_PER_RECORD {
                let cause = format!(
                    "a record would be in more than {MAX_WINDOWS_PER_RECORD} windows; advance further"
                );
                return Err(path.invalid(cause));
            }
            WindowKind::Hopping { size, advance }
        }
        (None, None, Some(sliding), None) => {
            WindowKind::Sliding { size: length(&path.field("sliding.size"), sliding.size)? }
        }
        (None, None, None, Some(session)) => {
            WindowKind::Session { gap: length(&path.field("session.gap"), session.gap)? }
        }
        _ => return Err(path.invalid("give exactly one of tumbling, hopping, sliding and session")),
    })
}

impl op::Aggregate {
    pub(super) fn facts(&self) -> Facts<'_> {
        let table = StoreRole::Table.of(&self.store, StoreKeys::OfRecords);
        let buffer = match &self.emit {
            Emission::Final { store, .. } => Some(StoreRole::Buffer.of(store, StoreKeys::Copartitioned)),
            Emission::Every | Emission::Latest => None,
        };
        Facts {
            stores: [table].into_iter().chain(buffer).collect(),
            rows: if buffer.is_some() { RowRule::None } else { RowRule::OfOwnTable },
            target: RowTarget::None,
            features: Vec::new(),
            filters: false,
            sets_any_time: false,
            emits_at_commit: self.emit == Emission::Latest,
            waits_before_expiry: true,
            takes_null_keys: false,
            needs_every_update: false,
            runs_in_query: false,
        }
    }
}
