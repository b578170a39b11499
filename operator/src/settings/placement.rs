//! The timers and limits of placement.

use std::time::Duration;

use super::duration;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "placement")]
#[command(next_help_heading = "Placement")]
pub struct PlacementSettings {
    /// How often each pod's status is read.
    #[arg(long, env = "WEIR_POD_POLL_INTERVAL", default_value = "500ms", value_parser = duration)]
    pub pod_poll_interval: Duration,

    /// How long a pod may be silent, or unable to commit, before it counts as failed.
    #[arg(long, env = "WEIR_POD_FAILURE_TIMEOUT", default_value = "5s", value_parser = duration)]
    pub pod_failure_timeout: Duration,

    /// How long a working pod has to release a task before it is fenced.
    #[arg(long, env = "WEIR_HAND_OVER_TIMEOUT", default_value = "10s", value_parser = duration)]
    pub hand_over_timeout: Duration,

    /// How long a pod has to say that it has stopped a deleted query before it is fenced.
    #[arg(long, env = "WEIR_QUERY_STOP_TIMEOUT", default_value = "15s", value_parser = duration)]
    pub query_stop_timeout: Duration,

    /// How many changelog offsets a copy may lack and still count as caught up.
    #[arg(long, env = "WEIR_ACCEPTABLE_LAG", default_value_t = 10_000)]
    pub acceptable_lag: u64,

    /// How many tasks one pod warms up at a time.
    #[arg(long, env = "WEIR_WARM_UPS", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    pub warm_ups: u16,

    /// How often an app's inputs are checked for new partitions.
    #[arg(long, env = "WEIR_INPUT_CHECK_INTERVAL", default_value = "30s", value_parser = duration)]
    pub input_check_interval: Duration,

    /// How often an edit that drains or computes again is taken further. One that stands still is
    /// looked at less often, down to once in --app-retry-interval.
    #[arg(long, env = "WEIR_EDIT_CHECK_INTERVAL", default_value = "250ms", value_parser = duration)]
    pub edit_check_interval: Duration,

    /// How soon an app that cannot go on is looked at again.
    #[arg(long, env = "WEIR_APP_RETRY_INTERVAL", default_value = "2s", value_parser = duration)]
    pub app_retry_interval: Duration,
}
