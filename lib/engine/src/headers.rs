//! A record's headers as the map that expressions see, and back.

use weir_expr::{Map, Str, Style, Value, write_text};

use crate::fault::{Fault, Result};
use crate::{Cause, Header};

pub(crate) type OwnedHeader = (Vec<u8>, Option<Vec<u8>>);

pub(crate) fn borrowed(headers: &[OwnedHeader]) -> Vec<Header<'_>> {
    headers.iter().map(|(name, value)| (name.as_slice(), value.as_deref())).collect()
}

fn name_of((name, _): &Header<'_>) -> Str {
    String::from_utf8_lossy(name).into()
}

/// Of several headers with one name, the last counts.
pub(crate) fn to_value(headers: &[Header<'_>]) -> Value {
    let text_or_bytes = |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from);
    let entry = |header: &Header<'_>| (name_of(header), header.1.map_or(Value::Null, text_or_bytes));
    headers.iter().map(entry).collect::<Map>().into()
}

/// A name that keeps its value keeps all the headers that it had `before`, which a map does not show.
pub(crate) fn from_value(map: &Value, before: &[Header<'_>]) -> Result<Vec<OwnedHeader>> {
    let map = match map.plain() {
        Value::Null => return Ok(Vec::new()),
        Value::Map(map) => map,
        other => {
            let cause =
                format_args!("headers: expected a map whose keys are strings, found {}", other.type_of());
            return Err(Fault::bad(Cause::public(cause)));
        }
    };
    let mut earlier = hashbrown::HashMap::<_, Vec<_>>::new();
    for (position, header) in before.iter().enumerate() {
        earlier.entry(name_of(header)).or_default().push(position);
    }
    // A kept header leaves a gap, and the gaps are filled in the order that those headers had.
    let (mut built, mut kept) = (Vec::with_capacity(map.len()), Vec::new());
    for (name, value) in map.iter() {
        let value = to_bytes(value)?;
        match earlier
            .get(name)
            .filter(|own| own.last().is_some_and(|last| before[*last].1 == value.as_deref()))
        {
            Some(positions) => {
                kept.extend(positions);
                built.resize(built.len() + positions.len(), None);
            }
            None => built.push(Some((name.as_bytes().to_vec(), value))),
        }
    }
    kept.sort_unstable();
    let mut kept =
        kept.into_iter().map(|at: usize| (before[at].0.to_vec(), before[at].1.map(<[u8]>::to_vec)));
    Ok(built.into_iter().filter_map(|header| header.or_else(|| kept.next())).collect())
}

fn to_bytes(value: &Value) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match value.plain() {
        Value::Null => return Ok(None),
        Value::Bytes(own) => bytes.extend_from_slice(own),
        _ => write_text(value, Style::Kept, &mut bytes)?,
    }
    Ok(Some(bytes))
}
