//! A session that has initialised: it follows the control topic and the topics, and passes the rest to its parts.

use std::{mem, sync::Arc};

use weir_plan::{
    TopicRef,
    control::{ControlState, Deployment, Standing},
};

use crate::{
    binding::ActivePlan,
    context::Context,
    effect::{Effect, Purpose, SessionEffect, StartEffect},
    end::End,
    event::{Event, KafkaSnapshot},
    failure::Failure,
    housekeeping::Housekeeping,
    queries::Queries,
    slots::Slots,
    topics::{TopicMetadata, TopicState},
    unit::Unit,
};

pub struct Session {
    /// The state in force.
    control: Arc<ControlState>,
    /// A state comes into force only once its new topics are described, and a cluster may be slow to do that.
    describing: Option<Describing>,
    /// The latest state, which waits for the one before it.
    next_control: Option<Arc<ControlState>>,
    /// False until the first state has come into force.
    is_started: bool,
    max_batch_bytes: usize,
    slots: Slots,
    queries: Queries,
    housekeeping: Housekeeping,
}

struct Describing {
    control: Arc<ControlState>,
    /// Empty unless the deployment is a new one.
    plan_topics: Vec<TopicRef>,
    query_topics: Vec<TopicRef>,
}

impl Session {
    /// `control` was read after the initialisation, and may have a later deployment than `plan`.
    pub fn start(
        cx: &mut Context,
        control: Arc<ControlState>,
        plan: ActivePlan,
        max_batch_bytes: usize,
    ) -> Self {
        let (deployment, topics) = (plan.deployment.clone(), plan.topics.clone());
        cx.emit(StartEffect::StartThreads { probes_queries: cx.query_failures.probes, deployment, topics });
        cx.emit(SessionEffect::FollowTopologies);
        Self {
            next_control: Some(control.clone()),
            control,
            describing: None,
            is_started: false,
            max_batch_bytes,
            slots: Slots::new(plan),
            queries: Queries::new(max_batch_bytes),
            housekeeping: Housekeeping::new(cx.now),
        }
    }

    pub fn handle(&mut self, cx: &mut Context, event: Event) -> Result<(), End> {
        match event {
            Event::Control(control) => self.next_control = Some(control),
            Event::Described(Purpose::Control, topics) => {
                if let Some(describing) = self.describing.take() {
                    self.take_control(cx, describing, &topics?)?;
                }
            }
            Event::Described(Purpose::Queries(revision), topics) => {
                self.queries.take_check(cx, &self.control, revision, topics.ok())?;
            }
            Event::Snapshot(snapshot) => self.take_snapshot(cx, *snapshot)?,
            Event::StoredTasks(stored) => self.slots.remove_departed(cx, &self.control, &stored),
            Event::CertificateSent => self.housekeeping.certificate_sent(),
            Event::Prepared(attempt, prepared) => self.slots.prepared(cx, attempt, prepared),
            Event::Restored(attempt) => self.slots.restored(cx, attempt),
            Event::Failed(attempt, failure) => self.slots.failed(cx, &attempt, failure),
            Event::Closed(unit) => self.slots.closed(&unit),
            Event::Inspected { attempt, needs_restore, is_incomplete } => {
                self.slots.inspected(cx, attempt, needs_restore, is_incomplete);
            }
            Event::InspectionOutdated(attempt) => self.slots.inspect_again(cx, &attempt),
            Event::OffsetsRead(offsets) => self.slots.offsets_read(cx, offsets),
            Event::RevokedCommitted(committed) => self.slots.revoked_committed(cx, &committed),
            Event::ReleasesWritten(tasks) => self.slots.releases_written(&tasks),
            Event::Tick
            | Event::Terminate
            | Event::Abort(_)
            | Event::SessionClosed(_)
            | Event::IdentitySaved(_)
            | Event::SuspectCleared(_)
            | Event::NoControlTopic
            | Event::Deployed { .. } => {}
        }
        Ok(())
    }

    /// Does all that is due. It follows every event.
    pub fn settle(&mut self, cx: &mut Context) -> Result<(), End> {
        self.follow_control(cx)?;
        self.housekeeping.announce_certificate(cx, &self.control);
        if !self.is_started {
            return Ok(());
        }
        self.slots.reconcile(cx, &self.control)?;
        if cx.config.serves_reads {
            cx.emit(SessionEffect::Publish(self.control.clone(), self.slots.local_copies()));
        }
        self.housekeeping.run(cx, &mut self.slots);
        self.queries.check(cx);

        // Only an operator could take the tasks off our hands.
        let awaits_revocation = !cx.config.is_standalone && self.slots.has_grants();
        let is_drained = cx.drain_until.is_some_and(|until| !awaits_revocation || cx.now >= until);
        if is_drained && !self.slots.is_releasing() { Err(End::Terminated) } else { Ok(()) }
    }

    pub fn commit_all(&mut self, cx: &mut Context) {
        self.slots.commit_all(cx);
    }

    fn follow_control(&mut self, cx: &mut Context) -> Result<(), End> {
        let Some(control) = self.next_control.take_if(|_| self.describing.is_none()) else { return Ok(()) };
        let current = &self.slots.plan.deployment;
        let new = control.deployment.as_ref().filter(|new| !Arc::ptr_eq(new, current) && *new != current);
        let plan_topics = new.map(|new| cx.config.topics_of(new)).unwrap_or_default();
        let query_topics = self.queries.new_topics(&control);
        let topics = [plan_topics.as_slice(), &query_topics].concat();
        let describing = Describing { control, plan_topics, query_topics };
        if topics.is_empty() {
            return self.take_control(cx, describing, &TopicMetadata::default());
        }
        cx.emit(Effect::DescribeTopics(Purpose::Control, topics));
        self.describing = Some(describing);
        Ok(())
    }

    /// All but the assignments, which `reconcile` reads afterwards.
    fn take_control(&mut self, cx: &mut Context, new: Describing, topics: &TopicMetadata) -> Result<(), End> {
        self.control = new.control;
        if cx.config.standing(&self.control) == Standing::Retired {
            return Err(End::Retired);
        }
        let pod = self.control.pods.get(&cx.config.ordinal);
        if pod.is_some_and(|pod| pod.duplicate_process_id == Some(cx.identity.process_id)) {
            tracing::warn!("another pod has this process id; making a new one");
            cx.emit(Effect::SaveIdentity { identity: cx.identity, renews: true });
        }
        let deployment = cx.config.own_deployment(&self.control).cloned();
        let deployment = deployment.ok_or(End::Outdated("the control topic has another owner"))?;
        if !new.plan_topics.is_empty() {
            check_for_reset(&self.slots.plan.deployment, &deployment)?;
            self.replace_plan(cx, deployment, topics.only(&new.plan_topics))?;
        }
        self.queries.follow(cx, &self.control, topics.only(&new.query_topics))?;
        if !mem::replace(&mut self.is_started, true) {
            // The pod is ready only once its status lists its tasks.
            self.slots.reconcile(cx, &self.control)?;
            cx.show_problem(None);
            tracing::info!(revision = self.slots.plan.deployment.revision, "initialised");
        }
        Ok(())
    }

    fn take_snapshot(&mut self, cx: &mut Context, snapshot: KafkaSnapshot) -> Result<(), End> {
        self.housekeeping.snapshot_taken();
        if snapshot.have_connections_changed {
            return Err(End::Outdated("the connection settings have changed"));
        }
        if let Some(outage) = snapshot.outage.as_ref().filter(|_| cx.problem.is_none()) {
            tracing::warn!(reason = outage.reason.as_str(), "{}", outage.message);
        }
        cx.show_problem(snapshot.outage);
        // The next start writes such a changelog anew, while the volume still has what it lost.
        snapshot
            .trimmed
            .into_iter()
            .for_each(|task| self.slots.fail(cx, &Unit::Task(task), Failure::Recheck));
        if let Some(problem) = snapshot.group_in_use {
            return Err(End::Failed(problem));
        }
        if snapshot.is_edit_due {
            return Err(End::EditDue);
        }
        let plan = &self.slots.plan;
        match snapshot.topics.filter(|topics| *topics != *plan.topics) {
            Some(topics) if Arc::ptr_eq(&snapshot.deployment, &plan.deployment) => {
                if cx.config.is_standalone {
                    return Err(End::Outdated("a topic has changed"));
                }
                self.replace_plan(cx, snapshot.deployment, topics)
            }
            _ => Ok(()),
        }
    }

    fn replace_plan(
        &mut self,
        cx: &mut Context,
        deployment: Arc<Deployment>,
        mut topics: TopicMetadata,
    ) -> Result<(), End> {
        // A control topic that is gone changes no grant. Its successor has to be read from its start.
        let (plan, control_topic) = (&mut self.slots.plan, cx.config.control_topic());
        match (plan.topics.present(&control_topic), topics.present(&control_topic)) {
            (Some(before), Some(now)) if before.id != now.id => {
                return Err(End::Outdated("the control topic was made again"));
            }
            (Some(before), None) => drop(topics.0.insert(control_topic, TopicState::Present(before))),
            _ => {}
        }
        if topics.max_batch_bytes(&deployment.plan, cx.config.max_batch_bytes) < self.max_batch_bytes {
            return Err(End::Outdated("a topic takes smaller batches than the producer makes"));
        }
        *plan = ActivePlan::new(deployment, topics, plan.number + 1);
        cx.emit(SessionEffect::LoadPlan(plan.deployment.clone(), plan.topics.clone()));
        Ok(())
    }
}

fn check_for_reset(old: &Deployment, new: &Deployment) -> Result<(), End> {
    if (new.state_epoch, new.identity_epoch) != (old.state_epoch, old.identity_epoch) {
        return Err(End::Outdated("the app was reset"));
    }
    // The session's clients know the old topic's id and leader epochs.
    if new.pins.iter().any(|(topic, pin)| old.pins.get(topic).is_some_and(|old| old.id != pin.id)) {
        return Err(End::Outdated("a reset has replaced a topic"));
    }
    Ok(())
}
