//! One side of the join of two tables.

use weir_crds::pipeline::JoinKind;
use weir_expr::Usage;
use weir_plan::{SIDES, Side, op};

use super::Processor;
use crate::builder::{Builder, Built};
use crate::fault::{Result, unless_bad};
use crate::formula::Formula;
use crate::graph::{Needs, Node, View};
use crate::message::{Message, OwnedDatum};
use crate::run::{RowKey, Run, datum, join_rows};

#[derive(Debug)]
pub(crate) struct TableJoin {
    pub side: Side,
    kind: JoinKind,
    other: View,
    value: Formula,
}

impl Processor for TableJoin {
    type Op = op::TableJoin;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            side: op.side,
            kind: op.kind,
            other: builder.view(&op.other)?,
            value: builder.formula("value", &op.value, SIDES)?,
        })
    }

    fn needs(&mut self, _: &Needs) -> Needs {
        Needs { key: Usage::Whole, value: Usage::Whole, old: true }
    }

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let key = run.graph.stores[self.other.store].key.encode(message.key)?;
        let Some(key) = key else { return run.drop_keyless() };
        // If the other side's row fails, that was dealt with when it came.
        let key = RowKey { stored: &key, datum: message.key, window: None };
        let other = run.find(&self.other, key, &Usage::Whole)?.row;
        let unchanged = message.value.is_null() && message.old.is_null();
        if other.is_none() && (unchanged || !self.side.is_preserved(self.kind)) {
            return Ok(());
        }
        let timestamp =
            other.as_ref().map_or(message.timestamp, |other| other.timestamp.max(message.timestamp));
        let message = Message { timestamp, ..*message };
        let joined = |own| {
            let sides = if self.side == Side::Left { [own, datum(&other)] } else { [datum(&other), own] };
            join_rows(&self.value, self.kind, sides, &message)
        };
        let value = run.or_leave_out(node, &message, joined(message.value))?.unwrap_or(OwnedDatum::NULL);
        let old =
            if node.wanted.old { unless_bad(joined(message.old))? } else { None }.unwrap_or(OwnedDatum::NULL);
        run.forward(node, &Message { value: value.datum(), old: old.datum(), ..message })
    }
}
