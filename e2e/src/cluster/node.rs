//! The cluster's nodes, through the driver.

use std::process::Command;

use anyhow::Result;

use super::{Sandbox, run};
use crate::{eventually, repository};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
}

impl Sandbox {
    /// The nodes that take pods.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        let nodes = self.api.list("node", "!node-role.kubernetes.io/control-plane")?;
        Ok(nodes.iter().map(|node| Node { name: node.name().to_owned() }).collect())
    }
}

impl Node {
    /// Runs a command as root on the node, and returns what it prints.
    pub fn run(&self, command: &[&str]) -> Result<String> {
        run(self.driver("node").args(command), "")
    }

    /// Pulls the plug until the result is dropped. It hits every test's pods, so put a test that
    /// calls this in a module named `disruptive`.
    pub fn switch_off(&self) -> Result<Outage> {
        run(&mut self.driver("stop-node"), "")?;
        Ok(Outage(self.clone()))
    }

    fn driver(&self, verb: &str) -> Command {
        let mut command = Command::new(repository().join("scripts/cluster"));
        command.args([verb, &self.name]);
        command
    }
}

/// Boots the node again on drop.
#[must_use]
pub struct Outage(Node);

impl Drop for Outage {
    fn drop(&mut self) {
        let node = &self.0;
        let booted = run(&mut node.driver("start-node"), "")
            .and_then(|_| eventually("the node to boot", || node.run(&["ctr", "version"])));
        if let Err(error) = booted {
            eprintln!("{} stays off: {error:#}", node.name);
        }
    }
}
