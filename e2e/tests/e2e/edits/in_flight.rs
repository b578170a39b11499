//! Nothing that waits in a repartition or a buffer is dropped.

use anyhow::{Result, ensure};
use weir_e2e::{
    Record,
    cluster::Sandbox,
    load::{Load, records},
    wait::within,
};

use super::{App, SHOP, SOON, apply_on_two_pods, order, sums_by_shop, ten_minutes_ago};

#[test]
fn a_pipeline_that_is_renamed_under_load_loses_no_record() -> Result<()> {
    const KEYS: usize = 100;
    const SPEC: &str = "pipelines: [
        {name: names, from: {topic: APP-names}, steps: [table: {store: names}]},
        {name: PIPELINE, from: {topic: APP-in},
         steps: [groupBy: {key: key}, join: {table: names, value: left}], to: {topic: APP-out}}]";
    let sandbox = Sandbox::new("renamed")?;
    let (kafka, _operator) = (&sandbox.kafka, sandbox.operator(&[])?);
    let [names, input, output] = ["names", "in", "out"].map(|end| format!("{}-{end}", sandbox.name));
    for topic in [&names, &input, &output] {
        kafka.create_topic(topic, 4, &[])?;
    }
    kafka.produce(&names, records(KEYS, KEYS).map(|row| row.at(ten_minutes_ago())))?;
    let run_as = |name: &str| {
        apply_on_two_pods(&sandbox, &SPEC.replace("PIPELINE", name))?;
        sandbox.await_ready("streamapp", SHOP)
    };
    let await_flow = || kafka.await_records(&output, kafka.read(&output)?.len() + 1_000);

    run_as("first")?;
    let load = Load::start(kafka, &input, KEYS, 1_000)?;
    await_flow()?;
    for name in ["second", "third"] {
        run_as(name)?;
        await_flow()?;
    }
    let sent = load.finish()?;

    kafka.await_consumed(&sandbox.name, &input)?;
    let outputs = within(SOON, &format!("all {sent} records"), || {
        let outputs = kafka.read_settled(&output)?;
        ensure!(outputs.len() >= sent, "{} have come out", outputs.len());
        Ok(outputs)
    })?;
    let mut numbers =
        outputs.iter().map(|record| record.value_text().parse()).collect::<Result<Vec<usize>, _>>()?;
    numbers.sort_unstable();
    ensure!(numbers.into_iter().eq(0..sent), "the {} outputs are not the {sent} inputs", outputs.len());
    Ok(())
}

#[test]
fn the_open_windows_of_a_store_that_is_renamed_are_sent_as_they_stand() -> Result<()> {
    const SPEC: &str = "pipelines: [{name: minutes, from: {topic: APP-in}, to: {topic: APP-out},
        steps: [count: {store: STORE, emit: Final, window: {tumbling: {size: 1m}, grace: 0s}}]}]";
    let (mut app, start) = (App::new(1, &["in", "out"])?, ten_minutes_ago());
    let at = |offset: i64| Record::new("k", "v").at(start + offset);
    app.send((0..10).map(at))?;
    app.apply(&SPEC.replace("STORE", "first"))?;
    app.await_consumed()?;
    app.stop()?;

    app.send((10..15).chain([120_000]).map(at))?;
    app.apply(&SPEC.replace("STORE", "second"))?;
    app.await_results(&[10, 5])
}

#[test]
fn a_reset_to_a_position_skips_no_change_that_waits_for_its_regroup() -> Result<()> {
    // With no sink the totals' tasks are parked, and the table's changes stay in the repartition.
    let mut app = App::new(2, &["in"])?;
    app.send((0..10).map(|id| order(&format!("o{id}"), "a", "new", 100)))?;
    app.apply(&sums_by_shop())?;
    app.await_consumed()?;
    app.stop()?;

    app.kafka.create_topic(&app.topic("out"), 1, &[])?;
    app.send([order("skipped", "a", "new", 5)])?;
    app.apply(&format!("{}, reset: {{sequence: 1, to: {{position: latest}}}}", sums_by_shop()))?;
    app.await_consumed()?;
    app.send([order("o0", "a", "new", 7)])?;
    app.await_totals(&[("a", 907)])
}
