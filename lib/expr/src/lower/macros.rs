//! Calls that are not plain functions: they bind names, or work on optionals.

use cel::IdedExpr;
use cel::common::ast::Expr as Syntax;

use super::{Lowered, Scope};
use crate::node::{Loop, LoopKind, Node, Optional};
use crate::{CompileError, Value};

/// How a macro is written, for the error when it is called another way.
pub(super) fn form(name: &str) -> Option<String> {
    Some(match name {
        "has" => "has(x.field)".into(),
        "cel.bind" => "cel.bind(name, value, expression)".into(),
        "all" | "exists" | "exists_one" | "existsOne" | "filter" => format!("list.{name}(x, condition)"),
        "map" | "sortBy" | "optMap" | "optFlatMap" => format!("source.{name}(x, expression)"),
        "transformList" | "transformMap" => format!("source.{name}(k, v, expression)"),
        "orValue" | "or" => format!("x.?field.{name}(other)"),
        "hasValue" | "value" => format!("x.?field.{name}()"),
        "first" | "last" => format!("list.{name}()"),
        _ => return None,
    })
}

impl<'a> Scope<'a> {
    pub(super) fn expand(
        &mut self,
        name: &str,
        arguments: &[&'a IdedExpr],
    ) -> Result<Option<Lowered>, CompileError> {
        if let Some((kind, names)) = loop_shape(name, arguments.len()) {
            return self.each(kind, names, arguments).map(|node| Some(Lowered::Value(node)));
        }
        let node = match (name, arguments) {
            ("has", [IdedExpr { expr: Syntax::Select(select), .. }]) => {
                let container = self.container_of(&select.operand, &select.field)?.into_optional();
                let field = Node::Constant(select.field.as_str().into());
                Node::HasValue(Box::new(Optional::Index(Box::new(container), field)))
            }
            ("cel.bind", [name, value, body]) => {
                let value = self.value(value)?;
                Node::Bind(Box::new([value, self.binding(&[name], |scope| scope.value(body))?]))
            }
            ("hasValue", [optional]) => Node::HasValue(Box::new(self.optional(optional)?)),
            ("value", [optional]) => Node::Unwrap(Box::new(self.optional(optional)?), None),
            ("orValue", [optional, default]) => {
                Node::Unwrap(Box::new(self.optional(optional)?), Some(Box::new(self.value(default)?)))
            }
            _ => return Ok(self.expand_to_optional(name, arguments)?.map(Lowered::Optional)),
        };
        Ok(Some(Lowered::Value(node)))
    }

    fn expand_to_optional(
        &mut self,
        name: &str,
        arguments: &[&'a IdedExpr],
    ) -> Result<Option<Optional>, CompileError> {
        Ok(Some(match (name, arguments) {
            ("optional.none", []) => Optional::None,
            ("optional.of", [value]) => Optional::Of(self.value(value)?),
            ("optional.ofNonZeroValue", [value]) => Optional::OfNonZero(self.value(value)?),
            ("first", [list]) => {
                Optional::Index(Box::new(Optional::Of(self.value(list)?)), Node::Constant(Value::Int(0)))
            }
            ("last", [list]) => Optional::Last(self.value(list)?),
            ("or", [first, second]) => {
                Optional::Or(Box::new([self.optional(first)?, self.optional(second)?]))
            }
            ("optMap" | "optFlatMap", [source, bound, body]) => {
                let source = self.optional(source)?;
                let body = self.binding(&[bound], |scope| scope.element(body, name == "optFlatMap"))?;
                Optional::Then(Box::new([source, body]))
            }
            _ => return Ok(None),
        }))
    }

    /// The arguments are the range, `names` names, perhaps a guard, and the body.
    fn each(
        &mut self,
        kind: LoopKind,
        names: usize,
        arguments: &[&'a IdedExpr],
    ) -> Result<Node, CompileError> {
        let range = self.value(arguments[0])?;
        let (names, rest) = arguments[1..].split_at(names);
        self.binding(names, |scope| {
            let guard = if rest.len() == 2 { Some(scope.value(rest[0])?) } else { None };
            let body = scope.value(rest[rest.len() - 1])?;
            Ok(Node::Loop(Box::new(Loop { kind, range, binds_pair: names.len() == 2, guard, body })))
        })
    }

    fn binding<T>(
        &mut self,
        names: &[&'a IdedExpr],
        body: impl FnOnce(&mut Self) -> Result<T, CompileError>,
    ) -> Result<T, CompileError> {
        let outer = self.locals.len();
        for name in names {
            let Syntax::Ident(name) = &name.expr else {
                return Err(CompileError(
                    "a macro begins with a plain name, as in list.map(x, x + 1)".into(),
                ));
            };
            self.locals.push(name);
        }
        let result = body(self);
        self.locals.truncate(outer);
        result
    }
}

/// The kind of loop and how many names it binds. `arguments` counts the receiver.
fn loop_shape(name: &str, arguments: usize) -> Option<(LoopKind, usize)> {
    Some(match (name, arguments) {
        ("all", 3 | 4) => (LoopKind::All, arguments - 2),
        ("exists", 3 | 4) => (LoopKind::Exists, arguments - 2),
        ("exists_one" | "existsOne", 3 | 4) => (LoopKind::ExistsOne, arguments - 2),
        ("filter", 3) => (LoopKind::Filter, 1),
        ("map", 3 | 4) => (LoopKind::ToList, 1),
        ("sortBy", 3) => (LoopKind::SortBy, 1),
        ("transformList", 4 | 5) => (LoopKind::ToList, 2),
        ("transformMap", 4 | 5) => (LoopKind::ToMap, 2),
        _ => return None,
    })
}
