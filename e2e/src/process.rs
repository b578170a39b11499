//! A child process whose output is kept, and which never outlives its handle.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, ensure};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::{eventually, repository, unique};

const LINES_SHOWN: usize = 60;
/// The unit of CPU time in /proc, on both amd64 and arm64.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Process {
    child: Child,
    log_file: PathBuf,
    show_log: bool,
}

impl Process {
    /// Both output streams go to `target/e2e-logs/<name>-*.log`. The end of that file is printed
    /// on drop, which the test runner shows only if the test fails.
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let dir = repository().join("target/e2e-logs");
        fs::create_dir_all(&dir)?;
        let log_file = dir.join(format!("{}.log", unique(name)));
        let log = File::create(&log_file)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.with_context(|| format!("starting {:?}", command.get_program()))?;
        Ok(Self { child, log_file, show_log: true })
    }

    /// Prints nothing on drop.
    pub fn quiet(mut self) -> Self {
        self.show_log = false;
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log_file)?).into_owned())
    }

    pub fn await_log(&self, text: &str) -> Result<()> {
        eventually(&format!("{text:?} in {}", self.log_file.display()), || {
            ensure!(self.log()?.contains(text), "it is not there");
            Ok(())
        })
    }

    /// User and system time of all its threads, living and dead.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid()))?;
        let (_, after_name) = stat.rsplit_once(')').context("/proc gives no command name")?;
        let ticks: Result<f64, _> =
            after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum();
        Ok(ticks? / TICKS_PER_SECOND)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        self.memory_mib("VmRSS:")
    }

    pub fn peak_resident_mib(&self) -> Result<f64> {
        self.memory_mib("VmHWM:")
    }

    fn memory_mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(kib.context("the process has ended")?.parse::<f64>()? / 1024.0)
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        let status = self.exit_status()?;
        ensure!(status.is_none(), "the process ended with {status:?}; see {}", self.log_file.display());
        Ok(())
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once a child has been waited for, its pid may be another's.
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// SIGSTOP. Returns once every thread has stopped, which on a busy machine takes a moment.
    pub fn freeze(&mut self) -> Result<()> {
        self.signal(Signal::STOP)?;
        self.await_frozen()
    }

    pub fn await_frozen(&self) -> Result<()> {
        eventually("the process to stop", || {
            for thread in fs::read_dir(format!("/proc/{}/task", self.pid()))? {
                ensure!(
                    fs::read_to_string(thread?.path().join("status"))?.contains("(stopped)"),
                    "a thread runs"
                );
            }
            Ok(())
        })
    }

    pub fn await_exit(&mut self) -> Result<ExitStatus> {
        eventually("the process to exit", || self.exit_status()?.context("it still runs"))
    }

    /// SIGKILL. Fails if the process had ended by itself.
    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.child.wait()?;
        Ok(())
    }

    /// SIGTERM. Fails unless the process exits with 0.
    pub fn stop(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let status = self.await_exit()?;
        ensure!(status.success(), "after SIGTERM the process ended with {status}");
        Ok(())
    }
}

/// Runs a command to its end and returns its standard output. Fails unless it exits with 0.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("starting {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child is gone already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if self.show_log {
            let log = self.log().unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            eprintln!("--- the end of {}\n{end}", self.log_file.display());
        }
    }
}
