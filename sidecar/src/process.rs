//! `weir-sidecar run`: sets up what lasts as long as the process, and hands over to the supervisor.

use std::{convert::Infallible, sync::Arc, thread};

use anyhow::Context;
use crossbeam_channel::{Receiver, Sender};
use tokio::signal::unix::{SignalKind, signal};
use weir_plan::{
    AppNames, Ordinal,
    report::{SidecarReport, reason},
};

use crate::{
    budget::Budget,
    failure::problem,
    function::Functions,
    http,
    metrics::Metrics,
    reads::Catalog,
    secrets::Secrets,
    settings::Settings,
    standalone::Standalone,
    state_dir::{Identity, StateDir},
    status::Status,
    store::{FlushPolicy, Stores},
    supervisor,
    tls::Tls,
    topologies::Topologies,
};

pub struct Process {
    pub settings: Settings,
    pub application_id: String,
    pub ordinal: Ordinal,
    pub pod_uid: String,
    pub budget: Budget,
    pub state_dir: StateDir,
    pub stores: Arc<Stores>,
    pub secrets: Arc<Secrets>,
    pub status: Status,
    pub catalog: Catalog,
    pub tls: Tls,
    pub metrics: Arc<Metrics>,
    pub functions: Arc<Functions>,
    /// Empty in the `Process` of a named topology.
    pub topologies: Topologies,
    /// Disconnects on SIGTERM or SIGINT.
    pub terminated: Receiver<Infallible>,
}

impl Process {
    pub fn names(&self) -> AppNames<'_> {
        AppNames(&self.application_id)
    }

    pub fn transactional_id(&self) -> String {
        self.names().transactional_id(self.ordinal)
    }

    /// The pod with the tasks of all its topologies.
    pub fn whole_report(&self) -> SidecarReport {
        self.topologies.add_to(self.status.report())
    }

    /// For one of `count` named topologies. Together they get half as much again for batches and fetches.
    pub fn nested(
        &self,
        topology: &str,
        count: usize,
        terminated: Receiver<Infallible>,
    ) -> anyhow::Result<(Arc<Self>, Identity)> {
        let (application_id, state_dir) =
            (format!("{}__{topology}", self.application_id), self.state_dir.of_topology(topology)?);
        let (identity, Budget { open_batch, prefetch, .. }) = (state_dir.load_identity()?, self.budget);
        let own = self.status.pod().clone();
        let report = SidecarReport {
            application_id: application_id.clone(),
            process_id: identity.process_id,
            revision: None,
            problem: Some(problem(reason::STARTING, "connecting to Kafka")),
            stored_tasks: state_dir.stored_tasks()?,
            ..own
        };
        let status = Status::new(report, self.secrets.clone());
        let process = Self {
            settings: self.settings.clone(),
            application_id,
            ordinal: self.ordinal,
            pod_uid: self.pod_uid.clone(),
            budget: Budget {
                open_batch: open_batch / (2 * count),
                prefetch: prefetch / (2 * count),
                ..self.budget
            },
            state_dir,
            stores: self.stores.clone(),
            secrets: self.secrets.clone(),
            status,
            catalog: Catalog::default(),
            tls: self.tls.clone(),
            metrics: self.metrics.clone(),
            functions: self.functions.clone(),
            topologies: Topologies::default(),
            terminated,
        };
        Ok((Arc::new(process), identity))
    }

    pub fn is_terminated(&self) -> bool {
        self.terminated.try_recv().is_err_and(|error| error.is_disconnected())
    }
}

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    let standalone = settings.file.as_deref().map(Standalone::load).transpose()?;
    let (application_id, ordinal) = match &standalone {
        Some(standalone) => (standalone.application_id().to_owned(), Ordinal(0)),
        None => (settings.pod.application_id.clone().context("give --application-id")?, ordinal(&settings)?),
    };
    let names = standalone.as_ref().map(Standalone::secret_names);
    let names = names.unwrap_or_else(|| settings.pod.secret_names.iter().cloned().collect());
    let secrets = Arc::new(Secrets::new(settings.secrets_dir.clone(), names, &application_id));
    if let Some(standalone) = &standalone {
        // A pod waits for its Secret to arrive. A person would rather be told.
        settings.load_connections()?;
        secrets.read_all()?;
        settings.reads.follow(standalone.queryable())?;
    }
    weir_logs::set_app(&application_id);
    let _span = tracing::error_span!("", app = application_id).entered();
    if let Err(error) = secrets.read_all() {
        tracing::warn!("no plan that uses it can run yet: {error:#}");
    }

    // The lock comes before all else, so that a second process disturbs nothing.
    let state_dir = StateDir::open(&settings.state_dir, &application_id)?;
    let identity = state_dir.load_identity()?;
    let pod_uid = settings.pod.pod_uid.clone().unwrap_or_else(|| identity.process_id.to_string());
    let budget = Budget::new(settings.memory_limit.map(weir_crds::Size::bytes));
    let timers = settings.timers;
    let stores = Stores::new(
        &budget,
        FlushPolicy {
            max_records: timers.flush_records,
            max_bytes: budget.unflushed,
            max_age: timers.flush_interval,
        },
    );
    stores.start_flushers(settings.workers()).context("starting the flush threads")?;
    thread::Builder::new()
        .name("trim".to_owned())
        .spawn(move || weir_heap::trim_forever(budget.trim_above, timers.trim_interval))
        .context("starting the trim thread")?;
    let report = SidecarReport {
        application_id: application_id.clone(),
        process_id: identity.process_id,
        ordinal,
        pod_uid: pod_uid.clone(),
        features: weir_plan::known_features(),
        ready: false,
        draining: false,
        revision: None,
        problem: Some(problem(reason::STARTING, "connecting to Kafka")),
        tasks: Vec::new(),
        unfinished_commit: None,
        stored_tasks: state_dir.stored_tasks()?,
    };
    let status = Status::new(report, secrets.clone());
    let (terminate, terminated) = crossbeam_channel::bounded(0);
    let metrics = Arc::new(Metrics::new(settings.state_dir.clone())?);
    let process = Arc::new(Process {
        functions: Arc::new(Functions::new(settings.functions.clone())),
        tls: Tls::new(&settings)?,
        settings,
        application_id,
        ordinal,
        pod_uid,
        budget,
        state_dir,
        stores,
        secrets,
        status,
        catalog: Catalog::default(),
        metrics,
        topologies: Topologies::default(),
        terminated,
    });
    serve(&process, terminate)?;
    let outcome = supervisor::run(&process, identity, standalone);
    process.topologies.join();
    outcome
}

fn ordinal(settings: &Settings) -> anyhow::Result<Ordinal> {
    let name = settings.pod.pod_name.as_deref().unwrap_or_default();
    let ordinal = name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok());
    ordinal
        .map(Ordinal)
        .with_context(|| format!("--pod-name {name:?} does not end in an ordinal, as shop-0 does"))
}

/// Starts the thread that answers HTTP and waits for signals.
fn serve(process: &Arc<Process>, terminate: Sender<Infallible>) -> anyhow::Result<()> {
    let Settings { listen, address_file, timers, .. } = &process.settings;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (listener, mut term, mut interrupt) = {
        let _inside = runtime.enter();
        (
            http::listen(*listen).with_context(|| format!("cannot listen on {listen}"))?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        )
    };
    let address = listener.local_addr()?;
    if let Some(path) = address_file {
        std::fs::write(path, address.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    tracing::info!(%address, process_id = %process.status.pod().process_id, "listening");

    runtime.spawn(http::serve(
        listener,
        http::routes(process),
        process.tls.acceptor.clone(),
        process.settings.clone(),
    ));
    let patience = timers.longest_shutdown();
    let process = process.clone();
    let wait_for_signal = async move {
        tokio::select! { _ = term.recv() => {}, _ = interrupt.recv() => {} }
        process.status.pod().draining = true;
        drop(terminate);
        process.topologies.stop();
        // Dying is always safe, so nothing that hangs may hold up the exit.
        let _ = tokio::time::timeout(patience, interrupt.recv()).await;
        tracing::warn!("stopping without a last commit");
        std::process::exit(1)
    };
    thread::Builder::new().name("http".to_owned()).spawn(move || runtime.block_on(wait_for_signal))?;
    Ok(())
}
