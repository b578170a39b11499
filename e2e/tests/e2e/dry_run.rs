//! `weir-sidecar test`, and the examples.

use std::fs::{self, File};
use std::process::Command;

use anyhow::Result;
use rstest::rstest;
use weir_e2e::{binary, repository};

struct Run {
    code: Option<i32>,
    out: String,
    err: String,
}

fn finish(command: &mut Command) -> Result<Run> {
    let run = command.output()?;
    Ok(Run {
        code: run.status.code(),
        out: String::from_utf8(run.stdout)?,
        err: String::from_utf8(run.stderr)?,
    })
}

const SECRET: &str = "{name: pepper, secret: keys, key: pepper}";

const BLOB: &str = r#"{"type": "record", "name": "Blob", "namespace": "files", "fields": [
    {"name": "data", "type": ["null", "bytes"]},
    {"name": "hash", "type": {"type": "fixed", "name": "Hash", "size": 2}},
    {"name": "fee", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}}]}"#;

/// Runs one pipeline that reads `in` and writes `out`. Its input comes on standard input.
fn run(from: &str, rest: &str, input: impl AsRef<[u8]>, flags: &[&str]) -> Result<Run> {
    let dir = tempfile::tempdir()?;
    let pipeline = format!("{{name: p, to: {{topic: out}}, from: {{topic: in, {from}}}, {rest}}}");
    fs::write(
        dir.path().join("app.yaml"),
        format!(
            "kind: StreamApp\nmetadata: {{name: app}}\nspec: {{secrets: [{SECRET}], pipelines: [{pipeline}]}}"
        ),
    )?;
    fs::write(dir.path().join("input"), input)?;
    fs::write(
        dir.path().join("schema"),
        r#"{"type": "record", "name": "R", "fields": [{"name": "a", "type": "int", "default": 7}]}"#,
    )?;
    fs::write(dir.path().join("blob"), BLOB)?;
    fs::write(dir.path().join("key"), "Jefe")?;
    let mut command = Command::new(binary("weir-sidecar")?);
    command.current_dir(&dir).args(["test", "-f", "app.yaml"]).args(flags);
    finish(command.stdin(File::open(dir.path().join("input"))?))
}

#[rstest]
#[case("word-count", 0)]
#[case("sessions", 0)]
#[case("order-payment", 0)]
#[case("revenue", 1)]
fn an_example_gives_its_expected_output(#[case] name: &str, #[case] notes: usize) -> Result<()> {
    let dir = repository().join("examples").join(name);
    let run = finish(Command::new(binary("weir-sidecar")?).current_dir(&dir).args([
        "test",
        "-f",
        "app.yaml",
        "input.jsonl",
    ]))?;
    assert_eq!((run.code, run.err.lines().count()), (Some(0), notes), "{}", run.err);
    assert_eq!(run.out, fs::read_to_string(dir.join("expected.jsonl"))?);
    Ok(())
}

const CHARGES: &str = "--schema charges-value=charge.avsc";

#[rstest]
#[case(
    "avro-union-branch",
    "app",
    "",
    "",
    "--schema transfers-value=transfer.avsc --schema retried-value=transfer.avsc"
)]
#[case("debezium-decimals", "app", "", "", CHARGES)]
#[case("debezium-decimals", "sum", "", "-sum", CHARGES)]
#[case("debezium-decimals", "aggregate", "", "-sum", CHARGES)]
#[case("debezium-decimals", "base64", "-base64", "-base64", "")]
#[case("json-decimals", "app", "", "", "")]
#[case("json-key-spelling", "app", "", "", "")]
#[case("duration-getters", "app", "", "", "")]
#[case("far-future-date", "app", "", "", "")]
#[case("unicode-case", "app", "", "", "")]
fn a_case_gives_its_expected_output(
    #[case] name: &str,
    #[case] app: &str,
    #[case] input: &str,
    #[case] expected: &str,
    #[case] flags: &str,
) -> Result<()> {
    let (dir, mut command) =
        (repository().join("e2e/cases").join(name), Command::new(binary("weir-sidecar")?));
    command.current_dir(&dir).args(["test", "-f", &format!("{app}.yaml"), &format!("input{input}.jsonl")]);
    let run = finish(command.args(flags.split_whitespace()))?;
    assert_eq!((run.code, run.err.as_str()), (Some(0), ""));
    assert_eq!(run.out, fs::read_to_string(dir.join(format!("expected{expected}.jsonl")))?);
    Ok(())
}

#[rstest]
#[case("string", r#""é\n""#)]
#[case("string", "null")]
#[case("long", "-9223372036854775808")]
#[case("int", "7")]
#[case("double", "2.0")]
#[case("bytes", r#""/wA=""#)]
#[case("json", r#"{"id":18446744073709551615,"text":"a \" b\\","price":1.10}"#)]
#[case("avro", r#"{"a":1}"#)]
fn a_record_that_no_step_changes_is_printed_as_it_was_read(
    #[case] format: &str,
    #[case] json: &str,
) -> Result<()> {
    let line = format!(
        r#"{{"topic":"in","key":{json},"value":{json},"timestamp":5,"headers":{{"z":"1","a":null}}}}"#
    );
    let run = run(&format!("keyFormat: {format}, valueFormat: {format}"), "", &line, &[])?;
    assert_eq!(run.out.trim_end(), line.replace(r#""in""#, r#""out""#), "{}", run.err);
    Ok(())
}

const LINES: &str = "{\"key\": \"é\", \"value\": \"\", \"timestamp\": \"1970-01-01T00:00:01Z\"}\n{\"key\": \"é\", \"value\": \"\"}\n";

#[rstest]
#[case::plain(LINES.into())]
#[case::crlf(LINES.replace('\n', "\r\n").into())]
#[case::cr(LINES.replace('\n', "\r").into())]
#[case::blank_lines(format!("\n{}", LINES.replace('\n', "\n \n")).into())]
#[case::no_final_newline(LINES.trim_end().into())]
#[case::bom(format!("\u{feff}{LINES}").into())]
#[case::utf16(format!("\u{feff}{LINES}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
fn input_reads_the_same_however_it_was_saved(#[case] saved: Vec<u8>) -> Result<()> {
    let expected = [1, 2]
        .map(|count| format!("{{\"topic\":\"out\",\"key\":\"é\",\"value\":{count},\"timestamp\":1000}}\n"));
    assert_eq!(run("", "steps: [count: {store: s}]", saved, &[])?.out, expected.concat());
    Ok(())
}

#[rstest]
#[case(br#"{"topic": "other"}"#, "no pipeline reads the topic \"other\"; the app reads in")]
#[case(br#"{"vaule": 1}"#, "unknown field `vaule`")]
#[case(br#"{"key": 1}"#, "put it in quotes")]
#[case(br#"{"timestamp": "noon"}"#, "RFC 3339")]
#[case(b"{", "on one line")]
#[case(b"[{}]", "one JSON object on each line")]
#[case(b"{\"key\": \"\xe9\"}", "not UTF-8")]
#[case(br#"{"value": {"b": 1}}"#, "there is no field `a`")]
#[case(br#"{"valueText": "{"}"#, "invalid JSON")]
fn a_bad_line_ends_the_run_with_its_number_and_cause(#[case] bad: &[u8], #[case] cause: &str) -> Result<()> {
    let good = &b"{\"value\": {\"a\": 1}}\n"[..];
    let run =
        run("valueFormat: json", "steps: [map: {value: value.a}]", [good, bad, b"\n", good].concat(), &[])?;
    assert_eq!((run.code, run.out.lines().count()), (Some(1), 1));
    assert!(run.err.contains("line 2") && run.err.contains(cause), "{}", run.err);
    Ok(())
}

#[test]
fn a_wrong_expression_is_refused_with_its_path() -> Result<()> {
    let run = run("", "steps: [filter: valeu > 1]", "", &[])?;
    assert_eq!(run.code, Some(1));
    assert!(run.err.contains("spec.pipelines[0].steps[0].filter: unknown variable `valeu`"), "{}", run.err);
    Ok(())
}

#[test]
fn dead_letters_are_printed_and_noted() -> Result<()> {
    let rest = "onError: {action: DeadLetter, topic: dead}, steps: [filter: value.a]";
    let run = run("valueFormat: json", rest, "{\"key\": \"k\", \"valueText\": \"{\"}\n{\"value\": {}}", &[])?;
    let lines: Vec<_> = run.out.lines().collect();
    assert!(lines[0].starts_with(r#"{"topic":"dead","key":"k","valueText":"{","#), "{}", run.out);
    assert!(lines[1].starts_with(r#"{"topic":"dead","key":null,"value":{},"#), "{}", run.out);
    assert!(run.err.contains("line 2") && run.err.contains("no field `a`"), "{}", run.err);
    Ok(())
}

#[test]
fn a_wait_closes_idle_windows() -> Result<()> {
    let steps = "steps: [count: {store: s, emit: Final, window: {grace: 0s, tumbling: {size: 10s}, closeAfterIdle: 30s}}]";
    let after = |wait: &str| {
        let input =
            format!("{{\"key\": \"k\", \"value\": \"\", \"timestamp\": 15000}}\n{{\"wait\": \"{wait}\"}}");
        run("", steps, input, &["--now", "1970-01-01T00:00:15Z"]).map(|run| run.out + &run.err)
    };
    assert_eq!(after("29s")?, "");
    assert_eq!(
        after("1m")?,
        "{\"topic\":\"out\",\"key\":\"k\",\"window\":{\"start\":10000},\"value\":1,\"timestamp\":15000}\n"
    );
    Ok(())
}

#[test]
fn a_given_avro_schema_is_applied() -> Result<()> {
    let run = run(
        "valueFormat: avro",
        "",
        "{\"value\": {}}\n{\"value\": {\"b\": 1}}",
        &["--schema", "in-value=schema"],
    )?;
    assert!(run.out.contains(r#""value":{"a":7}"#), "{}{}", run.out, run.err);
    assert!(run.err.contains("line 2") && run.err.contains("no field \"b\""), "{}", run.err);
    Ok(())
}

#[rstest]
#[case::by_topic("valueFormat: avro", "--schema in-value=blob")]
#[case::by_record("valueFormat: avro", "--schema R=schema --schema files.Blob=blob")]
#[case::by_topic_and_record("valueFormat: avro", "--schema in-files.Blob=blob --schema in-R=schema")]
#[case::by_the_readers_schema(&format!("valueSchema: '{}'", BLOB.replace('\n', "")), "")]
fn avro_input_has_bytes_as_base64_and_keeps_its_digits(
    #[case] from: &str,
    #[case] flags: &str,
) -> Result<()> {
    let line = r#"{"value": {"data": "aGk=", "hash": "/wA=", "fee": 12345678901234567.8}}"#;
    let run = run(from, "", line, &Vec::from_iter(flags.split_whitespace()))?;
    let value = r#""value":{"data":"aGk=","hash":"/wA=","fee":"12345678901234567.80"}"#;
    assert!(run.out.contains(value) && run.err.is_empty(), "{}{}", run.out, run.err);
    Ok(())
}

#[rstest]
#[case::a_misspelt_field("value.dtaa == null", "--schema in-value=blob", "dtaa")]
#[case::a_subject_of_another_record("'true'", "--schema Blob=blob", "files.Blob or TOPIC-files.Blob")]
#[case::a_missing_secret(r#"'size(hmac.sha256("pepper", key)) > 0'"#, "", "--secret pepper=FILE")]
#[case::a_misspelt_secret("'true'", "--secret peper=key", "no secret of that name")]
fn a_mistake_is_found_before_any_record(
    #[case] filter: &str,
    #[case] flags: &str,
    #[case] cause: &str,
) -> Result<()> {
    let flags = Vec::from_iter(flags.split_whitespace());
    let run = run("valueFormat: avro", &format!("steps: [filter: {filter}]"), "", &flags)?;
    assert!(run.code == Some(1) && run.err.contains(cause), "{}", run.err);
    Ok(())
}

#[test]
fn a_secret_is_read_from_its_file() -> Result<()> {
    let steps = r#"steps: [map: {value: 'base64.encode(hmac.sha256("pepper", value))'}]"#;
    let run = run("", steps, r#"{"value": "what do ya want for nothing?"}"#, &["--secret", "pepper=key"])?;
    // The second case of RFC 4231.
    assert!(run.out.contains("W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM="), "{}{}", run.out, run.err);
    Ok(())
}

#[test]
fn headers_keep_their_digits_their_order_and_their_repeats() -> Result<()> {
    let run = run("", "", r#"{"headers": {"h": 1.10, "g": null, "h": "two"}}"#, &[])?;
    assert!(run.out.contains(r#""headers":{"h":"1.10","g":null,"h":"two"}"#), "{}{}", run.out, run.err);
    Ok(())
}

#[test]
fn a_backlog_in_partitions_gives_the_same_counts_in_an_order_that_the_seed_decides() -> Result<()> {
    let steps =
        "steps: [groupBy: {key: value}, count: {store: s, window: {tumbling: {size: 1s}, grace: 0s}}]";
    let line = |nth: usize| {
        format!("{{\"key\": \"{nth}\", \"value\": \"{}\", \"timestamp\": {}}}\n", nth % 3, nth * 50)
    };
    let input: String = (0..600).map(line).collect();
    let output = |flags: &[&str]| run("", steps, &input, flags).map(|run| run.out + &run.err);
    let counts = |output: &str| {
        let mut counts: Vec<_> = output.lines().flat_map(|line| line.split(",\"timestamp").next()).collect();
        counts.sort_unstable();
        counts.join("\n")
    };
    let (plain, seeded) = (output(&[])?, output(&["--partitions", "4", "--seed", "1"])?);
    assert_eq!((seeded.lines().count(), counts(&seeded)), (600, counts(&plain)));
    assert_eq!(output(&["--partitions", "4", "--seed", "1"])?, seeded);
    assert_ne!(output(&["--partitions", "4", "--seed", "2"])?, seeded);
    Ok(())
}

#[test]
fn a_bad_record_of_a_backlog_is_named_by_its_line() -> Result<()> {
    let input = "{\"key\": \"a\", \"value\": {\"at\": 1714564800000}}\n{\"key\": \"b\", \"value\": {\"at\": 1714564800}}";
    let run = run("valueFormat: json, timestamp: value.at", "", input, &["--partitions", "3"])?;
    assert_eq!(run.code, Some(1));
    assert!(run.err.contains("line 2") && run.err.contains("from.timestampUnit: s"), "{}", run.err);
    Ok(())
}
