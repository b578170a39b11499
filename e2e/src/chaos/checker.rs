//! Works out from the input what each stream's sink in `app.yaml` must hold, and compares. It shares
//! no code with the engine.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use weir_e2e::Record;

const GROUPS: u64 = 37;
const WINDOW_MS: i64 = 10_000;

/// For each key, its values in order.
pub type Sequences = BTreeMap<String, Vec<String>>;

#[derive(Clone, Copy, Debug)]
pub enum Sink {
    Copies,
    Counts,
    /// Counted after a repartition.
    Groups,
    Windows,
    /// Counted in windows after a repartition, so that their clock has to wait for the slowest task.
    Regrouped,
    /// The join of the input with its copies.
    Pairs,
    /// Written as Avro, and read back.
    Decoded,
    /// Sent through a repartition that edits drain. It is compared after [`untag`].
    Tagged,
}

impl Sink {
    pub const ALL: [Self; 8] = [
        Self::Copies,
        Self::Counts,
        Self::Groups,
        Self::Windows,
        Self::Regrouped,
        Self::Pairs,
        Self::Decoded,
        Self::Tagged,
    ];

    pub fn topic(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Every input gives one output.
    pub fn expected(self, inputs: &[Record]) -> Result<Sequences> {
        let mut counts = BTreeMap::new();
        let mut count = |key: &str, window: i64| {
            *counts.entry((key.to_owned(), window)).and_modify(|count| *count += 1).or_insert(1u64)
        };
        let mut sequences = Sequences::new();
        for input in inputs {
            let (mut key, value) = (input.key_text().into_owned(), input.value_text());
            let start = input.timestamp.context("an input has no time")? / WINDOW_MS * WINDOW_MS;
            let output = match self {
                Self::Copies | Self::Decoded => value.into_owned(),
                Self::Counts => count(&key, 0).to_string(),
                Self::Groups => {
                    key = (value.parse::<u64>()? % GROUPS).to_string();
                    count(&key, 0).to_string()
                }
                Self::Windows => format!("{start} {}", count(&key, start)),
                Self::Regrouped => {
                    key = format!("{}@{start}", value.parse::<u64>()? % GROUPS);
                    count(&key, 0).to_string()
                }
                Self::Pairs => format!("{value} {value}"),
                Self::Tagged => {
                    key.push('+');
                    value.into_owned()
                }
            };
            sequences.entry(key).or_default().push(output);
        }
        Ok(sequences)
    }
}

/// Takes the tags off the outputs. Both of a record must be of one plan, and each key must end under `last`.
pub fn untag(outputs: &mut [Record], last: usize) -> Result<()> {
    let mut endings = BTreeMap::new();
    for output in outputs {
        let (key, text) = (output.key_text().into_owned(), output.value_text().into_owned());
        let [value, before, after] = text.split(' ').collect::<Vec<_>>()[..] else {
            bail!("key {key:?}: {text:?} does not have two tags");
        };
        ensure!(
            before == after,
            "key {key:?}: mixed: {value:?} began under plan {before}, and ended under {after}"
        );
        endings.insert(key, after.parse::<usize>()?);
        output.value = Some(value.into());
    }
    let stale = endings.iter().find(|(_, tag)| **tag != last);
    stale.map_or(Ok(()), |(key, tag)| bail!("key {key:?}: stale: it ends under plan {tag}, not {last}"))
}

/// Nothing lost, nothing twice, and the order of each key kept. It names the first difference.
pub fn compare(expected: &Sequences, outputs: &[Record]) -> Result<()> {
    let mut found: BTreeMap<String, Vec<&Record>> =
        expected.keys().map(|key| (key.clone(), Vec::new())).collect();
    for output in outputs {
        found.entry(output.key_text().into_owned()).or_default().push(output);
    }
    found.iter().try_for_each(|(key, found)| {
        let expected = expected.get(key).map_or(&[][..], Vec::as_slice);
        compare_key(expected, found).with_context(|| format!("key {key:?}"))
    })
}

fn compare_key(expected: &[String], found: &[&Record]) -> Result<()> {
    let agreed =
        expected.iter().zip(found).take_while(|(value, record)| record.value_text() == **value).count();
    let (due, rest) = (expected.get(agreed), &found[agreed..]);
    let Some(record) = rest.first() else {
        return due.map_or(Ok(()), |due| bail!("lost: the output ends before {due:?}"));
    };
    let value = record.value_text().into_owned();
    let place = format!("at offset {} of partition {}", record.offset, record.partition.unwrap_or(-1));
    match due {
        _ if expected[..agreed].contains(&value) => bail!("twice: {value:?} comes again {place}"),
        Some(due) if rest.iter().any(|later| later.value_text() == *due) => {
            bail!("out of order: {value:?} {place} comes before {due:?}")
        }
        Some(due) => bail!("lost: {due:?} is missing, and {value:?} stands {place}"),
        None => bail!("no input explains {value:?} {place}"),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn inputs() -> Vec<Record> {
        let inputs = [("x", "0", 1), ("y", "37", 2), ("x", "38", 9_999), ("x", "74", 10_000)];
        inputs.map(|(key, value, time)| Record::new(key, value).at(time)).into()
    }

    fn verdict(sink: Sink, outputs: &str) -> Result<()> {
        let outputs = outputs.split(',').filter_map(|output| output.split_once('='));
        let outputs: Vec<_> = outputs.map(|(key, value)| Record::new(key, value)).collect();
        compare(&sink.expected(&inputs())?, &outputs)
    }

    #[rstest]
    #[case(Sink::Copies, "y=37,x=0,x=38,x=74")]
    #[case(Sink::Counts, "x=1,x=2,y=1,x=3")]
    #[case(Sink::Groups, "0=1,0=2,1=1,0=3")]
    #[case(Sink::Windows, "x=0 1,y=0 1,x=0 2,x=10000 1")]
    #[case(Sink::Regrouped, "0@0=1,0@0=2,1@0=1,0@10000=1")]
    #[case(Sink::Pairs, "x=0 0,y=37 37,x=38 38,x=74 74")]
    #[case(Sink::Decoded, "x=0,y=37,x=38,x=74")]
    #[case(Sink::Tagged, "x+=0,y+=37,x+=38,x+=74")]
    fn right_outputs_pass(#[case] sink: Sink, #[case] outputs: &str) {
        verdict(sink, outputs).unwrap();
    }

    #[rstest]
    #[case::a_duplicate("x=1,x=2,x=2,x=3,y=1", r#"key "x": twice: "2""#)]
    #[case::a_duplicate_at_the_end("x=1,x=2,x=3,y=1,y=1", r#"key "y": twice: "1""#)]
    #[case::a_loss("x=1,x=3,y=1", r#"key "x": lost: "2""#)]
    #[case::a_loss_at_the_end("x=1,x=2,y=1", r#"key "x": lost: the output ends before "3""#)]
    #[case::a_lost_key("x=1,x=2,x=3", r#"key "y": lost"#)]
    #[case::a_swap("x=1,x=3,x=2,y=1", r#"key "x": out of order: "3""#)]
    #[case::an_input_counted_twice("x=1,x=2,x=3,x=4,y=1", r#"key "x": no input explains "4""#)]
    #[case::a_stray_key("x=1,x=2,x=3,y=1,z=1", r#"key "z": no input explains"#)]
    fn a_planted_fault_is_named(#[case] outputs: &str, #[case] message: &str) {
        let error = format!("{:#}", verdict(Sink::Counts, outputs).unwrap_err());
        assert!(error.starts_with(message), "{error}");
    }

    #[rstest]
    #[case::one_plan_each("38 2 2", Ok("38"))]
    #[case::parts_of_two("38 1 2", Err("mixed"))]
    #[case::an_edit_that_never_came("38 1 1", Err("stale"))]
    #[case::a_missed_step("38 2", Err("two tags"))]
    fn tags_are_judged_and_taken_off(#[case] second: &str, #[case] want: Result<&str, &str>) {
        let mut outputs = [Record::new("x+", "0 1 1"), Record::new("x+", second)];
        let verdict = untag(&mut outputs, 2);
        match want {
            Ok(value) => assert_eq!((verdict.ok(), outputs[1].value_text()), (Some(()), value.into())),
            Err(word) => assert!(verdict.unwrap_err().to_string().contains(word)),
        }
    }
}
