//! Builds and starts the Kafka Streams side.

use std::{env::join_paths, ffi::OsString, fs, path::PathBuf, process::Command, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use weir_e2e::{process::output_of, repository};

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

const TUNED: [&str; 4] = [
    "enable.transactional.statestores=true",
    "producer.batch.size=262144",
    "consumer.max.poll.records=5000",
    "restore.consumer.max.poll.records=10000",
];

/// The least that the broker and Kafka Streams allow.
const QUICK_FAILOVER: [&str; 3] =
    ["session.timeout.ms=6000", "heartbeat.interval.ms=200", "probing.rebalance.interval.ms=60000"];

/// What the tuned contender is tuned for.
#[derive(Clone, Copy)]
pub enum Goal {
    Cost,
    Time,
    /// A short gap when there are several instances.
    Failover,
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

    pub fn command(&self, arguments: &[String]) -> Command {
        let mut java = Command::new("java");
        // RocksDB unpacks its library there, and a killed JVM leaves it behind.
        java.arg(format!("-Djava.io.tmpdir={}", self.dir.path().display())).arg("-cp").arg(&self.class_path);
        java.args(arguments);
        java
    }

    /// All of `java`'s arguments but the class path.
    pub fn arguments(&self, job: &[String], tuned_for: Option<Goal>) -> Result<Vec<String>> {
        let heap: &[&str] = match tuned_for {
            None => &[],
            Some(Goal::Cost) => &["-Xmx256m", "-XX:+UseSerialGC"],
            Some(Goal::Time | Goal::Failover) => &["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"],
        };
        let mut arguments = owned(heap);
        arguments.extend(owned(&["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "Twin"]));
        arguments.extend_from_slice(job);
        if let Some(goal) = tuned_for {
            let threads = format!("num.stream.threads={}", thread::available_parallelism()?);
            // A static member gets its tasks back with no rebalance, but its standby has to wait for it.
            arguments.extend(match goal {
                Goal::Cost => owned(&["group.instance.id=only"]),
                Goal::Time => owned(&["group.instance.id=only", &threads]),
                Goal::Failover => owned(&QUICK_FAILOVER),
            });
            arguments.extend(owned(&TUNED).into_iter().chain(self.extra_config.clone()));
        }
        Ok(arguments)
    }

    /// The compiled classes.
    pub fn jar(&self) -> Result<Vec<u8>> {
        let jar = tempfile::NamedTempFile::new()?;
        output_of(Command::new("jar").arg("cf").arg(jar.path()).arg("-C").arg(self.dir.path()).arg("."))?;
        Ok(fs::read(jar.path())?)
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

fn jars() -> Result<Vec<PathBuf>> {
    let dir = weir_e2e::java::kafka_jars()?;
    let entries = fs::read_dir(&dir).with_context(|| format!("listing {}", dir.display()))?;
    let wanted =
        |entry: &fs::DirEntry| JARS.iter().any(|jar| entry.file_name().to_string_lossy().starts_with(jar));
    Ok(entries.flatten().filter(wanted).map(|entry| entry.path()).collect())
}
