//! A user's function as a local process.

use std::{path::Path, process::Command};

use anyhow::Result;

use crate::{process::Process, repository};

/// Python, with the SDK of this checkout. It takes a program next.
pub fn python() -> Command {
    let mut python = Command::new(repository().join("scripts/python"));
    python.arg("run");
    python
}

/// The address of a socket in `dir`.
pub fn socket_in(dir: &Path) -> String {
    format!("unix:{}", dir.join("socket").display())
}

/// Returns once the function has logged that it is serving.
pub fn serve(command: &mut Command, address: &str) -> Result<Process> {
    let process = Process::spawn("function", command.env("WEIR_FUNCTION_ADDRESS", address))?;
    process.await_log("serving")?;
    Ok(process)
}
