//! Log lines, on standard error.

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn init(format: Format) {
    weir_logs::init(matches!(format, Format::Json));
    // A process that has lost a thread would look alive and do nothing. Dying is always safe.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// The error that ends the process.
pub fn last_words(format: Format, error: &anyhow::Error) {
    // The kubelet copies this file to the pod's status. The log's tail must not go there, since it may quote records.
    if let Some(path) = std::env::var_os("WEIR_TERMINATION_LOG")
        && let Err(failure) = std::fs::write(&path, format!("{error:#}"))
    {
        tracing::warn!("cannot write {}: {failure}", path.display());
    }
    match format {
        Format::Text => eprintln!("error: {error:#}"),
        Format::Json => tracing::error!("{error:#}"),
    }
}
