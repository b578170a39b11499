//! Records that halt tasks, park them and fail queries.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    Record,
    cluster::{ENGINE, Operator, Sandbox, hub_address, image},
    eventually,
};

use super::{APP, MARK, NUMBER, POD, ensure_no_marker};

const POINTER: &str = "[see the sidecar's log]";

const HANDLERS: &str = "
import weir

@weir.handler
def fail(event):
    raise ValueError(f'refused {event.key} {event.value} {event.headers}')

@weir.handler
def retry(event):
    raise weir.Retry(f'later {event.key} {event.value} {event.headers}')

weir.serve(fail, retry)
";

/// Each pipeline reads a topic of its name, so it has a task of its own.
fn start(sandbox: &Sandbox, mut spec: Value) -> Result<Operator> {
    for pipeline in spec["pipelines"].as_array_mut().context("there are no pipelines")? {
        let input = topic(sandbox, pipeline["name"].as_str().unwrap_or_default());
        sandbox.kafka.create_topic(&input, 1, &[])?;
        pipeline["from"]["topic"] = input.into();
        pipeline["from"]["valueFormat"] = "json".into();
        if pipeline["attachable"].is_null() {
            pipeline["to"] = json!({"topic": topic(sandbox, "out")});
        }
    }
    for name in ["out", "dead"] {
        sandbox.kafka.create_topic(&topic(sandbox, name), 1, &[])?;
    }
    spec["applicationId"] = sandbox.name.clone().into();
    spec["storage"] = json!({"ephemeral": true});
    let operator = sandbox.operator(&["--app-status-interval=1s"])?;
    sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec}))?;
    sandbox.await_ready("streamapp", APP).map(|_| operator)
}

fn topic(sandbox: &Sandbox, name: &str) -> String {
    format!("{}-{name}", sandbox.name)
}

/// The marker is in its key, a field's name and value, and a header's name and value.
fn marked() -> Record {
    let value = format!(r#"{{"{MARK}-name": "{MARK}-value", "at": {NUMBER}}}"#);
    let headers = vec![(format!("{MARK}-header"), Some(MARK.into()))];
    Record { headers, ..Record::new(format!("{MARK}-key"), value) }
}

fn send(sandbox: &Sandbox, pipelines: &[&str]) -> Result<()> {
    pipelines.iter().try_for_each(|name| sandbox.kafka.produce(&topic(sandbox, name), [marked()]))
}

/// Waits until the app's status has a problem with this reason and these words.
fn await_problem(sandbox: &Sandbox, reason: &str, words: &str) -> Result<()> {
    sandbox.await_object("streamapp", APP, |app| {
        let fits =
            |problem: &Value| problem["reason"] == reason && problem["message"].to_string().contains(words);
        ensure!(app.items("/status/problems").any(fits), "no {reason} says {words:?} in {}", app["status"]);
        Ok(())
    })
}

fn await_log_line(sandbox: &Sandbox, parts: &[&str]) -> Result<()> {
    eventually(&format!("a log line with {parts:?}"), || {
        let log = sandbox.pod(POD)?.logs(ENGINE)?;
        ensure!(log.lines().any(|line| parts.iter().all(|part| line.contains(part))), "the log is {log}");
        Ok(())
    })
}

#[test]
fn what_a_function_raises_goes_only_to_the_log_and_the_dead_letter() -> Result<()> {
    let sandbox = Sandbox::new("leak-function")?;
    let calling = |name: &str, handler: &str| json!({"name": name, "steps": [{"function": {"name": "f", "handler": handler}}]});
    let mut lettered = calling("lettered", "fail");
    lettered["onError"] = json!({"action": "DeadLetter", "topic": topic(&sandbox, "dead")});
    let function = json!({"name": "f", "image": image("python"), "command": ["python3", "-c", HANDLERS]});
    let pipelines = [calling("in", "fail"), calling("parked", "retry"), lettered];
    let operator = start(&sandbox, json!({"functions": [function], "pipelines": pipelines}))?;

    send(&sandbox, &["in", "lettered"])?;
    sandbox.await_event(APP, "BadRecord")?;
    send(&sandbox, &["parked"])?;
    await_problem(&sandbox, "BadRecord", "function f")?;
    await_problem(&sandbox, "FunctionUnavailable", "function f")?;
    let letters = sandbox.kafka.await_records(&topic(&sandbox, "dead"), 1)?;

    let told = [
        &format!("function f: {POINTER}"),
        &format!("it asks for a retry: {POINTER}"),
        r#"outcome="unavailable""#,
    ];
    ensure_no_marker(&sandbox, &operator, &told)?;
    let cause = letters[0].headers.iter().find(|(name, _)| name == "weir.error.cause");
    let cause =
        String::from_utf8(cause.and_then(|(_, value)| value.clone()).context("the letter has no cause")?)?;
    for part in ["key", "name", "value", "header"].map(|part| format!("{MARK}-{part}")) {
        assert!(cause.contains(&part), "{cause}");
        await_log_line(&sandbox, &[&topic(&sandbox, "in"), "ValueError: refused", &part])?;
        await_log_line(&sandbox, &["Retry: later", &part])?;
    }
    Ok(())
}

/// A Schema Registry in which every subject is a record of one field, `at`. It refuses the query `refused`, with the marker.
fn serve_registry(mut socket: TcpStream) -> Result<()> {
    let lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let schema = json!({"type": "record", "name": "R", "fields": [{"name": "at", "type": "long"}]});
    let (status, body) = match head.first().is_some_and(|request| request.contains("query-refused")) {
        true => (401, json!({"error_code": 40101, "message": format!("wrong password {MARK}")}).to_string()),
        false => (200, json!({"id": 1, "schema": schema.to_string()}).to_string()),
    };
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
    Ok(socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?)
}

#[test]
fn a_record_that_halts_a_task_or_fails_a_query_is_quoted_only_in_the_log() -> Result<()> {
    let sandbox = Sandbox::new("leak-record")?;
    let listener = TcpListener::bind((hub_address()?.as_str(), 0))?;
    sandbox.apply_connection(
        &json!({"schemaRegistry": {"url": format!("http://{}", listener.local_addr()?)}}),
    )?;
    thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(serve_registry(socket))));
    let pipelines = json!([
        {"name": "in", "from": {"timestamp": "value.at"}},
        {"name": "index", "steps": [{"filter": "value[key] == 1"}]},
        {"name": "pattern", "steps": [{"filter": "key.matches('(' + key)"}]},
        {"name": "syntax", "steps": [{"filter": "value.at > 0"}]},
        {"name": "events", "attachable": true},
    ]);
    let operator = start(&sandbox, json!({"pipelines": pipelines}))?;
    sandbox.create_query(&sandbox.query(APP, "converting", "int(key) > 0"))?;
    for name in ["unfit", "refused"] {
        let mut query = sandbox.query(APP, name, "true");
        query["spec"]["to"]["valueFormat"] = "avro".into();
        sandbox.create_query(&query)?;
    }
    sandbox.await_queries(3)?;

    send(&sandbox, &["events"])?;
    for (name, words) in [("converting", "not a whole number"), ("unfit", "the schema has no field")] {
        sandbox.await_object("streamquery", name, |query| {
            ensure!(query.text("/status/failure").contains(words), "its status is {}", query["status"]);
            Ok(())
        })?;
    }
    sandbox.await_reason("streamquery", "refused", "Ready", "DependencyUnavailable")?;
    ensure_no_marker(&sandbox, &operator, &[&format!("has no field {POINTER}"), "answers 401"])?;

    send(&sandbox, &["in", "index", "pattern"])?;
    sandbox.kafka.produce(&topic(&sandbox, "syntax"), [Record { value: Some(MARK.into()), ..marked() }])?;
    for words in ["looks like seconds", "no such key", "invalid regular expression", "invalid JSON"] {
        await_problem(&sandbox, "BadRecord", words)?;
    }
    sandbox.await_event(APP, "BadRecord")?;
    ensure_no_marker(&sandbox, &operator, &[&format!("value.at is {POINTER}")])?;
    await_log_line(&sandbox, &[&format!("value.at is {NUMBER}")])?;
    await_log_line(&sandbox, &["the schema has no field", &format!("{MARK}-name")])?;
    await_log_line(&sandbox, &[&format!("wrong password {MARK}")])
}
