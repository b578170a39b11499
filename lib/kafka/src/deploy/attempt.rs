//! Takes an app's spec to the deployment in its control topic, with a reset on the way if one is due.
//!
//! Each attempt starts from what the control topic says, and goes as far as it can. So a reset
//! resumes wherever its writer died.

use std::collections::BTreeSet;

use weir_crds::app::{Reset, ResetState, StreamAppSpec};
use weir_plan::{
    Layout, Plan, PlannedTopic, REWRITE_FEATURE, TopicRole,
    control::{ControlRecord, Deployment, PinnedTopic, ResetRecord},
};

use super::{
    Blocker,
    bind::{self, Pins},
    offsets, ranges, returns,
    session::Session,
    tables, takeover,
};
use crate::{TopicDescription, admin::all};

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
/// After a reset every grant has ended, and the caller gives new ones.
pub fn deploy(session: &mut Session, spec: &StreamAppSpec, host: &mut dyn Host) -> Result<(), Blocker> {
    Attempt { session, spec, host }.run()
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

impl Attempt<'_> {
    fn run(&mut self) -> Result<(), Blocker> {
        let reset = self.due_reset()?;
        let clear =
            reset.as_ref().filter(|reset| reset.state == ResetState::Clear).map(|reset| reset.sequence);
        let running = self.session.state.deployment.clone();
        let kept = running.as_deref().filter(|_| clear.is_none());
        let pinned = kept.map(|kept| kept.pins.clone()).unwrap_or_default();

        let plan = weir_plan::compile(self.spec, &self.session.application_id, kept.map(|kept| &kept.plan))?;
        let features = plan.features();
        if let Some(running) = &running {
            self.host.pods_know(&(&features - &running.features))?;
        }
        let rebound = |topic: &str| reset.as_ref().is_some_and(|reset| offsets::moves(reset, topic));
        let mut pins = bind::pin_inputs(&plan, &self.find_inputs(&plan)?, &pinned, rebound);
        let layout = bind::layout(&plan, &pins, &pinned)?;
        if running.is_none() && clear.is_none() {
            let may_go_on = self.spec.internal_topics.adopt || self.host.has_run();
            takeover::check_leftovers(self.session, may_go_on, &plan, &layout)?;
        }
        if let Some(kept) = kept {
            returns::check(self.session, kept, &plan, &pins, &layout, reset.as_ref())?;
        }
        self.declare_created(&plan, |_| true)?;
        let (mut sound, mut renewed) = (layout.clone(), layout.clone());
        if clear.is_some() {
            sound.internal_partitions.clear();
        } else if reset.as_ref().is_some_and(|reset| reset.state == ResetState::Rewrite) {
            self.host.pods_know(&[REWRITE_FEATURE.to_owned()].into())?;
            let gone = ranges::lost_changelogs(self.session, &plan, &pinned)?;
            sound.internal_partitions.retain(|topic, _| !gone.contains(topic));
        }
        renewed.internal_partitions.retain(|topic, _| !sound.internal_partitions.contains_key(topic));
        pins.extend(self.declare_internal(&plan, &sound, &pinned, None)?);
        if let Some(reset) = &reset {
            offsets::check(self.session, &plan, &pins, reset)?;
            self.stop_for(reset)?;
            // Only now can no pod write a changelog any more.
            pins.extend(self.declare_internal(&plan, &renewed, &Pins::new(), Some(reset.sequence))?);
        }

        let epochs = running.as_ref().map_or((0, 0), |running| (running.state_epoch, running.identity_epoch));
        let new_identity = clear.filter(|_| reset.as_ref().is_some_and(|reset| reset.identity));
        let deployment = Deployment {
            revision: running.as_ref().map_or(0, |running| running.revision),
            table_starts: tables::starts(self.session, kept, &plan, &pins)?,
            past_inputs: kept.map(|kept| returns::past_inputs(kept, &plan)).unwrap_or_default(),
            plan,
            features,
            commit_interval_ms: self.spec.commit_interval_ms(),
            tasks: bind::task_counts(&layout),
            pins,
            state_epoch: clear.unwrap_or(epochs.0),
            identity_epoch: new_identity.unwrap_or(epochs.1),
        };
        if reset.is_none() && running.as_deref() == Some(&deployment) {
            return Ok(());
        }
        self.commit(deployment, reset.as_ref())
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

    /// The offsets move in the transaction that marks the reset as done, so it runs exactly once.
    fn commit(&mut self, mut deployment: Deployment, reset: Option<&Reset>) -> Result<(), Blocker> {
        deployment.revision = deployment.revision.saturating_add(1);
        let (revision, tasks) = (deployment.revision, deployment.task_ids().count());
        let mut offsets = offsets::starting(self.session, &deployment.plan, &deployment.pins)?;
        let (mut records, mut moved) = (Vec::new(), 0);
        if let Some(reset) = reset {
            offsets.extend(offsets::after_reset(self.session, &deployment.plan, &deployment.pins, reset)?);
            moved = offsets.len();
            ranges::carry(self.session, &deployment, reset.state, &mut offsets)?;
            records.push(ControlRecord::Reset(ResetRecord { sequence: reset.sequence, done: true }));
        }
        records.insert(0, ControlRecord::Deployment(Box::new(deployment)));
        self.session.commit_with_offsets(&records, &offsets)?;

        self.host.note("Deployed", format!("revision {revision} of the plan has {tasks} tasks"));
        if let Some(reset) = reset {
            self.host.note("ResetDone", format!("reset {} moved {moved} offsets", reset.sequence));
        }
        Ok(())
    }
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
