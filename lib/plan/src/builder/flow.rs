//! What is known, before any record arrives, about the records at one point of a pipeline.

use std::collections::BTreeSet;
use std::rc::Rc;

use weir_crds::pipeline::{Expression, Format, GroupBy, Repartition};
use weir_expr::{Expr, Shape, Type};
use weir_format::Part;

use super::path::{Path, Result};
use super::scope::Scope;
use crate::{Encoding, ITEM, KEY_SLOT, PlanError, View, ViewStep, WindowSuffix, variables};

#[derive(Clone, Debug)]
pub(crate) struct Flow {
    /// The nodes that the records come out of.
    pub tails: Vec<usize>,
    pub kind: Kind,
    pub key: Data,
    pub value: Data,
    pub placement: Placement,
    /// Whether expressions see `window`.
    pub windowed: bool,
    /// Set while a sink would write the window with the key.
    pub suffix: Option<WindowSuffix>,
    pub policy: String,
    /// An input that it comes from has `keys: Trust`.
    pub trusts_keys: bool,
    /// It is merged from flows with different schemas, and its encodings tell of one alone.
    pub is_mixed: bool,
    pub scope: Rc<Scope>,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Stream,
    /// A table's updates, which became a stream with no `toStream`. To aggregate them is a likely mistake.
    Updates,
    Table(View),
    /// A table after `groupBy`, whose repartition takes its name from the next step.
    Grouped(Box<GroupBy>),
    /// A table's old and new rows, on the partitions of their groups.
    Changes,
}

#[derive(Clone, Debug)]
pub(crate) enum Placement {
    /// Each record is on its key's partition of one of these topics.
    ByKey { topics: BTreeSet<String>, rekeyed: bool },
    /// A step that goes by key needs a repartition first.
    Scattered(Repartition),
}

/// A key or a value.
#[derive(Clone, Debug)]
pub(crate) enum Data {
    Encoded(Encoding),
    /// The type decides the format, and so goes by the expression alone. The shape also follows from schemas.
    Computed(Type, Shape),
}

/// The format and the schema that the user gave.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RequestedFormat<'a> {
    format: Option<Format>,
    schema: Option<&'a str>,
}

impl<'a> RequestedFormat<'a> {
    /// `path` is that of the schema.
    pub fn new(path: &Path, format: Option<Format>, schema: Option<&'a str>) -> Result<Self> {
        let Some(text) = schema else { return Ok(Self { format, schema }) };
        if format.is_some_and(|format| format != Format::Avro) {
            return Err(path.invalid("only the format avro takes a schema"));
        }
        weir_format::shape_of(text, false)
            .map_err(|error| path.invalid(format!("not an Avro schema: {error}")))?;
        Ok(Self { format: Some(Format::Avro), schema })
    }

    /// For a topic that is read, the schema is a reader's.
    pub fn to_read(self, topic: &str) -> Encoding {
        Encoding {
            reader: self.schema.map(str::to_owned),
            ..Encoding::new(self.format.unwrap_or_default(), topic)
        }
    }
}

impl Data {
    pub fn of(kind: Type) -> Self {
        Self::Computed(kind, Shape::Unknown)
    }

    /// Whether equal values of it can be written in several ways.
    pub fn has_spellings(&self) -> bool {
        matches!(self.type_of(), Type::Any | Type::Decimal | Type::List | Type::Map)
    }

    pub fn type_of(&self) -> Type {
        match self {
            Self::Computed(kind, _) => *kind,
            Self::Encoded(encoding) => match encoding.format {
                Format::String => Type::String,
                Format::Long | Format::Int => Type::Int,
                Format::Double => Type::Double,
                Format::Bytes => Type::Bytes,
                Format::Json | Format::Avro => Type::Any,
            },
        }
    }

    /// The encoding for `topic`: the one asked for, else the one that follows from the data, if any does.
    pub fn encoding(&self, asked: RequestedFormat<'_>, topic: &str) -> Option<Encoding> {
        let suits =
            |own: &Encoding| asked.schema.is_none() && asked.format.is_none_or(|asked| asked == own.format);
        let format = match (self, asked.format) {
            (Self::Encoded(own), _) if suits(own) => return Some(own.clone()),
            (_, Some(asked)) => asked,
            _ => match self.type_of() {
                Type::String | Type::Name | Type::Ip | Type::Cidr => Format::String,
                Type::Int | Type::Uint | Type::Timestamp | Type::Duration => Format::Long,
                Type::Double => Format::Double,
                Type::Bytes => Format::Bytes,
                Type::Bool | Type::Decimal | Type::Huge | Type::List | Type::Map => Format::Json,
                Type::Any | Type::Null => return None,
            },
        };
        Some(Encoding { schema: asked.schema.map(str::to_owned), ..Encoding::new(format, topic) })
    }

    /// The encoding for an internal topic, which must be read back and so needs a fixed one.
    ///
    /// Editing an expression keeps the state, so a format that was only inferred stays as it was `before`
    /// for as long as it can hold the data.
    pub fn stored(
        &self,
        asked: RequestedFormat<'_>,
        before: Option<&Encoding>,
        unknown: Format,
        topic: &str,
    ) -> Encoding {
        let still_fits = |before: &&Encoding| {
            matches!(
                (self, before.format),
                (Self::Computed(Type::Any | Type::Null, _), _)
                    | (Self::Computed(..), Format::Json)
                    | (Self::Computed(Type::Int, _), Format::Double)
            )
        };
        let kept = before.filter(|_| asked.format.is_none()).filter(still_fits).cloned();
        kept.or_else(|| self.encoding(asked, topic)).unwrap_or_else(|| Encoding::new(unknown, topic))
    }

    fn is_encoded_like(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Encoded(own), Self::Encoded(other)) if (own.format, &own.reader) == (other.format, &other.reader))
    }

    fn is_unlike(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Encoded(own), Self::Encoded(other)) if own != other && own.reader.is_none())
    }

    fn or(&self, other: &Self) -> Self {
        if self.is_encoded_like(other) { self.clone() } else { Self::of(self.type_of().or(other.type_of())) }
    }
}

impl Flow {
    /// A stream that no node has written yet.
    pub fn new(key: Data, value: Data, placement: Placement, policy: String, scope: Rc<Scope>) -> Self {
        let (tails, kind) = (Vec::new(), Kind::Stream);
        let (windowed, suffix, trusts_keys, is_mixed) = (false, None, false, false);
        Self { tails, kind, key, value, placement, windowed, suffix, policy, trusts_keys, is_mixed, scope }
    }

    pub fn compile(&self, path: &Path, expression: &Expression, added: &[&'static str]) -> Result<Expr> {
        self.scope
            .compile(expression.as_str(), &variables(added, self.windowed))
            .map_err(|cause| PlanError::Expression { path: path.to_string(), cause })
    }

    pub fn shape(&self, data: &Data, part: Part) -> Shape {
        match data {
            Data::Computed(_, shape) => shape.clone(),
            Data::Encoded(_) if self.is_mixed => Shape::Unknown,
            Data::Encoded(encoding) => self.scope.shape(encoding, part),
        }
    }

    /// Checks an expression, and tells what it gives. `added` describes the variables that `names` add.
    pub fn infer(
        &self,
        path: &Path,
        expression: &Expression,
        names: &[&'static str],
        added: &[&Data],
    ) -> Result<Data> {
        let expr = self.compile(path, expression, names)?;
        let (map, int) = (Data::of(Type::Map), Data::of(Type::Int));
        let slots = [&[&self.key, &self.value, &map, &int], added, &[&map]].concat();
        if let Some(data) = expr.as_variable().and_then(|slot| slots.get(slot)) {
            return Ok((*data).clone());
        }
        let shape = |(slot, data): (usize, &&Data)| {
            self.shape(data, if slot == KEY_SLOT { Part::Key } else { Part::Value })
        };
        let shapes: Vec<_> = slots.iter().enumerate().map(shape).collect();
        let is_known =
            |(slot, shape): (usize, &Shape)| expr.usage(slot).is_used() && !matches!(shape, Shape::Unknown);
        let shape = match shapes.iter().enumerate().any(is_known) {
            true => expr.check(&shapes, &mut self.scope.probed.borrow_mut()),
            false => Ok(Shape::Unknown),
        };
        let shape = shape
            .map_err(|error| PlanError::Expression { path: path.to_string(), cause: error.to_string() })?;
        Ok(Data::Computed(expr.result_type(&Vec::from_iter(slots.iter().map(|data| data.type_of()))), shape))
    }

    /// Checks an expression that must give one type.
    pub fn expect(&self, path: &Path, expression: &Expression, wanted: Type) -> Result<Shape> {
        let result = self.infer(path, expression, &[], &[])?;
        let shape = self.shape(&result, Part::Value);
        let found = if let Shape::Scalar(known) = shape
            && known != Type::Null
        {
            known
        } else {
            result.type_of()
        };
        if found == wanted || found == Type::Any || (found == Type::Null && wanted != Type::Bool) {
            return Ok(shape);
        }
        let cause = format!("the expression gives a {found}, and a {wanted} is needed");
        Err(PlanError::Expression { path: path.to_string(), cause })
    }

    /// The flow after a step sets the key or the value. That of a `flatMap` has the shape of its `item`.
    pub fn assign(
        &self,
        path: &Path,
        key: Option<&Expression>,
        value: Option<&Expression>,
        item: Option<Shape>,
    ) -> Result<Self> {
        let item = item.map(|shape| Data::Computed(Type::Any, shape));
        let (names, added) = (if item.is_some() { ITEM } else { &[] }, Vec::from_iter(&item));
        let mut flow = self.clone();
        if let Some(key) = key {
            let path = path.field("key");
            flow.key = self.infer(&path, key, names, &added)?;
            flow.suffix = None;
            if self.compile(&path, key, names)?.as_variable() != Some(KEY_SLOT) {
                flow.placement = Placement::Scattered(Repartition::default());
            }
        }
        if let Some(value) = value {
            flow.value = self.infer(&path.field("value"), value, names, &added)?;
        }
        Ok(flow)
    }

    /// The flow for a step that takes a stream. A table gives its updates.
    pub fn into_stream(mut self, path: &Path) -> Result<Self> {
        match self.kind {
            Kind::Stream | Kind::Updates => {}
            Kind::Table(_) => self.kind = Kind::Updates,
            Kind::Grouped(_) | Kind::Changes => {
                return Err(path.invalid("after groupBy on a table comes count, reduce or aggregate"));
            }
        }
        Ok(self)
    }

    /// Both flows must be streams.
    pub fn merge(mut self, other: Self) -> Self {
        self.placement = match (self.placement, other.placement) {
            (Placement::ByKey { topics, rekeyed }, Placement::ByKey { topics: more, rekeyed: also })
                if self.key.is_encoded_like(&other.key) =>
            {
                Placement::ByKey { topics: &topics | &more, rekeyed: rekeyed || also }
            }
            (Placement::Scattered(asked), _) | (_, Placement::Scattered(asked)) => {
                Placement::Scattered(asked)
            }
            _ => Placement::Scattered(Repartition::default()),
        };
        self.tails.extend(other.tails);
        self.trusts_keys |= other.trusts_keys;
        self.is_mixed |=
            other.is_mixed || self.key.is_unlike(&other.key) || self.value.is_unlike(&other.value);
        self.key = self.key.or(&other.key);
        self.value = self.value.or(&other.value);
        self.windowed &= other.windowed;
        self.suffix = self.suffix.filter(|_| self.suffix == other.suffix);
        if matches!(other.kind, Kind::Updates) {
            self.kind = Kind::Updates;
        }
        self
    }
}

/// On a table, adds the step to the way its rows are found. Tells whether it is one.
pub(crate) fn extend_view(path: &Path, mut flow: Flow, step: Option<ViewStep>) -> Result<(Flow, bool)> {
    let Kind::Table(view) = &mut flow.kind else { return Ok((flow.into_stream(path)?, false)) };
    view.steps.extend(step);
    Ok((flow, true))
}
