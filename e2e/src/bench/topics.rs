//! How long many `ManagedTopic`s take to become Ready, beside the work that no operator could avoid.

use std::{
    num::NonZeroUsize,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use kafka_protocol::{
    messages::{CreateTopicsRequest, TopicName, create_topics_request::CreatableTopic},
    protocol::StrBytes,
};
use serde_json::json;
use weir_e2e::{Kafka, cluster::Sandbox, wait::within};

const KIND: &str = "managedtopic";
/// Requests to the API server at one time, for the bare work and for the operator's objects alike.
const WRITERS: usize = 16;
const TOPICS_PER_REQUEST: usize = 500;
const LIMIT: Duration = Duration::from_secs(900);

#[derive(Args)]
pub struct Options {
    /// How many are timed.
    #[arg(long, default_value = "1000")]
    topics: NonZeroUsize,
    /// How many the operator holds when its memory is read.
    #[arg(long, default_value = "5000")]
    held: NonZeroUsize,
}

/// Prints a Markdown table, a row at a time.
pub fn run(options: &Options, rounds: usize) -> Result<()> {
    let (kafka, count) = (Kafka::shared(), options.topics.get());
    println!("| round | {count} bare, s | {count} with the operator, s | ratio |\n|--:|--:|--:|--:|");
    for round in 1..=rounds {
        let bare = in_sandbox(&kafka, |sandbox| bare_work(sandbox, count))?.as_secs_f64();
        let managed = in_sandbox(&kafka, |sandbox| Ok(operated(sandbox, count)?.0))?.as_secs_f64();
        println!("| {round} | {bare:.2} | {managed:.2} | {:.2}× |", managed / bare);
    }
    let (peak, restarted) = in_sandbox(&kafka, |sandbox| {
        Ok((operated(sandbox, options.held.get())?.1, peak_after_restart(sandbox, options.held.get())?))
    })?;
    println!("\nThe operator's peak memory with {} topics: {peak:.1} MiB", options.held);
    println!("That of the next operator, which finds them there: {restarted:.1} MiB");
    Ok(())
}

/// Leaves nothing behind that would slow the next run.
fn in_sandbox<T>(kafka: &Kafka, measure: impl FnOnce(&Sandbox) -> Result<T>) -> Result<T> {
    let sandbox = Sandbox::on("bench", kafka.clone())?;
    let measured = measure(&sandbox);
    kafka.delete_topics(&sandbox.name)?;
    let objects = sandbox.list(KIND)?;
    in_parallel(0..objects.len(), |index| sandbox.delete(KIND, objects[index].name()))?;
    within(LIMIT, "the topics to go", || {
        ensure!(kafka.topics(&sandbox.name)?.is_empty(), "some are left");
        Ok(())
    })?;
    measured
}

/// The topics in batches, the objects, and one status write for each.
fn bare_work(sandbox: &Sandbox, count: usize) -> Result<Duration> {
    let topics: Vec<_> = (0..count)
        .map(|index| {
            let name = TopicName(StrBytes::from_string(name(sandbox, index)));
            CreatableTopic::default().with_name(name).with_num_partitions(1).with_replication_factor(-1)
        })
        .collect();
    let ready = json!({"status": {"conditions": [{
        "type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2000-01-01T00:00:00Z",
    }]}});

    let started = Instant::now();
    for batch in topics.chunks(TOPICS_PER_REQUEST) {
        let request = CreateTopicsRequest::default().with_topics(batch.to_vec());
        let response = sandbox.kafka.call(7, &request.with_timeout_ms(30_000))?;
        ensure!(response.topics.iter().all(|topic| topic.error_code == 0), "Kafka refused a topic");
    }
    within(LIMIT, "the broker to list the topics", || {
        ensure!(sandbox.kafka.topics(&sandbox.name)?.len() == count, "some are missing");
        Ok(())
    })?;
    create_objects(sandbox, count)?;
    in_parallel(0..count, |index| {
        sandbox.patch(KIND, &format!("{}/status", name(sandbox, index)), &ready).map(drop)
    })?;
    Ok(started.elapsed())
}

/// The time from the first object to the last Ready, and the operator's peak memory in MiB.
fn operated(sandbox: &Sandbox, count: usize) -> Result<(Duration, f64)> {
    let operator = sandbox.operator(&[])?;
    sandbox.await_ready("kafkaconnection", &sandbox.name)?;

    let started = Instant::now();
    create_objects(sandbox, count)?;
    // Listing all is dear, so it is done only when the likely last one is Ready.
    let mut awaited = name(sandbox, count - 1);
    let elapsed = loop {
        within(LIMIT, &awaited, || sandbox.get(KIND, &awaited)?.ensure_ready())?;
        let elapsed = started.elapsed();
        match sandbox.list(KIND)?.iter().rfind(|object| object.ensure_ready().is_err()) {
            Some(object) => awaited = object.name().to_owned(),
            None => break elapsed,
        }
    };
    ensure!(sandbox.kafka.topics(&sandbox.name)?.len() == count, "a topic is Ready but is not in Kafka");
    let process = operator.process.quiet();
    Ok((elapsed, process.peak_resident_mib()?))
}

fn peak_after_restart(sandbox: &Sandbox, count: usize) -> Result<f64> {
    let operator = sandbox.operator(&[])?;
    within(LIMIT, "it to have checked every topic", || {
        ensure!(operator.metric("weir_topic_checks_total")? >= count as f64, "it has not");
        Ok(())
    })?;
    operator.process.quiet().peak_resident_mib()
}

fn create_objects(sandbox: &Sandbox, count: usize) -> Result<()> {
    in_parallel(0..count, |index| {
        let object = json!({"kind": "ManagedTopic", "metadata": {"name": name(sandbox, index)}, "spec": {"partitions": 1}});
        sandbox.create(&object).map(drop)
    })
}

fn name(sandbox: &Sandbox, index: usize) -> String {
    format!("{}-{index:06}", sandbox.name)
}

fn in_parallel(indexes: Range<usize>, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let shares = (0..WRITERS).map(|writer| indexes.clone().skip(writer).step_by(WRITERS));
        let writers: Vec<_> = shares
            .map(|mut share| {
                scope.spawn({
                    let work = &work;
                    move || share.try_for_each(work)
                })
            })
            .collect();
        writers.into_iter().try_for_each(|writer| writer.join().map_err(|_| anyhow!("a writer panicked"))?)
    })
}
