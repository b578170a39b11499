mod values;

use std::collections::BTreeMap;

use rstest::rstest;

use super::*;
use crate::*;

fn plan_after(previous: Option<&Plan>, pipelines: &[&str]) -> Result<Plan> {
    let spec = format!("functions: [{{name: f, image: i}}]\npipelines: [{}]", pipelines.join(", "));
    compile(&serde_saphyr::from_str(&spec).unwrap(), "app", previous)
}

fn plan(pipelines: &[&str]) -> Plan {
    plan_after(None, pipelines).unwrap()
}

fn main(steps: &str) -> String {
    format!("{{name: main, from: {{topic: in, valueFormat: json}}, steps: [{steps}], to: {{topic: out}}}}")
}

const TABLE: &str = "{name: rows, from: {topic: rows}, steps: [{table: {store: t}}]}";
const GLOBAL: &str = "{name: all, from: {topic: all}, steps: [{table: {store: g, global: true}}]}";
const STREAM: &str = "{name: other, from: {topic: other}}";

/// For each source topic, the number of the sub-topology that reads it.
fn readers(plan: &Plan) -> Vec<(&str, u32)> {
    let mut readers = Vec::new();
    for subtopology in &plan.subtopologies {
        readers
            .extend(subtopology.sources.iter().map(|source| (source.topic.as_str(), subtopology.id.number)));
    }
    readers.sort();
    readers
}

#[rstest]
#[case("{filter: valeu.a}", "steps[0].filter", "valeu")]
#[case("{function: {name: g}}", "steps[0].function.name", "spec.functions has no")]
#[case("{function: {name: f, keyFormat: avro}}", "steps[0].function.keyFormat", "use json")]
#[case(
    "{function: {name: f, stores: [{store: s}], timers: {store: s}}}",
    "steps[0].function.timers.store",
    "another step"
)]
#[case("{filter: 1}", "steps[0].filter", "bool")]
#[case("{map: {value: window.start}}", "steps[0].map.value", "window")]
#[case("{map: {value: null}}", "steps[0].map", "in quotes")]
#[case("{flatMap: {items: key}}", "steps[0].flatMap.items", "list")]
#[case("{count: {store: 'a b'}}", "steps[0].count.store", "not a valid name")]
#[case("{count: {store: s}}, {count: {store: s}}", "steps[1].count.store", "another step")]
#[case("{count: {store: s, emit: Final}}", "steps[0].count.emit", "window")]
#[case("{count: {store: s, window: {}}}", "steps[0].count.window", "exactly one")]
#[case("{count: {store: s, window: {tumbling: {size: 0s}}}}", "steps[0].count.window.tumbling.size", "1ms")]
#[case(
    "{count: {store: s, window: {session: {gap: 99999d}}}}",
    "steps[0].count.window.session.gap",
    "100 years"
)]
#[case(
    "{count: {store: s, window: {hopping: {size: 1s, advance: 2s}}}}",
    "steps[0].count.window.hopping.advance",
    "between"
)]
#[case(
    "{count: {store: s, window: {hopping: {size: 1d, advance: 1ms}}}}",
    "steps[0].count.window.hopping.advance",
    "10000"
)]
#[case("{count: {store: s, ttl: 1s, window: {tumbling: {size: 1s}}}}", "steps[0].count.ttl", "expire")]
#[case(
    "{aggregate: {store: s, initial: 0, add: acc, window: {session: {gap: 1s}}}}",
    "steps[0].aggregate.merge",
    "combines"
)]
#[case(
    "{aggregate: {store: s, initial: 0, add: acc, valueSchema: '{'}}",
    "steps[0].aggregate.valueSchema",
    "Avro"
)]
#[case("{reduce: {store: s, add: acc, subtract: acc}}", "steps[0].reduce.subtract", "table")]
#[case(
    "{table: {store: a}}, {groupBy: {key: value}}, {reduce: {store: s, add: acc}}",
    "steps[2].reduce.subtract",
    "old value"
)]
#[case("{table: {store: a}}, {groupBy: {key: value}}", "to", "after groupBy")]
#[case("{table: {store: a}}, {map: {key: value}}, {count: {store: s}}", "steps[2].count", "every update")]
#[case("{table: {store: a, global: true}}", "to", "global")]
#[case("{filter: true}, {table: {store: a, sourceAsChangelog: true}}", "steps[1].table", "first step")]
#[case("{join: {table: none, value: left}}", "steps[0].join.table", "\"none\"")]
#[case("{join: {table: s, value: left}}, {count: {store: s}}", "steps[0].join.table", "own results")]
#[case("{join: {table: t, value: left, type: Outer}}", "steps[0].join.type", "Inner or Left")]
#[case("{join: {table: t, value: left, lookup: value.id}}", "steps[0].join.lookup", "groupBy")]
#[case(
    "{table: {store: a}}, {join: {table: t, value: left, lookup: value.id}}",
    "steps[1].join.lookup",
    "foreign-key"
)]
#[case("{table: {store: a}}, {join: {table: a, value: left}}", "steps[1].join.table", "left side")]
#[case(
    "{groupBy: {key: value, repartition: {keyFormat: long}}}, {join: {table: t, value: left}}",
    "steps[1].join",
    "never match"
)]
#[case("{join: {stream: other, store: j, value: left}}", "steps[0].join.within", "needs")]
#[case("{join: {stream: all, store: j, value: left, within: {}}}", "steps[0].join.stream", "global")]
fn a_wrong_step_is_refused_with_its_path(#[case] steps: &str, #[case] path: &str, #[case] cause: &str) {
    let error = plan_after(None, &[&main(steps), TABLE, GLOBAL, STREAM]).unwrap_err().to_string();
    assert!(error.starts_with(&format!("spec.pipelines[0].{path}: ")) && error.contains(cause), "{error}");
}

#[rstest]
#[case("{name: other, from: {topic: in}}", "name", "another pipeline")]
#[case("{name: p, from: {}}", "from", "exactly one")]
#[case("{name: p, from: {pipelines: [p]}}", "from.pipelines[0]", "own results")]
#[case("{name: p, from: {pipelines: [other, other]}}", "from.pipelines[1]", "twice")]
#[case("{name: p, from: {pipelines: [other], valueFormat: json}}", "from.valueFormat", "applies to a topic")]
#[case("{name: p, from: {topic: in}, onError: {action: DeadLetter}}", "onError", "needs a topic")]
#[case(
    "{name: p, from: {topic: in}, steps: [{count: {store: s}}], to: {topic: app-s-changelog}}",
    "to.topic",
    "internal"
)]
#[case(
    "{name: p, from: {topic: in}, onError: {action: Skip}, steps: [{table: {store: s, sourceAsChangelog: true}}]}",
    "steps[0].table.sourceAsChangelog",
    "onError"
)]
fn a_wrong_pipeline_is_refused_with_its_path(
    #[case] pipeline: &str,
    #[case] path: &str,
    #[case] cause: &str,
) {
    let error = plan_after(None, &[STREAM, pipeline]).unwrap_err().to_string();
    assert!(error.starts_with(&format!("spec.pipelines[1].{path}: ")) && error.contains(cause), "{error}");
}

#[test]
fn a_chain_too_long_for_the_stack_is_refused() {
    let steps = ["{filter: true}"; 50].join(", ");
    let link = |name, from| format!("{{name: {name}, from: {{pipelines: [{from}]}}, steps: [{steps}]}}");
    let error =
        plan_after(None, &[STREAM, &link("a", "other"), &link("b", "a"), &link("c", "b")]).unwrap_err();
    assert!(error.to_string().contains("at most 128 steps"), "{error}");
}

#[test]
fn more_stores_than_an_offset_can_describe_are_refused() {
    let count = |index| {
        format!(
            "{{name: p{index}, from: {{topic: in}}, steps: [{{count: {{store: s{index:0100}, ttl: 1s}}}}]}}"
        )
    };
    let pipelines: Vec<_> = (0..19).map(count).collect();
    let pipelines: Vec<_> = pipelines.iter().map(String::as_str).collect();
    plan(&pipelines[..18]);
    assert!(plan_after(None, &pipelines).unwrap_err().to_string().contains("more stores"));
}

#[rstest]
#[case("{}", r#"{"retention":{"time":"forever","size":"forever"}}"#)]
#[case("{retention: {time: 30d}}", r#"{"retention":{"time":"30d","size":"forever"}}"#)]
#[case("{config: {cleanup.policy: compact}}", r#"{"config":{"cleanup.policy":"compact"}}"#)]
fn dead_letters_are_kept_for_ever_unless_their_topic_says_otherwise(
    #[case] create: &str,
    #[case] made: &str,
) {
    let on_error = format!("{{action: DeadLetter, topic: dead, create: {create}}}");
    let plan = plan(&[&format!("{{name: p, from: {{topic: in}}, onError: {on_error}}}")]);
    let dead = plan.topics.iter().find(|planned| planned.topic.name == "dead").unwrap();
    assert_eq!(serde_json::to_string(&dead.create).unwrap(), made);
}

#[test]
fn internal_topics_have_the_names_and_policies_of_kafka_streams() {
    let join = "{join: {stream: other, store: j, type: Left, value: left, within: {after: 1s, grace: 2s}}}";
    let count = "{count: {store: c, emit: Final, window: {tumbling: {size: 1s}, grace: 0s}}}";
    let plan = plan(&[&main(&format!("{{map: {{key: value}}}}, {join}, {count}")), STREAM]);
    let internal =
        plan.topics.iter().filter(|topic| topic.create.is_none() && topic.role != TopicRole::External).map(
            |topic| {
                let retention = topic.config.get("retention.ms").map_or("", String::as_str);
                (topic.topic.name.as_str(), topic.config["cleanup.policy"].as_str(), retention)
            },
        );
    let expected = [
        ("app-c-changelog", "compact,delete", "-1"),
        ("app-c-final-store-changelog", "compact", ""),
        ("app-j-left-repartition", "delete", "-1"),
        ("app-j-left-shared-join-store-changelog", "compact", ""),
        ("app-j-outer-other-join-store-changelog", "delete", "-1"),
        ("app-j-this-join-store-changelog", "delete", "-1"),
    ];
    assert_eq!(internal.collect::<Vec<_>>(), expected);
}

#[test]
fn adding_removing_and_reordering_pipelines_renames_no_task() {
    let counts = main("{groupBy: {key: value.id}}, {count: {store: s}}");
    let first = plan(&[TABLE, &counts]);
    assert_eq!(readers(&first), [("app-s-repartition", 2), ("in", 1), ("rows", 0)]);
    assert_eq!(plan_after(Some(&first), &[&counts, TABLE]).unwrap(), first);

    let second = plan_after(Some(&first), &[&counts]).unwrap();
    let third = plan_after(Some(&second), &[STREAM, &counts]).unwrap();
    assert_eq!(readers(&third), [("app-s-repartition", 2), ("in", 1), ("other", 3)]);
    assert_eq!(plan_after(Some(&third), &[STREAM, &counts]).unwrap(), third);
}

#[test]
fn an_edit_that_merges_tasks_is_refused_and_one_that_unties_them_keeps_them() {
    let (apart, joined) = (main(""), main("{filter: true}, {join: {table: t, value: left}}"));
    let error = plan_after(Some(&plan(&[&apart, TABLE])), &[&joined, TABLE]).unwrap_err();
    assert_eq!(error.reason().as_str(), "UnsafeEdit");
    assert!(
        error.to_string().starts_with("spec.pipelines[0].steps[1].join: the topic in and the topic rows"),
        "{error}"
    );

    let untied = plan_after(Some(&plan(&[&joined, TABLE])), &[&apart, TABLE]).unwrap();
    assert_eq!(readers(&untied), [("in", 0), ("rows", 0)]);
    assert!(untied.copartitioned.is_empty());
}

#[rstest]
#[case("{count: {store: s}}", "{count: {store: s, window: {tumbling: {size: 1s}}}}", "window")]
#[case(
    "{count: {store: s, window: {tumbling: {size: 1s}}}}",
    "{count: {store: s, window: {tumbling: {size: 2s}}}}",
    "window"
)]
#[case("{count: {store: s}}", "{count: {store: s, ttl: 1s}}", "expiry")]
#[case("{count: {store: s}}", "{table: {store: s}}", "value format (long to json)")]
#[case("{count: {store: s}}", "{groupBy: {key: value.id}}, {count: {store: s}}", "key of")]
#[case(
    "{groupBy: {key: key}}, {count: {store: s}}",
    "{groupBy: {key: 1}}, {count: {store: s}}",
    "app-s-repartition"
)]
#[case(
    "{join: {stream: other, store: j, value: left, within: {}}}",
    "{join: {stream: other, store: j, value: left, within: {}, type: Left}}",
    "start empty"
)]
fn an_edit_that_the_state_does_not_fit_is_refused(
    #[case] before: &str,
    #[case] after: &str,
    #[case] cause: &str,
) {
    let error = plan_after(Some(&plan(&[&main(before), STREAM])), &[&main(after), STREAM]).unwrap_err();
    assert!(error.reason().as_str() == "UnsafeEdit" && error.to_string().contains(cause), "{error}");
}

#[test]
fn a_store_that_comes_back_must_fit_the_changelog_that_it_left() {
    let without = plan_after(Some(&plan(&[&main("{count: {store: s}}")])), &[&main("")]).unwrap();
    assert_eq!(
        plan_after(Some(&without), &[&main("{table: {store: s}}")]).unwrap_err().reason().as_str(),
        "UnsafeEdit"
    );
    assert_eq!(plan_after(Some(&without), &[&main("{count: {store: s}}")]).unwrap().retired_stores, []);
}

#[rstest]
#[case(
    "{aggregate: {store: s, initial: 0, add: acc + 1}}",
    "{aggregate: {store: s, initial: 0, add: acc + value.n}}"
)]
#[case(
    "{aggregate: {store: s, initial: 0, add: acc + value.n}}",
    "{aggregate: {store: s, initial: 0, add: acc + 1}}"
)]
#[case("{count: {store: s, ttl: 1s}}", "{filter: value.n > 1}, {count: {store: s, ttl: 2s, emit: Latest}}")]
fn editing_an_expression_keeps_the_store_as_it_is(#[case] before: &str, #[case] after: &str) {
    let before = plan(&[&main(before)]);
    let after = plan_after(Some(&before), &[&main(after)]).unwrap();
    assert_eq!(after.stores().next().unwrap().value, before.stores().next().unwrap().value);
}

fn counts(topics: &[(&str, u32)]) -> BTreeMap<String, u32> {
    topics.iter().map(|(topic, count)| (topic.to_string(), *count)).collect()
}

#[rstest]
#[case::that_of_its_writer("{groupBy: {key: value}}, {count: {store: s}}", &[], 4)]
#[case::that_which_is_asked("{groupBy: {key: value, repartition: {partitions: 7}}}, {count: {store: s}}", &[], 7)]
#[case::that_which_it_has("{groupBy: {key: value}}, {count: {store: s}}", &[("app-s-repartition", 2)], 2)]
#[case::that_of_the_table("{groupBy: {key: value.id, repartition: {name: s}}}, {join: {table: t, value: left}}, {count: {store: s}}", &[], 12)]
fn a_repartition_takes_its_count(
    #[case] steps: &str,
    #[case] existing: &[(&str, u32)],
    #[case] expected: u32,
) {
    let layout = plan(&[&main(steps), TABLE])
        .layout(&counts(&[&[("in", 4), ("rows", 12)], existing].concat()))
        .unwrap();
    assert_eq!(
        [&layout.internal_partitions["app-s-repartition"], &layout.internal_partitions["app-s-changelog"]],
        [&expected; 2]
    );
}

#[rstest]
#[case::in_a_join(&main("{join: {table: t, value: left}}"), false)]
#[case::in_a_merged_count(
    "{name: m, from: {pipelines: [rows, in]}, steps: [{toStream: {}}, {count: {store: s}}]}",
    false
)]
#[case::but_not_in_a_plain_merge("{name: m, from: {pipelines: [rows, in]}, to: {topic: out}}", true)]
#[case::nor_after_a_repartition(&main("{groupBy: {key: key}}, {join: {table: t, value: left}}"), true)]
fn inputs_that_meet_by_key_need_equal_counts(#[case] pipeline: &str, #[case] fits: bool) {
    let layout =
        plan(&[pipeline, TABLE, "{name: in, from: {topic: in}}"]).layout(&counts(&[("in", 4), ("rows", 12)]));
    let misfit = PlanError::NotCopartitioned {
        left: "in".into(),
        left_count: 4,
        right: "rows".into(),
        right_count: 12,
    };
    assert_eq!(layout.err(), (!fits).then_some(misfit));
}

#[test]
fn a_layout_names_a_missing_input() {
    assert_eq!(plan(&[TABLE]).layout(&counts(&[])), Err(PlanError::InputMissing("rows".into())));
}

#[rstest]
#[case::stateless("{map: {key: value.a}}, {function: {name: f}}", &[])]
#[case::same_key("{function: {name: f, stores: [{store: s}]}}, {count: {store: c}}", &[])]
#[case::state("{map: {key: value.a}}, {function: {name: f, stores: [{store: s}]}}", &["app-s-repartition"])]
#[case::timers("{map: {key: value.a}}, {function: {name: f, timers: {store: t}}}", &["app-t-repartition"])]
#[case::new_keys("{function: {name: f, keyFormat: long}}, {count: {store: c}}", &["app-c-repartition"])]
fn a_function_repartitions_only_when_state_follows_a_new_key(#[case] steps: &str, #[case] topics: &[&str]) {
    let plan = plan(&[&main(steps)]);
    assert_eq!(plan.channels().map(|channel| channel.topic.as_str()).collect::<Vec<_>>(), topics);
}

#[test]
fn a_store_that_is_added_to_a_function_renames_no_topic() {
    let with =
        |stores| main(&format!("{{map: {{key: value.a}}}}, {{function: {{name: f, stores: {stores}}}}}"));
    let before = plan(&[&with("[{store: b}]")]);
    let after = plan_after(Some(&before), &[&with("[{store: a}, {store: b}]")]).unwrap();
    assert_eq!(readers(&after), readers(&before));
}

#[rstest]
#[case("functions: [{name: weir, image: i}]", "spec.functions[0].name")]
#[case("functions: [{name: f, image: i}, {name: f, image: i}]", "spec.functions[1].name")]
#[case("functions: [{name: f, image: i}], pod: {containers: [{name: f}]}", "spec.functions[0].name")]
#[case("functions: [{name: f, image: i, timeout: 0s}]", "spec.functions[0].timeout")]
fn a_wrong_function_is_refused_by_its_path(#[case] fields: &str, #[case] path: &str) {
    let spec = serde_saphyr::from_str(&format!("{{{fields}, pipelines: [{STREAM}]}}")).unwrap();
    let error = compile(&spec, "app", None).unwrap_err().to_string();
    assert!(error.starts_with(path), "{error}");
}

#[test]
fn the_stores_of_a_join_and_of_final_results_take_the_names_that_are_given() {
    let steps = "{join: {stream: other, type: Left, within: {after: 1s, grace: 0s}, store: j, value: left, \
                 storeNames: {left: l, right: r, unmatched: u}}}, \
                 {count: {store: c, window: {tumbling: {size: 1m}, grace: 0s, finalStore: f}, emit: Final}}";
    let plan = plan(&[&main(steps), STREAM]);
    let changelogs: Vec<_> = plan.stores().map(|store| store.changelog.clone()).collect();
    assert_eq!(changelogs, ["c", "f", "l", "r", "u"].map(|name| format!("app-{name}-changelog")));
}

const FINAL: &str = "{count: {store: s, emit: Final, window: {tumbling: {size: 1m}GRACE}}}";
const LEFT: &str = "{join: {stream: other, type: Left, store: s, value: left, within: {after: 1m GRACE}}}";

fn graces(plan: &Plan) -> Vec<i64> {
    plan.stores().filter_map(|store| store.kind.grace()).collect()
}

#[rstest]
#[case(FINAL, "steps[0].count.window.grace")]
#[case(LEFT, "steps[0].join.within.grace")]
fn a_result_that_waits_needs_a_grace_unless_it_already_runs_with_none(
    #[case] step: &str,
    #[case] path: &str,
) {
    let with = |grace: &str| main(&step.replace("GRACE", grace));
    let error = plan_after(None, &[&with(""), STREAM]).unwrap_err().to_string();
    assert!(error.contains(path) && error.contains("`grace: 1m`"), "{error}");

    let mut running = plan(&[&with(", grace: 0s"), STREAM]);
    for _ in 0..2 {
        running = plan_after(Some(&running), &[&with(""), STREAM]).unwrap();
        assert!(graces(&running).iter().all(|grace| *grace == 0));
    }
    let raised = plan_after(Some(&running), &[&with(", grace: 1m"), STREAM]).unwrap();
    assert!(raised.features().contains("graceEdit") && !running.features().contains("graceEdit"));
    assert!(plan_after(Some(&raised), &[&with(""), STREAM]).is_err());
}

#[rstest]
#[case("{count: {store: s, window: {tumbling: {size: 1m}}}}", "", true)]
#[case("{count: {store: s, window: {session: {gap: 1m}}}}", "onLate: {action: DeadLetter},", true)]
#[case("{join: {stream: other, store: s, value: left, within: {after: 1m}}}", "", true)]
#[case("{count: {store: s, window: {tumbling: {size: 1m}}}}", "onLate: {action: Skip},", false)]
#[case(
    "{count: {store: s, window: {tumbling: {size: 1m}}}}",
    "onLate: {action: DeadLetter, topic: own},",
    false
)]
#[case("{count: {store: s, ttl: 1m}}", "", false)]
fn the_late_topic_is_made_only_if_a_record_can_reach_it(
    #[case] step: &str,
    #[case] policy: &str,
    #[case] is_made: bool,
) {
    let plan = plan(&[&main(step).replace("steps:", &format!("{policy} steps:")), STREAM]);
    let late = plan.topics.iter().find(|planned| planned.topic.name == "app-late");
    assert_eq!(late.map(|planned| &planned.role), is_made.then_some(&TopicRole::Created));
    assert!(graces(&plan).iter().all(|grace| *grace == 86_400_000));
}
