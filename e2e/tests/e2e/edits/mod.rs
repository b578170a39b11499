//! No edit, reset or bad row leaves a wrong total.

mod bad_records;
mod in_flight;
mod recomputation;
mod resets;
mod tables;

use std::{fs, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_e2e::{
    Kafka, Record,
    check::{Counts, latest},
    cluster::Sandbox,
    eventually,
    sidecar::{Launch, Sidecar},
    unique,
    wait::within,
};

/// A wrong total stays wrong, so waiting for longer would only delay the failure.
const SOON: Duration = Duration::from_secs(40);

const ORDERS: &str =
    "{name: orders, from: {topic: APP-in, valueFormat: json}, steps: [table: {store: orders}]}";
const BY_SHOP: &str = "groupBy: {key: value.shop}";
const SUM: &str = "aggregate: {store: sum, valueFormat: long, initial: '0', add: acc + value.total, subtract: acc - value.total}";

/// The name of an app on the cluster.
const SHOP: &str = "shop";

/// An app under `weir-sidecar run -f`. `APP` stands for its name in a spec, and prefixes its topics.
struct App {
    sidecar: Option<Sidecar>,
    launch: Launch,
    id: String,
    kafka: Kafka,
    dir: TempDir,
}

impl App {
    fn new(partitions: usize, topics: &[&str]) -> Result<Self> {
        let (kafka, dir) = (Kafka::shared(), tempfile::tempdir()?);
        let launch =
            Launch::standalone(&dir.path().join("app.yaml"), kafka.bootstrap(), &dir.path().join("volume"))
                .env("WEIR_METADATA_INTERVAL", "500ms")
                .env("WEIR_DRAIN_TIMEOUT", "0s");
        let app = Self { sidecar: None, launch, id: unique("edits"), kafka, dir };
        for topic in topics {
            app.kafka.create_topic(&app.topic(topic), partitions, &[])?;
        }
        Ok(app)
    }

    fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.id)
    }

    fn sidecar(&mut self) -> Result<&mut Sidecar> {
        self.sidecar.as_mut().context("no sidecar runs")
    }

    fn stop(&mut self) -> Result<()> {
        self.sidecar.take().map_or(Ok(()), |mut sidecar| sidecar.stop())
    }

    /// Restarts with this spec. It is ready at each step of an edit, so only its results tell when that is done.
    fn apply(&mut self, spec: &str) -> Result<()> {
        self.stop()?;
        fs::write(self.dir.path().join("app.yaml"), manifest(&self.id, &self.id, spec))?;
        self.sidecar = Some(self.launch.start()?);
        Ok(())
    }

    /// Returns the line that gives the reason. `in` must have unread records, which show if the app runs instead.
    fn refusal(&mut self, spec: &str, reason: &str) -> Result<String> {
        self.apply(spec)?;
        let mut sidecar = self.sidecar.take().context("no sidecar runs")?;
        let input = self.topic("in");
        let ends: Vec<_> = self.kafka.end_offsets(&input)?.into_iter().map(Some).collect();
        let exit = eventually("the spec to be refused or run", || {
            let exit = sidecar.exit_status()?;
            ensure!(
                exit.is_some() || self.kafka.committed_offsets(&self.id, &input)? == ends,
                "it is neither"
            );
            Ok(exit)
        })?;
        let Some(exit) = exit else {
            bail!("it was not refused, and gave {:?}", latest(&self.read("out")?)?)
        };
        ensure!(!exit.success(), "it ended with {exit}");
        let log = sidecar.log()?;
        let line = log.lines().find(|line| line.contains(reason));
        line.map(str::to_owned).with_context(|| format!("the reason is not {reason}"))
    }

    fn send(&self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        self.kafka.produce(&self.topic("in"), records)
    }

    fn await_consumed(&self) -> Result<()> {
        self.kafka.await_consumed(&self.id, &self.topic("in"))
    }

    fn read(&self, topic: &str) -> Result<Vec<Record>> {
        self.kafka.read_settled(&self.topic(topic))
    }

    /// Waits until the input is consumed, and compaction would leave just these in `out`.
    fn await_totals(&self, totals: &[(&str, i64)]) -> Result<()> {
        self.await_consumed()?;
        let wanted: Counts = totals.iter().map(|(key, total)| ((*key).to_owned(), *total)).collect();
        within(SOON, &format!("the totals {wanted:?}"), || {
            let found = latest(&self.read("out")?)?;
            ensure!(found == wanted, "they are {found:?}");
            Ok(())
        })
    }

    /// Waits until these are all the values in `out`.
    fn await_results(&self, wanted: &[i64]) -> Result<()> {
        within(SOON, &format!("the results {wanted:?}"), || {
            let found = self.read("out")?.iter().map(Record::value_long).collect::<Result<Vec<_>>>()?;
            ensure!(found == wanted, "they are {found:?}");
            Ok(())
        })
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.sidecar = None;
        // It only keeps the shared broker small.
        self.kafka.delete_topics(&self.id).ok();
    }
}

/// `spec` holds the fields in YAML's flow style, without the braces around them.
fn manifest(name: &str, id: &str, spec: &str) -> String {
    let spec = spec.replace("APP", id).replace('\n', " ");
    format!("kind: StreamApp\nmetadata: {{name: {name}}}\nspec: {{applicationId: {id}, {spec}}}\n")
}

fn apply_on_two_pods(sandbox: &Sandbox, spec: &str) -> Result<()> {
    sandbox.apply_yaml(&manifest(SHOP, &sandbox.name, &format!("replicas: 2, {spec}")))
}

/// The table of orders, and a pipeline from it to `out`.
fn behind_orders(steps: &str) -> String {
    let to = "{topic: APP-out, valueFormat: long}";
    format!(
        "pipelines: [{ORDERS}, {{name: totals, from: {{pipelines: [orders]}}, steps: [{steps}], to: {to}}}]"
    )
}

fn sums_by_shop() -> String {
    behind_orders(&format!("{BY_SHOP}, {SUM}"))
}

fn order(id: &str, shop: &str, status: &str, total: impl Into<Value>) -> Record {
    Record::new(id, json!({"shop": shop, "status": status, "total": total.into()}).to_string())
}

/// The start of a minute. Retention would delete records that were stamped long ago.
fn ten_minutes_ago() -> i64 {
    (Timestamp::now().as_second() / 60 - 10) * 60_000
}
