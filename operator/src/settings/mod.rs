//! The operator's flags. Each is also the environment variable `WEIR_<FLAG>`. Only tests turn the hidden ones.

mod app;
mod placement;
mod topic;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::Parser;

pub use self::{app::AppSettings, placement::PlacementSettings, topic::TopicSettings};

#[derive(Clone, Debug, Parser)]
#[command(name = "weir-operator", version, about)]
pub struct Settings {
    /// The operator's own namespace, which holds its Lease and its Kafka credentials.
    #[arg(long, env = "WEIR_NAMESPACE")]
    pub namespace: String,

    /// Tells this installation's topics from those of others on the same Kafka. Defaults to the UID
    /// of kube-system.
    #[arg(long, env = "WEIR_INSTALLATION")]
    pub installation: Option<String>,

    /// The engine's image, for apps that pin none.
    #[arg(long, env = "WEIR_SIDECAR_IMAGE")]
    pub sidecar_image: String,

    /// The pull policy of the engine's image.
    #[arg(long, env = "WEIR_SIDECAR_PULL_POLICY", default_value = "IfNotPresent",
        value_parser = ["Always", "IfNotPresent", "Never"])]
    pub sidecar_pull_policy: String,

    /// Names of pull secrets that every app's pods use, from the app's namespace.
    #[arg(long, env = "WEIR_SIDECAR_PULL_SECRETS", value_delimiter = ',')]
    pub sidecar_pull_secrets: Vec<String>,

    /// Handle only objects labelled weir.dev/shard=<SHARD>. Without it, only objects with no such label.
    #[arg(long, env = "WEIR_SHARD")]
    pub shard: Option<String>,

    /// Handle only these namespaces. Defaults to all.
    #[arg(long, env = "WEIR_WATCH_NAMESPACES", value_delimiter = ',')]
    pub watch_namespaces: Vec<String>,

    /// Serves /healthz, /readyz and /metrics.
    #[arg(long, env = "WEIR_LISTEN", default_value = "0.0.0.0:8080")]
    pub listen: SocketAddr,

    /// Serves full lists, read-only and with no login, and so only on a loopback address.
    #[arg(long, env = "WEIR_INSPECT_LISTEN", default_value = "127.0.0.1:8081", value_parser = loopback)]
    pub inspect_listen: SocketAddr,

    /// A KafkaConnection spec, as YAML or JSON, to apply under the name `default`.
    #[arg(long, env = "WEIR_DEFAULT_CONNECTION")]
    pub default_connection: Option<PathBuf>,

    /// How often each KafkaConnection is checked, and its Secrets are read again.
    #[arg(long, env = "WEIR_CONNECTION_INTERVAL", default_value = "10s", value_parser = duration, hide = true)]
    pub connection_interval: Duration,

    /// How long an admin request to Kafka may take.
    #[arg(long, env = "WEIR_KAFKA_TIMEOUT", default_value = "10s", value_parser = duration)]
    pub kafka_timeout: Duration,

    /// This replica's name in the Lease. With the pod's name, a restarted container leads again at
    /// once. Defaults to a random one.
    #[arg(long, env = "POD_NAME")]
    pub pod_name: Option<String>,

    /// How long the other replicas wait for a leader that has gone silent.
    #[arg(long, env = "WEIR_LEASE_DURATION", default_value = "15s", value_parser = duration)]
    pub lease_duration: Duration,

    #[command(flatten)]
    pub topics: TopicSettings,

    /// Log lines as JSON, here and in the apps' pods.
    #[arg(long, env = "WEIR_LOG_JSON")]
    pub log_json: bool,

    #[command(flatten)]
    pub app: AppSettings,

    #[command(flatten)]
    pub placement: PlacementSettings,
}

/// Reads a flag that is written like a duration in a resource, such as `1m30s`.
fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<weir_crds::Duration>().map_err(|error| error.to_string())?;
    match parsed.as_millis() {
        0 => Err("it must be longer than zero".to_owned()),
        millis => Ok(Duration::from_millis(millis)),
    }
}

fn loopback(text: &str) -> Result<SocketAddr, String> {
    let address = text.parse::<SocketAddr>().map_err(|error| error.to_string())?;
    if !address.ip().is_loopback() {
        return Err("it must be a loopback address; reach it with kubectl port-forward".to_owned());
    }
    Ok(address)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_two_controllers_claim_one_flag() {
        let command = Settings::command();
        let flags: Vec<_> = command.get_arguments().map(|flag| flag.get_id()).collect();
        assert_eq!(flags.iter().collect::<std::collections::BTreeSet<_>>().len(), flags.len(), "{flags:?}");
    }

    #[test]
    fn the_inspect_endpoint_stays_on_loopback() {
        assert!(loopback("127.0.0.1:8081").is_ok());
        assert!(loopback("0.0.0.0:8081").unwrap_err().contains("port-forward"));
    }
}
