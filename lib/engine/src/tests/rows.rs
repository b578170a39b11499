//! Bad rows and bad stored values: only what was added is subtracted, and no good record takes the blame.

use rstest::rstest;

use super::{header, input, shown};
use crate::{Record, Simulation, TaskError, WriteSet};

fn behind_table(steps: &str) -> Simulation {
    Simulation::of(&format!(
        "
- {{name: rows, from: {{topic: in, valueFormat: json}}, onError: {{action: DeadLetter, topic: dead}}, steps: [{{table: {{store: rows}}}}]}}
- {{name: other, from: {{topic: other, valueFormat: json}}, onError: {{action: DeadLetter, topic: dead}}, steps: [{{table: {{store: other}}}}]}}
- {{name: derived, from: {{pipelines: [rows]}}, steps: [{steps}], to: {{topic: out, valueFormat: long}}}}"
    ))
}

const SUM: &str = "{groupBy: {key: '\"a\"'}}, {aggregate: {store: sum, initial: 0, add: acc + value, subtract: acc - value}}";

/// What `out` gets, and how many dead letters there are.
fn send(app: &mut Simulation, topic: &str, key: &str, value: &str) -> (Vec<String>, usize) {
    let (dead, rest): (Vec<_>, Vec<_>) =
        app.feed(&input(topic, key, value, 0)).into_iter().partition(|record| record.topic.name == "dead");
    (shown(&rest), dead.len())
}

#[rstest]
#[case::in_add(SUM.to_owned())]
#[case::in_add_alone(SUM.replace("acc - value", "'value == \"x\" ? acc - 1 : acc - value'"))]
#[case::in_a_reduce("{groupBy: {key: '\"a\"'}}, {reduce: {store: sum, add: acc + value * 1, subtract: acc - value}}".to_owned())]
#[case::in_a_filter(format!("{{filter: value > 0}}, {SUM}"))]
#[case::in_a_map(format!("{{map: {{value: value * 1}}}}, {SUM}"))]
#[case::in_the_key(SUM.replace("'\"a\"'", "'value > 0 ? \"a\" : \"b\"'"))]
#[case::in_a_join(format!("{{join: {{table: other, type: Left, value: left * 1}}}}, {SUM}"))]
#[case::in_a_table(format!("{{table: {{store: copy, valueFormat: long}}}}, {SUM}"))]
fn a_bad_row_is_one_dead_letter_and_its_correction_counts(#[case] steps: String) {
    let mut app = behind_table(&steps);
    let sums = |sums: &[i64]| Vec::from_iter(sums.iter().map(|sum| format!("a={sum}@0")));
    let rows = [
        ("o1", "\"x\""),
        ("o0", "100"),
        ("o1", "250"),
        ("o1", "\"x\""),
        ("o1", "null"),
        ("o1", "5"),
        ("o1", "null"),
    ];
    let wanted = [(&[][..], 1), (&[100], 0), (&[350], 0), (&[100], 1), (&[], 0), (&[105], 0), (&[100], 0)];
    for ((key, value), (sum, dead)) in rows.into_iter().zip(wanted) {
        assert_eq!(send(&mut app, "in", key, value), (sums(sum), dead), "{key}={value}");
    }
}

#[rstest]
fn a_row_that_turns_bad_is_withdrawn_from_its_sink(#[values("", "{map: {value: value * 1}}")] steps: &str) {
    let mut app = behind_table(steps);
    send(&mut app, "in", "k", "1");
    assert_eq!(send(&mut app, "in", "k", "\"x\""), (vec!["k=null@0".to_owned()], 1));
}

#[test]
fn a_bad_row_on_one_side_of_a_join_fails_no_row_of_the_other() {
    let mut app = behind_table(&format!(
        "{{filter: value > 0}}, {{join: {{table: other, type: Outer, value: right}}}}, {SUM}"
    ));
    assert_eq!(send(&mut app, "in", "k", "\"x\""), (vec![], 1));
    assert_eq!(send(&mut app, "other", "k", "7"), (vec!["a=7@0".to_owned()], 0));
}

#[test]
fn a_table_that_reaches_both_sides_of_a_join_gives_no_row_that_never_was() {
    let mut app = Simulation::of(&format!(
        "
- {{name: rows, from: {{topic: in, valueFormat: json}}, steps: [{{table: {{store: rows}}}}]}}
- {{name: copy, from: {{pipelines: [rows]}}, steps: [{{table: {{store: copy}}}}]}}
- {{name: squares, from: {{pipelines: [rows]}}, steps: [{{join: {{table: copy, value: left * right}}}}, {SUM}], to: {{topic: out}}}}"
    ));
    app.send("in", "k", "2", 0);
    assert_eq!(app.send("in", "k", "5", 0).last().unwrap(), "a=25@0");
}

#[test]
fn a_failure_behind_a_total_does_not_take_the_row_out_of_it() {
    let mut app = behind_table(&format!("{SUM}, {{toStream: {{}}}}, {{map: {{value: 100 / (value - 3)}}}}"));
    assert_eq!(send(&mut app, "in", "a", "3"), (vec![], 1));
    assert_eq!(send(&mut app, "in", "b", "10"), (vec!["a=10@0".to_owned()], 0));
}

#[rstest]
#[case::a_sum_that_overflows(SUM, "9223372036854775807", "1")]
#[case::a_subtract_that_fails(&SUM.replace("acc - value", "acc - value.total"), "1", "2")]
fn a_total_that_cannot_follow_its_rows_halts_whatever_the_policy(
    #[case] steps: &str,
    #[case] first: &str,
    #[case] next: &str,
) {
    let mut app = behind_table(steps);
    send(&mut app, "in", "a", first);
    let failed =
        app.try_feed(&input("in", "b", next, 0)).and_then(|_| app.try_feed(&input("in", "a", "null", 0)));
    assert!(matches!(failed, Err(TaskError::Stored(_))), "{failed:?}");
}

fn plant(app: &Simulation, store: &str, value: &str) {
    let (mut writes, record) = (
        WriteSet::new(false),
        Record { key: Some(b"k"), value: Some(value.as_bytes()), ..Record::default() },
    );
    app.program.store_codec(store).unwrap().restore(&record, &mut writes).unwrap();
    app.stores[store].apply(&writes, None);
}

#[rstest]
fn a_stored_result_that_no_record_fits_is_blamed_and_skips_none(#[values("7", "{not json")] stored: &str) {
    let add = "{aggregate: {store: s, initial: '{\"n\": 0}', add: '{\"n\": acc.n + int(value)}'}}";
    let mut app = Simulation::of(&super::chain(add).replace("steps:", "onError: {action: Skip}, steps:"));
    plant(&app, "s", stored);
    let error = app.try_feed(&input("in", "k", "1", 0)).unwrap_err();
    assert!(matches!(&error, TaskError::Stored(cause) if cause.contains("a stored result")), "{error}");
}

#[test]
fn a_row_that_a_lookup_cannot_read_is_the_dead_letter() {
    let mut app = Simulation::of(
        "
- {name: rows, from: {topic: rows, valueFormat: json}, steps: [{table: {store: rows, global: true}}]}
- {name: main, from: {topic: in}, onError: {action: DeadLetter, topic: dead}, steps: [{join: {table: rows, type: Left, value: '[left, right]'}}], to: {topic: out}}",
    );
    plant(&app, "rows", "{not json");
    let written = app.feed(&input("in", "k", "v", 1));
    assert_eq!(shown(&written), ["k={not json@1", "k=[\"v\",null]@1"]);
    assert!(header(&written[0], "weir.error.cause").contains("the row of the store \"rows\""));
}
