//! `KafkaConnection`, and more than one cluster.

mod status;
mod two_clusters;

use anyhow::Result;
use serde_json::{Value, json};
use weir_e2e::cluster::Sandbox;

/// For an operator that notices a change of cluster or of Secret at once.
pub const ATTENTIVE: &[&str] = &["--connection-interval", "500ms"];

/// Applies a second connection in the sandbox's shard, and returns its name.
pub fn other_connection(sandbox: &Sandbox, spec: &Value) -> Result<String> {
    let name = format!("{}-other", sandbox.name);
    sandbox.apply(&json!({"kind": "KafkaConnection", "metadata": {"name": name}, "spec": spec}))?;
    Ok(name)
}
