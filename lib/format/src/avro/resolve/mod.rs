//! Avro's rules for reading data of one schema as another.
//!
//! The steps are worked out once for a pair of schemas. What cannot be resolved fails only the records that hold it.

mod read;

use std::collections::HashMap;
use std::sync::Arc;

use weir_expr::Str;

use super::defaults::default_of;
use super::misfit::Misfit;
use super::schema::{Field, Node, Schema, Shape, Union};

pub(super) struct Resolution {
    reader: Arc<Schema>,
    /// The first is the root's.
    steps: Vec<Step>,
}

/// How one of the writer's types is read as one of the reader's.
enum Step {
    /// As the writer's type.
    Same(usize),
    Scalar {
        written: usize,
        wanted: usize,
    },
    /// The reader's symbol for each of the writer's.
    Enum(Vec<Result<Str, Misfit>>),
    Array(usize),
    Map(usize),
    Record(RecordStep),
    /// A step for each of the writer's branches.
    FromUnion(Vec<usize>),
    IntoUnion {
        step: usize,
        branch_id: Option<u32>,
    },
    Fail(Misfit),
}

struct RecordStep {
    /// The reader's type.
    wanted: usize,
    /// For each of the writer's fields.
    sources: Vec<Source>,
}

enum Source {
    /// The writer's type.
    Skipped(usize),
    Field {
        position: usize,
        step: usize,
    },
}

impl Resolution {
    pub fn new(writer: &Schema, reader: Arc<Schema>) -> Self {
        let mut planner = Planner { writer, reader: &reader, pairs: Vec::new(), indexes: HashMap::new() };
        planner.index(writer.root, reader.root);
        let mut steps = Vec::new();
        while let Some(&(written, wanted)) = planner.pairs.get(steps.len()) {
            steps.push(planner.step(written, wanted));
        }
        Self { reader, steps }
    }
}

struct Planner<'a> {
    writer: &'a Schema,
    reader: &'a Schema,
    /// The types of each step, also of those that are still to be worked out.
    pairs: Vec<(usize, usize)>,
    indexes: HashMap<(usize, usize), usize>,
}

impl Planner<'_> {
    fn index(&mut self, written: usize, wanted: usize) -> usize {
        *self.indexes.entry((written, wanted)).or_insert_with(|| {
            self.pairs.push((written, wanted));
            self.pairs.len() - 1
        })
    }

    fn step(&mut self, written: usize, wanted: usize) -> Step {
        let (writer, reader) = (self.writer, self.reader);
        let (from, to) = (&writer[written], &reader[wanted]);
        match (&from.shape, &to.shape) {
            _ if from.layout == to.layout => Step::Same(written),
            (Shape::Union(union), _) => {
                Step::FromUnion(union.branches.iter().map(|branch| self.index(*branch, wanted)).collect())
            }
            (_, Shape::Union(union)) => self.branch(written, union),
            _ if likeness(from, to).is_none() => Step::Fail(Misfit::new(format!(
                "it was written as {}, which cannot be read as {}",
                describe(from),
                describe(to)
            ))),
            (Shape::Array(from), Shape::Array(to)) => Step::Array(self.index(*from, *to)),
            (Shape::Map(from), Shape::Map(to)) => Step::Map(self.index(*from, *to)),
            (Shape::Record(from), Shape::Record(to)) => self.record(from, to, wanted),
            (Shape::Enum { symbols: own, .. }, Shape::Enum { symbols, default }) => {
                let lacks = || {
                    Misfit::new(format!("the reader's enum {} lacks the symbol, and has no default", to.name))
                };
                let symbol = |own| symbols.iter().find(|symbol| *symbol == own).or(default.as_ref()).cloned();
                Step::Enum(own.iter().map(|own| symbol(own).ok_or_else(lacks)).collect())
            }
            _ => Step::Scalar { written, wanted },
        }
    }

    fn branch(&mut self, written: usize, union: &Union) -> Step {
        let (from, reader) = (&self.writer[written], self.reader);
        let alike =
            union.branches.iter().filter_map(|branch| Some((likeness(from, &reader[*branch])?, *branch)));
        match alike.min_by_key(|(likeness, _)| *likeness) {
            Some((_, branch)) => Step::IntoUnion {
                step: self.index(written, branch),
                branch_id: union.is_choice.then_some(reader[branch].branch_id),
            },
            None => Step::Fail(Misfit::new(format!(
                "it was written as {}, for which the reader's union has no branch",
                describe(from)
            ))),
        }
    }

    fn record(&mut self, from: &[Field], to: &[Field], wanted: usize) -> Step {
        let mut unread: HashMap<_, _> =
            from.iter().enumerate().map(|(at, field)| (&field.name, at)).collect();
        // A field's own name goes before any alias.
        let by_name: Vec<_> = to.iter().map(|field| unread.remove(&field.name)).collect();
        let mut sources: Vec<_> = from.iter().map(|field| Source::Skipped(field.node)).collect();
        for (position, (field, found)) in to.iter().zip(by_name).enumerate() {
            match found.or_else(|| field.aliases.iter().find_map(|alias| unread.remove(alias))) {
                Some(at) => {
                    sources[at] = Source::Field { position, step: self.index(from[at].node, field.node) }
                }
                None if default_of(self.reader, field).is_some() => {}
                None => {
                    let cause = "the record lacks this field, and the reader's schema has no default for it";
                    return Step::Fail(Misfit::new(cause).within(&field.name));
                }
            }
        }
        Step::Record(RecordStep { wanted, sources })
    }
}

/// The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    Alias,
    OtherNamespace,
    Promoted,
}

/// `None` if one cannot be read as the other. Neither is a union.
fn likeness(from: &Node, to: &Node) -> Option<Likeness> {
    let by_name = || match () {
        () if from.name == to.name => Some(Likeness::Same),
        () if to.aliases.contains(&from.name) => Some(Likeness::Alias),
        () => {
            (from.name.rsplit('.').next() == to.name.rsplit('.').next()).then_some(Likeness::OtherNamespace)
        }
    };
    match (&from.shape, &to.shape) {
        (Shape::Int(_), Shape::Long(_))
        | (Shape::Int(_) | Shape::Long(_), Shape::Float | Shape::Double)
        | (Shape::Float, Shape::Double)
        | (Shape::String, Shape::Bytes)
        | (Shape::Bytes, Shape::String) => Some(Likeness::Promoted),
        (from, to) => match (binary_size(from), binary_size(to)) {
            (None, None) if std::mem::discriminant(from) == std::mem::discriminant(to) => by_name(),
            (Some(from), Some(to)) if from == to => by_name(),
            _ => None,
        },
    }
}

/// Of a type that is stored as bytes: their number, if that is fixed.
fn binary_size(shape: &Shape) -> Option<Option<usize>> {
    match shape {
        Shape::Bytes => Some(None),
        Shape::Fixed(size) => Some(Some(*size)),
        Shape::Decimal(decimal) => Some(decimal.fixed),
        _ => None,
    }
}

fn describe(node: &Node) -> String {
    match (&node.shape, binary_size(&node.shape)) {
        (_, Some(Some(size))) => format!("{} of {size} bytes", node.name),
        (Shape::Decimal(_), _) => "decimal".to_owned(),
        _ => node.name.to_string(),
    }
}
