//! A Kafka cluster of one test's own, for faults and settings that the shared one must not have.
//!
//! It starts a JVM, so put such a test in a module with `jvm` in its name.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{
    Kafka, eventually, free_port,
    kafka::wire::{succeeded, text},
    process::output_of,
    repository, unique,
};

/// Kafka 4.3.0 and 4.4.0 take a partition that has no leader for a deleted one, and never write its
/// transaction marker (KAFKA-20734). That stalls every client, so brokers that get killed are older.
const KILLABLE_VERSION: &str = "4.2.2";

const TRANSACTION_KEY: i8 = 1;

pub struct Broker {
    dir: TempDir,
    host: String,
    port: u16,
    brokers: u8,
    /// For the launcher.
    env: Vec<(&'static str, String)>,
}

impl Broker {
    /// `settings` are broker properties, written `key=value`.
    pub fn start(settings: &[&str]) -> Result<Self> {
        Self::start_with(None, 1, settings)
    }

    /// The default JVM flags favour a quick start over throughput.
    pub fn start_with(jvm_flags: Option<&str>, brokers: u8, settings: &[&str]) -> Result<Self> {
        let env = jvm_flags.map(|flags| ("KAFKA_JVM_FLAGS", flags.to_owned()));
        Self::launch("127.0.0.1", env.into_iter().collect(), brokers, settings)
    }

    /// For a test that calls `kill`. Pods reach it if `host` is the hub's address.
    pub fn start_killable(host: &str, brokers: u8, settings: &[&str]) -> Result<Self> {
        Self::launch(host, vec![("KAFKA_VERSION", KILLABLE_VERSION.to_owned())], brokers, settings)
    }

    fn launch(host: &str, env: Vec<(&'static str, String)>, brokers: u8, settings: &[&str]) -> Result<Self> {
        let broker =
            Self { dir: tempfile::tempdir()?, host: host.to_owned(), port: free_port(), brokers, env };
        broker.launcher(&[&["up", &brokers.to_string()], settings].concat())?;
        Ok(broker)
    }

    pub fn kafka(&self) -> Kafka {
        let address = |index| format!("{}:{}", self.host, self.port + 2 * u16::from(index));
        Kafka::at((0..self.brokers).map(address).collect::<Vec<_>>().join(","))
    }

    /// The brokers that may lead. A killed one stays among them until its session has timed out.
    pub fn live(&self) -> Result<Vec<u8>> {
        let metadata = self.kafka().call(12, &MetadataRequest::default().with_topics(Some(vec![])))?;
        metadata.brokers.iter().map(|broker| Ok(broker.node_id.0.try_into()?)).collect()
    }

    /// The number of the broker that coordinates a transactional id.
    pub fn transaction_coordinator(&self, id: &str) -> Result<u8> {
        let request = FindCoordinatorRequest::default().with_key_type(TRANSACTION_KEY).with_key(text(id));
        let found = self.kafka().call(3, &request)?;
        succeeded(found.error_code).with_context(|| format!("finding the coordinator of {id}"))?;
        Ok(found.node_id.0.try_into()?)
    }

    /// Where a broker keeps its partitions.
    pub fn log_dir(&self, number: u8) -> PathBuf {
        self.dir.path().join(format!("kafka/{number}"))
    }

    /// What a broker has written of a topic, replicated or not. It counts only first segments.
    pub fn log_bytes(&self, number: u8, topic: &str) -> u64 {
        let segment = |partition| self.log_dir(number).join(format!("{topic}-{partition}/{:020}.log", 0));
        (0..).map_while(|partition: u32| fs::metadata(segment(partition)).ok()).map(|file| file.len()).sum()
    }

    /// Copies the brokers' logs and data to `target/e2e-logs`, and says where.
    pub fn keep_evidence(&self) -> Result<PathBuf> {
        let copy = repository().join("target/e2e-logs").join(unique("kafka"));
        output_of(Command::new("cp").arg("-R").arg(self.dir.path().join("kafka")).arg(&copy))?;
        Ok(copy)
    }

    /// SIGKILL. Brokers are numbered from 1.
    pub fn kill(&self, number: u8) -> Result<()> {
        self.launcher(&["stop-broker", &number.to_string()])
    }

    pub fn signal(&self, number: u8, signal: Signal) -> Result<()> {
        let pid = fs::read_to_string(self.dir.path().join(format!("kafka/{number}.pid")))?;
        Ok(kill_process(Pid::from_raw(pid.trim().parse()?).context("its pid is 0")?, signal)?)
    }

    /// Starts a killed broker on its data at once, and waits until any broker answers.
    pub fn restart(&self, number: u8) -> Result<()> {
        self.launcher(&["start-broker", &number.to_string()])?;
        eventually("Kafka to come back", || self.kafka().cluster_id()).map(drop)
    }

    fn launcher(&self, args: &[&str]) -> Result<()> {
        let mut launcher = Command::new(repository().join("scripts/local-kafka"));
        launcher
            .args(args)
            .env("KAFKA_DATA", self.dir.path().join("kafka"))
            .env("KAFKA_HOST", &self.host)
            .env("KAFKA_PORT", self.port.to_string())
            .envs(self.env.clone());
        output_of(&mut launcher).map(drop)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Err(error) = self.launcher(&["down"]) {
            eprintln!("a broker may still run on port {}: {error:#}", self.port);
        }
    }
}
