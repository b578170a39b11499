//! No edit drops what is in a repartition or a buffer.

use rstest::rstest;

use super::Live;
use crate::tests::chain;

/// The records go on while the edit is made.
fn edit_under_load(app: &mut Live, next: &str, value: impl Fn(usize) -> String) {
    for index in 0..300 {
        app.append("in", &format!("k{index}"), &value(index));
        match index {
            150 => app.edit(next),
            _ if index % 25 == 0 => app.step(),
            _ => {}
        }
    }
    app.finish();
}

#[rstest]
fn a_pipeline_that_is_renamed_under_load_loses_no_record(
    #[values(
        "from: {topic: names}",
        "from: {topic: names}, steps: [{groupBy: {key: key}}, {table: {store: names}}]"
    )]
    table: &str,
    #[values(1, 2, 3)] seed: u64,
) {
    let steps = if table.contains("steps") { "" } else { ", steps: [{table: {store: names}}]" };
    let named = |name: &str| {
        format!(
            "
- {{name: names, {table}{steps}}}
- {{name: {name}, from: {{topic: in}}, steps: [{{map: {{key: value, value: key}}}}, {{join: {{table: names, value: left}}}}], to: {{topic: out}}}}"
        )
    };
    let mut app = Live::new(&named("first"), seed);
    (0..7).for_each(|id| app.append("names", &id.to_string(), "x"));
    edit_under_load(&mut app, &named("second"), |index| (index % 7).to_string());
    let mut records = app.records("out");
    records.sort();
    records.dedup();
    assert_eq!((records.len(), app.records("out").len()), (300, 300));
}

#[rstest]
fn a_task_that_reads_its_own_repartition_is_drained(#[values(1, 2, 3)] seed: u64) {
    let named = |name: &str| {
        format!(
            "
- {{name: last, from: {{topic: in}}, steps: [{{table: {{store: last}}}}]}}
- {{name: {name}, from: {{topic: in}}, steps: [{{groupBy: {{key: value}}}}, {{join: {{table: last, type: Left, value: left}}}}], to: {{topic: out}}}}"
        )
    };
    let mut app = Live::new(&named("first"), seed);
    edit_under_load(&mut app, &named("second"), |index| index.to_string());
    assert_eq!((app.table("out").len(), app.records("out").len()), (300, 300));
}

#[rstest]
fn a_record_passes_two_repartitions_under_one_plan(#[values(1, 2, 3)] seed: u64) {
    let tagged = |tag: &str| {
        let tag = format!("{{map: {{value: 'value + \"{tag}\"'}}}}");
        let hop = |name| format!("{{groupBy: {{key: 'key + \"x\"', repartition: {{name: {name}}}}}}}");
        chain(&format!("{tag}, {}, {tag}, {}, {tag}", hop("one"), hop("two")))
    };
    let mut app = Live::new(&tagged("a"), seed);
    edit_under_load(&mut app, &tagged("b"), |_| String::new());
    let records = app.records("out");
    let count = |end| records.iter().filter(|record| record.ends_with(end)).count();
    assert!(count("=aaa") > 0 && count("=bbb") > 0 && count("=aaa") + count("=bbb") == 300, "{records:?}");
}

#[rstest]
fn the_final_results_of_a_store_that_is_replaced_are_sent_first(#[values(1, 2, 3)] seed: u64) {
    let counted = |store: &str| {
        let window = "window: {tumbling: {size: 1s}, grace: 0s}";
        chain(&format!("{{groupBy: {{key: value}}}}, {{count: {{store: {store}, emit: Final, {window}}}}}"))
    };
    let mut app = Live::new(&counted("first"), seed);
    edit_under_load(&mut app, &counted("second"), |index| (index % 7).to_string());
    app.time = 10_000;
    (0..20).for_each(|index| app.append("in", &index.to_string(), "later"));
    let counts = app.finish().records("out");
    assert_eq!(
        counts.iter().map(|record| record.split_once('=').unwrap().1.parse::<u32>().unwrap()).sum::<u32>(),
        300
    );
}

#[rstest]
#[case::while_its_output_stays("store: renamed", "out", 1)]
#[case::not_once_its_output_is_gone("store: renamed", "other", 0)]
fn an_unmatched_record_of_a_join_that_is_replaced_is_sent(
    #[case] store: &str,
    #[case] sink: &str,
    #[case] sent: usize,
) {
    let joined = "
- {name: right, from: {topic: right}}
- {name: left, from: {topic: in}, steps: [{join: {stream: right, store: j, type: Left, value: left, within: {after: 1h, grace: 0s}}}], to: {topic: out}}";
    let mut app = Live::new(joined, 1);
    app.append("in", "k", "v");
    app.finish().edit(&joined.replace("store: j", store).replace("topic: out", &format!("topic: {sink}")));
    assert_eq!(app.finish().records("out").len(), sent);
}

#[rstest]
fn a_drain_gets_past_a_bad_record_by_the_new_plans_on_error(
    #[values("name: main", "name: renamed")] name: &str,
) {
    let summed = chain("{groupBy: {key: key}}, {aggregate: {store: s, initial: 0, add: acc + int(value)}}");
    let mut app = Live::on(&summed, 1, 1);
    ["1", "x", "2"].into_iter().for_each(|value| app.append("in", "k", value));
    assert!(app.editor.finish().is_err());
    let mended = summed.replace(
        "steps: [",
        "onError: {action: DeadLetter, topic: dead}, steps: [{filter: 'value != \"x\"'}, ",
    );
    app.edit(&mended.replace("name: main", name));
    app.editor.restart();
    assert_eq!(
        (app.finish().table("out"), app.records("dead")),
        (vec!["k=3".to_owned()], vec!["k=x".to_owned()])
    );
}

#[test]
fn an_edit_that_is_withdrawn_during_its_drain_lets_the_inputs_go_on() {
    let counted = |store: &str| chain(&format!("{{groupBy: {{key: value}}}}, {{count: {{store: {store}}}}}"));
    let mut app = Live::new(&counted("s"), 1);
    (0..50).for_each(|index| app.append("in", &index.to_string(), "k"));
    app.edit(&counted("t"));
    assert!(app.editor.progress().is_some());
    app.edit(&counted("s"));
    assert_eq!(app.finish().table("out"), ["k=50"]);
}
