//! `map`.

use weir_expr::Usage;
use weir_plan::op;

use super::Processor;
use crate::builder::{Builder, Built};
use crate::fault::{Result, unless_bad};
use crate::formula::{Formula, apply_or};
use crate::graph::{Needs, Node};
use crate::headers;
use crate::headers::borrowed;
use crate::message::{Datum, Message, OwnedDatum};
use crate::run::Run;

#[derive(Debug)]
pub(crate) struct Map {
    key: Option<Formula>,
    value: Option<Formula>,
    headers: Option<Formula>,
    table: bool,
}

impl Processor for Map {
    type Op = op::Map;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            key: builder.optional("key", &op.key, &[])?,
            value: builder.optional("value", &op.value, &[])?,
            headers: builder.optional("headers", &op.headers, &[])?,
            table: op.table,
        })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        wanted.through(self.key.as_ref(), self.value.as_ref()).and(&self.headers, &Usage::Whole)
    }

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        if self.table && message.value.is_null() && !node.wanted.old {
            return run.forward(node, message);
        }
        let row = |row| match row {
            Datum::Null if self.table => Ok(OwnedDatum::NULL),
            row => apply_or(&self.value, row, &message.with_value(row), &[]),
        };
        let (key, value) = (apply_or(&self.key, message.key, message, &[])?, row(message.value));
        let value = if self.table { run.or_leave_out(node, message, value)? } else { Some(value?) };
        let headers =
            self.headers.as_ref().filter(|_| !self.table || (value.is_some() && !message.value.is_null()));
        let old = if self.table && node.wanted.old { unless_bad(row(message.old))? } else { None };
        let (value, old) = (value.unwrap_or(OwnedDatum::NULL), old.unwrap_or(OwnedDatum::NULL));
        let mapped = Message { key: key.datum(), value: value.datum(), old: old.datum(), ..*message };
        let Some(formula) = headers else { return run.forward(node, &mapped) };
        let built = formula.value(message).and_then(|built| headers::from_value(&built, message.headers));
        // Headers are no part of a row, so it goes on without them.
        let built =
            if self.table { run.or_leave_out(node, message, built)?.unwrap_or_default() } else { built? };
        run.forward(node, &Message { headers: &borrowed(&built), ..mapped })
    }
}
