//! Works out, from the sinks back to the sources, how much of each record has to be decoded.

use weir_expr::Usage;
use weir_plan::{ADDED_SLOT, KEY_SLOT, Side, VALUE_SLOT};

use super::graph::{Fold, Graph, Needs, Node, Step};
use crate::formula::Formula;

const LEFT_SLOT: usize = ADDED_SLOT;
pub(crate) const RIGHT_SLOT: usize = ADDED_SLOT + 1;

pub(super) fn work_out(graph: &mut Graph) {
    let looked_up = |store| {
        let reads =
            |node: &Node| matches!(&node.step, Step::Lookup(join) if !join.global && join.store == store);
        graph.nodes.iter().any(reads)
    };
    let fills_lookup = |node: &Node| match &node.step {
        Step::Table { store } => looked_up(*store),
        Step::Aggregate(aggregate) => looked_up(aggregate.store),
        _ => false,
    };
    let mut feeds_lookup: Vec<bool> = graph.nodes.iter().map(fills_lookup).collect();
    let mut needs = vec![Needs::default(); graph.nodes.len()];
    for node in graph.nodes.iter_mut().rev() {
        for next in &node.next {
            node.wanted.merge(&needs[*next]);
            feeds_lookup[node.index] |= feeds_lookup[*next];
        }
        needs[node.index] = needs_of(&mut node.step, &node.wanted);
    }
    for input in &mut graph.inputs {
        for decoder in &mut input.decoders {
            for reader in &decoder.readers {
                decoder.needs.merge(&needs[*reader]);
                input.feeds_lookup |= feeds_lookup[*reader];
            }
        }
    }
}

impl Needs {
    pub fn merge(&mut self, other: &Self) {
        self.key.merge(&other.key);
        self.value.merge(&other.value);
        self.old |= other.old;
    }

    /// Adds what a formula reads, when `result` is read of what it gives.
    fn and<'a>(mut self, formula: impl Into<Option<&'a Formula>>, result: &Usage) -> Self {
        if let Some(formula) = formula.into() {
            self.key.merge(formula.reads(KEY_SLOT, result));
            self.value.merge(formula.reads(VALUE_SLOT, result));
        }
        self
    }

    /// What is left for a step's input when its formulas give the key, the value, or both.
    fn through(&self, key: Option<&Formula>, value: Option<&Formula>) -> Self {
        let unless = |set: Option<_>, usage: &Usage| set.map_or_else(|| usage.clone(), |_| Usage::Unused);
        let kept = Self { key: unless(key, &self.key), value: unless(value, &self.value), old: self.old };
        kept.and(key, &self.key).and(value, &self.value)
    }

    /// For a step whose formula gives the value from `left`, which is also `value`, and `right`.
    fn through_join(&self, value: &Formula) -> Self {
        let mut needs = self.through(None, Some(value));
        needs.value.merge(value.reads(LEFT_SLOT, &self.value));
        needs
    }
}

/// A step that only encodes a datum needs none of it decoded, since the datum has its bytes.
fn needs_of(step: &mut Step, wanted: &Needs) -> Needs {
    let (whole, bytes) = (&Usage::Whole, &Usage::Unused);
    let same = wanted.clone();
    match step {
        Step::Enter => same,
        Step::Table { .. } => Needs { old: false, ..same },
        Step::Read(read) => same.and(&read.timestamp, whole),
        Step::Filter(condition) => same.and(&*condition, whole),
        Step::TableFilter(condition) => Needs { old: true, ..same }.and(&*condition, whole),
        Step::Map(map) => wanted.through(map.key.as_ref(), map.value.as_ref()).and(&map.headers, whole),
        Step::FlatMap { items, key, value } => wanted.through(key.as_ref(), Some(value)).and(&*items, whole),
        Step::Repartition { by, .. } => Needs::default().and(by.as_ref().map(|(by, _)| by), bytes),
        Step::Regroup { key, value, .. } => {
            Needs { old: true, ..Needs::default() }.and(&*key, bytes).and(&*value, bytes)
        }
        Step::Aggregate(aggregate) => {
            let needs = Needs { key: same.key, value: Usage::Unused, old: aggregate.regrouped };
            let Fold::Formulas(fold) = &aggregate.fold else { return needs };
            needs
                .and(&fold.initial, whole)
                .and(&fold.add, bytes)
                .and(&fold.subtract, bytes)
                .and(&fold.merge, bytes)
        }
        Step::Dedupe(dedupe) => same.and(dedupe.by.as_ref().map(|(by, _)| by), bytes),
        Step::Lookup(join) => wanted.through_join(&join.value).and(&join.lookup, bytes),
        Step::TableJoin(_) => Needs { key: Usage::Whole, value: Usage::Whole, old: true },
        Step::StreamJoin(join) => {
            let left = wanted.through_join(&join.value);
            join.key_usage = left.key.clone();
            join.left.usage = left.value.clone();
            join.right.usage = join.value.reads(RIGHT_SLOT, &wanted.value).clone();
            if join.side == Side::Left { left } else { Needs { value: join.right.usage.clone(), ..left } }
        }
        Step::Function(_) => Needs { key: same.key, ..Needs::default() },
        Step::Attach { needs, .. } => needs.clone(),
        Step::Write(_) => Needs::default(),
    }
}
