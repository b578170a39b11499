//! Inputs that are read a second time, and the refusals that lead there.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use weir_e2e::{Record, check::exact_counts};

use super::{App, order, sums_by_shop, ten_minutes_ago};

#[test]
fn a_store_that_was_renamed_comes_back_only_if_it_is_computed_again() -> Result<()> {
    // Without an operator, only `adopt` lets an app go on from a changelog that it had let go.
    const SPEC: &str = "internalTopics: {adopt: true}, pipelines: [
        {name: copy, from: {topic: APP-in}, to: {topic: APP-copy}},
        {name: kept, from: {topic: APP-in}, steps: [count: {store: kept}], to: {topic: APP-kept}},
        {name: main, from: {topic: APP-in}, steps: [count: {store: STORE}], to: {topic: APP-out}}]";
    let [first, second] = ["first", "second"].map(|store| SPEC.replace("STORE", store));
    let mut app = App::new(1, &["in", "out", "kept", "copy"])?;
    let clicks = |count: usize| vec![Record::new("k", "v"); count];
    app.send(clicks(100))?;
    app.apply(&first)?;
    app.await_totals(&[("k", 100)])?;
    app.apply(&second)?;
    app.send(clicks(1_000))?;
    app.await_totals(&[("k", 1_000)])?;
    app.stop()?;

    app.send(clicks(17))?;
    let refusal = app.refusal(&first, "StateOutOfStep")?;
    assert!(refusal.contains("first") && refusal.contains("state: Recompute"), "{refusal}");

    app.apply(&format!("{first}, reset: {{sequence: 1, state: Recompute, stores: [first]}}"))?;
    app.await_totals(&[("k", 1_117)])?;
    assert_eq!(app.read("copy")?.len(), 1_117);
    exact_counts(&app.read("in")?, &app.read("kept")?)
}

#[test]
fn a_clear_after_an_input_has_grown_keeps_each_key_in_one_task() -> Result<()> {
    let mut app = App::new(2, &["in", "out"])?;
    let orders = |total: i64| (0..10).map(move |id| order(&format!("o{id}"), "a", "new", total));
    app.send(orders(50))?;
    app.apply(&sums_by_shop())?;
    app.await_totals(&[("a", 500)])?;

    app.kafka.grow_topic(&app.topic("in"), 3)?;
    let halt = app.sidecar()?.await_problem("PartitionsChanged")?.message;
    assert!(halt.contains("Clear"), "{halt}");
    app.stop()?;
    app.send(orders(100))?;
    assert!(partitions_by_key(&app.read("in")?).values().any(|partitions| partitions.len() == 2));

    app.apply(&format!("{}, reset: {{sequence: 1, state: Clear}}", sums_by_shop()))?;
    app.await_totals(&[("a", 1_000)])?;
    let stored = partitions_by_key(&app.read("orders-changelog")?);
    assert!(stored.len() == 10 && stored.values().all(|partitions| partitions.len() == 1), "{stored:?}");

    app.send(orders(7))?;
    app.await_totals(&[("a", 70)])?;
    assert_eq!(partitions_by_key(&app.read("orders-changelog")?), stored);
    Ok(())
}

fn partitions_by_key(records: &[Record]) -> BTreeMap<String, BTreeSet<i32>> {
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for record in records {
        found.entry(record.key_text().into_owned()).or_default().extend(record.partition);
    }
    found
}

#[test]
fn a_reset_to_an_earlier_time_counts_a_window_twice_only_if_it_says_so() -> Result<()> {
    const SPEC: &str = "pipelines: [{name: minutes, from: {topic: APP-in}, to: {topic: APP-out, valueFormat: long},
        steps: [count: {store: minutes, window: {tumbling: {size: 1m}, grace: 1h}}, toStream: {}, map: {key: key}]}]";
    let (mut app, start) = (App::new(1, &["in", "out"])?, ten_minutes_ago());
    let at = |offset: i64| Record::new("k", "v").at(start + offset);
    app.send((0..10).map(at))?;
    app.apply(SPEC)?;
    app.await_totals(&[("k", 10)])?;
    app.stop()?;

    app.send([at(10)])?;
    let time = Timestamp::from_millisecond(start)?;
    let with_reset = |fields: &str| format!("{SPEC}, reset: {{{fields}, to: {{time: '{time}'}}}}");
    let refusal = app.refusal(&with_reset("sequence: 1"), "InvalidReset")?;
    assert!(refusal.contains("minutes") && refusal.contains("state: CountTwice"), "{refusal}");
    assert_eq!(app.kafka.committed_offsets(&app.id, &app.topic("in"))?, [Some(10)]);

    app.apply(&with_reset("sequence: 1, state: CountTwice"))?;
    app.await_totals(&[("k", 21)])?;
    app.apply(&with_reset("sequence: 2, state: Recompute, stores: [minutes]"))?;
    app.await_results(&Vec::from_iter((1..=21).chain(1..=11)))
}
