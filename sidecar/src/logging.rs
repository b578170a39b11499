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
    match format {
        Format::Text => eprintln!("error: {error:#}"),
        Format::Json => tracing::error!("{error:#}"),
    }
}
