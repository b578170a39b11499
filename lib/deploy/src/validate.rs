//! Checks a plan against Kafka and against the plan in force, and has its topics made. No task is touched.

use std::collections::BTreeSet;

use weir_crds::{
    Reason,
    app::{Reset, ResetState},
};
use weir_kafka::{TopicDescription, admin::all};
use weir_plan::{
    Layout, ORDERS_FEATURE, Plan, PlannedTopic, REWRITE_FEATURE, TopicRole,
    control::PinnedTopic,
    edit::{Edit, History, reset},
};

use super::{
    NotReady,
    attempt::{Attempt, clearing},
    bind::{self, Pins},
    environment::{START_OVER, lost},
    ranges, readded, takeover,
};

/// A plan that has passed its checks, and whose topics are there.
pub struct ValidatedPlan {
    pub plan: Plan,
    pub pins: Pins,
    /// The internal topics that a reset makes anew.
    pub renewed: Layout,
    pub history: History,
    /// None if it is the plan in force, or the first.
    pub edit: Option<Edit>,
}

impl Attempt<'_> {
    pub fn validate(&mut self, mut plan: Plan, reset: Option<&Reset>) -> Result<ValidatedPlan, NotReady> {
        let (running, kept) = (self.session.state.deployment.clone(), self.kept(reset));
        self.check_pods(&plan.features())?;
        let found = self.find_inputs(&plan)?;
        let mut history = running.as_ref().map(|running| running.history.clone()).unwrap_or_default();
        history.note_growth(running.as_ref().map_or(&Pins::new(), |running| &running.pins), &found);
        if let Some(reset) = clearing(reset) {
            history = History { grown_inputs: history.grown_inputs, ..History::default() };
            let gathered = reset::to_gather(&plan, &history, reset);
            plan = weir_plan::compile_gathering(self.spec, &self.session.application_id, &gathered)?;
        }
        let edit = Edit::to(kept.as_ref().map(|kept| &kept.plan), &plan, &history, reset)?;
        let may_merge = reset.is_some() && !history.grown_inputs.is_empty();
        let orders =
            (may_merge || edit.as_ref().is_some_and(Edit::has_orders)).then(|| ORDERS_FEATURE.to_owned());
        self.check_pods(&plan.features().into_iter().chain(orders).collect())?;

        let pinned = kept.as_ref().map(|kept| kept.pins.clone()).unwrap_or_default();
        let rebound = |topic: &str| reset.is_some_and(|reset| reset::moves(reset, topic));
        let mut pins = bind::pin_inputs(&plan, &found, &pinned, rebound);
        let layout = bind::layout(&plan, &pins, &pinned)?;
        // A reset is no way round this: it would move the offsets of whoever has the group.
        if running.is_none() && !self.environment.has_run() {
            takeover::check_group_is_free(self.session, self.spec.internal_topics.adopt)?;
        }
        if running.is_none() && clearing(reset).is_none() {
            takeover::check_leftovers(self.session, &plan, &layout)?;
        }
        let cleared = edit.as_ref().map(|edit| edit.cleared.stores.clone()).unwrap_or_default();
        if let Some(kept) = &kept {
            readded::check(self.session, kept, &plan, &pins, &layout, reset, &cleared)?;
        }
        self.declare_created(&plan, |_| true)?;
        let gone = match reset.map(|reset| reset.state) {
            Some(ResetState::Clear) => layout.internal_partitions.keys().cloned().collect(),
            Some(ResetState::Recompute) => {
                plan.stores().filter(|it| cleared.contains(&it.name)).map(|it| it.changelog.clone()).collect()
            }
            Some(ResetState::Rewrite) => {
                self.environment.pods_know(&[REWRITE_FEATURE.to_owned()].into())?;
                ranges::lost_changelogs(self.session, &plan, &pinned)?
            }
            Some(ResetState::Keep | ResetState::CountTwice) | None => BTreeSet::new(),
        };
        let (mut sound, mut renewed) = (layout.clone(), layout);
        sound.internal_partitions.retain(|topic, _| !gone.contains(topic));
        renewed.internal_partitions.retain(|topic, _| gone.contains(topic));
        pins.extend(self.declare_internal(&plan, &sound, &pinned, None)?);
        Ok(ValidatedPlan { plan, pins, renewed, history, edit })
    }

    fn check_pods(&self, features: &BTreeSet<String>) -> Result<(), NotReady> {
        let running = self.session.state.deployment.as_ref();
        running.map_or(Ok(()), |running| self.environment.pods_know(&(features - &running.features)))
    }

    fn find_inputs(&mut self, plan: &Plan) -> Result<Pins, NotReady> {
        let inputs = bind::inputs(plan);
        self.declare_created(plan, |topic| inputs.contains(topic))?;
        let found = all(self.session.admin.describe_topics(&Vec::from_iter(inputs))?)?;
        let pin = |(name, topic): (String, Option<TopicDescription>)| match topic {
            Some(topic) => Ok((name, PinnedTopic { id: topic.id, partitions: topic.partition_count() })),
            None => Err(NotReady::new(
                Reason::InputMissing,
                format!("the input topic {name} does not exist; make it, for example with a ManagedTopic"),
            )),
        };
        found.into_iter().map(pin).collect()
    }

    fn declare_created(&mut self, plan: &Plan, include: impl Fn(&str) -> bool) -> Result<(), NotReady> {
        let created =
            plan.topics.iter().filter(|topic| topic.role == TopicRole::Created && include(&topic.topic.name));
        self.environment.created(&created.collect::<Vec<_>>())
    }

    pub fn declare_internal(
        &mut self,
        plan: &Plan,
        layout: &Layout,
        pinned: &Pins,
        clear: Option<u64>,
    ) -> Result<Pins, NotReady> {
        let local = plan.topics.iter().filter(|planned| planned.topic.connection.is_none());
        let needs = |planned: &PlannedTopic| layout.internal_partitions.get(&planned.topic.name).copied();
        let wanted: Vec<_> = local.filter_map(|planned| Some((planned, needs(planned)?))).collect();
        // Checked before the environment sees the counts, which would make it add partitions.
        check_partitions(pinned, layout)?;
        let mut pins = self.environment.internal(&wanted, pinned, clear)?;
        for (topic, found) in &mut pins {
            match pinned.get(topic) {
                // The id holds until a reset. Another one means that the state is gone, and going on
                // from the new topic would silently start from zero.
                Some(pin) if pin.id != found.id => return Err(lost(topic)),
                Some(pin) => *found = *pin,
                None => {}
            }
        }
        check_partitions(&pins, layout)?;
        Ok(pins)
    }
}

fn check_partitions(pins: &Pins, layout: &Layout) -> Result<(), NotReady> {
    for (topic, needed) in &layout.internal_partitions {
        if let Some(has) = pins.get(topic).map(|pin| pin.partitions).filter(|has| has != needed) {
            let misfit = format!("{topic} has {has} partitions, and the plan needs {needed}");
            return Err(NotReady::new(
                Reason::PartitionsDiffer,
                format!("{misfit}; undo the edit, or {START_OVER}"),
            ));
        }
    }
    Ok(())
}
