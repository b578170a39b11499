//! With no broker: the SDK's own tests, and `weir-sidecar test`.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use rstest::rstest;
use serde_json::json;
use weir_e2e::{
    binary, free_port,
    function::{python, serve, socket_in},
    process::{Process, output_of},
    repository,
};

use super::{assert_expected_output, example, handlers};

#[test]
fn the_python_sdk_and_its_example_pass_their_own_tests() -> Result<()> {
    let mut pytest = Process::spawn("pytest", Command::new(repository().join("scripts/python")).arg("test"))?;
    assert!(pytest.await_exit()?.success());
    Ok(())
}

#[test]
fn the_fraud_example_gives_its_expected_output_over_a_port_and_stops_on_sigterm() -> Result<()> {
    let address = format!("127.0.0.1:{}", free_port());
    let mut function = serve(python().arg(example("fraud-detection/fraud.py")), &address)?;
    assert_expected_output("fraud-detection", &format!("fraud={address}"))?;
    function.stop()
}

/// Writes an app whose step has these fields, and gives the command that tests it on three records.
fn test_command(dir: &Path, step: &str) -> Result<Command> {
    let manifest = format!(
        "kind: StreamApp\nmetadata: {{name: app}}\nspec:
          functions: [{{name: f, image: unused}}]
          pipelines:
            - name: p
              from: {{topic: in}}
              onError: {{action: DeadLetter, topic: dead}}
              steps: [function: {{name: f, {step}}}]
              to: {{topic: out}}"
    );
    fs::write(dir.join("app.yaml"), manifest)?;
    let lines = ["x", "raise", "x"].map(|value| format!("{{\"key\": \"k\", \"value\": \"{value}\"}}\n"));
    fs::write(dir.join("input"), lines.concat())?;
    let mut command = Command::new(binary("weir-sidecar")?);
    command.current_dir(dir).args(["test", "-f", "app.yaml", "input"]);
    Ok(command)
}

#[test]
fn an_exception_becomes_a_dead_letter_and_leaves_neither_state_nor_output() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let _function = serve(&mut handlers(dir.path()), &socket_in(dir.path()))?;
    let mut test = test_command(dir.path(), "handler: count, stores: [store: counts]")?;
    let output = output_of(test.arg("--function").arg(format!("f={}", socket_in(dir.path()))))?;
    let lines: Vec<serde_json::Value> = output.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let written: Vec<_> = lines.iter().map(|line| format!("{} {}", line["topic"], line["value"])).collect();
    assert_eq!(written, [r#""out" 1"#, r#""dead" "raise""#, r#""out" 2"#]);
    let cause = lines[1]["headers"]["weir.error.cause"].to_string();
    assert!(cause.contains("function f: ValueError: no such customer (handlers.py:"), "{cause}");
    Ok(())
}

#[test]
fn avro_reaches_a_function_as_json_and_a_sink_makes_it_avro_again() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let _function = serve(&mut handlers(dir.path()), &socket_in(dir.path()))?;
    let schema = |fields: &[&str]| {
        let field = |name| json!({"name": name, "type": "int", "default": 7});
        json!({"type": "record", "name": "R", "fields": fields.iter().map(field).collect::<Vec<_>>()})
    };
    let pipeline = json!({
        "name": "p",
        "from": {"topic": "in", "keyFormat": "avro", "valueFormat": "avro"},
        "steps": [{"function": {"name": "echo", "stores": [{"store": "s"}]}}],
        "to": {"topic": "out", "valueSchema": schema(&["a", "b", "c"]).to_string()},
    });
    let spec = json!({"functions": [{"name": "echo", "image": "unused"}], "pipelines": [pipeline]});
    let files = [
        ("app.yaml", json!({"kind": "StreamApp", "metadata": {"name": "app"}, "spec": spec})),
        ("key", schema(&["a"])),
        ("value", schema(&["b"])),
        ("input", json!({"key": {"a": 1}, "value": {"b": 2}})),
    ];
    files.iter().try_for_each(|(name, json)| fs::write(dir.path().join(name), json.to_string()))?;
    let mut test = Command::new(binary("weir-sidecar")?);
    test.current_dir(&dir).args(["test", "-f", "app.yaml", "input", "--function=echo=unix:socket"]);
    let output = output_of(test.args(["--schema=in-key=key", "--schema=in-value=value"]))?;
    assert!(output.contains(r#""key":{"a":1},"value":{"a":1,"b":2,"c":7}"#), "{output}");
    Ok(())
}

#[rstest]
#[case::no_address("handler: count", None, "--function f=")]
#[case::nobody_listens("handler: count", Some("unix:nowhere"), "does not answer at unix:nowhere")]
#[case::no_such_handler("handler: cuont", Some("unix:socket"), "no handler 'cuont', only count, remind")]
#[case::no_such_store("handler: count", Some("unix:socket"), "no store 'counts'; add it")]
fn a_function_that_cannot_work_ends_the_run_with_the_cause(
    #[case] step: &str,
    #[case] address: Option<&str>,
    #[case] cause: &str,
) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let _function = serve(&mut handlers(dir.path()), &socket_in(dir.path()))?;
    let mut test = test_command(dir.path(), step)?;
    test.args(["--function-wait", "0s"]).args(address.map(|address| format!("--function=f={address}")));
    let error = output_of(&mut test).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
    Ok(())
}
