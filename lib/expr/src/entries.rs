//! The map that a literal or a loop builds.

use crate::budget::Budget;
use crate::comparison::equal;
use crate::{EvalError, Map, Value};

pub(crate) enum Entries {
    ByName(Map),
    Pairs(Vec<(Value, Value)>),
}

impl Entries {
    pub fn with_capacity(capacity: usize) -> Self {
        Self::ByName(Map::with_capacity(capacity))
    }

    #[inline]
    pub fn add(&mut self, key: &Value, value: Value, budget: &mut Budget) -> Result<(), EvalError> {
        let twice = || EvalError::new("the map has a key twice");
        match (&mut *self, key.plain()) {
            (Self::ByName(map), Value::String(name)) => {
                let before = map.len();
                budget.charge_bytes(name.len())?;
                map.insert(name.clone(), value);
                if map.len() > before { Ok(()) } else { Err(twice()) }
            }
            (Self::ByName(map), Value::Int(_) | Value::Uint(_) | Value::Bool(_)) => {
                *self = Self::Pairs(
                    map.iter().map(|(name, value)| (name.clone().into(), value.clone())).collect(),
                );
                self.add(key, value, budget)
            }
            (Self::Pairs(pairs), Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_)) => {
                for (earlier, _) in pairs.iter() {
                    if equal(earlier, key, budget)? {
                        return Err(twice());
                    }
                }
                pairs.push((key.clone(), value));
                Ok(())
            }
            _ => Err(EvalError::expected("a string, an int or a bool as a map's key", key)),
        }
    }
}

impl From<Entries> for Value {
    fn from(entries: Entries) -> Self {
        match entries {
            Entries::ByName(map) => map.into(),
            Entries::Pairs(pairs) => Self::Pairs(pairs.into()),
        }
    }
}
