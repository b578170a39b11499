//! Inputs that are read a second time.

use rstest::rstest;

use super::{Live, SUM, append, behind_orders, order};
use crate::tests::{chain, input};

#[rstest]
fn a_store_that_was_renamed_comes_back_only_if_it_is_computed_again(
    #[values("", "{groupBy: {key: key}}, ")] before: &str,
    #[values(1, 2)] seed: u64,
) {
    let counted = |store: &str| {
        format!(
            "
- {{name: copy, from: {{topic: in}}, to: {{topic: copy}}}}
- {{name: kept, from: {{topic: in}}, steps: [{{count: {{store: kept}}}}], to: {{topic: kept}}}}
- {{name: main, from: {{topic: in}}, steps: [{before}{{count: {{store: {store}}}}}], to: {{topic: out}}}}"
        )
    };
    let mut app = Live::new(&counted("first"), seed);
    let send = |app: &mut Live, count| (0..count).for_each(|_| app.append("in", "k", "v"));
    send(&mut app, 100);
    app.finish().edit(&counted("second"));
    send(app.finish(), 1_000);
    let refusal = app.finish().try_edit(&counted("first"), &[]).unwrap_err();
    assert!(
        refusal.reason().as_str() == "StateOutOfStep" && refusal.to_string().contains("Recompute"),
        "{refusal}"
    );

    app.try_edit(&counted("first"), &["first"]).unwrap();
    send(&mut app, 17);
    assert_eq!([app.finish().table("out"), app.table("kept")], [["k=1117"], ["k=1117"]]);
    assert_eq!(app.records("copy").len(), 1_117);
}

#[rstest]
fn windows_that_are_computed_again_find_no_record_late(#[values(1, 2, 3)] seed: u64) {
    let counted =
        chain("{groupBy: {key: value}}, {count: {store: s, window: {tumbling: {size: 10ms}, grace: 0s}}}");
    let mut app = Live::new(&counted, seed);
    (0..200).for_each(|index| app.append("in", &index.to_string(), "k"));
    let first = app.finish().table("out");
    app.written.clear();
    app.try_edit(&counted, &["s"]).unwrap();
    assert_eq!((app.finish().table("out"), app.records("app-late").len()), (first, 0));
}

#[test]
fn a_table_that_is_computed_again_takes_its_totals_along() {
    let sums = behind_orders(&format!("{{groupBy: {{key: value.shop}}}}, {SUM}"));
    let mut app = Live::new(&sums, 1);
    (0..30).for_each(|id| app.append("orders", &format!("o{}", id % 10), &order("a", "new", id)));
    app.finish().try_edit(&sums, &["orders"]).unwrap();
    assert_eq!(app.finish().table("out"), ["a=245"]);
}

#[rstest]
fn after_an_input_has_grown_a_clear_brings_each_keys_records_together_in_order(
    #[values(1, 2, 3, 4)] seed: u64,
) {
    let sums = behind_orders(&format!("{{groupBy: {{key: value.shop}}}}, {SUM}"));
    let mut app = Live::on(&sums, 2, seed);
    for round in 0..5 {
        (0..10).for_each(|id| app.append("orders", &format!("o{id}"), &order("a", "new", round)));
    }
    app.finish().editor.grow_and_clear(3, |cluster| {
        for id in 0..10 {
            append(cluster, &input("orders", &format!("o{id}"), &order("a", "paid", 100), 1_000));
        }
    });
    assert_eq!(app.finish().table("out"), ["a=1000"]);
    app.time = 2_000;
    (0..10).for_each(|id| app.append("orders", &format!("o{id}"), &order("a", "paid", 7)));
    assert_eq!(app.finish().table("out"), ["a=70"]);
}
