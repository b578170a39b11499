//! The flags of the topic controller and the reaper.

use std::time::Duration;

use super::duration;

#[derive(Clone, Debug, clap::Args)]
pub struct TopicSettings {
    /// How often every topic is compared with Kafka. A change of its resource is acted on at once.
    #[arg(long, env = "WEIR_TOPIC_RESYNC", default_value = "5m", value_parser = duration, hide = true)]
    pub topic_resync: Duration,

    /// No replicas are added to a thin topic while so many of its cluster's topics are being reassigned. With 0, none ever are.
    #[arg(long, env = "WEIR_CONCURRENT_REASSIGNMENTS", default_value_t = 5)]
    pub concurrent_reassignments: usize,

    /// How long a deleted ManagedTopic waits for Kafka to take its release. After that it goes, and its topic stays.
    #[arg(long, env = "WEIR_RELEASE_TIMEOUT", default_value = "1h", value_parser = duration, hide = true)]
    pub release_timeout: Duration,

    /// How long use of an orphan may put off its deletion before the reaper warns.
    #[arg(long, env = "WEIR_HOLD_ALERT", default_value = "1h", value_parser = duration, hide = true)]
    pub hold_alert: Duration,

    /// How long a deletion that was never answered is taken to be on its way.
    #[arg(long, env = "WEIR_DELETION_SETTLE_TIME", default_value = "1m", value_parser = duration)]
    pub deletion_settle_time: Duration,

    /// The minute of reaper.deletesPerMinute, which tests shorten.
    #[arg(long, env = "WEIR_DELETION_RATE_WINDOW", default_value = "1m", value_parser = duration, hide = true)]
    pub deletion_rate_window: Duration,
}
