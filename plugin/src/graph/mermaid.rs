//! A graph as a Mermaid flowchart. Ids are numbers and labels are escaped, so no name or expression is syntax.

use std::collections::HashMap;

use weir_plan::TopicRef;

use super::{
    model::{Graph, Part, Store},
    steps::topic_label,
};

#[derive(Default)]
struct Chart {
    topics: Vec<String>,
    /// By topology and name.
    stores: HashMap<(Option<String>, String), String>,
    nodes: Vec<String>,
    edges: Vec<String>,
}

pub fn draw(graph: &Graph) -> String {
    let mut chart = Chart::default();
    for store in &graph.global_stores {
        let (topic, id) = (chart.topic(&TopicRef::local(&store.changelog)), chart.store(store, ""));
        chart.edges.push(format!("{topic} --> {id}"));
    }
    for (number, part) in graph.subtopologies.iter().enumerate() {
        chart.part(&format!("p{number}"), part);
    }
    let topics = chart.topics.iter().enumerate().map(|(id, name)| format!("t{id}([{}])", quoted(name)));
    let lines = topics.chain(chart.nodes).chain(chart.edges).map(|line| format!("  {line}\n"));
    ["flowchart TD\n".to_owned()].into_iter().chain(lines).collect()
}

impl Chart {
    fn topic(&mut self, topic: &TopicRef) -> String {
        let label = topic_label(topic);
        let known = self.topics.iter().position(|known| *known == label);
        let id = known.unwrap_or(self.topics.len());
        self.topics.extend(known.is_none().then_some(label));
        format!("t{id}")
    }

    fn store(&mut self, store: &Store, indent: &str) -> String {
        let id = format!("s{}", self.stores.len());
        self.nodes.push(format!("{indent}{id}[({})]", quoted(&store.name)));
        self.stores.insert((store.topology.clone(), store.name.clone()), id.clone());
        id
    }

    fn part(&mut self, id: &str, part: &Part) {
        self.nodes.push(format!("subgraph {id}[{}]", quoted(&part.title())));
        for store in &part.stores {
            self.store(store, "  ");
        }
        for (index, step) in part.steps.iter().enumerate() {
            let own = format!("{id}n{index}");
            self.nodes.push(format!("  {own}[{}]", quoted(&step.label())));
            let read = step.reads.as_ref().map(|topic| self.topic(&TopicRef::local(topic)));
            let written = step.writes.as_ref().map(|topic| self.topic(topic));
            let targets = step.next.iter().map(|next| format!("{id}n{next}")).chain(written);
            let stores =
                step.stores.iter().filter_map(|name| self.stores.get(&(part.topology.clone(), name.clone())));
            self.edges.extend(read.map(|topic| format!("{topic} --> {own}")));
            self.edges.extend(targets.map(|target| format!("{own} --> {target}")));
            self.edges.extend(stores.map(|store| format!("{own} -.- {store}")));
        }
        self.nodes.push("end".to_owned());
        for topic in &part.dead_letters {
            let topic = self.topic(&TopicRef::local(topic));
            self.edges.push(format!("{id} -. on failure .-> {topic}"));
        }
    }
}

/// Mermaid reads Markdown, HTML, icons and directives even between quotes.
fn quoted(text: &str) -> String {
    let is_inert = |c: char| c.is_alphanumeric() || " .,-=()?!+/'|{}[]…".contains(c);
    let escaped =
        text.chars().map(|c| if is_inert(c) { c.to_string() } else { format!("#{};", u32::from(c)) });
    format!("\"{}\"", escaped.collect::<String>())
}
