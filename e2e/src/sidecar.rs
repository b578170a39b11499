//! `weir-sidecar` as a local process.

use std::{
    ffi::{OsStr, OsString},
    fs,
    ops::{Deref, DerefMut},
    path::Path,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, Response};

use crate::{
    binary, eventually,
    process::Process,
    report::{Problem, Report, State, Task},
    stores::StoreClient,
};

/// The sidecar with the cargo feature `crash-points`. `make test-binaries` builds it.
pub const TEST_BUILD: &str = "weir-sidecar-crash-points";

/// How to start a sidecar. Start it again to restart on the same state directory.
#[derive(Clone, Debug)]
pub struct Launch {
    program: &'static str,
    args: Vec<OsString>,
    envs: Vec<(String, String)>,
}

impl Launch {
    /// `weir-sidecar run -f`.
    pub fn standalone(manifest: &Path, bootstrap: &str, state_dir: &Path) -> Self {
        Self::manifest(manifest, state_dir).flag("--bootstrap-servers", bootstrap)
    }

    /// `weir-sidecar run -f`, which still needs to be told where Kafka is.
    pub fn manifest(manifest: &Path, state_dir: &Path) -> Self {
        Self::run(state_dir).flag("-f", manifest)
    }

    /// `weir-sidecar run`, as in the pod `<application id>-<ordinal>`.
    pub fn pod(application_id: &str, ordinal: u32, uid: &str, connections: &Path, state_dir: &Path) -> Self {
        Self::run(state_dir)
            .flag("--application-id", application_id)
            .flag("--connections", connections)
            .flag("--pod-name", format!("{application_id}-{ordinal}"))
            .flag("--pod-uid", uid)
    }

    fn run(state_dir: &Path) -> Self {
        Self { program: "weir-sidecar", args: vec!["run".into()], envs: Vec::new() }
            .flag("--state-dir", state_dir)
    }

    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.args.extend([name.into(), value.as_ref().to_owned()]);
        self
    }

    /// Every flag is also a variable. Unlike a flag, a variable can be set again.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.envs.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Makes it abort at `<point>[:<nth hit>]`.
    pub fn crashing_at(self, point: &str) -> Self {
        Self { program: TEST_BUILD, ..self.env("WEIR_CRASH_AT", point) }
    }

    /// Makes it send itself SIGSTOP at `<point>[:<nth hit>]`.
    pub fn freezing_at(self, point: &str) -> Self {
        Self { program: TEST_BUILD, ..self.env("WEIR_FREEZE_AT", point) }
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(binary(self.program)?);
        command.args(&self.args).env("WEIR_LISTEN", "127.0.0.1:0").envs(self.envs.iter().cloned());
        Ok(command)
    }

    /// Returns at once, before the sidecar listens.
    pub fn start(&self) -> Result<Sidecar> {
        let dir = tempfile::tempdir()?;
        let mut command = self.command()?;
        command.arg("--address-file").arg(dir.path().join(ADDRESS_FILE));
        let http = Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?;
        Ok(Sidecar { process: Process::spawn("sidecar", &mut command)?, dir, http })
    }
}

const ADDRESS_FILE: &str = "address";

/// It is a [`Process`] too, with `kill`, `stop` and `log`.
pub struct Sidecar {
    process: Process,
    dir: tempfile::TempDir,
    http: Client,
}

impl Sidecar {
    /// Prints nothing on drop.
    pub fn quiet(self) -> Self {
        Self { process: self.process.quiet(), ..self }
    }

    pub fn address(&self) -> Result<String> {
        let address = fs::read_to_string(self.dir.path().join(ADDRESS_FILE)).ok();
        address.filter(|address| !address.is_empty()).context("it does not listen yet")
    }

    pub fn get(&self, path: &str) -> Result<Response> {
        Ok(self.http.get(format!("http://{}{path}", self.address()?)).send()?)
    }

    /// Waits until it listens.
    pub fn stores(&self) -> Result<StoreClient> {
        StoreClient::new(&eventually("the sidecar to listen", || self.address())?)
    }

    /// Whether a probe of this path would pass.
    pub fn probe(&self, path: &str) -> Result<bool> {
        Ok(self.get(path)?.status().is_success())
    }

    pub fn report(&self) -> Result<Report> {
        Ok(self.get("/v1/tasks")?.error_for_status()?.json()?)
    }

    /// Waits until `find` finds something in the report. Fails at once if the process ends.
    pub fn await_report<T>(&mut self, what: &str, mut find: impl FnMut(&Report) -> Option<T>) -> Result<T> {
        eventually(what, || {
            if let Err(ended) = self.process.ensure_running() {
                return Ok(Err(ended.context(format!("waiting for {what}"))));
            }
            let report = self.report()?;
            find(&report).map(Ok).with_context(|| format!("the last report was {report:#?}"))
        })?
    }

    /// Waits until it is ready and runs at least one task.
    pub fn await_ready(&mut self) -> Result<Report> {
        self.await_report("the sidecar to be ready", |report| {
            let runs = report.tasks.iter().any(|task| task.state == State::Running);
            (report.ready && runs).then(|| report.clone())
        })
    }

    pub fn await_task(&mut self, name: &str, state: State) -> Result<Task> {
        self.await_report(&format!("task {name} to be {state:?}"), |report| {
            report.task(name).ok().filter(|task| task.state == state).cloned()
        })
    }

    /// Waits until the pod or a task gives this reason.
    pub fn await_problem(&mut self, reason: &str) -> Result<Problem> {
        self.await_report(&format!("the problem {reason}"), |report| {
            report.problems().find(|problem| problem.reason == reason).cloned()
        })
    }

    /// Alive, and so not restarted, but not ready either.
    pub fn ensure_stuck(&self) -> Result<()> {
        ensure!(self.probe("/healthz")?, "the liveness probe fails");
        ensure!(!self.probe("/readyz")?, "the readiness probe passes");
        Ok(())
    }
}

impl Deref for Sidecar {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Sidecar {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
