//! Named points at which a test build can be made to die, as if by SIGKILL, or to stop.

macro_rules! points {
    ($($variant:ident => $name:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Point { $($variant),* }

        #[cfg(feature = "crash-points")]
        impl Point {
            pub const NAMES: &[&str] = &[$($name),*];

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

points! {
    CommitSealed => "commit-sealed",
    CommitProduced => "commit-produced",
    CommitOffsetsSent => "commit-offsets-sent",
    CommitEnded => "commit-ended",
    CommitStoreApplied => "commit-store-applied",
    FlushStarted => "flush-started",
    FlushWritten => "flush-written",
    FlushIngested => "flush-ingested",
    RestoreOpened => "restore-opened",
    RestoreApplied => "restore-applied",
    RestoreDone => "restore-done",
    RewriteCommitted => "rewrite-committed",
    CleanUpEntryRemoved => "clean-up-entry-removed",
    CleanUpTasksRemoved => "clean-up-tasks-removed",
}

#[inline]
pub fn point(_point: Point) {
    #[cfg(feature = "crash-points")]
    fail::fail_point!(_point.name());
}

/// Reads `WEIR_CRASH_AT` and `WEIR_FREEZE_AT`, each `<point>[:<nth hit>]`.
#[cfg(feature = "crash-points")]
pub fn arm() -> anyhow::Result<()> {
    use rustix::process::{Signal, getpid, kill_process};

    arm_from("WEIR_CRASH_AT", || std::process::abort())?;
    arm_from("WEIR_FREEZE_AT", || {
        let _ = kill_process(getpid(), Signal::STOP);
        // The signal may go to another thread, and this one would run on until that stops it.
        std::thread::sleep(std::time::Duration::from_millis(200));
    })
}

#[cfg(feature = "crash-points")]
fn arm_from(variable: &str, act: fn()) -> anyhow::Result<()> {
    use std::sync::atomic::{AtomicU64, Ordering};

    let Ok(setting) = std::env::var(variable) else { return Ok(()) };
    let (name, nth) = setting.split_once(':').unwrap_or((&setting, "1"));
    anyhow::ensure!(Point::NAMES.contains(&name), "{variable} names no crash point: {name:?}");
    let (nth, hits) = (nth.parse::<u64>()?.max(1), AtomicU64::new(0));
    fail::cfg_callback(name, move || {
        if hits.fetch_add(1, Ordering::Relaxed) + 1 == nth {
            act();
        }
    })
    .map_err(anyhow::Error::msg)
}
