use clap::Parser;
use rstest::rstest;
use serde_json::Value;

use super::*;
use crate::cli::{Cli, Command};

fn app(in_spec: Option<u64>, done: Option<u64>) -> StreamApp {
    let count = |name: &str, topology: Value| json!({"name": name, "topology": topology, "from": {"topic": "in"}, "steps": [{"count": {"store": "s"}}]});
    let spec = json!({"reset": in_spec.map(|sequence| json!({"sequence": sequence})), "pipelines": [count("a", Value::Null), count("b", "t".into())]});
    let status = json!({"observedGeneration": 1, "resetSequence": done});
    serde_json::from_value(
        json!({"metadata": {"namespace": "n", "name": "app"}, "spec": spec, "status": status}),
    )
    .unwrap()
}

fn ordered(app: &StreamApp, flags: &str) -> Result<Reset> {
    let Command::Reset(args) = Cli::try_parse_from(format!("weir reset app {flags}").split(' '))?.command
    else {
        bail!("no reset")
    };
    order(app, &args)
}

#[rstest]
#[case::the_first(None, None, 1)]
#[case::after_one_that_left_the_spec(None, Some(7), 8)]
#[case::after_one_that_is_not_done(Some(9), Some(7), 10)]
fn the_sequence_is_above_any_other(
    #[case] in_spec: Option<u64>,
    #[case] done: Option<u64>,
    #[case] next: u64,
) {
    assert_eq!(ordered(&app(in_spec, done), "--clear").unwrap().sequence, next);
}

#[rstest]
#[case("--to latest", json!({"position": "latest"}))]
#[case("--to 2026-01-31T01:00:00+01:00", json!({"time": "2026-01-31T00:00:00Z"}))]
#[case("--to-offset a.b:3:10", json!({"offsets": [{"topic": "a.b", "partition": 3, "offset": 10}]}))]
fn flags_become_the_target(#[case] flags: &str, #[case] to: Value) {
    assert_eq!(json!(ordered(&app(None, None), flags).unwrap().to), to);
}

#[rstest]
#[case("--to 2026-01-31", "with its zone")]
#[case("--to 1969-01-01T00:00:00Z", "before 1970")]
#[case("--to-offset in:0", "TOPIC:PARTITION:OFFSET, such as")]
#[case("--to-offset in:0:-1", "TOPIC:PARTITION:OFFSET, such as")]
#[case("--clear --topology typo", "it has [\"t\"]")]
#[case("--count-twice", "required arguments")]
#[case("--count-twice --to earliest --clear", "cannot be used with")]
#[case("--count-twice --to earliest --recompute s", "cannot be used with")]
#[case("--recompute s --rewrite", "cannot be used with")]
#[case("--recompute s --to-offset in:0:0", "cannot be used with")]
fn a_wrong_flag_is_refused_with_the_way_out(#[case] flags: &str, #[case] advice: &str) {
    let error = ordered(&app(None, None), flags).unwrap_err().to_string();
    assert!(error.contains(advice), "{error}");
}

#[rstest]
#[case("--clear", &["app-s-changelog", "app-t-s-changelog"])]
#[case("--clear --topology t", &["app-t-s-changelog"])]
#[case("--to earliest", &[])]
#[case("--recompute s", &["app-s-changelog"])]
#[case("--recompute s --topology t", &["app-t-s-changelog"])]
fn the_prompt_names_the_topics_that_go(#[case] flags: &str, #[case] topics: &[&str]) {
    let app = app(None, None);
    let text = consequences(&app, &ordered(&app, flags).unwrap()).unwrap();
    assert_eq!(text.lines().filter_map(|line| line.strip_prefix("    ")).collect::<Vec<_>>(), topics);
}

#[rstest]
#[case("--to latest", ResetState::Keep, &[])]
#[case("--to earliest --count-twice", ResetState::CountTwice, &[])]
#[case("--to-offset in:0:0 --count-twice", ResetState::CountTwice, &[])]
#[case("--recompute a --recompute b --to earliest", ResetState::Recompute, &["a", "b"])]
fn flags_become_the_state(#[case] flags: &str, #[case] state: ResetState, #[case] stores: &[&str]) {
    let reset = ordered(&app(None, None), flags).unwrap();
    assert_eq!((reset.state, json!(reset.stores)), (state, json!(stores)));
}

#[rstest]
#[case("--to earliest", "Going back in an input that feeds a store is refused")]
#[case("--to earliest --count-twice", "Records that are read again count twice")]
#[case("--recompute s", "computes s again, and keeps the other stores")]
#[case("--recompute s", "in is read again from its from.start")]
#[case("--recompute s --to 2026-01-31T00:00:00Z", "in is read again from 2026-01-31T00:00:00Z")]
fn the_prompt_says_what_becomes_of_the_state(#[case] flags: &str, #[case] words: &str) {
    let app = app(None, None);
    let text = consequences(&app, &ordered(&app, flags).unwrap()).unwrap();
    assert!(text.contains(words), "{text}");
    assert_eq!(text.contains("count twice"), flags.contains("--count-twice"), "{text}");
}

#[test]
fn a_total_of_a_table_is_computed_without_a_replay() {
    let mut app = app(None, None);
    let steps = json!([{"table": {"store": "t"}}, {"groupBy": {"key": "value"}}, {"count": {"store": "s"}}]);
    app.spec.pipelines[0].steps = serde_json::from_value(steps).unwrap();
    let text = consequences(&app, &ordered(&app, "--recompute s").unwrap()).unwrap();
    assert!(text.contains("s is computed from the rows of t") && !text.contains("deleted"), "{text}");
}

#[test]
fn a_store_that_is_not_there_is_refused_before_the_question() {
    let app = app(None, None);
    let error = consequences(&app, &ordered(&app, "--recompute typo").unwrap()).unwrap_err().to_string();
    assert!(error.contains("no step has a store named \"typo\""), "{error}");
}

#[test]
fn a_reset_that_is_done_tells_of_the_replay_that_is_not() {
    let edit = EditStatus { phase: weir_crds::app::EditPhase::Replaying, ..Default::default() };
    assert_eq!(outcome("a", 2, true, None), "Reset 2 of a is done.\n");
    assert_eq!(
        outcome("a", 2, true, Some(edit)),
        "Reset 2 of a is done. The app is still Replaying; see kubectl weir status a.\n"
    );
}
