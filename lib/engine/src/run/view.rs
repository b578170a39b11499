//! Finds a row of a table that has no store of its own.

use weir_crds::pipeline::JoinKind;
use weir_expr::{Usage, Value};
use weir_plan::Side;

use super::Run;
use crate::fault::{Fault, Result};
use crate::formula::Formula;
use crate::graph::{View, ViewStep};
use crate::headers::OwnedHeader;
use crate::message::{Coder, Datum, Message, OwnedDatum, Window};
use crate::state::Row;
use crate::{Cause, headers};

/// The key of a row.
#[derive(Clone, Copy)]
pub(crate) struct RowKey<'a> {
    /// As its store has it, with the window.
    pub stored: &'a [u8],
    pub datum: Datum<'a>,
    pub window: Option<Window>,
}

/// A row that a view has found, and its timestamp.
pub(crate) struct Found<'a> {
    value: Value,
    /// Set while it is just as a store holds it.
    stored: Option<(Row, &'a Coder)>,
    pub timestamp: i64,
}

/// All that a view gives for one key.
#[derive(Default)]
pub(crate) struct ViewResult<'a> {
    pub row: Option<Found<'a>>,
    pub headers: Vec<OwnedHeader>,
    /// A row that failed counts as absent from there on. This is the first, with the position of its step.
    pub failure: Option<(Option<usize>, Box<Fault>)>,
}

pub(crate) fn datum<'a>(found: &'a Option<Found<'_>>) -> Datum<'a> {
    match found {
        None => Datum::Null,
        Some(Found { value, stored: None, .. }) => Datum::Computed(value),
        Some(Found { value, stored: Some((row, coder)), .. }) => {
            Datum::Encoded { bytes: row.value(), coder, value }
        }
    }
}

impl ViewResult<'_> {
    fn unless_bad<T>(&mut self, position: Option<usize>, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(fault) if fault.is_bad() => self.failure.get_or_insert((position, fault)),
            other => return other.map(Some),
        };
        Ok(None)
    }
}

impl<'a> Run<'a> {
    /// `usage` is what has to be decoded of the first store's row.
    pub fn find(&self, view: &View, key: RowKey<'_>, usage: &Usage) -> Result<ViewResult<'a>> {
        let mut viewed = ViewResult::default();
        let mut row = viewed.unless_bad(None, self.find_stored(view.store, key.stored, usage))?.flatten();
        for (position, step) in view.steps.iter().enumerate() {
            let timestamp = row.as_ref().map_or(0, |found| found.timestamp);
            let message =
                Message { window: key.window, ..Message::new(key.datum, datum(&row), timestamp, &[]) };
            let position = Some(position);
            row = match step {
                ViewStep::Filter(_) | ViewStep::Map(_) | ViewStep::Headers(_) if row.is_none() => None,
                ViewStep::Filter(condition) => match viewed.unless_bad(position, condition.test(&message))? {
                    Some(true) => continue,
                    Some(false) | None => None,
                },
                ViewStep::Map(value) => {
                    let value = viewed.unless_bad(position, value.apply(&message, &[]))?;
                    value.and_then(|value| self.own(&value, timestamp))
                }
                ViewStep::Headers(formula) => {
                    let built = formula.value(&message).and_then(|built| headers::from_value(&built, &[]));
                    if let Some(headers) = viewed.unless_bad(position, built)? {
                        viewed.headers = headers;
                    }
                    continue;
                }
                ViewStep::Join { store, kind, value } => {
                    let right = self.find_stored(*store, key.stored, &Usage::Whole);
                    let right = viewed.unless_bad(position, right)?.flatten();
                    let timestamp = right.as_ref().map_or(timestamp, |right| right.timestamp.max(timestamp));
                    let sides = [message.value, datum(&right)];
                    let joined = join_rows(value, *kind, sides, &Message { timestamp, ..message });
                    viewed.unless_bad(position, joined)?.and_then(|joined| self.own(&joined, timestamp))
                }
            };
        }
        Ok(ViewResult { row, ..viewed })
    }

    /// A value that a step has only passed on keeps its bytes.
    fn own(&self, held: &OwnedDatum<'_>, timestamp: i64) -> Option<Found<'a>> {
        let stored = match held.datum() {
            Datum::Null => return None,
            Datum::Computed(_) => None,
            Datum::Encoded { bytes, coder, .. } => {
                let mut coders = self.graph.stores.iter().flat_map(|store| [&store.key, &store.value]);
                coders.find(|own| std::ptr::eq(*own, coder)).map(|coder| (Row::new(timestamp, bytes), coder))
            }
        };
        Some(Found { value: held.datum().value().clone(), stored, timestamp })
    }

    fn find_stored(&self, store: usize, key: &[u8], usage: &Usage) -> Result<Option<Found<'a>>> {
        let Some(row) = self.effects.state.store(store).row(key)? else { return Ok(None) };
        let spec = &self.graph.stores[store];
        let decoded = spec.value.decode(Some(row.value()), usage);
        let value =
            decoded.map_err(|fault| fault.within(Cause::public(spec.row_name())))?.datum().value().clone();
        Ok(Some(Found { value, timestamp: row.timestamp(), stored: Some((row, &spec.value)) }))
    }
}

/// The joined row, which is null unless the sides that this kind of join requires are there.
pub(crate) fn join_rows<'a>(
    value: &Formula,
    kind: JoinKind,
    sides: [Datum<'a>; 2],
    message: &Message<'a>,
) -> Result<OwnedDatum<'a>> {
    let exists = match sides.map(|side| !side.is_null()) {
        [true, true] => true,
        [true, false] => Side::Left.is_preserved(kind),
        [false, true] => Side::Right.is_preserved(kind),
        [false, false] => false,
    };
    if exists { value.apply(&message.with_value(sides[0]), &sides) } else { Ok(OwnedDatum::NULL) }
}
