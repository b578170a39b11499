//! A graph as a tree for each input. Records flow downwards.

use std::collections::BTreeSet;

use super::model::{Graph, Part, Store};
use crate::output::{paragraphs, table};

pub fn draw(graph: &Graph) -> String {
    let local =
        graph.subtopologies.iter().flat_map(|part| part.stores.iter().map(|store| row(store, &part.id)));
    let global = graph.global_stores.iter().map(|store| row(store, "global"));
    let stores = table(["STORE", "SUB-TOPOLOGY", "KEY", "VALUE", "RESTORED FROM"], local.chain(global));
    paragraphs(graph.subtopologies.iter().map(part).chain([stores]))
}

fn row(store: &Store, part: &str) -> [String; 5] {
    [&store.name, part, &store.key_format, &store.value_format, &store.changelog].map(str::to_owned)
}

fn part(part: &Part) -> String {
    let mut tree = Tree { part, drawn: BTreeSet::new(), rows: Vec::new() };
    for (index, _) in part.steps.iter().enumerate().filter(|(_, step)| step.reads.is_some()) {
        tree.branch(index, "", "");
    }
    tree.rows
        .extend(part.dead_letters.iter().map(|topic| ["  on failure".to_owned(), format!("to {topic}")]));
    format!("{}\n{}", part.title(), table([""; 2], tree.rows))
}

struct Tree<'a> {
    part: &'a Part,
    drawn: BTreeSet<usize>,
    rows: Vec<[String; 2]>,
}

impl Tree<'_> {
    /// Steps that follow one another keep their indentation, and only a fork adds to it.
    fn branch(&mut self, index: usize, lead: &str, indent: &str) {
        let Some(step) = self.part.steps.get(index) else { return };
        let place = format!("{}.{}", step.pipeline, step.place);
        if !self.drawn.insert(index) {
            return self.rows.push([String::new(), format!("{lead}↳ goes on at {place}")]);
        }
        self.rows.push([format!("  {place}"), format!("{lead}{}", step.label())]);
        let indent = if step.reads.is_some() { "  " } else { indent };
        match step.next.split_last() {
            None => {}
            Some((only, [])) => self.branch(*only, indent, indent),
            Some((last, others)) => {
                for next in others {
                    self.branch(*next, &format!("{indent}├─ "), &format!("{indent}│  "));
                }
                self.branch(*last, &format!("{indent}└─ "), &format!("{indent}   "));
            }
        }
    }
}
