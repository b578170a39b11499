//! `flatMap`.

use weir_expr::{Usage, Value};
use weir_plan::{ITEM, op};

use super::Processor;
use crate::Cause;
use crate::builder::{Builder, Built};
use crate::fault::{Fault, Result};
use crate::formula::{Formula, apply_or};
use crate::graph::{Needs, Node};
use crate::message::{Datum, Message};
use crate::run::Run;

#[derive(Debug)]
pub(crate) struct FlatMap {
    items: Formula,
    key: Option<Formula>,
    value: Formula,
}

impl Processor for FlatMap {
    type Op = op::FlatMap;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            items: builder.formula("items", &op.items, &[])?,
            key: builder.optional("key", &op.key, ITEM)?,
            value: builder.formula("value", &op.value, ITEM)?,
        })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        wanted.through(self.key.as_ref(), Some(&self.value)).and(&self.items, &Usage::Whole)
    }

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let Self { items, key, value } = self;
        let items = items.value(message)?;
        let items = match items.plain() {
            Value::List(items) => items,
            Value::Null => return Ok(()),
            other => {
                return Err(Fault::bad(Cause::public(format_args!(
                    "items: expected a list, found {}",
                    other.type_of()
                ))));
            }
        };
        for item in items.iter() {
            run.spend_step()?;
            let item = [Datum::computed(item)];
            let (key, value) = (apply_or(key, message.key, message, &item)?, value.apply(message, &item)?);
            run.forward(node, &Message { key: key.datum(), value: value.datum(), ..*message })?;
        }
        Ok(())
    }
}
