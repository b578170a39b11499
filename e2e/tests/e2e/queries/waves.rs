//! Queries come and go under load, while pods and the operator are killed, on a broker that auto-creates topics.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weir_e2e::{
    Record,
    cluster::{ENGINE, Object},
    eventually, holds_for,
    load::{Load, key},
};

use super::{APP, FLAGS, Host};

const KEYS: usize = 100;

#[test]
fn queries_that_come_and_go_while_pods_are_killed_get_exactly_their_matches_and_leave_no_topic() -> Result<()>
{
    run_waves(2, 8)
}

#[test]
#[ignore = "soak"]
fn three_hundred_queries_come_and_go_while_pods_are_killed() -> Result<()> {
    run_waves(6, 50)
}

/// Each wave is made while the last one is deleted.
fn run_waves(waves: usize, size: usize) -> Result<()> {
    let mut host = Host::start("waves", 3, &json!({"replicas": 2}))?;
    let load = Load::start(host.kafka(), &host.input, KEYS, 200)?;
    let mut queries: Vec<Object> = Vec::new();
    for wave in 0..waves {
        let sandbox = &host.sandbox;
        for number in 0..size {
            host.add(&format!("{wave}-{number}"), &format!("key in {:?}", keys(number)))?;
            queries.pop().map(|old| sandbox.delete("streamquery", old.name())).transpose()?;
        }
        kill(&host, wave)?;
        if wave % 2 == 1 {
            host.operator.process.kill()?;
            host.operator = sandbox.operator(FLAGS)?;
        }
        queries = sandbox.await_queries(size)?;
        kill(&host, wave + 1)?;
        await_progress(&host)?;
        // Only what was committed before the topics are read has to be in them.
        let committed = host.kafka().committed_offsets(&sandbox.name, &host.input)?;
        let input = host.kafka().read(&host.input)?;
        queries.iter().try_for_each(|query| check(&host, query, &input, &committed).map(drop))?;
    }

    let sandbox = &host.sandbox;
    load.finish()?;
    host.kafka().await_consumed(&sandbox.name, &host.input)?;
    let input = host.kafka().read(&host.input)?;
    for query in &queries {
        let written = check(&host, query, &input, &[Some(i64::MAX); 3])?;
        let counted = host.await_counts(query.name(), written, 0)?;
        assert_eq!(counted["status"]["startingOffsets"], query["status"]["startingOffsets"]);
        sandbox.delete("streamquery", query.name())?;
    }
    sandbox.await_queries(0)?;
    let prefix = sandbox.query_topic("");
    host.await_no_topic(&prefix)?;

    // With no reaper to hide it, a pod that still knew a topic would bring it back for good.
    host.operator.process.kill()?;
    let _load = Load::start(host.kafka(), &host.input, KEYS, 200)?;
    await_progress(&host)?;
    holds_for(Duration::from_secs(2), "that no topic is back", || {
        ensure!(host.kafka().topics(&prefix)?.is_empty());
        Ok(())
    })
}

fn keys(number: usize) -> [String; 3] {
    [0, 1, 2].map(|step| key((number + step * 31) % KEYS))
}

/// A deleted pod comes back with no files, so its queries' rows have to come from the changelog.
fn kill(host: &Host, turn: usize) -> Result<()> {
    let pod = host.sandbox.await_pod(&format!("{APP}-{}", turn % 2))?;
    if turn.is_multiple_of(2) { pod.signal(ENGINE, "KILL") } else { pod.delete() }
}

fn await_progress(host: &Host) -> Result<()> {
    let ends = host.kafka().end_offsets(&host.input)?;
    eventually("every task to get further", || {
        let committed = host.kafka().committed_offsets(&host.sandbox.name, &host.input)?;
        ensure!(
            committed.iter().zip(&ends).all(|(at, end)| *at > Some(*end + 40)),
            "they are at {committed:?}"
        );
        Ok(())
    })
}

/// Of each partition, the topic must hold the matches from the starting offset on, once and in order, at
/// least up to `committed`. Returns how many it holds.
fn check(host: &Host, query: &Object, input: &[Record], committed: &[Option<i64>]) -> Result<usize> {
    let number = query.name().rsplit('-').next().context("no number")?.parse()?;
    let (keys, written) = (keys(number), host.kafka().read_settled(&host.sandbox.query_topic(query.name()))?);
    let starts: Vec<_> = query.items("/status/startingOffsets").collect();
    assert_eq!(starts.len(), committed.len(), "{}", query["status"]);
    assert!(written.iter().all(|record| keys.contains(&record.key_text().into_owned())));
    for key in &keys {
        let of_key = |record: &&Record| record.key_text() == *key;
        let partition = |record: &Record| record.partition.unwrap_or_default() as usize;
        let started = |record: &&Record| Some(record.offset) >= starts[partition(record)]["offset"].as_i64();
        let matches: Vec<_> = input.iter().filter(of_key).filter(started).collect();
        let due = matches.iter().filter(|record| Some(record.offset) < committed[partition(record)]).count();
        let written: Vec<_> =
            written.iter().filter(of_key).map(Record::value_text).take(matches.len()).collect();
        assert!(written.len() >= due, "{} has {} of {due} records of {key}", query.name(), written.len());
        let expected: Vec<_> = matches.iter().map(|record| record.value_text()).take(written.len()).collect();
        assert_eq!(written, expected, "{} with {}", query.name(), query["status"]);
    }
    assert!(!written.is_empty());
    if committed.iter().all(|offset| *offset == Some(i64::MAX)) {
        let started = |record: &&Record| {
            Some(record.offset) >= starts[record.partition.unwrap_or_default() as usize]["offset"].as_i64()
        };
        let matches =
            input.iter().filter(started).filter(|record| keys.contains(&record.key_text().into_owned()));
        assert_eq!(written.len(), matches.count());
    }
    Ok(written.len())
}
