//! Works out from the table's input what the sinks that derive from it must hold in the end, and
//! compares. It shares no code with the engine.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use weir_e2e::Record;

use crate::edition::Edition;

/// An input that is a multiple of this deletes its row.
const DELETES: u64 = 13;
/// One that is a multiple of this leaves a row that is no number.
const SPOILS: u64 = 17;

/// What compaction would leave of a topic.
pub type Rows = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableSink {
    /// The rows that pass the filter.
    Kept,
    /// Their totals, by group.
    Sums,
}

impl TableSink {
    pub const ALL: [Self; 2] = [Self::Kept, Self::Sums];

    pub fn topic(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// What `edition` gives for these inputs, whichever plans came before it.
    pub fn expected(self, edition: Edition, inputs: &[Record]) -> Result<Rows> {
        let (mut kept, mut sums) = (Rows::new(), BTreeMap::<u64, u64>::new());
        for (key, value) in compacted(inputs) {
            let number: u64 = value.parse()?;
            if [DELETES, SPOILS, edition.filter].iter().any(|factor| number.is_multiple_of(*factor)) {
                continue;
            }
            kept.insert(key, value);
            if let Some(share) = number.checked_div(number % edition.divisor) {
                *sums.entry(number % edition.groups).or_default() += share;
            }
        }
        Ok(match self {
            Self::Kept => kept,
            Self::Sums => sums.iter().map(|(group, sum)| (group.to_string(), sum.to_string())).collect(),
        })
    }

    /// It names the first difference.
    pub fn compare(self, expected: &Rows, outputs: &[Record]) -> Result<()> {
        let found = compacted(outputs);
        for key in expected.keys().chain(found.keys()) {
            match (expected.get(key), found.get(key)) {
                (Some(due), Some(value)) if due != value => bail!("wrong: {key:?} is {value:?}, not {due:?}"),
                (Some(due), None) => bail!("lost: {key:?} is missing, and should be {due:?}"),
                // A group that has lost all its rows.
                (None, Some(value)) if self == Self::Sums && value == "0" => {}
                (None, Some(value)) => bail!("not withdrawn: {key:?} is still {value:?}"),
                _ => {}
            }
        }
        Ok(())
    }
}

fn compacted(records: &[Record]) -> Rows {
    let mut rows = Rows::new();
    for record in records {
        match record.value {
            Some(_) => rows.insert(record.key_text().into_owned(), record.value_text().into_owned()),
            None => rows.remove(record.key_text().as_ref()),
        };
    }
    rows
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{TableSink::*, *};

    /// `a` is updated, `b` deleted, `c` spoiled, `d` filtered out, and `e` cannot be summed.
    const INPUTS: &str = "a=1,a=40,b=2,b=26,c=34,d=9,e=38,f=7,g=20";

    fn records(text: &str) -> Vec<Record> {
        let record = |one: &str| {
            one.split_once('=').map_or_else(|| Record::tombstone(one), |(key, value)| Record::new(key, value))
        };
        text.split(',').map(record).collect()
    }

    #[rstest]
    #[case::rows(Kept, "a=1,b=2,a=40,b,e=38,f=7,g=20", "")]
    #[case::totals(Sums, "7=20,7=21,9=20", "")]
    #[case::emptied_groups(Sums, "1=1,1=0,2=1,2,7=21,9=20", "")]
    #[case::a_wrong_total(Sums, "7=21,9=20,7=22", "wrong")]
    #[case::a_total_of_an_earlier_plan(Sums, "7=21,9=20,28=5", "not withdrawn")]
    #[case::a_lost_row(Kept, "a=40,e=38,f=7,g=20,f", "lost")]
    #[case::a_row_of_an_earlier_plan(Kept, "a=40,d=9,e=38,f=7,g=20", "not withdrawn")]
    fn the_last_value_of_each_key_is_judged(
        #[case] sink: TableSink,
        #[case] outputs: &str,
        #[case] word: &str,
    ) {
        let expected = sink.expected(Edition::FIRST, &records(INPUTS)).unwrap();
        let said = sink.compare(&expected, &records(outputs)).err().map(|error| error.to_string());
        assert_eq!(said.unwrap_or_default().split(':').next(), Some(word));
    }
}
