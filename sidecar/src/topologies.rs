//! Runs each named topology as an application of its own, on a thread beside the app's supervisor.
//!
//! They share the lock, the stores' memory and the HTTP port. They share no client, transaction or
//! control topic, so that no failure of one can reach another.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    thread::JoinHandle,
    time::Instant,
};

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use weir_plan::report::{SidecarReport, reason};

use crate::{failure::problem, process::Process, standalone::Standalone, supervisor, threads};

#[derive(Default)]
pub struct Topologies {
    running: Mutex<BTreeMap<String, Nested>>,
    /// Since when each directory has been without its topology.
    departed: Mutex<BTreeMap<String, Instant>>,
}

struct Nested {
    process: Arc<Process>,
    /// Dropping it is the topology's SIGTERM.
    terminate: Option<Sender<Infallible>>,
    thread: JoinHandle<()>,
}

impl Topologies {
    /// It never waits. A topology that comes back starts only once its last thread has ended.
    pub fn follow(
        &self,
        outer: &Process,
        wanted: &BTreeSet<String>,
        standalone: Option<&Standalone>,
    ) -> anyhow::Result<()> {
        let mut running = self.running.lock();
        running.iter_mut().filter(|(name, _)| !wanted.contains(*name)).for_each(|(_, nested)| nested.stop());
        running.retain(|_, nested| !nested.thread.is_finished());
        for name in wanted {
            if !running.contains_key(name) && !outer.is_terminated() {
                running.insert(
                    name.clone(),
                    Nested::start(outer, name, wanted.len(), standalone.map(|app| app.part(name)))?,
                );
            }
        }
        Ok(())
    }

    /// The files of a topology that was removed stay for a while, as those of a task do.
    pub fn remove_departed(&self, outer: &Process) {
        let (running, mut departed) = (self.running.lock(), self.departed.lock());
        let mut stored = outer.state_dir.stored_topologies();
        stored.retain(|name| !running.contains_key(name));
        departed.retain(|name, _| stored.contains(name));
        for name in stored {
            if departed.entry(name.clone()).or_insert_with(Instant::now).elapsed()
                >= outer.settings.timers.cleanup_delay
                && let Err(error) = outer.state_dir.remove_topology(&name)
            {
                tracing::warn!(topology = name, %error, "cannot remove the files of a topology that has left");
            }
        }
    }

    pub fn stop(&self) {
        self.running.lock().values_mut().for_each(Nested::stop);
    }

    /// Stops them all, and waits for their last commits.
    pub fn join(&self) {
        self.stop();
        let running = std::mem::take(&mut *self.running.lock());
        running.into_values().for_each(|nested| drop(nested.thread.join()));
    }

    pub fn process(&self, name: &str) -> Option<Arc<Process>> {
        self.running.lock().get(name).map(|nested| nested.process.clone())
    }

    pub fn report(&self, name: &str) -> Option<SidecarReport> {
        self.process(name).map(|process| process.status.report())
    }

    /// Adds the tasks and problems of all topologies to the app's own report.
    pub fn add_to(&self, mut whole: SidecarReport) -> SidecarReport {
        for (name, nested) in self.running.lock().iter().filter(|(_, nested)| nested.terminate.is_some()) {
            let part = nested.process.status.report();
            whole.ready &= part.ready;
            whole.tasks.extend(part.tasks);
            whole.stored_tasks.extend(part.stored_tasks);
            let named = part
                .problem
                .map(|own| problem(&own.reason, format_args!("topology {name}: {}", own.message)));
            whole.problem = whole.problem.or(named);
        }
        whole
    }
}

impl Nested {
    fn start(
        outer: &Process,
        name: &str,
        count: usize,
        standalone: Option<Standalone>,
    ) -> anyhow::Result<Self> {
        let (terminate, terminated) = crossbeam_channel::bounded(0);
        let (process, identity) = outer.nested(name, count, terminated)?;
        let (own, name) = (process.clone(), name.to_owned());
        let thread = threads::spawn("topology", move || {
            let _span = tracing::error_span!("", topology = name).entered();
            if let Err(error) = supervisor::run(&own, identity, standalone) {
                tracing::error!("stopped for good: {error:#}");
                own.status.pod().problem = Some(problem(reason::TOPOLOGY_STOPPED, format_args!("{error:#}")));
                let _ = own.terminated.recv();
            }
        })?;
        Ok(Self { process, terminate: Some(terminate), thread })
    }

    fn stop(&mut self) {
        self.process.status.pod().draining = true;
        self.terminate = None;
    }
}
