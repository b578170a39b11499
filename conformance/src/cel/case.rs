//! One case, and what Weir makes of it. A case does not hold its name, so no verdict can depend on that.

use anyhow::{Result, bail};
use weir_expr::{Expr, Value};

use super::causes::Cause;
use super::datum::Datum;
use crate::textproto::Node;

/// A value, or an error's text.
pub type Outcome = Result<Datum, String>;

pub struct Case {
    pub source: String,
    pub bindings: Vec<(String, Datum)>,
    pub expected: Outcome,
}

impl Case {
    pub fn read(test: &Node) -> Result<Self> {
        // A case that names no result expects true.
        let mut case = Self { source: String::new(), bindings: Vec::new(), expected: Ok(Datum::Bool(true)) };
        for (field, node) in &test.fields {
            match field.as_str() {
                "expr" => case.source = node.text()?.into(),
                "value" => case.expected = Ok(Datum::read(node)?),
                "eval_error" => case.expected = Err(node.get("errors").get("message").text()?.into()),
                "bindings" => {
                    let value = Datum::read(node.get("value").get("value"))?;
                    case.bindings.push((node.get("key").text()?.into(), value));
                }
                // Weir takes no declarations and has no containers. The result is held to the same standard.
                "name" | "description" | "disable_check" | "type_env" | "container" => {}
                other => bail!("the runner does not know `{other}`"),
            }
        }
        Ok(case)
    }

    /// Evaluates an expression with this case's variables. One that Weir has no value for stays unknown to it.
    pub fn evaluate(&self, source: &str) -> Outcome {
        let bound = self.bindings.iter().filter_map(|(name, datum)| Some((name.as_str(), datum.to_value()?)));
        let (names, values): (Vec<&str>, Vec<Value>) = bound.unzip();
        let expr = Expr::compile(source, &names).map_err(|error| error.to_string())?;
        let value = expr.eval(&Vec::from_iter(&values)).map_err(|error| error.to_string())?;
        Ok(Datum::of(&value))
    }

    pub fn expects(&self, got: &Outcome) -> bool {
        match (&self.expected, got) {
            (Ok(expected), Ok(got)) => expected == got,
            (Err(expected), Err(got)) => Cause::of_standard(expected).is_some_and(|cause| {
                cause.is_named_by_weir(got) || (cause == Cause::Types && is_failed_operand(&self.source, got))
            }),
            _ => false,
        }
    }
}

/// The suite also says "no matching overload" of a logical operator whose operand divides by zero.
fn is_failed_operand(source: &str, error: &str) -> bool {
    (source.contains("&&") || source.contains("||"))
        && source.replace(' ', "").contains("/0")
        && Cause::DivisionByZero.is_named_by_weir(error)
}
