//! The keys of one copartition group, in one task.

use std::borrow::Cow;

use weir_crds::pipeline::Format;
use weir_format::KeySpelling;

use super::group::{CopartitionGroup, Member};
use super::partitioner::Partitioner;
use super::placement::{MixedPartitioners, Placement};
use crate::fault::{Fault, Result};
use crate::state::State;

/// How many entries of each store tell how its keys were placed and spelled.
const SAMPLE: usize = 256;

const START_OVER: &str = "raise spec.reset.sequence with state: Clear";

pub(crate) struct KeyCheck {
    /// For each member. There are none if a key's bytes decide nothing about its task.
    placements: Vec<Placement>,
    /// For keys that can be spelled in several ways.
    spelling: Option<KeySpelling>,
    has_sampled: bool,
}

impl KeyCheck {
    pub fn new(group: &CopartitionGroup, partition: u32, partitions: &dyn Fn(&str) -> u32) -> Self {
        let is_avro = group.key.format() == Format::Avro;
        let is_spread = !group.by_value && group.members.iter().any(|member| partitions(&member.topic) > 1);
        let placement = |member: &Member| {
            Placement::new(partition, partitions(&member.topic), is_avro, member.is_internal)
        };
        let placements = group.members.iter().filter(|_| is_spread).map(placement).collect();
        let spelling = group.key.has_spellings().then(KeySpelling::default);
        Self { has_sampled: !is_spread && spelling.is_none(), placements, spelling }
    }

    /// The key as the group's stores have it. `member` is set at the first step that looks at a record's key.
    #[inline]
    pub fn meet<'k>(
        &mut self,
        state: &State,
        group: &CopartitionGroup,
        member: Option<usize>,
        key: &'k [u8],
    ) -> Result<Cow<'k, [u8]>> {
        if !self.has_sampled {
            self.sample(state, group)?;
        }
        member.map_or(Ok(()), |member| self.place(group, member, key))?;
        let Some(spelling) = &mut self.spelling else { return Ok(key.into()) };
        match spelling.respell(&group.key, key)? {
            // Its equals are in other tasks, or a restore would bring it back as it came.
            Cow::Owned(_) if !self.placements.is_empty() || group.is_restored_from_input => {
                Err(two_spellings(group))
            }
            key => Ok(key),
        }
    }

    #[cold]
    fn sample(&mut self, state: &State, group: &CopartitionGroup) -> Result {
        let mut all = Vec::new();
        for (store, member) in &group.stores {
            let keys = state.store(*store).some_record_keys(SAMPLE)?;
            keys.iter().try_for_each(|key| self.place(group, *member, key))?;
            all.extend(keys);
        }
        if !self.spelling.as_mut().map_or(Ok(true), |spelling| spelling.adopt(&group.key, &all))? {
            return Err(two_spellings(group));
        }
        self.has_sampled = true;
        Ok(())
    }

    #[inline]
    fn place(&mut self, group: &CopartitionGroup, member: usize, key: &[u8]) -> Result {
        let Some(own) = self.placements.get_mut(member) else { return Ok(()) };
        match own.see(key) {
            Ok(false) => Ok(()),
            Ok(true) => self.compare(group, member),
            Err(MixedPartitioners(one, other)) => {
                let (member, other) = (&group.members[member], by(other));
                let cause = format!(
                    "some keys of {} were partitioned by {}, and others {other}",
                    member.topic,
                    one.name()
                );
                Err(apart(&cause, [member].into_iter()))
            }
        }
    }

    fn compare(&self, group: &CopartitionGroup, member: usize) -> Result {
        let Some(other) =
            self.placements.iter().position(|other| other.disagrees_with(&self.placements[member]))
        else {
            return Ok(());
        };
        let [(one, its), (other, others)] =
            [member.min(other), member.max(other)].map(|at| (&group.members[at], self.placements[at].best()));
        let cause = format!(
            "the keys of {} were partitioned {}, and those of {} {}",
            one.topic,
            by(its),
            other.topic,
            by(others)
        );
        let odd =
            [(one, its), (other, others)].into_iter().filter(|(_, own)| *own != Some(Partitioner::Murmur2));
        Err(apart(&cause, odd.map(|(member, _)| member)))
    }
}

fn by(partitioner: Option<Partitioner>) -> String {
    partitioner.map_or("in another way".to_owned(), |known| format!("by {}", known.name()))
}

#[cold]
fn two_spellings(group: &CopartitionGroup) -> Box<Fault> {
    let topics = Vec::from_iter(group.members.iter().map(|member| member.topic.as_str())).join(" and ");
    let how = match group.key.format() {
        Format::Avro => "written with several schemas",
        _ => "spelled in several ways, in their spaces, order of fields, escapes or numbers",
    };
    apart(&format!("the keys of {topics} are {how}"), group.members.iter())
}

/// `odd` are the members that Weir would have to partition itself.
#[cold]
fn apart<'m>(cause: &str, odd: impl Iterator<Item = &'m Member>) -> Box<Fault> {
    let inputs = odd.filter(|member| !member.is_internal).flat_map(|member| &member.pipelines);
    let remedy = match Vec::from_iter(inputs.map(String::as_str)).as_slice() {
        [] => format!("remove internalTopics.adopt if it is set, and {START_OVER}"),
        [only] => format!("add `keys: Repartition` to the `from` of the pipeline {only}, and {START_OVER}"),
        many => format!(
            "add `keys: Repartition` to the `from` of the pipelines {}, and {START_OVER}",
            many.join(" and ")
        ),
    };
    Box::new(Fault::KeysApart(format!(
        "{cause}, so equal keys would not meet; {remedy}. If equal keys do have the same partition and bytes, \
         add `keys: Trust` instead"
    )))
}
