//! Functions in Python and Java: on a laptop, beside a broker, and in pods.

mod faults;
mod java_jvm;
mod laptop;
mod pods;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use weir_e2e::{binary, function::python, process::output_of, repository};

fn example(name: &str) -> PathBuf {
    repository().join("examples").join(name)
}

/// Runs an example under `weir-sidecar test`. `function` is NAME=ADDRESS.
fn assert_expected_output(name: &str, function: &str) -> Result<()> {
    let mut test = Command::new(binary("weir-sidecar")?);
    test.current_dir(example(name)).args(["test", "-f", "app.yaml", "input.jsonl", "--function", function]);
    assert_eq!(output_of(&mut test)?, fs::read_to_string(example(name).join("expected.jsonl"))?);
    Ok(())
}

/// The tests' own handlers, which misbehave for as long as `dir` has a file named `broken`.
fn handlers(dir: &Path) -> Command {
    let mut command = python();
    command.arg(repository().join("e2e/tests/e2e/functions/handlers.py")).current_dir(dir);
    command
}
