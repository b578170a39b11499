//! Wrong manifests, wrong records, and apps that are not the process's to run.

use std::fs;

use anyhow::Result;
use rstest::rstest;
use serde_json::{Value, json};
use weir_e2e::{Kafka, Record, check, report::State, sidecar::Launch};

use super::{
    app::App,
    stand_in::{StandIn, operator_as_owner},
};

/// What the sidecar says as it exits with an error of its own.
fn refusal(launch: &Launch) -> Result<String> {
    let mut sidecar = launch.start()?;
    let (status, log) = (sidecar.await_exit()?, sidecar.log()?);
    assert!(status.code().is_some_and(|code| code != 0) && !log.contains("panicked"), "{status}: {log}");
    Ok(log)
}

#[rstest]
#[case::an_unknown_step(json!({"cuont": {"store": "a"}}), "spec.pipelines[0].steps[0]", "cuont")]
#[case::a_missing_field(json!({"count": {}}), "spec.pipelines[0].steps[0].count", "store")]
#[case::an_unknown_variable(json!({"filter": "valeu == 'a'"}), "spec.pipelines[0].steps[0].filter", "valeu")]
#[case::a_store_name_that_is_a_path(json!({"count": {"store": "../a"}}), "spec.pipelines[0].steps[0].count.store", "../a")]
fn a_wrong_manifest_is_refused_with_the_field_and_the_cause(
    #[case] step: Value,
    #[case] path: &str,
    #[case] cause: &str,
) -> Result<()> {
    let app = App::new(Kafka::shared(), 1, step)?;
    let log = refusal(&app.launch()?)?;
    assert!(log.contains(path) && log.contains(cause), "{log}");
    assert_eq!(app.kafka.topics(&app.id)?, [&*app.input, &app.output]);
    Ok(())
}

#[rstest]
fn a_file_that_is_no_manifest_is_refused_by_name(
    #[values(b"".as_slice(), b"\xff\0[", b"kind: Pod")] bytes: &[u8],
) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let file = dir.path().join("app.yaml");
    fs::write(&file, bytes)?;
    let log = refusal(&Launch::standalone(&file, Kafka::shared().bootstrap(), dir.path()))?;
    assert!(log.contains("app.yaml"), "{log}");
    Ok(())
}

#[test]
fn an_app_that_an_operator_runs_is_refused_and_left_alone() -> Result<()> {
    let app = App::count(1)?;
    let operator = StandIn::take_over(&app)?;
    operator.write(&[operator_as_owner(&app)])?;
    let control = app.kafka.read_settled(&app.control_topic())?;

    let log = refusal(&app.launch()?)?;
    assert!(log.contains("operator"), "{log}");
    assert_eq!(app.kafka.read(&app.control_topic())?, control);
    // Had the refused process initialised the operator's id, this would be fenced.
    operator.write(&[operator_as_owner(&app)])
}

#[test]
fn a_record_that_cannot_be_decoded_stops_only_its_task_until_a_reset_steps_over_it() -> Result<()> {
    let mut app = App::count(2)?;
    app.spec["pipelines"][0]["from"]["valueFormat"] = "json".into();
    app.spec["pipelines"][0]["steps"].as_array_mut().unwrap().insert(0, json!({"filter": "value.ok"}));
    let good = |key: &str, partition| Record::new(key, r#"{"ok": true}"#).on_partition(partition);
    let bad = Record::new("x", "{not json").on_partition(1);
    app.kafka.produce(&app.input, [good("x", 1), good("x", 1), bad, good("x", 1)])?;
    let counts = |app: &App| check::consecutive(&app.seeded, &app.kafka.read_settled(&app.output)?);

    let mut sidecar = app.start()?;
    let problem = sidecar.await_task("0_1", State::Halted)?.problem.unwrap();
    assert_eq!(problem.reason, "BadRecord");
    for part in [&*app.input, "partition 1", "offset 2", "reset"] {
        assert!(problem.message.contains(part), "{}", problem.message);
    }
    app.kafka.produce(&app.input, [good("y", 0)])?;
    app.kafka.await_records(&app.output, 3)?;
    assert_eq!(counts(&app)?, [("x".into(), 2), ("y".into(), 1)].into());
    assert_eq!(app.kafka.committed_offsets(&app.id, &app.input)?[1], Some(2));
    sidecar.ensure_stuck()?;
    sidecar.stop()?;

    let to = json!({"offsets": [{"topic": app.input, "partition": 1, "offset": 3}]});
    app.reset(json!({"sequence": 1, "state": "Keep", "to": to}));
    app.catch_up()?;
    // The reset stays in the manifest, and must not run again.
    app.catch_up()?;
    assert_eq!(counts(&app)?, [("x".into(), 3), ("y".into(), 1)].into());
    Ok(())
}
