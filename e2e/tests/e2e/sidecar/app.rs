//! An app under test, with its topics, its manifest and a volume.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_e2e::{
    Kafka, Record,
    check::{self, Counts},
    holds_for,
    kafka::Writer,
    load,
    proxy::Proxy,
    sidecar::{Launch, Sidecar},
    unique,
};

use super::volume::Volume;

pub const STORE: &str = "state";

/// Many commit intervals and retries: long enough to show that something does not happen.
pub const A_WHILE: Duration = Duration::from_millis(1500);

pub struct App {
    pub kafka: Kafka,
    pub id: String,
    pub input: String,
    pub output: String,
    pub changelog: String,
    /// Read at each start.
    pub spec: Value,
    pub volume: Volume,
    /// The counts that the changelog held before the first input.
    pub seeded: Counts,
    pub partitions: usize,
    dir: TempDir,
}

impl App {
    pub fn count(partitions: usize) -> Result<Self> {
        Self::count_on(Kafka::shared(), partitions)
    }

    pub fn count_on(kafka: Kafka, partitions: usize) -> Result<Self> {
        Self::new(kafka, partitions, json!({"count": {"store": STORE}}))
    }

    pub fn table(partitions: usize) -> Result<Self> {
        Self::new(Kafka::shared(), partitions, json!({"table": {"store": STORE}}))
    }

    /// One step between an input and an output.
    pub fn new(kafka: Kafka, partitions: usize, step: Value) -> Result<Self> {
        let (id, dir) = (unique("app"), tempfile::tempdir()?);
        let (input, output) = (format!("{id}-in"), format!("{id}-out"));
        let pipeline =
            json!({"name": "main", "from": {"topic": input}, "steps": [step], "to": {"topic": output}});
        let app = Self {
            changelog: format!("{id}-{STORE}-changelog"),
            spec: json!({"pipelines": [pipeline]}),
            volume: Volume::new(dir.path().join("volume"), &id),
            seeded: Counts::new(),
            kafka,
            id,
            input,
            output,
            partitions,
            dir,
        };
        app.create_topics()?;
        Ok(app)
    }

    pub fn create_topics(&self) -> Result<()> {
        [&self.input, &self.output]
            .iter()
            .try_for_each(|topic| self.kafka.create_topic(topic, self.partitions, &[]).map(drop))
    }

    pub fn delete_topics(&self) -> Result<()> {
        self.kafka.topics(&self.id)?.iter().try_for_each(|topic| self.kafka.delete_topic(topic))
    }

    pub fn control_topic(&self) -> String {
        format!("{}-weir-control", self.id)
    }

    pub fn scratch(&self) -> &Path {
        self.dir.path()
    }

    pub fn new_volume(&self) -> Volume {
        Volume::new(self.scratch().join(unique("volume")), &self.id)
    }

    /// Makes the changelog ahead of the app, in small batches so that a restore can be throttled.
    pub fn seed(&mut self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        self.spec["internalTopics"]["adopt"] = true.into();
        self.kafka.commit_start(&self.id, &self.input)?;
        self.kafka.create_topic(&self.changelog, self.partitions, &[("cleanup.policy", "compact")])?;
        Writer::new(self.kafka.client_config().set("batch.size", "16384"))?.write(&self.changelog, records)
    }

    /// Gives each key a count of its own, so that no two can be mixed up unseen.
    pub fn seed_counts(&mut self, keys: usize) -> Result<()> {
        self.seeded = (0..keys).map(load::key).zip(1..).collect();
        self.seed(self.seeded.clone().into_iter().map(|(key, count)| Record::long(key, count)))
    }

    pub fn reset(&mut self, reset: Value) {
        self.spec["reset"] = reset;
    }

    pub fn manifest(&self) -> Result<PathBuf> {
        let path = self.scratch().join("app.yaml");
        let metadata = json!({"name": self.id});
        let app = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp", "metadata": metadata, "spec": self.spec});
        fs::write(&path, format!("{app:#}"))?;
        Ok(path)
    }

    pub fn launch_at(&self, bootstrap: &str, volume: &Volume) -> Result<Launch> {
        Ok(quick(Launch::standalone(&self.manifest()?, bootstrap, &volume.root)))
    }

    pub fn launch(&self) -> Result<Launch> {
        self.launch_at(self.kafka.bootstrap(), &self.volume)
    }

    pub fn launch_behind(&self, proxy: &Proxy) -> Result<Launch> {
        self.launch_at(&proxy.bootstrap(), &self.volume)
    }

    pub fn start(&self) -> Result<Sidecar> {
        self.launch()?.start()
    }

    /// Sends `count` records that go round `keys` keys.
    pub fn send(&self, count: usize, keys: usize) -> Result<()> {
        self.kafka.produce(&self.input, load::records(count, keys))
    }

    pub fn await_consumed(&self) -> Result<()> {
        self.kafka.await_consumed(&self.id, &self.input)
    }

    /// Runs the app until it has consumed its input, and stops it cleanly.
    pub fn catch_up(&self) -> Result<()> {
        let mut sidecar = self.start()?;
        sidecar.await_ready()?;
        self.await_consumed()?;
        sidecar.stop()
    }

    /// Waits for the input to be consumed, and checks that each record was counted exactly once.
    pub fn await_exact_counts(&self) -> Result<Counts> {
        self.await_consumed()?;
        let mut want = self.seeded.clone();
        for (key, count) in check::tally(&self.kafka.read(&self.input)?) {
            *want.entry(key).or_default() += count;
        }
        let got = check::consecutive(&self.seeded, &self.kafka.read_settled(&self.output)?)?;
        check::same_counts(&want, &got)?;
        Ok(got)
    }

    /// Checks that the output is this many counts, none of them repeated or started again.
    pub fn ensure_counts_so_far(&self, outputs: usize) -> Result<()> {
        let records = self.kafka.read_settled(&self.output)?;
        ensure!(records.len() == outputs, "there are {} outputs, not {outputs}", records.len());
        check::consecutive(&self.seeded, &records).map(drop)
    }

    /// Checks that the app writes no output for a while, not even in an open transaction.
    pub fn ensure_silent(&self, mut also: impl FnMut() -> Result<()>) -> Result<()> {
        let before = self.kafka.end_offsets(&self.output)?;
        holds_for(A_WHILE, "the app's silence", || {
            let now = self.kafka.end_offsets(&self.output)?;
            ensure!(now == before, "the output's end moved from {before:?} to {now:?}");
            also()
        })
    }

    /// After a clean stop, the stores hold everything that the changelog says and nothing else.
    /// Returns the number of keys.
    pub fn ensure_stores_equal_changelog(&self) -> Result<usize> {
        self.ensure_complete(&self.volume)
    }

    pub fn ensure_complete(&self, volume: &Volume) -> Result<usize> {
        let changelog = self.kafka.read_settled(&self.changelog)?;
        (0..self.partitions)
            .map(|partition| volume.dump(partition)?.ensure_equals(&changelog, i64::MAX))
            .sum()
    }

    /// At any moment, a store holds exactly what the changelog says below its checkpoint.
    pub fn ensure_consistent(&self, volume: &Volume) -> Result<()> {
        let changelog = self.kafka.read(&self.changelog)?;
        for partition in (0..self.partitions).filter(|partition| volume.store_dir(*partition).exists()) {
            let dump = volume.dump(partition)?;
            dump.ensure_equals(&changelog, dump.offset)?;
        }
        Ok(())
    }
}

impl Drop for App {
    fn drop(&mut self) {
        // It only keeps the shared broker small, and a private one may be gone by now.
        self.delete_topics().ok();
    }
}

/// Shortens the timers that a test would otherwise have to sit out.
pub fn quick(launch: Launch) -> Launch {
    launch
        .env("WEIR_METADATA_INTERVAL", "500ms")
        .env("WEIR_RETRY_BACKOFF", "200ms")
        .env("WEIR_DRAIN_TIMEOUT", "0s")
}

/// Makes every commit reach the disk at once, so that a kill finds files in all states.
pub fn flushing_often(launch: Launch) -> Launch {
    launch.env("WEIR_FLUSH_INTERVAL", "50ms")
}
