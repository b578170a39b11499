use anyhow::Result;
use weir_e2e::Record;

use super::App;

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

#[test]
fn a_null_key_for_a_compacted_sink_is_the_error_of_that_record() -> Result<()> {
    let app = App::new(
        "pipelines:
           - {name: copy, from: {topic: APP-in}, onError: {action: DeadLetter, topic: APP-dead}, to: {topic: APP-out}}",
        1,
        &["in"],
    )?;
    for topic in ["out", "dead"] {
        app.kafka.create_topic(&app.topic(topic), 1, &[("cleanup.policy", "compact")])?;
    }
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
