//! A Schema Registry that hangs or lags, as no real one does on demand.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Result;
use rstest::rstest;
use serde_json::json;
use weir_e2e::sidecar::Launch;
use weir_e2e::{Record, wait_until};

use super::{App, ready};

/// Starts a registry on loopback. It answers with schema 1, a long, if `has_it` says so, which may block.
fn launch(app: &App, has_it: impl Fn(&str) -> bool + Clone + Send + 'static) -> Result<Launch> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let has_it = has_it.clone();
            thread::spawn(move || serve(socket, has_it));
        }
    });
    let connections = app.dir.path().join("connections.json");
    let own = json!({"bootstrapServers": [app.kafka.bootstrap()], "schemaRegistry": {"url": url}});
    fs::write(&connections, json!({"own": own}).to_string())?;
    Ok(Launch::manifest(&app.manifest(), &app.volume()).flag("--connections", &connections))
}

fn serve(mut socket: TcpStream, has_it: impl Fn(&str) -> bool) -> Result<()> {
    let lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (status, body) = match head.first().is_some_and(|request| has_it(request)) {
        true if head[0].contains("/ids ") => (200, json!([{"context": ".", "id": 1}]).to_string()),
        true => (200, json!({"id": 1, "schema": "\"long\""}).to_string()),
        false => (404, json!({"error_code": 40403, "message": "Schema not found"}).to_string()),
    };
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
    Ok(socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?)
}

/// A number below 64.
fn avro(id: u32, number: u8) -> Record {
    Record::new("k", [&[0][..], &id.to_be_bytes(), &[2 * number]].concat())
}

#[rstest]
#[case::to_read("from: {topic: APP-avro, valueFormat: avro}, to: {topic: APP-out, valueFormat: json}", "7")]
#[case::to_write_at_a_commit(
    "from: {topic: APP-avro}, steps: [{count: {store: counts, emit: Latest}}], to: {topic: APP-out, valueFormat: avro}",
    "\0\0\0\0\x01\x02"
)]
fn a_registry_that_hangs_holds_up_only_the_task_that_needs_a_schema(
    #[case] pipeline: &str,
    #[case] want: &str,
) -> Result<()> {
    let spec = format!(
        "pipelines:
           - {{name: needy, onError: {{action: Skip}}, {pipeline}}}
           - {{name: plain, from: {{topic: APP-in}}, to: {{topic: APP-copy}}}}"
    );
    let app = App::new(&spec, 1, &["avro", "out", "in", "copy"])?;
    let (asked, mended) = (Arc::new(AtomicBool::new(false)), Arc::new(OnceLock::new()));
    let (was_asked, is_mended) = (asked.clone(), mended.clone());
    let launch = launch(&app, move |_| {
        was_asked.store(true, Ordering::SeqCst);
        *is_mended.wait()
    })?;
    // The call outlasts the test, and both tasks share one worker.
    let launch = (launch.env("WEIR_KAFKA_TIMEOUT", "2m").env("WEIR_TRANSACTION_TIMEOUT", "2m"))
        .env("WEIR_WORKERS", "1")
        .env("WEIR_SCHEMA_REPORT_DELAY", "1s");
    let mut sidecar = ready(&launch)?;

    app.send("avro", [avro(1, 7)])?;
    wait_until("the registry to be asked", || Ok(asked.load(Ordering::SeqCst)))?;
    app.send("in", [Record::new("k", "plain")])?;
    assert_eq!(app.soon_values("copy", 1)?, ["plain"]);
    let problem = sidecar.await_problem("DependencyUnavailable")?;
    assert!(problem.message.contains("Schema Registry"), "{}", problem.message);
    assert_eq!(sidecar.report()?.problems().count(), 1);

    mended.get_or_init(|| true);
    assert_eq!(app.soon_values("out", 1)?, [want]);
    sidecar.await_ready()?;
    app.await_consumed(&["avro"])?;
    assert_eq!(app.read("out")?.len(), 1);
    Ok(())
}

const SKIPPING: &str = "pipelines:
    - name: numbers
      from: {topic: APP-in, valueFormat: avro}
      onError: {action: Skip}
      to: {topic: APP-out, valueFormat: json}";

#[test]
fn a_replica_that_is_three_seconds_behind_makes_nothing_be_skipped() -> Result<()> {
    let app = App::new(SKIPPING, 1, &["in", "out"])?;
    let first_asked = Arc::new(OnceLock::new());
    let launch =
        launch(&app, move |_| first_asked.get_or_init(Instant::now).elapsed() > Duration::from_secs(3))?;
    app.send("in", (0..100).map(|number| avro(1, number % 50)))?;
    let sidecar = launch.start()?;
    app.await_consumed(&["in"])?;
    let numbers: Vec<_> = app.read("out")?.iter().map(|record| record.value_text().into_owned()).collect();
    assert_eq!(numbers, Vec::from_iter((0..100).map(|number| (number % 50).to_string())));
    assert_eq!(sidecar.report()?.problems().count(), 0);
    Ok(())
}

#[test]
fn a_guid_in_a_header_is_waited_for_as_an_id_is() -> Result<()> {
    let app = App::new(SKIPPING, 1, &["in", "out"])?;
    let was_asked = Arc::new(AtomicBool::new(false));
    let launch =
        launch(&app, move |request| match request.contains("/guids/07070707-0707-0707-0707-070707070707") {
            true => was_asked.swap(true, Ordering::SeqCst),
            false => request.contains("/ids/1?"),
        })?;
    let with_guid = |byte: u8| Record {
        headers: vec![("__value_schema_id".into(), Some([&[1][..], &[byte; 16]].concat()))],
        ..Record::new("k", [2 * byte])
    };
    app.send("in", [with_guid(7), with_guid(8), avro(1, 9)])?;
    let _sidecar = launch.env("WEIR_SCHEMA_LAG", "2s").start()?;
    assert_eq!(app.soon_values("out", 2)?, ["7", "9"]);
    Ok(())
}

#[test]
fn many_unknown_ids_do_not_each_cost_the_wait_for_a_replica() -> Result<()> {
    let app = App::new(SKIPPING, 1, &["in", "out"])?;
    let launch = launch(&app, |request| request.contains("/ids/1?") && request.contains("-in-value"))?;
    app.send("in", (100..200).map(|id| avro(id, 0)).chain([avro(1, 7)]))?;
    let _sidecar = launch.env("WEIR_SCHEMA_LAG", "1s").start()?;
    assert_eq!(app.soon_values("out", 1)?, ["7"]);
    Ok(())
}
