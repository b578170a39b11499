//! Checks the output of a count against its input: for each key, exactly 1, 2, 3 … n.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::{Kafka, Record};

pub type Counts = BTreeMap<String, i64>;

/// How often each key occurs. A count drops records with a null key or value, and so does this.
pub fn tally(inputs: &[Record]) -> Counts {
    let mut counts = Counts::new();
    for record in inputs.iter().filter(|record| record.key.is_some() && record.value.is_some()) {
        *counts.entry(record.key_text().into_owned()).or_default() += 1;
    }
    counts
}

/// What a changelog of longs restores to.
pub fn latest(changelog: &[Record]) -> Result<Counts> {
    let mut counts = Counts::new();
    for record in changelog {
        match record.value {
            Some(_) => counts.insert(record.key_text().into_owned(), record.value_long()?),
            None => counts.remove(&*record.key_text()),
        };
    }
    Ok(counts)
}

/// Checks that each output is one more than the last of its key, beginning from `start`, and
/// returns the counts reached.
pub fn consecutive(start: &Counts, outputs: &[Record]) -> Result<Counts> {
    let mut counts = start.clone();
    for record in outputs {
        let (key, count) = (record.key_text(), record.value_long()?);
        let before = counts.insert(key.to_string(), count).unwrap_or(0);
        ensure!(
            count == before + 1,
            "key {key:?} went from {before} to {count} at offset {} of partition {}",
            record.offset,
            record.partition.unwrap_or(-1),
        );
    }
    Ok(counts)
}

/// Names the first key that differs, where comparing the maps would print all of both.
pub fn same_counts(want: &Counts, got: &Counts) -> Result<()> {
    for key in want.keys().chain(got.keys()) {
        let (want, got) = (want.get(key), got.get(key));
        ensure!(want == got, "key {key:?} should have count {want:?} and has {got:?}");
    }
    Ok(())
}

/// Nothing lost, nothing twice, and the order of each key kept.
pub fn exact_counts(inputs: &[Record], outputs: &[Record]) -> Result<()> {
    same_counts(&tally(inputs), &consecutive(&Counts::new(), outputs)?)
}

/// Waits until the app has consumed its input, checks its output, and returns the counts.
pub fn await_exact_counts(kafka: &Kafka, application_id: &str, input: &str, output: &str) -> Result<Counts> {
    kafka.await_consumed(application_id, input)?;
    let inputs = kafka.read(input)?;
    exact_counts(&inputs, &kafka.read_settled(output)?)?;
    Ok(tally(&inputs))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn verdict(outputs: &[(&str, i64)]) -> Result<()> {
        let inputs =
            [Record::new("x", ""), Record::new("y", ""), Record::tombstone("y"), Record::new("x", "")];
        let outputs: Vec<_> = outputs.iter().map(|(key, count)| Record::long(*key, *count)).collect();
        exact_counts(&inputs, &outputs)
    }

    #[test]
    fn exact_counts_pass() {
        verdict(&[("y", 1), ("x", 1), ("x", 2)]).unwrap();
    }

    #[rstest]
    #[case::a_repeated_output(&[("x", 1), ("x", 1), ("x", 2), ("y", 1)], "from 1 to 1")]
    #[case::an_input_counted_twice(&[("x", 1), ("x", 2), ("x", 3), ("y", 1)], "Some(2) and has Some(3)")]
    #[case::a_lost_output(&[("x", 2), ("y", 1)], "from 0 to 2")]
    #[case::a_lost_input(&[("x", 1), ("y", 1)], "Some(2) and has Some(1)")]
    #[case::a_lost_key(&[("x", 1), ("x", 2)], "Some(1) and has None")]
    #[case::a_stray_key(&[("x", 1), ("x", 2), ("y", 1), ("z", 1)], "None and has Some(1)")]
    fn a_planted_fault_is_caught(#[case] outputs: &[(&str, i64)], #[case] message: &str) {
        let error = verdict(outputs).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
