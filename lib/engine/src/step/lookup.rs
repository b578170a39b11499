//! The join of a stream with a table.

use weir_expr::Usage;
use weir_plan::{SIDES, op};

use super::Processor;
use crate::builder::{Builder, Built, lacks};
use crate::fault::Result;
use crate::formula::{Formula, apply_or};
use crate::graph::{Needs, Node, RIGHT_SLOT};
use crate::message::{Datum, Message, OwnedDatum};
use crate::run::Run;
use crate::state::Row;
use crate::{Cause, Record};

#[derive(Debug)]
pub(crate) struct Lookup {
    /// An index into the global stores, if `global`.
    store: usize,
    global: bool,
    optional: bool,
    lookup: Option<Formula>,
    value: Formula,
}

impl Processor for Lookup {
    type Op = op::Lookup;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        let global = || {
            builder
                .subtopology
                .globals
                .iter()
                .position(|name| *name == op.store)
                .ok_or_else(|| lacks(&op.store))
        };
        Ok(Self {
            store: if op.global { global()? } else { builder.store(&op.store)? },
            global: op.global,
            optional: op.optional,
            lookup: builder.optional("lookup", &op.lookup, &[])?,
            value: builder.formula("value", &op.value, SIDES)?,
        })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        wanted.through_join(&self.value).and(&self.lookup, &Usage::Unused)
    }

    #[inline]
    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        self.process_respelled(run, node, message, message.key)
    }

    /// Its results keep the key as it came.
    fn process_respelled(
        &self,
        run: &mut Run<'_>,
        node: &Node,
        message: &Message<'_>,
        key: Datum<'_>,
    ) -> Result {
        if message.value.is_null() {
            return run.drop_record();
        }
        let spec = &if self.global { &run.graph.globals } else { &run.graph.stores }[self.store];
        let key = apply_or(&self.lookup, key, message, &[])?;
        let key = spec.key.encode(key.datum()).map_err(|fault| fault.within("lookup"))?;
        let row = match &key {
            None if !self.optional => return run.drop_keyless(),
            None => None,
            Some(key) if self.global => {
                let (calls, table) = (&mut run.effects.calls, (self.store, &*run.globals[self.store]));
                calls
                    .pinned
                    .get(table, &spec.key.codec.identity(key)?, calls.is_rehearsing)?
                    .map(Row::parse)
                    .transpose()?
            }
            Some(key) => run.effects.state.store(self.store).row(key)?,
        };
        let (value, usage) = (row.as_ref().map(Row::value), self.value.reads(RIGHT_SLOT, &node.wanted.value));
        let right = spec.value.decode(value, usage).or_else(|fault| {
            let row =
                Record { timestamp: message.timestamp, key: key.as_deref(), value, ..Record::default() };
            run.blame_stored(node, (&row, spec.shape()), fault.within(Cause::public(spec.row_name())))
                .map(|()| OwnedDatum::NULL)
        })?;
        if right.datum().is_null() && !self.optional {
            return Ok(());
        }
        let value = self.value.apply(message, &[message.value, right.datum()]);
        let value = value.map_err(|fault| match row {
            Some(_) => fault.within(Cause::new("with {}", [Cause::public(spec.row_name())])),
            None => fault,
        })?;
        run.forward(node, &message.with_value(value.datum()))
    }
}
