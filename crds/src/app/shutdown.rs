//! How long the engine may take to stop. It exits by this, and the operator sizes a pod's grace period by it.

use std::time::Duration;

/// One of the engine's flags.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    pub variable: &'static str,
    pub default: &'static str,
}

pub const DRAIN_TIMEOUT: Timer = Timer { variable: "WEIR_DRAIN_TIMEOUT", default: "2s" };
pub const KAFKA_TIMEOUT: Timer = Timer { variable: "WEIR_KAFKA_TIMEOUT", default: "10s" };
pub const TRANSACTION_TIMEOUT: Timer = Timer { variable: "WEIR_TRANSACTION_TIMEOUT", default: "30s" };

/// It waits for its tasks to be handed over, ends the call that it is in, and commits.
pub fn longest(drain: Duration, kafka: Duration, transaction: Duration) -> Duration {
    drain.saturating_add(kafka.min(transaction)).saturating_add(transaction)
}
