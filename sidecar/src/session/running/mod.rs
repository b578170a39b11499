//! A session whose threads run, and the effects on it as a whole.

mod tasks;

use std::{sync::Arc, time::Duration};

use weir_plan::{control::Deployment, report::Reason};
use weir_supervisor::{
    End, Event, Identity, KafkaSnapshot, SessionEffect, SnapshotRequest, TopicMetadata, problem,
};

use super::{
    Answer,
    clients::{Clients, JobResult},
    plan::{LoadedPlan, LoadedQueries},
    snapshot::{self, Snapshot},
    threads::SessionThreads,
    units::Units,
};
use crate::{
    catalog::EpochCheck,
    control::{self, Releaser},
    restore,
    standalone::Standalone,
    threads,
    topologies::Topologies,
    topology::Topology,
};

/// The threads are dropped first.
pub struct Running {
    threads: SessionThreads,
    pub units: Units,
    clients: Arc<Clients>,
    plan: LoadedPlan,
    queries: LoadedQueries,
}

impl Running {
    pub fn new(
        clients: Arc<Clients>,
        threads: SessionThreads,
        deployment: Arc<Deployment>,
        topics: Arc<TopicMetadata>,
    ) -> Result<Self, End> {
        let plan = LoadedPlan::new(&clients, deployment, topics)?;
        let Clients { topology, clusters, events, .. } = &*clients;
        let reads = &topology.process.settings.reads;
        if reads.are_on() {
            let (id, prove, timeout) =
                (topology.transactional_id(), threads.committer.prover(), reads.stores_timeout / 2);
            topology.catalog.open(EpochCheck::new(
                &clusters.own,
                id,
                threads.epoch,
                events.clone(),
                prove,
                timeout,
            ));
        }
        let running =
            Self { threads, units: Units::default(), clients, plan, queries: LoadedQueries::default() };
        running.announce_plan();
        Ok(running)
    }

    /// `runner` gives what runs a named topology.
    pub fn carry_out<R>(
        &mut self,
        effect: SessionEffect,
        topologies: Option<&Topologies>,
        runner: impl Fn(&str) -> R,
    ) -> Answer
    where
        R: FnOnce(&Arc<Topology>, Identity) -> anyhow::Result<()> + Send + 'static,
    {
        let topology = &self.clients.topology;
        match effect {
            SessionEffect::LoadPlan(deployment, topics) => {
                self.plan = LoadedPlan::new(&self.clients, deployment, topics)?;
                self.announce_plan();
            }
            SessionEffect::SetQueries { revision, queries } => {
                self.threads.committer.set_queries(self.queries.replace(&self.plan, revision, &queries));
            }
            SessionEffect::FollowTopologies => {
                if let Some(Err(error)) =
                    topologies.map(|it| it.follow(&self.plan.deployment.plan.topologies, runner))
                {
                    tracing::warn!("cannot start a named topology: {error:#}");
                }
            }
            SessionEffect::Publish(control, copies) => {
                let copies = copies
                    .into_iter()
                    .map(|(unit, copy)| (unit.clone(), self.units.for_readers(&unit, copy, &self.plan)));
                topology.catalog.set_certificates(&control.certificates);
                topology.catalog.set_places(&control.assignments, copies.collect());
            }
            SessionEffect::WriteCertificate(pem) => {
                self.clients.in_background("certificate", move |clients| {
                    control::write_certificate(&clients.topology, &clients.connections.own, &pem);
                    Event::CertificateSent
                })?
            }
            SessionEffect::TakeSnapshot(request) => self.begin_snapshot(request)?,
            SessionEffect::Tidy => {
                topology.process.stores.tidy_caches();
                topologies.into_iter().for_each(Topologies::remove_departed);
                let Ok(stored) = topology.state_dir.stored_tasks() else { return Ok(None) };
                topology.status.pod().stored_tasks.clone_from(&stored);
                return Ok(Some(Event::StoredTasks(stored)));
            }
            SessionEffect::FinalCommit(last) => drop(self.threads.committer.finish(last)?),
            SessionEffect::ReadOffsets(inputs) => self.clients.in_background("offsets", |clients| {
                let (admin, group) = (&clients.clusters.own, clients.topology.names().group());
                let read = inputs
                    .into_iter()
                    .map(|(task, inputs)| admin.committed_offsets(&group, &inputs).map(|it| (task, it)));
                read.collect::<Result<_, _>>()
                    .map_or_else(|error| Event::Abort(End::kafka(error)), Event::OffsetsRead)
            })?,
            SessionEffect::CommitRevoked(last) => {
                self.releaser()?;
                return Ok(Some(Event::RevokedCommitted(self.threads.committer.finish(last)?)));
            }
            SessionEffect::WriteReleases(releases) => self.releaser()?.write(releases),
        }
        Ok(None)
    }

    /// Keeps what a job has made, and gives the supervisor's part of it.
    pub fn take_result(&mut self, result: JobResult, standalone: Option<&Standalone>) -> Event {
        match result {
            JobResult::Prepared(attempt, prepared) => {
                let prepared = prepared.map(|prepared| self.units.keep_prepared(&attempt, prepared));
                Event::Prepared(attempt, prepared)
            }
            JobResult::Inspected(attempt, found) => {
                self.units.keep_inspected(attempt, found, &self.plan, self.clients.topology.names().group())
            }
            JobResult::Snapshot(snapshot) => {
                Event::Snapshot(self.take_snapshot(*snapshot, standalone).into())
            }
        }
    }

    fn announce_plan(&self) {
        let (topology, LoadedPlan { deployment, topics, program, registry, .. }) =
            (&self.clients.topology, &self.plan);
        if topology.process.settings.reads.are_on() {
            topology.catalog.set_plan(deployment, topics, registry.as_ref());
        }
        self.threads.progress.follow(program.timing(), deployment);
        self.threads.committer.set_interval(Duration::from_millis(deployment.commit_interval_ms));
        topology.status.pod().revision = Some(deployment.revision);
    }

    fn releaser(&mut self) -> Result<&Releaser, End> {
        let Clients { topology, connections, events, .. } = &*self.clients;
        let start = || Releaser::start(topology.clone(), connections.own.clone(), events.clone());
        let releaser = self.threads.releaser.take().map_or_else(start, Ok).map_err(End::no_thread)?;
        Ok(self.threads.releaser.insert(releaser))
    }

    fn begin_snapshot(&self, request: SnapshotRequest) -> Result<(), End> {
        let written =
            self.units.running().flat_map(|task| task.changelogs()).map(|(_, log, _)| log.clone()).collect();
        let purge = if request.purges { self.units.purgeable(&self.plan) } else { Default::default() };
        let clients = self.clients.clone();
        let take = move || {
            let snapshot = snapshot::take(&clients.topology, &clients.clusters, request, written, purge);
            let _ = clients.results.send(JobResult::Snapshot(snapshot.into()));
        };
        threads::spawn("snapshot", take).map(drop).map_err(End::no_thread)
    }

    fn take_snapshot(&self, snapshot: Snapshot, standalone: Option<&Standalone>) -> KafkaSnapshot {
        let Snapshot { deployment, began_ms, connections, topics, ends, starts, committed, is_edit_due } =
            snapshot;
        let outage = ends.as_ref().err().map(|error| problem(Reason::KafkaUnavailable, error));
        let ends = ends.unwrap_or_default();
        self.threads
            .restorers
            .iter()
            .for_each(|restorer| restorer.send(restore::Command::Ends(ends.clone(), began_ms)));
        self.units.show_ends(&self.plan, &ends);
        self.units.expire_standbys(&self.plan, &committed);
        KafkaSnapshot {
            deployment,
            topics,
            outage,
            have_connections_changed: connections.is_some_and(|it| it != self.clients.connections),
            trimmed: self.units.trimmed(&starts),
            group_in_use: standalone.and_then(Standalone::group_in_use),
            is_edit_due,
        }
    }
}
