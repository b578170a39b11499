//! The thread that answers HTTP, waits for signals, and ends a process that does not stop in time.

use std::{sync::Arc, thread};

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{http, settings::Settings, topologies::Topologies};

pub fn start(topologies: &Arc<Topologies>) -> anyhow::Result<()> {
    let process = &topologies.main.process;
    let Settings { listen, address_file, .. } = &process.settings;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (listener, term, interrupt) = {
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
    tracing::info!(%address, process_id = %topologies.main.status.pod().process_id, "listening");

    let (routes, tls) = (http::routes(topologies), process.tls.acceptor.clone());
    runtime.spawn(http::serve(listener, routes, tls, process.settings.clone()));
    let stop = stop_on_signal(topologies.clone(), term, interrupt);
    thread::Builder::new().name("http".to_owned()).spawn(move || runtime.block_on(stop))?;
    Ok(())
}

async fn stop_on_signal(topologies: Arc<Topologies>, mut term: Signal, mut interrupt: Signal) {
    tokio::select! { _ = term.recv() => {}, _ = interrupt.recv() => {} }
    topologies.stop();
    // Dying is always safe, so nothing that hangs may hold up the exit.
    let _ = tokio::time::timeout(topologies.main.timers().longest_shutdown(), interrupt.recv()).await;
    tracing::warn!("stopping without a last commit");
    std::process::exit(1)
}
