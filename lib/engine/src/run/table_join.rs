//! Joins with a table: of a stream, and of another table.

use weir_crds::pipeline::JoinKind;
use weir_plan::Side;
use weir_plan::expr::{Usage, Value};

use super::Run;
use crate::fault::Result;
use crate::formula::{Formula, apply_or};
use crate::message::{Coder, Datum, Held, Message};
use crate::program::graph::{Lookup, Node, TableJoin, View, ViewStep};
use crate::program::needs::RIGHT_SLOT;
use crate::state::Row;

/// A row that a view has found, and its timestamp.
struct Found<'a> {
    value: Value,
    /// Set while it is just as a store holds it.
    stored: Option<(Row, &'a Coder)>,
    timestamp: i64,
}

impl Found<'_> {
    fn computed(held: &Held<'_>, timestamp: i64) -> Option<Self> {
        let datum = held.datum();
        (!datum.is_null()).then(|| Self { value: datum.value().clone(), stored: None, timestamp })
    }
}

fn datum<'a>(found: &'a Option<Found<'_>>) -> Datum<'a> {
    match found {
        None => Datum::Null,
        Some(Found { value, stored: None, .. }) => Datum::Computed(value),
        Some(Found { value, stored: Some((row, coder)), .. }) => {
            Datum::Encoded { bytes: row.value(), coder, value }
        }
    }
}

impl<'a> Run<'a> {
    pub(super) fn look_up(&mut self, node: &Node, join: &Lookup, message: &Message<'_>) -> Result {
        if message.value.is_null() {
            return self.drop_record();
        }
        let spec = &if join.global { &self.graph.globals } else { &self.graph.stores }[join.store];
        let key = apply_or(&join.lookup, message.key, message, &[])?;
        let row = match spec.key.encode(key.datum()).map_err(|fault| fault.within("lookup"))? {
            None if !join.optional => return self.drop_keyless(),
            None => None,
            Some(key) if join.global => {
                let (calls, table) = (&mut self.effects.calls, (join.store, &*self.globals[join.store]));
                calls.pinned.get(table, &key, calls.is_rehearsing)?.map(Row::parse).transpose()?
            }
            Some(key) => self.effects.state.store(join.store).row(&key)?,
        };
        if row.is_none() && !join.optional {
            return Ok(());
        }
        let usage = join.value.reads(RIGHT_SLOT, &node.wanted.value);
        let right = spec
            .value
            .decode(row.as_ref().map(Row::value), usage)
            .map_err(|fault| fault.within("the table's row"))?;
        let value = join.value.apply(message, &[message.value, right.datum()])?;
        self.forward(node, &message.with_value(value.datum()))
    }

    pub(super) fn join_tables(&mut self, node: &Node, join: &TableJoin, message: &Message<'_>) -> Result {
        let key = self.graph.stores[join.other.store].key.encode(message.key)?;
        let Some(key) = key else { return self.drop_keyless() };
        let other = self.find(&join.other, &key, message.key)?;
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
        let value = joined(message.value)?;
        let old = if node.wanted.old { joined(message.old)? } else { Held::NULL };
        self.forward(node, &Message { value: value.datum(), old: old.datum(), ..message })
    }

    fn find(&self, view: &View, key_bytes: &[u8], key: Datum<'_>) -> Result<Option<Found<'a>>> {
        let mut found = self.find_stored(view.store, key_bytes)?;
        for step in &view.steps {
            let timestamp = found.as_ref().map_or(0, |found| found.timestamp);
            let message = Message::new(key, datum(&found), timestamp, &[]);
            found = match step {
                ViewStep::Filter(_) | ViewStep::Map(_) if found.is_none() => None,
                ViewStep::Filter(condition) if condition.test(&message)? => continue,
                ViewStep::Filter(_) => None,
                ViewStep::Map(value) => Found::computed(&value.apply(&message, &[])?, timestamp),
                ViewStep::Join { store, kind, value } => {
                    let right = self.find_stored(*store, key_bytes)?;
                    let timestamp = right.as_ref().map_or(timestamp, |right| right.timestamp.max(timestamp));
                    let sides = [message.value, datum(&right)];
                    Found::computed(
                        &join_rows(value, *kind, sides, &Message { timestamp, ..message })?,
                        timestamp,
                    )
                }
            };
        }
        Ok(found)
    }

    fn find_stored(&self, store: usize, key: &[u8]) -> Result<Option<Found<'a>>> {
        let Some(row) = self.effects.state.store(store).row(key)? else { return Ok(None) };
        let coder = &self.graph.stores[store].value;
        let value = coder.decode(Some(row.value()), &Usage::Whole)?.datum().value().clone();
        Ok(Some(Found { value, timestamp: row.timestamp(), stored: Some((row, coder)) }))
    }
}

/// The joined row, which is null unless the sides that this kind of join requires are there.
fn join_rows<'a>(
    value: &Formula,
    kind: JoinKind,
    sides: [Datum<'a>; 2],
    message: &Message<'a>,
) -> Result<Held<'a>> {
    let exists = match sides.map(|side| !side.is_null()) {
        [true, true] => true,
        [true, false] => Side::Left.is_preserved(kind),
        [false, true] => Side::Right.is_preserved(kind),
        [false, false] => false,
    };
    if exists { value.apply(&message.with_value(sides[0]), &sides) } else { Ok(Held::NULL) }
}
