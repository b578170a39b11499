//! The app's own topology, and the named ones, each on a thread beside it.
//!
//! They share the lock, the memory and the HTTP port. They share no client, transaction or
//! control topic, so that no failure of one can reach another.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    thread::JoinHandle,
    time::Instant,
};

use parking_lot::Mutex;
use weir_plan::report::{Reason, SidecarReport};
use weir_supervisor::{Identity, problem};

use crate::{threads, topology::Topology};

/// With its thread.
type Named = (Arc<Topology>, JoinHandle<()>);

pub struct Topologies {
    pub main: Arc<Topology>,
    named: Mutex<BTreeMap<String, Named>>,
    /// Since when each directory has been without its topology.
    departed: Mutex<BTreeMap<String, Instant>>,
}

impl Topologies {
    pub fn new(main: Arc<Topology>) -> Self {
        Self { main, named: Mutex::default(), departed: Mutex::default() }
    }

    /// `runner` gives what runs a topology until it is stopped. This never waits, so a topology that comes back starts
    /// only once its last thread has ended.
    pub fn follow<R>(&self, wanted: &BTreeSet<String>, runner: impl Fn(&str) -> R) -> anyhow::Result<()>
    where
        R: FnOnce(&Arc<Topology>, Identity) -> anyhow::Result<()> + Send + 'static,
    {
        let mut named = self.named.lock();
        named
            .iter()
            .filter(|(name, _)| !wanted.contains(*name))
            .for_each(|(_, (topology, _))| topology.stop());
        named.retain(|_, (_, thread)| !thread.is_finished());
        let missing: Vec<_> = wanted.iter().filter(|name| !named.contains_key(*name)).collect();
        self.main.process.share.divide_among(1 + named.len() + missing.len());
        for name in missing.into_iter().filter(|_| !self.main.is_stopping()) {
            named.insert(name.clone(), self.start(name, runner(name))?);
        }
        Ok(())
    }

    fn start(
        &self,
        name: &str,
        run: impl FnOnce(&Arc<Topology>, Identity) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<Named> {
        let (id, state_dir) =
            (format!("{}__{name}", self.main.application_id), self.main.state_dir.of_topology(name)?);
        let identity = state_dir.load_identity()?;
        let topology = Topology::new(self.main.process.clone(), id, state_dir, &identity)?;
        let (own, name) = (topology.clone(), name.to_owned());
        let thread = threads::spawn("topology", move || {
            let _span = tracing::error_span!("", topology = name).entered();
            if let Err(error) = run(&own, identity) {
                tracing::error!("stopped for good: {error:#}");
                own.status.pod().problem = Some(problem(Reason::TopologyStopped, format_args!("{error:#}")));
                let _ = own.stopped.recv();
            }
        })?;
        Ok((topology, thread))
    }

    /// The files of a topology that was removed stay for a while, as those of a task do.
    pub fn remove_departed(&self) {
        let (named, mut departed) = (self.named.lock(), self.departed.lock());
        let mut stored = self.main.state_dir.stored_topologies();
        stored.retain(|name| !named.contains_key(name));
        departed.retain(|name, _| stored.contains(name));
        for name in stored {
            if departed.entry(name.clone()).or_insert_with(Instant::now).elapsed()
                >= self.main.timers().cleanup_delay
                && let Err(error) = self.main.state_dir.remove_topology(&name)
            {
                tracing::warn!(topology = name, %error, "cannot remove the files of a topology that has left");
            }
        }
    }

    pub fn stop(&self) {
        self.main.stop();
        self.named.lock().values().for_each(|(topology, _)| topology.stop());
    }

    /// Stops them all, and waits for the last commits of the named ones.
    pub fn join(&self) {
        self.stop();
        let named = std::mem::take(&mut *self.named.lock());
        named.into_values().for_each(|(_, thread)| drop(thread.join()));
    }

    pub fn named(&self, name: &str) -> Option<Arc<Topology>> {
        self.named.lock().get(name).map(|(topology, _)| topology.clone())
    }

    /// The pod, with the tasks and problems of all its topologies.
    pub fn whole_report(&self) -> SidecarReport {
        let mut whole = self.main.status.report();
        for (name, (topology, _)) in self.named.lock().iter().filter(|(_, (it, _))| !it.is_stopping()) {
            let part = topology.status.report();
            whole.ready &= part.ready;
            whole.tasks.extend(part.tasks);
            whole.stored_tasks.extend(part.stored_tasks);
            let named = part
                .problem
                .map(|own| problem(own.reason.clone(), format_args!("topology {name}: {}", own.message)));
            whole.problem = whole.problem.or(named);
        }
        whole
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use weir_plan::Ordinal;

    use super::*;
    use crate::{process::Process, secrets::Secrets, settings::Settings, state_dir::StateDir};

    #[test]
    fn topologies_that_come_and_go_one_by_one_divide_one_budget() {
        let dir = tempfile::tempdir().unwrap();
        let flags = ["run", "-f=unused", "--connections=unused", "--state-dir", dir.path().to_str().unwrap()];
        let settings =
            Settings::from_arg_matches(&Settings::augment_args(Command::new("run")).get_matches_from(flags));
        let secrets = Secrets::new(None, BTreeSet::new(), "app");
        let process = Arc::new(Process::new(settings.unwrap(), Ordinal(0), String::new(), secrets).unwrap());
        let state_dir = StateDir::open(dir.path(), "app").unwrap();
        let identity = state_dir.load_identity().unwrap();
        let topologies =
            Topologies::new(Topology::new(process.clone(), "app".into(), state_dir, &identity).unwrap());

        let idle = |_: &str| {
            |topology: &Arc<Topology>, _| {
                let _ = topology.stopped.recv();
                Ok(())
            }
        };
        for count in (0..=16).chain([3, 0]) {
            let wanted = (0..count).map(|number| format!("t{number}")).collect();
            topologies.follow(&wanted, idle).unwrap();
            while topologies.named.lock().len() > count {
                std::thread::yield_now();
                topologies.follow(&wanted, idle).unwrap();
            }
            let whole = process.budget;
            assert_eq!(
                (process.share.open_batch(), process.share.prefetch()),
                (whole.open_batch / (count + 1), whole.prefetch / (count + 1))
            );
        }
    }
}
