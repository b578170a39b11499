//! Chooses the branch of a union.

use std::collections::BTreeMap;

use weir_expr::{Map, Note, Value};

use super::{Origin, Writer, Written};
use crate::avro::misfit::Misfit;
use crate::avro::schema::{Shape, Union};
use crate::avro::time::Unit;

/// The positions that maps were given, by union, address and depth. Without them, each branch that an outer union tries
/// would repeat the searches of all the inner ones.
pub(super) type Searches = BTreeMap<(usize, *const Map, usize), Written<usize>>;

impl<'a> Writer<'a> {
    pub(super) fn union(&mut self, node: usize, union: &'a Union, value: &Value, depth: usize) -> Written {
        if let Some(id) = value.branch() {
            if let Some((at, _)) = self.schema.branch(union, id) {
                return self.branch(union, at, value, depth);
            }
            // A branch that was only read may be of another schema, but one that an expression names must be here.
            if let Some(Note::Chosen(name)) = value.notes().nth(1) {
                let names = format!("it has {}", self.names(union.branches.iter().copied()));
                return Err(Misfit::new("the union has no branch").quoting(name.clone(), names));
            }
        }
        let searched = match value.as_map() {
            Some(map) if union.is_choice => self.search_once((node, map, depth), union, value),
            _ => self.search(union, value, depth).map(drop),
        };
        searched.or_else(|misfit| match self.wrapped(union, value) {
            Some((at, inner)) => self.branch(union, at, inner, depth),
            None => Err(misfit),
        })
    }

    /// The branch and the content of a typed `{"BRANCH": x}`.
    fn wrapped<'v>(&self, union: &Union, value: &'v Value) -> Option<(usize, &'v Value)> {
        let map = value.as_map().filter(|map| map.len() == 1 && matches!(self.origin, Origin::Typed))?;
        let (name, inner) = map.iter().next()?;
        Some((self.schema.branch(union, Note::branch_id(name))?.0, inner))
    }

    /// Writes nothing if the value does not fit.
    fn branch(&mut self, union: &Union, at: usize, value: &Value, depth: usize) -> Written {
        let start = self.out.len();
        self.count(at);
        self.value(union.branches[at], value, depth).inspect_err(|_| self.out.truncate(start))
    }

    fn search_once(&mut self, key: (usize, *const Map, usize), union: &Union, value: &Value) -> Written {
        let (.., depth) = key;
        if let Some(known) = self.searches.get(&key) {
            return self.branch(union, known.clone()?, value, depth);
        }
        let found = self.search(union, value, depth);
        self.searches.insert(key, found.clone());
        found.map(drop)
    }

    /// Takes the first branch of the value's own kind that fits, and else the first that it converts to.
    fn search(&mut self, union: &Union, value: &Value, depth: usize) -> Written<usize> {
        let (schema, start, is_default) =
            (self.schema, self.out.len(), matches!(self.origin, Origin::Default));
        let shape = |at: usize| &schema[union.branches[at]].shape;
        let ranked = |natural: bool| {
            (0..union.branches.len())
                .filter(move |at| (is_default || is_natural(shape(*at), value)) == natural)
        };
        let mut first_misfit = None;
        for at in ranked(true).chain(ranked(false)) {
            if matches!(shape(at), Shape::Null) && !value.is_null() {
                continue;
            }
            match self.branch(union, at, value, depth) {
                Ok(()) if union.is_choice && !is_default && matches!(shape(at), Shape::Record(_)) => {
                    return self.best_record(union, at, start, value, depth);
                }
                Ok(()) => return Ok(at),
                Err(misfit) if misfit.is_final() => return Err(misfit),
                Err(misfit) => first_misfit = first_misfit.or(Some(misfit)),
            }
        }
        Err(first_misfit.unwrap_or_else(|| Misfit::expected("null", value)))
    }

    /// The record `first` fits, and is written from `start` on. One that needs no default is better, and a tie is an error.
    fn best_record(
        &mut self,
        union: &Union,
        first: usize,
        start: usize,
        value: &Value,
        depth: usize,
    ) -> Written<usize> {
        let (schema, given) = (self.schema, value.as_map().map_or(0, Map::len));
        let is_complete = |at: usize| match &schema[union.branches[at]].shape {
            Shape::Record(fields) => Some(fields.len() == given),
            _ => None,
        };
        let (mut best, mut rivals) = (first, Vec::new());
        for at in first + 1..union.branches.len() {
            let end = self.out.len();
            if is_complete(at) < is_complete(best) {
                continue;
            }
            match self.branch(union, at, value, depth) {
                Ok(()) if is_complete(at) == is_complete(best) => {
                    self.out.truncate(end);
                    rivals.push(at);
                }
                Ok(()) => {
                    self.out.drain(start..end);
                    (best, rivals) = (at, Vec::new());
                }
                Err(misfit) if misfit.is_final() => {
                    self.out.truncate(start);
                    return Err(misfit);
                }
                Err(_) => {}
            }
        }
        if rivals.is_empty() {
            return Ok(best);
        }
        self.out.truncate(start);
        let names = self.names([best].into_iter().chain(rivals).map(|at| union.branches[at]));
        let name = &schema[union.branches[best]].name;
        let remedy = match self.origin {
            Origin::Typed => format!("{{\"{name}\": x}}"),
            _ => format!("avro.branch(\"{name}\", x)"),
        };
        Err(Misfit::new(format!("the records {names} fit equally well; choose one, as in {remedy}"))
            .finally())
    }

    fn names(&self, nodes: impl Iterator<Item = usize>) -> String {
        nodes.map(|node| self.schema[node].name.as_str()).collect::<Vec<_>>().join(", ")
    }
}

/// Whether this shape is of the value's own kind.
fn is_natural(shape: &Shape, value: &Value) -> bool {
    match (shape, value.plain()) {
        (Shape::Float, Value::Double(number)) => f64::from(*number as f32) == *number,
        (Shape::Long(unit), Value::Timestamp(_)) => unit.is_none_or(Unit::holds_instants),
        (Shape::Null, Value::Null)
        | (Shape::Boolean, Value::Bool(_))
        | (Shape::Int(_) | Shape::Long(_), Value::Int(_) | Value::Uint(_) | Value::Duration(_))
        | (Shape::Double, Value::Double(_))
        | (Shape::Decimal(_), Value::Decimal(_) | Value::Huge(_))
        | (Shape::String | Shape::Enum { .. } | Shape::Decimal(_), Value::String(_))
        | (Shape::Bytes | Shape::Fixed(_), Value::Bytes(_))
        | (Shape::Array(_), Value::List(_))
        | (Shape::Map(_) | Shape::Record(_), Value::Map(_)) => true,
        _ => false,
    }
}
