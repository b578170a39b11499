//! The places where keys meet, and which steps must look at them.

use weir_format::{Codec, Part};
use weir_plan::Op;

use super::build::{Builder, Result};
use super::graph::Graph;

#[derive(Debug)]
pub(crate) struct Meeting {
    pub members: Vec<Member>,
    /// For each input of the graph, its position among the members.
    pub member_of: Vec<Option<usize>>,
    /// Those that hold records' keys, each with a member that fills it.
    pub stores: Vec<(usize, usize)>,
    pub key: Codec,
    /// Equal keys reach one task, whatever their bytes.
    pub by_value: bool,
    pub is_restored_from_input: bool,
}

/// A topic whose records take part.
#[derive(Debug)]
pub(crate) struct Member {
    pub topic: String,
    pub is_internal: bool,
    pub pipelines: Vec<String>,
}

/// Of a node that may be the first to give a record's key to a store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keyed {
    pub meeting: usize,
    /// No look-up comes before it, which would have seen where the key was placed.
    pub is_first: bool,
}

impl Builder<'_> {
    pub(super) fn add_meetings(&self, graph: &mut Graph) -> Result<()> {
        let nodes = Vec::from_iter(&self.subtopology.nodes);
        for planned in weir_plan::Meeting::all(&nodes) {
            let read =
                |at: &usize| if let Op::Read(read) = &nodes[*at].op { Some((*at, read)) } else { None };
            let reads: Vec<_> = planned.reads.iter().filter_map(read).collect();
            let Some((_, first)) = reads.first().filter(|_| reads.iter().all(|(_, read)| !read.trusts_keys))
            else {
                continue;
            };
            let mut members: Vec<Member> = Vec::new();
            // For each node: a member whose records reach it, whether no store has had their keys, and whether nothing has.
            let mut arrivals = vec![(None, false, false); nodes.len()];
            for (at, read) in &reads {
                let member =
                    members.iter().position(|member| member.topic == read.topic).unwrap_or_else(|| {
                        let (topic, is_internal) = (read.topic.clone(), self.plan.is_internal(&read.topic));
                        members.push(Member { topic, is_internal, pipelines: Vec::new() });
                        members.len() - 1
                    });
                members[member].pipelines.push(nodes[*at].pipeline.clone());
                arrivals[*at] = (Some(member), true, true);
            }
            let stores = planned.stores.iter().map(|name| Ok(&self.subtopology.stores[self.store(name)?]));
            let stores = stores.collect::<Result<Vec<_>>>()?;
            let is_one_task = self.subtopology.orders.merge_until.is_some();
            // Text that goes by value is still placed by its bytes, and an input can meet it.
            let by_value =
                is_one_task || (first.key.has_spellings() && stores.iter().any(|store| store.by_value));
            let is_settled = by_value || members.iter().all(|member| member.is_internal);
            if is_settled && !first.key.has_spellings() {
                continue;
            }

            let mut filled = Vec::new();
            for (at, node) in nodes.iter().enumerate() {
                let ((member, is_unstored, is_first), is_step) = (arrivals[at], planned.steps.contains(&at));
                graph.nodes[at].keyed = (is_step && is_unstored)
                    .then_some(Keyed { meeting: graph.meetings.len(), is_first })
                    .or(graph.nodes[at].keyed);
                for (name, member) in
                    holds_keys(&node.op).into_iter().filter_map(|name| Some((name, member?)))
                {
                    filled.push((self.store(name)?, member));
                }
                let stores_key = is_step && !matches!(node.op, Op::Lookup { .. });
                for next in &node.next {
                    let (own, unstored, first) = arrivals[*next];
                    arrivals[*next] = (
                        own.or(member),
                        unstored || (is_unstored && !stores_key),
                        first || (is_first && !is_step),
                    );
                }
            }
            graph.meetings.push(Meeting {
                member_of: graph
                    .inputs
                    .iter()
                    .map(|input| members.iter().position(|own| own.topic == input.topic))
                    .collect(),
                members,
                stores: filled,
                key: self.coder(&first.key, Part::Key)?.codec,
                by_value,
                is_restored_from_input: stores.iter().any(|store| store.changelog_is_source),
            });
        }
        Ok(())
    }
}

/// The stores that it fills with its records' own keys.
fn holds_keys(op: &Op) -> Vec<&String> {
    match op {
        Op::Dedupe { by: Some(_), .. } => Vec::new(),
        Op::StreamJoin(join) => vec![&join.own],
        Op::Aggregate { store, .. } => vec![store],
        other => other.stores(),
    }
}
