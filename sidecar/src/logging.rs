//! Log lines, on standard error.

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn init(format: Format) {
    weir_logs::init(matches!(format, Format::Json));
    abort_on_panic();
}

/// A process that has lost a thread would look alive and do nothing. Dying is always safe.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !weir_expr::is_panic_contained() {
            report(panic);
            std::process::abort();
        }
    }));
}

/// The error that ends the process.
pub fn report_fatal(format: Format, error: &anyhow::Error) {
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

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::Command};

    /// The hook is the whole process's, so the test runs again in a process of its own.
    #[test]
    fn only_a_panic_outside_the_parser_of_expressions_ends_the_process() {
        const CHILD: &str = "WEIR_TEST_PANICS";
        if std::env::var_os(CHILD).is_some() {
            super::abort_on_panic();
            assert_eq!(weir_expr::contain_panic(|| panic!("in the parser")), None::<()>);
            println!("it has survived");
            let _ = std::thread::spawn(|| panic!("in a worker")).join();
            return;
        }
        let name = "logging::tests::only_a_panic_outside_the_parser_of_expressions_ends_the_process";
        let (mut child, dir) = (Command::new(std::env::current_exe().unwrap()), tempfile::tempdir().unwrap());
        let output =
            child.args([name, "--exact", "--nocapture"]).env(CHILD, "1").current_dir(&dir).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("it has survived"), "{output:?}");
        assert_eq!(output.status.signal(), Some(rustix::process::Signal::ABORT.as_raw()));
    }
}
