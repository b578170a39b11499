//! All nodes of a plan as one graph, in which a repartition links its writer to its reader.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Node, Op, Plan, SubTopology};

pub struct PlanGraph<'a> {
    /// Each node's sub-topology, and its index there.
    places: Vec<(&'a SubTopology, usize)>,
    next: Vec<Vec<usize>>,
    previous: Vec<Vec<usize>>,
    writers: BTreeMap<&'a str, usize>,
}

impl<'a> PlanGraph<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let of_part = |part: &'a SubTopology| (0..part.nodes.len()).map(move |index| (part, index));
        let places: Vec<_> = plan.subtopologies.iter().flat_map(of_part).collect();
        let none = vec![Vec::new(); places.len()];
        let mut graph = Self { places, next: none.clone(), previous: none, writers: BTreeMap::new() };
        let writers = graph.all().filter_map(|at| Some((graph.node(at).op.channel()?.topic.as_str(), at)));
        graph.writers = writers.collect();
        for at in graph.all() {
            let (part, index) = graph.places[at];
            for next in part.nodes[index].next.iter().filter(|next| **next < part.nodes.len()) {
                graph.link(at, at - index + next);
            }
            if let Some(writer) = graph.read(at).and_then(|topic| graph.writer(topic)) {
                graph.link(writer, at);
            }
        }
        graph
    }

    fn link(&mut self, from: usize, to: usize) {
        self.next[from].push(to);
        self.previous[to].push(from);
    }

    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.places.len()
    }

    pub fn place(&self, at: usize) -> (&'a SubTopology, usize) {
        self.places[at]
    }

    pub fn node(&self, at: usize) -> &'a Node {
        let (part, index) = self.places[at];
        &part.nodes[index]
    }

    pub fn next(&self, at: usize) -> &[usize] {
        &self.next[at]
    }

    /// Of a repartition topic.
    pub fn writer(&self, topic: &str) -> Option<usize> {
        self.writers.get(topic).copied()
    }

    pub fn readers(&self, topic: &str) -> Vec<usize> {
        self.all().filter(|at| self.read(*at) == Some(topic)).collect()
    }

    /// The nodes that keep state in the store.
    pub fn owners(&self, store: &str) -> Vec<usize> {
        self.all().filter(|at| self.node(*at).op.stores().iter().any(|own| *own == store)).collect()
    }

    /// These nodes, and all that their results reach.
    pub fn downstream(&self, from: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        closure(&self.next, from)
    }

    /// These nodes, and all whose results reach them.
    pub fn upstream(&self, from: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        closure(&self.previous, from)
    }

    /// The inputs and repartitions whose records reach these nodes.
    pub fn topics_before(&self, nodes: impl IntoIterator<Item = usize>) -> BTreeSet<&'a str> {
        self.upstream(nodes).into_iter().filter_map(|at| self.read(at)).collect()
    }

    /// The stores that the records of a topic reach.
    pub fn stores_behind(&self, topic: &str) -> BTreeSet<&'a String> {
        self.downstream(self.readers(topic)).into_iter().flat_map(|at| self.node(at).op.stores()).collect()
    }

    pub fn read(&self, at: usize) -> Option<&'a str> {
        if let Op::Read(read) = &self.node(at).op { Some(&read.topic) } else { None }
    }
}

fn closure(edges: &[Vec<usize>], from: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
    let (mut open, mut found) = (Vec::from_iter(from), BTreeSet::new());
    while let Some(at) = open.pop() {
        if found.insert(at) {
            open.extend(&edges[at]);
        }
    }
    found
}
