//! The arithmetic of an aggregate. It goes from stored bytes to stored bytes, so that a result is the same
//! whether or not its task was restored in between.

use weir_expr::Usage;
use weir_plan::{ACC, SIDES, op};

use crate::Blob;
use crate::builder::{Builder, Built};
use crate::fault::{Fault, Result};
use crate::formula::Formula;
use crate::message::{Coder, Message, OwnedDatum};

/// None is no result: there is none yet, or an expression gave null.
pub(super) type Folded = Option<Blob>;

#[derive(Debug)]
pub(super) enum Fold {
    Count,
    Formulas(Box<Formulas>),
}

#[derive(Debug)]
pub(super) struct Formulas {
    pub initial: Option<Formula>,
    pub add: Formula,
    pub subtract: Option<Formula>,
    pub merge: Option<Formula>,
}

impl Fold {
    pub(super) fn new(fold: &op::Fold, builder: &Builder<'_>) -> Built<Self> {
        let op::Fold::Expressions { initial, add, subtract, merge } = fold else { return Ok(Self::Count) };
        Ok(Self::Formulas(Box::new(Formulas {
            initial: builder.optional("initial", initial, &[])?,
            add: builder.formula("add", add, ACC)?,
            subtract: builder.optional("subtract", subtract, ACC)?,
            merge: builder.optional("merge", merge, SIDES)?,
        })))
    }

    #[inline]
    pub(super) fn add(&self, coder: &Coder, acc: Option<&[u8]>, message: &Message<'_>) -> Result<Folded> {
        let Self::Formulas(fold) = self else { return count(acc, 1) };
        match (acc, &fold.initial) {
            (Some(acc), _) => update(&fold.add, coder, acc, message),
            (None, Some(initial)) => {
                encode(coder, &fold.add.apply(message, &[initial.apply(message, &[])?.datum()])?)
            }
            (None, None) => encode(coder, &OwnedDatum::Kept(message.value)),
        }
    }

    /// Whether the message's value could be added if it were the only one. A reduce has to add it to itself for that.
    pub(super) fn try_alone(&self, coder: &Coder, message: &Message<'_>) -> Result {
        let Self::Formulas(fold) = self else { return Ok(()) };
        let first = self.add(coder, None, message)?;
        if fold.initial.is_some() { Ok(()) } else { self.add(coder, first.as_deref(), message).map(drop) }
    }

    /// Takes out the message's value.
    pub(super) fn subtract(&self, coder: &Coder, acc: &[u8], message: &Message<'_>) -> Result<Folded> {
        let Self::Formulas(fold) = self else { return count(Some(acc), -1) };
        update(fold.subtract.as_ref().ok_or_else(|| Fault::bad("subtract is missing"))?, coder, acc, message)
    }

    /// Adds the result of a later session.
    pub(super) fn merge(
        &self,
        coder: &Coder,
        left: Option<&[u8]>,
        right: &[u8],
        message: &Message<'_>,
    ) -> Result<Folded> {
        let Self::Formulas(fold) = self else { return count(left, stored_count(right)?) };
        let right = coder.decode(Some(right), &Usage::Whole)?;
        let Some((merge, initial)) = fold.merge.as_ref().zip(fold.initial.as_ref()) else {
            return self.add(coder, left, &message.with_value(right.datum()));
        };
        let left =
            if left.is_some() { coder.decode(left, &Usage::Whole)? } else { initial.apply(message, &[])? };
        encode(coder, &merge.apply(message, &[left.datum(), right.datum()])?)
    }
}

fn update(formula: &Formula, coder: &Coder, acc: &[u8], message: &Message<'_>) -> Result<Folded> {
    let acc = coder.decode(Some(acc), &Usage::Whole).map_err(|fault| fault.within("the stored result"))?;
    encode(coder, &formula.apply(message, &[acc.datum()])?)
}

fn encode(coder: &Coder, result: &OwnedDatum<'_>) -> Result<Folded> {
    let bytes = coder.encode(result.datum()).map_err(|fault| fault.within("the result"))?;
    Ok(bytes.map(|bytes| Blob::from_slice(&bytes)))
}

#[inline]
fn count(acc: Option<&[u8]>, step: i64) -> Result<Folded> {
    let count = acc
        .map_or(Ok(0), stored_count)?
        .checked_add(step)
        .ok_or_else(|| Fault::bad("the count overflows"))?;
    Ok(Some(Blob::from_slice(&count.to_be_bytes())))
}

#[inline]
fn stored_count(bytes: &[u8]) -> Result<i64> {
    bytes
        .try_into()
        .map(i64::from_be_bytes)
        .map_err(|_| Fault::bad("the store holds something other than a count"))
}
