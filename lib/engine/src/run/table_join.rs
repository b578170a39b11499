//! Joins with a table: of a stream, and of another table.

use weir_expr::Usage;
use weir_plan::Side;

use super::Run;
use super::view::{RowKey, datum, join_rows};
use crate::Cause;
use crate::Record;
use crate::fault::{Result, unless_bad};
use crate::formula::apply_or;
use crate::message::{Datum, Held, Message};
use crate::program::graph::{Lookup, Node, TableJoin};
use crate::program::needs::RIGHT_SLOT;
use crate::state::Row;

impl Run<'_> {
    /// `key` is the message's, as the store spells it.
    pub(super) fn look_up(
        &mut self,
        node: &Node,
        join: &Lookup,
        message: &Message<'_>,
        key: Datum<'_>,
    ) -> Result {
        if message.value.is_null() {
            return self.drop_record();
        }
        let spec = &if join.global { &self.graph.globals } else { &self.graph.stores }[join.store];
        let key = apply_or(&join.lookup, key, message, &[])?;
        let key = spec.key.encode(key.datum()).map_err(|fault| fault.within("lookup"))?;
        let row = match &key {
            None if !join.optional => return self.drop_keyless(),
            None => None,
            Some(key) if join.global => {
                let (calls, table) = (&mut self.effects.calls, (join.store, &*self.globals[join.store]));
                calls
                    .pinned
                    .get(table, &spec.key.codec.identity(key)?, calls.is_rehearsing)?
                    .map(Row::parse)
                    .transpose()?
            }
            Some(key) => self.effects.state.store(join.store).row(key)?,
        };
        let (value, usage) = (row.as_ref().map(Row::value), join.value.reads(RIGHT_SLOT, &node.wanted.value));
        let right = spec.value.decode(value, usage).or_else(|fault| {
            let row =
                Record { timestamp: message.timestamp, key: key.as_deref(), value, ..Record::default() };
            self.blame_stored(node, (&row, spec.shape()), fault.within(Cause::public(spec.row_name())))
                .map(|()| Held::NULL)
        })?;
        if right.datum().is_null() && !join.optional {
            return Ok(());
        }
        let value = join.value.apply(message, &[message.value, right.datum()]);
        let value = value.map_err(|fault| match row {
            Some(_) => fault.within(Cause::new("with {}", [Cause::public(spec.row_name())])),
            None => fault,
        })?;
        self.forward(node, &message.with_value(value.datum()))
    }

    pub(super) fn join_tables(&mut self, node: &Node, join: &TableJoin, message: &Message<'_>) -> Result {
        let key = self.graph.stores[join.other.store].key.encode(message.key)?;
        let Some(key) = key else { return self.drop_keyless() };
        // If the other side's row fails, that was dealt with when it came.
        let key = RowKey { stored: &key, datum: message.key, window: None };
        let other = self.find(&join.other, key, &Usage::Whole)?.row;
        let unchanged = message.value.is_null() && message.old.is_null();
        if other.is_none() && (unchanged || !join.side.is_preserved(join.kind)) {
            return Ok(());
        }
        let timestamp =
            other.as_ref().map_or(message.timestamp, |other| other.timestamp.max(message.timestamp));
        let message = Message { timestamp, ..*message };
        let joined = |own| {
            let sides = if join.side == Side::Left { [own, datum(&other)] } else { [datum(&other), own] };
            join_rows(&join.value, join.kind, sides, &message)
        };
        let value = self.or_leave_out(node, &message, joined(message.value))?.unwrap_or(Held::NULL);
        let old = if node.wanted.old { unless_bad(joined(message.old))? } else { None }.unwrap_or(Held::NULL);
        self.forward(node, &Message { value: value.datum(), old: old.datum(), ..message })
    }
}
