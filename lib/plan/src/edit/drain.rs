//! Empties repartitions and buffers under the old plan, by holding back the inputs that feed them, hop by hop.
//!
//! Invariant: a buffer is flushed, and a task's tables are held, only when no more records can come for them. A repartition
//! brings no more once its writers have committed that they are held, and its readers have committed up to its end.

use std::collections::BTreeSet;

use super::OffsetSnapshot;
use crate::{
    Drain, FailureAction, Hold, Node, Op, Orders, Plan, PlanGraph, SubTopology, SubTopologyId, TaskTiming,
    TopicRef,
};

/// The plan in force, with the orders that take it one step towards `drain`. Holds that change get `number`.
pub fn draining(running: &Plan, drain: &Drain, snapshot: &OffsetSnapshot, number: u64) -> Plan {
    let mut plan = Plan { drain: drain.clone(), ..running.clone() };
    if running.drain != *drain {
        plan.subtopologies
            .iter_mut()
            .for_each(|part| (part.orders.hold, part.orders.never_waits) = (None, false));
    }
    if drain.is_empty() {
        return plan;
    }
    let (state, timing) = (DrainState::new(&plan, snapshot), plan.timing());
    let awaited: Vec<_> = plan.subtopologies.iter().map(|part| awaited(&timing.tasks[&part.id])).collect();
    let needed = state.needed_longer(&awaited);
    let orders = |(part, own): (&SubTopology, &BTreeSet<&str>)| Orders {
        hold: state.hold(part, needed.contains(&part.id), number),
        never_waits: part.orders.never_waits || state.would_wait_in_vain(part, own),
        ..part.orders.clone()
    };
    let orders: Vec<_> = plan.subtopologies.iter().zip(&awaited).map(orders).collect();
    plan.subtopologies.iter_mut().zip(orders).for_each(|(part, orders)| part.orders = orders);
    plan
}

/// It is proof only with every task stopped. Then a repartition needs no word from its writers, which may be unable to run.
pub fn is_drained(running: &Plan, snapshot: &OffsetSnapshot) -> bool {
    let (state, Drain { repartitions, buffers }) = (DrainState::new(running, snapshot), &running.drain);
    repartitions.iter().all(|topic| snapshot.lag(topic) == 0)
        && buffers.iter().all(|buffer| state.is_flushed(buffer))
}

/// For a plan with the same steps as the one in force.
pub fn keep_holds(running: &Plan, plan: &mut Plan) {
    plan.drain = running.drain.clone();
    for (part, before) in plan.subtopologies.iter_mut().zip(&running.subtopologies) {
        (part.orders.hold, part.orders.never_waits) = (before.orders.hold.clone(), before.orders.never_waits);
    }
}

/// A drain cannot pass a record that halts its task. So where the next plan lets such a record go, the old one does too.
pub fn take_error_actions(running: &mut Plan, next: &Plan) {
    let find = |is_it: &dyn Fn(&Node) -> bool| {
        let of_part = |part: &SubTopology| {
            Some(part.policies.get(&part.nodes.iter().find(|node| is_it(node))?.policy)?.on_error.clone())
        };
        next.subtopologies.iter().find_map(of_part)
    };
    // A pipeline that has been renamed is known by a step that it has kept.
    let action = |pipeline: &str, nodes: &[Node]| {
        let mut own = nodes.iter().filter(|node| node.policy == pipeline && node.op != Op::Enter).rev();
        find(&|node| node.pipeline == pipeline)
            .or_else(|| own.find_map(|own| find(&|node| node.op == own.op)))
    };
    for part in &mut running.subtopologies {
        for (name, policy) in
            part.policies.iter_mut().filter(|(_, policy)| policy.on_error == FailureAction::Stop)
        {
            policy.on_error = action(name, &part.nodes).unwrap_or(FailureAction::Stop);
            let FailureAction::DeadLetter(topic) = &policy.on_error else { continue };
            let topic = TopicRef::local(topic);
            if running.topics.iter().all(|planned| planned.topic != topic) {
                running.topics.extend(next.topics.iter().find(|planned| planned.topic == topic).cloned());
            }
            if !part.outputs.contains(&topic) {
                part.outputs.push(topic);
            }
        }
    }
}

/// The repartitions for which some record of a task can wait.
fn awaited(timing: &TaskTiming) -> BTreeSet<&str> {
    let others =
        timing.inputs.iter().flat_map(|input| &input.awaits).filter_map(|index| timing.inputs.get(*index));
    others
        .chain(timing.inputs.iter().filter(|input| input.awaits_itself))
        .map(|input| input.topic.as_str())
        .collect()
}

struct DrainState<'a> {
    plan: &'a Plan,
    snapshot: &'a OffsetSnapshot,
    graph: PlanGraph<'a>,
    /// The repartitions of the drain that are done.
    empty: BTreeSet<&'a str>,
}

impl<'a> DrainState<'a> {
    fn new(plan: &'a Plan, snapshot: &'a OffsetSnapshot) -> Self {
        let mut state = Self { plan, snapshot, graph: PlanGraph::new(plan), empty: BTreeSet::new() };
        while let Some(topic) = plan.drain.repartitions.iter().find(|topic| state.has_just_emptied(topic)) {
            state.empty.insert(topic);
        }
        state
    }

    fn has_just_emptied(&self, topic: &str) -> bool {
        !self.empty.contains(topic)
            && self.snapshot.lag(topic) == 0
            && self.graph.writer(topic).is_some_and(|writer| self.is_still(&[writer]))
    }

    fn is_flushed(&self, buffer: &str) -> bool {
        self.is_still(&self.graph.owners(buffer))
    }

    /// Whether these nodes of one sub-topology have sent all that they ever will.
    fn is_still(&self, nodes: &[usize]) -> bool {
        let Some((part, _)) = nodes.first().map(|at| self.graph.place(*at)) else { return true };
        let Some(hold) = &part.orders.hold else { return false };
        let mut buffers = self.own_upstream(nodes).into_iter().flat_map(|at| self.graph.node(at).op.stores());
        self.snapshot.tasks_not_held(part) == 0
            && self.is_cut_off(nodes, &hold.topics)
            && buffers.all(|store| !self.plan.drain.buffers.contains(store) || hold.flush.contains(store))
    }

    /// Whether no more records will be read for these nodes.
    fn is_cut_off(&self, nodes: &[usize], held: &BTreeSet<String>) -> bool {
        let mut topics = self.own_upstream(nodes).into_iter().filter_map(|at| self.graph.read(at));
        topics.all(|topic| held.contains(topic) || self.empty.contains(topic))
    }

    /// The nodes that lead to these with no repartition in between.
    fn own_upstream(&self, nodes: &[usize]) -> BTreeSet<usize> {
        let mut found = BTreeSet::from_iter(nodes.iter().copied());
        let Some(last) = found.last().copied() else { return found };
        for at in (last - self.graph.place(last).1..last).rev() {
            let is_writer = self.graph.node(at).op.channel().is_some();
            if !is_writer && self.graph.next(at).iter().any(|next| found.contains(next)) {
                found.insert(at);
            }
        }
        found
    }

    /// The repartitions of the drain that it reads, and that are not done.
    fn unread(&self, part: &'a SubTopology) -> Vec<&'a str> {
        let sources = part.sources.iter().map(|source| source.topic.as_str());
        sources
            .filter(|topic| self.plan.drain.repartitions.contains(*topic) && !self.empty.contains(topic))
            .collect()
    }

    fn hold(&self, part: &'a SubTopology, is_needed_longer: bool, number: u64) -> Option<Hold> {
        let drain = &self.plan.drain;
        let buffers =
            || part.stores.iter().map(|store| &store.name).filter(|name| drain.buffers.contains(*name));
        let writes = part.outputs.iter().any(|output| drain.repartitions.contains(&output.name));
        if (!writes && buffers().next().is_none()) || is_needed_longer {
            return part.orders.hold.clone();
        }
        // While it still reads a repartition, its tables go on too. It holds only what would keep that from ending.
        let unread = self.unread(part);
        let feeding = self.graph.topics_before(unread.iter().filter_map(|topic| self.graph.writer(topic)));
        let sources = part.sources.iter().map(|source| &source.topic);
        let topics = sources.filter(|topic| {
            !drain.repartitions.contains(*topic) && (unread.is_empty() || feeding.contains(topic.as_str()))
        });
        let mut hold = part.orders.hold.clone().unwrap_or_default();
        hold.topics.extend(topics.cloned());
        let flushed = buffers().filter(|buffer| self.is_cut_off(&self.graph.owners(buffer), &hold.topics));
        hold.flush.extend(Vec::from_iter(flushed.cloned()));
        Some(if part.orders.hold.as_ref() == Some(&hold) { hold } else { Hold { number, ..hold } })
    }

    /// Those that fill a table which drained records have yet to look up, and can do without their being held.
    fn needed_longer(&self, awaited: &[BTreeSet<&str>]) -> BTreeSet<&'a SubTopologyId> {
        let feeders = self.parts_before(awaited.iter().flatten().copied());
        let can_go_on = |reader| {
            self.unread(reader).into_iter().any(|topic| self.parts_before([topic]).is_disjoint(&feeders))
        };
        let readers = self.plan.subtopologies.iter().zip(awaited).filter(|(reader, _)| can_go_on(*reader));
        self.parts_before(readers.flat_map(|(_, tables)| tables.iter().copied()))
    }

    fn parts_before<'t>(&self, topics: impl IntoIterator<Item = &'t str>) -> BTreeSet<&'a SubTopologyId> {
        let mut open: Vec<_> = topics.into_iter().filter_map(|topic| self.graph.writer(topic)).collect();
        let mut found = BTreeSet::new();
        while let Some((part, _)) = open.pop().map(|writer| self.graph.place(writer)) {
            if found.insert(&part.id) {
                open.extend(part.sources.iter().filter_map(|source| self.graph.writer(&source.topic)));
            }
        }
        found
    }

    fn would_wait_in_vain(&self, part: &'a SubTopology, awaited: &BTreeSet<&str>) -> bool {
        let needed = self.graph.topics_before(awaited.iter().flat_map(|topic| self.graph.readers(topic)));
        let holds_one = |other: &SubTopology| {
            let mut held = other.orders.hold.iter().flat_map(|hold| &hold.topics);
            held.any(|topic| needed.contains(topic.as_str())) && self.snapshot.tasks_not_held(other) == 0
        };
        !self.unread(part).is_empty() && self.plan.subtopologies.iter().any(holds_one)
    }
}
