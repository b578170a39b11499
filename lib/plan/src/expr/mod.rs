//! Expressions: CEL's syntax, run by an evaluator that is checked, bounded and deterministic.
//!
//! The `cel` crate parses. Its own evaluator has no cost limit, iterates maps in random order and
//! accepts unknown names, so the syntax tree is lowered to nodes with every name resolved.

mod budget;
mod condition;
mod error;
mod eval;
mod functions;
mod lower;
mod map;
mod node;
mod operators;
mod parse;
#[cfg(test)]
mod tests;
mod text;
mod usage;
mod value;

use std::sync::Arc;

pub use budget::{COST_LIMIT_EXCEEDED, MAX_COST};
pub use condition::{Condition, Field, Test};
pub use error::{CompileError, EvalError};
pub use map::Map;
pub use parse::{MAX_EXPRESSION_BYTES, MAX_EXPRESSION_DEPTH};
pub use text::{MAX_TEXT_BYTES, MAX_VALUE_DEPTH, plain_run, write_json, write_text};
pub use usage::Usage;
pub use value::{Str, Type, Value};

use eval::Evaluator;
use node::Node;

/// A compiled expression. Each variable has a slot: its index in the names given to `compile`.
#[derive(Clone, Debug)]
pub struct Expr {
    root: Arc<Node>,
    usage: Vec<Usage>,
    max_cost: usize,
}

impl Expr {
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, CompileError> {
        let (root, usage) = lower::lower(&parse::parse(source)?, variables)?;
        Ok(Self { root: Arc::new(root), usage, max_cost: MAX_COST })
    }

    /// Lowers what one evaluation may spend.
    pub fn limit_cost(&mut self, max_cost: usize) {
        self.max_cost = self.max_cost.min(max_cost);
    }

    /// Evaluates with one value for each slot.
    pub fn eval(&self, variables: &[&Value]) -> Result<Value, EvalError> {
        Evaluator::limited(variables, self.max_cost).eval(&self.root)
    }

    /// Evaluates a condition.
    pub fn test(&self, variables: &[&Value]) -> Result<bool, EvalError> {
        Evaluator::limited(variables, self.max_cost).test(&self.root)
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

    /// The type of every result that is not null, given the variables' types.
    pub fn result_type(&self, variables: &[Type]) -> Type {
        self.root.result_type(variables)
    }
}
