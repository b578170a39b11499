//! Decides which repartitions go by a key's value.
//!
//! That brings equal keys to one task however they are spelled, but to another than Kafka Streams or a producer would.
//! So it holds for all of a meeting or for none of it, and only for one that has no state yet, and no input as it came.

use std::collections::BTreeMap;

use super::error::Result;
use super::graph::Graph;
use crate::{Channel, Meeting, Op, Plan, Read};

impl Graph<'_> {
    /// Until now, a channel's `by_value` has said whether its keys can differ in spelling.
    pub(super) fn settle_keys(&mut self) -> Result<()> {
        let (mut by_topic, mut by_store) = (BTreeMap::new(), BTreeMap::new());
        for meeting in Meeting::all(&Vec::from_iter(self.vertices.iter().map(|vertex| &vertex.node))) {
            let by_value = self.goes_by_value(&meeting)?;
            by_topic.extend(self.reads(&meeting).map(|(_, read)| (read.topic.clone(), by_value)));
            by_store.extend(meeting.stores.iter().map(|store| (store.to_string(), by_value)));
        }
        let previous = self.previous;
        for vertex in &mut self.vertices {
            if let Op::Repartition { channel, by: None, .. } | Op::Regroup { channel, .. } =
                &mut vertex.node.op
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

    fn reads<'g>(&'g self, meeting: &'g Meeting<'_>) -> impl Iterator<Item = (usize, &'g Read)> {
        let read = |at: &usize| {
            if let Op::Read(read) = &self.vertices[*at].node.op { Some((*at, read)) } else { None }
        };
        meeting.reads.iter().filter_map(read)
    }

    fn goes_by_value(&self, meeting: &Meeting<'_>) -> Result<bool> {
        let channel = |read: &Read| {
            self.vertices
                .iter()
                .filter_map(|vertex| vertex.node.op.channel())
                .find(|own| own.topic == read.topic)
        };
        let channels =
            self.reads(meeting).filter_map(|(_, read)| earlier_channel(self.previous, &read.topic));
        let stores = meeting.stores.iter().filter_map(|name| self.previous_store(name));
        let before: Vec<_> = channels.map(|own| own.by_value).chain(stores.map(|own| own.by_value)).collect();
        let input = self.reads(meeting).find(|(_, read)| channel(read).is_none());
        if !before.contains(&true) {
            let is_free = before.is_empty() && input.is_none() && !self.spec.internal_topics.adopt;
            return Ok(is_free
                && self.reads(meeting).all(|(_, read)| !read.trusts_keys)
                && self.reads(meeting).any(|(_, read)| channel(read).is_some_and(|own| own.by_value)));
        }
        // Text is placed alike either way.
        match (input, self.reads(meeting).find(|(_, read)| read.key.has_spellings())) {
            (Some((at, _)), Some(_)) => Err(self.vertices[at].path.invalid(
                "these keys meet a store that is partitioned by its keys' values; add keys: Repartition here",
            )),
            (_, Some((at, _))) if before.contains(&false) => Err(self.vertices[at].path.unsafe_edit(
                "this brings together keys that were partitioned by their values and by their bytes",
            )),
            _ => Ok(true),
        }
    }

    /// For a `dedupe` by something that can be spelled in several ways.
    pub(super) fn dedupes_by_value(&self, store: &str) -> bool {
        let mut nodes =
            self.previous.into_iter().flat_map(|plan| &plan.subtopologies).flat_map(|part| &part.nodes);
        self.previous_store(store).is_none()
            || nodes
                .any(|node| matches!(&node.op, Op::Dedupe { store: own, by_value: true, .. } if own == store))
    }
}

pub(super) fn earlier_channel<'a>(previous: Option<&'a Plan>, topic: &str) -> Option<&'a Channel> {
    previous?.channels().find(|channel| channel.topic == topic)
}
