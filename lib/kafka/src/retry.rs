//! Retries that start fast, because most waits for a coordinator or a leader last milliseconds.

use std::thread;
use std::time::{Duration, Instant};

use crate::error::{KafkaError, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Deadline {
    started: Instant,
    timeout: Duration,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { started: Instant::now(), timeout }
    }

    /// Never zero, which sockets and librdkafka give a meaning of their own.
    pub fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.started.elapsed()).max(Duration::from_millis(1))
    }

    /// Waits before another attempt, or returns false if there is no time for one.
    /// The pause is a twentieth of the wait so far: it adds little, and spares a cluster in trouble.
    pub fn pause(&self) -> bool {
        let pause = (self.started.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let has_time = self.left() > pause * 2;
        if has_time {
            thread::sleep(pause);
        }
        has_time
    }

    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            let outcome = attempt();
            if !(outcome.as_ref().is_err_and(KafkaError::is_transient) && self.pause()) {
                return outcome;
            }
        }
    }
}
