//! Tests on the testbed's Kubernetes cluster. They run on its hub: `scripts/testbed exec …`.
//!
//! Many tests share the cluster. Each has a [`Sandbox`], and in it an operator of its own: a
//! process ([`Sandbox::operator`]), or the chart's pod ([`Sandbox::install_chart`]).

mod api;
mod api_proxy;
mod chart;
mod http;
mod node;
mod object;
mod operator;
mod pod;
mod query;
mod sandbox;

use std::{
    env,
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
pub use api_proxy::{ApiProxy, Reply};
pub use chart::{Release, chart};
pub use node::{Node, Outage};
pub use object::Object;
pub use operator::Operator;
pub use pod::{Cut, ENGINE, Pod};
pub use sandbox::{SHARD_LABEL, Sandbox};

/// The address at which pods reach the host that the tests run on.
pub fn hub_address() -> Result<String> {
    env::var("WEIR_HUB_ADDRESS")
        .context("this needs a cluster; run it under `scripts/testbed exec`, or with `make test`")
}

pub fn image_repository() -> String {
    env::var("WEIR_IMAGE_REPOSITORY").unwrap_or_else(|_| "localhost/weir".to_owned())
}

pub fn image_tag() -> String {
    env::var("WEIR_IMAGE_TAG").unwrap_or_else(|_| "dev".to_owned())
}

/// An image that the testbed has loaded: `operator`, `sidecar`, or `tools` (busybox and kcat).
pub fn image(name: &str) -> String {
    format!("{}/{name}:{}", image_repository(), image_tag())
}

/// Returns what the command prints. If it fails, the error holds what it says.
pub fn run(command: &mut Command, input: &str) -> Result<String> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("starting {:?}", command.get_program()))?;
    let written = child.stdin.take().context("no pipe to the child")?.write_all(input.as_bytes());
    let output = child.wait_with_output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}: {}", output.status, complaint.trim());
    written?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
