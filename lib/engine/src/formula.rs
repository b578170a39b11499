//! An expression of a step, evaluated over a message.

use std::collections::BTreeMap;

use weir_expr::{EvalError, Expr, Map, Secret, Str, Usage, Value};
use weir_plan::{ADDED_SLOT, HEADERS_SLOT, KEY_SLOT, VALUE_SLOT, variables};

use crate::fault::{Fault, Result};
use crate::headers;
use crate::message::{Datum, Message, OwnedDatum, Window};

#[derive(Debug)]
pub(crate) struct Formula {
    expr: Expr,
    /// Its name in the step.
    field: &'static str,
    reads_headers: bool,
    reads_window: bool,
}

impl Formula {
    pub fn new(
        field: &'static str,
        text: &str,
        added: &[&'static str],
        secrets: &BTreeMap<String, Secret>,
    ) -> std::result::Result<Self, String> {
        let mut expr = Expr::compile(text, &variables(added, true)).map_err(|error| error.to_string())?;
        let secret = |name: &Str| {
            secrets.get(name.as_str()).cloned().ok_or_else(|| format!("the secret {name} has not been given"))
        };
        expr.set_secrets(expr.secret_names().iter().map(secret).collect::<std::result::Result<_, _>>()?);
        let reads_headers = expr.usage(HEADERS_SLOT).is_used();
        let reads_window = expr.usage(ADDED_SLOT + added.len()).is_used();
        Ok(Self { expr, field, reads_headers, reads_window })
    }

    pub fn expr(&self) -> &Expr {
        &self.expr
    }

    pub fn expr_mut(&mut self) -> &mut Expr {
        &mut self.expr
    }

    /// How much of a variable is read, when `result` is how much is read of the result.
    pub fn reads<'a>(&'a self, slot: usize, result: &'a Usage) -> &'a Usage {
        if self.expr.as_variable() == Some(slot) { result } else { self.expr.usage(slot) }
    }

    /// An expression that only names a variable gives it with its bytes.
    pub fn apply<'a>(&self, message: &Message<'a>, added: &[Datum<'a>]) -> Result<OwnedDatum<'a>> {
        let named = self.expr.as_variable().and_then(|slot| match slot {
            KEY_SLOT => Some(message.key),
            VALUE_SLOT => Some(message.value),
            _ => added.get(slot.checked_sub(ADDED_SLOT)?).copied(),
        });
        match named {
            Some(datum) => Ok(OwnedDatum::Kept(datum)),
            None => self.evaluate(message, added, Expr::eval).map(OwnedDatum::Computed),
        }
    }

    /// The variables that it reads must have been decoded for a whole result.
    pub fn value(&self, message: &Message<'_>) -> Result<Value> {
        self.evaluate(message, &[], Expr::eval)
    }

    #[inline]
    pub fn test(&self, message: &Message<'_>) -> Result<bool> {
        self.evaluate(message, &[], Expr::test)
    }

    #[inline]
    fn evaluate<T>(
        &self,
        message: &Message<'_>,
        added: &[Datum<'_>],
        run: impl FnOnce(&Expr, &[&Value]) -> std::result::Result<T, EvalError>,
    ) -> Result<T> {
        let headers = if self.reads_headers { headers::to_value(message.headers) } else { Value::Null };
        let window = message.window.filter(|_| self.reads_window).map_or(Value::Null, window_value);
        let timestamp = Value::Int(message.timestamp);
        // The window comes right after the added variables, however many there are.
        let mut slots =
            [message.key.value(), message.value.value(), &headers, &timestamp, &window, &window, &window];
        for (slot, datum) in slots[ADDED_SLOT..].iter_mut().zip(added) {
            *slot = datum.value();
        }
        run(&self.expr, &slots).map_err(|error| Box::<Fault>::from(error).within(self.field))
    }
}

/// Evaluates an expression that a step may leave out.
pub(crate) fn apply_or<'a>(
    formula: &Option<Formula>,
    default: Datum<'a>,
    message: &Message<'a>,
    added: &[Datum<'a>],
) -> Result<OwnedDatum<'a>> {
    formula.as_ref().map_or(Ok(OwnedDatum::Kept(default)), |formula| formula.apply(message, added))
}

fn window_value(window: Window) -> Value {
    Map::from_iter([("start".into(), window.start.into()), ("end".into(), window.end.into())]).into()
}
