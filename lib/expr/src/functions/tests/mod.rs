mod integration;
mod text;
mod time;

use crate::Expr;
use crate::tests::run;

#[track_caller]
fn assert_fails(source: &str, cause: &str) {
    let error = run(source).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[track_caller]
fn assert_does_not_compile(source: &str, cause: &str) {
    let error = Expr::compile(source, &["x"]).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}
