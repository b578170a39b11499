//! `filter`.

use weir_expr::{Condition, Usage};
use weir_plan::op;

use super::Processor;
use crate::builder::{Builder, Built};
use crate::fault::{Result, unless_bad};
use crate::formula::Formula;
use crate::graph::{Needs, Node};
use crate::message::{Datum, Message};
use crate::run::Run;

#[derive(Debug)]
pub(crate) struct Filter {
    condition: Formula,
    table: bool,
}

impl Processor for Filter {
    type Op = op::Filter;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self { condition: builder.formula("filter", &op.condition, &[])?, table: op.table })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        Needs { old: wanted.old || self.table, ..wanted.clone() }.and(&self.condition, &Usage::Whole)
    }

    #[inline]
    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        if self.table {
            return self.filter_rows(run, node, message);
        }
        if self.condition.test(message)? { run.forward(node, message) } else { Ok(()) }
    }

    fn conditions(&self) -> Vec<Condition> {
        if self.table { Vec::new() } else { self.condition.expr().conditions() }
    }
}

impl Filter {
    /// A row that stops passing is deleted.
    fn filter_rows(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let passes = |row: Datum<'_>| {
            if row.is_null() { Ok(false) } else { self.condition.test(&message.with_value(row)) }
        };
        let kept = |row, passes| if passes == Some(true) { row } else { Datum::Null };
        let value = kept(message.value, run.or_leave_out(node, message, passes(message.value))?);
        let old = kept(message.old, unless_bad(passes(message.old))?);
        if value.is_null() && old.is_null() {
            Ok(())
        } else {
            run.forward(node, &Message { value, old, ..*message })
        }
    }
}
