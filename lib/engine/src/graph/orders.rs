//! A sub-topology's orders, with names turned into indexes.

use super::view::View;
use crate::state::keys;
use crate::store::KeyBuf;

#[derive(Debug, Default)]
pub(crate) struct Orders {
    pub hold: Option<Hold>,
    /// Of the recomputation.
    pub number: u64,
    pub scans: Vec<Scan>,
    /// What the keys of its results begin with until their swap.
    pub staged: KeyBuf,
}

#[derive(Debug)]
pub(crate) struct Hold {
    pub number: u64,
    /// The nodes whose waiting results are sent on, in the order in which they feed each other.
    pub flush: Vec<usize>,
    /// No input is read.
    pub is_total: bool,
}

#[derive(Debug)]
pub(crate) struct Scan {
    /// The node that it serves.
    pub node: usize,
    /// Where its keys lie: each is a store, and a prefix that is no part of the key. The first has the keys' format.
    pub ranges: Vec<(usize, KeyBuf)>,
    /// Its table has updates that are held until the commit, and so is ahead of the steps behind it.
    pub follows_latest: bool,
    pub work: Work,
}

#[derive(Debug)]
pub(crate) enum Work {
    Fill(Box<Fill>),
    /// It begins once the input has been read up to the offset of the task's partition.
    Swap {
        input: usize,
        from: Option<Vec<i64>>,
    },
}

#[derive(Debug)]
pub(crate) struct Fill {
    /// The node of the view's first store.
    pub origin: usize,
    pub view: View,
    /// The node of each of the view's steps.
    pub nodes: Vec<usize>,
    pub before: Before,
}

#[derive(Debug)]
pub(crate) enum Before {
    Nothing,
    Rows(View),
    Unknown,
}

impl Scan {
    /// Where each of its stores would have the key.
    pub fn entries(&self, key: &[u8]) -> impl Iterator<Item = (usize, KeyBuf)> {
        self.ranges.iter().map(move |(store, prefix)| (*store, keys::concat(&[prefix, key])))
    }
}
