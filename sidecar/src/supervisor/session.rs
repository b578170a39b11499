//! One session's event loop. Every decision about a task is made on this thread.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::select_biased;
use weir_engine::{Environment, Program, format::SchemaRegistry};
use weir_kafka::{Connections, Producer};
use weir_plan::{
    TopicRef,
    control::{ControlState, Deployment, Standing, standing},
    report::reason,
};

use super::{
    End, Event, Memory,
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
};

const TICK: Duration = Duration::from_millis(250);

/// A deployment, the topics that it meets, and the program made from the two.
pub struct Basis {
    pub deployment: Arc<Deployment>,
    pub facts: Facts,
    pub program: Arc<Program>,
    pub registry: Option<Arc<dyn SchemaRegistry>>,
}

impl Basis {
    pub fn new(
        connections: &Connections,
        timeout: Duration,
        deployment: Arc<Deployment>,
        facts: Facts,
    ) -> Result<Self, End> {
        let unreadable = |cause: &dyn std::fmt::Display| End::Failed(problem(reason::PLAN_UNREADABLE, cause));
        if let Some(unknown) = deployment.features.difference(&weir_plan::known_features()).next() {
            return Err(unreadable(&format_args!(
                "the plan uses {unknown}, which this sidecar is too old for"
            )));
        }
        let registry =
            connections.own.schema_registry.as_ref().map(|settings| registry::connect(settings, timeout));
        let registry = registry
            .transpose()
            .map_err(|cause| End::Failed(problem(reason::DEPENDENCY_UNAVAILABLE, format!("{cause:#}"))))?;
        let environment = Environment {
            max_record_bytes: facts.limits(&deployment.plan),
            max_ahead_ms: facts.time_limits(),
            compacted: facts.compacted(),
            registry: registry.clone(),
        };
        let program =
            Arc::new(Program::new(&deployment.plan, environment).map_err(|cause| unreadable(&cause))?);
        Ok(Self { deployment, facts, program, registry })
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
            queries: Queries::default(),
            basis_number: 0,
            tickets: 0,
            releaser: None,
            surveyed: (now, true),
            purged: now,
            tidied: None,
        }
    }

    pub fn run(mut self) -> End {
        let Err(mut end) = self.serve();
        if matches!(end, End::Terminated | End::Outdated(_)) {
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
        self.announce_basis();
        self.follow_topologies();
        self.obey_control()?;
        self.follow_queries()?;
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
                self.control = control.map_err(control_failure)?;
                self.obey_control()?;
                self.follow_queries()
            }
            Event::QueryTopics(revision, facts) => self.take_query_topics(revision, facts),
            Event::Surveyed(survey) => self.take_survey(*survey),
            Event::Prepared(ticket, prepared) => self.prepared(&ticket, prepared),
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
            Event::CommitterStopped => Err(self.crew.committer.stop().into()),
        }
    }

    /// All but the assignments, which `reconcile` reads.
    fn obey_control(&mut self) -> Result<(), End> {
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
        let current = &self.basis.deployment;
        if Arc::ptr_eq(&deployment, current) || deployment == *current {
            return Ok(());
        }
        if (deployment.state_epoch, deployment.identity_epoch)
            != (current.state_epoch, current.identity_epoch)
        {
            return Err(End::Outdated("the app was reset"));
        }
        let facts = describe(self.process, &self.clusters, &deployment)?;
        self.rebase(deployment, facts)
    }

    fn take_survey(
        &mut self,
        Survey { deployment, began_ms, connections, facts, ends, committed }: Survey,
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
        if let Some(standalone) = &self.memory.standalone {
            standalone.check_group()?;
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
        self.basis =
            Basis::new(&self.connections, self.process.settings.timers.call_timeout(), deployment, facts)?;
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
