//! The timers and limits of the app controller.

use std::time::Duration;

use super::duration;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "app")]
#[command(next_help_heading = "Apps")]
pub struct AppSettings {
    /// How many apps move to a new --sidecar-image at a time.
    #[arg(long, env = "WEIR_CONCURRENT_UPGRADES", default_value_t = 3)]
    pub concurrent_upgrades: usize,

    /// How long a user's container must have run before its pod counts as working.
    #[arg(long, env = "WEIR_MIN_READY", default_value = "3s", value_parser = duration)]
    pub min_ready: Duration,

    /// How long a pod may be stuck on a node that is not ready, or wait for a volume on one, before it is given up.
    #[arg(long, env = "WEIR_LOST_NODE_TIMEOUT", default_value = "5m", value_parser = duration)]
    pub lost_node_timeout: Duration,

    /// The least time between two force-deletions of pods on lost nodes, over all apps.
    #[arg(long, env = "WEIR_FORCE_DELETE_INTERVAL", default_value = "10s", value_parser = duration)]
    pub force_delete_interval: Duration,

    /// While a greater share of the nodes is not ready, and more than one, no pod or volume of a lost node
    /// is given up.
    #[arg(long, env = "WEIR_MAX_NODES_DOWN_PERCENT", default_value_t = 40, value_parser = clap::value_parser!(u8).range(..=100))]
    pub max_nodes_down_percent: u8,

    /// How long a deleted app waits for Kafka to save its offsets, and under Delete to delete its consumer group.
    #[arg(long, env = "WEIR_APP_CLEANUP_TIMEOUT", default_value = "2m", value_parser = duration)]
    pub app_cleanup_timeout: Duration,

    /// How often lag, and the progress of restores and edits, are written to an app's status, at most.
    #[arg(long, env = "WEIR_APP_STATUS_INTERVAL", default_value = "30s", value_parser = duration, hide = true)]
    pub app_status_interval: Duration,
}

#[cfg(test)]
impl AppSettings {
    pub fn defaults() -> Self {
        use clap::{Args, Command, FromArgMatches};

        Self::from_arg_matches(&Self::augment_args(Command::new("")).get_matches_from([""])).unwrap()
    }
}
