//! Refuses a pipeline whose results come back to it through topics, unless a sink on the way says that they should.

use std::collections::{BTreeMap, BTreeSet};

use crate::builder::graph::Graph;
use crate::builder::path::{Path, Result};
use crate::{FailureAction, Op};

impl Graph<'_> {
    pub fn check_circles(&self) -> Result<()> {
        let mut readers = BTreeMap::<&str, Vec<usize>>::new();
        for (index, vertex) in self.vertices.iter().enumerate() {
            if let Op::Read(read) = &vertex.node.op {
                readers.entry(&read.topic).or_default().push(index);
            }
        }
        // For each input, the topics that its records can lead to, each with the field that names it.
        let mut leads = BTreeMap::<&str, BTreeMap<&str, Path>>::new();
        for (topic, first) in &readers {
            let (mut open, mut seen) = (first.clone(), BTreeSet::new());
            while let Some(index) = open.pop() {
                if seen.insert(index) {
                    open.extend(&self.vertices[index].node.next);
                    leads.entry(topic).or_default().extend(self.written_by(index));
                }
            }
        }
        for (topic, written) in &leads {
            let (mut open, mut seen) = (Vec::from_iter(written), BTreeSet::new());
            while let Some((next, path)) = open.pop() {
                if next == topic && !self.is_repartition(topic) {
                    return Err(path.invalid(format!(
                        "what is written to {topic} is read again and leads back here, perhaps without end; \
                         write another topic, or set feedsBack: true on a sink in that circle"
                    )));
                }
                open.extend(leads.get(next).filter(|_| seen.insert(*next)).into_iter().flatten());
            }
        }
        Ok(())
    }

    fn written_by(&self, index: usize) -> impl Iterator<Item = (&str, Path)> {
        let vertex = &self.vertices[index];
        let is_meant =
            || self.spec.pipelines[vertex.path.pipeline].to.as_ref().is_some_and(|to| to.feeds_back);
        let sink = vertex.node.op.facts().sink().filter(|topic| topic.connection.is_none() && !is_meant());
        let own = sink.map(|topic| topic.name.as_str()).or(vertex
            .node
            .op
            .channel()
            .map(|channel| channel.topic.as_str()));
        let dead_letters = match &self.policies[&vertex.node.policy].on_error {
            FailureAction::DeadLetter(topic) => {
                Some((topic.as_str(), Path::new(vertex.path.pipeline, "onError")))
            }
            FailureAction::Stop | FailureAction::Skip => None,
        };
        dead_letters.into_iter().chain(own.map(|topic| (topic, vertex.path.clone())))
    }

    fn is_repartition(&self, topic: &str) -> bool {
        self.vertices
            .iter()
            .any(|vertex| vertex.node.op.channel().is_some_and(|channel| channel.topic == topic))
    }
}
