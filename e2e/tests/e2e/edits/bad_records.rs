//! A record that fails spoils no total, and no other branch.

use anyhow::Result;
use serde_json::Value;
use weir_e2e::Record;

use super::{App, order, sums_by_shop};

const ON_ERROR: &str = "onError: {action: DeadLetter, topic: APP-dead}";

#[test]
fn a_row_that_cannot_be_summed_is_one_dead_letter_and_is_never_subtracted() -> Result<()> {
    let mut app = App::new(1, &["in", "out", "dead"])?;
    app.send([
        order("o0", "a", "new", 100),
        order("o1", "a", "new", Value::Null),
        order("o1", "a", "new", 250),
        Record::tombstone("o1"),
    ])?;
    app.apply(&sums_by_shop().replace("name: orders,", &format!("name: orders, {ON_ERROR},")))?;
    app.await_results(&[100, 350, 100])?;
    assert_eq!(app.read("dead")?.len(), 1);
    Ok(())
}

#[test]
fn a_branch_fails_alone_under_an_inherited_policy() -> Result<()> {
    let mut app = App::new(1, &["in", "before", "failing", "after", "dead"])?;
    let branch = |name: &str, value: &str| {
        let to = format!("{{topic: APP-{name}, valueFormat: json}}");
        format!("{{name: {name}, from: {{pipelines: [all]}}, steps: [map: {{value: {value}}}], to: {to}}}")
    };
    let branches =
        [branch("before", "value"), branch("failing", "100 / value"), branch("after", "value")].join(", ");
    app.send(["5", "0", "20"].map(|value| Record::new("k", value)))?;
    app.apply(&format!(
        "pipelines: [{{name: all, from: {{topic: APP-in, valueFormat: json}}, {ON_ERROR}}}, {branches}]"
    ))?;
    app.await_consumed()?;

    for (topic, wanted) in [("before", "5 0 20"), ("after", "5 0 20"), ("failing", "20 5"), ("dead", "0")] {
        let records = app.read(topic)?;
        assert_eq!(Vec::from_iter(records.iter().map(Record::value_text)).join(" "), wanted, "in {topic}");
    }
    Ok(())
}
