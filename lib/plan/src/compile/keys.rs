//! Decides which repartitions go by a key's value.
//!
//! That brings equal keys to one task however they are spelled, but to another than Kafka Streams or a producer would.
//! So it holds for all of a copartition group or for none of it, and only for one that has no state yet, and no input as it came.

use std::collections::BTreeMap;

use crate::builder::graph::{Graph, earlier_channel};
use crate::builder::path::Result;
use crate::{CopartitionGroup, Op, Read, op};

impl Graph<'_> {
    /// Until now, a channel's `by_value` has said whether its keys can differ in spelling.
    pub(super) fn settle_keys(&mut self) -> Result<()> {
        let (mut by_topic, mut by_store) = (BTreeMap::new(), BTreeMap::new());
        for group in CopartitionGroup::all(&Vec::from_iter(self.vertices.iter().map(|vertex| &vertex.node))) {
            let by_value = self.goes_by_value(&group)?;
            by_topic.extend(self.reads(&group).map(|(_, read)| (read.topic.clone(), by_value)));
            by_store.extend(group.stores.iter().map(|store| (store.to_string(), by_value)));
        }
        let previous = self.previous;
        for vertex in &mut self.vertices {
            if let Op::Repartition(op::Repartition { channel, by: None, .. })
            | Op::Regroup(op::Regroup { channel, .. }) = &mut vertex.node.op
            {
                let before =
                    || earlier_channel(previous, &channel.topic).is_some_and(|before| before.by_value);
                channel.by_value = by_topic.get(&channel.topic).copied().unwrap_or_else(before);
            }
        }
        for store in self.stores.values_mut() {
            store.by_value = by_store.get(&store.name) == Some(&true);
        }
        Ok(())
    }

    fn reads<'g>(&'g self, group: &'g CopartitionGroup<'_>) -> impl Iterator<Item = (usize, &'g Read)> {
        let read = |at: &usize| {
            if let Op::Read(read) = &self.vertices[*at].node.op { Some((*at, read)) } else { None }
        };
        group.reads.iter().filter_map(read)
    }

    fn goes_by_value(&self, group: &CopartitionGroup<'_>) -> Result<bool> {
        let channel = |read: &Read| {
            self.vertices
                .iter()
                .filter_map(|vertex| vertex.node.op.channel())
                .find(|own| own.topic == read.topic)
        };
        let channels = self.reads(group).filter_map(|(_, read)| earlier_channel(self.previous, &read.topic));
        let stores = group.stores.iter().filter_map(|name| self.previous_store(name));
        let before: Vec<_> = channels.map(|own| own.by_value).chain(stores.map(|own| own.by_value)).collect();
        let input = self.reads(group).find(|(_, read)| channel(read).is_none());
        if !before.contains(&true) {
            let is_free = before.is_empty() && input.is_none() && !self.spec.internal_topics.adopt;
            return Ok(is_free
                && self.reads(group).all(|(_, read)| !read.trusts_keys)
                && self.reads(group).any(|(_, read)| channel(read).is_some_and(|own| own.by_value)));
        }
        // Text is placed alike either way.
        match (input, self.reads(group).find(|(_, read)| read.key.has_spellings())) {
            (Some((at, _)), Some(_)) => Err(self.vertices[at].path.invalid(
                "these keys meet a store that is partitioned by its keys' values; add keys: Repartition here",
            )),
            (_, Some((at, _))) if before.contains(&false) => Err(self.vertices[at].path.unsafe_edit(
                "this brings together keys that were partitioned by their values and by their bytes",
            )),
            _ => Ok(true),
        }
    }
}
