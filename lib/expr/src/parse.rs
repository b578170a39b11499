//! Source text to CEL's syntax tree, within limits that keep the parser's recursion bounded.
#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "the parser's thread is joined at once"
)]

use std::{cell::Cell, panic, thread};

use cel::{Env, IdedExpr, ParseErrors};

use super::CompileError;

pub const MAX_EXPRESSION_BYTES: usize = 16 << 10;
pub const MAX_EXPRESSION_DEPTH: u16 = 96;

/// The generated parser has very large frames when it is not optimised.
const PARSER_STACK_BYTES: usize = 64 << 20;

const MAX_MESSAGE_CHARS: usize = 160;

pub(super) fn parse(source: &str) -> Result<IdedExpr, CompileError> {
    if source.trim().is_empty() {
        return Err(CompileError("the expression is empty; an empty string is written '\"\"'".into()));
    }
    if source.len() > MAX_EXPRESSION_BYTES {
        return Err(CompileError(format!(
            "the expression has {} bytes, and the limit is {MAX_EXPRESSION_BYTES}; split it over several steps",
            source.len()
        )));
    }
    let parse = || contain_panic(|| parse_here(source));
    // A thread of its own gives the parser a known stack.
    let parsed = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse);
        parser.map_or_else(|_| parse(), |parser| parser.join().ok().flatten())
    });
    parsed.unwrap_or_else(|| Err(CompileError("syntax error: the text is not a CEL expression".into())))
}

thread_local! {
    static IS_PANIC_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps a panic of the generated parser from its caller.
pub fn contain_panic<T>(parse: impl FnOnce() -> T + panic::UnwindSafe) -> Option<T> {
    let before = IS_PANIC_CONTAINED.replace(true);
    let outcome = panic::catch_unwind(parse);
    IS_PANIC_CONTAINED.set(before);
    outcome.ok()
}

/// Whether a panic on this thread will become an error. A panic hook that ends the process must let such a one pass.
pub fn is_panic_contained() -> bool {
    IS_PANIC_CONTAINED.get()
}

fn parse_here(source: &str) -> Result<IdedExpr, CompileError> {
    // An empty environment expands no macros, so `map`, `has` and the like arrive as plain calls.
    Env::default()
        .parser()
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(true)
        .max_recursion_depth(MAX_EXPRESSION_DEPTH)
        .parse(source)
        .map_err(|errors| describe(&errors))
}

/// Later errors mostly follow from the first.
fn describe(errors: &ParseErrors) -> CompileError {
    if errors.errors.iter().any(|error| error.to_string().to_lowercase().contains("recursion")) {
        return CompileError(format!(
            "the expression nests more than {MAX_EXPRESSION_DEPTH} levels deep; split it over several steps"
        ));
    }
    let Some(first) = errors.errors.first() else {
        return CompileError("syntax error".into());
    };
    let message = first.msg.trim_start_matches("Syntax error: ");
    let message = message.split(" expecting {").next().unwrap_or(message);
    let hint = if message.contains("at: '=") { "; compare with ==" } else { "" };
    let (line, column) = first.pos;
    CompileError(format!("syntax error at line {line}, column {column}: {message:.MAX_MESSAGE_CHARS$}{hint}"))
}
