//! Expressions: CEL's syntax, run by an evaluator that is checked, bounded and deterministic.
//!
//! The `cel` crate parses. Its own evaluator has no cost limit, iterates maps in random order and
//! accepts unknown names, so the syntax tree is lowered to nodes with every name resolved.
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

mod arithmetic;
mod budget;
mod calendar;
mod check;
mod comparison;
mod condition;
mod decimal;
mod entries;
mod error;
mod eval;
mod functions;
mod json;
mod lower;
mod nanos;
mod node;
mod parse;
mod secret;
#[cfg(test)]
mod standard_tests;
#[cfg(test)]
mod tests;
mod usage;
mod value;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use budget::MAX_COST;
pub use check::{RecordShape, Shape};
pub use condition::{Condition, Field, Test};
pub use decimal::{Decimal, Rounding};
pub use error::{CompileError, ErrorKind, EvalError};
pub use json::{
    JsonError, JsonSpelling, MAX_TEXT_BYTES, MAX_VALUE_DEPTH, Style, read_json, without_marks, write_json,
    write_text,
};
pub use nanos::Nanos;
pub use parse::{MAX_EXPRESSION_BYTES, MAX_EXPRESSION_DEPTH, contain_panic, is_panic_contained};
pub use secret::Secret;
pub use usage::Usage;
pub use value::{Map, Note, Noted, Str, Type, Value};

use eval::Evaluator;
use node::Node;

/// A compiled expression. Each variable has a slot: its index in the names given to `compile`.
#[derive(Clone, Debug)]
pub struct Expr {
    root: Arc<Node>,
    usage: Vec<Usage>,
    max_cost: usize,
    secret_names: Vec<Str>,
    secrets: Vec<Secret>,
    needs_values: bool,
}

impl Expr {
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, CompileError> {
        lower::lower(&parse::parse(source)?, variables)
    }

    /// Those that its `hmac` calls name.
    pub fn secret_names(&self) -> &[Str] {
        &self.secret_names
    }

    /// `keys` are in the order of the names.
    pub fn set_secrets(&mut self, keys: Vec<Secret>) {
        self.secrets = keys;
    }

    /// Whether it uses something of the plan feature `values`, which not every sidecar has.
    pub fn needs_values(&self) -> bool {
        self.needs_values
    }

    /// Refuses what would fail for all variables of these shapes, and gives the shape of the result.
    ///
    /// `probed` gathers the fields that expressions ask about. A record that is not closed may have those.
    pub fn check(&self, variables: &[Shape], probed: &mut BTreeSet<Str>) -> Result<Shape, CompileError> {
        check::Checker { variables, locals: Vec::new(), probed }.node(&self.root)
    }

    /// Lowers what one evaluation may spend.
    pub fn limit_cost(&mut self, max_cost: usize) {
        self.max_cost = self.max_cost.min(max_cost);
    }

    /// Evaluates with one value for each slot.
    pub fn eval(&self, variables: &[&Value]) -> Result<Value, EvalError> {
        Evaluator::limited(variables, &self.secrets, self.max_cost).eval(&self.root)
    }

    /// Evaluates a condition.
    pub fn test(&self, variables: &[&Value]) -> Result<bool, EvalError> {
        Evaluator::limited(variables, &self.secrets, self.max_cost).test(&self.root)
    }

    /// How much of a variable the expression can observe.
    pub fn usage(&self, slot: usize) -> &Usage {
        self.usage.get(slot).unwrap_or(&Usage::Unused)
    }

    /// The slot, if the expression is nothing but a variable.
    pub fn as_variable(&self) -> Option<usize> {
        match *self.root {
            Node::Variable(slot) => Some(slot),
            _ => None,
        }
    }

    /// The type that a format takes every result for, unless it is null, given the variables' types.
    pub fn result_type(&self, variables: &[Type]) -> Type {
        self.root.result_type(variables)
    }
}
