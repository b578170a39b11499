use rstest::rstest;
use serde_json::{Value, json};

use super::*;

fn compile(pipelines: &str, previous: Option<&Plan>) -> Result<Plan, PlanError> {
    let pipelines: Value = serde_saphyr::from_str(pipelines).unwrap();
    crate::compile(&serde_json::from_value(json!({"pipelines": pipelines})).unwrap(), "app", previous)
}

fn edit(before: &str, after: &str, recompute: &[&str]) -> Result<Edit, PlanError> {
    let old = compile(before, None).unwrap();
    let request = ResetRequest {
        stores: recompute.iter().map(ToString::to_string).collect(),
        ..ResetRequest::default()
    };
    Edit::between(&old, &compile(after, Some(&old))?, &History::default(), &request)
}

fn chain(steps: &str) -> String {
    format!("[{{name: main, from: {{topic: in}}, steps: [{steps}], to: {{topic: out}}}}]")
}

const REGROUP: &str = "{table: {store: t}}, {groupBy: {key: value}}, {count: {store: s}}";
const REKEY: &str = "{groupBy: {key: value}}, {count: {store: s}}";
const WINDOWS: &str = "{count: {store: w, window: {tumbling: {size: 1m}, grace: 0s}}}";

#[rstest]
#[case::a_new_name(REGROUP, "name: main", "name: other")]
#[case::a_policy(REGROUP, "steps", "onError: {action: Skip}, steps")]
#[case::a_step_behind_a_repartition(REKEY, "{store: s}}", "{store: s}}, {toStream: {}}, {filter: value > 1}")]
#[case::when_results_are_sent(REGROUP, "{store: s}", "{store: s, emit: Latest}")]
fn an_edit_that_changes_no_result_stops_nothing(#[case] steps: &str, #[case] from: &str, #[case] to: &str) {
    let edit = edit(&chain(steps), &chain(steps).replace(from, to), &[]).unwrap();
    assert!(!edit.has_orders() && !edit.needs_stop, "{edit:?}");
}

#[test]
fn a_tables_changes_are_drained_only_for_a_store_that_goes() {
    let drained = |after: &str| edit(&chain(REGROUP), after, &[]).unwrap().drain.repartitions.len();
    assert_eq!(drained(&chain(&REGROUP.replace("key: value", "key: key"))), 0);
    assert_eq!(drained(&chain("{table: {store: t}}").replace("out", "rows")), 1);
}

#[rstest]
#[case::a_total_over_windows(&format!("{WINDOWS}, {REKEY}"), "key: value", "key: string(value + 1)", "have closed")]
#[case::its_windows_turning_final(&format!("{WINDOWS}, {REKEY}"), "store: w", "store: w, emit: Final", "have closed")]
#[case::a_new_name_for_a_total(REGROUP, "store: s", "store: other", "nothing could withdraw")]
#[case::a_new_name_for_a_buffer(&WINDOWS.replace("store: w", "store: w, emit: Final"), "grace", "finalStore: b, grace", "keep that name")]
fn an_edit_that_would_leave_a_wrong_result_is_refused(
    #[case] steps: &str,
    #[case] from: &str,
    #[case] to: &str,
    #[case] cause: &str,
) {
    let steps =
        steps.replace("{groupBy: {key: value}}", "{groupBy: {key: value, repartition: {keyFormat: string}}}");
    let error = edit(&chain(&steps), &chain(&steps.replace(from, to)), &[]).unwrap_err();
    assert!(error.reason().as_str() == "UnsafeEdit" && error.to_string().contains(cause), "{error}");
}

#[rstest]
#[case::a_store_that_is_not_there(REKEY, "other", "no step has a store")]
#[case::one_that_feeds_a_kept_one(
    "{count: {store: a}}, {toStream: {}}, {count: {store: b}}",
    "a",
    "\"b\" would take"
)]
#[case::one_that_a_kept_one_feeds(
    "{count: {store: a}}, {toStream: {}}, {count: {store: b}}",
    "b",
    "the store \"a\""
)]
#[case::a_table_from_its_topic(
    "{table: {store: t, sourceAsChangelog: true}}",
    "t",
    "restored from its topic"
)]
fn a_store_is_computed_again_only_if_the_others_stay_right(
    #[case] steps: &str,
    #[case] store: &str,
    #[case] cause: &str,
) {
    let error = edit(&chain(steps), &chain(steps), &[store]).unwrap_err();
    assert!(error.reason().as_str() == "InvalidReset" && error.to_string().contains(cause), "{error}");
}

#[test]
fn an_input_that_restores_a_table_is_not_replayed() {
    let both = "
- {name: rows, from: {topic: in}, steps: [{table: {store: t, sourceAsChangelog: true}}]}
- {name: count, from: {topic: in}, steps: [{count: {store: s}}]}";
    assert!(edit(both, both, &["s"]).unwrap_err().to_string().contains("is restored from their input"));
}

#[test]
fn a_table_is_not_emptied_before_it_has_brought_its_sink_into_line() {
    let only = |condition| chain(&format!("{{table: {{store: t}}}}, {{filter: {condition}}}"));
    assert!(edit(&only(true), &only(false), &["t"]).unwrap_err().to_string().contains("the edit by itself"));
}

#[test]
fn the_repartition_of_a_store_that_is_replayed_is_not_drained() {
    let edit = edit(&chain(REKEY), &chain(&format!("{{filter: true}}, {REKEY}")), &["s"]).unwrap();
    assert_eq!((edit.drain.is_empty(), edit.cleared.repartitions.len()), (true, 1));
}

#[test]
fn a_total_over_windows_is_not_computed_again_for_its_siblings_sake() {
    let shared = format!(
        "
- {{name: groups, from: {{topic: in}}, steps: [{WINDOWS}, {{groupBy: {{key: key, repartition: {{name: r}}}}}}]}}
- {{name: a, from: {{pipelines: [groups]}}, steps: [{{count: {{store: a}}}}]}}
- {{name: b, from: {{pipelines: [groups]}}, steps: [{{count: {{store: b}}}}]}}"
    );
    assert!(edit(&shared, &shared, &["a"]).unwrap_err().to_string().contains("\"b\" holds results"));
    assert_eq!(edit(&shared, &shared, &["a", "b"]).unwrap().recomputed.len(), 2);
}

#[test]
fn a_shared_repartition_is_not_replayed_for_one_of_its_readers() {
    let shared = "
- {name: keyed, from: {topic: in}, steps: [{groupBy: {key: value, repartition: {name: r}}}], to: {topic: out}}
- {name: count, from: {pipelines: [keyed]}, steps: [{count: {store: s}}]}";
    assert!(edit(shared, shared, &["s"]).unwrap_err().to_string().contains("also feeds the pipeline keyed"));
}

#[rstest]
#[case::with_its_input("other", true)]
#[case::after_its_input_was_read_without_it("in", false)]
fn a_store_comes_back_only_if_it_has_missed_nothing(#[case] meanwhile: &str, #[case] may: bool) {
    let (mut history, counted) = (History::default(), chain("{count: {store: s}}"));
    let mut plan = compile(&counted, None).unwrap();
    for topic in ["other", meanwhile, "other"] {
        let next = compile(&format!("[{{name: copy, from: {{topic: {topic}}}}}]"), Some(&plan)).unwrap();
        history.note_edit(&plan, &next, &Drain::default());
        plan = next;
    }
    let edit =
        Edit::between(&plan, &compile(&counted, Some(&plan)).unwrap(), &history, &ResetRequest::default());
    assert_eq!(
        edit.map(|edit| edit.has_orders()).map_err(|error| error.reason()),
        if may { Ok(false) } else { Err(weir_crds::Reason::StateOutOfStep) }
    );
}

#[rstest]
#[case::its_own_source("[{name: a, from: {topic: in}, to: {topic: in}}]", "spec.pipelines[0].to")]
#[case::through_another_and_a_repartition(
    "[{name: a, from: {topic: in}, to: {topic: mid}}, {name: b, from: {topic: mid}, steps: [{groupBy: {key: value}}, {count: {store: s}}], to: {topic: in}}]",
    "spec.pipelines[1].to"
)]
#[case::with_its_dead_letters(
    "[{name: a, from: {topic: in}, onError: {action: DeadLetter, topic: in}}]",
    "spec.pipelines[0].onError"
)]
fn a_pipeline_that_feeds_itself_is_refused_unless_it_says_so(#[case] pipelines: &str, #[case] path: &str) {
    let error = compile(pipelines, None).unwrap_err().to_string();
    assert!(error.starts_with(path) && error.contains("feedsBack"), "{error}");
    let meant = pipelines.replace("to: {topic: in}", "to: {topic: in, feedsBack: true}");
    assert_eq!(compile(&meant, None).is_ok(), meant != pipelines);
}
