//! Builds and starts the Kafka Streams side.

use std::{
    env::{self, join_paths},
    ffi::OsString,
    fs,
    path::PathBuf,
    process::Command,
    thread,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use weir_e2e::repository;

use crate::contender::{App, Contender};

/// What an application would ship. The broker's other jars would only slow its start.
const JARS: [&str; 11] = [
    "kafka-clients-",
    "kafka-streams-4",
    "rocksdbjni-",
    "jackson-core-",
    "jackson-databind-",
    "jackson-annotations-",
    "lz4-java-",
    "snappy-java-",
    "zstd-jni-",
    "slf4j-api-",
    "slf4j-simple-",
];

const TUNED: [&str; 5] = [
    "group.instance.id=only",
    "enable.transactional.statestores=true",
    "producer.batch.size=262144",
    "consumer.max.poll.records=5000",
    "restore.consumer.max.poll.records=10000",
];

/// What the tuned contender is tuned for.
#[derive(Clone, Copy)]
pub enum Goal {
    Cost,
    Time,
}

pub struct Twin {
    dir: TempDir,
    class_path: OsString,
    extra_config: Vec<String>,
}

impl Twin {
    pub fn compile(extra_config: Vec<String>) -> Result<Self> {
        for setting in &extra_config {
            ensure!(setting.contains('='), "--streams-config takes KEY=VALUE, not {setting:?}");
        }
        let dir = tempfile::tempdir()?;
        let class_path = join_paths(jars()?.into_iter().chain([dir.path().to_owned()]))?;
        let mut javac = Command::new("javac");
        javac
            .arg("-cp")
            .arg(&class_path)
            .arg("-d")
            .arg(dir.path())
            .arg(repository().join("e2e/twin/Twin.java"));
        ensure!(
            javac.status().context("starting javac; install a JDK")?.success(),
            "the twin does not compile"
        );
        Ok(Self { dir, class_path, extra_config })
    }

    pub fn command(&self, app: &App<'_>, bootstrap: &str, commit_interval_ms: u64) -> Result<Command> {
        let tuned = app.peer == Contender::StreamsTuned;
        let mut java = Command::new("java");
        match app.goal {
            Goal::Cost if tuned => java.args(["-Xmx256m", "-XX:+UseSerialGC"]),
            Goal::Time if tuned => java.args(["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"]),
            _ => &mut java,
        };
        // RocksDB unpacks its library there, and a killed JVM leaves it behind.
        java.arg(format!("-Djava.io.tmpdir={}", self.dir.path().display()))
            .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
            .arg("-cp")
            .arg(&self.class_path)
            .args(["Twin", &app.workload.name(), &app.input.stream, &app.input.table, &app.output_prefix()])
            .arg(app.workload.outputs().to_string())
            .arg(format!("application.id={}", app.id()))
            .arg(format!("bootstrap.servers={bootstrap}"))
            .arg(format!("state.dir={}", app.state_dir().display()))
            .arg(format!("commit.interval.ms={commit_interval_ms}"))
            .arg("processing.guarantee=exactly_once_v2");
        if tuned {
            java.args(TUNED);
            if let Goal::Time = app.goal {
                java.arg(format!("num.stream.threads={}", thread::available_parallelism()?));
            }
            java.args(&self.extra_config);
        }
        Ok(java)
    }
}

fn jars() -> Result<Vec<PathBuf>> {
    let dir = env::var_os("WEIR_KAFKA_JARS").map(PathBuf::from);
    let dir = dir.or_else(|| Some(env::home_dir()?.join(".cache/weir/kafka-4.4.0"))).unwrap_or_default();
    let entries = fs::read_dir(&dir).with_context(|| {
        format!(
            "Kafka's jars are not in {}; run `scripts/install kafka`, or set WEIR_KAFKA_JARS",
            dir.display()
        )
    })?;
    let wanted =
        |entry: &fs::DirEntry| JARS.iter().any(|jar| entry.file_name().to_string_lossy().starts_with(jar));
    Ok(entries.flatten().filter(wanted).map(|entry| entry.path()).collect())
}
