//! Why a value and a schema do not go together, and in which field.

use std::borrow::Cow;

use weir_expr::{Str, Value};

use crate::Cause;

#[derive(Clone, Debug)]
pub(super) struct Misfit(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    /// Innermost field first.
    path: Vec<Str>,
    cause: Cow<'static, str>,
    /// A name that only the value has, and what to do about it. Unlike the schema's names, it is data.
    quoted: Option<(Str, Cow<'static, str>)>,
    is_final: bool,
}

impl Misfit {
    pub fn new(cause: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Parts { path: Vec::new(), cause: cause.into(), quoted: None, is_final: false }))
    }

    pub fn expected(wanted: &str, found: &Value) -> Self {
        Self::new(format!("expected {wanted}, found {}", found.type_of()))
    }

    pub fn quoting(mut self, name: Str, remedy: impl Into<Cow<'static, str>>) -> Self {
        self.0.quoted = Some((name, remedy.into()));
        self
    }

    pub fn within(mut self, field: &Str) -> Self {
        self.0.path.push(field.clone());
        self
    }

    /// No union around the value may try another branch instead.
    pub fn finally(mut self) -> Self {
        self.0.is_final = true;
        self
    }

    pub fn is_final(&self) -> bool {
        self.0.is_final
    }
}

impl From<&'static str> for Misfit {
    fn from(cause: &'static str) -> Self {
        Self::new(cause)
    }
}

impl From<Misfit> for Cause {
    fn from(misfit: Misfit) -> Self {
        let Parts { path, cause, quoted, .. } = *misfit.0;
        let mut cause = Self::public(cause);
        if let Some((name, remedy)) = quoted {
            let name = Self::private(format_args!("{:?}", name.as_str()));
            cause = Self::new("{} {}; {}", [cause, name, Self::public(remedy)]);
        }
        let path: Vec<&str> = path.iter().rev().map(Str::as_str).collect();
        if path.is_empty() { cause } else { Self::new("{}: {}", [Self::public(path.join(".")), cause]) }
    }
}
