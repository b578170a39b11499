//! What many queries cost for the same total of matches, and how soon a new one writes.

use std::{
    num::NonZeroUsize,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use weir_e2e::{
    Record,
    cluster::{Pod, Sandbox},
    eventually,
    kafka::Writer,
    load::Load,
    wait::{PATIENCE, within},
};

use crate::{
    contender::{Arena, Contender},
    table::Table,
};

const APP: &str = "app";
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Options {
    /// The numbers of queries. Each record matches one query, in turn.
    #[arg(long, value_delimiter = ',', default_value = "10,100,1000")]
    queries: Vec<NonZeroUsize>,
    /// Records a second.
    #[arg(long, default_value = "10000")]
    rate: NonZeroUsize,
    /// How long each figure is measured.
    #[arg(long, default_value = "20")]
    seconds: NonZeroUsize,
}

pub fn run(arena: &Arena, options: &Options, table: &mut Table) -> Result<()> {
    let sandbox = Sandbox::on("bench", arena.kafka.clone())?;
    sandbox.apply_connection(&json!({"reaper": {"grace": "1s", "deletesPerMinute": 6000}}))?;
    let (_operator, kafka, input) = (sandbox.operator(&[])?, &sandbox.kafka, format!("{}-in", sandbox.name));
    kafka.create_topic(&input, arena.partitions, &[])?;
    let pipeline =
        json!({"name": "events", "from": {"topic": input, "valueFormat": "json"}, "attachable": true});
    let spec = json!({"applicationId": sandbox.name, "queries": {"limit": 10_000}, "pipelines": [pipeline]});
    sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec}))?;
    sandbox.await_ready("streamapp", APP)?;
    let pod = sandbox.pod(&format!("{APP}-0"))?;

    let mut counts: Vec<_> = options.queries.iter().map(|count| count.get()).collect();
    counts.sort_unstable();
    let (mut made, total) = (0, options.rate.get() * options.seconds.get());
    for count in counts {
        for number in std::mem::replace(&mut made, count)..count {
            let filter = format!("value.user == {number} && value.total > 0");
            sandbox.create_query(&sandbox.query(APP, &number.to_string(), &filter))?;
        }
        within(10 * PATIENCE, "the queries", || sandbox.await_queries(count))?;
        let topics: Vec<_> = (0..count).map(|number| sandbox.query_topic(&number.to_string())).collect();
        for _ in 0..arena.rounds {
            let (writer, before) = (kafka.writer()?, (cpu(&pod)?, matched(&pod)?));
            paced(options, |batch| {
                batch.into_iter().try_for_each(|number| writer.send(&input, &event(number, count)))
            })?;
            writer.flush()?;
            kafka.await_consumed(&sandbox.name, &input)?;
            let spent = cpu(&pod)? - before.0;
            eventually("every record to have matched once", || {
                let matches = matched(&pod)? - before.1;
                ensure!(matches == total as u64, "{matches} of {total} have");
                Ok(())
            })?;
            table.add(
                &format!("{count} queries: CPU per match, µs"),
                Contender::Weir,
                spent * 1e6 / total as f64,
            );

            let bare = bare_producer(&sandbox, options, &topics)? * 1e6 / total as f64;
            table.add(
                &format!("{count} topics, a bare transactional producer: CPU per record, µs"),
                Contender::Weir,
                bare,
            );
            let wait = first_output(&sandbox, &input)?.as_secs_f64() * 1e3;
            table.add(
                &format!("{count} queries: one more's first output, beyond its topic's creation, ms"),
                Contender::Weir,
                wait,
            );
        }
    }
    sandbox.list("streamquery")?.iter().try_for_each(|query| sandbox.delete("streamquery", query.name()))?;
    within(10 * PATIENCE, "the topics to go", || {
        ensure!(kafka.topics(&sandbox.query_topic(""))?.is_empty(), "some are left");
        Ok(())
    })?;
    sandbox.passed();
    Ok(())
}

fn event(number: usize, queries: usize) -> Record {
    let value = format!(
        r#"{{"user":{},"total":{},"country":"DE","page":"/cart/checkout"}}"#,
        number % queries,
        number + 1
    );
    Record::new(number.to_string(), value)
}

/// Gives `send` the numbers of the records of each commit interval, at the rate asked for.
fn paced(options: &Options, mut send: impl FnMut(std::ops::Range<usize>) -> Result<()>) -> Result<()> {
    let (start, rate) = (Instant::now(), options.rate.get());
    for tick in 0..options.seconds.get() * 10 {
        send(tick * rate / 10..(tick + 1) * rate / 10)?;
        thread::sleep((COMMIT_INTERVAL * (tick as u32 + 1)).saturating_sub(start.elapsed()));
    }
    Ok(())
}

/// The CPU time that this process takes to write the same matches, in one transaction for each interval.
fn bare_producer(sandbox: &Sandbox, options: &Options, topics: &[String]) -> Result<f64> {
    let mut config = sandbox.kafka.client_config();
    // Long enough for each transaction's records to leave in one request.
    config.set("linger.ms", "30");
    let writer = Writer::transactional(&mut config, &format!("{}-bare", sandbox.name), PATIENCE)?;
    let records: Vec<_> = (0..topics.len()).map(|number| event(number, topics.len())).collect();
    let commit = |numbers: std::ops::Range<usize>| {
        writer.begin()?;
        numbers
            .map(|number| number % topics.len())
            .try_for_each(|turn| writer.send(&topics[turn], &records[turn]))?;
        writer.commit()
    };
    commit(0..topics.len())?;
    let before = own_cpu()?;
    paced(options, commit)?;
    Ok(own_cpu()? - before)
}

/// From the moment that Kafka shows the topic of a new query, to its first committed record.
fn first_output(sandbox: &Sandbox, input: &str) -> Result<Duration> {
    let name = weir_e2e::unique("extra");
    let (kafka, topic) = (&sandbox.kafka, sandbox.query_topic(&name));
    let load = Load::start(kafka, input, 1, 100)?;
    sandbox.create_query(&sandbox.query(APP, &name, "true"))?;
    let applied = Instant::now();
    while kafka.describe(&topic)?.is_none() {
        ensure!(applied.elapsed() < PATIENCE, "the topic {topic} was not made");
        thread::sleep(Duration::from_millis(10));
    }
    let created = Instant::now();
    eventually("the topic's leader", || kafka.reader(&topic))?
        .next(PATIENCE)
        .context("the query wrote nothing")?;
    let waited = created.elapsed();
    load.finish()?;
    kafka.await_consumed(&sandbox.name, input)?;
    sandbox.delete("streamquery", &name)?;
    sandbox.await_gone("streamquery", &name)?;
    Ok(waited)
}

fn cpu(pod: &Pod<'_>) -> Result<f64> {
    let id = pod.container_id(weir_e2e::cluster::ENGINE)?;
    let tasks = pod.node().run(&["ctr", "-n", "k8s.io", "tasks", "ls"])?;
    let pid = tasks.lines().find_map(|line| line.strip_prefix(&id)?.split_whitespace().next());
    cpu_seconds(
        &pod.node().run(&["cat", &format!("/proc/{}/stat", pid.context("the engine does not run")?)])?,
    )
}

fn own_cpu() -> Result<f64> {
    cpu_seconds(&std::fs::read_to_string("/proc/self/stat")?)
}

/// User and system time are the 12th and 13th fields after the name, in hundredths of a second.
fn cpu_seconds(stat: &str) -> Result<f64> {
    let fields = stat.rsplit_once(')').context("no process status")?.1.split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn matched(pod: &Pod<'_>) -> Result<u64> {
    let report: serde_json::Value = serde_json::from_str(&pod.http("/v1/queries")?)?;
    let tasks = report["tasks"].as_array().into_iter().flatten();
    let queries = tasks.filter_map(|task| task["queries"].as_object()).flat_map(|queries| queries.values());
    Ok(queries.filter_map(|query| query["matched"].as_u64()).sum())
}
