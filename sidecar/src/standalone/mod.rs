//! `run -f`: one process plays the operator's part for its own app, through the same control topic.

mod durability;
mod topics;

use std::{path::Path, time::Duration};

use anyhow::Context;
use topics::TopicMaker;
use weir_crds::app::{Queryable, StreamApp, StreamAppSpec};
use weir_deploy::{self as deploy, Claim, NotReady, Session};
use weir_kafka::{Connections, IdleGroupMember, MemberState, control::ControlReader};
use weir_plan::{
    control::{Assignment, ControlRecord, Owner, PodRecord, Standing, standing},
    handover::next_grant,
    report::{Problem, Reason},
};
use weir_supervisor::{End, problem};

use crate::{clusters::Clusters, topology::Topology};

/// With a plan in force, the tasks report these themselves, each with its way out.
const TASKS_TELL: [Reason; 2] = [Reason::TopicLost, Reason::InputMissing];

pub struct Standalone {
    application_id: String,
    spec: StreamAppSpec,
    /// With all its topologies.
    whole: StreamApp,
    /// This process has taken the app over once. If another has since, that one stays.
    claimed: bool,
    member: Option<(IdleGroupMember, Connections)>,
}

impl Standalone {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let load = || {
            let app = weir_crds::manifest::read_stream_app(&std::fs::read(path)?)?;
            app.parts()
                .try_for_each(|part| weir_plan::outline(&part.spec, &part.application_id()).map(drop))?;
            anyhow::Ok(Self::of(app, None))
        };
        load().with_context(|| path.display().to_string())
    }

    fn of(whole: StreamApp, topology: Option<&str>) -> Self {
        let part = whole.part(topology);
        Self { application_id: part.application_id(), spec: part.spec, whole, claimed: false, member: None }
    }

    pub fn part(&self, topology: &str) -> Self {
        Self::of(self.whole.clone(), Some(topology))
    }

    pub fn queryable(&self) -> Option<&Queryable> {
        self.spec.queryable.as_ref()
    }

    pub fn secret_names(&self) -> std::collections::BTreeSet<String> {
        self.whole.spec.secret_names()
    }

    pub fn application_id(&self) -> &str {
        &self.application_id
    }

    /// Puts the spec in force and grants this process every task. Says whether the plan before it stays in force.
    pub fn deploy(
        &mut self,
        topology: &Topology,
        connections: &Connections,
        clusters: &Clusters,
    ) -> Result<(ControlReader, bool), End> {
        let end = |NotReady { reason, message }| match may_pass(&reason) {
            true if reason == Reason::KafkaUnreachable => {
                End::Failed(problem(Reason::KafkaUnavailable, message))
            }
            true => End::Failed(problem(reason, message)),
            false => End::Fatal(format!("{reason}: {message}")),
        };
        let mut maker = TopicMaker {
            clusters,
            secrets: &topology.process.secrets,
            spec: &self.spec,
            timeout: topology.timers().call_timeout(),
        };
        maker.control(&topology.names().control_topic()).map_err(end)?;
        let mut reader = ControlReader::new(&connections.own, topology.names()).map_err(End::kafka)?;
        // Saved offsets show that the operator's app was deleted, and that none of its pods can commit.
        let adopt = self.spec.internal_topics.adopt
            && !reader.catch_up(&clusters.own, maker.timeout).map_err(End::kafka)?.saved_offsets.is_empty();
        let claim = Claim {
            application_id: self.application_id.clone(),
            owner: Owner::Standalone,
            adopt,
            // It acts with its own login, so the ACLs decide.
            handed_over: true,
            ordinals: 1,
            reset_sequence: self.spec.reset.as_ref().map_or(0, |reset| reset.sequence),
        };
        let mut session = Session::open(&connections.own, &clusters.own, &claim).map_err(|not_ready| {
            match not_ready.reason {
                Reason::ApplicationIdTaken => End::Fatal(format!(
                    "an operator runs the application {}; choose another applicationId",
                    self.application_id
                )),
                _ => end(not_ready),
            }
        })?;
        if self.claimed
            && standing(session.state.pods.get(&topology.process.ordinal), &topology.process.pod_uid)
                == Standing::Retired
        {
            return Err(End::Retired);
        }
        deploy::check_group_is_idle(&session).map_err(end)?;
        deploy::restore_offsets(&mut session).map_err(end)?;
        let mut is_blocked = false;
        match deploy::deploy(&mut session, &self.spec, &mut maker, |_| Ok(())) {
            Err(not_ready)
                if session.state.deployment.is_some() && TASKS_TELL.contains(&not_ready.reason) =>
            {
                tracing::warn!(
                    reason = not_ready.reason.as_str(),
                    "the last plan stays in force: {}",
                    not_ready.message
                );
                is_blocked = true;
            }
            outcome => outcome.map_err(end)?.into_iter().for_each(|progress| tracing::info!("{progress}")),
        }
        if !self.claimed
            && let Err(error) = durability::review(&session, &self.spec.internal_topics)
        {
            tracing::warn!(%error, "the replicas of the app's topics were not checked");
        }
        take_all_tasks(&mut session, topology, self.spec.suspend || self.spec.is_part_suspended())
            .map_err(end)?;
        self.claimed = true;
        self.keep_group(&session, connections)?;
        reader.catch_up(&clusters.own, topology.timers().call_timeout()).map_err(End::kafka)?;
        Ok((reader, is_blocked))
    }

    /// Says so if another application has got into the group, and so commits beside this one.
    pub fn group_in_use(&self) -> Option<Problem> {
        let MemberState::Refused(cause) = self.member.as_ref()?.0.state() else { return None };
        let NotReady { reason, message } = deploy::group_in_use(&self.application_id, &cause);
        Some(problem(reason, message))
    }

    pub fn leave_group(self, patience: Duration) {
        self.member.into_iter().for_each(|(member, _)| member.leave(patience));
    }

    fn keep_group(&mut self, session: &Session, connections: &Connections) -> Result<(), End> {
        let plans = session.state.deployment.iter().map(|deployment| &deployment.plan);
        let topics: std::collections::BTreeSet<_> =
            plans.flat_map(deploy::sources).map(|source| source.topic.clone()).collect();
        if !topics.is_empty()
            && self
                .member
                .as_ref()
                .is_none_or(|(member, used)| *member.topics() != topics || used != connections)
        {
            let member =
                IdleGroupMember::start(&connections.own, &self.application_id, &Vec::from_iter(topics))
                    .map_err(End::kafka)?;
            self.member = Some((member, connections.clone()));
        }
        Ok(())
    }
}

/// A process on another state directory is retired here, and fenced when this one initialises.
fn take_all_tasks(session: &mut Session, topology: &Topology, suspended: bool) -> Result<(), NotReady> {
    let planned: Vec<_> = session
        .state
        .deployment
        .iter()
        .flat_map(|deployment| deployment.task_ids())
        .filter(|_| !suspended)
        .collect();
    let is_unplanned =
        |(task, assignment): (_, &Assignment)| !assignment.grant.revoked && !planned.contains(task);
    if session.state.assignments.iter().any(is_unplanned) {
        session.stop_all_tasks(None)?;
    }
    let (state, ordinal, mut records) = (&session.state, topology.process.ordinal, Vec::new());
    let holder = state.pods.get(&ordinal).and_then(|pod| pod.uid.clone());
    if holder.as_ref() != Some(&topology.process.pod_uid) {
        let mut retired = state.pods.get(&ordinal).map(|pod| pod.retired.clone()).unwrap_or_default();
        retired.retain(|uid| *uid != topology.process.pod_uid);
        retired.extend(holder);
        retired.drain(..retired.len().saturating_sub(16));
        records.push(ControlRecord::Pod {
            ordinal,
            pod: PodRecord { uid: Some(topology.process.pod_uid.clone()), retired, ..Default::default() },
        });
    }
    for task in planned {
        let grant = next_grant(state, &task, Some(ordinal));
        if let Some(grant) =
            grant.filter(|grant| state.assignments.get(&task).is_none_or(|old| old.grant != *grant))
        {
            records.push(ControlRecord::Assignment {
                task,
                assignment: Assignment { grant, standbys: [].into() },
            });
        }
    }
    session.commit(&records)
}

/// Any other reason ends the process.
fn may_pass(reason: &Reason) -> bool {
    use weir_crds::reason::Class::*;
    match reason.class() {
        RequestFailed | Awaited => true,
        Normal | Deploying | TopicChanging | Obstructed | MayPass | NeedsPerson | EditRefused
        | DeletionDelayed | TopicReturned => false,
    }
}
