//! Puts a sub-topology's graph together.

use weir_format::Part;
use weir_plan::{self as plan, InputTiming, Op, RowTarget, TaskTiming, TopicRef};

use super::needs;
use crate::builder::{Builder, Built, lacks};
use crate::graph::clocks::Clocks;
use crate::graph::{Decoder, FailureAction, Graph, Input, Needs, Node, Policy};
use crate::state::{StoreSpec, Timer};
use crate::{ProgramError, Step};

impl Builder<'_> {
    pub fn graph(&self, timing: &TaskTiming) -> Built<Graph> {
        let subtopology = self.subtopology;
        if timing.inputs.len() != subtopology.sources.len() {
            return Err(lacks("a number for each sub-topology"));
        }
        let global = |name: &String| {
            self.store_spec(
                self.plan.globals.iter().find(|store| store.name == *name).ok_or_else(|| lacks(name))?,
            )
        };
        let policy = |policy: &plan::Policy| {
            Ok(Policy { on_error: self.action(&policy.on_error)?, on_late: self.action(&policy.on_late)? })
        };
        let (rows, merged) = (subtopology.rows(), subtopology.orders.merge_until.as_ref());
        let inputs =
            timing.inputs.iter().flat_map(|input| std::iter::repeat_n(input, merged.map_or(1, Vec::len)));
        let mut graph = Graph {
            range_room: plan::range::Ranges::room(&subtopology.stores),
            stores: subtopology.stores.iter().map(|store| self.store_spec(store)).collect::<Built<_>>()?,
            globals: subtopology.globals.iter().map(global).collect::<Built<_>>()?,
            policies: subtopology.policies.values().map(policy).collect::<Built<_>>()?,
            nodes: subtopology
                .nodes
                .iter()
                .enumerate()
                .map(|(index, node)| self.node(index, node, rows[index].is_some()))
                .collect::<Built<_>>()?,
            inputs: inputs.map(|input| self.input(input)).collect::<Built<_>>()?,
            has_waits: timing.inputs.iter().any(|input| input.awaits_itself || !input.awaits.is_empty()),
            clocks: Clocks::new(subtopology, timing),
            calling: (0..subtopology.nodes.len())
                .filter(|at| matches!(subtopology.nodes[*at].op, Op::Function(_)))
                .collect(),
            json: [self.json(Part::Key)?, self.json(Part::Value)?],
            copartition_groups: Vec::new(),
            orders: Default::default(),
        };
        check_timers(&graph)?;
        let facts = Vec::from_iter(subtopology.nodes.iter().map(|node| node.op.facts()));
        needs::work_out(&mut graph, &facts);
        super::branches::put_joins_first(&mut graph.nodes, &facts);
        super::branches::index(&mut graph.nodes);
        self.add_copartition_groups(&mut graph)?;
        self.add_orders(&mut graph, &rows)?;
        Ok(graph)
    }

    fn input(&self, timing: &InputTiming) -> Built<Input> {
        let topic = timing.topic.as_str();
        let mut groups: Vec<(&plan::Read, Vec<usize>)> = Vec::new();
        for (index, node) in self.subtopology.nodes.iter().enumerate() {
            if let Op::Read(read) = &node.op
                && read.topic == topic
            {
                match groups
                    .iter_mut()
                    .find(|(first, _)| (&first.key, &first.value) == (&read.key, &read.value))
                {
                    Some((_, readers)) => readers.push(index),
                    None => groups.push((read, vec![index])),
                }
            }
        }
        let decoder = |(read, readers): (&plan::Read, _)| {
            let (key, is_internal) = (self.coder(&read.key, Part::Key)?, self.plan.is_internal(topic));
            let value =
                if is_internal { self.marking(&read.value)? } else { self.coder(&read.value, Part::Value)? };
            Ok(Decoder { key, value, changes: read.changes, is_internal, needs: Needs::default(), readers })
        };
        let decoders = groups.into_iter().map(decoder).collect::<Built<_>>()?;
        Ok(Input {
            topic: topic.to_owned(),
            decoders,
            feeds_lookup: false,
            timing: timing.clone(),
            is_held: false,
            partition: None,
            replay_until: Vec::new(),
        })
    }

    fn node(&self, index: usize, node: &plan::Node, takes_rows: bool) -> Built<Node> {
        let place = format!("pipeline {}, {}", node.pipeline, node.place);
        if node.next.iter().any(|next| !(index + 1..self.subtopology.nodes.len()).contains(next)) {
            return Err(lacks("a step that follows"));
        }
        let policy = self.subtopology.policies.keys().position(|name| *name == node.policy);
        let step =
            Step::new(&node.op, self, index).map_err(|error| ProgramError(format!("{place}: {error}")))?;
        // To undo the update of a derived store would part it from its table.
        let facts = node.op.facts();
        let is_derived = (takes_rows && matches!(facts.target, RowTarget::Table(_)))
            || (facts.table().is_some() && self.gets_changes(index));
        Ok(Node {
            index,
            policy: policy.ok_or_else(|| lacks(&node.policy))?,
            timer: step.timed().and_then(|step| step.timer(self)),
            step,
            takes_rows,
            guards_next: is_derived || node.next.len() > 1,
            filled_by: None,
            withdraws_for: Vec::new(),
            takes_replay: false,
            gates_replay: false,
            next: node.next.clone(),
            branches: None,
            wanted: Needs::default(),
            keyed: None,
            place,
        })
    }

    fn action(&self, action: &plan::FailureAction) -> Built<FailureAction> {
        Ok(match action {
            plan::FailureAction::Stop => FailureAction::Stop,
            plan::FailureAction::Skip => FailureAction::Skip,
            plan::FailureAction::DeadLetter(topic) => {
                FailureAction::DeadLetter(self.destination(&TopicRef::local(topic))?)
            }
        })
    }
}

/// Else a store would keep for ever what has expired, or waits in it.
fn check_timers(graph: &Graph) -> Built<()> {
    let timed = Vec::from_iter(graph.nodes.iter().filter_map(|node| Some(node.timer.as_ref()?.queue)));
    let is_left_out = |(store, spec): &(usize, &StoreSpec)| {
        Timer::new(spec.codec.kind, *store, *store, None).is_some() && !timed.contains(store)
    };
    graph
        .stores
        .iter()
        .enumerate()
        .find(is_left_out)
        .map_or(Ok(()), |(_, spec)| Err(lacks(&format!("a timer for {}", spec.name))))
}
