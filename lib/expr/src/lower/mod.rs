//! CEL's syntax tree to nodes: resolves every name, and notes what is read of each variable.

mod calls;
mod macros;

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr as Syntax, ListExpr, LiteralValue, MapExpr};

use super::eval::Evaluator;
use super::node::{Node, Optional};
use super::{CompileError, Expr, MAX_COST, Str, Type, Usage, Value};

pub(super) fn lower(syntax: &IdedExpr, variables: &[&str]) -> Result<Expr, CompileError> {
    let mut scope = Scope {
        variables,
        locals: Vec::new(),
        usage: vec![Usage::Unused; variables.len()],
        pattern_bytes: 0,
        secret_names: Vec::new(),
        needs_values: false,
    };
    let root = scope.value(syntax)?.into();
    let Scope { usage, secret_names, needs_values, .. } = scope;
    Ok(Expr { root, usage, max_cost: MAX_COST, secret_names, secrets: Vec::new(), needs_values })
}

enum Lowered {
    Value(Node),
    Optional(Optional),
}

impl Lowered {
    fn into_value(self) -> Result<Node, CompileError> {
        match self {
            Self::Value(node) => Ok(node),
            Self::Optional(_) => Err(CompileError(
                "an optional is used as a value; end it with .orValue(default), .hasValue() or .value()"
                    .into(),
            )),
        }
    }

    fn into_optional(self) -> Optional {
        match self {
            Self::Value(node) => Optional::Of(node),
            Self::Optional(optional) => optional,
        }
    }
}

struct Scope<'a> {
    variables: &'a [&'a str],
    locals: Vec<&'a str>,
    usage: Vec<Usage>,
    pattern_bytes: usize,
    secret_names: Vec<Str>,
    needs_values: bool,
}

impl<'a> Scope<'a> {
    fn value(&mut self, syntax: &'a IdedExpr) -> Result<Node, CompileError> {
        self.lower(syntax)?.into_value()
    }

    fn values(&mut self, syntax: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Node>, CompileError> {
        syntax.into_iter().map(|each| self.value(each)).collect()
    }

    fn optional(&mut self, syntax: &'a IdedExpr) -> Result<Optional, CompileError> {
        match self.lower(syntax)? {
            Lowered::Optional(optional) => Ok(optional),
            Lowered::Value(_) => Err(CompileError(
                "an optional is needed here; write x.?field or x[?key] for something that may be missing"
                    .into(),
            )),
        }
    }

    fn lower(&mut self, syntax: &'a IdedExpr) -> Result<Lowered, CompileError> {
        let node = match &syntax.expr {
            Syntax::Literal(literal) => Node::Constant(constant(literal)),
            Syntax::Ident(name) => self.name(name, &Usage::Whole)?,
            Syntax::Select(select) => match self.qualified_name(syntax).and_then(|name| named_type(&name)) {
                Some(named) => self.type_name(named),
                None => return self.field(&select.operand, &select.field),
            },
            Syntax::Call(call) => return self.call(call),
            Syntax::List(list) => self.list(list)?,
            Syntax::Map(map) => self.map(map)?,
            Syntax::Struct(_) | Syntax::Comprehension(_) | Syntax::Unspecified => {
                return Err(CompileError("there are no message types; build a map: {\"field\": x}".into()));
            }
        };
        Ok(Lowered::Value(node))
    }

    /// Lowers an operand of which only `usage` is observed.
    fn partly(&mut self, syntax: &'a IdedExpr, usage: &Usage) -> Result<Lowered, CompileError> {
        match &syntax.expr {
            Syntax::Ident(name) => self.name(name, usage).map(Lowered::Value),
            _ => self.lower(syntax),
        }
    }

    fn container_of(&mut self, syntax: &'a IdedExpr, field: &str) -> Result<Lowered, CompileError> {
        self.partly(syntax, &Usage::Fields([Str::from(field)].into()))
    }

    fn field(&mut self, operand: &'a IdedExpr, name: &str) -> Result<Lowered, CompileError> {
        Ok(match self.container_of(operand, name)? {
            Lowered::Value(node) => Lowered::Value(Node::Field(Box::new(node), name.into())),
            Lowered::Optional(optional) => {
                Lowered::Optional(Optional::Index(Box::new(optional), Node::Constant(name.into())))
            }
        })
    }

    fn is_bound(&self, name: &str) -> bool {
        self.locals.contains(&name) || self.variables.contains(&name)
    }

    fn name(&mut self, name: &str, usage: &Usage) -> Result<Node, CompileError> {
        if let Some(at) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(Node::Local(at));
        }
        if let Some(slot) = self.variables.iter().position(|variable| *variable == name) {
            self.usage[slot].merge(usage);
            return Ok(Node::Variable(slot));
        }
        let named = named_type(name).ok_or_else(|| self.unknown_variable(name))?;
        Ok(self.type_name(named))
    }

    fn type_name(&mut self, named: Type) -> Node {
        use Type::{Cidr, Decimal, Duration, Ip, Name, Timestamp, Uint};
        self.needs_values |= matches!(named, Uint | Decimal | Timestamp | Duration | Name | Ip | Cidr);
        Node::Constant(named.into())
    }

    /// Such as `net.IP`, unless it starts with a variable.
    fn qualified_name(&self, syntax: &IdedExpr) -> Option<String> {
        match &syntax.expr {
            Syntax::Ident(name) if !self.is_bound(name) => Some(name.clone()),
            Syntax::Select(select) => {
                Some(format!("{}.{}", self.qualified_name(&select.operand)?, select.field))
            }
            _ => None,
        }
    }

    fn unknown_variable(&self, name: &str) -> CompileError {
        let known: Vec<&str> =
            self.variables.iter().chain(&self.locals).copied().filter(|name| !name.is_empty()).collect();
        let known = if known.is_empty() { "no variables".into() } else { known.join(", ") };
        CompileError(format!(
            "unknown variable `{name}`; this expression sees {known}, and text needs quotes of its own: '\"{name}\"'"
        ))
    }

    fn element(&mut self, syntax: &'a IdedExpr, is_optional: bool) -> Result<Optional, CompileError> {
        if is_optional { self.optional(syntax) } else { self.value(syntax).map(Optional::Of) }
    }

    fn list(&mut self, list: &'a ListExpr) -> Result<Node, CompileError> {
        let items = list.elements.iter().enumerate();
        let items: Vec<_> = items
            .map(|(at, item)| self.element(item, list.optional_indices.contains(&at)))
            .collect::<Result<_, _>>()?;
        let is_constant = items.iter().all(holds_constant);
        fold_if(is_constant, Node::List(items))
    }

    fn map(&mut self, map: &'a MapExpr) -> Result<Node, CompileError> {
        let mut entries = Vec::with_capacity(map.entries.len());
        let mut keys = std::collections::BTreeSet::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
            let key = self.value(&entry.key)?;
            match &key {
                Node::Constant(Value::String(key)) if !keys.insert(key.clone()) => {
                    return Err(CompileError(format!("the map has the key {key:?} twice")));
                }
                Node::Constant(key) => self.needs_values |= key.as_str().is_none(),
                _ => {}
            }
            entries.push((key, self.element(&entry.value, entry.optional)?));
        }
        let is_constant =
            entries.iter().all(|(key, value)| matches!(key, Node::Constant(_)) && holds_constant(value));
        fold_if(is_constant, Node::Map(entries))
    }
}

fn holds_constant(element: &Optional) -> bool {
    matches!(element, Optional::Of(Node::Constant(_)))
}

/// Builds a literal once, not for each record.
fn fold_if(is_constant: bool, node: Node) -> Result<Node, CompileError> {
    if !is_constant {
        return Ok(node);
    }
    Evaluator::new(&[]).eval(&node).map(Node::Constant).map_err(|error| CompileError(error.to_string()))
}

fn named_type(name: &str) -> Option<Type> {
    use Type::{Bool, Bytes, Cidr, Decimal, Double, Int, Ip, List, Map, Name, String, Uint};
    match name {
        "null_type" => Some(Type::Null),
        "google.protobuf.Timestamp" => Some(Type::Timestamp),
        "google.protobuf.Duration" => Some(Type::Duration),
        _ => [Bool, Int, Uint, Double, Decimal, String, Bytes, List, Map, Name, Ip, Cidr]
            .into_iter()
            .find(|own| own.name() == name),
    }
}

fn constant(literal: &LiteralValue) -> Value {
    match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(flag) => Value::Bool(*flag.inner()),
        LiteralValue::Int(number) => Value::Int(*number.inner()),
        LiteralValue::UInt(number) => Value::Uint(*number.inner()),
        LiteralValue::Double(number) => Value::Double(*number.inner()),
        LiteralValue::String(text) => text.inner().into(),
        LiteralValue::Bytes(bytes) => bytes.inner().into(),
    }
}

fn string_literal(syntax: &IdedExpr) -> Option<&str> {
    match &syntax.expr {
        Syntax::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
