//! What a plan's tasks do beside their usual work while an edit or a reset is under way.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::view::View;
use super::{Plan, SubTopology};

/// For each topic, an offset for each partition.
pub type TopicOffsets = BTreeMap<String, Vec<i64>>;

/// The names of the numbers with which a task answers its orders, in its offsets' metadata.
pub mod answer {
    /// The number of the hold that it keeps, once it has nothing left to send.
    pub const HELD: &str = ":h";
    /// See [`scanned`].
    pub const SCANNED: &str = ":r";
    /// A hash of the key at which its scan goes on.
    pub const NEXT_KEY: &str = ":k";
    /// How many rows its scans have visited.
    pub const ROWS: &str = ":n";

    pub const ALL: [&str; 4] = [HELD, SCANNED, NEXT_KEY, ROWS];

    const SCAN_BITS: u32 = 16;

    /// Says how many scans of a recomputation are done.
    pub fn scanned(number: u64, scans: usize) -> i64 {
        (number << SCAN_BITS | scans as u64).cast_signed()
    }

    /// None if the answer is to another recomputation.
    pub fn scans_done(number: u64, answer: i64) -> Option<usize> {
        let answer = answer.cast_unsigned();
        (answer >> SCAN_BITS == number).then_some((answer % (1 << SCAN_BITS)) as usize)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Orders {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// No record waits for a repartition, since a hold could keep back what it waits for.
    pub never_waits: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recompute: Option<Recompute>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// One task reads all partitions of the only input, in order of time, until it has passed these offsets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge_until: Option<Vec<i64>>,
}

impl Orders {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hold {
    /// No two holds of an app have the same.
    pub number: u64,
    /// The inputs that are not read.
    pub topics: BTreeSet<String>,
    /// The stores whose waiting results are sent on now.
    pub flush: BTreeSet<String>,
}

/// Scans of stores that run one after the other, beside the records: first the fills, then the swaps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Recompute {
    pub number: u64,
    pub fills: Vec<Fill>,
    pub swaps: Vec<Swap>,
    /// Set once every fill of the app is done. A swap begins when its repartition has been read up to here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filled: Option<TopicOffsets>,
}

/// Gives a regroup, a sink or a table every row of the table before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fill {
    pub node: usize,
    /// The stores whose keys are visited.
    pub stores: BTreeSet<String>,
    pub before: Before,
}

/// What the target of a fill holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Before {
    Nothing,
    Rows(View),
    /// It may have a row for any key.
    Unknown,
}

/// A regrouped aggregate works out its new results beside the old ones, and then puts them in their place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Swap {
    pub store: String,
    pub repartition: String,
}

/// Records that are read a second time go only to the stores that were cleared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replay {
    /// The records below these offsets.
    pub until: TopicOffsets,
    /// The nodes that lead to those stores, and their own.
    pub leading: BTreeSet<usize>,
    /// Those of them that come before any such store, and pass the records to no other node.
    pub gates: BTreeSet<usize>,
}

/// What has to be empty before the next plan comes into force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Drain {
    pub repartitions: BTreeSet<String>,
    /// Stores of final results and of unmatched records.
    pub buffers: BTreeSet<String>,
}

impl Drain {
    pub fn is_empty(&self) -> bool {
        self.repartitions.is_empty() && self.buffers.is_empty()
    }
}

impl SubTopology {
    /// The topic and the partition of each input of a task. A topic may lack that partition.
    pub fn inputs(&self, task: u32) -> impl Iterator<Item = (&str, u32)> {
        let partitions =
            self.orders.merge_until.as_ref().map_or(task..task + 1, |until| 0..until.len() as u32);
        self.sources
            .iter()
            .flat_map(move |source| partitions.clone().map(|index| (source.topic.as_str(), index)))
    }
}

impl Plan {
    pub fn has_orders(&self) -> bool {
        !self.drain.is_empty() || self.subtopologies.iter().any(|part| !part.orders.is_empty())
    }

    /// The plan as it was compiled.
    pub fn without_orders(&self) -> Self {
        let mut plan = Self { drain: Drain::default(), replayed: BTreeSet::new(), ..self.clone() };
        plan.subtopologies.iter_mut().for_each(|part| part.orders = Orders::default());
        plan
    }
}
