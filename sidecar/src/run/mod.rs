//! `weir-sidecar run`: sets up what lasts as long as the process, and runs the app's sessions.

mod serve;

use std::{sync::Arc, thread};

use anyhow::Context;
use weir_plan::Ordinal;

use crate::{
    process::Process, reads, secrets::Secrets, session, settings::Settings, standalone::Standalone,
    state_dir::StateDir, topologies::Topologies, topology::Topology,
};

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    let standalone = settings.file.as_deref().map(Standalone::load).transpose()?;
    let (application_id, ordinal) = match &standalone {
        Some(standalone) => (standalone.application_id().to_owned(), Ordinal(0)),
        None => (settings.pod.application_id.clone().context("give --application-id")?, ordinal(&settings)?),
    };
    let names = standalone.as_ref().map(Standalone::secret_names);
    let names = names.unwrap_or_else(|| settings.pod.secret_names.iter().cloned().collect());
    let secrets = Secrets::new(settings.secrets_dir.clone(), names, &application_id);
    if let Some(standalone) = &standalone {
        // A pod waits for its Secret to arrive. A person would rather be told.
        settings.load_connections()?;
        secrets.read_all()?;
        reads::follow_manifest(&mut settings.reads, standalone.queryable())?;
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
    let process = Arc::new(Process::new(settings, ordinal, pod_uid, secrets)?);
    process.stores.start_flushers(process.settings.workers()).context("starting the flush threads")?;
    let (trim_above, interval) = (process.budget.trim_above, process.settings.timers.trim_interval);
    thread::Builder::new()
        .name("trim".to_owned())
        .spawn(move || weir_heap::trim_forever(trim_above, interval))
        .context("starting the trim thread")?;

    let topologies = Arc::new(Topologies::new(Topology::new(process, application_id, state_dir, &identity)?));
    serve::start(&topologies)?;
    let outcome = session::run(&topologies.main, identity, standalone, Some(&topologies));
    topologies.join();
    outcome
}

fn ordinal(settings: &Settings) -> anyhow::Result<Ordinal> {
    let name = settings.pod.pod_name.as_deref().unwrap_or_default();
    let ordinal = name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok());
    ordinal
        .map(Ordinal)
        .with_context(|| format!("--pod-name {name:?} does not end in an ordinal, as shop-0 does"))
}
