//! Keys from producers that do not agree.

use std::fs;

use anyhow::Result;
use weir_e2e::Record;

use super::App;

const JOIN: &str = "
    pipelines:
      - {name: rows, from: {topic: APP-rows}, steps: [table: {store: rows}]}
      - name: joined
        from: {topic: APP-in}
        steps: [join: {table: rows, value: right}]
        to: {topic: APP-out}";

/// The table is the older by far, so no record of the stream comes before its row.
fn fill(app: &App, [rows, stream]: [&str; 2]) -> Result<()> {
    let time = super::minutes_ago(5)?;
    for (topic, partitioner, time) in [("rows", rows, time), ("in", stream, time + super::MINUTE)] {
        let records = (0..300).map(|id| Record::new(format!("customer-{id}"), "v").at(time));
        app.kafka.writer_with(partitioner)?.write(&app.topic(topic), records)?;
    }
    Ok(())
}

#[test]
fn a_table_of_librdkafkas_halts_a_join_with_a_stream_of_javas_until_it_is_repartitioned() -> Result<()> {
    let app = App::new(JOIN, 6, &["rows", "in", "out"])?;
    fill(&app, ["consistent_random", "murmur2_random"])?;
    let mut sidecar = app.launch().start()?;
    let message = sidecar.await_problem("KeysDoNotMeet")?.message;
    assert!(
        message.contains("CRC32")
            && message.contains("`keys: Repartition` to the `from` of the pipeline rows,"),
        "{message}"
    );
    drop(sidecar);

    let before = app.read("out")?.len();
    let mended = fs::read_to_string(app.manifest())?.replace("-rows}", "-rows, keys: Repartition}");
    fs::write(
        app.manifest(),
        format!("{mended}      reset: {{sequence: 1, to: {{position: earliest}}, state: Clear}}\n"),
    )?;
    let _sidecar = app.start()?;
    assert_eq!(app.await_records("out", before + 300)?.len(), before + 300);
    Ok(())
}

#[test]
fn inputs_that_share_another_partitioner_than_javas_join() -> Result<()> {
    for partitioner in ["consistent_random", "fnv1a_random"] {
        let app = App::new(JOIN, 6, &["rows", "in", "out"])?;
        fill(&app, [partitioner; 2])?;
        let _sidecar = app.start()?;
        assert_eq!(app.await_records("out", 300)?.len(), 300);
    }
    Ok(())
}

#[test]
fn a_global_table_whose_files_have_keys_by_their_bytes_is_rebuilt_and_found_by_value() -> Result<()> {
    let spec = r#"
    pipelines:
      - {name: rows, from: {topic: APP-rows, keyFormat: string}, steps: [table: {store: rows, global: true}]}
      - name: joined
        from: {topic: APP-in}
        steps: [join: {table: rows, type: Left, lookup: '{"id": 7, "db": "a"}', value: string(right)}]
        to: {topic: APP-out}"#;
    let app = App::new(spec, 1, &["in", "out"])?;
    app.kafka.create_topic(&app.topic("rows"), 3, &[("cleanup.policy", "compact")])?;
    app.send("rows", [Record::new(r#"{"db": "a", "id": 7}"#, "the row")])?;
    app.send("in", [Record::new("k", "v")])?;
    let mut sidecar = app.start()?;
    assert_eq!(app.soon_values("out", 1)?, ["null"]);
    sidecar.stop()?;
    let (files, by_bytes) =
        (app.volume().join(&app.id).join("global/stores/rows"), app.dir.path().join("by-bytes"));
    fs::rename(&files, &by_bytes)?;

    let as_json = fs::read_to_string(app.manifest())?.replace("keyFormat: string", "keyFormat: json");
    fs::write(
        app.manifest(),
        format!("{as_json}      reset: {{sequence: 1, to: {{position: earliest}}, state: Clear}}\n"),
    )?;
    let mut sidecar = app.start()?;
    assert_eq!(app.soon_values("out", 2)?, ["null", "the row"]);
    sidecar.stop()?;

    // The reset has emptied the volume, so the files of the first run are put in place afterwards.
    fs::remove_dir_all(&files)?;
    fs::rename(&by_bytes, &files)?;
    app.send("in", [Record::new("k", "v")])?;
    let sidecar = app.start()?;
    assert_eq!(app.soon_values("out", 3)?, ["null", "the row", "the row"]);
    assert!(sidecar.log()?.contains("its files have the keys in another form"));
    Ok(())
}
