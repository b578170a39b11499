//! One session's event loop. Every decision about a task is made on this thread.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::select_biased;
use weir_deploy::secrets::is_secret;
use weir_engine::{Environment, Program};
use weir_format::SchemaRegistry;
use weir_kafka::{Connections, KafkaError, Producer};
use weir_plan::{
    TopicRef,
    control::{ControlState, Deployment, Standing, standing},
    report::reason,
};

use super::{
    End, Event, Memory,
    certificate::Announcement,
    crew::Crew,
    queries::Queries,
    slot::Slot,
    start::{control_failure, describe, is_ours, max_batch_bytes},
    survey::Survey,
};
use crate::{
    blueprint::Binder,
    facts::{Clusters, Facts},
    failure::problem,
    process::Process,
    registry,
    state_dir::Unit,
    threads,
};

const TICK: Duration = Duration::from_millis(250);

/// A deployment, the topics that it meets, and the program made from the two.
pub struct Basis {
    pub deployment: Arc<Deployment>,
    pub facts: Facts,
    pub program: Arc<Program>,
    /// It blocks, so it is for store queries only.
    pub registry: Option<Arc<dyn SchemaRegistry>>,
    pub task_registry: Option<Arc<dyn SchemaRegistry>>,
}

pub struct Described {
    control: ControlState,
    /// If the deployment is a new one.
    plan: Option<Facts>,
    queries: Facts,
}

impl Basis {
    pub fn new(
        connections: &Connections,
        process: &Process,
        deployment: Arc<Deployment>,
        facts: Facts,
    ) -> Result<Self, End> {
        let unreadable = |cause: &dyn std::fmt::Display| End::Failed(problem(reason::PLAN_UNREADABLE, cause));
        if let Some(unknown) =
            deployment.features.difference(&weir_plan::known_features()).find(|own| !is_secret(own))
        {
            return Err(unreadable(&format_args!(
                "the plan uses {unknown}, which this sidecar is too old for"
            )));
        }
        let secrets = process.secrets.required_by(&deployment.features).map_err(|blocker| {
            match process.settings.file {
                Some(_) => End::Fatal(anyhow::anyhow!("{}: {blocker}", blocker.reason)),
                None => End::Failed(problem(&blocker.reason, &blocker.message)),
            }
        })?;
        let timers = process.settings.timers;
        let client = (connections.own.schema_registry.as_ref())
            .map(|settings| registry::Client::new(settings, timers.call_timeout()).map(Arc::new))
            .transpose()
            .map_err(|cause| End::Failed(problem(reason::DEPENDENCY_UNAVAILABLE, format!("{cause:#}"))))?;
        let task_registry =
            client.clone().map(|client| Arc::new(registry::Background::new(client, timers)) as _);
        let environment = Environment { secrets, ..facts.environment(task_registry.clone()) };
        let program =
            Arc::new(Program::new(&deployment.plan, environment).map_err(|cause| unreadable(&cause))?);
        Ok(Self { deployment, facts, program, registry: client.map(|client| client as _), task_registry })
    }

    pub fn binder(&self) -> Binder<'_> {
        Binder { deployment: &self.deployment, timing: self.program.timing(), facts: &self.facts }
    }
}

pub(super) struct Session<'a> {
    pub process: &'a Arc<Process>,
    pub memory: &'a mut Memory,
    pub connections: Connections,
    pub clusters: Clusters,
    pub control: ControlState,
    /// A later state, which waits until the topics of the one before it are described.
    next_control: Option<ControlState>,
    is_describing: bool,
    pub basis: Basis,
    /// Rises whenever the basis is replaced.
    pub basis_number: u64,
    pub crew: Crew,
    pub queries: Queries,
    pub slots: BTreeMap<Unit, Slot>,
    /// An opener is at work on their files, and nothing else may touch those.
    pub busy: BTreeSet<Unit>,
    pub tickets: u64,
    /// Writes releases, which are not part of a transaction.
    pub releaser: Option<Producer>,
    pub announced: Option<Announcement>,
    pub max_batch_bytes: usize,
    /// When the last survey began, and whether it has answered.
    pub surveyed: (Instant, bool),
    pub purged: Instant,
    pub tidied: Option<Instant>,
}

impl<'a> Session<'a> {
    #[expect(clippy::too_many_arguments)]
    pub fn new(
        process: &'a Arc<Process>,
        memory: &'a mut Memory,
        connections: Connections,
        clusters: Clusters,
        crew: Crew,
        control: ControlState,
        basis: Basis,
        max_batch_bytes: usize,
    ) -> Self {
        let (now, slots, busy) = (Instant::now(), BTreeMap::new(), BTreeSet::new());
        Self {
            process,
            memory,
            connections,
            clusters,
            control,
            basis,
            crew,
            slots,
            busy,
            max_batch_bytes,
            next_control: None,
            is_describing: false,
            queries: Queries::default(),
            basis_number: 0,
            tickets: 0,
            releaser: None,
            announced: None,
            surveyed: (now, true),
            purged: now,
            tidied: None,
        }
    }

    pub fn run(mut self) -> End {
        let Err(mut end) = self.serve();
        if matches!(end, End::Terminated | End::Outdated(_) | End::EditDue) {
            // What was processed would be processed again, so a failure here loses nothing.
            if let Err(End::Commit(stop)) = self.commit_all() {
                tracing::warn!(?stop, "the last commit failed");
            }
            if self.process.is_terminated() {
                end = End::Terminated;
            }
        }
        self.process
            .status
            .pod()
            .problem
            .get_or_insert_with(|| problem(reason::STARTING, "stopping its tasks"));
        self.note_acquittals();
        end
    }

    fn serve(&mut self) -> Result<std::convert::Infallible, End> {
        self.open_catalog();
        self.announce_certificate()?;
        self.announce_basis();
        self.follow_topologies();
        let described = self.description(self.control.clone())()?;
        self.take_control(described)?;
        self.reconcile()?;
        self.publish_places();
        self.process.status.pod().problem = None;
        tracing::info!(revision = self.basis.deployment.revision, "initialised");
        let (mut terminated, mut drain_until) = (self.process.terminated.clone(), None);
        loop {
            let wait = if drain_until.is_some() { TICK / 10 } else { TICK };
            select_biased! {
                recv(terminated) -> _ => {
                    terminated = crossbeam_channel::never();
                    drain_until = Some(Instant::now() + self.process.settings.timers.drain_timeout);
                }
                recv(self.crew.events) -> event => event.into_iter().try_for_each(|event| self.handle(event))?,
                default(wait) => {}
            }
            self.reconcile()?;
            self.publish_places();
            self.announce_certificate()?;
            self.keep_house()?;
            // Only an operator could take the tasks off our hands.
            let awaits_revocation =
                self.memory.standalone.is_none() && self.slots.values().any(|slot| slot.grant.is_some());
            if drain_until.is_some_and(|until| !awaits_revocation || Instant::now() >= until) {
                return Err(End::Terminated);
            }
        }
    }

    fn handle(&mut self, event: Event) -> Result<(), End> {
        match event {
            Event::Control(control) => {
                self.next_control = Some(control.map_err(control_failure)?);
                self.follow_control()
            }
            Event::Described(described) => {
                self.is_describing = false;
                self.take_control(*described?)?;
                self.follow_control()
            }
            Event::InputLost(ticket, lost) => {
                let (admin, events) = (self.clusters.own.clone(), self.crew.sender.clone());
                threads::spawn("offsets", move || {
                    events.send(Event::Failed(ticket, lost.failure(&admin))).is_ok()
                })?;
                Ok(())
            }
            Event::QueryTopics(revision, facts) => self.take_query_topics(revision, facts),
            Event::Surveyed(survey) => self.take_survey(*survey),
            Event::Prepared(ticket, prepared) => self.prepared(&ticket, prepared),
            Event::Inspected(ticket, found) => {
                self.inspected(&ticket, found);
                Ok(())
            }
            Event::Restored(ticket) if self.is_for_readers(&ticket) => {
                self.restored_for_readers(&ticket.unit);
                Ok(())
            }
            Event::Failed(ticket, failure) if self.is_for_readers(&ticket) => {
                self.failed_for_readers(&ticket.unit, &failure);
                Ok(())
            }
            Event::Restored(ticket) => self.restored(&ticket),
            Event::Failed(ticket, failure) if self.is_live(&ticket) => self.fail(&ticket.unit, failure),
            Event::Failed(..) => Ok(()),
            Event::Closed(unit) => {
                self.busy.remove(&unit);
                Ok(())
            }
            Event::ProofWanted(committed) => {
                self.crew.committer.prove(committed);
                Ok(())
            }
            Event::EpochLost => {
                Err(End::Outdated("this pod was fenced, or its transactional id has expired"))
            }
            Event::CommitterStopped => Err(self.crew.committer.stop().into()),
        }
    }

    /// A state of the control topic comes into force only with the facts of its new topics. Another thread gets those,
    /// since a cluster may be slow to give them.
    fn follow_control(&mut self) -> Result<(), End> {
        let Some(control) = self.next_control.take_if(|_| !self.is_describing) else { return Ok(()) };
        if self.new_deployment(&control).is_none() && self.new_query_topics(&control).is_empty() {
            return self.take_control(Described { control, plan: None, queries: Facts::default() });
        }
        self.is_describing = true;
        let (description, events) = (self.description(control), self.crew.sender.clone());
        threads::spawn("describe", move || {
            events.send(Event::Described(description().map(Box::new))).is_ok()
        })?;
        Ok(())
    }

    /// What it returns calls the brokers.
    fn description(&self, control: ControlState) -> impl FnOnce() -> Result<Described, KafkaError> + use<> {
        let (deployment, topics) = (self.new_deployment(&control), self.new_query_topics(&control));
        let (process, clusters) = (self.process.clone(), self.clusters.clone());
        move || {
            let plan = deployment.map(|deployment| describe(&process, &clusters, &deployment)).transpose()?;
            Ok(Described { control, plan, queries: clusters.describe(topics)? })
        }
    }

    fn new_deployment(&self, control: &ControlState) -> Option<Arc<Deployment>> {
        let current = &self.basis.deployment;
        control
            .deployment
            .clone()
            .filter(|deployment| !Arc::ptr_eq(deployment, current) && deployment != current)
    }

    fn take_control(&mut self, Described { control, plan, queries }: Described) -> Result<(), End> {
        self.control = control;
        self.process.catalog.set_certificates(&self.control.certificates);
        self.obey_control(plan)?;
        self.follow_queries(queries)
    }

    /// All but the assignments, which `reconcile` reads. `facts` are those of a new deployment.
    fn obey_control(&mut self, facts: Option<Facts>) -> Result<(), End> {
        let pod = self.control.pods.get(&self.process.ordinal);
        if standing(pod, &self.process.pod_uid) == Standing::Retired {
            return Err(End::Retired);
        }
        if pod.is_some_and(|pod| pod.duplicate_process_id == Some(self.memory.identity.process_id)) {
            tracing::warn!("another pod has this process id; making a new one");
            let mut identity = self.memory.identity;
            identity.renew();
            self.memory.set_identity(self.process, identity)?;
        }
        let deployment = self.control.deployment.clone().filter(|_| is_ours(&self.control, self.memory));
        let deployment = deployment.ok_or(End::Outdated("the control topic has another owner"))?;
        let Some(facts) = facts else { return Ok(()) };
        let current = &self.basis.deployment;
        if (deployment.state_epoch, deployment.identity_epoch)
            != (current.state_epoch, current.identity_epoch)
        {
            return Err(End::Outdated("the app was reset"));
        }
        // The session's clients know the old topic's id and leader epochs.
        let mut pins = deployment.pins.iter();
        if pins.any(|(topic, pin)| current.pins.get(topic).is_some_and(|old| old.id != pin.id)) {
            return Err(End::Outdated("a reset has replaced a topic"));
        }
        self.rebase(deployment, facts)
    }

    fn take_survey(
        &mut self,
        Survey { deployment, began_ms, connections, facts, ends, starts, committed, is_edit_due }: Survey,
    ) -> Result<(), End> {
        self.surveyed.1 = true;
        if connections.is_some_and(|connections| connections != self.connections) {
            return Err(End::Outdated("the connection settings have changed"));
        }
        let trouble = ends.as_ref().err().map(|error| problem(reason::KAFKA_UNAVAILABLE, error));
        if let Some(trouble) = trouble.as_ref().filter(|_| self.process.status.pod().problem.is_none()) {
            tracing::warn!(reason = trouble.reason, "{}", trouble.message);
        }
        self.process.status.pod().problem = trouble;
        self.share_ends(&ends.unwrap_or_default(), began_ms);
        self.expire_standbys(&committed);
        self.notice_trimmed_changelogs(&starts)?;
        if let Some(standalone) = &self.memory.standalone {
            standalone.check_group()?;
        }
        if is_edit_due {
            return Err(End::EditDue);
        }
        match facts {
            Ok(facts) if facts != self.basis.facts && Arc::ptr_eq(&deployment, &self.basis.deployment) => {
                if self.memory.standalone.is_some() {
                    return Err(End::Outdated("a topic has changed"));
                }
                self.rebase(deployment, facts)
            }
            _ => Ok(()),
        }
    }

    fn rebase(&mut self, deployment: Arc<Deployment>, mut facts: Facts) -> Result<(), End> {
        // A control topic that is gone changes no grant. Its successor has to be read from its start.
        let control_topic = TopicRef::local(self.process.names().control_topic());
        match (self.basis.facts.present(&control_topic), facts.present(&control_topic)) {
            (Some(before), Some(now)) if before.id != now.id => {
                return Err(End::Outdated("the control topic was made again"));
            }
            (Some(before), None) => drop(facts.0.insert(control_topic, crate::facts::Seen::Present(before))),
            _ => {}
        }
        if max_batch_bytes(&facts, &deployment) < self.max_batch_bytes {
            return Err(End::Outdated("a topic takes smaller batches than the producer makes"));
        }
        self.basis = Basis::new(&self.connections, self.process, deployment, facts)?;
        self.basis_number += 1;
        self.announce_basis();
        Ok(())
    }

    fn announce_basis(&self) {
        self.publish_plan();
        self.crew.progress.follow(self.basis.program.timing(), &self.basis.deployment);
        self.crew.committer.set_interval(Duration::from_millis(self.basis.deployment.commit_interval_ms));
        self.process.status.pod().revision = Some(self.basis.deployment.revision);
    }
}
