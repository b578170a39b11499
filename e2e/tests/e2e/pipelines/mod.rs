//! Pipelines on a real broker, under `weir-sidecar run -f`.

mod avro_jvm;
mod errors;
mod expiry;
mod joins;
mod keys;
mod recovery;
mod registry_faults;
mod stores;
mod takeover_jvm;
mod time;
mod windows;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use weir_e2e::sidecar::{Launch, Sidecar};
use weir_e2e::wait::within;
use weir_e2e::{Kafka, Record, unique};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;

/// An app with a name of its own, which `APP` stands for in its spec and which prefixes its topics.
struct App {
    id: String,
    kafka: Kafka,
    dir: TempDir,
}

impl App {
    /// `spec` may be indented by any amount.
    fn new(spec: &str, partitions: usize, topics: &[&str]) -> Result<Self> {
        let app = Self { id: unique("pipelines"), kafka: Kafka::shared(), dir: tempfile::tempdir()? };
        let spec = spec.replace("APP", &app.id).replace('\n', "\n  ");
        fs::write(
            app.manifest(),
            format!("kind: StreamApp\nmetadata: {{name: {}}}\nspec:\n  {spec}\n", app.id),
        )?;
        for topic in topics {
            app.kafka.create_topic(&app.topic(topic), partitions, &[])?;
        }
        Ok(app)
    }

    fn manifest(&self) -> PathBuf {
        self.dir.path().join("app.yaml")
    }

    fn volume(&self) -> PathBuf {
        self.dir.path().join("volume")
    }

    fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.id)
    }

    fn launch(&self) -> Launch {
        Launch::standalone(&self.manifest(), self.kafka.bootstrap(), &self.volume())
    }

    fn start(&self) -> Result<Sidecar> {
        ready(&self.launch())
    }

    fn empty_volume(&self) -> Result<()> {
        Ok(fs::remove_dir_all(self.volume())?)
    }

    fn send(&self, topic: &str, records: impl IntoIterator<Item = Record>) -> Result<()> {
        self.kafka.produce(&self.topic(topic), records)
    }

    fn await_consumed(&self, topics: &[&str]) -> Result<()> {
        topics.iter().try_for_each(|topic| self.kafka.await_consumed(&self.id, &self.topic(topic)))
    }

    fn await_records(&self, topic: &str, count: usize) -> Result<Vec<Record>> {
        self.kafka.await_records(&self.topic(topic), count)
    }

    /// Gives up sooner than `await_records`, for a test in which the fault is a task that is stuck.
    fn soon_values(&self, topic: &str, count: usize) -> Result<Vec<String>> {
        within(Duration::from_secs(30), &format!("{count} records in {topic}"), || {
            let records = self.kafka.read(&self.topic(topic))?;
            ensure!(records.len() >= count, "there are {}", records.len());
            Ok(records.iter().map(|record| record.value_text().into_owned()).collect())
        })
    }

    fn read(&self, topic: &str) -> Result<Vec<Record>> {
        self.kafka.read_settled(&self.topic(topic))
    }
}

fn ready(launch: &Launch) -> Result<Sidecar> {
    let mut sidecar = launch.start()?;
    sidecar.await_ready()?;
    Ok(sidecar)
}

/// The start of a recent minute. Retention would delete records that were stamped long ago.
fn minutes_ago(minutes: i64) -> Result<i64> {
    let now = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis())?;
    Ok((now / MINUTE - minutes) * MINUTE)
}
