//! The names of the numbers about progress that are committed with a task's offsets.
//!
//! An offset has little room and a topic's name can be long, so they are hashes.

use weir_plan::{TimeFlow, TimeSource};

use crate::outputs::murmur2;

/// What a task says of a repartition that it writes.
#[derive(Clone, Debug)]
pub(crate) struct ProgressNames {
    /// No punctual record that it writes from now on is earlier.
    pub progress: String,
    /// The latest time that it has written.
    pub front: String,
    /// There while its inputs are idle and it has sent on all that they let it: how far its repartitions had come.
    /// Only a task that keeps records back has it.
    pub idle_at: Option<String>,
}

impl ProgressNames {
    pub fn new(topic: &str, time_flow: &TimeFlow) -> Self {
        let signature = time_flow.signature();
        let idle_at = (!time_flow.buffers.is_empty()).then(|| name('i', &signature));
        Self { progress: name('p', &signature), front: name('f', topic), idle_at }
    }
}

pub(crate) fn source_time(source: &TimeSource) -> String {
    name('r', &source.rule)
}

/// The time of a record that is still ahead of the wall clock.
pub(crate) fn ahead_time(source: &TimeSource) -> String {
    name('a', &source.rule)
}

fn name(letter: char, of: &str) -> String {
    format!("{letter}:{:08x}", murmur2(of.as_bytes()))
}
