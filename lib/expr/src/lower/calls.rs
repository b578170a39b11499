//! Operators and function calls.

use std::ops::RangeInclusive;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr as Syntax, LiteralValue, operators as op};

use super::{Lowered, Scope, fold_if, string_literal};
use crate::arithmetic::Arithmetic;
use crate::comparison::Comparison;
use crate::functions::{self, PatternFunction};
use crate::node::{Match, Node, Optional, Pattern};
use crate::{CompileError, Usage, Value};

const NAMESPACES: [&str; 15] = [
    "avro", "base64", "cel", "hex", "hmac", "ip", "json", "lists", "math", "optional", "regex", "sets",
    "strings", "url", "uuid",
];

impl<'a> Scope<'a> {
    /// `x.f(y)` and `f(x, y)` are the same call.
    pub(super) fn call(&mut self, call: &'a CallExpr) -> Result<Lowered, CompileError> {
        let (name, receiver) = match call.target.as_deref() {
            Some(IdedExpr { expr: Syntax::Ident(prefix), .. })
                if NAMESPACES.contains(&prefix.as_str()) && !self.is_bound(prefix) =>
            {
                (format!("{prefix}.{}", call.func_name), None)
            }
            receiver => (call.func_name.clone(), receiver),
        };
        let arguments: Vec<&IdedExpr> = receiver.into_iter().chain(&call.args).collect();
        if let Some(lowered) = self.operator(&name, &arguments)? {
            return Ok(lowered);
        }
        if let Some(lowered) = self.expand(&name, &arguments)? {
            return Ok(lowered);
        }
        let check = |arity| check_arity(&name, arity, arguments.len(), usize::from(receiver.is_some()));
        if let Some(function) = functions::find_pattern_function(&name) {
            check(&function.arity)?;
            return self.pattern_call(function, &arguments);
        }
        let function = functions::find(&name).ok_or_else(|| unknown_function(&name))?;
        check(&function.arity)?;
        let arguments = match name.starts_with("hmac.") {
            true => vec![self.secret(arguments[0])?, self.value(arguments[1])?],
            false => self.values(arguments)?,
        };
        let constants: Vec<_> = arguments.iter().map(Node::as_constant).collect();
        self.needs_values |= functions::needs_values(function, &constants);
        function.check_literals(&constants).map_err(|error| CompileError(error.to_string()))?;
        // Only what cannot grow is folded, so compiling stays cheap. A bad literal is refused here.
        let is_constant =
            matches!(function.name, "duration" | "timestamp" | "negate" | "decimal" | "ip" | "cidr" | "url")
                && arguments.iter().all(|argument| matches!(argument, Node::Constant(_)));
        fold_if(is_constant, Node::Call(function, arguments)).map(Lowered::Value)
    }

    /// A key is named and never given, so it stands in no manifest, and no record can choose it.
    fn secret(&mut self, name: &IdedExpr) -> Result<Node, CompileError> {
        let name = string_literal(name).ok_or_else(|| {
            CompileError(
                "hmac takes the name of one of spec.secrets first, as in hmac.sha256(\"pepper\", x)".into(),
            )
        })?;
        self.secret_names.push(name.into());
        Ok(Node::Secret(self.secret_names.len() - 1))
    }

    fn operator(&mut self, name: &str, operands: &[&'a IdedExpr]) -> Result<Option<Lowered>, CompileError> {
        let node = match (name, operands) {
            (op::LOGICAL_NOT, [operand]) => Node::Not(Box::new(self.value(operand)?)),
            (op::LOGICAL_AND, [left, right]) => Node::And(self.pair(left, right)?),
            (op::LOGICAL_OR, [left, right]) => Node::Or(self.pair(left, right)?),
            (op::CONDITIONAL, [condition, then, otherwise]) => {
                return self.conditional(condition, then, otherwise).map(Some);
            }
            (op::INDEX, [container, key]) => return self.index(container, key).map(Some),
            (op::OPT_INDEX | op::OPT_SELECT, [container, key]) => {
                let container = self.indexed_by(container, key)?.into_optional();
                return Ok(Some(Lowered::Optional(Optional::Index(Box::new(container), self.value(key)?))));
            }
            (_, [left, right]) => match (comparison(name), arithmetic(name)) {
                (Some(comparison), _) => self.compare(comparison, left, right)?,
                (_, Some(operator)) => Node::Arithmetic(operator, self.pair(left, right)?),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Lowered::Value(node)))
    }

    fn pair(&mut self, left: &'a IdedExpr, right: &'a IdedExpr) -> Result<Box<[Node; 2]>, CompileError> {
        Ok(Box::new([self.value(left)?, self.value(right)?]))
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        left: &'a IdedExpr,
        right: &'a IdedExpr,
    ) -> Result<Node, CompileError> {
        // A test for null reads no field.
        let usage_beside = |other: &IdedExpr| match (comparison, &other.expr) {
            (Comparison::Equal | Comparison::NotEqual, Syntax::Literal(LiteralValue::Null)) => {
                Usage::Fields([].into())
            }
            _ => Usage::Whole,
        };
        let operands =
            match (self.partly(left, &usage_beside(right))?, self.partly(right, &usage_beside(left))?) {
                // Each is a list of its value, or an empty one.
                (Lowered::Optional(first), Lowered::Optional(second))
                    if matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
                {
                    self.needs_values = true;
                    [first, second].map(|optional| Node::List(vec![optional]))
                }
                (first, second) => [first.into_value()?, second.into_value()?],
            };
        Ok(Node::Compare(comparison, Box::new(operands)))
    }

    fn conditional(
        &mut self,
        condition: &'a IdedExpr,
        then: &'a IdedExpr,
        otherwise: &'a IdedExpr,
    ) -> Result<Lowered, CompileError> {
        let condition = self.value(condition)?;
        Ok(match (self.lower(then)?, self.lower(otherwise)?) {
            (Lowered::Optional(then), Lowered::Optional(otherwise)) => {
                Lowered::Optional(Optional::Conditional(condition, Box::new([then, otherwise])))
            }
            (then, otherwise) => Lowered::Value(Node::Conditional(Box::new([
                condition,
                then.into_value()?,
                otherwise.into_value()?,
            ]))),
        })
    }

    fn indexed_by(&mut self, container: &'a IdedExpr, key: &IdedExpr) -> Result<Lowered, CompileError> {
        match string_literal(key) {
            Some(field) => self.container_of(container, field),
            None => self.lower(container),
        }
    }

    fn index(&mut self, container: &'a IdedExpr, key: &'a IdedExpr) -> Result<Lowered, CompileError> {
        if let Some(field) = string_literal(key) {
            return self.field(container, field);
        }
        Ok(match (self.lower(container)?, self.value(key)?) {
            (Lowered::Value(container), key) => Lowered::Value(Node::Index(Box::new([container, key]))),
            (Lowered::Optional(container), key) => {
                Lowered::Optional(Optional::Index(Box::new(container), key))
            }
        })
    }

    fn pattern_call(
        &mut self,
        function: &'static PatternFunction,
        arguments: &[&'a IdedExpr],
    ) -> Result<Lowered, CompileError> {
        let text = self.value(arguments[0])?;
        let pattern = match self.value(arguments[1])? {
            Node::Constant(Value::String(pattern)) => {
                Pattern::Compiled(functions::literal_regex(&pattern, &mut self.pattern_bytes)?)
            }
            computed => Pattern::Computed(computed),
        };
        let rest = self.values(arguments[2..].iter().copied())?;
        let node = Node::Match(Box::new(Match { function, text, pattern, rest }));
        Ok(if function.is_optional {
            Lowered::Optional(Optional::OfNonNull(node))
        } else {
            Lowered::Value(node)
        })
    }
}

fn comparison(name: &str) -> Option<Comparison> {
    Some(match name {
        op::EQUALS => Comparison::Equal,
        op::NOT_EQUALS => Comparison::NotEqual,
        op::LESS => Comparison::Less,
        op::LESS_EQUALS => Comparison::LessOrEqual,
        op::GREATER => Comparison::Greater,
        op::GREATER_EQUALS => Comparison::GreaterOrEqual,
        op::IN => Comparison::In,
        _ => return None,
    })
}

fn arithmetic(name: &str) -> Option<Arithmetic> {
    Some(match name {
        op::ADD => Arithmetic::Add,
        op::SUBSTRACT => Arithmetic::Subtract,
        op::MULTIPLY => Arithmetic::Multiply,
        op::DIVIDE => Arithmetic::Divide,
        op::MODULO => Arithmetic::Remainder,
        _ => return None,
    })
}

/// The message counts what stands between the parentheses, so it leaves a receiver out.
fn check_arity(
    name: &str,
    arity: &RangeInclusive<usize>,
    given: usize,
    receivers: usize,
) -> Result<(), CompileError> {
    if arity.contains(&given) {
        return Ok(());
    }
    let (least, most) = (arity.start().saturating_sub(receivers), arity.end().saturating_sub(receivers));
    let wanted = match most - least {
        0 => least.to_string(),
        1..=3 => format!("{least} to {most}"),
        _ => format!("{least} or more"),
    };
    Err(CompileError(format!("{name}() takes {wanted} argument(s), not {}", given - receivers)))
}

fn unknown_function(name: &str) -> CompileError {
    if let Some(form) = super::macros::form(name) {
        return CompileError(format!("{name}() is written {form}"));
    }
    let hint = match name {
        "toLowerCase" | "toLower" => "use lower()",
        "toUpperCase" | "toUpper" => "use upper()",
        "length" | "len" => "use size()",
        "toString" | "str" => "use string()",
        "float" => "use double()",
        "long" => "use int()",
        "now" | "random" => "results must not depend on when a record is processed",
        _ => "docs/expressions.md lists the functions",
    };
    CompileError(format!("unknown function `{name}`; {hint}"))
}
