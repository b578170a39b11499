//! Named points at which a test build can be made to die, as if by SIGKILL.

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
    CleanUpEntryRemoved => "clean-up-entry-removed",
    CleanUpTasksRemoved => "clean-up-tasks-removed",
}

#[inline]
pub fn point(_point: Point) {
    #[cfg(feature = "crash-points")]
    fail::fail_point!(_point.name());
}

/// Reads `WEIR_CRASH_AT=<point>[:<nth hit>]`.
#[cfg(feature = "crash-points")]
pub fn arm() -> anyhow::Result<()> {
    use std::sync::atomic::{AtomicU64, Ordering};

    let Ok(setting) = std::env::var("WEIR_CRASH_AT") else { return Ok(()) };
    let (name, nth) = setting.split_once(':').unwrap_or((&setting, "1"));
    anyhow::ensure!(Point::NAMES.contains(&name), "WEIR_CRASH_AT names no crash point: {name:?}");
    let (nth, hits) = (nth.parse::<u64>()?, AtomicU64::new(0));
    fail::cfg_callback(name, move || {
        if hits.fetch_add(1, Ordering::Relaxed) + 1 >= nth {
            std::process::abort();
        }
    })
    .map_err(anyhow::Error::msg)
}
