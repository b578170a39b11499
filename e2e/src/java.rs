//! Java programs: Kafka's own clients, and a Schema Registry.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::process::Process;
use crate::{eventually, free_port, repository};

const APICURIO: &str = "apicurio-2.3.1.Final";

fn installed(name: &str, part: &str) -> Result<PathBuf> {
    let cache =
        env::var_os("WEIR_CACHE").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache/weir")));
    let dir = cache.unwrap_or_default().join(name);
    ensure!(dir.is_dir(), "{} is missing; run `scripts/install {part}`", dir.display());
    Ok(dir)
}

pub fn kafka_jars() -> Result<PathBuf> {
    env::var_os("WEIR_KAFKA_JARS").map_or_else(|| installed("kafka-4.4.0", "kafka"), |dir| Ok(dir.into()))
}

/// Favours a quick start over throughput.
pub fn java() -> Command {
    let mut java = Command::new("java");
    java.args(["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
    java
}

/// Maven, with what `scripts/install java` has fetched. It takes a goal next.
pub fn offline_maven() -> Result<Command> {
    let mut maven = Command::new("mvn");
    maven.args(["--batch-mode", "--offline", "--quiet"]).env("MAVEN_OPTS", "-XX:TieredStopAtLevel=1");
    maven.arg(format!("-Dmaven.repo.local={}", installed("maven/repository", "java")?.display()));
    Ok(maven)
}

/// Takes a class or a source file next. RocksDB unpacks its library in `temporary`.
pub fn with_kafka_jars(temporary: &Path) -> Result<Command> {
    let mut java = java();
    java.arg(format!("-Djava.io.tmpdir={}", temporary.display()));
    java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn").arg("-cp").arg(kafka_jars()?.join("*"));
    Ok(java)
}

/// What Java's Avro writes for each datum, which is given in Avro's JSON encoding.
pub fn avro_bytes(schema: &Value, data: &[Value]) -> Result<Vec<Vec<u8>>> {
    let mut java = java();
    java.arg("-cp")
        .arg(installed(APICURIO, "registry")?.join("lib/*"))
        .arg(repository().join("e2e/twin/Avro.java"));
    let run = java.arg(schema.to_string()).args(data.iter().map(Value::to_string)).output()?;
    ensure!(run.status.success(), "Java's Avro failed: {}", String::from_utf8_lossy(&run.stderr));
    let byte = |pair: &[u8]| Ok(u8::from_str_radix(str::from_utf8(pair)?, 16)?);
    String::from_utf8(run.stdout)?.lines().map(|hex| hex.as_bytes().chunks(2).map(byte).collect()).collect()
}

/// Apicurio, in memory, behind its Confluent-compatible API.
pub struct SchemaRegistry {
    pub process: Process,
    pub url: String,
    http: Client,
}

impl SchemaRegistry {
    pub fn start() -> Result<Self> {
        let (port, mut java) = (free_port(), java());
        java.arg("-Dquarkus.http.host=127.0.0.1").arg(format!("-Dquarkus.http.port={port}"));
        java.arg("-jar")
            .arg(installed(APICURIO, "registry")?.join("apicurio-registry-app-2.3.1.Final-runner.jar"));
        let registry = Self {
            process: Process::spawn("registry", &mut java)?.quiet(),
            url: format!("http://127.0.0.1:{port}/apis/ccompat/v6"),
            http: Client::builder().no_proxy().build()?,
        };
        eventually("the Schema Registry to answer", || registry.get("subjects"))?;
        Ok(registry)
    }

    fn get(&self, path: &str) -> Result<Value> {
        Ok(self.http.get(format!("{}/{path}", self.url)).send()?.error_for_status()?.json()?)
    }

    /// Each reference is a type's name, whose subject has the same name and one version.
    pub fn register(&self, subject: &str, schema: &Value, references: &[&str]) -> Result<u32> {
        let references: Vec<_> =
            references.iter().map(|name| json!({"name": name, "subject": name, "version": 1})).collect();
        let request = self.http.post(format!("{}/subjects/{subject}/versions", self.url));
        request
            .json(&json!({"schema": schema.to_string(), "references": references}))
            .send()?
            .error_for_status()?;
        self.latest_id(subject)
    }

    pub fn latest_id(&self, subject: &str) -> Result<u32> {
        let id = self.get(&format!("subjects/{subject}/versions/latest"))?["id"].as_u64();
        Ok(id.context("the answer has no id")?.try_into()?)
    }
}
