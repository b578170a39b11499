//! What derives from a table stays true to it.

use rstest::rstest;

use super::{Live, ORDERS, SUM, behind_orders, order};
use crate::tests::functions::{STATELESS, answer_all};

fn with_orders(pipelines: &str, seed: u64) -> Live {
    let mut app = Live::new(pipelines, seed);
    for (id, shop, status, total) in [(1, "a", "new", 10), (2, "a", "paid", 200), (3, "b", "new", 3_000)] {
        app.append("orders", &format!("o{id}"), &order(shop, status, total));
    }
    app.finish();
    app
}

#[rstest]
fn a_count_that_is_added_behind_a_table_starts_from_its_rows(#[values(1, 2, 3, 4)] seed: u64) {
    let mut app = Live::new(ORDERS, seed);
    for id in ["o1", "o2", "o3"] {
        app.append("orders", id, &order("a", "new", 1));
    }
    app.finish().edit(&behind_orders("{groupBy: {key: value.status}}, {count: {store: counts}}"));
    for (id, status) in [("o1", "paid"), ("o2", "paid"), ("o4", "new")] {
        app.append("orders", id, &order("a", status, 1));
    }
    assert_eq!(app.finish().table("out"), ["new=2", "paid=2"]);
}

#[rstest]
#[case::a_filter("{filter: 'value.status == \"new\"'}, {groupBy: {key: value.shop}}", &["a=10", "b=3000"])]
#[case::the_key("{groupBy: {key: value.status}}", &["new=3010", "paid=200"])]
#[case::a_map("{map: {value: 'value.with({\"total\": 1})'}}, {groupBy: {key: value.shop}}", &["a=2", "b=1"])]
#[case::the_repartitions_name("{groupBy: {key: value.shop, repartition: {name: r}}}", &["a=210", "b=3000"])]
fn an_edit_before_a_regroup_gives_the_sums_of_the_new_rule_and_none_in_between(
    #[case] steps: &str,
    #[case] sums: &[&str],
    #[values(1, 2)] seed: u64,
) {
    let mut app = with_orders(&behind_orders(&format!("{{groupBy: {{key: value.shop}}}}, {SUM}")), seed);
    let before = app.records("out").len();
    app.edit(&behind_orders(&format!("{steps}, {SUM}")));
    assert_eq!(app.finish().table("out"), sums);
    let since = app.records("out").split_off(before);
    assert!(
        since.iter().all(|record| sums.contains(&record.as_str()) || record.ends_with("=null")),
        "{since:?}"
    );

    ["o1", "o2", "o3"].into_iter().for_each(|id| app.append("orders", id, "null"));
    assert!(app.finish().table("out").iter().all(|record| record.ends_with("=0")));
}

#[rstest]
fn a_scan_counts_no_update_twice_that_waits_for_the_commit(#[values(1, 2, 3)] seed: u64) {
    let counts = "- {name: counts, from: {topic: in}, steps: [{count: {store: counts, emit: Latest}}]}";
    let mut app = Live::new(counts, seed);
    let send = |app: &mut Live| (0..60).for_each(|key| app.append("in", &key.to_string(), "v"));
    send(&mut app);
    app.finish();
    (0..20).for_each(|_| send(&mut app));
    let sum = SUM.replace("value.total", "value");
    let steps = format!("{{groupBy: {{key: '\"all\"'}}}}, {sum}");
    app.edit(&format!(
        "{counts}\n- {{name: all, from: {{pipelines: [counts]}}, steps: [{steps}], to: {{topic: out}}}}"
    ));
    app.editor.restart();
    assert_eq!(app.finish().table("out"), ["all=1260"]);
}

#[test]
fn an_edit_of_add_computes_the_totals_again() {
    let steps = format!("{{groupBy: {{key: value.shop}}}}, {SUM}");
    let mut app = with_orders(&behind_orders(&steps), 1);
    app.edit(&behind_orders(&steps.replace("value.total", "2 * value.total")));
    app.append("orders", "o1", "null");
    assert_eq!(app.finish().table("out"), ["a=400", "b=6000"]);
}

#[rstest]
fn a_sink_gets_just_the_rows_that_differ_and_loses_those_that_no_longer_hold(#[values(1, 2, 3)] seed: u64) {
    let only = |condition: &str| {
        behind_orders(&format!("{{filter: '{condition}'}}, {{map: {{value: value.total}}}}"))
    };
    let mut app = with_orders(&only("value.status == \"new\""), seed);
    app.edit(&only("value.shop == \"a\""));
    let mut since = app.finish().records("out").split_off(2);
    since.sort();
    assert_eq!(since, ["o2=200", "o3=null"]);
}

#[test]
fn a_sink_that_is_added_gets_each_row_once_through_kills() {
    let mut app = Live::new(ORDERS, 7);
    // Keys that no offset's metadata could hold.
    let key = |id| format!("{}{id:03}", "k".repeat(5_000));
    (0..100).for_each(|id| app.append("orders", &key(id), &order("a", "new", id)));
    app.finish().edit(&behind_orders("{map: {value: value.total}}"));
    app.step();
    assert_eq!(app.editor.progress().unwrap().names, ["out".to_owned()].into());
    let mut rows = app.finish().records("out");
    rows.sort();
    assert_eq!(rows, Vec::from_iter((0..100).map(|id| format!("{}={id}", key(id)))));
}

#[test]
fn a_join_of_tables_follows_an_edit_of_its_type() {
    let joined = |kind: &str| {
        behind_orders(&format!(
            "{{join: {{table: notes, type: {kind}, value: '[left != null, right != null]'}}}}"
        )) + "\n- {name: notes, from: {topic: notes}, steps: [{table: {store: notes}}]}"
    };
    let mut app = with_orders(&joined("Left"), 1);
    ["o1", "o9"].into_iter().for_each(|id| app.append("notes", id, "x"));
    app.finish().edit(&joined("Outer"));
    assert_eq!(
        app.finish().table("out"),
        ["o1=[true,true]", "o2=[true,false]", "o3=[true,false]", "o9=[false,true]"]
    );
    app.edit(&joined("Inner"));
    assert_eq!(app.finish().table("out"), ["o1=[true,true]"]);
}

#[test]
fn an_edit_that_fails_on_a_stored_row_blames_that_row() {
    let steps = |value: &str| behind_orders(&format!("{{map: {{value: '{value}'}}}}"));
    let mut app = with_orders(&steps("value.total"), 1);
    app.edit(&steps("100 / (value.total - 10)"));
    assert_eq!(app.finish().table("out"), ["o2=0", "o3=0"]);
    assert_eq!(app.records("dead"), [format!("o1={}", order("a", "new", 10))]);

    app.edit(&steps("1 / (value.total - 10)").replace("DeadLetter, topic: dead", "Stop"));
    let error = app.editor.finish().unwrap_err().to_string();
    assert!(error.starts_with("a stored row has failed in pipeline derived, steps[0]: value: "), "{error}");
}

#[test]
fn a_derived_store_that_comes_back_is_current() {
    let sums = behind_orders(&format!("{{groupBy: {{key: value.shop}}}}, {SUM}"));
    let mut app = with_orders(&sums, 1);
    app.edit(ORDERS);
    app.finish().append("orders", "o3", &order("c", "new", 5));
    app.finish().edit(&sums);
    assert_eq!(app.finish().table("out"), ["a=210", "c=5"]);
}

#[rstest]
fn a_sink_of_windows_follows_an_edit_in_those_that_are_open(
    #[values("tumbling: {size: 10ms}", "sliding: {size: 2ms}", "session: {gap: 2ms}")] window: &str,
) {
    let at_least = |least: u32| {
        let count = format!("{{count: {{store: s, window: {{{window}, grace: 5ms}}}}}}");
        crate::tests::chain(&format!("{count}, {{filter: 'value >= {least}'}}"))
    };
    let mut app = Live::on(&at_least(1), 1, 1);
    app.append("in", "old", "v");
    app.time = 100;
    app.append("in", "new", "v");
    assert_eq!(app.finish().table("out").len(), 2);
    app.edit(&at_least(2));
    let left = app.finish().table("out");
    assert!(matches!(&left[..], [only] if only.starts_with("old")), "{left:?}");
}

#[test]
fn a_function_behind_a_table_that_is_computed_again_gets_each_row_once() {
    let steps = |total: &str| {
        behind_orders(&format!("{{map: {{value: '{total}'}}}}, {{table: {{store: t}}}}, {STATELESS}"))
    };
    let mut app = Live::new(&steps("string(value.total)"), 1);
    app.editor.cluster.call_functions_with(answer_all);
    (10..40).for_each(|id| app.append("orders", &format!("o{id}"), &order("a", "new", id)));
    app.finish().edit(&steps("string(-value.total)"));
    let mut since = app.finish().records("out").split_off(30);
    since.sort();
    assert_eq!(since, Vec::from_iter((10..40).map(|id| format!("o{id}=-{id}:0"))));
}
