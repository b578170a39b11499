use rstest::rstest;
use serde_json::json;
use weir_crds::{app::StreamAppStatus, manifest::read_stream_app};
use weir_plan::control::{Deployment, PinnedTopic, TaskCount};

use super::*;
use crate::cluster::Offsets;

mod records;

const COUNT: &str =
    "{name: p, from: {topic: in}, steps: [{count: {store: s}}], to: {topic: out, create: {}}}";
const WINDOWED: &str = "{name: p, from: {topic: in}, steps: [{count: {store: s, window: {sliding: {size: 1h}}}}], to: {topic: out, create: {}}}";
const COPY: &str = "{name: p, from: {topic: in}, to: {topic: out, create: {}}}";

fn app(spec: &str) -> StreamApp {
    read_stream_app(format!("{{kind: StreamApp, metadata: {{name: a}}, spec: {{{spec}}}}}").as_bytes())
        .unwrap()
}

fn kafka() -> ClusterState {
    let partitions = [("in".to_owned(), 2), ("wide".to_owned(), 6)].into();
    ClusterState { partitions, default_partitions: Some(8), ..Default::default() }
}

/// As things stand once the app runs, and has had reset 3. Each partition has the offsets 0 to 10, and is read up to 7.
fn running(spec: &str) -> ClusterState {
    let (mut live, mut cluster_state) = (app(spec), kafka());
    for part in prediction::parts(&live, &kafka()).unwrap() {
        cluster_state.partitions.extend(part.layout.internal_partitions);
        let id = "AAAAAAAAAAAAAAAAAAAAAQ".parse().unwrap();
        let offsets = Offsets { start: 0, end: 10, committed: Some(7), times: [(1_000, 4)].into() };
        let of_topic =
            |(topic, count): (&String, &u32)| (topic.clone(), vec![offsets.clone(); *count as usize]);
        let kafka_offsets = KafkaOffsets(cluster_state.partitions.iter().map(of_topic).collect());
        cluster_state.kafka_offsets.insert(part.plan.application_id.clone(), kafka_offsets);
        cluster_state.ids.extend(cluster_state.partitions.keys().map(|topic| (topic.clone(), id)));
        cluster_state.deployments.push(Deployment {
            features: Default::default(),
            revision: 1,
            plan: part.plan,
            commit_interval_ms: 100,
            tasks: part
                .layout
                .tasks
                .into_iter()
                .map(|(subtopology, count)| TaskCount { subtopology, count })
                .collect(),
            pins: cluster_state
                .partitions
                .iter()
                .map(|(topic, count)| (topic.clone(), PinnedTopic { id, partitions: *count }))
                .collect(),
            table_starts: Default::default(),
            past_inputs: Default::default(),
            history: Default::default(),
            state_epoch: 0,
            identity_epoch: 0,
        });
    }
    live.status = Some(StreamAppStatus { reset_sequence: Some(3), ..Default::default() });
    ClusterState { live: Some(live), ..cluster_state }
}

/// With single spaces.
fn diff(cluster_state: &ClusterState, spec: &str) -> Vec<String> {
    let foreseen = compare::changes(&app(spec), cluster_state);
    let (refusal, changes) = (foreseen.as_ref().err().cloned(), foreseen.unwrap_or_default());
    let diff = Diff {
        namespace: "n".into(),
        name: "a".into(),
        exists: cluster_state.live.is_some(),
        changes,
        refusal,
    };
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text(&diff).lines().filter(|line| !line.is_empty()).map(words).collect()
}

fn assert_has(lines: &[String], starts: &[&str]) {
    for start in starts {
        assert!(lines.iter().any(|line| line.starts_with(start)), "no {start:?} in {lines:#?}");
    }
}

#[test]
fn a_new_app_lists_all_that_it_makes() {
    let expected = [
        "+ pipeline p is added",
        "+ tasks 0_* 2 new",
        "+ input in is read from its earliest record, unless the group has offsets for it",
        "+ store s starts empty",
        "+ topic a-s-changelog is created with 2 partitions",
        "+ topic a-weir-control is created with 1 partition",
        "+ topic out is created with 8 partitions",
        "n/a is a new app.",
    ];
    assert_eq!(
        diff(&kafka(), &format!("reset: {{sequence: 1, state: Clear}}, pipelines: [{COUNT}]")),
        expected
    );
}

#[test]
fn a_clear_reset_also_deletes_the_changelog_that_a_deleted_app_left() {
    let mut cluster_state = kafka();
    cluster_state.partitions.extend([("a-weir-control".to_owned(), 1), ("a-s-changelog".to_owned(), 2)]);
    let lines = diff(&cluster_state, &format!("reset: {{sequence: 1, state: Clear}}, pipelines: [{COUNT}]"));
    assert_eq!(lines.last().unwrap(), "This deletes the records of a-s-changelog.");
}

#[test]
fn the_same_pipelines_change_nothing() {
    let cluster_state = running(&format!("pipelines: [{COUNT}]"));
    let lines = diff(&cluster_state, &format!("replicas: 3, pipelines: [{COUNT}]"));
    assert_eq!(lines, ["Nothing changes for the pipelines, topics or state of n/a."]);
}

#[rstest]
#[case::a_filter_keeps_the_state(
    format!("pipelines: [{}]", COUNT.replace("steps: [", "steps: [{filter: 'true'}, ")),
    &["~ pipeline p is edited", "~ tasks 0_* start again", "= store s keeps its state", "No topic is deleted."],
)]
#[case::a_new_window_is_refused(format!("pipelines: [{WINDOWED}]"), &["n/a would be refused: UnsafeEdit: spec.pipelines[0].steps[0]"])]
#[case::a_reset_that_has_run_does_not_help(
    format!("reset: {{sequence: 3, state: Clear}}, pipelines: [{WINDOWED}]"), &["n/a would be refused: UnsafeEdit"],
)]
#[case::a_clear_reset_deletes_the_changelog_and_not_the_sink(
    format!("reset: {{sequence: 4, state: Clear}}, pipelines: [{WINDOWED}]"),
    &["+ reset 4", "! store s is emptied", "! topic a-s-changelog is deleted at once", "This deletes the records of a-s-changelog."],
)]
#[case::an_old_reset_is_pointed_out(format!("reset: {{sequence: 2}}, pipelines: [{COUNT}]"), &["= reset 2 counts as done", "Nothing changes"])]
#[case::a_dropped_store_is_retained(
    format!("pipelines: [{COPY}]"), &["- store s is dropped", "- topic a-s-changelog stays in Kafka", "No topic is deleted."],
)]
#[case::a_dropped_store_goes_under_delete(
    format!("deletionPolicy: Delete, pipelines: [{COPY}]"),
    &["~ setting deletionPolicy Delete", "- topic a-s-changelog is deleted after", "This deletes the records of a-s-changelog."],
)]
#[case::a_sink_without_create_stays(
    format!("deletionPolicy: Delete, pipelines: [{}]", COUNT.replace(", create: {}", "")),
    &["~ topic out stays the app's", "No topic is deleted."],
)]
#[case::a_sinks_settings(
    format!("pipelines: [{}]", COUNT.replace("create: {}", "create: {retention: {time: 1d}}")),
    &["~ topic out retention.time: unset -> 1d"],
)]
#[case::a_wider_input_does_not_fit_the_changelog(
    format!("pipelines: [{}]", COUNT.replace("topic: in", "topic: wide")),
    &["n/a would be refused: PartitionsDiffer: a-s-changelog has 2 partitions, and the plan needs 6"],
)]
#[case::a_missing_input(format!("pipelines: [{}]", COUNT.replace("topic: in", "topic: typo")), &["n/a would be refused: InputMissing"])]
#[case::a_move_to_another_topology_starts_anew(
    format!("pipelines: [{}]", COUNT.replace("name: p", "name: p, topology: t")),
    &["- tasks 0_* 2 removed", "+ tasks t__0_* 2 new", "- store s", "+ store t__s starts empty", "+ topic a__t-weir-control"],
)]
fn an_edit_of_a_count_is_foreseen(#[case] spec: String, #[case] starts: &[&str]) {
    assert_has(&diff(&running(&format!("pipelines: [{COUNT}]")), &spec), starts);
}

#[test]
fn only_a_stateless_input_follows_new_partitions() {
    for (pipeline, first) in [(COUNT, "Nothing changes"), (COPY, "~ tasks 0_* 5 in place of 2")] {
        let spec = format!("pipelines: [{pipeline}]");
        let cluster_state = ClusterState { declared: [("in".to_owned(), Some(5))].into(), ..running(&spec) };
        assert!(diff(&cluster_state, &spec)[0].starts_with(first), "{:?}", diff(&cluster_state, &spec));
    }
}

#[test]
fn a_field_that_the_manifest_leaves_out_goes_only_if_a_manifest_set_it() {
    let (written, raw) = (app(&format!("pipelines: [{COPY}]")), json!({"pipelines": []}));
    let mut live = app(&format!("deletionPolicy: Delete, standbys: 1, pipelines: [{COUNT}]"));
    let last_applied = json!({"spec": {"standbys": 1}}).to_string();
    live.annotations_mut().insert("kubectl.kubernetes.io/last-applied-configuration".into(), last_applied);
    let expected = app(&format!("deletionPolicy: Delete, pipelines: [{COPY}]"));
    assert_eq!(as_applied(&live, &written, &raw).unwrap().spec, expected.spec);
}

#[test]
fn secrets_and_the_handling_of_keys_are_compared() {
    let spec = |names: [&str; 2], key: &str, pipeline: &str| {
        let secrets = names.map(|name| format!("{{name: {name}, secret: s, key: {key}}}")).join(", ");
        format!("secrets: [{secrets}], pipelines: [{pipeline}]")
    };
    let trusting = COUNT.replace("topic: in", "topic: in, keys: Trust");
    let lines = diff(&running(&spec(["a", "b"], "k", COUNT)), &spec(["b", "c"], "l", &trusting));
    let secrets = ["- secret a is removed", "~ secret b is read from elsewhere", "+ secret c is added"];
    assert_has(&lines, &secrets);
    assert_has(&lines, &["~ pipeline p is edited", "~ tasks 0_* start again", "= store s keeps its state"]);
}
