//! Takes an app's spec to the deployment in its control topic, with a drain or a reset on the way if one is due.
//!
//! Each attempt starts from what the control topic says, and goes as far as it can. So either
//! resumes wherever its writer died.

use std::{collections::BTreeSet, sync::Arc};

use weir_crds::app::{Reset, ResetState, StreamAppSpec};
use weir_plan::{
    Layout, ORDERS_FEATURE, Plan, PlannedTopic, REWRITE_FEATURE, TopicRole,
    control::{ControlRecord, Deployment, PinnedTopic, ResetRecord},
    edit::{self, Edit, History, Progress, reset},
};

use super::{
    Blocker,
    bind::{self, Pins},
    edits,
    moves::Mover,
    offsets, ranges, returns,
    session::{Offsets, Session},
    tables, takeover,
};
use crate::{TopicDescription, admin::all};

/// These end no drain, since the edit will go on.
const PASSING: [&str; 4] = ["CreatingTopics", "CheckingVersions", "KafkaUnreachable", "KafkaError"];

const START_OVER: &str = "start over with a higher reset.sequence and reset.state: Clear";

/// Whoever makes the app's topics. An error ends the attempt, and a later one calls again.
pub trait Host {
    /// Whether offsets in the group are this app's own, though its control topic has no deployment.
    fn has_run(&self) -> bool;

    /// Succeeds if every pod knows these features, which the plan in force does not use.
    fn pods_know(&self, features: &BTreeSet<String>) -> Result<(), Blocker>;

    /// Succeeds once these sinks and dead-letter topics exist.
    fn created(&mut self, topics: &[&PlannedTopic]) -> Result<(), Blocker>;

    /// Returns these changelogs and repartition topics as they are in Kafka, having made the new ones
    /// with the given partitions. One that is in `pinned` must never be made again: see [`lost`].
    /// With `clear`, the sequence of a reset, each is first deleted by id.
    fn internal(
        &mut self,
        topics: &[(&PlannedTopic, u32)],
        pinned: &Pins,
        clear: Option<u64>,
    ) -> Result<Pins, Blocker>;

    /// Something has happened that a person may want to know.
    fn note(&mut self, reason: &str, note: String);
}

/// Writes nothing if the deployment in force is the right one. If it fails, that one stays in force.
/// After a reset, and after some edits, every grant has ended, and the caller gives new ones.
///
/// While it returns progress, the edit needs further attempts. During a drain, the old plan is still in force.
pub fn deploy(
    session: &mut Session,
    spec: &StreamAppSpec,
    host: &mut dyn Host,
) -> Result<Option<Progress>, Blocker> {
    if let Err(blocker) = (Attempt { session, spec, host }).run() {
        if !PASSING.contains(&blocker.reason.as_str()) && !session.broken {
            edits::go_on_alone(session)?;
        }
        return Err(blocker);
    }
    edits::progress(session)
}

pub fn lost(topic: &str) -> Blocker {
    Blocker::new(
        "TopicLost",
        format!(
            "the internal topic {topic} was deleted, and is never made again unasked; for a changelog whose volumes \
             are whole, raise reset.sequence with reset.state: Rewrite, or else {START_OVER}"
        ),
    )
}

struct Attempt<'a> {
    session: &'a mut Session,
    spec: &'a StreamAppSpec,
    host: &'a mut dyn Host,
}

/// A plan that has passed its checks, and whose topics are there.
struct Draft {
    plan: Plan,
    pins: Pins,
    /// The internal topics that a reset makes anew.
    renewed: Layout,
    history: History,
    /// None if it is the plan in force, or the first.
    edit: Option<Edit>,
}

impl Attempt<'_> {
    fn run(&mut self) -> Result<(), Blocker> {
        let reset = self.due_reset()?;
        let (reset, kept) = (reset.as_ref(), self.kept(reset.as_ref()));
        let previous = kept.as_ref().map(|kept| &kept.plan);
        let draft =
            self.draft(weir_plan::compile(self.spec, &self.session.application_id, previous)?, reset)?;
        let (Some(kept), Some(edit)) = (&kept, &draft.edit) else {
            return self.put_in_force(draft, reset);
        };

        let drain = edit.drain.clone();
        if drain.is_empty() {
            return self.put_in_force(draft, reset);
        }
        // A drain holds inputs and sends results early, so nothing may be left to refuse.
        let mut resets_first = false;
        if let Some(reset) = reset {
            resets_first = offsets::only_goes_on(self.session, &kept.plan, reset)?;
            let old =
                resets_first.then(|| self.draft(kept.plan.without_orders(), Some(reset))).transpose()?;
            self.check_reset(old.as_ref().unwrap_or(&draft), reset)?;
        }
        let has_begun = self.session.state.reset.is_some_and(|reset| !reset.done);
        if has_begun && !resets_first && kept.plan.drain != drain {
            let message = "this edit has to drain, and the reset has stopped all tasks; undo it until the reset is done";
            return Err(Blocker::new("UnsafeEdit", message));
        }
        let is_drained = edits::drain(self.session, kept, &drain, &draft.plan)?;
        // A reset that steps over a record, or mends a changelog, may be what the drain is waiting for.
        match self.kept(None).filter(|_| resets_first) {
            Some(held) => {
                let mut old = self.draft(held.plan.without_orders(), reset)?;
                edit::keep_holds(&held.plan, &mut old.plan);
                self.put_in_force(old, reset)
            }
            None if is_drained => self.put_in_force(draft, reset),
            None => Ok(()),
        }
    }

    /// What is refused is better refused while the tasks run.
    fn check_reset(&self, draft: &Draft, reset: &Reset) -> Result<(), Blocker> {
        offsets::check(self.session, &draft.plan, &draft.pins, reset)?;
        self.kept(Some(reset)).map_or(Ok(()), |_| self.order(draft, Some(reset)).map(drop))
    }

    /// The deployment in force, unless the reset clears it away.
    fn kept(&self, reset: Option<&Reset>) -> Option<Arc<Deployment>> {
        self.session.state.deployment.clone().filter(|_| clearing(reset).is_none())
    }

    fn draft(&mut self, mut plan: Plan, reset: Option<&Reset>) -> Result<Draft, Blocker> {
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
        if running.is_none() && clearing(reset).is_none() {
            let may_go_on = self.spec.internal_topics.adopt || self.host.has_run();
            takeover::check_leftovers(self.session, may_go_on, &plan, &layout)?;
        }
        let cleared = edit.as_ref().map(|edit| edit.cleared.stores.clone()).unwrap_or_default();
        if let Some(kept) = &kept {
            returns::check(self.session, kept, &plan, &pins, &layout, reset, &cleared)?;
        }
        self.declare_created(&plan, |_| true)?;
        let gone = match reset.map(|reset| reset.state) {
            Some(ResetState::Clear) => layout.internal_partitions.keys().cloned().collect(),
            Some(ResetState::Recompute) => {
                plan.stores().filter(|it| cleared.contains(&it.name)).map(|it| it.changelog.clone()).collect()
            }
            Some(ResetState::Rewrite) => {
                self.host.pods_know(&[REWRITE_FEATURE.to_owned()].into())?;
                ranges::lost_changelogs(self.session, &plan, &pinned)?
            }
            Some(ResetState::Keep | ResetState::CountTwice) | None => BTreeSet::new(),
        };
        let (mut sound, mut renewed) = (layout.clone(), layout);
        sound.internal_partitions.retain(|topic, _| !gone.contains(topic));
        renewed.internal_partitions.retain(|topic, _| gone.contains(topic));
        pins.extend(self.declare_internal(&plan, &sound, &pinned, None)?);
        Ok(Draft { plan, pins, renewed, history, edit })
    }

    fn check_pods(&self, features: &BTreeSet<String>) -> Result<(), Blocker> {
        let running = self.session.state.deployment.as_ref();
        running.map_or(Ok(()), |running| self.host.pods_know(&(features - &running.features)))
    }

    /// The offsets move in the transaction that marks the reset as done, so it runs exactly once.
    fn put_in_force(&mut self, mut draft: Draft, reset: Option<&Reset>) -> Result<(), Blocker> {
        let (running, kept) = (self.session.state.deployment.clone(), self.kept(reset));
        let mut needs_stop = draft.edit.as_ref().is_some_and(|edit| edit.needs_stop);
        if let Some(kept) = kept.as_ref().filter(|kept| draft.edit.is_none() && kept.plan.has_orders()) {
            draft.plan = edits::without_drain(self.session, kept)?;
            needs_stop = edit::ends_merge(&kept.plan, &draft.plan);
        }
        if draft.edit.is_none()
            && reset.is_none()
            && running.as_deref() == Some(&self.deployment(&draft, None)?)
        {
            return Ok(());
        }
        if let Some(reset) = reset {
            self.check_reset(&draft, reset)?;
            self.stop_for(reset)?;
            // Only now can no pod write a changelog any more.
            draft.pins.extend(self.declare_internal(
                &draft.plan,
                &draft.renewed,
                &Pins::new(),
                Some(reset.sequence),
            )?);
        } else if needs_stop {
            self.session.stop_all_tasks(None)?;
        }

        let (plan, mut offsets) = self.order(&draft, reset)?;
        if let Some((kept, edit)) = kept.as_ref().zip(draft.edit.as_ref()) {
            draft.history.note_edit(&kept.plan, &plan, &edit.drain);
        }
        draft.plan = plan;
        let mut deployment = self.deployment(&draft, reset)?;
        deployment.revision = deployment.revision.saturating_add(1);
        let (revision, tasks, moved) = (deployment.revision, deployment.task_ids().count(), offsets.len());
        if let Some(edit) =
            draft.edit.as_ref().filter(|it| reset.is_some() || (needs_stop && !it.superseded.is_empty()))
        {
            let state = reset.map_or(ResetState::Keep, |reset| reset.state);
            ranges::carry(self.session, &deployment, (state, &edit.cleared.stores), &mut offsets)?;
        }
        let done =
            reset.map(|reset| ControlRecord::Reset(ResetRecord { sequence: reset.sequence, done: true }));
        let records: Vec<_> =
            [ControlRecord::Deployment(Box::new(deployment))].into_iter().chain(done).collect();
        self.session.commit_with_offsets(&records, &offsets)?;

        self.host.note("Deployed", format!("revision {revision} of the plan has {tasks} tasks"));
        if let Some(reset) = reset {
            self.host.note("ResetDone", format!("reset {} moved {moved} offsets", reset.sequence));
        }
        Ok(())
    }

    /// The plan with its orders, and the offsets that go with it.
    fn order(
        &self,
        Draft { plan, pins, history, edit, .. }: &Draft,
        reset: Option<&Reset>,
    ) -> Result<(Plan, Offsets), Blocker> {
        let moves = Mover { session: self.session, plan, pins, history }.moves(edit.as_ref(), reset)?;
        let (mut plan, kept, none) = (plan.clone(), self.kept(reset), Plan::default());
        let old = kept.as_ref().map_or(&none, |kept| &kept.plan);
        if let Some(edit) = edit {
            let revision = self.session.state.deployment.as_ref().map_or(0, |running| running.revision);
            edit.order(old, &mut plan, revision + 1, &moves.read);
        }
        if edit.is_some() || reset.is_some() {
            edit::merge_partitions(old, &mut plan, &moves.merged)?;
        }
        Ok((plan, moves.offsets))
    }

    /// With the revision of the one in force.
    fn deployment(
        &self,
        Draft { plan, pins, history, .. }: &Draft,
        reset: Option<&Reset>,
    ) -> Result<Deployment, Blocker> {
        let (running, kept, clear) =
            (self.session.state.deployment.as_ref(), self.kept(reset), clearing(reset));
        let epochs = running.map_or((0, 0), |running| (running.state_epoch, running.identity_epoch));
        Ok(Deployment {
            revision: running.map_or(0, |running| running.revision),
            table_starts: tables::starts(self.session, kept.as_deref(), plan, pins)?,
            past_inputs: kept.map(|kept| returns::past_inputs(&kept, plan)).unwrap_or_default(),
            history: history.clone(),
            features: plan.features(),
            commit_interval_ms: self.spec.commit_interval_ms(),
            tasks: bind::task_counts(&bind::layout(plan, pins, pins)?),
            plan: plan.clone(),
            pins: pins.clone(),
            state_epoch: clear.map_or(epochs.0, |reset| reset.sequence),
            identity_epoch: clear.filter(|reset| reset.identity).map_or(epochs.1, |reset| reset.sequence),
        })
    }

    fn due_reset(&mut self) -> Result<Option<Reset>, Blocker> {
        let last = self.session.state.reset.unwrap_or(ResetRecord { sequence: 0, done: true });
        let due =
            |reset: &Reset| reset.sequence > last.sequence || reset.sequence == last.sequence && !last.done;
        let reset = self.spec.reset.clone().filter(due);
        if reset.is_none() && !last.done {
            self.session.commit(&[ControlRecord::Reset(ResetRecord { done: true, ..last })])?;
            let note =
                format!("reset {} left the spec before it was done; no offset has moved", last.sequence);
            self.host.note("ResetWithdrawn", note);
        }
        // A cluster refuses these at once, but a file has not been through one.
        let is_malformed = |reset: &Reset| match reset.state {
            ResetState::Recompute => reset.stores.is_empty() || !reset::given(reset).is_empty(),
            ResetState::Keep | ResetState::CountTwice | ResetState::Clear | ResetState::Rewrite => {
                !reset.stores.is_empty()
            }
        };
        if reset.as_ref().is_some_and(is_malformed) {
            let rule = "spec.reset: state: Recompute needs stores and takes no to.offsets, and no other state takes stores";
            return Err(Blocker::new("InvalidReset", rule));
        }
        Ok(reset)
    }

    /// A reset revokes and fences before it touches anything, or a pod that missed it would go on
    /// from its old state.
    fn stop_for(&mut self, reset: &Reset) -> Result<(), Blocker> {
        let begun = ResetRecord { sequence: reset.sequence, done: false };
        let starts = self.session.state.reset != Some(begun);
        self.session.stop_all_tasks(starts.then_some(ControlRecord::Reset(begun)))?;
        if starts {
            let note = format!("reset {} has stopped all tasks", reset.sequence);
            self.host.note("ResetStarted", note);
        }
        Ok(())
    }

    fn find_inputs(&mut self, plan: &Plan) -> Result<Pins, Blocker> {
        let inputs = bind::inputs(plan);
        self.declare_created(plan, |topic| inputs.contains(topic))?;
        let found = all(self.session.admin.describe_topics(&Vec::from_iter(inputs))?)?;
        let pin = |(name, topic): (String, Option<TopicDescription>)| match topic {
            Some(topic) => Ok((name, PinnedTopic { id: topic.id, partitions: topic.partition_count() })),
            None => Err(Blocker::new(
                "InputMissing",
                format!("the input topic {name} does not exist; make it, for example with a ManagedTopic"),
            )),
        };
        found.into_iter().map(pin).collect()
    }

    fn declare_created(&mut self, plan: &Plan, include: impl Fn(&str) -> bool) -> Result<(), Blocker> {
        let created =
            plan.topics.iter().filter(|topic| topic.role == TopicRole::Created && include(&topic.topic.name));
        self.host.created(&created.collect::<Vec<_>>())
    }

    fn declare_internal(
        &mut self,
        plan: &Plan,
        layout: &Layout,
        pinned: &Pins,
        clear: Option<u64>,
    ) -> Result<Pins, Blocker> {
        let local = plan.topics.iter().filter(|planned| planned.topic.connection.is_none());
        let needs = |planned: &PlannedTopic| layout.internal_partitions.get(&planned.topic.name).copied();
        let wanted: Vec<_> = local.filter_map(|planned| Some((planned, needs(planned)?))).collect();
        // Checked before the host sees the counts, which would make it add partitions.
        check_partitions(pinned, layout)?;
        let mut pins = self.host.internal(&wanted, pinned, clear)?;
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

fn clearing(reset: Option<&Reset>) -> Option<&Reset> {
    reset.filter(|reset| reset.state == ResetState::Clear)
}

fn check_partitions(pins: &Pins, layout: &Layout) -> Result<(), Blocker> {
    for (topic, needed) in &layout.internal_partitions {
        if let Some(has) = pins.get(topic).map(|pin| pin.partitions).filter(|has| has != needed) {
            let misfit = format!("{topic} has {has} partitions, and the plan needs {needed}");
            return Err(Blocker::new(
                "PartitionsDiffer",
                format!("{misfit}; undo the edit, or {START_OVER}"),
            ));
        }
    }
    Ok(())
}
