//! The flags of `weir-sidecar run`.

mod functions;
mod reads;

use std::{net::SocketAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

pub use functions::Addresses;
pub use reads::{ORDINAL, ReadSettings};
use weir_crds::app::shutdown::{self, DRAIN_TIMEOUT, KAFKA_TIMEOUT, TRANSACTION_TIMEOUT};
use weir_kafka::{ClientSettings, Connections, ConnectionsFile, ErrorKind, KafkaError};

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Run this StreamApp without Kubernetes: make its topics and take all its tasks.
    #[arg(short, long, env = "WEIR_FILE", value_name = "APP.yaml")]
    pub file: Option<PathBuf>,
    /// Brokers that need neither TLS nor a login.
    #[arg(
        long,
        env = "WEIR_BOOTSTRAP_SERVERS",
        value_name = "HOST:PORT",
        required_unless_present = "connections"
    )]
    pub bootstrap_servers: Option<String>,
    /// A JSON file that says how to reach Kafka. It is read again as its secrets rotate.
    #[arg(long, env = "WEIR_CONNECTIONS", value_name = "FILE", conflicts_with = "bootstrap_servers")]
    pub connections: Option<PathBuf>,
    /// The directory that holds one directory for each application.
    #[arg(long, env = "WEIR_STATE_DIR", value_name = "DIR")]
    pub state_dir: PathBuf,
    /// The directory that holds the key of each of spec.secrets, in a file of its name. Every byte counts.
    #[arg(long, env = "WEIR_SECRETS_DIR", value_name = "DIR")]
    pub secrets_dir: Option<PathBuf>,
    /// Where to serve /healthz, /readyz, /metrics, /v1/tasks and /v1/stores.
    #[arg(long, env = "WEIR_LISTEN", default_value = "127.0.0.1:0")]
    pub listen: SocketAddr,
    /// Write the address that --listen got to this file.
    #[arg(long, hide = true, env = "WEIR_ADDRESS_FILE", value_name = "FILE")]
    pub address_file: Option<PathBuf>,
    /// How many HTTP connections stay open. One more closes the one that has been quiet for longest.
    #[arg(long, env = "WEIR_MAX_CONNECTIONS", default_value = "256")]
    pub max_connections: NonZeroUsize,
    /// The memory to stay within [default: the container's limit, or 512Mi]
    #[arg(long, env = "WEIR_MEMORY_LIMIT", value_name = "SIZE")]
    pub memory_limit: Option<weir_crds::Size>,
    /// Threads that process records [default: the cores that it may use, up to 8]
    #[arg(long, env = "WEIR_WORKERS")]
    workers: Option<NonZeroUsize>,
    #[command(flatten)]
    pub functions: Addresses,
    #[command(flatten)]
    pub pod: PodSettings,
    #[command(flatten)]
    pub reads: ReadSettings,
    #[command(flatten)]
    pub timers: Timers,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Set by the operator")]
pub struct PodSettings {
    /// The application whose control topic gives the orders.
    #[arg(long, env = "WEIR_APPLICATION_ID", required_unless_present = "file", conflicts_with = "file")]
    pub application_id: Option<String>,
    /// It ends in the pod's ordinal.
    #[arg(long, env = "WEIR_POD_NAME", required_unless_present = "file")]
    pub pod_name: Option<String>,
    /// It tells this pod from earlier and later ones of the same name.
    #[arg(long, env = "WEIR_POD_UID", required_unless_present = "file")]
    pub pod_uid: Option<String>,
    /// The names in spec.secrets.
    #[arg(
        long,
        env = "WEIR_SECRET_NAMES",
        value_name = "NAMES",
        value_delimiter = ',',
        conflicts_with = "file"
    )]
    pub secret_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Timers")]
pub struct Timers {
    /// How long a transaction may take. It should outlast a broker's failover.
    #[arg(long, env = TRANSACTION_TIMEOUT.variable, default_value = TRANSACTION_TIMEOUT.default, value_parser = at_least_a_second)]
    pub transaction_timeout: Duration,
    /// How long any other call to Kafka or the schema registry may take. The transaction timeout caps it.
    #[arg(long, env = KAFKA_TIMEOUT.variable, default_value = KAFKA_TIMEOUT.default, value_parser = at_least_a_second)]
    kafka_timeout: Duration,
    /// How long a commit may go unanswered, before the operator may finish it in the pod's place.
    #[arg(long, hide = true, env = "WEIR_COMMIT_DOUBT_DELAY", default_value = "2s", value_parser = positive)]
    pub commit_doubt_delay: Duration,
    /// How far a replica of the schema registry may be behind. An id counts as unknown only after this.
    #[arg(long, env = "WEIR_SCHEMA_LAG", default_value = "10s", value_parser = duration)]
    pub schema_lag: Duration,
    /// How long it is remembered that an id was unknown, so that it is not waited for again.
    #[arg(long, env = "WEIR_SCHEMA_MEMORY", default_value = "1m", value_parser = at_least_a_second)]
    pub schema_memory: Duration,
    /// How long the schema registry may be silent, before the tasks and queries that wait for it show as parked.
    #[arg(long, hide = true, env = "WEIR_SCHEMA_REPORT_DELAY", default_value = "5s", value_parser = positive)]
    pub schema_report_delay: Duration,
    /// How often topics and credentials are checked for changes.
    #[arg(long, env = "WEIR_METADATA_INTERVAL", default_value = "5s", value_parser = positive)]
    pub metadata_interval: Duration,
    /// The first wait before something that failed is tried again. It doubles, up to 64 times this.
    #[arg(long, hide = true, env = "WEIR_RETRY_BACKOFF", default_value = "250ms", value_parser = positive)]
    pub retry_backoff: Duration,
    /// How long a broker holds a fetch that has no records.
    #[arg(long, env = "WEIR_FETCH_WAIT", default_value = "100ms", value_parser = positive)]
    pub fetch_wait: Duration,
    /// How often a task looks at the wall clock, for its timers and its idle windows.
    #[arg(long, hide = true, env = "WEIR_TICK_INTERVAL", default_value = "100ms", value_parser = positive)]
    pub tick_interval: Duration,
    /// How often a pod asks how far the tasks before its repartitions have come, while records flow.
    #[arg(long, env = "WEIR_PROGRESS_INTERVAL", default_value = "100ms", value_parser = positive)]
    pub progress_interval: Duration,
    /// How long a task with unread input may make no progress, before status says that it holds others back.
    #[arg(long, hide = true, env = "WEIR_HOLD_REPORT_DELAY", default_value = "5s", value_parser = positive)]
    pub hold_report_delay: Duration,
    /// How long a committed write may stay in memory only.
    #[arg(long, hide = true, env = "WEIR_FLUSH_INTERVAL", default_value = "10s", value_parser = positive)]
    pub flush_interval: Duration,
    /// How many changelog records a restart should have to replay, over all stores.
    #[arg(long, env = "WEIR_FLUSH_RECORDS", default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub flush_records: u64,
    /// How often freed memory goes back to the kernel, above a quarter of the memory limit.
    #[arg(long, env = "WEIR_TRIM_INTERVAL", default_value = "25ms", value_parser = positive)]
    pub trim_interval: Duration,
    /// How often an idle task commits, which keeps its offsets and the transactional id from expiring.
    #[arg(long, env = "WEIR_KEEP_ALIVE_INTERVAL", default_value = "5m", value_parser = positive)]
    pub keep_alive_interval: Duration,
    /// How often records that were read are deleted from repartition topics, and expired ones from changelogs.
    #[arg(long, env = "WEIR_PURGE_INTERVAL", default_value = "30s", value_parser = positive)]
    pub purge_interval: Duration,
    /// How long a query stays parked after a write to its topic has failed. Each retry that fails
    /// restarts the pod's tasks.
    #[arg(long, env = "WEIR_QUERY_RETRY_INTERVAL", default_value = "10m", value_parser = positive)]
    pub query_retry_interval: Duration,
    /// How long the files of a task that has left are kept.
    #[arg(long, env = "WEIR_CLEANUP_DELAY", default_value = "10m", value_parser = duration)]
    pub cleanup_delay: Duration,
    /// How long a pod goes on after SIGTERM, so that its tasks can be handed over.
    #[arg(long, env = DRAIN_TIMEOUT.variable, default_value = DRAIN_TIMEOUT.default, value_parser = duration)]
    pub drain_timeout: Duration,
    /// How long an HTTP client may take to read an answer, before its connection is closed.
    #[arg(long, env = "WEIR_SEND_TIMEOUT", default_value = "10s", value_parser = positive)]
    pub send_timeout: Duration,
    /// How often a pod that the operator has not recorded may take over its transactional id.
    #[arg(long, hide = true, env = "WEIR_UNRECORDED_INIT_INTERVAL", default_value = "30s", value_parser = duration)]
    pub unrecorded_init_interval: Duration,
}

impl Timers {
    pub fn call_timeout(&self) -> Duration {
        self.kafka_timeout.min(self.transaction_timeout)
    }

    pub fn longest_shutdown(&self) -> Duration {
        shutdown::longest(self.drain_timeout, self.kafka_timeout, self.transaction_timeout)
    }

    /// The wait after this many failures in a row. One failure is retried at once.
    pub fn backoff(&self, failures: u32) -> Duration {
        weir_supervisor::backoff(self.retry_backoff, failures)
    }
}

impl Settings {
    pub fn workers(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        self.workers.map_or_else(cores, NonZeroUsize::get)
    }

    pub fn load_connections(&self) -> Result<Connections, KafkaError> {
        let Some(servers) = &self.bootstrap_servers else {
            let missing = || KafkaError::new(ErrorKind::Invalid, "give --bootstrap-servers or --connections");
            let connections = ConnectionsFile::load(self.connections.as_ref().ok_or_else(missing)?)?;
            // The operator has checked a pod's file against its KafkaConnections.
            if self.file.is_some() {
                connections.check_cleartext()?;
            }
            return Ok(connections);
        };
        let own = ClientSettings::plaintext(servers);
        own.validate()?;
        Ok(Connections { own, others: Default::default() })
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = text.parse::<weir_crds::Duration>().map_err(|error| error.to_string())?.to_std();
    if duration > LONGEST { Err("it must be at most 365d".to_owned()) } else { Ok(duration) }
}

fn positive(text: &str) -> Result<Duration, String> {
    duration(text).and_then(|duration| {
        if duration.is_zero() { Err("it must be above zero".to_owned()) } else { Ok(duration) }
    })
}

/// librdkafka takes no shorter timeout for a transaction.
fn at_least_a_second(text: &str) -> Result<Duration, String> {
    let duration = duration(text)?;
    if duration.as_secs() == 0 { Err("it must be at least 1s".to_owned()) } else { Ok(duration) }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn timers(flag: &str) -> Result<Timers, clap::Error> {
        let command = Timers::augment_args(Command::new("run"));
        Timers::from_arg_matches(&command.try_get_matches_from(["run", flag])?)
    }

    #[test]
    fn the_transaction_timeout_caps_the_timeout_of_a_call() {
        for (flag, seconds) in [("--transaction-timeout=3s", 3), ("--transaction-timeout=5m", 10)] {
            assert_eq!(timers(flag).unwrap().call_timeout(), Duration::from_secs(seconds));
        }
    }

    #[test]
    fn a_flag_that_only_tests_turn_works_and_is_not_in_the_help() {
        let help = Timers::augment_args(Command::new("run")).render_long_help().to_string();
        assert!(help.contains("--drain-timeout") && !help.contains("--retry-backoff"), "{help}");
        assert_eq!(timers("--retry-backoff=1s").unwrap().backoff(3), Duration::from_secs(2));
    }

    #[test]
    fn a_timeout_under_a_second_is_refused_by_its_name() {
        for flag in ["--transaction-timeout", "--kafka-timeout"] {
            let error = timers(&format!("{flag}=999ms")).unwrap_err().to_string();
            assert!(error.contains(flag) && error.contains("at least 1s"), "{error}");
        }
    }
}
