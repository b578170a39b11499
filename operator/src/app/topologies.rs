//! An app's drivers: one for the pipelines outside any named topology, and one for each that is named.
//!
//! A named topology is placed as an app of its own, on the same pods. The controller sees one placement status.

use std::{collections::BTreeMap, sync::Arc};

use weir_crds::app::{StreamApp, TaskCounts};
use weir_deploy::NotReady;
use weir_plan::Ordinal;

use crate::placement::{Driver, EditSummary, Orders, PlacementStatus, PodFacts, Services, control_topic};

#[derive(Default)]
pub struct Topologies {
    named: BTreeMap<String, Named>,
    /// Whether the spec's reset is meant for the unnamed part.
    resets_unnamed: bool,
}

struct Named {
    driver: Driver,
    orders: Orders,
    removed: bool,
}

impl Topologies {
    /// Returns the orders for the driver of the unnamed part.
    pub fn order(
        &mut self,
        services: &Arc<Services>,
        whole: Orders,
        pods: impl Fn() -> BTreeMap<Ordinal, PodFacts>,
    ) -> std::io::Result<Orders> {
        let (app, id) = (without_past_reset(&whole.app), whole.app.application_id());
        // A topology that has left the spec is known by its control topic, until it is wound up.
        let owned = whole.topics.values().filter(|topic| topic.owned().is_some());
        let had = owned.filter_map(|topic| {
            topic.topic_name().strip_prefix(&id)?.strip_prefix("__")?.strip_suffix("-weir-control")
        });
        let mut removed: BTreeMap<_, _> = had.map(|name| (name, true)).collect();
        removed.extend(app.spec.topologies().into_iter().map(|name| (name, false)));

        self.named.retain(|name, named| {
            removed.get(name.as_str()) == Some(&named.removed) && named.driver.is_alive()
        });
        for (name, removed) in removed {
            let (app, wind_up) = (Arc::new(app.part(Some(name))), whole.wind_up || removed);
            let orders = Orders { app, wind_up, queries: BTreeMap::new(), ..whole.clone() };
            if let Some(named) = self.named.get_mut(name) {
                named.driver.order(orders.clone());
                named.orders = orders;
            } else {
                let driver = Driver::start(services.clone(), orders.clone(), pods())?;
                self.named.insert(name.to_owned(), Named { driver, orders, removed });
            }
        }
        let app = Arc::new(app.part(None));
        self.resets_unnamed = app.spec.reset.is_some();
        Ok(Orders { app, ..whole })
    }

    pub fn set_pod(&mut self, ordinal: Ordinal, facts: Option<&PodFacts>) {
        self.named.values_mut().for_each(|named| named.driver.set_pod(ordinal, facts.cloned()));
    }

    /// Of the topologies that are in the spec.
    pub fn placements(&self) -> impl Iterator<Item = Arc<PlacementStatus>> {
        self.named.values().filter(|named| !named.removed).map(|named| named.driver.placement())
    }

    pub fn add_to(&self, mut placement: Arc<PlacementStatus>) -> Arc<PlacementStatus> {
        let mut resets = Vec::from_iter(self.resets_unnamed.then_some(placement.reset_sequence));
        for (name, Named { driver, orders, removed }) in &self.named {
            let (whole, part) = (Arc::make_mut(&mut placement), driver.placement());
            whole.generation = whole.generation.filter(|_| part.generation == whole.generation);
            let named = |own: &NotReady| {
                NotReady::new(own.reason.clone(), format!("topology {name}: {}", own.message))
            };
            whole.not_ready = whole.not_ready.take().or_else(|| part.not_ready.as_ref().map(named));
            whole.wound_up &= part.wound_up;
            // Its topics are released only once no pod can commit for it.
            whole.may_prune &= if *removed { part.wound_up } else { part.may_prune };
            if !removed {
                resets.extend(orders.app.spec.reset.is_some().then_some(part.reset_sequence));
                whole.topics.extend(part.topics.clone().into_iter().chain([control_topic(&orders.app)]));
                whole.lacks_a_plan |= part.deployment.is_none();
                add_edit(whole, &part, name);
                add_running(whole, &part, orders.app.spec.is_part_suspended());
            }
        }
        // A reset is done when every part that it is meant for has done it.
        if let Some(slowest) = resets.into_iter().min().filter(|_| !self.named.is_empty()) {
            Arc::make_mut(&mut placement).reset_sequence = slowest;
        }
        placement
    }
}

/// Each topology remembers only its own resets. One that a reset did not cover would take that
/// sequence, or a lower one, for new.
fn without_past_reset(app: &StreamApp) -> StreamApp {
    let (mut app, done) = (app.clone(), app.status.as_ref().and_then(|status| status.reset_sequence));
    app.spec.reset.take_if(|reset| Some(reset.sequence) <= done);
    app
}

/// The earliest phase stands for all. A suspended topology counts too, since its spec is not yet in force.
fn add_edit(whole: &mut PlacementStatus, part: &PlacementStatus, name: &str) {
    let Some(EditSummary { phase, message }) = &part.edit else { return };
    let own = EditSummary { phase: *phase, message: format!("topology {name}: {message}") };
    whole.edit = whole.edit.take().into_iter().chain([own]).min();
    whole.figures.edit = whole.figures.edit.plus(part.figures.edit);
}

fn add_running(whole: &mut PlacementStatus, part: &PlacementStatus, suspended: bool) {
    let (Some(deployment), Some(own)) = (&mut whole.deployment, &part.deployment) else { return };
    let plan = &mut Arc::make_mut(deployment).plan;
    plan.expression_features.extend(own.plan.expression_features.iter().cloned());
    plan.subtopologies.extend(own.plan.subtopologies.iter().cloned());
    let new = own.plan.topics.iter().filter(|own| !plan.topics.iter().any(|known| known.topic == own.topic));
    plan.topics.extend(new.cloned().collect::<Vec<_>>());
    for (ordinal, own) in &part.pods {
        let pod = whole.pods.entry(*ordinal).or_default();
        pod.has_tasks |= own.has_tasks;
        pod.may_stop &= own.may_stop || !own.has_tasks;
        (pod.works, pod.current) = (pod.works && own.works, pod.current && own.current);
        pod.was_ready &= own.was_ready;
    }
    whole.assignments.extend(part.assignments.clone());
    whole.problems.extend(part.problems.iter().cloned());
    whole.problems.truncate(10);
    whole.held_by.extend(part.held_by.iter().cloned());
    whole.held_by.truncate(10);
    if suspended {
        // Until its tasks have stopped, the spec is not in force.
        whole.tasks.total += u32::from(part.pods.values().any(|pod| pod.has_tasks));
        return;
    }
    let (sum, own) = (whole.tasks, part.tasks);
    whole.tasks = TaskCounts {
        total: sum.total + own.total,
        running: sum.running + own.running,
        restoring: sum.restoring + own.restoring,
        parked: sum.parked + own.parked,
        halted: sum.halted + own.halted,
        pending: sum.pending + own.pending,
        standby: sum.standby + own.standby,
    };
    whole.unsettled += part.unsettled;
    let figures = &mut whole.figures;
    figures.lag = figures
        .lag
        .into_iter()
        .chain(part.figures.lag)
        .reduce(|a, b| a.saturating_add(b).min(i64::MAX.cast_unsigned()));
    figures.losses = figures.losses.zip(part.figures.losses).map(|(sum, own)| sum + own);
    figures.restore = figures.restore.or(part.figures.restore);
}

#[cfg(test)]
mod tests {
    use weir_crds::app::EditPhase;

    use super::*;

    #[test]
    fn the_edits_of_topologies_show_the_earliest_phase_and_the_sum_of_their_figures() {
        let editing = |phase| {
            let edit = Some(EditSummary { phase, message: "why".into() });
            let mut placement = PlacementStatus { edit, ..Default::default() };
            placement.figures.edit.tasks_left = 2;
            placement
        };
        let mut whole = PlacementStatus::default();
        add_edit(&mut whole, &editing(EditPhase::Replaying), "a");
        add_edit(&mut whole, &editing(EditPhase::Draining), "b");
        add_edit(&mut whole, &PlacementStatus::default(), "c");
        let want = EditSummary { phase: EditPhase::Draining, message: "topology b: why".into() };
        assert_eq!((whole.edit, whole.figures.edit.tasks_left), (Some(want), 4));
    }
}
