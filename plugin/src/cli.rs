//! The command line. Each command's own flags stand beside its code.

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use weir_crds::Duration;

use crate::{cluster::Flags, diff, get, graph, import, orphans, reset, status};

#[derive(Debug, Parser)]
#[command(name = "kubectl-weir", bin_name = "kubectl weir", version)]
#[command(about = "Inspect and operate Weir's apps and topics")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show apps and what is not ready, or one app's pods, tasks, lag and restores
    Status(status::Args),
    /// Draw the topology of an app, or of a manifest
    Graph(graph::Args),
    /// Show what applying a manifest would do to an app's topics and state
    #[command(after_help = "Exits with 0 for no change, 1 for changes, and 2 for a refusal or an error.")]
    Diff(diff::Args),
    /// Read an app's stores
    Get(get::Args),
    /// Move an app's input offsets, or empty its state
    Reset(reset::Args),
    /// List, keep or delete topics that have no resource
    Orphans(orphans::Args),
    /// Print ManagedTopic manifests for existing topics, or for Strimzi's KafkaTopics
    Import(import::Args),
    /// Print a completion script for the command kubectl-weir
    #[command(
        after_help = "To complete `kubectl weir`, link this program into PATH as kubectl_complete-weir."
    )]
    Completion { shell: clap_complete::Shell },
}

/// A name goes into the path of a request, where another character could change what is asked.
pub fn resource_name(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    ensure!(
        text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed),
        "{text:?} is not a Kubernetes name, which has only lower-case letters, digits, `-` and `.`"
    );
    Ok(text.to_owned())
}

/// Also takes `streamapp/NAME`, as `kubectl get -o name` prints it.
pub fn app_name(text: &str) -> Result<String> {
    match text.split_once('/') {
        Some(("sapp" | "streamapp" | "streamapps" | "streamapp.weir.dev", name)) => resource_name(name),
        _ => resource_name(text),
    }
}

pub fn topic_name(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    ensure!(
        (1..=249).contains(&text.len()) && text.chars().all(is_allowed),
        "{text:?} is not a topic's name, which has up to 249 letters, digits, `.`, `_` and `-`"
    );
    Ok(text.to_owned())
}

/// As in kubectl, a bare number is seconds, and zero is no limit.
pub fn timeout(text: &str) -> Result<std::time::Duration> {
    let duration = text.parse().map(Duration::from_secs).or_else(|_| text.parse())?;
    Ok(if duration == Duration::ZERO { std::time::Duration::MAX } else { duration.to_std() })
}

pub fn interval(text: &str) -> Result<std::time::Duration> {
    let duration: Duration = text.parse()?;
    ensure!(duration > Duration::ZERO, "it must be longer than zero");
    Ok(duration.to_std())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use rstest::rstest;

    use super::*;

    #[test]
    fn no_two_flags_collide() {
        Cli::command().debug_assert();
    }

    #[rstest]
    #[case("status streamapp.weir.dev/shop -n shop -o json", true)]
    #[case("--context prod status -A --watch", true)]
    #[case("status ../secrets", false)]
    #[case("status shop -n a/b", false)]
    #[case("status shop -A", false)]
    #[case("status --interval 0s", false)]
    #[case("graph", false)]
    #[case("graph shop -f app.yaml", false)]
    #[case("reset shop", false)]
    #[case("reset shop --identity --to earliest", false)]
    #[case("reset shop --to latest --to-offset in:0:1", false)]
    #[case("reset shop --clear --identity --topology audit", false)]
    #[case("orphans --connection legacy -o yaml", true)]
    #[case("orphans delete --yes -- -_8AAAAAAAAAAAAAAAAAAQ", true)]
    #[case("orphans delete", false)]
    #[case("import", false)]
    #[case("import a,b", false)]
    #[case("import --strimzi --match .*", true)]
    fn a_command_line_is_checked_before_anything_is_asked(#[case] line: &str, #[case] valid: bool) {
        let parsed = Cli::try_parse_from(["kubectl-weir"].into_iter().chain(line.split(' ')));
        assert_eq!(parsed.is_ok(), valid, "{parsed:?}");
    }

    #[test]
    fn a_timeout_is_read_as_kubectl_reads_it() {
        assert_eq!(timeout("5").unwrap(), timeout("5s").unwrap());
        assert_eq!(timeout("0").unwrap(), std::time::Duration::MAX);
    }
}
