//! Cuts the graph into sub-topologies, and keeps their numbers from plan to plan.

use std::collections::{BTreeMap, BTreeSet};

use crate::builder::graph::Graph;
use crate::builder::path::Result;
use crate::range::Ranges;
use crate::union_find::UnionFind;
use crate::{
    Emission, FailureAction, Op, Orders, Plan, Source, StartAt, StoreRole, SubTopology, SubTopologyId,
    TaskTiming, TopicRef,
};

/// A broker takes 4096 bytes of Base64 with a committed offset, and the clocks and ranges of a task's stores go there.
/// The rest is for its time, and its answers to orders.
const MAX_CLOCK_BYTES: usize = 3_000;

/// What ties nodes to one sub-topology.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource<'a> {
    Topic(&'a str),
    Store(&'a str),
}

impl Graph<'_> {
    pub fn into_plan(mut self) -> Result<Plan> {
        self.check_circles()?;
        self.look_downstream();
        self.settle_keys()?;
        self.settle_late_topic()?;
        for action in self.policies.values().flat_map(|policy| [&policy.on_error, &policy.on_late]) {
            if let FailureAction::DeadLetter(topic) = action {
                self.topics.keep_for_ever(topic);
            }
        }
        let mut next_subtopology = self.previous.map_or(0, |plan| plan.next_subtopology);
        let (mut subtopologies, mut last_steps) = (Vec::new(), BTreeMap::new());
        for members in self.components() {
            let id = self.previous_id(&members)?.unwrap_or_else(|| {
                next_subtopology += 1;
                SubTopologyId { topology: self.topology.map(str::to_owned), number: next_subtopology - 1 }
            });
            last_steps.extend(members.last().map(|last| (id.clone(), self.vertices[*last].path.clone())));
            subtopologies.push(self.subtopology(id, &members));
        }
        subtopologies.sort_by(|one, other| one.id.cmp(&other.id));

        let earlier = self.previous.into_iter().flat_map(|plan| plan.stores().chain(&plan.retired_stores));
        let retired =
            earlier.filter(|store| !store.changelog_is_source && !self.stores.contains_key(&store.name));
        let plan = Plan {
            application_id: self.application_id.to_owned(),
            subtopologies,
            globals: self.globals.iter().map(|name| self.stores[name].clone()).collect(),
            retired_stores: retired.cloned().collect(),
            topics: self.topics.planned.into_values().collect(),
            copartitioned: self.copartitioned,
            next_subtopology,
            gathered: self.gathered.clone(),
            expression_features: self.scope.features.take(),
            ..Plan::default()
        };
        let timing = plan.timing();
        match plan
            .subtopologies
            .iter()
            .find(|part| clock_bytes(part, &timing.tasks[&part.id]) > MAX_CLOCK_BYTES)
        {
            None => Ok(plan),
            Some(part) => Err(last_steps[&part.id].invalid(
                "this task has more stores than a committed offset can describe; \
                 shorten the stores' names, or move some behind a repartition",
            )),
        }
    }

    /// Settles what depends on the steps that follow a node.
    fn look_downstream(&mut self) {
        let count = self.vertices.len();
        let (mut takes_null_keys, mut needs_every) = (vec![false; count], vec![false; count]);
        for index in (0..count).rev() {
            let node = &mut self.vertices[index].node;
            let facts = node.op.facts();
            takes_null_keys[index] =
                facts.takes_null_keys || node.next.iter().any(|next| takes_null_keys[*next]);
            needs_every[index] = facts.needs_every_update || node.next.iter().any(|next| needs_every[*next]);
            if let Op::Repartition(writer) = &mut node.op {
                // The reader of a repartition is the node after its writer.
                takes_null_keys[index] = takes_null_keys[index + 1];
                writer.keep_null_keys |= takes_null_keys[index];
            }
            if let Op::Aggregate(aggregate) = &mut node.op
                && aggregate.emit == Emission::Latest
                && needs_every[index]
            {
                aggregate.emit = Emission::Every;
            }
        }
    }

    /// Nodes that ran together before stay together, even when the step that tied them is gone. Else a topic
    /// would pass from one task to another, with nothing to keep both from reading it for a moment.
    fn components(&self) -> Vec<Vec<usize>> {
        let mut components = UnionFind::new(self.vertices.len());
        let (mut by_resource, mut by_previous) = (BTreeMap::new(), BTreeMap::new());
        for (index, vertex) in self.vertices.iter().enumerate() {
            for next in &vertex.node.next {
                components.unite(index, *next);
            }
            for resource in resources(&vertex.node.op) {
                components.unite(index, *by_resource.entry(resource).or_insert(index));
                if let Some(id) = self.previous_owner(resource) {
                    components.unite(index, *by_previous.entry(id).or_insert(index));
                }
            }
        }
        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for index in 0..self.vertices.len() {
            members.entry(components.first(index)).or_default().push(index);
        }
        members.into_values().collect()
    }

    fn previous_owner(&self, resource: Resource<'_>) -> Option<&SubTopologyId> {
        let owner = self.previous?.subtopologies.iter().find(|subtopology| match resource {
            Resource::Topic(topic) => subtopology.sources.iter().any(|source| source.topic == topic),
            Resource::Store(name) => subtopology.stores.iter().any(|store| store.name == name),
        });
        owner.map(|subtopology| &subtopology.id)
    }

    fn previous_id(&self, members: &[usize]) -> Result<Option<SubTopologyId>> {
        let all = members.iter().flat_map(|index| resources(&self.vertices[*index].node.op));
        let owners: BTreeMap<_, _> =
            all.rev().filter_map(|resource| Some((self.previous_owner(resource)?, resource))).collect();
        let mut owners = owners.into_iter();
        let (first, second) = (owners.next(), owners.next());
        if let (Some((_, one)), Some((_, other))) = (first, second) {
            let [one, other] = [one, other].map(|resource| match resource {
                Resource::Topic(topic) => format!("the topic {topic}"),
                Resource::Store(store) => format!("the store {store:?}"),
            });
            let cause = format!("{one} and {other} are in separate tasks, which this edit would merge");
            return Err(self.vertices[self.meeting_point(members)].path.unsafe_edit(cause));
        }
        Ok(first.map(|(id, _)| id.clone()))
    }

    /// The first node that gets records or rows from two of the previous sub-topologies.
    fn meeting_point(&self, members: &[usize]) -> usize {
        let mut owners: BTreeMap<usize, BTreeSet<&SubTopologyId>> = BTreeMap::new();
        let mut by_resource: BTreeMap<Resource<'_>, BTreeSet<&SubTopologyId>> = BTreeMap::new();
        let meets = |index: &&usize| {
            let node = &self.vertices[**index].node;
            let mut own = owners.remove(*index).unwrap_or_default();
            for resource in resources(&node.op) {
                let shared = by_resource.entry(resource).or_default();
                shared.extend(own.iter().copied().chain(self.previous_owner(resource)));
                own.extend(shared.iter());
            }
            for next in &node.next {
                owners.entry(*next).or_default().extend(&own);
            }
            own.len() > 1
        };
        members.iter().find(meets).or(members.last()).copied().unwrap_or_default()
    }

    fn subtopology(&self, id: SubTopologyId, members: &[usize]) -> SubTopology {
        let (mut topics, mut stores, mut globals) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let (mut outputs, mut policies, mut nodes) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
        for index in members {
            let mut node = self.vertices[*index].node.clone();
            // Branches get a record in the order in which the spec lists them.
            node.next.sort_by_key(|next| self.vertices[*next].path.pipeline);
            node.next = node.next.iter().filter_map(|next| members.binary_search(next).ok()).collect();
            for resource in resources(&self.vertices[*index].node.op) {
                match resource {
                    Resource::Topic(topic) => topics.insert(topic),
                    Resource::Store(store) => stores.insert(store),
                };
            }
            let facts = node.op.facts();
            globals.extend(facts.store(StoreRole::Global).cloned());
            outputs.extend(facts.sink().cloned());
            outputs.extend(node.op.channel().map(|channel| TopicRef::local(&channel.topic)));
            policies.insert(node.policy.clone(), self.policies[&node.policy].clone());
            nodes.push(node);
        }
        for action in policies.values().flat_map(|policy| [&policy.on_error, &policy.on_late]) {
            if let FailureAction::DeadLetter(topic) = action {
                outputs.insert(TopicRef::local(topic));
            }
        }
        let stores: Vec<_> = stores.into_iter().map(|name| self.stores[name].clone()).collect();
        let logged = stores.iter().filter(|store| !store.changelog_is_source);
        outputs.extend(logged.map(|store| TopicRef::local(&store.changelog)));
        let start = |topic: &str| self.topics.starts.get(topic).cloned().unwrap_or(StartAt::Earliest);
        let sources = topics.into_iter().map(|topic| Source { topic: topic.to_owned(), start: start(topic) });
        let (globals, outputs) = (globals.into_iter().collect(), outputs.into_iter().collect());
        SubTopology {
            id,
            sources: sources.collect(),
            stores,
            globals,
            outputs,
            nodes,
            policies,
            orders: Orders::default(),
        }
    }
}

/// Of the numbers that a task cannot do without: its stores', and its progress for the tasks behind it.
fn clock_bytes(subtopology: &SubTopology, timing: &TaskTiming) -> usize {
    const FRAME: usize = 14;
    const HASHED_NAME: usize = 8;
    let stores = subtopology.stores.iter().map(|store| store.kind.numbers() * (FRAME + store.name.len()));
    let time_flows: BTreeMap<_, _> =
        timing.published.values().map(|time_flow| (time_flow.signature(), time_flow)).collect();
    let numbers = time_flows.values().map(|time_flow| if time_flow.buffers.is_empty() { 1 } else { 2 });
    stores.chain(numbers.map(|numbers| numbers * (FRAME + HASHED_NAME))).sum::<usize>()
        + Ranges::room(&subtopology.stores)
}

fn resources(op: &Op) -> Vec<Resource<'_>> {
    if let Op::Read(read) = op {
        return vec![Resource::Topic(&read.topic)];
    }
    let stores = op.facts().stores.into_iter().filter(|store| store.role != StoreRole::Global);
    stores.map(|store| Resource::Store(store.name)).collect()
}
