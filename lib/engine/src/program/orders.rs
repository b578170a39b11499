//! Adds a sub-topology's orders to its graph.

use weir_plan::{self as plan, Rows};

use crate::Step;
use crate::builder::{Builder, Built, lacks};
use crate::graph::Graph;
use crate::graph::orders::{Before, Fill, Hold, Scan, Work};
use crate::state::keys;
use crate::store::KeyBuf;

impl Builder<'_> {
    pub(super) fn add_orders(&self, graph: &mut Graph, rows: &[Option<Rows>]) -> Built<()> {
        let plan::Orders { hold, recompute, replay, merge_until, .. } = &self.subtopology.orders;
        if let Some(hold) = hold {
            graph.inputs.iter_mut().for_each(|input| input.is_held = hold.topics.contains(&input.topic));
            let is_flushed = |queue: usize| hold.flush.contains(&graph.stores[queue].name);
            let flush =
                graph.nodes.iter().filter(|node| node.timer.as_ref().is_some_and(|it| is_flushed(it.queue)));
            graph.orders.hold = Some(Hold {
                number: hold.number,
                flush: flush.map(|node| node.index).collect(),
                is_total: graph.inputs.iter().all(|input| input.is_held),
            });
        }
        if let Some(recompute) = recompute {
            (graph.orders.number, graph.orders.staged) = (recompute.number, keys::staged(recompute.number));
            recompute.fills.iter().try_for_each(|fill| self.add_fill(graph, fill, rows))?;
            recompute.swaps.iter().try_for_each(|swap| self.add_swap(graph, swap, recompute))?;
        }
        if let Some(replay) = replay {
            for input in &mut graph.inputs {
                input.replay_until = replay.until.get(&input.topic).cloned().unwrap_or_default();
            }
            for node in &mut graph.nodes {
                node.takes_replay = replay.leading.contains(&node.index);
                node.gates_replay = replay.gates.contains(&node.index);
            }
        }
        if merge_until.is_some() {
            (0..).zip(&mut graph.inputs).for_each(|(partition, input)| input.partition = Some(partition));
            // The record that waits in one partition says nothing of the others.
            let feeds = graph.clocks.writers.iter_mut().flat_map(|writer| &mut writer.clock.feeds);
            feeds.for_each(|feed| feed.orders_input = false);
        }
        Ok(())
    }

    fn add_fill(&self, graph: &mut Graph, fill: &plan::Fill, rows: &[Option<Rows>]) -> Built<()> {
        let rows = rows.get(fill.node).and_then(Option::as_ref).ok_or_else(|| lacks("a table to scan"))?;
        let (view, scan) = (self.view(&rows.view)?, graph.orders.scans.len());
        let mut stores = fill.stores.iter().map(|name| self.store(name)).collect::<Built<Vec<_>>>()?;
        stores.retain(|store| *store != view.store);
        stores.insert(0, view.store);
        let before = match &fill.before {
            plan::Before::Nothing => Before::Nothing,
            plan::Before::Rows(view) => Before::Rows(self.view(view)?),
            plan::Before::Unknown => Before::Unknown,
        };
        let mut follows_latest = false;
        for node in graph.nodes.iter_mut().filter(|node| node.index != fill.node) {
            let facts = self.subtopology.nodes[node.index].op.facts();
            let Some(table) = facts.table() else { continue };
            if stores.contains(&self.store(table)?) {
                follows_latest |= facts.emits_at_commit;
                node.withdraws_for.extend((!matches!(before, Before::Nothing)).then_some(scan));
            }
        }
        let range =
            |store: usize| (store, graph.stores[store].codec.ttl().map(|_| keys::ROWS).into_iter().collect());
        let ranges = stores.into_iter().map(range).collect();
        let work =
            Work::Fill(Box::new(Fill { origin: rows.origin, view, nodes: rows.nodes.clone(), before }));
        graph.nodes[fill.node].filled_by = Some(scan);
        graph.orders.scans.push(Scan { node: fill.node, ranges, follows_latest, work });
        Ok(())
    }

    fn add_swap(&self, graph: &mut Graph, swap: &plan::Swap, recompute: &plan::Recompute) -> Built<()> {
        let (store, scan) = (self.store(&swap.store)?, graph.orders.scans.len());
        let input = graph.inputs.iter().position(|input| input.topic == swap.repartition);
        let node = graph.nodes.iter_mut().find_map(|node| {
            let Step::Aggregate(step) = &mut node.step else { return None };
            (step.store == store && step.regrouped).then(|| {
                step.swapped_by = Some(scan);
                node.index
            })
        });
        let (node, input) = node.zip(input).ok_or_else(|| lacks(&swap.store))?;
        let from = recompute.filled.as_ref().and_then(|filled| filled.get(&swap.repartition)).cloned();
        let ranges = vec![(store, KeyBuf::new()), (store, graph.orders.staged.clone())];
        graph.orders.scans.push(Scan {
            node,
            ranges,
            follows_latest: false,
            work: Work::Swap { input, from },
        });
        Ok(())
    }
}
