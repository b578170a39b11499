//! `+`, `-`, `*`, `/` and `%`.

use crate::budget::Budget;
use crate::comparison::mismatch;
use crate::{Decimal, EvalError, Nanos, Type, Value};

/// Arithmetic on decimals may go through numbers of any size.
const DECIMAL_COST: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn apply(self, left: &Value, right: &Value, budget: &mut Budget) -> Result<Value, EvalError> {
        match (self, left.plain(), right.plain()) {
            (_, Value::Int(a), Value::Int(b)) => self.on_ints(*a, *b).map(Value::Int),
            (_, Value::Double(a), Value::Double(b)) => Ok(self.on_doubles(*a, *b)),
            (Self::Add, Value::String(a), Value::String(b)) => {
                budget.charge_bytes(a.len() + b.len())?;
                let mut joined = smol_str::SmolStrBuilder::new();
                joined.push_str(a);
                joined.push_str(b);
                Ok(joined.finish().into())
            }
            (Self::Add, Value::Bytes(a), Value::Bytes(b)) => {
                budget.charge_bytes(a.len() + b.len())?;
                Ok(Value::Bytes(a.iter().chain(b.iter()).copied().collect()))
            }
            (Self::Add, Value::List(a), Value::List(b)) => {
                budget.charge(a.len() + b.len())?;
                Ok(a.iter().chain(b.iter()).cloned().collect())
            }
            (_, left, right) => self.on_others(left, right, budget),
        }
    }

    fn on_others(self, left: &Value, right: &Value, budget: &mut Budget) -> Result<Value, EvalError> {
        use Value::{Double, Duration, Int, Timestamp, Uint};
        let signed = |length: &Nanos| if self == Self::Add { length.get() } else { -length.get() };
        let unfit = || mismatch(self.verb(), left, right);
        match (self, left, right) {
            (Self::Add | Self::Subtract, Timestamp(time), Duration(length))
            | (Self::Add, Duration(length), Timestamp(time)) => {
                Nanos::time(time.get() + signed(length)).map(Timestamp)
            }
            (Self::Add | Self::Subtract, Duration(a), Duration(b))
            | (Self::Subtract, Timestamp(a), Timestamp(b)) => {
                Nanos::length(a.get() + signed(b)).map(Duration)
            }
            (Self::Subtract, Int(millis), Timestamp(time)) => {
                Nanos::length(Nanos::of_millis(millis.saturating_sub(time.floor_millis()))).map(Duration)
            }
            (_, Uint(a), Uint(b)) => self.on_uints(*a, *b).map(Uint),
            (_, Value::Decimal(_), Double(_)) | (_, Double(_), Value::Decimal(_)) => Err(unfit()),
            (_, Value::Decimal(_), _) | (_, _, Value::Decimal(_)) => {
                let exact =
                    |side: &Value| side.as_decimal().or_else(|| side.as_whole_number().map(Decimal::from));
                budget.charge(DECIMAL_COST)?;
                self.on_decimals(exact(left).ok_or_else(unfit)?, exact(right).ok_or_else(unfit)?)
                    .map(Value::Decimal)
            }
            // With any other number, a time or a duration counts as its ms.
            _ => match (left.approximate().ok_or_else(unfit)?, right.approximate().ok_or_else(unfit)?) {
                (a, b) if matches!(left, Double(_)) || matches!(right, Double(_)) => {
                    Ok(self.on_doubles(a, b))
                }
                _ => {
                    let (a, b) = left
                        .as_whole_number()
                        .zip(right.as_whole_number())
                        .ok_or_else(EvalError::overflow)?;
                    self.on_ints(a, b).map(Int)
                }
            },
        }
    }

    pub fn result_type(left: Type, right: Type) -> Type {
        let decides =
            |side| matches!(side, Type::Double | Type::Decimal | Type::String | Type::Bytes | Type::List);
        match (left, right) {
            (Type::Int, Type::Int) => Type::Int,
            _ if decides(left) => left,
            _ if decides(right) => right,
            _ => Type::Any,
        }
    }

    fn on_ints(self, a: i64, b: i64) -> Result<i64, EvalError> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::Remainder if b == 0 => return Err(EvalError::division_by_zero()),
            Self::Divide => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
        }
        .ok_or_else(EvalError::overflow)
    }

    fn on_uints(self, a: u64, b: u64) -> Result<u64, EvalError> {
        match self {
            Self::Add => a.checked_add(b).ok_or_else(EvalError::overflow),
            Self::Subtract => {
                a.checked_sub(b).ok_or_else(|| EvalError::new("a uint cannot be negative; use int()"))
            }
            Self::Multiply => a.checked_mul(b).ok_or_else(EvalError::overflow),
            Self::Divide => a.checked_div(b).ok_or_else(EvalError::division_by_zero),
            Self::Remainder => a.checked_rem(b).ok_or_else(EvalError::division_by_zero),
        }
    }

    fn on_decimals(self, a: Decimal, b: Decimal) -> Result<Decimal, EvalError> {
        match self {
            Self::Add => a.plus(b),
            Self::Subtract => a.plus(b.negated()),
            Self::Multiply => a.times(b),
            Self::Divide => a.divided_exactly(b),
            Self::Remainder => a.remainder(b),
        }
    }

    fn on_doubles(self, a: f64, b: f64) -> Value {
        Value::Double(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        })
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Subtract => "subtract",
            Self::Multiply => "multiply",
            Self::Divide | Self::Remainder => "divide",
        }
    }
}
