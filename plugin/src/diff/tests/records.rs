//! What is drained, computed again, withdrawn or lost. Each topic has two partitions, and so holds 20 offsets, of which 14 are read.

use rstest::rstest;
use serde_json::json;
use weir_plan::{Drain, edit::OffsetSnapshot};

use super::{app, assert_has, compare, diff, running};

const COUNT: &str = "{count: {store: s}}";
const TABLE: &str = "{table: {store: t}}";
const REKEY: &str = "{groupBy: {key: value}}, {count: {store: s}}";
const REGROUP: &str = "{table: {store: t}}, {groupBy: {key: value}}, {count: {store: s}}";
const FINAL: &str = "{count: {store: w, emit: Final, window: {tumbling: {size: 1m}, grace: 0s}}}";
const STOP: &str = "~ tasks * all stop for a moment";

fn chain(steps: &str) -> String {
    format!("pipelines: [{{name: p, from: {{topic: in}}, steps: [{steps}], to: {{topic: out}}}}]")
}

fn with_reset(fields: &str, steps: &str) -> String {
    format!("reset: {{sequence: 4, {fields}}}, {}", chain(steps))
}

#[rstest]
#[case::a_step_before_a_repartition(
    REKEY, chain(&format!("{{filter: 'true'}}, {REKEY}")),
    &[STOP, "~ repartition a-s-repartition is drained under the old plan first (up to 6 records)", "= store s keeps"],
)]
#[case::a_new_key_for_a_total(
    REGROUP, chain(&REGROUP.replace("key: value", "key: key")),
    &[STOP, "~ store s is computed again from t, and results that no longer hold are withdrawn (up to 20 rows)"],
)]
#[case::a_new_total(
    TABLE, chain(REGROUP).replace("out", "totals"), &["+ store s is computed from t (up to 20 rows)", "= store t keeps"],
)]
#[case::a_new_sink(TABLE, chain(TABLE).replace("out", "rows"), &["~ sink rows gets every row of t (up to 20 rows)"])]
#[case::a_filter_before_a_sink(
    TABLE, chain(&format!("{TABLE}, {{filter: value != 'x'}}")),
    &["~ sink out gets the rows of t that differ, and tombstones for those that no longer hold (up to 20 rows)"],
)]
#[case::another_table_for_a_sink(
    TABLE, chain("{table: {store: u}}"),
    &[
        "! sink out keeps the rows of t, which no longer feeds it (up to 20 rows)",
        "+ store u starts empty; records that were read already are not in it (up to 14 records)",
    ],
)]
#[case::a_new_store_for_a_window(
    FINAL, chain(&FINAL.replace("store: w", "store: v")),
    &[STOP, "~ buffer w-final-store what waits in it is sent early, as it stands (up to 20 results)"],
)]
#[case::a_window_that_goes_with_its_sink(
    FINAL, chain("").replace("out", "copy"),
    &["! buffer w-final-store what waits in it is never sent (up to 20 results)", "This loses records that wait in w-final-store."],
)]
#[case::a_new_name_for_a_total(
    REGROUP, chain(&REGROUP.replace("store: s", "store: other")), &["n/a would be refused: UnsafeEdit: pipeline p"],
)]
fn an_edit_tells_what_becomes_of_the_records(
    #[case] steps: &str,
    #[case] spec: String,
    #[case] starts: &[&str],
) {
    assert_has(&diff(&running(&chain(steps)), &spec), starts);
}

#[rstest]
#[case::to_the_end(
    REKEY, "to: {position: latest}",
    &[
        STOP,
        "! repartition a-s-repartition what waits in it is skipped (up to 6 records)",
        "! input in unread records are skipped (up to 6 records)",
        "This loses records that wait in a-s-repartition, in.",
    ],
)]
#[case::over_one_record(
    COUNT, "to: {offsets: [{topic: in, partition: 1, offset: 8}]}", &["! input in unread records are skipped (up to 1 record)"],
)]
#[case::back_without_state("", "to: {time: '1970-01-01T00:00:01Z'}", &["~ input in is read again (up to 6 records)"])]
#[case::back_with_state(COUNT, "to: {position: earliest}", &["n/a would be refused: InvalidReset: spec.reset.to goes back in"])]
#[case::back_on_purpose(
    COUNT, "state: CountTwice, to: {position: earliest}", &["! input in is read again, and counts twice in s (up to 14 records)"],
)]
#[case::past_the_end(
    COUNT, "to: {offsets: [{topic: in, partition: 1, offset: 11}]}", &["n/a would be refused: InvalidReset: spec.reset.to.offsets[0]"],
)]
#[case::a_streams_store(
    COUNT, "state: Recompute, stores: [s]",
    &[
        "~ input in is read again for s, while other pipelines on it wait (up to 14 records)",
        "! store s is emptied, and filled by a replay of in",
        "This deletes the records of a-s-changelog.",
    ],
)]
#[case::a_tables_total(REGROUP, "state: Recompute, stores: [s]", &["~ store s is computed again from t", "No topic is deleted."])]
#[case::no_such_store(COUNT, "state: Recompute, stores: [typo]", &["n/a would be refused: InvalidReset: spec.reset.stores"])]
fn a_reset_tells_what_becomes_of_the_records(
    #[case] steps: &str,
    #[case] reset: &str,
    #[case] starts: &[&str],
) {
    assert_has(&diff(&running(&chain(steps)), &with_reset(reset, steps)), starts);
}

#[test]
fn a_reset_to_a_position_neither_drains_nor_skips_a_tables_changes() {
    let lines = diff(&running(&chain(REGROUP)), &with_reset("to: {position: latest}", REGROUP));
    assert!(lines.iter().all(|line| !line.contains("a-s-repartition")), "{lines:#?}");
}

#[test]
fn an_edit_behind_the_last_store_stops_only_its_tasks() {
    let lines =
        diff(&running(&chain(COUNT)), &chain(&format!("{COUNT}, {{toStream: {{}}}}, {{map: {{key: key}}}}")));
    assert_has(&lines, &["~ tasks 0_* start again"]);
    assert!(lines.iter().all(|line| line != STOP), "{lines:#?}");
}

#[test]
fn a_figure_that_cannot_be_had_is_not_guessed() {
    let mut cluster_state = running(&chain(REKEY));
    cluster_state.kafka_offsets.clear();
    let lines = diff(&cluster_state, &with_reset("to: {position: earliest}", REKEY));
    let skipped = "! repartition a-s-repartition what waits in it is skipped (an unknown number of records)";
    assert_has(&lines, &[skipped, "~ input in is moved, or the reset is refused if that is back"]);
}

#[test]
fn a_replay_needs_the_groups_offsets() {
    let mut cluster_state = running(&chain(COUNT));
    cluster_state.kafka_offsets.get_mut("a").unwrap().0.get_mut("in").unwrap()[1].committed = None;
    let lines = diff(&cluster_state, &with_reset("state: Recompute, stores: [s]", COUNT));
    assert_has(&lines, &["n/a would be refused: InvalidReset: the group has lost its offsets for in"]);
}

#[test]
fn a_store_that_has_missed_records_comes_back_only_to_be_computed_again() {
    let mut cluster_state = running(&chain(COUNT));
    let (running, copy) = (&mut cluster_state.deployments[0], app(&chain("")));
    let plan = weir_plan::compile(&copy.spec, "a", Some(&running.plan)).unwrap();
    running.history.note_edit(&running.plan, &plan, &Drain::default());
    running.plan = plan;
    assert_has(&diff(&cluster_state, &chain(COUNT)), &["n/a would be refused: StateOutOfStep"]);
    let lines = diff(&cluster_state, &with_reset("state: Recompute, stores: [s]", COUNT));
    assert_has(
        &lines,
        &["+ store s is filled by a replay of in", "! topic a-s-changelog is deleted at once"],
    );
}

#[test]
fn only_a_clear_reads_a_grown_input_again() {
    let mut cluster_state = running(&chain(COUNT));
    cluster_state.partitions.insert("in".to_owned(), 3);
    let gathers =
        ["~ input in has gained partitions", "+ topic a-p-source-repartition is created with 3 partitions"];
    assert_has(&diff(&cluster_state, &with_reset("state: Clear", COUNT)), &gathers);
    let lines = diff(&cluster_state, &with_reset("state: CountTwice, to: {position: earliest}", COUNT));
    assert_has(&lines, &["n/a would be refused: UnsafeEdit: the input in has gained partitions"]);
}

#[test]
fn the_orders_of_the_running_plan_are_no_difference() {
    let mut cluster_state = running(&chain(REKEY));
    let plan = &mut cluster_state.deployments[0].plan;
    let drain = Drain { repartitions: ["a-s-repartition".to_owned()].into(), ..Drain::default() };
    *plan = weir_plan::edit::draining(plan, &drain, &OffsetSnapshot::default(), 2);
    assert_eq!(
        diff(&cluster_state, &chain(REKEY)),
        ["Nothing changes for the pipelines, topics or state of n/a."]
    );
}

#[test]
fn scripts_get_the_fates_and_the_figure() {
    let edited = app(&chain(&REGROUP.replace("key: value", "key: key")));
    let changes = compare::changes(&edited, &running(&chain(REGROUP))).unwrap();
    let total = json!(changes.iter().find(|change| change.name == "s"));
    let told = json!([total["fates"], total["maxRecords"], total["losesData"]]);
    assert_eq!(told, json!([["Withdrawn", "Recomputed"], 20, false]));
}
