//! The driver's loop: keep a session, deploy the spec, place the tasks, and say how things stand.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use kube::{ResourceExt, runtime::reflector::ObjectRef};
use weir_crds::{DeletionPolicy, topic::ManagedTopicSpec};
use weir_deploy::{self as deploy, Claim, NotReady, Session};
use weir_kafka::{IdleGroupMember, MemberState};
use weir_plan::{
    Plan, TaskId, TopicId,
    control::{ControlState, Owner},
};

use super::{
    access::Tenant,
    dispatch::{QueryDispatcher, publish},
    edit::EditWatch,
    limits::condition_reason,
    moves::{Places, Round, TaskMover},
    orders::Orders,
    pod_tracker::{Expectations, PodTracker},
    shared::Shared,
    status::{Figures, PlacementStatus},
    summary::Snapshot,
    topics::{self, OperatorEnvironment},
    versions::{self, Versions},
    view::Members,
};

pub fn run(shared: &Shared) {
    let mut driver = Driver::new(shared);
    let mut last = None;
    // The guard has to go before the round, or new orders would wait for it.
    while let Some(orders) = { shared.orders.lock().clone() } {
        driver.round(&orders);
        driver.wait(&orders);
        last = Some(orders);
    }
    *shared.waker.lock() = None;
    if let Some(orders) = last {
        shared.services.metrics.forget(&orders.app.namespace().unwrap_or_default(), &orders.label());
    }
}

/// The outcome of the last attempt to deploy, and when to make another.
struct Deployed {
    /// The generation of the spec, the versions of the `ManagedTopic`s, and the generations of the connections.
    from: (Option<i64>, Vec<Option<String>>, Vec<Option<i64>>),
    again_at: Instant,
    outcome: Result<(), NotReady>,
    topics: BTreeMap<String, ManagedTopicSpec>,
}

struct Driver<'a> {
    shared: &'a Shared,
    session: Option<Session>,
    /// The epoch of the connection and the id of the control topic, when the session was opened.
    opened_on: Option<(u64, TopicId)>,
    /// Why the last session failed, and when to open another.
    failure: Option<(NotReady, Instant)>,
    /// A first failure is retried at once: mostly it only means that a pod fenced an idle writer.
    failed_before: bool,
    /// The last that was read. It outlasts the session, so that status goes on while Kafka is away.
    last_state: ControlState,
    deployed: Option<Deployed>,
    edit: EditWatch,
    group_checked: bool,
    /// Why the plan in force may not run.
    forbidden: Option<NotReady>,
    idle_member: Option<IdleGroupMember>,
    mover: TaskMover,
    dispatcher: QueryDispatcher,
    wound_up: bool,
    rebuilds_told: BTreeSet<(String, TaskId, String)>,
}

impl<'a> Driver<'a> {
    fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            session: None,
            opened_on: None,
            failure: None,
            failed_before: false,
            last_state: ControlState::default(),
            deployed: None,
            edit: EditWatch::default(),
            group_checked: false,
            forbidden: None,
            idle_member: None,
            mover: TaskMover::default(),
            dispatcher: QueryDispatcher::default(),
            wound_up: false,
            rebuilds_told: BTreeSet::new(),
        }
    }

    fn wait(&mut self, orders: &Orders) {
        let interval = self.shared.services.settings.pod_poll_interval;
        // A drain holds inputs back, so its next step must not wait for a poll.
        let next = self.deployed.as_ref().filter(|_| !orders.wind_up);
        let due_in = next.map_or(interval, |next| next.again_at.saturating_duration_since(Instant::now()));
        let timeout = due_in.max(Duration::from_millis(1)).min(interval);
        match self.session.as_mut().map(|session| session.wait(timeout)) {
            Some(Ok(())) => {}
            Some(Err(not_ready)) => self.fail(not_ready),
            None if self.failure.as_ref().is_some_and(|(_, retry_at)| *retry_at <= Instant::now()) => {
                self.failure = None
            }
            None => thread::park_timeout(interval),
        }
    }

    fn fail(&mut self, not_ready: NotReady) {
        tracing::warn!(
            reason = not_ready.reason.as_str(),
            "the control topic cannot be used: {}",
            not_ready.message
        );
        self.close();
        let pause = if self.failed_before {
            self.shared.services.settings.app_retry_interval
        } else {
            Duration::ZERO
        };
        (self.failure, self.failed_before) = (Some((not_ready, Instant::now() + pause)), true);
    }

    fn close(&mut self) {
        *self.shared.waker.lock() = None;
        if let Some(session) = self.session.take() {
            self.last_state = session.state;
        }
        // A deployment that Kafka refuses to take must not end every session before it has placed tasks.
        self.deployed.take_if(|deployed| deployed.outcome.is_ok());
        self.dispatcher.forget_revisions();
    }

    fn round(&mut self, orders: &Orders) {
        let connected = self.connect(orders);
        if let Some(session) = &mut self.session {
            session.unfinished_commits.extend(self.shared.tracker.lock().unfinished_commits());
        }
        let deployed =
            connected.and_then(|()| if orders.wind_up { self.wind_up(orders) } else { self.deploy(orders) });

        // The pods are looked at only now, since the steps above can take seconds.
        let (now, settings) = (Instant::now(), &self.shared.services.settings);
        let tracker = {
            let mut tracker = self.shared.tracker.lock();
            tracker.resize(orders.replicas(), now);
            tracker.clone()
        };
        let spec = &orders.app.spec;
        let expected = Expectations {
            replicas: orders.replicas(),
            replace: orders.replace.as_deref(),
            evacuate: orders.replicas() > 1 && (spec.standbys > 0 || spec.storage.ephemeral),
            failure_timeout: settings.pod_failure_timeout,
            reassign_after: Duration::from_millis(spec.reassign_after_ms()),
            acceptable_lag: settings.acceptable_lag,
        };
        let mut members = tracker.members(&expected, now);
        if let Some(deployment) = self.session.as_ref().and_then(|session| session.state.deployment.as_ref())
        {
            versions::exclude_old_pods(&tracker, &deployment.features, &mut members);
        }
        let placed = self.place(orders, &tracker, &members, now);
        let not_ready = deployed.err().or(placed.as_ref().err().cloned());
        match &not_ready {
            Some(not_ready)
                if placed.is_err() || self.session.as_ref().is_some_and(|session| session.broken) =>
            {
                let news = self.failed_before;
                self.fail(not_ready.clone());
                if !news {
                    return;
                }
            }
            _ => self.failed_before &= self.session.is_none(),
        }

        let app_name = orders.app.name_any();
        let snapshot = Snapshot {
            app_name: &app_name,
            state: self.session.as_ref().map_or(&self.last_state, |session| &session.state),
            tracker: &tracker,
            members: &members,
            places: &placed.unwrap_or_default(),
            replace: expected.replace,
            failure_timeout: settings.pod_failure_timeout,
            now,
        };
        self.publish(orders, snapshot.summarise(), not_ready);
        self.tell_rebuilds(orders, &tracker);
    }

    /// Nothing is written, and so no pod starts, until the app owns its control topic.
    fn connect(&mut self, orders: &Orders) -> Result<(), NotReady> {
        let control = topics::owned(orders, &topics::control_topic(&orders.app)).map(|pin| pin.id);
        // The ManagedTopics of a deleted app may go first, while the topics themselves are still there.
        let had = self.opened_on.map(|(_, id)| id).filter(|_| orders.wind_up);
        let wanted = orders
            .kafka
            .clone()
            .and_then(|kafka| Ok((kafka, control.or_else(|not_ready| had.ok_or(not_ready))?)));
        let now_on = wanted.as_ref().ok().map(|(kafka, id)| (kafka.epoch, *id));
        if now_on != self.opened_on {
            self.close();
            (self.idle_member, self.deployed) = (None, None);
        }
        let (kafka, _) = wanted?;
        self.opened_on = now_on;
        if let Some((not_ready, _)) = &self.failure {
            return Err(not_ready.clone());
        }
        if self.session.is_none() {
            let opened = Session::open(
                &kafka.settings,
                &kafka.admin,
                &claim(orders, &self.shared.services.installation),
            );
            let session = opened.inspect_err(|not_ready| self.fail(not_ready.clone()))?;
            *self.shared.waker.lock() = Some(session.waker());
            self.session = Some(session);
        }
        Ok(())
    }

    fn deploy(&mut self, orders: &Orders) -> Result<(), NotReady> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let (services, now) = (&self.shared.services, Instant::now());
        let spec = &orders.app.spec;
        let sinks = spec.pipelines.iter().filter_map(|pipeline| pipeline.to.as_ref()?.connection.as_ref());
        let connections = sinks.chain([&spec.connection]);
        let from = (
            orders.app.metadata.generation,
            orders.topics.values().map(|topic| topic.resource_version()).collect(),
            connections.map(|name| services.connections.object(name)?.metadata.generation).collect(),
        );
        let tracker = {
            let mut tracker = self.shared.tracker.lock();
            tracker.resize(orders.replicas(), now);
            tracker.clone()
        };
        let is_pinned = orders.app.spec.sidecar.image.is_some();
        let versions = Versions { app_name: &orders.app.name_any(), tracker: &tracker, is_pinned };
        let may_pin = session.state.deployment.as_ref().is_some_and(|it| versions.may_pin(&it.features));
        if may_pin || self.deployed.as_ref().is_none_or(|last| last.from != from || last.again_at <= now) {
            let mut environment = OperatorEnvironment {
                orders,
                events: &services.events,
                internal_topics: &services.internal_topics,
                versions: &versions,
                wanted: BTreeMap::new(),
            };
            let checked = if self.group_checked { Ok(()) } else { deploy::check_group_is_idle(session) };
            self.group_checked = checked.is_ok();
            session.handed_over = is_handed_over(orders);
            let tenant = Tenant { app: &orders.app, connections: &services.connections };
            let may_run = |plan: &Plan| tenant.check_plan(plan).map_err(|refusal| refusal.not_ready);
            let outcome = checked
                .and_then(|()| deploy::restore_offsets(session))
                .and_then(|()| deploy::deploy(session, spec, &mut environment, may_run));
            match session.state.deployment.as_ref().map_or(Ok(()), |it| tenant.check_plan(&it.plan)) {
                Err(refusal) if refusal.stops => self.forbidden = Some(refusal.not_ready),
                // A check that could not be made lifts nothing.
                Err(refusal) if !refusal.is_verdict() => {}
                _ => self.forbidden = None,
            }
            let (settings, now) = (&services.settings, Instant::now());
            let (outcome, pause) = match outcome {
                Ok(progress) => (Ok(()), self.edit.note(progress, from.0, settings, now)),
                Err(not_ready) => (Err(not_ready), settings.app_retry_interval),
            };
            self.deployed =
                Some(Deployed { from, again_at: now + pause, outcome, topics: environment.wanted });
        }
        if let Some(NotReady { reason, message }) = self.forbidden.clone() {
            session.stop_all_tasks(None)?;
            let is_draining = session.state.deployment.as_ref().is_some_and(|it| !it.plan.drain.is_empty());
            // The offsets must outlast the stop.
            self.keep_group()?;
            let way_on = match is_draining {
                true => {
                    "; the edit has to drain first, so allow the last plan until it has, or add a reset that skips what waits"
                }
                false => "",
            };
            return Err(NotReady::new(reason, format!("the tasks are stopped, since {message}{way_on}")));
        }
        // The first plan comes before any pod, and an image can go back after a plan.
        let in_force = session.state.deployment.as_ref();
        let is_known = in_force.map_or(Ok(()), |deployment| versions.none_lacks(&deployment.features));
        let kept = self.keep_group().and(is_known);
        self.deployed.as_ref().map_or(Ok(()), |deployed| deployed.outcome.clone()).and(kept)
    }

    /// Keeps a paused member in the group, also while the app is suspended. Its subscription stops
    /// Kafka from expiring the offsets, and its presence keeps Kafka Streams out.
    fn keep_group(&mut self) -> Result<(), NotReady> {
        let Some(session) = self.session.as_ref().filter(|_| self.group_checked) else { return Ok(()) };
        let Some(deployment) = &session.state.deployment else { return Ok(()) };
        let group = session.names().group();
        let topics: BTreeSet<_> =
            deploy::sources(&deployment.plan).map(|source| source.topic.clone()).collect();
        if self.idle_member.as_ref().is_none_or(|idle_member| *idle_member.topics() != topics)
            && !topics.is_empty()
        {
            self.idle_member =
                Some(IdleGroupMember::start(&session.settings, &group, &Vec::from_iter(topics))?);
        }
        match self.idle_member.as_ref().map(IdleGroupMember::state) {
            Some(MemberState::Refused(cause)) => Err(deploy::group_in_use(&group, &cause)),
            Some(MemberState::Failing(error)) if error.is_authorization() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn wind_up(&mut self, orders: &Orders) -> Result<(), NotReady> {
        let Some(session) = self.session.as_mut().filter(|_| !self.wound_up) else { return Ok(()) };
        self.idle_member = None;
        session.confirm_owner()?;
        session.stop_all_tasks(None)?;
        // Without a deployment the app never committed, and whatever the group holds is not its own.
        if session.state.deployment.is_some() {
            deploy::save_offsets(session)?;
            if orders.policy == DeletionPolicy::Delete {
                session.confirm_owner()?;
                session.admin.delete_group(&session.names().group())?;
            }
        }
        self.wound_up = true;
        Ok(())
    }

    fn place(
        &mut self,
        orders: &Orders,
        tracker: &PodTracker,
        members: &Members,
        now: Instant,
    ) -> Result<Places, NotReady> {
        let may_start = self.may_start();
        let Some(session) = self.session.as_mut().filter(|session| !session.broken) else {
            return Ok(Places::new());
        };
        // The first grants are otherwise made before any pod has said what it knows.
        let is_untried = orders.app.spec.sidecar.image.is_some() && session.state.assignments.is_empty();
        let features = session.state.deployment.as_ref().map(|deployment| &deployment.features);
        let may_start =
            may_start && (!is_untried || features.is_some_and(|it| versions::any_knows(tracker, it)));
        let mut round = Round { session, orders, services: &self.shared.services, tracker, members, now };
        self.mover.record_pods(&mut round)?;
        publish(self.shared, orders, self.dispatcher.dispatch(&mut round)?);
        if may_start { self.mover.place(&mut round) } else { Ok(Places::new()) }
    }

    fn may_start(&self) -> bool {
        let ready = |state: &ControlState| state.deployment.is_some() && state.saved_offsets.is_empty();
        self.group_checked
            && self.forbidden.is_none()
            && self.session.as_ref().is_some_and(|session| ready(&session.state))
    }

    fn publish(&self, orders: &Orders, summary: PlacementStatus, not_ready: Option<NotReady>) {
        let (app, services) = (&orders.app, &self.shared.services);
        let placement = PlacementStatus {
            generation: app.metadata.generation,
            topics: self.deployed.as_ref().map(|deployed| deployed.topics.clone()).unwrap_or_default(),
            may_start: self.may_start(),
            may_prune: summary.may_prune && not_ready.is_none() && self.deployed.is_some(),
            wound_up: self.wound_up,
            not_ready,
            figures: Figures { edit: self.edit.figures(), ..summary.figures },
            ..summary
        };
        let (namespace, label) = (app.namespace().unwrap_or_default(), orders.label());
        services.metrics.show(&namespace, &label, &placement);
        // An edit that has no pods to run on waits as it was told to.
        let runs = orders.replicas() > 0 && !app.spec.is_part_suspended();
        let edit = placement.edit.as_ref().filter(|_| runs);
        let edit = edit.map(|edit| (edit.phase, self.edit.idle_for(Instant::now())));
        services.metrics.show_edit(&namespace, &label, edit);
        let placement = Arc::new(placement);
        let mut last = std::mem::replace(&mut *self.shared.placement.lock(), placement.clone());
        Arc::make_mut(&mut last).figures = placement.figures;
        if last != placement {
            let _ = services.changed.unbounded_send(ObjectRef::from_obj(app));
        }
    }

    fn tell_rebuilds(&mut self, orders: &Orders, tracker: &PodTracker) {
        let mut told = BTreeSet::new();
        for (ordinal, pod) in &tracker.pods {
            let Some(report) = &pod.report else { continue };
            for (task, why) in report.tasks.iter().filter_map(|task| Some((&task.id, task.rebuilt.as_ref()?)))
            {
                let rebuild = (report.pod_uid.clone(), task.clone(), why.message.clone());
                if !self.rebuilds_told.contains(&rebuild) {
                    let note =
                        format!("{}-{ordinal} rebuilds task {task}: {}", orders.app.name_any(), why.message);
                    self.shared.services.events.warning(&*orders.app, condition_reason(why), note);
                }
                told.insert(rebuild);
            }
        }
        self.rebuilds_told = told;
    }
}

fn is_handed_over(orders: &Orders) -> bool {
    let (namespace, name) =
        (orders.app.namespace().unwrap_or_default(), format!("{}-", orders.app.application_id()));
    orders.kafka.as_ref().is_ok_and(|kafka| kafka.object.spec.hands_over(&namespace, &name))
}

fn claim(orders: &Orders, installation: &str) -> Claim {
    let app = &orders.app;
    let (namespace, name) = (app.namespace().unwrap_or_default(), app.name_any());
    // Only the status remembers what ran, if the control topic was lost.
    let ran = app.status.as_ref().and_then(|status| status.reset_sequence);
    Claim {
        application_id: app.application_id(),
        owner: Owner::Operator { installation: installation.to_owned(), namespace, name },
        adopt: app.spec.internal_topics.adopt && !orders.wind_up,
        handed_over: is_handed_over(orders),
        ordinals: orders.peak_replicas().max(app.spec.replicas),
        reset_sequence: ran.or(app.spec.reset.as_ref().map(|reset| reset.sequence)).unwrap_or(0),
    }
}
