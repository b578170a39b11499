//! A table is read again beside live traffic, and through a kill.

use std::{
    collections::BTreeSet,
    iter,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use weir_e2e::{
    Kafka, Record,
    check::{Counts, latest, same_counts},
    cluster::{ENGINE, Sandbox},
    kafka::Writer,
    load::key,
    wait::within,
};

use super::{App, SHOP, SOON, apply_on_two_pods};

const ROWS: &str = "{name: rows, from: {topic: APP-in, valueFormat: json}, steps: [table: {store: rows}]}";
const SUM: &str = "aggregate: {store: sums, emit: Latest, valueFormat: long, initial: '0', add: acc + value, subtract: acc - value}";

/// A pipeline from the table to the topic of its own name.
fn behind_rows(name: &str, steps: &str) -> String {
    let to = format!("{{topic: APP-{name}, valueFormat: long}}");
    format!("{{name: {name}, from: {{pipelines: [rows]}}, steps: [{steps}], to: {to}}}")
}

fn by_remainder(divisor: i64, aggregate: &str) -> String {
    format!("groupBy: {{key: string(value % {divisor})}}, {aggregate}")
}

/// A table of numbers, as the test has written it.
struct Rows {
    values: Vec<Option<i64>>,
    topic: String,
    writer: Writer,
    random: fastrand::Rng,
}

impl Rows {
    /// Each row begins as its own number.
    fn write(kafka: &Kafka, topic: String, count: i64) -> Result<Self> {
        let (writer, random) = (kafka.writer()?, fastrand::Rng::with_seed(17));
        let rows = Self { values: (0..count).map(Some).collect(), topic, writer, random };
        rows.writer.write(&rows.topic, (0..rows.values.len()).map(|row| rows.record(row)))?;
        Ok(rows)
    }

    fn record(&self, row: usize) -> Record {
        self.values[row]
            .map_or_else(|| Record::tombstone(key(row)), |value| Record::new(key(row), value.to_string()))
    }

    /// Changes rows at random, and so on both sides of a scan.
    fn update(&mut self, count: usize, mut change: impl FnMut(Option<i64>) -> Option<i64>) -> Result<()> {
        for _ in 0..count {
            let row = self.random.usize(..self.values.len());
            self.values[row] = change(self.values[row]);
            self.writer.send(&self.topic, &self.record(row))?;
        }
        self.writer.flush()
    }

    fn totals(&self, divisor: i64, term: fn(i64) -> i64) -> Counts {
        let mut totals = Counts::new();
        for value in self.values.iter().flatten() {
            *totals.entry((value % divisor).to_string()).or_default() += term(*value);
        }
        totals
    }

    fn multiples_of(&self, factor: i64) -> Counts {
        let rows = self.values.iter().enumerate().filter_map(|(row, value)| Some((key(row), (*value)?)));
        rows.filter(|(_, value)| value % factor == 0).collect()
    }
}

fn await_table(kafka: &Kafka, topic: &str, wanted: &Counts, limit: Duration) -> Result<()> {
    within(limit, &format!("the right rows in {topic}"), || {
        same_counts(wanted, &latest(&kafka.read_settled(topic)?)?)
    })
}

#[test]
fn an_app_is_ready_only_once_its_totals_are_right_though_a_pod_is_killed_on_the_way() -> Result<()> {
    let (before, after) = (7, 3);
    let sandbox = Sandbox::new("recomputed")?;
    let (kafka, _operator) = (&sandbox.kafka, sandbox.operator(&["--app-status-interval", "100ms"])?);
    let [input, counts, sums] = ["in", "counts", "sums"].map(|end| format!("{}-{end}", sandbox.name));
    for topic in [&input, &counts, &sums] {
        kafka.create_topic(topic, 2, &[])?;
    }
    let apply = |divisor: i64| {
        let counts = behind_rows("counts", &by_remainder(divisor, "count: {store: counts, emit: Latest}"));
        let sums = behind_rows("sums", &by_remainder(divisor, SUM));
        // Each step of the edit takes a commit, so these make it last long enough to be seen.
        apply_on_two_pods(&sandbox, &format!("commitInterval: 1s, pipelines: [{ROWS}, {counts}, {sums}]"))
    };
    let mut rows = Rows::write(kafka, input, 100_000)?;
    apply(before)?;
    sandbox.await_ready("streamapp", SHOP)?;
    await_table(kafka, &sums, &rows.totals(before, |value| value), SOON)?;
    await_table(kafka, &counts, &rows.totals(before, |_| 1), SOON)?;

    apply(after)?;
    let (mut reasons, mut killed_at) = (BTreeSet::new(), None);
    let ready = sandbox.await_object("streamapp", SHOP, |app| {
        // No row leaves its group, so the right counts are known at every moment.
        rows.update(200, |value| value.map(|value| value + before * after))?;
        reasons.insert(app.condition("Ready")?.text("/reason").to_owned());
        let edit = &app["status"]["edit"];
        if killed_at.is_none() && edit["rowsDone"].as_u64().is_some_and(|rows| rows > 0) {
            let mut pods = sandbox.pods_of(SHOP)?.into_iter();
            let scanning = pods.find(|pod| pod.report().is_ok_and(|report| report.task("0_0").is_ok()));
            scanning.context("no pod has the table's first task")?.signal(ENGINE, "KILL")?;
            killed_at = Some(edit.clone());
        }
        app.ensure_ready().map(|()| app)
    })?;
    same_counts(&rows.totals(after, |_| 1), &latest(&kafka.read_settled(&counts)?)?)?;
    await_table(kafka, &sums, &rows.totals(after, |value| value), SOON)?;

    assert_eq!(killed_at.context("status.edit showed no rows")?["phase"], "Recomputing");
    assert!(reasons.contains("Recomputing"), "Ready had only {reasons:?}");
    assert!(ready["status"]["edit"].is_null(), "{}", ready["status"]);
    Ok(())
}

#[test]
#[ignore = "soak"]
fn two_million_rows_are_computed_again_exactly_and_within_the_memory_limit() -> Result<()> {
    const LIMIT_MIB: u32 = 256;
    const LONG: Duration = Duration::from_secs(900);
    let mut app = App::new(4, &["in", "sums", "multiples"])?;
    app.launch = app.launch.clone().flag("--memory-limit", (LIMIT_MIB << 20).to_string());
    let (kafka, sums, multiples) = (app.kafka.clone(), app.topic("sums"), app.topic("multiples"));
    let spec = |divisor: i64, factor: i64| {
        let sums = behind_rows("sums", &by_remainder(divisor, SUM));
        let multiples = behind_rows("multiples", &format!("filter: value % {factor} == 0"));
        format!("pipelines: [{ROWS}, {sums}, {multiples}]")
    };
    let mut rows = Rows::write(&kafka, app.topic("in"), 2_000_000)?;
    app.apply(&spec(1_009, 2))?;
    await_table(&kafka, &sums, &rows.totals(1_009, |value| value), LONG)?;
    app.await_consumed()?;

    let written = || Ok::<_, anyhow::Error>(kafka.end_offsets(&multiples)?.iter().sum::<i64>());
    let (written_before, new_sums, start) = (written()?, kafka.tail(&sums)?, Instant::now());
    let mut random = fastrand::Rng::with_seed(3);
    let mut traffic = || rows.update(500, |_| (random.u8(..10) > 0).then(|| random.i64(0..1_000_000)));
    let edited = spec(1_000, 3);
    app.apply(&edited)?;
    // Half of all rows differ in that sink.
    within(LONG, "the scan to be well under way", || {
        traffic()?;
        ensure!(written()? > written_before + 300_000, "it is not");
        Ok(())
    })?;
    let killed_mib = app.sidecar()?.peak_resident_mib()?;
    app.sidecar.take().context("no sidecar runs")?.kill()?;

    app.apply(&edited)?;
    within(LONG, "a group of the old rule to be withdrawn", || {
        traffic()?;
        let mut sent = iter::from_fn(|| new_sums.next(Duration::from_millis(1)));
        ensure!(sent.any(|record| record.value.is_none()), "none is");
        Ok(())
    })?;
    let elapsed = start.elapsed();
    traffic()?;
    await_table(&kafka, &sums, &rows.totals(1_000, |value| value), LONG)?;
    await_table(&kafka, &multiples, &rows.multiples_of(3), LONG)?;

    let peak_mib = app.sidecar()?.peak_resident_mib()?.max(killed_mib);
    println!("new totals after {elapsed:.1?}; peak memory: {peak_mib:.0} MiB");
    assert!(peak_mib < f64::from(LIMIT_MIB));
    Ok(())
}
