//! Takes an app's spec to the deployment in its control topic, with a drain or a reset on the way if one is due.
//!
//! Each attempt starts from what the control topic says, and goes as far as it can. So either
//! resumes wherever its writer died.

use std::collections::BTreeSet;

use weir_crds::{
    Reason,
    app::{Reset, ResetState, StreamAppSpec},
};
use weir_plan::{
    Plan,
    control::{ControlRecord, Deployment, ResetRecord},
    edit::{self, Progress, reset},
};

use super::{
    NotReady,
    attempt::{Attempt, clearing},
    bind::{self, Pins},
    edits,
    environment::Environment,
    moves::OffsetMover,
    offsets, ranges, readded, secrets,
    session::{Offsets, Session},
    tables,
    validate::ValidatedPlan,
};

/// Writes nothing if the deployment in force is the right one. If it fails, that one stays in force.
/// After a reset, and after some edits, every grant has ended, and the caller gives new ones.
///
/// `may_run` sees the plan before anything is made, moved or stopped for it.
///
/// While it returns progress, the edit needs further attempts. During a drain, the old plan is still in force.
pub fn deploy(
    session: &mut Session,
    spec: &StreamAppSpec,
    environment: &mut dyn Environment,
    may_run: impl Fn(&Plan) -> Result<(), NotReady>,
) -> Result<Option<Progress>, NotReady> {
    if let Err(not_ready) = (Attempt { session, spec, environment }).run(may_run) {
        if ends_drain(&not_ready.reason) && !session.broken {
            edits::go_on_alone(session)?;
        }
        return Err(not_ready);
    }
    edits::progress(session)
}

/// False if the edit will go on.
fn ends_drain(reason: &Reason) -> bool {
    use weir_crds::reason::Class::*;
    match reason.class() {
        Deploying | RequestFailed => false,
        Normal | TopicChanging | Awaited | Obstructed | MayPass | NeedsPerson | EditRefused
        | DeletionDelayed | TopicReturned => true,
    }
}

impl Attempt<'_> {
    fn run(&mut self, may_run: impl Fn(&Plan) -> Result<(), NotReady>) -> Result<(), NotReady> {
        self.pin_secrets()?;
        let reset = self.due_reset()?;
        let (reset, kept) = (reset.as_ref(), self.kept(reset.as_ref()));
        let previous = kept.as_ref().map(|kept| &kept.plan);
        let plan = weir_plan::compile(self.spec, &self.session.application_id, previous)?;
        may_run(&plan)?;
        let validated = self.validate(plan, reset)?;
        let (Some(kept), Some(edit)) = (&kept, &validated.edit) else {
            return self.put_in_force(validated, reset);
        };

        let drain = edit.drain.clone();
        if drain.is_empty() {
            return self.put_in_force(validated, reset);
        }
        // A drain holds inputs and sends results early, so nothing may be left to refuse.
        let mut resets_first = false;
        if let Some(reset) = reset {
            resets_first = offsets::only_goes_on(self.session, &kept.plan, reset)?;
            let old =
                resets_first.then(|| self.validate(kept.plan.without_orders(), Some(reset))).transpose()?;
            self.check_reset(old.as_ref().unwrap_or(&validated), reset)?;
        }
        let has_begun = self.session.state.reset.is_some_and(|reset| !reset.done);
        if has_begun && !resets_first && kept.plan.drain != drain {
            let message = "this edit has to drain, and the reset has stopped all tasks; undo it until the reset is done";
            return Err(NotReady::new(Reason::UnsafeEdit, message));
        }
        let is_drained = edits::drain(self.session, kept, &drain, &validated.plan)?;
        // A reset that steps over a record, or mends a changelog, may be what the drain is waiting for.
        match self.kept(None).filter(|_| resets_first) {
            Some(held) => {
                let mut old = self.validate(held.plan.without_orders(), reset)?;
                edit::keep_holds(&held.plan, &mut old.plan);
                self.put_in_force(old, reset)
            }
            None if is_drained => self.put_in_force(validated, reset),
            None => Ok(()),
        }
    }

    /// The first plan comes before any pod. It gets its pins whatever has become of the spec since.
    fn pin_secrets(&mut self) -> Result<(), NotReady> {
        let Some(running) = self.session.state.deployment.clone() else { return Ok(()) };
        let features = self.pinned(running.features.clone(), Some(&running));
        if features == running.features {
            return Ok(());
        }
        let deployment = Deployment { revision: running.revision + 1, features, ..(*running).clone() };
        self.session.commit(&[ControlRecord::Deployment(Box::new(deployment))])
    }

    fn pinned(&self, features: BTreeSet<String>, before: Option<&Deployment>) -> BTreeSet<String> {
        secrets::pinned(features, before.map(|before| &before.features), |name| {
            self.environment.secret_pin(name)
        })
    }

    /// What is refused is better refused while the tasks run.
    fn check_reset(&self, validated: &ValidatedPlan, reset: &Reset) -> Result<(), NotReady> {
        offsets::check(self.session, &validated.plan, &validated.pins, reset)?;
        self.kept(Some(reset)).map_or(Ok(()), |_| self.order(validated, Some(reset)).map(drop))
    }

    /// The offsets move in the transaction that marks the reset as done, so it runs exactly once.
    fn put_in_force(&mut self, mut validated: ValidatedPlan, reset: Option<&Reset>) -> Result<(), NotReady> {
        let (running, kept) = (self.session.state.deployment.clone(), self.kept(reset));
        let mut needs_stop = validated.edit.as_ref().is_some_and(|edit| edit.needs_stop);
        if let Some(kept) = kept.as_ref().filter(|kept| validated.edit.is_none() && kept.plan.has_orders()) {
            validated.plan = edits::without_drain(self.session, kept)?;
            needs_stop = edit::ends_merge(&kept.plan, &validated.plan);
        }
        if validated.edit.is_none()
            && reset.is_none()
            && running.as_deref() == Some(&self.deployment(&validated, None)?)
        {
            return Ok(());
        }
        if let Some(reset) = reset {
            self.check_reset(&validated, reset)?;
            self.stop_for(reset)?;
            // Only now can no pod write a changelog any more.
            validated.pins.extend(self.declare_internal(
                &validated.plan,
                &validated.renewed,
                &Pins::new(),
                Some(reset.sequence),
            )?);
        } else if needs_stop {
            self.session.stop_all_tasks(None)?;
        }

        let (plan, mut offsets) = self.order(&validated, reset)?;
        if let Some((kept, edit)) = kept.as_ref().zip(validated.edit.as_ref()) {
            validated.history.note_edit(&kept.plan, &plan, &edit.drain);
        }
        validated.plan = plan;
        let mut deployment = self.deployment(&validated, reset)?;
        deployment.revision = deployment.revision.saturating_add(1);
        let (revision, tasks, moved) = (deployment.revision, deployment.task_ids().count(), offsets.len());
        if let Some(edit) =
            validated.edit.as_ref().filter(|it| reset.is_some() || (needs_stop && !it.superseded.is_empty()))
        {
            let state = reset.map_or(ResetState::Keep, |reset| reset.state);
            ranges::carry(self.session, &deployment, (state, &edit.cleared.stores), &mut offsets)?;
        }
        let done =
            reset.map(|reset| ControlRecord::Reset(ResetRecord { sequence: reset.sequence, done: true }));
        let records: Vec<_> =
            [ControlRecord::Deployment(Box::new(deployment))].into_iter().chain(done).collect();
        self.session.commit_with_offsets(&records, &offsets)?;

        self.environment.note(Reason::Deployed, format!("revision {revision} of the plan has {tasks} tasks"));
        if let Some(reset) = reset {
            self.environment
                .note(Reason::ResetDone, format!("reset {} moved {moved} offsets", reset.sequence));
        }
        Ok(())
    }

    /// The plan with its orders, and the offsets that go with it.
    fn order(
        &self,
        ValidatedPlan { plan, pins, history, edit, .. }: &ValidatedPlan,
        reset: Option<&Reset>,
    ) -> Result<(Plan, Offsets), NotReady> {
        let moves = OffsetMover { session: self.session, plan, pins, history }.moves(edit.as_ref(), reset)?;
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
        ValidatedPlan { plan, pins, history, .. }: &ValidatedPlan,
        reset: Option<&Reset>,
    ) -> Result<Deployment, NotReady> {
        let (running, kept, clear) =
            (self.session.state.deployment.as_ref(), self.kept(reset), clearing(reset));
        let epochs = running.map_or((0, 0), |running| (running.state_epoch, running.identity_epoch));
        Ok(Deployment {
            revision: running.map_or(0, |running| running.revision),
            features: self.pinned(plan.features(), kept.as_deref()),
            table_starts: tables::starts(self.session, kept.as_deref(), plan, pins)?,
            past_inputs: kept.map(|kept| readded::past_inputs(&kept, plan)).unwrap_or_default(),
            history: history.clone(),
            commit_interval_ms: self.spec.commit_interval_ms(),
            tasks: bind::task_counts(&bind::layout(plan, pins, pins)?),
            plan: plan.clone(),
            pins: pins.clone(),
            state_epoch: clear.map_or(epochs.0, |reset| reset.sequence),
            identity_epoch: clear.filter(|reset| reset.identity).map_or(epochs.1, |reset| reset.sequence),
        })
    }

    fn due_reset(&mut self) -> Result<Option<Reset>, NotReady> {
        let last = self.session.state.reset.unwrap_or(ResetRecord { sequence: 0, done: true });
        let due =
            |reset: &Reset| reset.sequence > last.sequence || reset.sequence == last.sequence && !last.done;
        let reset = self.spec.reset.clone().filter(due);
        if reset.is_none() && !last.done {
            self.session.commit(&[ControlRecord::Reset(ResetRecord { done: true, ..last })])?;
            let note =
                format!("reset {} left the spec before it was done; no offset has moved", last.sequence);
            self.environment.note(Reason::ResetWithdrawn, note);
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
            return Err(NotReady::new(Reason::InvalidReset, rule));
        }
        Ok(reset)
    }

    /// A reset revokes and fences before it touches anything, or a pod that missed it would go on
    /// from its old state.
    fn stop_for(&mut self, reset: &Reset) -> Result<(), NotReady> {
        let begun = ResetRecord { sequence: reset.sequence, done: false };
        let starts = self.session.state.reset != Some(begun);
        self.session.stop_all_tasks(starts.then_some(ControlRecord::Reset(begun)))?;
        if starts {
            let note = format!("reset {} has stopped all tasks", reset.sequence);
            self.environment.note(Reason::ResetStarted, note);
        }
        Ok(())
    }
}
