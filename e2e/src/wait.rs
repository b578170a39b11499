//! Waiting on conditions.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// Far more than anything needs, so that a busy machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(90);

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Retries `attempt` until it succeeds. The last error explains a timeout, so say what you saw:
/// `ensure!(state == "Running", "it is {state}")`.
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    within(PATIENCE, what, attempt)
}

/// [`eventually`], with another deadline.
pub fn within<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt() {
            Err(_) if start.elapsed() < limit => thread::sleep(pause),
            result => return result.with_context(|| format!("waited {limit:?} for {what}")),
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Retries `condition` until it is true. An error counts as false.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    eventually(what, || {
        ensure!(condition()?, "it did not happen");
        Ok(())
    })
}

/// Fails as soon as `check` does. It shows that something does not happen.
pub fn holds_for(time: Duration, what: &str, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    loop {
        check().with_context(|| format!("{what} stopped holding after {:?}", start.elapsed()))?;
        if start.elapsed() >= time {
            return Ok(());
        }
        thread::sleep(LONGEST_PAUSE);
    }
}
