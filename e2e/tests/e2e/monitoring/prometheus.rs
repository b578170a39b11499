//! A real Prometheus, with the example's scrape jobs and the chart's alerts, that sees one namespace.

use std::{env, fs, process::Command};

use anyhow::{Context, Result, ensure};
use reqwest::{Url, blocking::Client};
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_e2e::{free_port, process::Process, repository, wait::PATIENCE};

use super::ALERTS;

pub struct Prometheus {
    _process: Process,
    _dir: TempDir,
    address: String,
    http: Client,
}

impl Prometheus {
    pub fn start(namespace: &str) -> Result<Self> {
        let example = fs::read(repository().join("examples/monitoring/prometheus.yaml"))?;
        let mut config: Value = serde_saphyr::from_slice(&example)?;
        // A scrape cannot outlast the interval, and a busy machine needs some time.
        config["global"] = json!({"scrape_interval": "2s", "evaluation_interval": "1s"});
        config["rule_files"] = json!([repository().join(ALERTS)]);
        for job in config["scrape_configs"].as_array_mut().context("no jobs")? {
            let discovery = &mut job["kubernetes_sd_configs"][0];
            discovery["kubeconfig_file"] = env::var("KUBECONFIG")?.into();
            discovery["namespaces"] = json!({"names": [namespace]});
        }
        let (dir, address) = (tempfile::tempdir()?, format!("127.0.0.1:{}", free_port()));
        fs::write(dir.path().join("prometheus.yml"), config.to_string())?;
        let mut command = Command::new("prometheus");
        command.arg(format!("--web.listen-address={address}")).current_dir(&dir);
        let http = Client::builder().no_proxy().timeout(PATIENCE).build()?;
        Ok(Self { _process: Process::spawn("prometheus", &mut command)?, _dir: dir, address, http })
    }

    pub fn ask(&self, route: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        let url = Url::parse_with_params(&format!("http://{}/api/v1/{route}", self.address), parameters)?;
        let mut answer: Value = self.http.get(url).send()?.json()?;
        ensure!(answer["status"] == "success", "{parameters:?} gave {answer}");
        Ok(answer["data"].take())
    }

    /// The labels and the value of each series. It fails if there is none.
    pub fn query(&self, query: &str) -> Result<Vec<(Value, f64)>> {
        let answer = self.ask("query", &[("query", query)])?;
        let series = answer["result"].as_array().filter(|series| !series.is_empty());
        let read = |series: &Value| {
            Ok((series["metric"].clone(), series["value"][1].as_str().context("no value")?.parse()?))
        };
        series.with_context(|| format!("{query} gives nothing"))?.iter().map(read).collect()
    }
}
