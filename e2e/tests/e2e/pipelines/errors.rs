use anyhow::Result;
use weir_e2e::Record;

use super::{App, minutes_ago};

#[test]
fn undecodable_records_become_dead_letters_once_even_at_the_end_of_the_input() -> Result<()> {
    let app = App::new(
        "pipelines:
           - name: numbers
             from: {topic: APP-in, valueFormat: json}
             onError: {action: DeadLetter, topic: APP-dead}
             steps: [map: {value: value.number}]
             to: {topic: APP-out}",
        1,
        &["in", "out", "dead"],
    )?;
    let (bad, good): (Vec<i32>, Vec<i32>) = (1..=1000).partition(|number| *number == 500 || *number > 990);
    let record = |number: i32| {
        let close = if bad.contains(&number) { "" } else { "}" };
        Record::new(number.to_string(), format!("{{\"number\": {number}{close}"))
    };
    app.send("in", (1..=1000).map(record))?;

    let mut sidecar = app.start()?;
    app.await_consumed(&["in"])?;
    assert_eq!(app.kafka.committed_offsets(&app.id, &app.topic("in"))?, [Some(1000)]);
    sidecar.kill()?;

    // Once this record is through, whatever the restart repeats has been written too.
    app.send("in", [record(0)])?;
    let _sidecar = app.start()?;
    app.await_consumed(&["in"])?;

    let outputs: Vec<i32> =
        app.read("out")?.iter().map(|out| out.value_text().parse()).collect::<Result<_, _>>()?;
    assert_eq!(outputs, [&good[..], &[0]].concat());
    let dead = app.read("dead")?;
    assert_eq!(dead.len(), 11);
    for (letter, number) in dead.iter().zip(&bad) {
        assert_eq!(letter.value, record(*number).value);
        let headers: Vec<_> = letter
            .headers
            .iter()
            .flat_map(|(_, value)| value)
            .map(|value| String::from_utf8_lossy(value))
            .collect();
        assert!(headers.contains(&app.topic("in").into()), "{headers:?}");
        assert!(headers.contains(&(number - 1).to_string().into()), "{headers:?}");
        assert!(headers.iter().any(|value| value.contains("invalid JSON")), "{headers:?}");
    }
    Ok(())
}

/// An app whose sink and dead-letter topic both have this setting.
fn copy_to_topics_with(setting: (&str, &str)) -> Result<App> {
    let app = App::new(
        "pipelines:
           - {name: copy, from: {topic: APP-in}, onError: {action: DeadLetter, topic: APP-dead}, to: {topic: APP-out}}",
        1,
        &["in"],
    )?;
    for topic in ["out", "dead"] {
        app.kafka.create_topic(&app.topic(topic), 1, &[setting])?;
    }
    Ok(app)
}

#[test]
fn a_null_key_for_a_compacted_sink_is_the_error_of_that_record() -> Result<()> {
    let app = copy_to_topics_with(("cleanup.policy", "compact"))?;
    app.send("in", [Record { key: None, ..Record::new("", "keyless") }, Record::new("k", "keyed")])?;
    let _sidecar = app.start()?;
    app.await_consumed(&["in"])?;
    let lines = |topic| -> Result<Vec<_>> {
        Ok(app
            .read(topic)?
            .iter()
            .map(|record| format!("{}={}", record.key_text(), record.value_text()))
            .collect())
    };
    assert_eq!(lines("out")?, ["k=keyed"]);
    assert_eq!(lines("dead")?, [format!("{}:0:0=keyless", app.topic("in"))]);
    Ok(())
}

#[test]
fn a_timestamp_too_old_for_a_sink_is_the_error_of_that_record() -> Result<()> {
    let app = copy_to_topics_with(("message.timestamp.before.max.ms", "600000"))?;
    app.send("in", [Record::new("k", "old").at(minutes_ago(60)?), Record::new("k", "new")])?;
    let _sidecar = app.launch().start()?;
    assert_eq!(app.soon_values("out", 1)?, ["new"]);
    assert_eq!(app.soon_values("dead", 1)?, ["old"]);
    Ok(())
}

#[test]
fn the_halt_for_input_that_was_deleted_unread_names_the_lost_offsets() -> Result<()> {
    let app = App::new(
        "pipelines: [{name: copy, from: {topic: APP-in}, to: {topic: APP-out}}]",
        1,
        &["in", "out"],
    )?;
    let records = |count| (0..count).map(|_| Record::new("k", "v"));
    app.send("in", records(10))?;
    let mut sidecar = app.start()?;
    app.await_consumed(&["in"])?;
    sidecar.stop()?;
    app.send("in", records(30))?;
    app.kafka.delete_records(&app.topic("in"), 0, 25)?;

    let message = app.launch().start()?.await_problem("OffsetsLost")?.message;
    assert!(message.contains(&format!("{}-0 lost offsets 10 to 24", app.topic("in"))), "{message}");
    Ok(())
}
