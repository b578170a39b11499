//! The operator as a process on the hub, for one sandbox. It starts faster than the chart's pod.

use std::{path::Path, process::Command};

use anyhow::Result;
use serde_json::Value;

use super::{ApiProxy, Sandbox, http::fetch, image};
use crate::{binary, eventually, free_port, process::Process};

pub struct Operator {
    pub process: Process,
    port: u16,
}

impl Sandbox {
    /// Starts an operator, and waits until it listens. One that follows a killed one leads at once.
    pub fn operator(&self, flags: &[&str]) -> Result<Operator> {
        self.operator_with(flags, &[])
    }

    /// An operator that reaches the API server through `proxy`.
    pub fn operator_behind(&self, proxy: &ApiProxy, flags: &[&str]) -> Result<Operator> {
        self.operator_with(flags, &[("KUBECONFIG", &proxy.kubeconfig().to_string_lossy())])
    }

    /// An operator with more variables in its environment.
    pub fn operator_with(&self, flags: &[&str], variables: &[(&str, &str)]) -> Result<Operator> {
        self.operator_from(&binary("weir-operator")?, flags, variables)
    }

    /// An operator of another build.
    pub fn operator_from(
        &self,
        program: &Path,
        flags: &[&str],
        variables: &[(&str, &str)],
    ) -> Result<Operator> {
        let port = free_port();
        let mut command = Command::new(program);
        // As variables, so that `flags` can override them.
        command.args(flags).envs(variables.iter().copied()).envs([
            ("WEIR_NAMESPACE", self.name.clone()),
            ("WEIR_WATCH_NAMESPACES", self.name.clone()),
            ("WEIR_SHARD", self.name.clone()),
            ("WEIR_INSTALLATION", self.name.clone()),
            ("POD_NAME", self.name.clone()),
            // As in the chart.
            ("MALLOC_ARENA_MAX", "1".to_owned()),
            ("WEIR_SIDECAR_IMAGE", image("sidecar")),
            ("WEIR_LISTEN", format!("127.0.0.1:{port}")),
            ("WEIR_INSPECT_LISTEN", format!("127.0.0.1:{}", port + 1)),
        ]);
        let mut operator = Operator { process: Process::spawn("operator", &mut command)?, port };
        eventually("the operator to listen", || match operator.process.exit_status()? {
            Some(_) => Ok(()),
            None => operator.metrics().map(drop),
        })?;
        operator.process.ensure_running()?;
        Ok(operator)
    }
}

impl Operator {
    pub fn metrics(&self) -> Result<String> {
        fetch(&format!("127.0.0.1:{}", self.port), "/metrics")
    }

    /// The sum of the metric over all its labels.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let metrics = self.metrics()?;
        let series = metrics.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        series.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
    }

    pub fn inspect_address(&self) -> String {
        format!("127.0.0.1:{}", self.port + 1)
    }

    /// One of the full lists, such as `topics`.
    pub fn inspect(&self, list: &str) -> Result<Value> {
        Ok(serde_json::from_str(&fetch(&self.inspect_address(), &format!("/v1/{list}"))?)?)
    }
}
