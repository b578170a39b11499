//! What derives from a table stays true to it.

use anyhow::Result;
use rstest::rstest;
use weir_e2e::Record;

use super::{App, ORDERS, SUM, behind_orders, order, sums_by_shop};

#[test]
fn a_count_that_is_added_behind_a_table_starts_from_its_rows() -> Result<()> {
    let mut app = App::new(3, &["in", "out"])?;
    app.send(["o1", "o2", "o3"].map(|id| order(id, "a", "new", 1)))?;
    app.apply(&format!("pipelines: [{ORDERS}]"))?;
    app.await_consumed()?;

    app.apply(&behind_orders("groupBy: {key: value.status}, count: {store: counts}"))?;
    app.send([("o1", "paid"), ("o2", "paid"), ("o4", "new")].map(|(id, status)| order(id, "a", status, 1)))?;
    app.await_totals(&[("new", 2), ("paid", 2)])
}

#[rstest]
#[case::a_filter(r#"filter: 'value.status == "new"', groupBy: {key: value.shop}"#, [("a", 10), ("b", 3_000)])]
#[case::the_key("groupBy: {key: value.status}", [("new", 3_010), ("paid", 200)])]
fn an_edit_before_a_regroup_gives_the_sums_of_the_new_rule_and_none_in_between(
    #[case] steps: &str,
    #[case] sums: [(&str, i64); 2],
) -> Result<()> {
    let mut app = App::new(3, &["in"])?;
    app.kafka.create_topic(&app.topic("out"), 1, &[])?;
    app.send([order("o1", "a", "new", 10), order("o2", "a", "paid", 200), order("o3", "b", "new", 3_000)])?;
    app.apply(&sums_by_shop())?;
    app.await_totals(&[("a", 210), ("b", 3_000)])?;
    let before = app.read("out")?.len();

    app.apply(&behind_orders(&format!("{steps}, {SUM}")))?;
    app.await_totals(&sums)?;
    for record in app.read("out")?[before..].iter().filter(|record| record.value.is_some()) {
        assert!(sums.contains(&(&*record.key_text(), record.value_long()?)), "{record:?}");
    }

    app.send(["o1", "o2", "o3"].map(Record::tombstone))?;
    app.await_totals(&sums.map(|(key, _)| (key, 0)))
}
