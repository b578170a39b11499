//! Who runs, and what they all share.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_e2e::{Kafka, broker::Broker, process::Process, sidecar::Launch, unique};

use crate::{
    Common,
    digest::Digest,
    scratch::{Input, Topics, in_parallel},
    twin::{Goal, Twin},
    workload::Workload,
};

pub const COMMIT_INTERVAL_MS: u64 = 100;
const BROKER_JVM_FLAGS: &str = "-Xmx1g -XX:+UseParallelGC";
/// Kafka Streams may wait out a session timeout and then restore millions of keys.
pub const LONGEST_STALL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    Weir,
    StreamsDefault,
    StreamsTuned,
    #[value(skip)]
    Quix,
    #[value(skip)]
    QuixSeldom,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Weir => "Weir",
            Self::StreamsDefault => "Kafka Streams, default",
            Self::StreamsTuned => "Kafka Streams, tuned",
            Self::Quix => "Quix Streams",
            Self::QuixSeldom => "Quix Streams, 5 s commits",
        })
    }
}

pub struct Arena {
    pub kafka: Kafka,
    pub peers: Vec<Contender>,
    pub rounds: usize,
    pub partitions: usize,
    pub twin: Option<Twin>,
    _broker: Option<Broker>,
}

impl Arena {
    pub fn prepare(common: Common) -> Result<Self> {
        let needs_java = common.peers.iter().any(|peer| *peer != Contender::Weir);
        let twin = needs_java.then(|| Twin::compile(common.streams_config)).transpose()?;
        let (kafka, broker) = match common.bootstrap_servers {
            Some(address) => (Kafka::at(address), None),
            None => {
                let broker = Broker::start_with(Some(BROKER_JVM_FLAGS), 1, &[])?;
                (broker.kafka(), Some(broker))
            }
        };
        let (rounds, partitions) = (common.rounds.get(), common.partitions.get());
        Ok(Self { kafka, peers: common.peers, rounds, partitions, twin, _broker: broker })
    }

    pub fn input(&self) -> Result<Input> {
        Input::create(&self.kafka, self.partitions)
    }

    pub fn app<'a>(
        &'a self,
        peer: Contender,
        workload: Workload,
        input: &'a Input,
        goal: Goal,
    ) -> Result<App<'a>> {
        let (topics, dir) = (Topics::new(&self.kafka), tempfile::tempdir()?);
        let app = App { arena: self, peer, workload, input, goal, process: None, topics, dir };
        let partitions = if workload.outputs() == 1 { self.partitions } else { 1 };
        in_parallel(&app.outputs(), |output| self.kafka.create_topic(output, partitions, &[]))?;
        Ok(app)
    }
}

/// One workload on one contender, with an application id and a state directory of its own.
pub struct App<'a> {
    pub arena: &'a Arena,
    pub peer: Contender,
    pub workload: Workload,
    pub input: &'a Input,
    pub goal: Goal,
    // Fields drop in this order: the process goes before its topics and files.
    process: Option<Process>,
    topics: Topics,
    dir: TempDir,
}

impl App<'_> {
    pub fn id(&self) -> &str {
        &self.topics.prefix
    }

    pub fn output_prefix(&self) -> String {
        format!("{}-out-", self.id())
    }

    pub fn output(&self, number: usize) -> String {
        format!("{}{number}", self.output_prefix())
    }

    pub fn outputs(&self) -> Vec<String> {
        (0..self.workload.outputs()).map(|number| self.output(number)).collect()
    }

    pub fn scratch(&self) -> &Path {
        self.dir.path()
    }

    pub fn state_dir(&self) -> PathBuf {
        self.dir.path().join("state")
    }

    /// Moves the state directory away, which takes no time at any size.
    pub fn lose_volume(&self) -> Result<()> {
        Ok(fs::rename(self.state_dir(), self.dir.path().join(unique("lost")))?)
    }

    pub fn start(&mut self) -> Result<()> {
        let mut command = match &self.arena.twin {
            Some(twin) if self.peer != Contender::Weir => {
                twin.command(&self.twin_arguments(twin, &self.state_dir())?)
            }
            _ => self.launch(&self.manifest())?.command()?,
        };
        self.start_as(&mut command)
    }

    /// The job as arguments of `java`.
    pub fn twin_arguments(&self, twin: &Twin, state_dir: &Path) -> Result<Vec<String>> {
        let job = [
            self.workload.name(),
            self.input.stream.clone(),
            self.input.table.clone(),
            self.output_prefix(),
            self.workload.outputs().to_string(),
            format!("application.id={}", self.id()),
            format!("bootstrap.servers={}", self.arena.kafka.bootstrap()),
            format!("state.dir={}", state_dir.display()),
            format!("commit.interval.ms={COMMIT_INTERVAL_MS}"),
            "processing.guarantee=exactly_once_v2".to_owned(),
        ];
        twin.arguments(&job, (self.peer == Contender::StreamsTuned).then_some(self.goal))
    }

    /// Lets another program do the job, with this app's group and topics.
    pub fn start_as(&mut self, command: &mut Command) -> Result<()> {
        self.process = Some(Process::spawn("bench", command)?.quiet());
        Ok(())
    }

    /// The job as a StreamApp.
    pub fn manifest(&self) -> Value {
        json!({
            "apiVersion": "weir.dev/v1alpha1",
            "kind": "StreamApp",
            "metadata": {"name": self.id()},
            "spec": {
                "commitInterval": format!("{COMMIT_INTERVAL_MS}ms"),
                "internalTopics": {"adopt": true},
                "pipelines": self.workload.pipelines(self.input, &self.outputs()),
            },
        })
    }

    pub fn launch(&self, manifest: &Value) -> Result<Launch> {
        let path = self.dir.path().join("app.yaml");
        fs::write(&path, format!("{manifest:#}"))?;
        Ok(Launch::standalone(&path, self.arena.kafka.bootstrap(), &self.state_dir()))
    }

    pub fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().context("the app was not started")
    }

    /// The number of stream records that it has committed. A broker that is not ready says 0.
    pub fn committed(&mut self) -> Result<usize> {
        self.process.iter_mut().try_for_each(Process::ensure_running)?;
        let offsets = self.arena.kafka.committed_offsets(self.id(), &self.input.stream).unwrap_or_default();
        Ok(offsets.into_iter().flatten().sum::<i64>().try_into()?)
    }

    /// Fails unless the committed output has this digest.
    pub fn check_output(&self, expected: &Digest) -> Result<()> {
        let seen = Digest::read(&self.arena.kafka, &self.outputs(), self.workload.is_table())?;
        ensure!(
            seen == *expected,
            "{} gave a wrong result for {}: {seen}, where {expected} are right (if these agree, their contents differ)",
            self.peer,
            self.workload.name(),
        );
        Ok(())
    }

    pub fn await_committed(&mut self, records: usize) -> Result<()> {
        let (mut reached, mut since) = (0, Instant::now());
        while reached < records {
            thread::sleep(Duration::from_millis(100));
            let committed = self.committed()?;
            if committed > reached {
                (reached, since) = (committed, Instant::now());
            }
            ensure!(
                since.elapsed() < LONGEST_STALL,
                "{} stalled at {reached} of {records} records",
                self.peer
            );
        }
        Ok(())
    }
}
