//! The start of a session, in the one order that is safe.
//!
//! The directory is locked already. We finish a commit that its last holder left unanswered. We read the control topic, to learn whether this pod may
//! initialise at all. We initialise, which fences the ordinal's last holder and ends its
//! transaction. Then we read the control topic again, up to its high watermark: a task may have
//! been revoked, and this id fenced, just before our initialisation undid that fence.

use std::{sync::Arc, time::Duration};

use weir_kafka::{
    Connections, ErrorKind, KafkaError, ProducerOptions, TransactionalProducer, control::ControlReader,
};
use weir_plan::{
    TopicRef,
    control::{ControlState, Deployment, Owner, Standing, standing},
    report::reason,
};

use super::{
    End, Memory,
    crew::{Consumers, Crew},
    session::{Basis, Session},
};
use crate::{
    commit::{Closer, Outlets, finish_last_commit},
    facts::{Clusters, Facts},
    failure::problem,
    process::Process,
};

const WAIT_STEP: Duration = Duration::from_millis(200);

pub(super) fn session<'a>(process: &'a Arc<Process>, memory: &'a mut Memory) -> Result<Session<'a>, End> {
    let timeout = process.settings.timers.call_timeout();
    let connections = process.settings.load_connections()?;
    let clusters = Clusters::connect(&connections, timeout)?;
    // They connect while the rest goes on.
    let consumers = Consumers::connect(process, &connections.own)?;
    finish_last_commit(process, &clusters.own)?;
    let mut reader = match &mut memory.standalone {
        Some(standalone) => standalone.deploy(process, &connections, &clusters)?,
        None => open_control(process, &connections, &clusters)?,
    };

    let deployment = await_turn(process, memory, &mut reader, &clusters)?;
    let facts = describe(process, &clusters, &deployment)?;
    let options = ProducerOptions {
        timeout,
        transaction_timeout: process.settings.timers.transaction_timeout,
        max_batch_bytes: max_batch_bytes(&facts, &deployment),
        queue_bytes: process.budget.open_batch,
    };
    memory.last_initialised = Some(std::time::Instant::now());
    let producer = TransactionalProducer::initialise(
        &connections.own,
        &clusters.own,
        &process.transactional_id(),
        options,
    )?;
    process.metrics.initialisations.inc();
    let closer = Closer::new(process, &clusters.own)?;
    let control = reader.catch_up(&clusters.own, timeout).map_err(control_failure)?.clone();

    follow_resets(process, memory, &deployment)?;
    let mut outlets =
        Outlets::new(producer, closer, process.transactional_id(), options, connections.others.clone());
    outlets.queries.probes = memory.blame.probes;
    let crew = Crew::start(process, consumers, outlets, reader, &clusters.own)?;
    let basis = Basis::new(&connections, process, deployment, facts)?;
    Ok(Session::new(process, memory, connections, clusters, crew, control, basis, options.max_batch_bytes))
}

fn open_control(
    process: &Process,
    connections: &Connections,
    clusters: &Clusters,
) -> Result<ControlReader, End> {
    let topic = process.names().control_topic();
    while clusters.own.describe_topic(&topic)?.is_none() {
        wait(
            process,
            reason::WAITING_FOR_PLAN,
            &format!("the operator has not made the control topic {topic} yet"),
        )?;
        let _ = process.terminated.recv_timeout(WAIT_STEP);
    }
    let mut reader = ControlReader::new(&connections.own, process.names())?;
    reader.catch_up(&clusters.own, process.settings.timers.call_timeout()).map_err(control_failure)?;
    Ok(reader)
}

/// No pod starts until its app owns the control topic, or two apps of one name would both commit.
fn await_turn(
    process: &Process,
    memory: &Memory,
    reader: &mut ControlReader,
    clusters: &Clusters,
) -> Result<Arc<Deployment>, End> {
    let timers = &process.settings.timers;
    let mut checked = std::time::Instant::now();
    loop {
        let control = reader.state().map_err(control_failure)?;
        let standing = standing(control.pods.get(&process.ordinal), &process.pod_uid);
        let too_soon =
            memory.last_initialised.is_some_and(|last| last.elapsed() < timers.unrecorded_init_interval);
        match (control.deployment.as_ref().filter(|_| is_ours(control, memory)), standing) {
            (_, Standing::Retired) => return Err(End::Retired),
            (None, _) if memory.standalone.is_some() => {
                return Err(End::Outdated("the control topic has another owner"));
            }
            (None, _) => wait(
                process,
                reason::WAITING_FOR_PLAN,
                "the operator has not written a plan to the control topic yet",
            )?,
            (Some(_), Standing::Unrecorded) if too_soon => {
                wait(
                    process,
                    reason::STARTING,
                    "the operator has not recorded this pod, so it waits before it initialises again",
                )?;
            }
            (Some(deployment), _) => return Ok(deployment.clone()),
        }
        reader.poll(WAIT_STEP).map_err(control_failure)?;
        if checked.elapsed() > timers.metadata_interval {
            checked = std::time::Instant::now();
            reader.catch_up(&clusters.own, timers.call_timeout()).map_err(control_failure)?;
        }
    }
}

pub(super) fn is_ours(control: &ControlState, memory: &Memory) -> bool {
    control.owner.as_ref().is_some_and(|owner| (*owner == Owner::Standalone) == memory.standalone.is_some())
}

fn wait(process: &Process, reason: &str, why: &str) -> Result<(), End> {
    let problem = Some(problem(reason, why));
    if std::mem::replace(&mut process.status.pod().problem, problem.clone()) != problem {
        tracing::info!(reason, "{why}");
    }
    if process.is_terminated() { Err(End::Terminated) } else { Ok(()) }
}

pub(super) fn control_failure(error: KafkaError) -> End {
    match error.kind() {
        ErrorKind::Invalid => End::Failed(problem(reason::PLAN_UNREADABLE, error)),
        _ => error.into(),
    }
}

/// The plan's topics, and the control topic.
pub(super) fn describe(
    process: &Process,
    clusters: &Clusters,
    deployment: &Deployment,
) -> Result<Facts, KafkaError> {
    let topics = deployment.plan.topics.iter().map(|planned| planned.topic.clone());
    clusters.describe(topics.chain([TopicRef::local(process.names().control_topic())]))
}

pub(super) fn max_batch_bytes(facts: &Facts, deployment: &Deployment) -> usize {
    facts.limits(&deployment.plan).into_values().fold(ProducerOptions::default().max_batch_bytes, usize::min)
}

/// Cleans up after a `Clear` reset that this directory has not followed, however long ago it ran.
fn follow_resets(process: &Process, memory: &mut Memory, deployment: &Deployment) -> Result<(), End> {
    let mut identity = memory.identity;
    if deployment.state_epoch > identity.state_epoch {
        tracing::info!(sequence = deployment.state_epoch, "removing the state from before a reset");
        process.state_dir.remove_all_state()?;
        memory.suspects.clear();
        memory.rebuilt.clear();
    }
    if deployment.identity_epoch > identity.identity_epoch {
        identity.renew();
    }
    (identity.state_epoch, identity.identity_epoch) = (deployment.state_epoch, deployment.identity_epoch);
    memory.set_identity(process, identity)
}

impl Memory {
    pub(super) fn set_identity(
        &mut self,
        process: &Process,
        identity: crate::state_dir::Identity,
    ) -> Result<(), End> {
        if identity != self.identity {
            process.state_dir.save_identity(&identity)?;
            self.identity = identity;
            process.status.pod().process_id = identity.process_id;
        }
        Ok(())
    }
}
